#include "compiler/Ops/CallWriter.h"

using namespace mlir;

namespace taper::ops {

torch::AtenOp CallWriter::writeRecipe(const Recipe &recipe, TypeRange results) {
  SmallVector<Value> operands;
  for (const Operand &argument : recipe.arguments)
    operands.push_back(write(argument));
  return writeCall(recipe.name, results, std::move(operands));
}

torch::AtenOp CallWriter::writeCall(StringRef name, TypeRange results,
                                    SmallVector<Value> operands) {
  for (const torch::Argument &argument :
       llvm::drop_begin(torch::findSchema(name)->arguments, operands.size()))
    operands.push_back(torch::createDefault(builder, loc, argument));
  return torch::AtenOp::create(builder, loc, name, results, operands);
}

Value CallWriter::write(const Operand &operand) {
  if (operand.isTensor())
    return writeTensor(operand.getTensor());
  if (operand.isList())
    return writeList(operand.getList());
  if (operand.isString())
    return torch::ConstantStrOp::create(builder, loc, operand.getString());
  if (operand.isNone())
    return torch::ConstantNoneOp::create(builder, loc);
  const Scalar &number = operand.getScalar();
  if (!number.isConstant())
    return writeRunTimeNumber(number);
  if (number.isFloat())
    return torch::ConstantFloatOp::create(builder, loc, *number.constant());
  if (number.isBool())
    return torch::ConstantBoolOp::create(builder, loc, number.isTrue());
  return torch::ConstantIntOp::create(builder, loc,
                                      number.specialize<int64_t>());
}

Value CallWriter::writeList(const Operands &members) {
  SmallVector<Value> values;
  for (const Operand &member : members)
    values.push_back(write(member));
  return createList(values);
}

Value CallWriter::createList(ValueRange members) {
  auto types = members.getTypes();
  if (llvm::all_of(types, llvm::IsaPred<torch::IntType>))
    return torch::createIntList(builder, loc, members);
  Type element = types.front();
  if (llvm::all_of(types,
                   llvm::IsaPred<torch::ValueTensorType, torch::NoneType>)) {
    element =
        torch::ValueTensorType::get(builder.getContext(), false, {}, Type());
    if (llvm::any_of(types, llvm::IsaPred<torch::NoneType>))
      element = torch::OptionalType::get(element);
  } else if (!llvm::all_equal(types)) {
    unsupported("a list whose members have different types");
  }
  return torch::ListConstructOp::create(builder, loc,
                                        torch::ListType::get(element), members);
}

} // namespace taper::ops
