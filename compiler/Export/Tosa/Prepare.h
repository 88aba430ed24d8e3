// Brings a core function down to the ops that have a TOSA counterpart.
#pragma once

#include "mlir/IR/Block.h"
#include "mlir/IR/BuiltinAttributeInterfaces.h"

#include <string>
#include <vector>

namespace taper::lowering {

/// Removes checks, evaluates what is f64 only on the way to a constant, and
/// expands the ops that TOSA lacks. Gives a line for each thing that is left
/// and cannot be lowered.
std::vector<std::string> prepareForTosa(mlir::Block &body, bool narrowF64);

/// Whether a core type loses bits in TOSA.
bool isNarrowed(mlir::Type type);

/// How messages name a function's argument.
std::string getArgumentName(mlir::BlockArgument argument);

/// A constant in its stored type. Null if an integer does not fit.
mlir::ElementsAttr convertConstant(mlir::ElementsAttr value);

} // namespace taper::lowering
