// The builder's tie to MLIR. While an Emitter lives, the definitions that run
// on its thread append their ops to its block.
#pragma once

#include "compiler/Ops/Deciding.h"
#include "compiler/Ops/Recipe.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

#include <map>
#include <set>

namespace taper::ops {

class Emitter {
public:
  struct Options {
    /// No symbolic size stretches in a broadcast.
    bool strictShapes = false;
    /// Tensors get recipes.
    bool recordsCalls = false;
    /// The torch dialect always has float32.
    DType defaultFloat = DType::Float32;
  };

  Emitter(mlir::Block &block, mlir::Location loc, Options options);
  ~Emitter();
  Emitter(const Emitter &) = delete;
  Emitter &operator=(const Emitter &) = delete;

  static Emitter &get();
  /// Adds the dialects that definitions emit.
  static void registerDialects(mlir::DialectRegistry &registry);

  class Scope;

  void setLocation(mlir::Location location) { loc = location; }
  mlir::MLIRContext *getContext() const { return loc.getContext(); }
  const Options &getOptions() const { return options; }

  /// Creates an op on tensors, inside the composite being built if any.
  template <typename Op, typename... Args>
  Op create(Args &&...args) {
    return Op::create(tensorBuilder, loc, std::forward<Args>(args)...);
  }
  /// Creates an op on scalars. These stay out of composites, so that each size
  /// has one value in the function.
  template <typename Op, typename... Args>
  Op createOnHost(Args &&...args) {
    return Op::create(hostBuilder, loc, std::forward<Args>(args)...);
  }
  mlir::OpBuilder &getBuilder() { return tensorBuilder; }
  mlir::Location getLocation() const { return loc; }

  mlir::Type getType(DType dtype);
  mlir::RankedTensorType getType(DType dtype, const Shape &shape);
  /// Fails as unsupported for a type that core lacks.
  static DType getDType(mlir::Type element);

  mlir::Value getValue(const Tensor &tensor);
  /// An `i1`, an `index` or an `f64`.
  mlir::Value getValue(const Scalar &scalar);
  mlir::Value getIndex(const Size &size);
  /// A value for each size that is not constant.
  llvm::SmallVector<mlir::Value> getDynamicSizes(const Shape &shape);

  Tensor wrapTensor(mlir::Value value, Shape shape);
  /// Makes a new symbol for each `?`.
  Tensor wrapTensor(mlir::Value value);
  /// Takes an `i1`, an `i64`, an `index` or an `f64`.
  Scalar wrapScalar(mlir::Value value);
  /// A new symbol for an `index` that is known to lie within the bounds.
  Size wrapSize(mlir::Value value, std::optional<Size> lower,
                std::optional<Size> upper = std::nullopt);

  /// The number that `getValue` gave `value` for, if that is still known here.
  std::optional<Scalar> findScalar(mlir::Value value);

  /// The same condition gives the same value, or true once it is asserted.
  Scalar compare(mlir::arith::CmpIPredicate predicate, const Size &lhs,
                 const Size &rhs);
  void emitAssert(const Scalar &condition, llvm::StringRef message,
                  mlir::ValueRange values);

  /// Puts the constant details into a message. The others become `values`.
  /// `{N}` stands for detail `N - first`; lower numbers are left alone.
  std::string formatMessage(std::string_view message, Details details,
                            llvm::SmallVectorImpl<mlir::Value> &values,
                            size_t first = 0);

  /// Wraps the ops that `body` creates in a composite.
  Tensors createComposite(llvm::StringRef name, const Tensors &inputs,
                          mlir::DictionaryAttr parameters,
                          llvm::function_ref<Tensors()> body);

  bool isInComposite() const {
    return tensorBuilder.getBlock() != hostBuilder.getBlock();
  }

  /// How many members the program unpacks from the current operator's result.
  std::optional<int64_t> unpackedLength;
  /// How many recorded calls are running.
  int recordingDepth = 0;
  /// A run-time check was made that no recipe repeats.
  bool hasUnrecordedCheck = false;
  /// A rejection in a region goes to the definition that runs the region.
  bool isAttempting = false;
  /// The arguments that would have given a constant where one was needed.
  DecidingArguments deciding;

  using SizeSet = std::set<Size, Size::Less>;
  /// For each size that `mergeSizes` has made, the sizes merged into it.
  using MergedSizes = std::map<Size, SizeSet, Size::Less>;
  MergedSizes &getMergedSizes() { return known.mergedSizes; }

  /// The elements that Elements.h has found, by tensor and offset.
  using Elements = llvm::DenseMap<std::pair<mlir::Value, int64_t>, Scalar>;
  Elements &getKnownElements() { return known.elements; }

private:
  mlir::Value emitIndex(const Size &size);
  mlir::Value emitAtom(const Size::Atom &atom);

  mlir::OpBuilder hostBuilder, tensorBuilder;
  mlir::Location loc;
  Options options;
  Emitter *outer;

  /// What has been computed or checked on every path to the current block.
  struct Known {
    std::map<Size, mlir::Value, Size::Less> indices;
    llvm::DenseMap<std::tuple<unsigned, mlir::Value, mlir::Value>, mlir::Value>
        comparisons;
    llvm::DenseSet<mlir::Value> asserted;
    MergedSizes mergedSizes;
    Elements elements;
  } known;
};

/// While it lives, ops go to the block of a branch or a loop. The block may not
/// run, so what is computed and checked there is forgotten afterwards.
class Emitter::Scope {
public:
  explicit Scope(mlir::Block &block);
  ~Scope();

private:
  Emitter &emitter;
  mlir::OpBuilder::InsertionGuard host, tensors;
  mlir::Location loc;
  Known outside;
};

} // namespace taper::ops
