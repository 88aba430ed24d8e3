#include "compiler/Codegen/Kernel/CodeBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace taper::codegen {

using Predicate = arith::CmpIPredicate;

//===-- Functions ---------------------------------------------------------===//

CodeBuilder::CodeBuilder(ModuleOp module, StringRef name, Signature signature,
                         int64_t width)
    : b(UnknownLoc::get(module.getContext()), module.getContext()),
      width(width), module(module), function(declare(name, signature)),
      scopes(1) {
  b.setInsertionPointToEnd(cast<LLVM::LLVMFuncOp>(function).addEntryBlock(b));
}

static LLVM::LLVMFuncOp findOrDeclare(ModuleOp module, StringRef name,
                                      Type result, TypeRange parameters) {
  if (auto known = module.lookupSymbol<LLVM::LLVMFuncOp>(name))
    return known;
  auto b = OpBuilder::atBlockEnd(module.getBody());
  return LLVM::LLVMFuncOp::create(
      b, b.getUnknownLoc(), name,
      LLVM::LLVMFunctionType::get(result, llvm::to_vector(parameters)));
}

Operation *CodeBuilder::declare(StringRef name, Signature signature) {
  SmallVector<Type> types;
  for (char code : signature)
    types.push_back(code == 'p'   ? pointerType()
                    : code == 'i' ? Type(b.getI64Type())
                                  : LLVM::LLVMVoidType::get(b.getContext()));
  return findOrDeclare(module, name, types.front(),
                       ArrayRef(types).drop_front());
}

void CodeBuilder::rename(StringRef name) {
  SymbolTable::setSymbolName(function, name);
}

Value CodeBuilder::parameter(unsigned number) const {
  return function->getRegion(0).getArgument(number);
}

Value CodeBuilder::addParameter(Type type) {
  auto op = cast<LLVM::LLVMFuncOp>(function);
  Value value = op.front().addArgument(type, b.getLoc());
  op.setFunctionType(op.getFunctionType().clone(
      op.front().getArgumentTypes(), op.getFunctionType().getReturnType()));
  return value;
}

void CodeBuilder::emitReturn() { LLVM::ReturnOp::create(b, ValueRange()); }

void CodeBuilder::returnIf(Value condition, function_ref<void()> before) {
  Region &region = function->getRegion(0);
  Block *leave = &region.emplaceBlock(), *next = &region.emplaceBlock();
  LLVM::CondBrOp::create(b, condition, leave, next);
  // What `before` computes does not reach the rest of the function.
  Scope kept = before ? scopes.front() : Scope();
  b.setInsertionPointToEnd(leave);
  if (before) {
    before();
    scopes.front() = std::move(kept);
  }
  emitReturn();
  b.setInsertionPointToEnd(next);
}

Value CodeBuilder::call(StringRef name, Signature signature,
                        ValueRange arguments) {
  auto callee = cast<LLVM::LLVMFuncOp>(declare(name, signature));
  return LLVM::CallOp::create(b, callee, arguments).getResult();
}

Value emitCall(ImplicitLocOpBuilder &b, ModuleOp module, StringRef name,
               Type result, ValueRange arguments) {
  LLVM::LLVMFuncOp callee = findOrDeclare(
      module, name, result ? result : LLVM::LLVMVoidType::get(b.getContext()),
      arguments.getTypes());
  return LLVM::CallOp::create(b, callee, arguments).getResult();
}

Value CodeBuilder::addressOf(StringRef name, Signature signature) {
  return LLVM::AddressOfOp::create(
      b, cast<LLVM::LLVMFuncOp>(declare(name, signature)));
}

//===-- Indices -----------------------------------------------------------===//

Value CodeBuilder::atDepth(size_t depth, function_ref<Value()> emit) {
  OpBuilder::InsertionGuard guard(b);
  if (depth + 1 < scopes.size())
    b.setInsertionPoint(scopes[depth + 1].owner);
  return emit();
}

Value CodeBuilder::atTop(function_ref<Value()> emit) {
  return atDepth(0, emit);
}

Size CodeBuilder::bindAt(Value value, size_t depth, std::optional<Size> lower,
                         std::optional<Size> upper) {
  if (lower && upper && lower->equals(*upper))
    return *lower;
  Size symbol = Size::symbol(std::move(lower), std::move(upper));
  bindings[symbol.asAtom()] = {symbol, value, depth};
  if (isa<VectorType>(value.getType()))
    vectorSymbols.push_back(symbol);
  return symbol;
}

Size CodeBuilder::bind(Value value, std::optional<Size> lower,
                       std::optional<Size> upper) {
  return bindAt(value, scopes.size() - 1, std::move(lower), std::move(upper));
}

Size CodeBuilder::name(const Size &size, const Size &lower, const Size &upper) {
  if (size.isConstant())
    return size;
  return bindAt(index(size), depthOf(size), lower, upper);
}

Size CodeBuilder::pin(const Size &size) {
  if (size.isConstant())
    return size;
  Value value = index(size);
  auto copy = LLVM::InlineAsmOp::create(
      b, value.getType(), ValueRange(value), /*asm_string=*/"",
      /*constraints=*/"=r,0", /*has_side_effects=*/false,
      /*is_align_stack=*/false, LLVM::tailcallkind::TailCallKind::None,
      /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr);
  return bind(copy.getRes(), std::nullopt, std::nullopt);
}

bool CodeBuilder::varies(const Size &size) const {
  return llvm::any_of(vectorSymbols, [&](const Size &symbol) {
    return size.dependsOn(symbol);
  });
}

size_t CodeBuilder::depthOf(const Size &size) const {
  size_t depth = 0;
  for (const Size::Term &term : size.terms())
    for (const Size::AtomRef &atom : term.factors) {
      if (atom->kind != Size::Atom::Kind::Symbol)
        depth = std::max({depth, depthOf(atom->lhs), depthOf(atom->rhs)});
      else if (auto bound = bindings.find(atom.get()); bound != bindings.end())
        depth = std::max(depth, bound->second.depth);
    }
  return depth;
}

/// Splits a sum in two: what is added last, and the rest. The constant goes
/// last, where an address can absorb it; before it go the terms that differ
/// between lanes, and before them those of the innermost loop.
std::pair<Size, Size> CodeBuilder::splitInnermost(const Size &size) const {
  if (size.constantTerm())
    return {size - size.constantTerm(), size.constantTerm()};
  Size last;
  std::pair<bool, size_t> lastRank;
  for (const Size::Term &term : size.terms()) {
    Size part = Size::sum({term}, 0);
    std::pair rank(varies(part), depthOf(part));
    if (rank < lastRank)
      continue;
    last = part;
    lastRank = rank;
  }
  return {size - last, last};
}

Value CodeBuilder::index(const Size &size) {
  size_t depth = depthOf(size);
  if (auto known = scopes[depth].indices.find(size);
      known != scopes[depth].indices.end())
    return known->second;
  Value value = emitIndex(size);
  scopes[depth].indices[size] = value;
  return value;
}

Value CodeBuilder::emitIndex(const Size &size) {
  if (size.isConstant())
    return atTop([&] {
      return arith::ConstantIntOp::create(b, size.constantTerm(), 64);
    });
  if (size.asAtom())
    return emitAtom(size);

  auto [lhs, rhs] = splitInnermost(size);
  bool isProduct = lhs.equals(0);
  if (isProduct) {
    Size::Term term = size.terms().front();
    rhs = Size::of(term.factors.back());
    term.factors.pop_back();
    lhs = Size::sum({term}, 0);
  }
  Value operands[] = {index(lhs), index(rhs)};
  return atDepth(depthOf(size), [&]() -> Value {
    match(operands);
    if (isProduct)
      return arith::MulIOp::create(b, operands[0], operands[1]);
    return arith::AddIOp::create(b, operands[0], operands[1]);
  });
}

Value CodeBuilder::divide(const Size::Atom &, Value lhs, Value rhs) {
  return arith::DivUIOp::create(b, lhs, rhs);
}

Value CodeBuilder::emitAtom(const Size &size) {
  using Kind = Size::Atom::Kind;
  const Size::Atom &atom = *size.asAtom();
  if (atom.kind == Kind::Symbol) {
    auto bound = bindings.find(&atom);
    return bound != bindings.end() ? bound->second.value
                                   : atTop([&] { return resolve(size); });
  }
  Value operands[] = {index(atom.lhs), index(atom.rhs)};
  return atDepth(depthOf(size), [&]() -> Value {
    if (atom.kind == Kind::FloorDiv && !atom.rhs.isConstant()) {
      // The divisor may be the size of an empty tensor, and must not trap.
      Value bounded[] = {operands[1], arith::ConstantIntOp::create(b, 1, 64)};
      match(bounded);
      operands[1] = arith::MaxSIOp::create(b, bounded[0], bounded[1]);
    }
    match(operands);
    auto [lhs, rhs] = operands;
    if (atom.kind == Kind::Min)
      return arith::MinSIOp::create(b, lhs, rhs);
    if (atom.kind == Kind::Max)
      return arith::MaxSIOp::create(b, lhs, rhs);
    if (atom.lhs.isNonNegative())
      return divide(atom, lhs, rhs);
    return arith::FloorDivSIOp::create(b, lhs, rhs);
  });
}

//===-- Control flow ------------------------------------------------------===//

bool CodeBuilder::isOpen(unsigned scope) const {
  return llvm::any_of(scopes,
                      [&](const Scope &open) { return open.id == scope; });
}

Values CodeBuilder::inRegion(Operation *owner, Block &block,
                             function_ref<Values()> body) {
  OpBuilder::InsertionGuard guard(b);
  block.clear();
  b.setInsertionPointToEnd(&block);
  scopes.emplace_back().id = ++scopeCount;
  scopes.back().owner = owner;
  size_t symbolCount = vectorSymbols.size();
  Values results = body();
  scf::YieldOp::create(b, results);
  vectorSymbols.resize(symbolCount);
  scopes.pop_back();
  return owner->getResults();
}

Values CodeBuilder::loop(const Size &begin, const Size &end, Values carried,
                         CarryingBody body, int64_t unroll) {
  if (std::optional<int64_t> trips = (end - begin).constant();
      trips && *trips <= unroll) {
    for (int64_t trip = 0; trip < *trips; ++trip)
      carried = body(begin + trip, std::move(carried));
    return carried;
  }
  auto op = scf::ForOp::create(b, index(begin), index(end), index(1), carried);
  return inRegion(op, *op.getBody(), [&] {
    return body(bind(op.getInductionVar(), begin, end - 1),
                Values(op.getRegionIterArgs()));
  });
}

static auto carryingNothing(CodeBuilder::Body body) {
  return [body](const Size &index, const Values &) {
    body(index);
    return Values();
  };
}

void CodeBuilder::loop(const Size &begin, const Size &end, Body body,
                       int64_t unroll) {
  loop(begin, end, {}, carryingNothing(body), unroll);
}

Values CodeBuilder::branch(Value condition, TypeRange types,
                           function_ref<Values()> then,
                           function_ref<Values()> otherwise) {
  auto op = scf::IfOp::create(b, types, condition, /*addThenBlock=*/true,
                              /*addElseBlock=*/true);
  inRegion(op, *op.thenBlock(), then);
  return inRegion(op, *op.elseBlock(), otherwise);
}

Values CodeBuilder::ifBelow(const Size &lhs, const Size &rhs, TypeRange types,
                            function_ref<Values()> then,
                            function_ref<Values()> otherwise) {
  if (lhs.isBelow(rhs))
    return then();
  if (rhs.isAtMost(lhs))
    return otherwise();
  return branch(
      arith::CmpIOp::create(b, Predicate::slt, index(lhs), index(rhs)), types,
      then, otherwise);
}

static auto yieldingNothing(function_ref<void()> body) {
  return [body] {
    if (body)
      body();
    return Values();
  };
}

void CodeBuilder::ifBelow(const Size &lhs, const Size &rhs,
                          function_ref<void()> then,
                          function_ref<void()> otherwise) {
  ifBelow(lhs, rhs, {}, yieldingNothing(then), yieldingNothing(otherwise));
}

void CodeBuilder::ifTrue(Value condition, function_ref<void()> then) {
  branch(condition, {}, yieldingNothing(then), yieldingNothing({}));
}

//===-- Vectors -----------------------------------------------------------===//

void CodeBuilder::withLanes(const Size &active, Body body) {
  auto steps = llvm::to_vector(llvm::seq(width));
  Value all = atTop([&] {
    return arith::ConstantOp::create(
        b, cast<TypedAttr>(b.getI64VectorAttr(steps)));
  });
  Value mask;
  if (!active.equals(width)) {
    auto narrow = llvm::to_vector_of<int32_t>(steps);
    Value count = index(active);
    mask = atDepth(depthOf(active), [&] {
      return arith::CmpIOp::create(
          b, Predicate::slt,
          arith::ConstantOp::create(
              b, cast<TypedAttr>(b.getI32VectorAttr(narrow))),
          spread(arith::TruncIOp::create(b, b.getI32Type(), count)));
    });
  }
  size_t symbolCount = vectorSymbols.size();
  Size last = active.isConstant() ? active - 1 : Size(width - 1);
  std::optional<Lanes> outer =
      std::exchange(lanes, Lanes{bindAt(all, 0, Size(0), last), mask});
  body(Size(lanes->lane));
  lanes = std::move(outer);
  vectorSymbols.resize(symbolCount);
}

Values CodeBuilder::vectorLoop(const Size &extent, const Size &first,
                               const Size &count, Values carried,
                               CarryingBody body, int64_t unroll) {
  auto run = [&](const Size &block, const Size &active, Values values) {
    withLanes(active, [&](const Size &lane) {
      values = body(block * width + lane, std::move(values));
    });
    return values;
  };
  Size whole = floorDiv(extent, width), left = mod(extent, width);
  carried = loop(
      first, min(first + count, whole), std::move(carried),
      [&](const Size &block, Values values) {
        return run(block, width, std::move(values));
      },
      unroll);
  if (left.equals(0))
    return carried;
  // The last, partial vector runs if it exists and is one of the `count`.
  Size reached = min(left, first + count - whole);
  return ifBelow(
      0, reached, ValueRange(carried).getTypes(),
      [&] { return run(whole, left, carried); }, [&] { return carried; });
}

void CodeBuilder::vectorLoop(const Size &extent, const Size &first,
                             const Size &count, Body body, int64_t unroll) {
  vectorLoop(extent, first, count, {}, carryingNothing(body), unroll);
}

void CodeBuilder::vectorLoop(const Size &extent, Body body) {
  vectorLoop(extent, 0, floorDiv(extent, width) + 1, body);
}

Type CodeBuilder::vectorOf(Type element) const {
  return VectorType::get({width}, element);
}

Value CodeBuilder::spread(Value value) {
  if (isa<VectorType>(value.getType()))
    return value;
  return b.createOrFold<vector::BroadcastOp>(vectorOf(value.getType()), value);
}

void CodeBuilder::match(MutableArrayRef<Value> values) {
  if (llvm::any_of(
          values, [](Value value) { return isa<VectorType>(value.getType()); }))
    for (Value &value : values)
      value = spread(value);
}

Value CodeBuilder::extract(Value value, Value lane) {
  if (!isa<VectorType>(value.getType()))
    return value;
  return LLVM::ExtractElementOp::create(b, value, lane);
}

Value CodeBuilder::anyLane(Value bools) {
  if (!isa<VectorType>(bools.getType()))
    return bools;
  return vector::ReductionOp::create(b, vector::CombiningKind::OR, bools);
}

Value CodeBuilder::shuffle(Value lhs, Value rhs, ArrayRef<int64_t> lanes) {
  return vector::ShuffleOp::create(b, lhs, rhs, lanes);
}

Value CodeBuilder::multiplyAdd(Value lhs, Value rhs, Value addend) {
  Value operands[] = {lhs, rhs, addend};
  match(operands);
  auto [x, y, z] = operands;
  if (isa<FloatType>(getElementTypeOrSelf(x)))
    return LLVM::FMulAddOp::create(b, x, y, z);
  return arith::AddIOp::create(b, arith::MulIOp::create(b, x, y), z);
}

Value CodeBuilder::zero(Type type) {
  return arith::ConstantOp::create(b, b.getZeroAttr(type));
}

//===-- Memory ------------------------------------------------------------===//

static Type inMemory(Type element) {
  return element.isInteger(1) ? IntegerType::get(element.getContext(), 8)
                              : element;
}

static unsigned alignmentOf(Type element) {
  return isa<LLVM::LLVMPointerType>(element)
             ? 8
             : inMemory(element).getIntOrFloatBitWidth() / 8;
}

Type CodeBuilder::pointerType() const {
  return LLVM::LLVMPointerType::get(b.getContext());
}

Value CodeBuilder::address(const Pointer &base, const Size &offset) {
  if (offset.equals(0))
    return base.address;
  // Every base is made outside all loops.
  size_t depth = depthOf(offset);
  Size bytes = offset * alignmentOf(base.element);
  if (Value known = scopes[depth].addresses[base.address][bytes])
    return known;
  auto [outer, inner] = splitInnermost(offset);
  Value start = address(base, outer), step = index(inner);
  Type type = base.address.getType();
  if (varies(offset))
    type = vectorOf(type);
  Value value = atDepth(depth, [&] {
    return LLVM::GEPOp::create(b, type, inMemory(base.element), start,
                               ValueRange(step));
  });
  scopes[depth].addresses[base.address][bytes] = value;
  return value;
}

/// The offset of lane 0, if the lanes lie side by side.
std::optional<Size> CodeBuilder::firstOfContiguous(const Size &offset) const {
  Size first = offset - lanes->lane;
  return varies(first) ? std::nullopt : std::optional(first);
}

Value CodeBuilder::fullMask() {
  return lanes->mask ? lanes->mask
                     : spread(arith::ConstantIntOp::create(b, 1, 1));
}

Value CodeBuilder::load(const Pointer &base, const Size &offset) {
  Type type = inMemory(base.element);
  // The weights of a mapped checkpoint may start at any byte.
  constexpr unsigned alignment = 1;
  auto loadAt = [&](const Size &at) {
    return LLVM::LoadOp::create(b, type, address(base, at), alignment,
                                /*isVolatile=*/false, /*isNonTemporal=*/false,
                                base.isInvariant);
  };
  Value value;
  if (!varies(offset)) {
    value = loadAt(offset);
  } else {
    type = vectorOf(type);
    std::optional<Size> first = firstOfContiguous(offset);
    if (!first)
      value = LLVM::masked_gather::create(b, type, address(base, offset),
                                          fullMask(), zero(type), alignment);
    else if (lanes->mask)
      value = LLVM::MaskedLoadOp::create(b, type, address(base, *first),
                                         lanes->mask, zero(type), alignment);
    else
      value = loadAt(*first);
  }
  if (!base.element.isInteger(1))
    return value;
  return arith::CmpIOp::create(b, Predicate::ne, value, zero(type));
}

void CodeBuilder::store(Value value, const Pointer &base, const Size &offset) {
  Type type = inMemory(base.element);
  unsigned alignment = alignmentOf(type);
  bool isVector = varies(offset);
  // Only one lane is active if the lanes have one place to go.
  value = isVector ? spread(value) : extract(value, index(0));
  if (type != base.element)
    value = arith::ExtUIOp::create(b, isVector ? vectorOf(type) : type, value);

  std::optional<Size> first = isVector ? firstOfContiguous(offset) : offset;
  if (!first)
    LLVM::masked_scatter::create(b, value, address(base, offset), fullMask(),
                                 alignment);
  else if (isVector && lanes->mask)
    LLVM::MaskedStoreOp::create(b, value, address(base, *first), lanes->mask,
                                alignment);
  else
    LLVM::StoreOp::create(b, value, address(base, *first), alignment);
}

void CodeBuilder::prefetch(const Pointer &base, const Size &offset, Need need) {
  constexpr uint32_t firstLevel = 3, secondLevel = 2, data = 1;
  if (std::optional<Size> first =
          varies(offset) ? firstOfContiguous(offset) : offset)
    LLVM::Prefetch::create(b, address(base, *first), need == Need::ToWrite,
                           need == Need::Later ? secondLevel : firstLevel,
                           data);
}

Pointer CodeBuilder::allocate(Type element, int64_t count) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&function->getRegion(0).front());
  Value size = arith::ConstantIntOp::create(b, count, 64);
  return {LLVM::AllocaOp::create(b, pointerType(), inMemory(element), size,
                                 /*alignment=*/64),
          element};
}

Value CodeBuilder::isNull(Value pointer) {
  return arith::CmpIOp::create(b, Predicate::eq, toWord(pointer), index(0));
}

Value CodeBuilder::toWord(Value value, bool isSigned) {
  Type type = value.getType(), word = b.getI64Type();
  if (type == word)
    return value;
  if (type == pointerType())
    return LLVM::PtrToIntOp::create(b, word, value);
  if (type.isIndex())
    return arith::IndexCastOp::create(b, word, value);
  if (isa<IntegerType>(type) && isSigned && !type.isInteger(1))
    return arith::ExtSIOp::create(b, word, value);
  if (isa<IntegerType>(type))
    return arith::ExtUIOp::create(b, word, value);
  if (!type.isF64())
    value = arith::ExtFOp::create(b, b.getF64Type(), value);
  return arith::BitcastOp::create(b, word, value);
}

Value CodeBuilder::fromWord(Value word, Type type) {
  if (type.isF64())
    return arith::BitcastOp::create(b, type, word);
  if (type.isInteger(1))
    return arith::TruncIOp::create(b, type, word);
  return word;
}

} // namespace taper::codegen
