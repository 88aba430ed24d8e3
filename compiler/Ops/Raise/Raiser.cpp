// Raises marks, control flow, checks and arithmetic on numbers.
#include "compiler/Ops/Raise/Raiser.h"

#include "compiler/Core/Element.h"
#include "compiler/Core/Message.h"
#include "compiler/Core/Seed.h"
#include "compiler/Ops/TorchValues.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace taper::ops {

//===-- Values ------------------------------------------------------------===//

Value Raiser::call(StringRef name, Type result,
                   std::initializer_list<Argument> arguments) {
  Values operands;
  for (const Argument &argument : arguments)
    operands.push_back(argument.value     ? argument.value
                       : argument.members ? createList(*argument.members)
                                          : write(argument.constant));
  return writeCall(name, result, operands)->getResult(0);
}

Value Raiser::compute(StringRef name, const Argument &lhs,
                      const Argument &rhs) {
  Value result = call(name, builder.getType<torch::IntType>(), {lhs, rhs});
  SmallVector<Value> folded;
  if (failed(builder.tryFold(result.getDefiningOp(), folded)) || folded.empty())
    return result;
  result.getDefiningOp()->erase();
  return folded.front();
}

Value Raiser::writeElement(Attribute element, Type type) {
  core::Element value = core::Element::of(element);
  return isa<FloatType>(type) ? write(value.real())
         : type.isInteger(1)  ? write(value.integer() != 0)
                              : write(value.integer());
}

Value Raiser::writeRunTimeNumber(const Scalar &) {
  Value next = get(pending.front());
  pending = pending.drop_front();
  return next;
}

Value Raiser::writeTensor(const Tensor &tensor) {
  Value next = writeRunTimeNumber(0);
  if (!tensor.isComplex())
    return next;
  RankedTensorType type =
      Emitter::get().getType(tensor.dtype(), tensor.shape());
  return call("aten.view_as_complex", raiseType(type), {next});
}

Raiser::Values Raiser::get(ValueRange core) const {
  return llvm::map_to_vector(core, [&](Value each) { return get(each); });
}

void Raiser::bind(ValueRange core, ValueRange values) {
  for (auto [from, value] : llvm::zip_equal(core, values)) {
    Type type = raiseType(from.getType());
    raised[from] = isComplexTensor(value.getType())
                       ? call("aten.view_as_real", type, {Value(value)})
                       : torch::castTo(builder, value, type);
  }
}

Type Raiser::raiseType(Type core) {
  if (auto tensor = dyn_cast<RankedTensorType>(core))
    return torch::ValueTensorType::get(tensor.getShape(),
                                       tensor.getElementType());
  if (core.isF64())
    return builder.getType<torch::FloatType>();
  if (core.isInteger(1))
    return builder.getType<torch::BoolType>();
  return builder.getType<torch::IntType>();
}

Value Raiser::convert(OpBuilder &builder, Value value, Type type) {
  if (Value cast = torch::castTo(builder, value, type))
    return cast;
  Location loc = value.getLoc();
  if (auto optional = dyn_cast<torch::OptionalType>(type)) {
    Value inner = convert(builder, value, optional.getElementType());
    return inner ? torch::castTo(builder, inner, type) : inner;
  }
  if (auto text = value.getDefiningOp<torch::ConstantStrOp>();
      text && isa<torch::DeviceType>(type))
    return torch::ConstantDeviceOp::create(builder, loc, text.getValue());
  auto list = value.getDefiningOp<torch::ListConstructOp>();
  auto listType = dyn_cast<torch::ListType>(type);
  auto tupleType = dyn_cast<torch::TupleType>(type);
  if (!list || (!listType && (!tupleType || tupleType.getMembers().size() !=
                                                list->getNumOperands())))
    return {};
  Values members;
  for (auto [i, member] : llvm::enumerate(list.getElements()))
    members.push_back(convert(builder, member,
                              listType ? listType.getElementType()
                                       : tupleType.getMembers()[i]));
  if (llvm::is_contained(members, Value()))
    return {};
  if (listType)
    return torch::ListConstructOp::create(builder, loc, listType, members);
  return torch::TupleConstructOp::create(builder, loc, tupleType, members);
}

//===-- Marks and checks --------------------------------------------------===//

Raiser::Values Raiser::raiseMark(Operation *op, const CallMarks::Call &marked) {
  pending = op->getOperands();
  if (Operation *original = marked.original) {
    Values operands;
    for (auto [operand, type] : llvm::zip_equal(marked.recipe.arguments,
                                                original->getOperandTypes())) {
      Value value = write(operand);
      Value declared = isa<func::ReturnOp>(original)
                           ? Value()
                           : convert(builder, value, type);
      operands.push_back(declared ? declared : value);
    }
    Operation *copy = builder.clone(*original);
    copy->setOperands(operands);
    return llvm::filter_to_vector(Values(copy->getResults()), [](Value result) {
      return !isa<torch::NoneType>(result.getType());
    });
  }
  SmallVector<Type> types;
  for (Value result : op->getResults().drop_back(marked.sizes.size()))
    types.push_back(raiseType(result.getType()));
  Values results = writeRecipe(marked.recipe, types)->getResults();
  for (auto [position, axis] : marked.sizes)
    results.push_back(getSize(results[position], axis));
  return results;
}

/// The dialect's messages are constant, so run-time values are left open.
void Raiser::createAssert(Value condition, StringRef message) {
  torch::AssertOp::create(
      builder, loc, condition,
      core::expandMessage(message, [](size_t) { return std::string("?"); }));
}

//===-- Control flow ------------------------------------------------------===//

Raiser::Values Raiser::createBranch(Value condition, TypeRange results,
                                    function_ref<Values(unsigned)> side) {
  auto op = torch::IfOp::create(builder, loc, results, condition);
  for (unsigned i : {0, 1}) {
    OpBuilder::InsertionGuard restore(builder);
    builder.createBlock(&op->getRegion(i));
    Values yielded = side(i);
    torch::IfYieldOp::create(builder, op.getLoc(), yielded);
  }
  return op.getResults();
}

/// `prim.Loop` tests before its first round and after each, so the test of an
/// `scf.while` is written twice. An `scf.for` here counts up from 0.
Raiser::Values Raiser::raiseLoop(Operation *op) {
  auto counted = dyn_cast<scf::ForOp>(op);
  auto test = [&](Values &carried) {
    if (counted)
      return write(true);
    auto loop = cast<scf::WhileOp>(op);
    bind(loop.getBeforeArguments(), carried);
    raiseBlock(*loop.getBeforeBody());
    carried = get(loop.getConditionOp().getArgs());
    return get(loop.getConditionOp().getCondition());
  };
  Values carried = get(counted ? counted.getInitArgs() : op->getOperands());
  Value most = counted ? get(counted.getUpperBound()) : write(INT64_MAX);
  Value starts = test(carried);
  auto loop = torch::LoopOp::create(builder, op->getLoc(), ValueRange(carried),
                                    most, starts, carried);

  OpBuilder::InsertionGuard restore(builder);
  Block *round = builder.createBlock(&loop.getBody());
  round->addArgument(most.getType(), op->getLoc());
  for (Value value : carried)
    round->addArgument(value.getType(), op->getLoc());
  Block &body = op->getRegions().back().front();
  bind(body.getArguments(), round->getArguments().drop_front(counted ? 0 : 1));
  raiseBlock(body);
  carried = get(body.back().getOperands());
  Value goesOn = test(carried);
  torch::LoopConditionOp::create(builder, op->getLoc(), goesOn, carried);
  return loop.getResults();
}

//===-- Numbers -----------------------------------------------------------===//

/// The operator that takes the operands of `op`, or nothing.
static StringRef getTwin(Operation *op) {
  using enum arith::CmpIPredicate;
  using enum arith::CmpFPredicate;
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    arith::CmpIPredicate how = compare.getPredicate();
    return how == eq    ? "aten.eq.int"
           : how == slt ? "aten.lt.int"
           : how == sle ? "aten.le.int"
                        : "";
  }
  if (auto compare = dyn_cast<arith::CmpFOp>(op)) {
    arith::CmpFPredicate how = compare.getPredicate();
    return how == OEQ   ? "aten.eq.float"
           : how == OLT ? "aten.lt.float"
           : how == OLE ? "aten.le.float"
                        : "";
  }
  return llvm::StringSwitch<StringRef>(op->getName().getStringRef())
      .Case("arith.addi", "aten.add.int")
      .Case("arith.muli", "aten.mul.int")
      .Case("arith.floordivsi", "aten.floordiv.int")
      .Case("arith.minsi", "prim.min.int")
      .Case("arith.maxsi", "prim.max.int")
      .Case("arith.andi", "aten.__and__.bool")
      .Case("arith.ori", "aten.__or__.bool")
      .Case("arith.xori", "aten.ne.bool")
      .Case("arith.addf", "aten.add.float")
      .Case("arith.subf", "aten.sub.float")
      .Case("arith.mulf", "aten.mul.float")
      .Case("arith.fptosi", "aten.Int.float")
      .Case("arith.sitofp", "aten.Float.Scalar")
      .Case("math.sqrt", "aten.sqrt.float")
      .Default("");
}

/// Null if `op` is not one that the builder computes numbers with.
Value Raiser::raiseNumber(Operation *op) {
  Type type = raiseType(op->getResult(0).getType());
  Type integer = builder.getType<torch::IntType>();
  Values x = get(op->getOperands());
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return writeElement(constant.getValue(), constant.getType());
  if (isa<arith::IndexCastOp>(op))
    return x[0];
  if (auto dim = dyn_cast<core::DimOp>(op))
    return getSize(x[0], dim.getAxisAttr().getInt());
  if (isa<core::ToScalarOp>(op))
    return call(type == integer               ? "aten.Int.Tensor"
                : isa<torch::FloatType>(type) ? "aten.Float.Tensor"
                                              : "aten.Bool.Tensor",
                type, {x[0]});
  if (isa<arith::XOrIOp>(op) && matchPattern(op->getOperand(1), m_One()))
    return call("aten.__not__", type, {x[0]});
  if (isa<arith::DivFOp, math::FloorOp>(op)) {
    // Python would raise where these give an infinity or NaN.
    Type real = torch::ValueTensorType::get({}, builder.getF64Type());
    for (Value &each : x)
      each = call("aten.scalar_tensor", real, {each, DType::Float64});
    StringRef name = isa<math::FloorOp>(op) ? "aten.floor" : "aten.div.Tensor";
    return call("aten.Float.Tensor", type,
                {Value(writeCall(name, real, x)->getResult(0))});
  }
  if (isa<arith::SelectOp>(op) && type == integer) {
    // Nothing fuses across a branch.
    Value holds = call("aten.Int.bool", integer, {x[0]});
    Value fails = compute("aten.sub.int", 1, holds);
    return compute("aten.add.int", compute("aten.mul.int", holds, x[1]),
                   compute("aten.mul.int", fails, x[2]));
  }
  if (isa<arith::SelectOp>(op))
    return createBranch(x[0], type,
                        [&](unsigned i) { return Values{x[i + 1]}; })[0];
  StringRef twin = getTwin(op);
  return twin.empty() ? Value() : writeCall(twin, type, x)->getResult(0);
}

//===-- Blocks ------------------------------------------------------------===//

Raiser::Values Raiser::raise(Operation *op) {
  if (const CallMarks::Call *marked = marks.find(op))
    return raiseMark(op, *marked);
  if (auto check = dyn_cast<core::AssertOp>(op)) {
    createAssert(get(check.getCondition()), check.getMessage());
    return {};
  }
  SmallVector<Type> types;
  for (Type type : op->getResultTypes())
    types.push_back(raiseType(type));
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return createBranch(get(branch.getCondition()), types, [&](unsigned i) {
      Block &block = op->getRegion(i).front();
      raiseBlock(block);
      return get(block.back().getOperands());
    });
  if (isa<scf::ForOp, scf::WhileOp>(op))
    return raiseLoop(op);
  if (op->hasAttr(core::kRandomAttr)) {
    Type wide =
        torch::ValueTensorType::get({2}, builder.getIntegerType(64, true));
    Value key = call("aten.randint.low", wide, {0, int64_t{1} << 32, Ints{2}});
    return {call("aten.to.dtype", types[0], {key, DType::UInt32})};
  }
  Value result;
  if (types.size() == 1)
    result = isa<torch::ValueTensorType>(types[0]) ? raiseTensor(op)
                                                   : raiseNumber(op);
  if (!result)
    unsupported("{0}, which no ATen operator stands for",
                std::string_view(op->getName().getStringRef()));
  return {result};
}

void Raiser::raiseBlock(Block &block) {
  for (Operation &op : block) {
    if (op.hasTrait<OpTrait::IsTerminator>())
      break;
    loc = op.getLoc();
    bind(op.getResults(), raise(&op));
  }
}

LogicalResult Raiser::run(Block &body, Block &target) {
  builder.setInsertionPointToEnd(&target);
  try {
    bind(body.getArguments(), target.getArguments());
    raiseBlock(body);
  } catch (const Rejection &rejection) {
    return emitError(loc) << "unsupported: " << rejection.what();
  }
  return success();
}

} // namespace taper::ops
