// Single elements of any core type, and what the elementwise ops do to them.
#pragma once

#include "compiler/Core/Elementwise.h"

#include "mlir/IR/BuiltinAttributes.h"

#include <bit>
#include <string>

namespace taper::core {

/// A value of a type that is known from the context. An integer is extended by
/// its signedness, a bool is 0 or 1, and a float is widened to a double.
/// Signless integers other than `i1` count as signed.
class Element {
public:
  Element() = default;

  /// Wraps `value` to an integer type.
  static Element ofInteger(int64_t value, mlir::Type type);
  /// Rounds `value` to a float type.
  static Element ofReal(double value, mlir::Type type);
  static Element ofBool(bool value) { return Element(value); }
  static Element of(mlir::Attribute scalar);
  static Element load(const char *bytes, mlir::Type type);

  int64_t integer() const { return bits; }
  double real() const { return std::bit_cast<double>(bits); }

  mlir::TypedAttr toAttribute(mlir::Type type) const;
  void store(char *bytes, mlir::Type type) const;
  std::string str(mlir::Type type) const;

private:
  explicit Element(int64_t bits) : bits(bits) {}

  int64_t bits = 0;
};

/// The bytes that an element takes in memory.
int64_t getByteWidth(mlir::Type element);

/// `type` is that of the last operand.
Element computeElementwise(Elementwise kind, mlir::Type type,
                           llvm::ArrayRef<Element> operands);

Element computeCast(Element input, mlir::Type from, mlir::Type to);

} // namespace taper::core
