#include "compiler/Ops/Emitter.h"

#include "compiler/Core/Core.h"
#include "compiler/Core/Limits.h"
#include "compiler/Core/Message.h"
#include "compiler/Ops/Marks.h"
#include "compiler/Ops/Narrow.h"
#include "compiler/Ops/Primitives.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/ScopeExit.h"

#include <charconv>

using namespace mlir;

namespace taper::ops {

static thread_local Emitter *current = nullptr;

Emitter::Emitter(Block &block, Location loc, Options options)
    : deciding(block), hostBuilder(loc.getContext()),
      tensorBuilder(loc.getContext()), loc(loc), options(options),
      outer(std::exchange(current, this)) {
  hostBuilder.setInsertionPointToEnd(&block);
  tensorBuilder.setInsertionPointToEnd(&block);
}

Emitter::~Emitter() { current = outer; }

Emitter &Emitter::get() { return *current; }

DType getDefaultFloat() { return Emitter::get().getOptions().defaultFloat; }

void Emitter::registerDialects(DialectRegistry &registry) {
  registry.insert<core::CoreDialect, arith::ArithDialect, math::MathDialect,
                  scf::SCFDialect>();
}

Emitter::Scope::Scope(Block &block)
    : emitter(get()), host(emitter.hostBuilder), tensors(emitter.tensorBuilder),
      loc(emitter.loc), outside(emitter.known) {
  emitter.hostBuilder.setInsertionPointToEnd(&block);
  emitter.tensorBuilder.setInsertionPointToEnd(&block);
}

Emitter::Scope::~Scope() {
  emitter.loc = loc;
  emitter.known = std::move(outside);
}

//===-- Types -------------------------------------------------------------===//

static Type getNarrowType(DType dtype, MLIRContext *context) {
  using namespace narrow;
  if (isNarrowInteger(dtype))
    return IntegerType::get(context, getBitWidth(dtype),
                            getIntegerLimits(dtype).first < 0
                                ? IntegerType::Signed
                                : IntegerType::Unsigned);
  if (dtype == kFloat8E4M3FN)
    return Float8E4M3FNType::get(context);
  if (dtype == kFloat8E4M3FNUZ)
    return Float8E4M3FNUZType::get(context);
  if (dtype == kFloat8E5M2)
    return Float8E5M2Type::get(context);
  if (dtype == kFloat8E5M2FNUZ)
    return Float8E5M2FNUZType::get(context);
  if (dtype == kFloat8E8M0)
    return Float8E8M0FNUType::get(context);
  if (dtype == kFloat6E2M3)
    return Float6E2M3FNType::get(context);
  if (dtype == kFloat6E3M2)
    return Float6E3M2FNType::get(context);
  return Float4E2M1FNType::get(context);
}

/// Whatever has a meaning for a narrow tensor has taken its codes by now.
static void refuseNarrow(DType dtype) {
  if (isNarrow(dtype))
    unsupported("tensors of {0}", dtype);
}

Type Emitter::getType(DType dtype) {
  if (isNarrow(dtype))
    return getNarrowType(dtype, getContext());
  if (isComplex(dtype))
    return ComplexType::get(getType(getRealType(dtype)));
  switch (dtype) {
  case DType::Bool:
    return hostBuilder.getI1Type();
  case DType::Float16:
    return hostBuilder.getF16Type();
  case DType::BFloat16:
    return hostBuilder.getBF16Type();
  case DType::Float32:
    return hostBuilder.getF32Type();
  case DType::Float64:
    return hostBuilder.getF64Type();
  default:
    return hostBuilder.getIntegerType(getBitWidth(dtype), !isUnsigned(dtype));
  }
}

RankedTensorType Emitter::getType(DType dtype, const Shape &shape) {
  refuseNarrow(dtype);
  SmallVector<int64_t> sizes;
  if (shape.size() > core::kMostRank)
    unsupported("a rank of {0}; the limit is {1}", shape.size(),
                core::kMostRank);
  int64_t room = core::kMostElements;
  for (const Size &size : shape) {
    std::optional<int64_t> constant = size.constant();
    if (constant) {
      require(*constant >= 0, "the shape {0} has a negative size", shape);
      room /= std::max<int64_t>(*constant, 1);
    }
    sizes.push_back(constant.value_or(ShapedType::kDynamic));
  }
  require(room > 0, "the shape {0} has too many elements; the limit is {1}",
          shape, core::kMostElements);
  return RankedTensorType::get(sizes, getType(dtype));
}

DType Emitter::getDType(Type element) {
  for (DType dtype :
       {DType::Float32, DType::Int64, DType::Bool, DType::Float64,
        DType::Float16, DType::BFloat16, DType::Int32, DType::Int16,
        DType::Int8, DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64,
        DType::Complex32, DType::Complex64, DType::Complex128})
    if (get().getType(dtype) == element)
      return dtype;
  std::string name;
  llvm::raw_string_ostream(name) << element;
  unsupported("tensors of {0}", name);
}

//===-- Values ------------------------------------------------------------===//

Value Emitter::getValue(const Tensor &tensor) {
  // Whatever has a meaning for a pair has taken it apart by now.
  if (tensor.isComplex())
    unsupported("complex numbers");
  refuseNarrow(tensor.dtype());
  if (tensor.isNumber())
    return getValue(tensor.to(tensor.dtype()));
  return Value::getFromOpaquePointer(tensor.getNode().handle);
}

Value Emitter::getValue(const Scalar &scalar) {
  if (scalar.handle)
    return Value::getFromOpaquePointer(scalar.handle);
  if (scalar.isFloat())
    return createOnHost<arith::ConstantOp>(
        hostBuilder.getF64FloatAttr(scalar.real));
  if (scalar.isBool())
    return createOnHost<arith::ConstantOp>(
        hostBuilder.getBoolAttr(scalar.isTrue()));
  return getIndex(scalar.integer);
}

Value Emitter::getIndex(const Size &size) {
  auto found = known.indices.find(size);
  if (found == known.indices.end())
    found = known.indices.emplace(size, emitIndex(size)).first;
  return found->second;
}

Value Emitter::emitIndex(const Size &size) {
  if (size.isConstant())
    return createOnHost<arith::ConstantIndexOp>(size.constantTerm());
  if (const Size::Atom *atom = size.asAtom())
    return emitAtom(*atom);
  std::vector<Size::Term> terms = size.terms();
  if (size.constantTerm() || terms.size() > 1) {
    Size last = size.constantTerm() ? Size(size.constantTerm())
                                    : Size::sum({terms.back()}, 0);
    Value rest = getIndex(size - last);
    return createOnHost<arith::AddIOp>(rest, getIndex(last));
  }
  Size::Term &term = terms.front();
  Size last = std::exchange(term.coefficient, 1);
  if (last.equals(1)) {
    last = Size::of(term.factors.back());
    term.factors.pop_back();
  }
  Value rest = getIndex(Size::sum({term}, 0));
  return createOnHost<arith::MulIOp>(rest, getIndex(last));
}

Value Emitter::emitAtom(const Size::Atom &atom) {
  switch (atom.kind) {
  case Size::Atom::Kind::FloorDiv:
    // Division is pure, so it may run before the check of its divisor.
    return createOnHost<arith::FloorDivSIOp>(getIndex(atom.lhs),
                                             getIndex(max(atom.rhs, 1)));
  case Size::Atom::Kind::Min:
    return createOnHost<arith::MinSIOp>(getIndex(atom.lhs), getIndex(atom.rhs));
  case Size::Atom::Kind::Max:
    return createOnHost<arith::MaxSIOp>(getIndex(atom.lhs), getIndex(atom.rhs));
  case Size::Atom::Kind::Symbol:
    break;
  }
  llvm_unreachable("a symbol has a value from the start");
}

SmallVector<Value> Emitter::getDynamicSizes(const Shape &shape) {
  SmallVector<Value> values;
  for (const Size &size : shape)
    if (!size.isConstant())
      values.push_back(getIndex(size));
  return values;
}

Tensor Emitter::wrapTensor(Value value, Shape shape) {
  DType dtype = getDType(core::getTensorType(value).getElementType());
  return Tensor({dtype, std::move(shape), value.getAsOpaquePointer()});
}

Tensor Emitter::wrapTensor(Value value) {
  Shape shape;
  for (auto [axis, size] :
       llvm::enumerate(core::getTensorType(value).getShape()))
    shape.push_back(ShapedType::isStatic(size)
                        ? Size(size)
                        : wrapSize(createOnHost<core::DimOp>(
                                       hostBuilder.getIndexType(), value, axis),
                                   Size(0)));
  return wrapTensor(value, shape);
}

Scalar Emitter::wrapScalar(Value value) {
  if (value.getType().isInteger(64))
    value = createOnHost<arith::IndexCastOp>(hostBuilder.getIndexType(), value);
  if (value.getType().isIndex())
    return wrapSize(value, std::nullopt);
  Scalar scalar = value.getType().isF64() ? Scalar(0.0) : Scalar(false);
  scalar.handle = value.getAsOpaquePointer();
  return scalar;
}

Size Emitter::wrapSize(Value value, std::optional<Size> lower,
                       std::optional<Size> upper) {
  Size symbol = Size::symbol(std::move(lower), std::move(upper));
  if (!symbol.isConstant())
    known.indices.emplace(symbol, value);
  return symbol;
}

std::optional<Scalar> Emitter::findScalar(Value value) {
  if (!value.getType().isIndex())
    return wrapScalar(value);
  for (const auto &[size, index] : known.indices)
    if (index == value)
      return size;
  return std::nullopt;
}

//===-- Checks ------------------------------------------------------------===//

Scalar Emitter::compare(arith::CmpIPredicate predicate, const Size &lhs,
                        const Size &rhs) {
  Value left = getIndex(lhs), right = getIndex(rhs);
  Value &result =
      known.comparisons[{static_cast<unsigned>(predicate), left, right}];
  if (!result)
    result = createOnHost<arith::CmpIOp>(predicate, left, right);
  return known.asserted.contains(result) ? Scalar(true) : wrapScalar(result);
}

void Emitter::emitAssert(const Scalar &condition, StringRef message,
                         ValueRange values) {
  Value value = getValue(condition);
  if (!known.asserted.insert(value).second)
    return;
  createOnHost<core::AssertOp>(value, message, values);
  hasUnrecordedCheck |= recordingDepth == 0;
}

static std::string spellConstant(const Scalar &value) {
  if (value.isBool())
    return value.isTrue() ? "True" : "False";
  if (!value.isFloat())
    return std::to_string(value.specialize<int64_t>());
  char text[32];
  return {text,
          std::to_chars(text, std::end(text), value.specialize<double>()).ptr};
}

static std::string
spell(std::string_view message, Details details, size_t first,
      function_ref<std::string(const Scalar &)> spellRunTime) {
  return core::expandMessage(message, [&](size_t index) {
    if (index < first || index - first >= details.size())
      return "{" + std::to_string(index) + "}";
    const Detail &detail = details.begin()[index - first];
    std::string text = detail.text;
    for (const Scalar &value : detail.values)
      text += (text.empty() ? "" : ", ") +
              (value.isConstant() ? spellConstant(value) : spellRunTime(value));
    return detail.isList ? "[" + text + "]" : text;
  });
}

std::string Emitter::formatMessage(std::string_view message, Details details,
                                   SmallVectorImpl<Value> &values,
                                   size_t first) {
  return spell(message, details, first, [&](const Scalar &value) {
    values.push_back(getValue(value));
    return "{" + std::to_string(first + values.size() - 1) + "}";
  });
}

Detail::Detail(const Shape &shape)
    : values(shape.begin(), shape.end()), isList(true) {}

Detail::Detail(const Ints &integers)
    : values(integers.begin(), integers.end()), isList(true) {}

void reject(bool isUnsupported, std::string_view message, Details details) {
  throw Rejection(
      spell(message, details, 0, [](const Scalar &) { return "?"; }),
      isUnsupported);
}

void check(const Scalar &condition, std::string_view message, Details details) {
  if (condition.isFalse())
    reject(/*isUnsupported=*/false, message, details);
  Emitter &emitter = Emitter::get();
  SmallVector<Value> values;
  std::string text = emitter.formatMessage(message, details, values);
  emitter.emitAssert(condition.toBool(), text, values);
}

int64_t specializeLength(const Size &count) {
  constexpr int64_t limit = 1 << 16;
  std::optional<int64_t> length =
      count.isConstant() ? count.constant() : Emitter::get().unpackedLength;
  if (!length || *length > limit)
    unsupported("a number of results that is huge or known only at run time");
  require(count == *length,
          "these sizes give {0} results, but the program was compiled for {1}",
          count, *length);
  return *length;
}

//===-- Composites and recipes --------------------------------------------===//

Tensors Emitter::createComposite(StringRef name, const Tensors &inputs,
                                 DictionaryAttr parameters,
                                 function_ref<Tensors()> body) {
  SmallVector<Value> operands;
  auto block = std::make_unique<Block>();
  IRMapping inside;
  auto capture = [&](Value value) {
    operands.push_back(value);
    inside.map(value, block->addArgument(value.getType(), loc));
  };
  for (const Tensor &input : inputs)
    capture(getValue(input));

  Tensors results;
  SmallVector<Value> yielded;
  {
    OpBuilder::InsertionGuard restore(tensorBuilder);
    tensorBuilder.setInsertionPointToEnd(block.get());
    results = body();
    for (const Tensor &result : results)
      yielded.push_back(getValue(result));
    create<core::YieldOp>(yielded);
  }

  // Nested composites are isolated already, so only this block has outer uses.
  OpBuilder atStart(getContext());
  for (Operation &op : llvm::make_early_inc_range(*block))
    for (OpOperand &use : op.getOpOperands()) {
      Value value = use.get();
      if (value.getParentBlock() == block.get())
        continue;
      if (!inside.contains(value)) {
        atStart.setInsertionPoint(&op);
        if (Attribute constant; matchPattern(value, m_Constant(&constant)) &&
                                !isa<DenseResourceElementsAttr>(constant))
          atStart.clone(*value.getDefiningOp(), inside);
        else
          capture(value);
      }
      use.set(inside.lookup(value));
    }

  auto op = create<core::CompositeOp>(ValueRange(yielded).getTypes(), name,
                                      operands, parameters);
  op.getBody().push_back(block.release());
  for (auto [result, value] : llvm::zip_equal(results, op.getResults()))
    result = wrapTensor(value, result.shape());
  return results;
}

Tensor record(std::string_view name, const Operands &arguments,
              const std::function<Tensor()> &build) {
  Emitter &emitter = Emitter::get();
  if (!emitter.getOptions().recordsCalls)
    return markTensor(name, arguments, build);
  ++emitter.recordingDepth;
  llvm::scope_exit leave([&] { --emitter.recordingDepth; });
  Tensor::Node node = build().getNode();
  node.recipe = std::make_shared<Recipe>(Recipe{std::string(name), arguments});
  return Tensor(std::move(node));
}

//===-- Run-time broadcasting ---------------------------------------------===//

bool primitive::hasStrictShapes() {
  return Emitter::get().getOptions().strictShapes;
}

static Emitter::SizeSet getParts(const Size &size) {
  const auto &merged = Emitter::get().getMergedSizes();
  auto found = merged.find(size);
  return found == merged.end() ? Emitter::SizeSet{size} : found->second;
}

bool primitive::isMergedInto(const Size &size, const Size &merged) {
  return std::ranges::includes(getParts(merged), getParts(size), Size::Less());
}

Size primitive::mergeSizes(const Size &lhs, const Size &rhs) {
  Emitter &emitter = Emitter::get();
  Emitter::SizeSet parts = getParts(lhs);
  parts.merge(getParts(rhs));
  for (const auto &[merged, known] : emitter.getMergedSizes())
    if (std::ranges::equal(parts, known, &Size::equals))
      return merged;
  require(lhs == rhs || lhs == 1 || rhs == 1,
          "the sizes {0} and {1} do not broadcast; they must be equal, or one "
          "of them 1",
          lhs, rhs);
  Size merged = select(lhs == 1, rhs, lhs);
  if (!merged.equals(lhs) && !merged.equals(rhs))
    emitter.getMergedSizes().emplace(merged, parts);
  return merged;
}

} // namespace taper::ops
