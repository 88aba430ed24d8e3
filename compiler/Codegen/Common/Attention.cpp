#include "compiler/Codegen/Common/Attention.h"

using namespace mlir;

namespace taper::codegen {

/// Fewer queries do not repay the packing of keys and values, or fill a tile.
static constexpr int64_t kFewestQueries = 6;

static bool haveFittingTypes(const Attention &attention, Type resultType) {
  auto result = dyn_cast<RankedTensorType>(resultType);
  if (!result || !result.getElementType().isF32() || result.getRank() < 2)
    return false;
  for (Value operand : {attention.query, attention.key, attention.value}) {
    auto type = dyn_cast<RankedTensorType>(operand.getType());
    if (!type || !type.getElementType().isF32() ||
        type.getRank() != result.getRank() ||
        type.getShape().drop_back(2) != result.getShape().drop_back(2))
      return false;
  }
  auto matrix = [](Value tensor) {
    return core::getTensorType(tensor).getShape().take_back(2);
  };
  ArrayRef<int64_t> query = matrix(attention.query);
  ArrayRef<int64_t> key = matrix(attention.key);
  ArrayRef<int64_t> value = matrix(attention.value);
  if (query[1] != key[1] || key[0] != value[0] ||
      result.getShape().take_back(2) != ArrayRef{query[0], value[1]} ||
      (ShapedType::isStatic(query[0]) && query[0] < kFewestQueries))
    return false;
  if (!attention.bias)
    return true;
  auto bias = dyn_cast<RankedTensorType>(attention.bias.getType());
  SmallVector<int64_t> scores(result.getShape());
  scores.back() = key[0];
  return bias && bias.getElementType().isF32() &&
         bias.getRank() <= result.getRank() &&
         llvm::all_of(
             llvm::zip(llvm::reverse(bias.getShape()), llvm::reverse(scores)),
             [](auto sizes) {
               return get<0>(sizes) == 1 || get<0>(sizes) == get<1>(sizes);
             });
}

std::optional<Attention> Attention::of(Operation *op) {
  auto composite = dyn_cast<core::CompositeOp>(op);
  if (!composite || composite.getName() != "attention" ||
      op->getNumResults() != 1)
    return std::nullopt;
  DictionaryAttr parameters = composite.getParameters();
  auto scale = parameters.getAs<FloatAttr>("scale");
  auto hasBias = parameters.getAs<BoolAttr>("has_bias");
  auto isCausal = parameters.getAs<BoolAttr>("is_causal");
  auto lostRows = parameters.getAs<StringAttr>("lost_rows");
  // A gather in the body stretches a dynamic size that may be 1.
  if (!scale || !hasBias || !isCausal ||
      op->getNumOperands() < 3 + hasBias.getValue() ||
      !composite.getBody().getOps<core::GatherOp>().empty())
    return std::nullopt;
  Attention attention{op->getOperand(0),
                      op->getOperand(1),
                      op->getOperand(2),
                      hasBias.getValue() ? op->getOperand(3) : nullptr,
                      scale.getValueAsDouble(),
                      isCausal.getValue(),
                      !lostRows           ? LostRows::Masked
                      : lostRows == "nan" ? LostRows::Nan
                                          : LostRows::Zero};
  if (!haveFittingTypes(attention, op->getResult(0).getType()))
    return std::nullopt;
  return attention;
}

Index Attention::biasIndex(const Index &index,
                           const SizeAnalysis &sizes) const {
  const Shape &shape = sizes.shapeOf(bias);
  Index within = ArrayRef(index).take_back(shape.size());
  for (auto [at, size] : llvm::zip_equal(within, shape))
    at = size.equals(1) ? Size(0) : at;
  return within;
}

} // namespace taper::codegen
