#include "compiler/Export/Tosa/TosaBuilder.h"

#include "compiler/Core/Element.h"

#include "mlir/AsmParser/AsmParser.h"

using namespace mlir;

namespace taper::lowering {

std::optional<double> getNumber(Value x) {
  Operation *source = x.getDefiningOp();
  auto values = source ? source->getAttrOfType<SplatElementsAttr>("values")
                       : SplatElementsAttr();
  if (!values || !values.getElementType().isFloat())
    return std::nullopt;
  return values.getSplatValue<APFloat>().convertToDouble();
}

Value TosaBuilder::op(StringRef name, ArrayRef<int64_t> shape, Type element,
                      ValueRange operands, Attributes attributes) {
  return OpBuilder::create(getLoc(), getStringAttr("tosa." + name), operands,
                           RankedTensorType::get(shape, element), attributes)
      ->getResult(0);
}

Value TosaBuilder::map(StringRef name, ValueRange operands) {
  Ints sizes(getShape(operands[0]));
  for (Value operand : operands)
    for (auto [size, other] : llvm::zip_equal(sizes, getShape(operand)))
      size = size == 1 ? other : size;
  Type element = getElement(operands.back());
  if (name == "equal" || name.starts_with("greater"))
    element = getI1Type();
  SmallVector<Value> all(operands);
  if (name == "mul")
    all.push_back(splat(0, getI8Type()));
  if (name == "negate")
    all.append(2, splat(0, element));
  if (name == "arithmetic_right_shift")
    return op(name, sizes, element, all,
              getNamedAttr("round", getBoolAttr(false)));
  return op(name, sizes, element, all);
}

Value TosaBuilder::constant(ElementsAttr values) {
  Value &known = constants[values];
  if (!known)
    known = op("const", values.getShapedType().getShape(),
               values.getElementType(), {}, getNamedAttr("values", values));
  return known;
}

Value TosaBuilder::splat(double number, Type element, ArrayRef<int64_t> shape) {
  core::Element scalar =
      isa<FloatType>(element)
          ? core::Element::ofReal(number, element)
          : core::Element::ofInteger(static_cast<int64_t>(number), element);
  return constant(
      DenseElementsAttr::get(RankedTensorType::get(shape, element),
                             Attribute(scalar.toAttribute(element))));
}

Value TosaBuilder::like(Value x, double number) {
  return splat(number, getElement(x), Ints(getShape(x).size(), 1));
}

Value TosaBuilder::shape(ArrayRef<int64_t> sizes) {
  Ints stated(sizes);
  llvm::replace(stated, ShapedType::kDynamic, int64_t(-1));
  Attribute values = getIndexTensorAttr(stated);
  Value &known = constants[values];
  if (!known) {
    Type type = parseType("!tosa.shape<" + std::to_string(sizes.size()) + ">",
                          getContext());
    known = OpBuilder::create(getLoc(), getStringAttr("tosa.const_shape"), {},
                              type, getNamedAttr("values", values))
                ->getResult(0);
  }
  return known;
}

Value TosaBuilder::castTo(Value x, Type element) {
  Type from = getElement(x);
  if (from == element)
    return x;
  // TOSA casts i64 only to and from i32.
  if ((from.isInteger(64) || element.isInteger(64)) && !element.isInteger(32))
    x = castTo(x, getI32Type());
  return op("cast", getShape(x), element, x);
}

Value TosaBuilder::widen(Value x) {
  return isa<FloatType>(getElement(x)) ? castTo(x, getF32Type()) : x;
}

Value TosaBuilder::wrap(Value x, Type element) {
  if (!element.isInteger(8) && !element.isInteger(16))
    return x;
  unsigned width = element.getIntOrFloatBitWidth();
  if (element.isUnsignedInteger())
    return map("bitwise_and", {x, like(x, (1 << width) - 1)});
  return castTo(castTo(x, getIntegerType(width)), getI32Type());
}

Value TosaBuilder::load(Value x, Type element) {
  x = castTo(x, target.getHeld(element));
  return element.isUnsignedInteger() ? wrap(x, element) : x;
}

Value TosaBuilder::reshape(Value x, ArrayRef<int64_t> sizes) {
  Operation *source = x.getDefiningOp();
  StringRef name = source ? source->getName().getStringRef() : "";
  if (getShape(x) == sizes)
    return x;
  if (llvm::count_if(sizes, isDynamic) > 1)
    return refuse("TOSA cannot reshape to more than one dynamic size", sizes,
                  getElement(x));
  if (name == "tosa.reshape")
    return reshape(source->getOperand(0), sizes);
  if (name == "tosa.const" && ShapedType::isStaticShape(sizes))
    if (auto literal = source->getAttrOfType<DenseElementsAttr>("values"))
      return constant(literal.reshape(literal.getType().clone(sizes)));
  return op("reshape", sizes, getElement(x), {x, shape(sizes)});
}

Value TosaBuilder::slice(Value x, ArrayRef<int64_t> starts,
                         ArrayRef<int64_t> sizes) {
  if (getShape(x) == sizes)
    return x;
  // MLIR 22's folder crashes on reading the one element from a resource. It
  // would look through an identity, but not through a reversal.
  Ints from(starts);
  if (Operation *source = x.getDefiningOp();
      source && source->getAttrOfType<DenseResourceElementsAttr>("values") &&
      llvm::all_of(sizes, [](int64_t size) { return size == 1; })) {
    ArrayRef<int64_t> whole = getShape(x);
    auto axis = static_cast<int32_t>(llvm::max_element(whole) - whole.begin());
    from[axis] = whole[axis] - 1 - from[axis];
    x = op("reverse", whole, getElement(x), {x},
           {{"axis", getI32IntegerAttr(axis)}});
  }
  return op("slice", sizes, getElement(x), {x, shape(from), shape(sizes)});
}

Value TosaBuilder::pad(Value x, ArrayRef<int64_t> low, ArrayRef<int64_t> sizes,
                       Value filler) {
  if (getShape(x) == sizes)
    return x;
  // At level 8k, MLIR 22's validator takes a list of at most six amounts.
  if (sizes.size() > 3) {
    Ints grown(getShape(x));
    for (auto [axis, to] : llvm::enumerate(sizes)) {
      int64_t outer = multiply(ArrayRef(grown).take_front(axis));
      int64_t inner = multiply(ArrayRef(grown).drop_front(axis + 1));
      if (int64_t size = std::exchange(grown[axis], to); size != to)
        x = pad(reshape(x, {outer, size, inner}), {0, low[axis], 0},
                {outer, to, inner}, filler);
    }
    return reshape(x, sizes);
  }
  Ints padding;
  for (auto [before, from, to] : llvm::zip_equal(low, getShape(x), sizes))
    padding.append({before, to - from - before});
  return op("pad", sizes, getElement(x),
            {x, shape(padding), reshape(filler, {1})});
}

Ints TosaBuilder::getOrder(Value tensor) {
  Ints held = views.at(tensor).axes, order = getAxes(tensor);
  llvm::erase(held, -1);
  const int64_t *next = held.begin();
  for (int64_t &axis : order)
    if (llvm::is_contained(held, axis))
      axis = *next++;
  return order;
}

Ints TosaBuilder::getCommonOrder(ValueRange tensors) {
  auto count = [&](Value tensor) {
    // As an unsigned number, a dynamic count is the largest.
    return uint64_t(multiply(getShape(views.at(tensor).value)));
  };
  Value largest = tensors[0];
  for (Value tensor : tensors)
    if (count(tensor) > count(largest))
      largest = tensor;
  return getOrder(largest);
}

Value TosaBuilder::getCompact(Value tensor, ArrayRef<int64_t> order) {
  auto [x, axes] = views.at(tensor);
  Ints sizes(order.size(), 1), moved;
  for (auto [place, axis] : llvm::enumerate(order)) {
    int64_t from = llvm::find(axes, axis) - axes.begin();
    if (from < std::ssize(axes) && getShape(x)[from] != 1) {
      sizes[place] = getShape(x)[from];
      moved.push_back(from);
    }
  }
  if (llvm::is_sorted(moved))
    return reshape(x, sizes);

  // Axes of size 1 go where the result wants one, which saves a reshape.
  SmallVector<int32_t> permutation(moved.begin(), moved.end());
  size_t place = 0;
  for (int64_t from : getAxes(x)) {
    if (getShape(x)[from] != 1)
      continue;
    while (place < sizes.size() && sizes[place] != 1)
      ++place;
    permutation.insert(
        permutation.begin() + std::min(place++, permutation.size()), from);
  }
  Ints permuted;
  for (int32_t from : permutation)
    permuted.push_back(getShape(x)[from]);
  return reshape(op("transpose", permuted, getElement(x), x,
                    getNamedAttr("perms", getDenseI32ArrayAttr(permutation))),
                 sizes);
}

} // namespace taper::lowering
