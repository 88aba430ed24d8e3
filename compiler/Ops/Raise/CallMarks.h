// Notes, in a core body that is being built, the outermost ATen calls.
//
// A mark is an op after the core ops of its call. Its operands are the call's
// tensors and run-time numbers, in order. Being an op, it follows them into
// composites, and goes away with a loop's body that is built again.
#pragma once

#include "compiler/Ops/Recipe.h"

#include "mlir/IR/Operation.h"

#include <deque>

namespace taper::ops {

/// Whether torch-mlir has the operator too, so that its back ends may take it.
bool isPortable(std::string_view name);

/// While it lives, it receives the calls of Marks.h on its thread.
class CallMarks {
public:
  struct Call {
    Recipe recipe;
    /// The op to repeat, if this is no call of a definition.
    mlir::Operation *original = nullptr;
    /// The result and the axis of each size that the call first computed. The
    /// mark gives these after the call's own results.
    std::vector<std::pair<size_t, int64_t>> sizes;
  };

  CallMarks();
  ~CallMarks();
  CallMarks(const CallMarks &) = delete;
  CallMarks &operator=(const CallMarks &) = delete;

  /// Runs `build`. Unless the torch dialect cannot spell the call, marks it
  /// instead of the calls within.
  Operands mark(const torch::Schema &schema, const Operands &arguments,
                const std::function<Operands()> &build);
  /// Stands for an op that stays as it is, with results of these core types.
  mlir::ValueRange keep(mlir::Operation *op, const Operands &operands,
                        mlir::TypeRange results);

  /// Makes the finished body use the marks' results, and erases what that
  /// leaves unused. A call that remains makes its checks itself.
  void connect(mlir::Operation *root);

  /// Null unless `op` is a mark.
  const Call *find(mlir::Operation *op) const;

private:
  mlir::Operation *create(Call call, mlir::ValueRange replaced,
                          mlir::TypeRange results);
  void eraseUnused(mlir::Block &block, llvm::DenseSet<mlir::Attribute> &used);

  std::deque<Call> calls;
  bool isInCall = false;
  CallMarks *outer;
};

} // namespace taper::ops
