// The passes that apply the operator table.
//
// Both take operators by overload ("aten.add.Tensor") or by base name
// ("aten.add"), which stands for all its overloads.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace mlir {
class Pass;
} // namespace mlir

namespace taper::ops {

/// The operators that become calls to declared functions (see Core/Calls.h).
enum class Calls : uint8_t {
  /// Those in `keep` that have no definition.
  Named,
  /// Also every custom operator.
  Custom,
  /// Also the rest of `keep`.
  All,
};

/// `convert-torch-to-core`, on a module. It converts whole functions, with
/// their signatures. An operator in `keep` that is no call becomes one
/// `core.composite` of its name.
std::unique_ptr<mlir::Pass>
createConvertTorchToCorePass(const std::vector<std::string> &keep = {},
                             Calls calls = Calls::Named);

/// `torch-decompose-complex-ops`, on any op that holds torch ops. It replaces
/// each operator outside `legalOps` by the ATen calls of its definition.
std::unique_ptr<mlir::Pass>
createDecomposeComplexOpsPass(const std::vector<std::string> &legalOps = {});

inline constexpr int kRefinementRounds = 10;

/// `torch-refine-types`, on a module. It gives value tensors the sizes and the
/// dtypes that the definitions compute.
std::unique_ptr<mlir::Pass>
createRefineTypesPass(int maxIterations = kRefinementRounds);

} // namespace taper::ops
