// Cuts a function into straight-line segments, whose sizes are all known when
// they start. A cut is needed at a branch, at a loop, and where a scalar that
// was read from a tensor is first used.
#pragma once

#include "mlir/IR/Operation.h"
#include "mlir/IR/OwningOpRef.h"

#include <vector>

namespace taper::codegen {

/// Where an argument or a result of a segment lies.
struct Port {
  enum class Kind : uint8_t {
    /// An argument or a result of the program.
    Signature,
    /// A value on its way between segments, which the runtime holds.
    Cell,
  };
  Kind kind;
  int64_t number;
};

struct Segment {
  /// Of one block, without regions. A result with `taper.updates` is made in
  /// that argument's memory, by the scatters of `findOverwrites`.
  mlir::OwningOpRef<mlir::Operation *> function;
  std::vector<Port> inputs, outputs;
};

struct Action {
  enum class Kind : uint8_t {
    /// Runs segment `number`.
    Run,
    /// Exchanges the cells `number` and `other`.
    Swap,
    /// Does `first` if cell `number` is true, and otherwise `second`.
    Branch,
    /// Does `first`. If cell `number` is true, does `second` and starts over.
    Loop,
  };
  Kind kind;
  int64_t number, other = 0;
  std::vector<Action> first, second;
};

struct Partition {
  std::vector<Segment> segments;
  std::vector<Action> actions;
  int64_t cellCount = 0;
};

/// `function` is normalised.
Partition partition(mlir::Operation *function);

} // namespace taper::codegen
