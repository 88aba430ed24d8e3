// The host functions of a segment: checks, allocation and launches.
#pragma once

#include "compiler/Codegen/Kernel/Kernel.h"

namespace taper::codegen {

/// The parameters of the stage's entry point, and then the cells.
inline constexpr CodeBuilder::Signature kHostSignature = "vpppp";

std::string nameHostFunction(int64_t segment, Stage stage);

/// For each weight, the call that releases it after its latest reader so far.
using Releases = llvm::DenseMap<int64_t, mlir::Operation *>;

/// Adds a function for each stage, and the constants that pass between the two,
/// to the plan's program. Segments must come in order.
void emitHost(Plan &plan, int64_t segment, Releases &releases);

} // namespace taper::codegen
