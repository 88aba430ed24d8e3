// What makes the device known to PyTorch. Loading the extension does none of
// it.
#pragma once

#include <torch/library.h>

namespace taper::device {

void registerBackend();
void registerAutocast();

/// The operators that allocate, take views or move data, which no definition
/// can say.
void registerMetadata(torch::Library &library);
void registerCopy(torch::Library &library);

/// Does all of the above, and adds each operator that has a definition.
void registerDevice();

/// PyTorch drops a library's kernels with it, so this one lives on.
torch::Library &openLibrary(const std::string &space, c10::DispatchKey key);

} // namespace taper::device
