#include "compiler/Ops/Control.h"

#include "compiler/Core/Core.h"
#include "compiler/Ops/Emitter.h"
#include "compiler/Ops/Narrow.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace taper::ops {

/// Scalars stay out of composites, so they cannot depend on a tensor in one.
static Emitter &getEmitter() {
  Emitter &emitter = Emitter::get();
  if (emitter.isInComposite())
    unsupported("a dependence on data inside a composite");
  return emitter;
}

//===-- Numbers from tensors ----------------------------------------------===//

/// The element as an `i1`, an `f64` or an `index`.
static Value readElement(const Tensor &x) {
  Emitter &emitter = getEmitter();
  require(x.numel() == 1,
          "cannot make a number of a tensor of shape {0}; it must have one "
          "element",
          x.shape());
  DType dtype = x.isBool()    ? DType::Bool
                : x.isFloat() ? DType::Float64
                              : DType::Int64;
  Type type = dtype == DType::Int64 ? emitter.getBuilder().getIndexType()
                                    : emitter.getType(dtype);
  Tensor element = reshape(refine(x, Shape(x.rank(), 1)), {}).to(dtype);
  return emitter.createOnHost<core::ToScalarOp>(type,
                                                emitter.getValue(element));
}

Scalar item(const Tensor &x) {
  if (x.isComplex())
    unsupported("a complex number that is read from a tensor");
  if (x.isNumber())
    return *x.getNode().number;
  if (isUnsigned(x.dtype()) && x.dtype() != DType::UInt64 && !x.isBool())
    return itemSize(x, Size(0), std::nullopt);
  Scalar number = Emitter::get().wrapScalar(readElement(x));
  if (x.dtype() == DType::UInt64)
    require(number >= 0, "the element does not fit a signed 64-bit integer");
  return number;
}

Size itemSize(const Tensor &x, std::optional<Size> lower,
              std::optional<Size> upper) {
  return Emitter::get().wrapSize(readElement(x.to(DType::Int64)),
                                 std::move(lower), std::move(upper));
}

//===-- What crosses a region's boundary ----------------------------------===//

static bool isPair(const Operand &operand) {
  return operand.isTensor() && operand.getTensor().isComplex();
}

/// A list's members, or the parts of a complex tensor.
static Operands getMembers(const Operand &operand) {
  if (isPair(operand))
    return {real(operand.getTensor()), imag(operand.getTensor())};
  return operand.isList() ? operand.getList() : Operands();
}

namespace {

/// What all the operands that may stand in one place have in common.
class Slot {
public:
  explicit Slot(const Operand &first) : first(first) {
    if (first.isTensor() && !isPair(first))
      llvm::append_range(sizes, first.getTensor().shape());
    for (const Operand &member : getMembers(first))
      members.emplace_back(member);
  }

  /// Makes room for `other`. True if that forgets a size.
  bool admit(const Operand &other);

  void addTypes(SmallVectorImpl<Type> &types) const;
  /// Consumes the values that `flatten` would give.
  Operand wrap(ValueRange &values) const;

private:
  Operand first;
  /// A tensor's sizes, where they do not vary.
  std::vector<std::optional<Size>> sizes;
  std::vector<Slot> members;
};

} // namespace

static bool areAlike(const Operand &a, const Operand &b) {
  if (a.isTensor() && b.isTensor())
    return a.getTensor().dtype() == b.getTensor().dtype() &&
           a.getTensor().rank() == b.getTensor().rank();
  if (a.isScalar() && b.isScalar())
    return a.getScalar().getKind() == b.getScalar().getKind();
  if (a.isList() && b.isList())
    return a.getList().size() == b.getList().size();
  if (a.isString() && b.isString())
    return a.getString() == b.getString();
  return a.isNone() && b.isNone();
}

bool Slot::admit(const Operand &other) {
  if (first.isList() && other.isList() && !areAlike(first, other))
    unsupported("a list or a sequence whose length is known only at run time");
  if (!areAlike(first, other))
    unsupported("a value whose type, dtype, rank or length is known only at "
                "run time");
  bool forgets = false;
  for (auto [axis, size] : llvm::enumerate(sizes))
    if (size && !size->equals(other.getTensor().shape()[axis])) {
      size.reset();
      forgets = true;
    }
  for (auto [member, given] : llvm::zip_equal(members, getMembers(other)))
    forgets |= member.admit(given);
  return forgets;
}

void Slot::addTypes(SmallVectorImpl<Type> &types) const {
  Emitter &emitter = Emitter::get();
  for (const Slot &member : members)
    member.addTypes(types);
  if (first.isTensor() && !isPair(first)) {
    Shape shape;
    for (const std::optional<Size> &size : sizes)
      shape.push_back(size ? *size : Size::symbol());
    types.push_back(
        emitter.getType(getCodes(first.getTensor()).dtype(), shape));
  } else if (first.isScalar()) {
    types.push_back(first.getScalar().getKind() == Scalar::Kind::Int
                        ? emitter.getBuilder().getIndexType()
                        : emitter.getType(first.getTensor().dtype()));
  }
}

Operand Slot::wrap(ValueRange &values) const {
  if (isPair(first)) {
    Tensor re = members[0].wrap(values).getTensor();
    Tensor im = members[1].wrap(values).getTensor();
    return makeComplex(re, refine(im, re.shape()));
  }
  if (first.isList()) {
    Operands wrapped;
    for (const Slot &member : members)
      wrapped.push_back(member.wrap(values));
    return wrapped;
  }
  if (!first.isTensor() && !first.isScalar())
    return first;
  Emitter &emitter = Emitter::get();
  Value value = values.front();
  values = values.drop_front();
  if (first.isScalar())
    return emitter.wrapScalar(value);
  Tensor opaque = emitter.wrapTensor(value);
  Shape shape = opaque.shape();
  for (auto [size, known] : llvm::zip_equal(shape, sizes))
    size = known.value_or(size);
  return fromCodes(refine(opaque, shape), first.getTensor().dtype());
}

static SmallVector<Type> getTypes(const Slot &slot) {
  SmallVector<Type> types;
  slot.addTypes(types);
  return types;
}

static Operands wrapAll(const Slot &slot, ValueRange values) {
  return slot.wrap(values).getList();
}

/// The values of the tensors and numbers in `operands`.
static SmallVector<Value> flatten(const Operands &operands) {
  Emitter &emitter = Emitter::get();
  SmallVector<Value> values;
  for (const Operand &operand : operands) {
    if (operand.isList() || isPair(operand))
      llvm::append_range(values, flatten(getMembers(operand)));
    else if (operand.isTensor())
      values.push_back(emitter.getValue(getCodes(operand.getTensor())));
    else if (operand.isScalar())
      values.push_back(emitter.getValue(operand.getScalar()));
  }
  return values;
}

/// `values` as `types`, which may have a `?` for a static size.
static SmallVector<Value> loosen(ValueRange values, TypeRange types) {
  Emitter &emitter = Emitter::get();
  SmallVector<Value> loosened(values);
  for (auto [value, type] : llvm::zip_equal(loosened, types)) {
    if (value.getType() == type)
      continue;
    Tensor tensor = emitter.wrapTensor(value);
    SmallVector<Value> sizes;
    for (int64_t axis : tensor.allAxes())
      if (cast<RankedTensorType>(type).isDynamicDim(axis))
        sizes.push_back(emitter.getIndex(tensor.size(axis)));
    value = emitter.create<core::RefineOp>(type, value, sizes);
  }
  return loosened;
}

static std::unique_ptr<Block> createBlock(TypeRange arguments) {
  auto block = std::make_unique<Block>();
  for (Type type : arguments)
    block->addArgument(type, Emitter::get().getLocation());
  return block;
}

static void setBody(Region &region, std::unique_ptr<Block> body) {
  region.getBlocks().clear();
  region.push_back(body.release());
}

//===-- Branches and loops ------------------------------------------------===//

Operands branch(const Scalar &condition,
                const std::function<Operands()> &onTrue,
                const std::function<Operands()> &onFalse) {
  if (condition.isConstant())
    return condition.isTrue() ? onTrue() : onFalse();
  Emitter &emitter = getEmitter();
  Value holds = emitter.getValue(condition.toBool());
  std::unique_ptr<Block> blocks[] = {createBlock({}), createBlock({})};
  SmallVector<Value> yielded[2];
  std::optional<Slot> slot;
  for (int i : {0, 1}) {
    Emitter::Scope inside(*blocks[i]);
    Operands results = i == 0 ? onTrue() : onFalse();
    yielded[i] = flatten(results);
    if (slot)
      slot->admit(results);
    else
      slot.emplace(results);
  }
  SmallVector<Type> types = getTypes(*slot);
  auto op = emitter.create<scf::IfOp>(types, holds, /*addThenBlock=*/false,
                                      /*addElseBlock=*/false);
  for (int i : {0, 1}) {
    Emitter::Scope inside(*blocks[i]);
    emitter.create<scf::YieldOp>(loosen(yielded[i], types));
    setBody(op->getRegion(i), std::move(blocks[i]));
  }
  return wrapAll(*slot, op.getResults());
}

/// Builds a loop's body as if it kept every size of `slot`, and again for as
/// long as it proves that wrong. The block takes `leading`, then the slot.
static std::unique_ptr<Block>
buildRound(Slot &slot, TypeRange leading,
           function_ref<Operands(Block &, const Operands &)> body) {
  while (true) {
    SmallVector<Type> types = getTypes(slot);
    SmallVector<Type> arguments(leading);
    llvm::append_range(arguments, types);
    std::unique_ptr<Block> block = createBlock(arguments);
    Emitter::Scope inside(*block);
    Operands next = body(
        *block, wrapAll(slot, block->getArguments().take_back(types.size())));
    if (slot.admit(next))
      continue;
    Emitter::get().create<scf::YieldOp>(loosen(flatten(next), types));
    return block;
  }
}

Operands
loop(const Size &count, const Operands &carried,
     const std::function<Operands(const Size &, const Operands &)> &body) {
  if (count.isAtMost(0))
    return carried;
  Emitter &emitter = getEmitter();
  Slot slot(carried);
  std::unique_ptr<Block> round = buildRound(
      slot, emitter.getBuilder().getIndexType(),
      [&](Block &block, const Operands &current) {
        return body(emitter.wrapSize(block.getArgument(0), Size(0), count - 1),
                    current);
      });
  SmallVector<Value> inits = loosen(flatten(carried), getTypes(slot));
  auto op = emitter.create<scf::ForOp>(
      emitter.getIndex(0), emitter.getIndex(count), emitter.getIndex(1), inits);
  setBody(op.getRegion(), std::move(round));
  return wrapAll(slot, op.getResults());
}

Operands loopWhile(const Operands &carried,
                   const std::function<Scalar(const Operands &)> &condition,
                   const std::function<Operands(const Operands &)> &body) {
  Emitter &emitter = getEmitter();
  Slot slot(carried);
  std::unique_ptr<Block> round =
      buildRound(slot, {}, [&](Block &, const Operands &current) {
        return body(current);
      });
  SmallVector<Type> types = getTypes(slot);
  std::unique_ptr<Block> test = createBlock(types);
  {
    Emitter::Scope inside(*test);
    Scalar holds = condition(wrapAll(slot, test->getArguments()));
    emitter.create<scf::ConditionOp>(emitter.getValue(holds.toBool()),
                                     test->getArguments());
  }
  auto op =
      emitter.create<scf::WhileOp>(types, loosen(flatten(carried), types));
  setBody(op.getBefore(), std::move(test));
  setBody(op.getAfter(), std::move(round));
  return wrapAll(slot, op.getResults());
}

//===-- Looking ahead -----------------------------------------------------===//

std::optional<Rejection> attempt(const std::function<void()> &build) {
  llvm::SaveAndRestore attempting(Emitter::get().isAttempting, true);
  try {
    build();
  } catch (const Rejection &rejection) {
    return rejection;
  }
  return std::nullopt;
}

void endAttempt(const Rejection &rejection) {
  if (Emitter::get().isAttempting)
    throw rejection;
}

void rehearse(const std::function<void()> &build) {
  Block dropped;
  Emitter::Scope inside(dropped);
  build();
}

Size makeUnknownSize() {
  Emitter &emitter = getEmitter();
  return emitter.wrapSize(emitter.createOnHost<arith::ConstantIndexOp>(0),
                          Size(0));
}

bool isOlder(const Size &size, const Size &mark) {
  return llvm::all_of(size.terms(), [&](const Size::Term &term) {
    return llvm::all_of(term.factors, [&](const Size::AtomRef &atom) {
      return atom->id < mark.asAtom()->id;
    });
  });
}

bool askForConstant(const Scalar &value) {
  Emitter &emitter = Emitter::get();
  if (!value.isConstant())
    emitter.deciding.add(emitter.getValue(value));
  return value.isConstant();
}

} // namespace taper::ops
