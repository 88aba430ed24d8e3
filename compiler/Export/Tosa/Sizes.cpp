// TOSA has no sizes at run time. A dynamic one is taken from a tensor that has
// it, by broadcasting against that tensor.
#include "compiler/Core/AxisTrace.h"
#include "compiler/Core/Origin.h"
#include "compiler/Export/Tosa/TosaBuilder.h"

using namespace mlir;

namespace taper::lowering {

int64_t multiply(ArrayRef<int64_t> sizes) {
  return ShapedType::isStaticShape(sizes) ? llvm::product_of(sizes)
                                          : ShapedType::kDynamic;
}

SizeKey getSizeKey(Value tensor, int64_t axis) {
  core::AxisRef at = core::traceAxis({tensor, axis});
  Value stated = core::getStatedSize(at);
  if (!stated)
    return {at.tensor, at.axis};
  if (auto dim = stated.getDefiningOp<core::DimOp>())
    return getSizeKey(dim.getInput(), dim.getAxis());
  return {stated, -1};
}

void TosaBuilder::bind(Value source, View view) {
  for (auto [place, axis] : llvm::enumerate(view.axes))
    if (axis >= 0 && isDynamic(getShape(view.value)[place]))
      measures.try_emplace(getSizeKey(source, axis),
                           core::AxisRef{view.value, int64_t(place)});
  views[source] = std::move(view);
}

Value TosaBuilder::refuse(StringRef reason, ArrayRef<int64_t> shape,
                          Type element) {
  std::string line = core::Origin::of(getLoc()).describe(reason);
  if (!llvm::is_contained(state.refusals, line))
    state.refusals.push_back(line);
  return op("custom", shape, element, {});
}

View TosaBuilder::refuse(StringRef reason, Value result) {
  return {refuse(reason, getShape(result), target.getHeld(getElement(result))),
          getAxes(result)};
}

Value TosaBuilder::getRuler(Value tensor, int64_t axis) {
  auto found = measures.find(getSizeKey(tensor, axis));
  if (found == measures.end())
    return refuse("TOSA cannot compute a size that no earlier tensor has",
                  ShapedType::kDynamic, getI1Type());
  auto [x, place] = found->second;
  Ints sizes(getShape(x).size(), 1);
  sizes[place] = ShapedType::kDynamic;
  x = reshape(slice(x, Ints(sizes.size(), 0), sizes), ShapedType::kDynamic);
  if (!getElement(x).isInteger(1)) {
    x = widen(x);
    x = map("equal", {x, x});
  }
  return map("logical_or", {x, like(x, 1)});
}

Value TosaBuilder::getSize(Value tensor, int64_t axis) {
  Type index = target.getStored(getIndexType());
  if (int64_t size = getShape(tensor)[axis]; !isDynamic(size))
    return splat(size, index, {});
  Value ones = castTo(getRuler(tensor, axis), index);
  return reshape(op("reduce_sum", {1}, index, ones,
                    getNamedAttr("axis", getI32IntegerAttr(0))),
                 {});
}

Value TosaBuilder::get(Value tensor, ArrayRef<int64_t> order) {
  Value x = getCompact(tensor, order);
  Ints sizes(getShape(x)), repeats(sizes.size(), 1);
  for (auto [place, axis] : llvm::enumerate(order))
    if (int64_t size = getShape(tensor)[axis];
        sizes[place] == 1 && !isDynamic(size))
      sizes[place] = repeats[place] = size;
  // Upstream lowers a tile by a reshape, which takes only one dynamic size.
  if (getShape(x) != ArrayRef(sizes) && llvm::count_if(sizes, isDynamic) > 1)
    x = map("select", {splat(1, getI1Type(), repeats), x, x});
  else if (getShape(x) != ArrayRef(sizes))
    x = op("tile", sizes, getElement(x), {x, shape(repeats)});
  for (auto [place, axis] : llvm::enumerate(order))
    if (sizes[place] == 1 && isDynamic(getShape(tensor)[axis])) {
      Ints along(sizes.size(), 1);
      along[place] = ShapedType::kDynamic;
      x = map("select", {reshape(getRuler(tensor, axis), along), x, x});
    }
  return x;
}

} // namespace taper::lowering
