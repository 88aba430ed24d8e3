// A core function as buffers, and the steps that fill them in turn.
#pragma once

#include "compiler/Codegen/Common/Contraction.h"
#include "compiler/Codegen/Common/Fusion.h"
#include "compiler/Codegen/Common/Indexing.h"
#include "compiler/Codegen/Common/Layout.h"

#include "mlir/IR/BuiltinAttributeInterfaces.h"

namespace taper::codegen {

struct Buffer {
  enum class Role : uint8_t { Input, Weight, Result, Temporary };
  Role role;
  /// Which input, weight or result it is.
  int64_t number;
  /// When it is written.
  Stage stage;
  mlir::Type element;
  Shape shape;
};

/// Where a tensor lies. Offsets and strides count elements.
struct View {
  size_t buffer;
  Size offset;
  Shape strides;

  /// How far the element at `index` is from the view's first.
  Size distanceTo(const Index &index) const;
};

struct Step {
  enum class Kind : uint8_t {
    /// Runs the op that makes `tensor`, or `chain` if that has an anchor.
    Compute,
    /// Writes `tensor`, whether it is stored or not, to another place.
    Copy,
    /// Fills the padding of a constant pad.
    Border,
  };
  Kind kind;
  Stage stage;
  mlir::Value tensor;
  View destination;
  Chain chain;
};

/// How a kernel's reads move as one symbol of their index counts up.
struct ReadPattern {
  /// Reads of consecutive elements.
  unsigned contiguous = 0;
  /// Reads that neither do that nor stay in place.
  unsigned scattered = 0;
};

class Schedule {
public:
  /// `function` is normalised; the schedule adds copies to it.
  Schedule(mlir::Operation *function,
           llvm::ArrayRef<mlir::ElementsAttr> weights,
           unsigned fusionDivisor = 1);

  /// Null unless `tensor` is stored.
  const View *viewOf(mlir::Value tensor) const;

  struct Location {
    const View *view;
    Size distance;
  };
  /// Where an element is, if `tensor` is stored or a view of what is.
  std::optional<Location> locate(mlir::Value tensor, Index index) const;

  /// The reads that it takes to compute an element of `tensor`. With `defining`
  /// they are those of its op, even if the tensor is stored.
  ReadPattern readPattern(mlir::Value tensor, const Index &index,
                          const Size &symbol, bool defining = false) const;

  /// How far each axis of a contraction's `k` moves in its left operand.
  Shape depthStrides(const Contraction &contraction) const;

  size_t addBuffer(Buffer buffer);

  mlir::Block &body;
  SizeAnalysis sizes;
  Staging staging;
  Layout layout;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;

private:
  friend class Scheduler;
  llvm::DenseMap<mlir::Value, std::unique_ptr<View>> views;
};

/// The bytes that one element takes in memory.
int64_t byteWidth(mlir::Type element);

} // namespace taper::codegen
