// Folders and canonical forms of the schema table's operators. Only what needs
// no operator's meaning beyond sizes and Python's arithmetic belongs here.
#include "compiler/Torch/Rewrites.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace taper::torch {
namespace {

using MaybeInt = std::optional<int64_t>;

/// Python's arithmetic, where it neither overflows nor raises.
MaybeInt computeInts(StringRef name, int64_t a, int64_t b) {
  bool divides = b != 0 && !(a == INT64_MIN && b == -1);
  bool roundsUp = divides && a % b != 0 && (a < 0) != (b < 0);
  if (name == "aten.floordiv.int" && divides)
    return a / b - roundsUp;
  if (name == "aten.remainder.int" && divides)
    return a % b + (roundsUp ? b : 0);
  return llvm::StringSwitch<MaybeInt>(name)
      .Case("aten.add.int", llvm::checkedAdd(a, b))
      .Case("aten.sub.int", llvm::checkedSub(a, b))
      .Case("aten.mul.int", llvm::checkedMul(a, b))
      .Case("prim.max.int", std::max(a, b))
      .Case("prim.min.int", std::min(a, b))
      .Case("aten.eq.int", a == b)
      .Case("aten.ne.int", a != b)
      .Case("aten.lt.int", a < b)
      .Case("aten.le.int", a <= b)
      .Case("aten.gt.int", a > b)
      .Case("aten.ge.int", a >= b)
      .Default(std::nullopt);
}

MaybeInt queryTensor(AtenOp op, BaseTensorType tensor) {
  StringRef name = op.getSchema().name;
  ArrayRef<int64_t> sizes = tensor.getSizes();
  // A mutable tensor may be resized.
  if (!tensor.getRanked() || !isa<ValueTensorType>(tensor))
    return std::nullopt;
  if (name == "aten.dim")
    return sizes.size();
  if (name == "aten.size.int" || name == "aten.sym_size.int") {
    std::optional<size_t> axis = getPosition(op.getOperand(1), sizes.size());
    return axis && ShapedType::isStatic(sizes[*axis]) ? MaybeInt(sizes[*axis])
                                                      : std::nullopt;
  }
  if (name != "aten.numel" && name != "aten.sym_numel")
    return std::nullopt;
  MaybeInt count = 1;
  for (int64_t size : sizes)
    count = count && ShapedType::isStatic(size) ? llvm::checkedMul(*count, size)
                                                : std::nullopt;
  return count;
}

/// The value of an operator that returns an int or a bool.
MaybeInt evaluate(AtenOp op, ArrayRef<Attribute> operands) {
  StringRef name = op.getSchema().name;
  Value first = op.getOperand(0);
  if (auto tensor = dyn_cast<BaseTensorType>(first.getType()))
    return queryTensor(op, tensor);
  if (auto members = name == "aten.len.t" ? getMembers(first) : std::nullopt)
    return members->size();
  if (auto flag = dyn_cast_or_null<BoolAttr>(operands[0]);
      flag && name == "aten.__not__")
    return !flag.getValue();
  MaybeInt a = getConstantInt(first);
  if (a && name == "aten.neg.int")
    return llvm::checkedSub<int64_t>(0, *a);
  MaybeInt b =
      operands.size() == 2 ? getConstantInt(op.getOperand(1)) : std::nullopt;
  return a && b ? computeInts(name, *a, *b) : std::nullopt;
}

/// Whether the operator changes nothing where it keeps the shape.
bool onlyChangesShape(StringRef name) {
  return llvm::is_contained({"aten.broadcast_to", "aten.expand", "aten.reshape",
                             "aten.view", "aten._unsafe_view"},
                            name);
}

Value findUnchanged(AtenOp op) {
  StringRef name = op.getSchema().name;
  Value first = op.getOperand(0);
  // The result's type is only a claim, so the requested sizes decide.
  auto tensor = dyn_cast<ValueTensorType>(first.getType());
  if (!tensor || !tensor.getRanked() || !onlyChangesShape(name))
    return {};
  std::optional<ValueRange> sizes = getMembers(op.getOperand(1));
  auto isSame = [](Value requested, int64_t size) {
    return ShapedType::isStatic(size) && getConstantInt(requested) == size;
  };
  return sizes && llvm::equal(*sizes, tensor.getSizes(), isSame) ? first
                                                                 : Value();
}

/// Splits a `broadcast_to` that adds axes into a reshape that adds them and a
/// broadcast of equal rank, which is the only kind that some targets have.
struct SplitRankChangingBroadcast final : RewritePattern {
  explicit SplitRankChangingBroadcast(MLIRContext *context)
      : RewritePattern("torch.aten.broadcast_to", /*benefit=*/1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    Value input = op->getOperand(0);
    auto type = cast<BaseTensorType>(input.getType());
    auto target = op->getOperand(1).getDefiningOp<ListConstructOp>();
    if (!target || isChanged(target) || !type.getRanked() ||
        target.getNumOperands() <= type.getSizes().size())
      return rewriter.notifyMatchFailure(op, "adds no known number of axes");
    size_t added = target.getNumOperands() - type.getSizes().size();
    // A -1 is an error on a new axis, but would keep the reshape's 1.
    ValueRange leading = target.getElements().take_front(added);
    if (llvm::any_of(leading, [](Value size) {
          return getConstantInt(size).value_or(0) < 0;
        }))
      return rewriter.notifyMatchFailure(op, "a new axis has a negative size");

    Location loc = op->getLoc();
    auto constant = [&](int64_t value) -> Value {
      return ConstantIntOp::create(rewriter, loc, value);
    };
    for (Value size : leading) {
      if (getConstantInt(size) || isTensorSize(size))
        continue;
      Value valid =
          AtenOp::create(rewriter, loc, "aten.ge.int",
                         rewriter.getType<BoolType>(), {size, constant(0)})
              .getResult(0);
      AssertOp::create(rewriter, loc, valid,
                       "broadcast_to: a new axis cannot have a negative size");
    }

    SmallVector<int64_t> shape(added, 1);
    SmallVector<Value> sizes(added, constant(1));
    for (auto [axis, size] : llvm::enumerate(type.getSizes())) {
      shape.push_back(size);
      sizes.push_back(ShapedType::isStatic(size)
                          ? constant(size)
                          : AtenOp::create(rewriter, loc, "aten.size.int",
                                           rewriter.getType<IntType>(),
                                           {input, constant(axis)})
                                .getResult(0));
    }
    Value reshaped =
        AtenOp::create(rewriter, loc, "aten.reshape", type.withSizes(shape),
                       {input, createIntList(rewriter, loc, sizes)})
            .getResult(0);
    rewriter.modifyOpInPlace(op, [&] { op->setOperand(0, reshaped); });
    return success();
  }

  static bool isTensorSize(Value size) {
    auto producer = size.getDefiningOp<AtenOp>();
    return producer && (producer.getSchema().name == "aten.size.int" ||
                        producer.getSchema().name == "aten.sym_size.int");
  }
};

} // namespace

LogicalResult AtenOp::fold(ArrayRef<Attribute> operands,
                           SmallVectorImpl<OpFoldResult> &results) {
  if (getNumResults() != 1 || operands.empty())
    return failure();
  Type type = getResult(0).getType();
  if (Value same = findUnchanged(*this); same && same.getType() == type) {
    results.push_back(same);
    return success();
  }
  MaybeInt value =
      isa<IntType, BoolType>(type) ? evaluate(*this, operands) : std::nullopt;
  if (!value)
    return failure();
  Builder builder(getContext());
  results.push_back(isa<BoolType>(type)
                        ? Attribute(builder.getBoolAttr(*value != 0))
                        : builder.getI64IntegerAttr(*value));
  return success();
}

void TorchDialect::getCanonicalizationPatterns(
    RewritePatternSet &patterns) const {
  patterns.add<SplitRankChangingBroadcast>(getContext());
  addContainerRewrites(patterns);
  addScalarRewrites(patterns);
}

} // namespace taper::torch
