#include "compiler/Core/Size.h"

#include <algorithm>
#include <atomic>
#include <numeric>

namespace taper {

using Atom = Size::Atom;
using AtomRef = Size::AtomRef;
using Term = Size::Term;

// Positive constants saturate: a size that overflows stays too large for a
// tensor, where one that wrapped could pass for a small one. Others wrap, so
// that every size minus itself is 0.
static int64_t addConstants(int64_t a, int64_t b) {
  int64_t sum;
  return __builtin_add_overflow(a, b, &sum) && a > 0 ? INT64_MAX : sum;
}
static int64_t multiplyConstants(int64_t a, int64_t b) {
  int64_t product;
  bool overflows = __builtin_mul_overflow(a, b, &product);
  return overflows && a > 0 && b > 0 ? INT64_MAX : product;
}
static int64_t floorQuotient(int64_t a, int64_t positive) {
  return a / positive - (a % positive < 0);
}

template <typename T>
static int compareValues(T a, T b) {
  return (a > b) - (a < b);
}

static int compareAtoms(const Atom &a, const Atom &b) {
  if (&a == &b)
    return 0;
  if (int order = compareValues(a.id, b.id))
    return order;
  if (int order = compareValues(a.kind, b.kind))
    return order;
  if (int order = a.lhs.compare(b.lhs))
    return order;
  return a.rhs.compare(b.rhs);
}

static bool atomLess(const AtomRef &a, const AtomRef &b) {
  return compareAtoms(*a, *b) < 0;
}

static int compareFactors(const Term &a, const Term &b) {
  if (int order = compareValues(a.factors.size(), b.factors.size()))
    return order;
  for (size_t i = 0; i < a.factors.size(); ++i)
    if (int order = compareAtoms(*a.factors[i], *b.factors[i]))
      return order;
  return 0;
}

/// Every term of `size`, its constant included.
static std::vector<Term> allTerms(const Size &size) {
  std::vector<Term> terms = size.terms();
  if (size.constantTerm())
    terms.push_back({size.constantTerm(), {}});
  return terms;
}

Size Size::sum(std::vector<Term> terms, int64_t offset) {
  std::ranges::sort(terms, [](const Term &a, const Term &b) {
    return compareFactors(a, b) < 0;
  });
  std::vector<Term> merged;
  for (Term &term : terms) {
    if (term.factors.empty())
      offset = addConstants(offset, term.coefficient);
    else if (!merged.empty() && compareFactors(merged.back(), term) == 0)
      merged.back().coefficient =
          addConstants(merged.back().coefficient, term.coefficient);
    else
      merged.push_back(std::move(term));
  }
  std::erase_if(merged, [](const Term &term) { return !term.coefficient; });
  Size result(offset);
  if (!merged.empty())
    result.variable = std::make_shared<std::vector<Term>>(std::move(merged));
  return result;
}

Size Size::of(AtomRef atom) { return sum({{1, {std::move(atom)}}}, 0); }

Size Size::symbol(std::optional<Size> lower, std::optional<Size> upper) {
  static std::atomic<uint64_t> count;
  if (lower && upper && lower->equals(*upper))
    return *lower;
  // Bounds near the ends of int64 say nothing, and would wrap in a proof.
  constexpr int64_t far = int64_t{1} << 40;
  if (upper && upper->constantTerm() > far)
    upper.reset();
  if (lower && lower->constantTerm() < -far)
    lower.reset();
  return of(std::make_shared<Atom>(Atom{Atom::Kind::Symbol, ++count, 0, 0,
                                        std::move(lower), std::move(upper)}));
}

Size Size::symbol() { return symbol(Size(0), std::nullopt); }

const std::vector<Term> &Size::terms() const {
  static const std::vector<Term> none;
  return variable ? *variable : none;
}

const Atom *Size::asAtom() const {
  if (offset || terms().size() != 1)
    return nullptr;
  const Term &term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1
             ? term.factors.front().get()
             : nullptr;
}

int Size::compare(const Size &other) const {
  if (int order = compareValues(offset, other.offset))
    return order;
  if (variable == other.variable)
    return 0;
  const std::vector<Term> &a = terms(), &b = other.terms();
  if (int order = compareValues(a.size(), b.size()))
    return order;
  for (size_t i = 0; i < a.size(); ++i) {
    if (int order = compareValues(a[i].coefficient, b[i].coefficient))
      return order;
    if (int order = compareFactors(a[i], b[i]))
      return order;
  }
  return 0;
}

Size operator+(const Size &lhs, const Size &rhs) {
  int64_t offset = addConstants(lhs.offset, rhs.offset);
  if (!lhs.variable || !rhs.variable) {
    Size result = lhs.variable ? lhs : rhs;
    result.offset = offset;
    return result;
  }
  std::vector<Term> terms = lhs.terms();
  terms.insert(terms.end(), rhs.terms().begin(), rhs.terms().end());
  return Size::sum(std::move(terms), offset);
}

Size operator*(const Size &lhs, const Size &rhs) {
  if (!lhs.variable && !rhs.variable)
    return multiplyConstants(lhs.offset, rhs.offset);
  std::vector<Term> terms;
  std::vector<Term> right = allTerms(rhs);
  for (const Term &a : allTerms(lhs))
    for (const Term &b : right) {
      Term term{multiplyConstants(a.coefficient, b.coefficient), {}};
      std::ranges::merge(a.factors, b.factors, std::back_inserter(term.factors),
                         atomLess);
      terms.push_back(std::move(term));
    }
  return Size::sum(std::move(terms), 0);
}

//===-- Proofs ------------------------------------------------------------===//

/// Whether sums and products of `size` with other small sizes stay exact.
static bool isSmall(const Size &size) {
  return std::ranges::all_of(allTerms(size), [](const Term &term) {
    constexpr int64_t limit = int64_t{1} << 31;
    return term.coefficient > -limit && term.coefficient < limit;
  });
}

/// Splits `size` into `slope * atom + rest` with no `atom` factor in `rest`.
static std::pair<Size, Size> factorOut(const Size &size, const Atom &atom) {
  std::vector<Term> slope, rest;
  for (Term term : size.terms()) {
    auto found = std::ranges::find_if(term.factors, [&](const AtomRef &factor) {
      return compareAtoms(*factor, atom) == 0;
    });
    bool has = found != term.factors.end();
    if (has)
      term.factors.erase(found);
    (has ? slope : rest).push_back(std::move(term));
  }
  return {Size::sum(std::move(slope), 0),
          Size::sum(std::move(rest), size.constantTerm())};
}

/// Replaces the newest atom by the bound that makes `size` least, until a
/// constant is left. `budget` limits the search.
static bool proveNonNegative(const Size &size, int &budget) {
  if (size.isConstant())
    return size.constantTerm() >= 0;
  if (--budget < 0)
    return false;
  AtomRef atom;
  for (const Term &term : size.terms())
    if (!atom || atomLess(atom, term.factors.back()))
      atom = term.factors.back();
  auto [slope, rest] = factorOut(size, *atom);
  bool rises = proveNonNegative(slope, budget);
  if (!rises && !proveNonNegative(-slope, budget))
    return false;

  auto holdsAt = [&](const Size &value) {
    bool exact = value.equals(0) || (isSmall(slope) && isSmall(value));
    return exact && proveNonNegative(slope * value + rest, budget);
  };
  switch (atom->kind) {
  case Atom::Kind::Min:
  case Atom::Kind::Max:
    // The atom is one of its operands, and bounded on one side by both.
    if (rises == (atom->kind == Atom::Kind::Max))
      return holdsAt(atom->lhs) || holdsAt(atom->rhs);
    return holdsAt(atom->lhs) && holdsAt(atom->rhs);
  case Atom::Kind::FloorDiv:
    // n - d + 1 <= d * (n floordiv d) <= n
    if (atom->rhs.isConstant() && isSmall(size) && isSmall(atom->lhs) &&
        isSmall(atom->rhs)) {
      Size scaled = rises ? atom->lhs - atom->rhs + 1 : atom->lhs;
      // `size` is an integer, so it is enough that it exceeds -1.
      if (proveNonNegative(slope * scaled + (rest + 1) * atom->rhs - 1, budget))
        return true;
    }
    [[fallthrough]];
  case Atom::Kind::Symbol:
    const std::optional<Size> &bound = rises ? atom->lower : atom->upper;
    return bound && holdsAt(*bound);
  }
  return false;
}

bool Size::isNonNegative() const {
  int budget = 64;
  return proveNonNegative(*this, budget);
}

bool Size::isAtMost(const Size &other) const {
  if (variable == other.variable)
    return offset <= other.offset;
  // Slices spell "to the end" as the largest int64, which would wrap below.
  constexpr int64_t far = int64_t{1} << 62;
  auto isFar = [](int64_t value) { return value >= far || value <= -far; };
  if (isFar(offset) || isFar(other.offset))
    return (other.isConstant() && other.offset == INT64_MAX) ||
           (isConstant() && offset == INT64_MIN);
  return (other - *this).isNonNegative();
}

bool Size::isBelow(const Size &other) const {
  if (other.offset == INT64_MIN)
    return false;
  return isAtMost(other - 1);
}

//===-- Quotients and extremes --------------------------------------------===//

static Size makeAtom(Atom::Kind kind, const Size &lhs, const Size &rhs,
                     std::optional<Size> lower = std::nullopt,
                     std::optional<Size> upper = std::nullopt) {
  uint64_t newest = 0;
  for (const Size *operand : {&lhs, &rhs})
    for (const Term &term : operand->terms())
      newest = std::max(newest, term.factors.back()->id);
  return Size::of(std::make_shared<Atom>(
      Atom{kind, newest, lhs, rhs, std::move(lower), std::move(upper)}));
}

/// `term / divisor`, if that is exact.
static std::optional<Term> divideTerm(const Term &term, const Term &divisor) {
  if (divisor.coefficient <= 0 || term.coefficient % divisor.coefficient ||
      !std::ranges::includes(term.factors, divisor.factors, atomLess))
    return std::nullopt;
  Term quotient{term.coefficient / divisor.coefficient, {}};
  std::ranges::set_difference(term.factors, divisor.factors,
                              std::back_inserter(quotient.factors), atomLess);
  return quotient;
}

/// Splits `size` into `quotient * divisor + rest`, moving whole terms only.
static std::pair<Size, Size> splitMultiples(const Size &size,
                                            const Size &divisor) {
  std::vector<Term> divisorTerms = allTerms(divisor);
  const Term &lead =
      divisor.isConstant() ? divisorTerms.front() : divisor.terms().back();
  Size quotient, rest = size;
  for (size_t attempts = allTerms(size).size(); attempts; --attempts) {
    std::vector<Term> terms = allTerms(rest);
    bool moved = false;
    for (const Term &term : terms) {
      std::optional<Term> part = divideTerm(term, lead);
      if (!part)
        continue;
      Size multiple = Size::sum({*part}, 0);
      Size smaller = rest - multiple * divisor;
      if (allTerms(smaller).size() >= terms.size())
        continue;
      quotient += multiple;
      rest = smaller;
      moved = true;
      break;
    }
    if (!moved)
      break;
  }
  return {quotient, rest};
}

/// The factors of a one-term divisor that it shares with terms of `dividend`,
/// largest first.
static std::vector<Size> commonFactors(const Size &dividend,
                                       const Size &divisor) {
  std::vector<Term> divisorTerms = allTerms(divisor), shared;
  if (divisorTerms.size() != 1)
    return {};
  for (const Term &term : dividend.terms()) {
    Term common{std::gcd(term.coefficient, divisorTerms[0].coefficient), {}};
    std::ranges::set_intersection(term.factors, divisorTerms[0].factors,
                                  std::back_inserter(common.factors), atomLess);
    if (common.coefficient > 1 || !common.factors.empty())
      shared.push_back(std::move(common));
  }
  std::ranges::sort(shared, [](const Term &a, const Term &b) {
    return std::tuple(a.factors.size(), a.coefficient, compareFactors(a, b)) >
           std::tuple(b.factors.size(), b.coefficient, 0);
  });
  std::vector<Size> factors;
  for (const Term &term : shared)
    if (Size factor = Size::sum({term}, 0); factor.isNonNegative())
      factors.push_back(factor);
  return factors;
}

Size floorDiv(const Size &dividend, const Size &divisor) {
  if (divisor.equals(1))
    return dividend;
  if (std::optional<int64_t> d = divisor.constant()) {
    if (*d == 0 || *d == INT64_MIN)
      return 0;
    if (*d < 0)
      return floorDiv(-dividend, -divisor);
    // Keep the constant term in [0, d), so that equal quotients look equal.
    int64_t whole = floorQuotient(dividend.constantTerm(), *d);
    if (dividend.isConstant())
      return whole;
    if (whole)
      return floorDiv(dividend - multiplyConstants(whole, *d), divisor) + whole;
  }
  auto [quotient, rest] = splitMultiples(dividend, divisor);
  if (rest.equals(0) || (rest.isNonNegative() && rest.isBelow(divisor)))
    return quotient;

  // (g * a + r) floordiv (g * b) is a floordiv b when 0 <= r < g.
  for (const Size &factor : commonFactors(rest, divisor)) {
    auto [coarse, fine] = splitMultiples(rest, factor);
    if (factor.isConstant()) {
      int64_t whole = floorQuotient(fine.constantTerm(), factor.constantTerm());
      coarse += whole;
      fine -= factor * whole;
    }
    if (fine.equals(0) || (fine.isNonNegative() && fine.isBelow(factor)))
      return quotient + floorDiv(coarse, splitMultiples(divisor, factor).first);
  }

  // (a floordiv b + c) floordiv d is (a + b * c) floordiv (b * d).
  Size variablePart = rest - rest.constantTerm();
  if (const Atom *inner = variablePart.asAtom();
      inner && inner->kind == Atom::Kind::FloorDiv && isSmall(inner->rhs) &&
      isSmall(divisor))
    return quotient + floorDiv(inner->lhs + inner->rhs * rest.constantTerm(),
                               inner->rhs * divisor);

  std::optional<Size> lower, upper;
  if (rest.isNonNegative()) {
    lower = 0;
    upper = rest;
    // An index below b * d has a quotient below b.
    if (const Atom *atom = rest.asAtom(); atom && atom->upper) {
      auto [bound, left] = splitMultiples(*atom->upper + 1, divisor);
      if (left.equals(0))
        upper = bound - 1;
    }
  }
  return quotient + makeAtom(Atom::Kind::FloorDiv, rest, divisor, lower, upper);
}

Size ceilDiv(const Size &dividend, const Size &divisor) {
  if (divisor.isConstant() && divisor.constantTerm() < 0)
    return ceilDiv(-dividend, -divisor);
  return floorDiv(dividend - 1, divisor) + 1;
}

Size mod(const Size &dividend, const Size &divisor) {
  return dividend - floorDiv(dividend, divisor) * divisor;
}

static Size extreme(Atom::Kind kind, const Size &lhs, const Size &rhs) {
  bool isMin = kind == Atom::Kind::Min;
  if (lhs.isAtMost(rhs))
    return isMin ? lhs : rhs;
  if (rhs.isAtMost(lhs))
    return isMin ? rhs : lhs;
  return lhs.compare(rhs) < 0 ? makeAtom(kind, lhs, rhs)
                              : makeAtom(kind, rhs, lhs);
}

Size min(const Size &lhs, const Size &rhs) {
  return extreme(Atom::Kind::Min, lhs, rhs);
}

Size max(const Size &lhs, const Size &rhs) {
  return extreme(Atom::Kind::Max, lhs, rhs);
}

Size product(const Shape &sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(1),
                         std::multiplies<>());
}

//===-- Inspection --------------------------------------------------------===//

bool Size::dependsOn(const Size &symbol) const {
  const Atom *wanted = symbol.asAtom();
  if (!wanted)
    return false;
  for (const Term &term : terms())
    for (const AtomRef &factor : term.factors)
      if (factor.get() == wanted ||
          (factor->id >= wanted->id &&
           (factor->lhs.dependsOn(symbol) || factor->rhs.dependsOn(symbol))))
        return true;
  return false;
}

std::optional<Size> Size::coefficientOf(const Size &symbol) const {
  if (!dependsOn(symbol))
    return Size(0);
  auto [slope, rest] = factorOut(*this, *symbol.asAtom());
  if (slope.dependsOn(symbol) || rest.dependsOn(symbol))
    return std::nullopt;
  return slope;
}

Size Size::substitute(const Size &symbol, const Size &value) const {
  if (!dependsOn(symbol))
    return *this;
  return substitute(
      [&](const Size &other) { return other.equals(symbol) ? value : other; });
}

Size Size::substitute(
    const std::function<Size(const Size &)> &replacement) const {
  Size result = offset;
  for (const Term &term : terms()) {
    Size value = term.coefficient;
    for (const AtomRef &atom : term.factors) {
      if (atom->kind == Atom::Kind::Symbol) {
        value *= replacement(of(atom));
        continue;
      }
      Size lhs = atom->lhs.substitute(replacement);
      Size rhs = atom->rhs.substitute(replacement);
      value *= atom->kind == Atom::Kind::FloorDiv
                   ? floorDiv(lhs, rhs)
                   : extreme(atom->kind, lhs, rhs);
    }
    result += value;
  }
  return result;
}

static std::string toString(const Atom &atom) {
  if (atom.kind == Atom::Kind::Symbol)
    return "s" + std::to_string(atom.id);
  const char *name = atom.kind == Atom::Kind::FloorDiv ? "floordiv("
                     : atom.kind == Atom::Kind::Min    ? "min("
                                                       : "max(";
  return name + atom.lhs.str() + ", " + atom.rhs.str() + ")";
}

std::string Size::str() const {
  std::string text;
  for (const Term &term : allTerms(*this)) {
    std::string part;
    if (term.coefficient != 1 || term.factors.empty())
      part = std::to_string(term.coefficient);
    for (const AtomRef &atom : term.factors)
      part += (part.empty() ? "" : "*") + toString(*atom);
    text += (text.empty() ? "" : " + ") + part;
  }
  return text.empty() ? "0" : text;
}

} // namespace taper
