#include "compiler/Ops/Operand.h"

namespace taper::ops {

Operand::Operand(const Operand &) = default;
Operand &Operand::operator=(const Operand &) = default;
Operand::~Operand() = default;

void Operand::failType(std::string_view expected) const {
  fail("expected {0}, but got {1}", expected,
       tensor   ? "a tensor"
       : scalar ? "a number"
       : text   ? "a string"
       : list   ? "a list"
                : "None");
}

Tensor Operand::getTensor() const {
  if (!tensor && !scalar)
    failType("a tensor");
  return tensor ? *tensor : Tensor(*scalar);
}

const Scalar &Operand::getScalar() const {
  if (tensor && tensor->isNumber() && tensor->isComplex())
    unsupported("a complex number for this argument");
  if (!scalar)
    failType("a number");
  return *scalar;
}

const std::string &Operand::getString() const {
  if (!text)
    failType("a string");
  return *text;
}

const Operand::List &Operand::getList() const {
  if (!list)
    failType("a list");
  return *list;
}

} // namespace taper::ops
