// Links ELF objects into the flat image that the runtime loads.
#pragma once

#include "runtime/Image.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

namespace taper::driver {

/// The objects are position-independent, have no writable data, and define
/// `taper_prepare` and `taper_main`. Whatever else they leave undefined is
/// bound at load. The same objects always give the same image.
llvm::Expected<runtime::Image> link(llvm::ArrayRef<std::string> objects);

} // namespace taper::driver
