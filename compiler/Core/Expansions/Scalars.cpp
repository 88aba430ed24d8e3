#include "compiler/Core/Expansions/Expansions.h"
#include "compiler/Core/Expansions/Term.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace taper::core {

using enum Elementwise;

static bool isScalar(Type type) {
  return type.isSignlessInteger(1) || type.isSignlessInteger(64) ||
         type.isIndex() || type.isF64();
}

static Type getElement(Type scalar) {
  return scalar.isF64() || scalar.isInteger(1)
             ? scalar
             : IntegerType::get(scalar.getContext(), 64, IntegerType::Signed);
}

static Term toTensor(Operation *anchor, Value value) {
  Term x{anchor, value};
  if (!isScalar(value.getType()))
    return x;
  return x.create<FromScalarOp>(
      RankedTensorType::get({}, getElement(value.getType())), value);
}

static Value toType(Term x, Type type) {
  return isScalar(type) ? x.create<ToScalarOp>(type, x.value).value : x.value;
}

Value expandChoice(Operation *anchor, Value condition, Value x, Value y) {
  Term onTrue = toTensor(anchor, x);
  Term flag = toTensor(anchor, condition);
  flag = flag.create<BroadcastOp>(flag.type().clone(onTrue.shape()), flag.value,
                                  ArrayRef<int64_t>(), ValueRange());
  return toType(where(flag, onTrue, toTensor(anchor, y)), x.getType());
}

bool canChoose(Type type) {
  return isScalar(type) || (isTensorOf(type, AnyKind) &&
                            cast<RankedTensorType>(type).hasStaticShape());
}

static std::optional<Elementwise> getCounterpart(Operation *op) {
  return StringSwitch<std::optional<Elementwise>>(op->getName().stripDialect())
      // clang-format off
      .Cases({"addi", "addf"}, Add).Cases({"subi", "subf"}, Sub)
      .Cases({"muli", "mulf"}, Mul).Cases({"divsi", "divf"}, Div)
      .Cases({"remsi", "remf"}, Rem).Cases({"absi", "absf"}, Abs)
      .Cases({"maxsi", "maximumf"}, Max).Cases({"minsi", "minimumf"}, Min)
      .Case("andi", And).Case("ori", Or).Case("xori", Xor).Case("negf", Neg)
      .Case("shli", ShiftLeft).Case("shrsi", ShiftRight)
      .Case("floor", Floor).Case("ceil", Ceil).Case("trunc", Trunc)
      .Case("roundeven", RoundEven).Case("sqrt", Sqrt).Case("powf", Pow)
      .Case("exp", Exp).Case("log", Log).Case("sin", Sin).Case("cos", Cos)
      .Case("tanh", Tanh).Case("copysign", CopySign)
      // clang-format on
      .Default(std::nullopt);
}

static std::optional<Term> compare(StringRef predicate, Term x, Term y) {
  if (predicate == "eq" || predicate == "oeq")
    return equal(x, y);
  if (predicate == "ne" || predicate == "une")
    return ~equal(x, y);
  if (x.element().isInteger(1))
    return std::nullopt;
  if (predicate == "slt" || predicate == "olt")
    return x < y;
  if (predicate == "sle" || predicate == "ole")
    return x <= y;
  if (predicate == "sgt" || predicate == "ogt")
    return y < x;
  if (predicate == "sge" || predicate == "oge")
    return y <= x;
  return std::nullopt;
}

static std::optional<Term> compute(Operation *op, Term x, Term y) {
  if (auto integers = dyn_cast<arith::CmpIOp>(op))
    return compare(stringifyEnum(integers.getPredicate()), x, y);
  if (auto floats = dyn_cast<arith::CmpFOp>(op))
    return compare(stringifyEnum(floats.getPredicate()), x, y);
  Type element = getElement(op->getResult(0).getType());
  if (x.element().isInteger(1)) {
    if (isa<arith::ExtUIOp, arith::UIToFPOp, arith::IndexCastUIOp>(op))
      return x.to(element);
    if (!isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op))
      return std::nullopt;
  }
  if (isa<arith::IndexCastOp, arith::SIToFPOp, arith::FPToSIOp>(op) &&
      !element.isInteger(1))
    return x.to(element);
  if (isa<arith::FloorDivSIOp, arith::CeilDivSIOp>(op)) {
    Term quotient = x / y, isInexact = ~equal(quotient * y, x);
    Term isPositive = equal(x < 0, y < 0);
    return isa<arith::CeilDivSIOp>(op)
               ? quotient + (isInexact & isPositive).to(element)
               : quotient - (isInexact & ~isPositive).to(element);
  }
  std::optional<Elementwise> kind = getCounterpart(op);
  if (!kind)
    return std::nullopt;
  return op->getNumOperands() == 1 ? x.apply(*kind) : x.apply(*kind, y);
}

Value expandScalar(Operation *op) {
  StringRef dialect = op->getName().getDialectNamespace();
  if ((dialect != "arith" && dialect != "math") || op->getNumResults() != 1 ||
      op->getNumOperands() == 0)
    return {};
  Type type = op->getResult(0).getType();
  if (auto select = dyn_cast<arith::SelectOp>(op))
    return isScalar(select.getCondition().getType()) && canChoose(type)
               ? expandChoice(op, select.getCondition(), select.getTrueValue(),
                              select.getFalseValue())
               : Value();
  if (!isScalar(type) || !llvm::all_of(op->getOperandTypes(), isScalar))
    return {};
  std::optional<Term> result = compute(op, toTensor(op, op->getOperand(0)),
                                       toTensor(op, op->getOperands().back()));
  return result ? toType(*result, type) : Value();
}

Value expandOffsets(Operation *op) {
  auto slice = dyn_cast<SliceOp>(op);
  if (!slice || slice.getStarts().empty())
    return {};
  SmallVector<int64_t> starts(slice.getStaticStarts()), steps(slice.getSteps());
  ArrayRef<int64_t> sizes = slice.getType().getShape();
  for (auto [start, size] : llvm::zip_equal(starts, sizes))
    if (ShapedType::isDynamic(start) && ShapedType::isDynamic(size))
      return {};
  Term x = Term::operand(op, 0);
  auto offset = slice.getStarts().begin();
  for (int64_t axis : llvm::seq<int64_t>(sizes.size())) {
    if (ShapedType::isStatic(starts[axis]))
      continue;
    Term first = toTensor(op, *offset++);
    Type row = first.type().clone(sizes.slice(axis, 1));
    Term index = x.create<IotaOp>(row, ValueRange()) * steps[axis] +
                 x.create<BroadcastOp>(row, first.value, ArrayRef<int64_t>(),
                                       ValueRange());
    SmallVector<int64_t> shape = x.shape();
    shape[axis] = sizes[axis];
    x = x.create<GatherOp>(x.type().clone(shape), x.value,
                           ValueRange(index.value), ArrayRef(axis), axis);
    starts[axis] = 0;
    steps[axis] = 1;
  }
  return x
      .create<SliceOp>(slice.getType(), x.value, ValueRange(), starts, steps,
                       slice.getSizes())
      .value;
}

} // namespace taper::core
