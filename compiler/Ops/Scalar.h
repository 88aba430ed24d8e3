// Python's bools, ints and floats, known now or only at run time.
//
//   Scalar fits = pad < x.size(axis);   // a constant where the sizes decide it
//   if (alpha.equals(1)) ...            // a shortcut; false proves nothing
//   select(fits, pad, 0)                // the way to branch
//
// A Scalar never converts to a C++ bool, so a definition cannot branch on a
// run-time value by accident.
#pragma once

#include "compiler/Core/Size.h"

#include <concepts>

namespace taper::ops {

template <typename T>
concept Number = std::integral<T> || std::floating_point<T>;

class Scalar {
public:
  enum class Kind : uint8_t { Bool, Int, Float };

  template <Number T>
  Scalar(T value) {
    if constexpr (std::floating_point<T>) {
      kind = Kind::Float;
      real = value;
    } else {
      kind = std::same_as<T, bool> ? Kind::Bool : Kind::Int;
      integer = static_cast<int64_t>(value);
    }
  }
  Scalar(Size size) : kind(Kind::Int), integer(std::move(size)) {}

  Kind getKind() const { return kind; }
  bool isBool() const { return kind == Kind::Bool; }
  bool isFloat() const { return kind == Kind::Float; }
  bool isConstant() const { return !handle && integer.isConstant(); }

  /// The value of a constant. Integers beyond 2^53 are rounded.
  std::optional<double> constant() const;
  /// True if this is that constant. False proves nothing.
  bool equals(double value) const { return constant() == value; }
  bool isTrue() const { return isConstant() && !equals(0); }
  bool isFalse() const { return equals(0); }

  /// Python's conversions; a float rounds towards zero.
  Scalar toBool() const;
  Size toInt() const;
  Scalar toFloat() const;

  Size floor() const;
  Size ceil() const;
  Scalar sqrt() const;

  /// The value, for an argument that decides the structure of a definition.
  /// Fails as unsupported if it is known only at run time.
  template <Number T>
  T specialize() const {
    requireConstant();
    return isFloat() ? static_cast<T>(real)
                     : static_cast<T>(integer.constantTerm());
  }

private:
  friend class Emitter;

  void requireConstant() const;

  Kind kind;
  /// An int, or a constant bool.
  Size integer;
  double real = 0;
  /// The IR value of a run-time bool or float.
  const void *handle = nullptr;
};

Scalar operator+(const Scalar &lhs, const Scalar &rhs);
Scalar operator-(const Scalar &lhs, const Scalar &rhs);
Scalar operator*(const Scalar &lhs, const Scalar &rhs);
/// Always a float. See `floorDiv` for integers.
Scalar operator/(const Scalar &lhs, const Scalar &rhs);
Scalar operator-(const Scalar &value);

Scalar operator==(const Scalar &lhs, const Scalar &rhs);
Scalar operator!=(const Scalar &lhs, const Scalar &rhs);
Scalar operator<(const Scalar &lhs, const Scalar &rhs);
Scalar operator<=(const Scalar &lhs, const Scalar &rhs);
Scalar operator>(const Scalar &lhs, const Scalar &rhs);
Scalar operator>=(const Scalar &lhs, const Scalar &rhs);

Scalar operator==(const Size &lhs, const Size &rhs);
Scalar operator!=(const Size &lhs, const Size &rhs);
Scalar operator<(const Size &lhs, const Size &rhs);
Scalar operator<=(const Size &lhs, const Size &rhs);
Scalar operator>(const Size &lhs, const Size &rhs);
Scalar operator>=(const Size &lhs, const Size &rhs);

/// C++ would truncate the float. Write `Scalar(size) * 0.5`.
void operator*(const Size &, std::floating_point auto) = delete;
void operator*(std::floating_point auto, const Size &) = delete;
void operator+(const Size &, std::floating_point auto) = delete;
void operator-(const Size &, std::floating_point auto) = delete;

/// Logical, and both sides are evaluated.
Scalar operator&&(const Scalar &lhs, const Scalar &rhs);
Scalar operator||(const Scalar &lhs, const Scalar &rhs);
Scalar operator!(const Scalar &value);

Scalar select(const Scalar &condition, const Scalar &onTrue,
              const Scalar &onFalse);
Size select(const Scalar &condition, const Size &onTrue, const Size &onFalse);

/// Whether two shapes have one rank and equal sizes.
Scalar sameShape(const Shape &lhs, const Shape &rhs);

} // namespace taper::ops
