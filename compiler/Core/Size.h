// Integer expressions over symbols, for tensor sizes and element indices.
//
//   Size n = Size::symbol(1, 512);
//   min(n, 512).equals(n)                         // true, from the bounds
//   floorDiv(n * 384, n * 12).constant()          // 32
//   floorDiv(2 * n + 1, 2).equals(n)              // true
//
// An expression is a polynomial over atoms (symbols, quotients, minima and
// maxima) kept in one canonical form, so equal sizes compare equal. Comparison
// operators are left to the op builder, where they make run-time conditions.
// This header includes nothing of MLIR or LLVM.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace taper {

class Size {
public:
  struct Atom;
  using AtomRef = std::shared_ptr<const Atom>;

  /// `coefficient` times the product of `factors`, which are sorted.
  struct Term {
    int64_t coefficient;
    std::vector<AtomRef> factors;
  };

  Size(int64_t value = 0) : offset(value) {}

  /// A new unknown, between inclusive bounds that may hold older symbols.
  static Size symbol(std::optional<Size> lower, std::optional<Size> upper);
  /// A new unknown that is not negative.
  static Size symbol();

  std::optional<int64_t> constant() const {
    return variable ? std::nullopt : std::optional(offset);
  }
  bool isConstant() const { return !variable; }

  /// True if both are one expression. False proves nothing.
  bool equals(const Size &other) const { return compare(other) == 0; }
  /// An arbitrary total order, stable from run to run.
  int compare(const Size &other) const;

  /// True if the symbols' bounds prove it. False proves nothing.
  bool isNonNegative() const;
  bool isAtMost(const Size &other) const;
  bool isBelow(const Size &other) const;

  /// The expression is `constantTerm()` plus the sum of `terms()`.
  int64_t constantTerm() const { return offset; }
  const std::vector<Term> &terms() const;
  /// The atom that is the whole expression, or null.
  const Atom *asAtom() const;
  static Size of(AtomRef atom);

  bool dependsOn(const Size &symbol) const;
  /// The `c` for which this is `c * symbol + rest`, where neither `c` nor
  /// `rest` holds the symbol.
  std::optional<Size> coefficientOf(const Size &symbol) const;
  Size substitute(const Size &symbol, const Size &value) const;
  /// Replaces each symbol `s` by `replacement(s)`.
  Size substitute(const std::function<Size(const Size &)> &replacement) const;

  std::string str() const;

  friend Size operator+(const Size &lhs, const Size &rhs);
  friend Size operator*(const Size &lhs, const Size &rhs);
  friend Size operator-(const Size &lhs, const Size &rhs) { return lhs + -rhs; }
  friend Size operator-(const Size &size) { return size * Size(-1); }
  Size &operator+=(const Size &other) { return *this = *this + other; }
  Size &operator-=(const Size &other) { return *this = *this - other; }
  Size &operator*=(const Size &other) { return *this = *this * other; }

  /// Orders sizes as keys of a map.
  struct Less {
    bool operator()(const Size &lhs, const Size &rhs) const {
      return lhs.compare(rhs) < 0;
    }
  };

  /// Sums terms given in any order.
  static Size sum(std::vector<Term> terms, int64_t offset);

private:
  int64_t offset;
  std::shared_ptr<const std::vector<Term>> variable;
};

struct Size::Atom {
  enum class Kind : uint8_t { Symbol, FloorDiv, Min, Max };
  Kind kind;
  /// Orders symbols by age; for other atoms, the newest symbol inside.
  uint64_t id;
  /// The operands of an atom that is not a symbol.
  Size lhs, rhs;
  std::optional<Size> lower, upper;
};

/// Division rounds down. The divisor is positive or a negative constant;
/// otherwise the result is unspecified, but computing it never traps.
Size floorDiv(const Size &dividend, const Size &divisor);
Size ceilDiv(const Size &dividend, const Size &divisor);
Size mod(const Size &dividend, const Size &divisor);
Size min(const Size &lhs, const Size &rhs);
Size max(const Size &lhs, const Size &rhs);

using Shape = std::vector<Size>;

Size product(const Shape &sizes);

} // namespace taper
