#include "compiler/Core/Expansions/Expansions.h"
#include "compiler/Core/Expansions/Term.h"

#include <cmath>

using namespace mlir;

namespace taper::core {
namespace {

using Ints = SmallVector<int64_t>;

/// Elements, and the positions that they started at.
struct Items {
  Term values, positions;

  Items map(function_ref<Term(Term)> move) const {
    return {move(values), move(positions)};
  }
};

} // namespace

/// Comparing all pairs takes few ops, but memory for the length squared.
constexpr int64_t kLongestPairwise = 8, kMostPairs = 1 << 20;

static Term isBelow(Term x, Term y) {
  if (!isa<FloatType>(x.element()))
    return x < y;
  return ~(y <= x) & equal(x, x);
}

static Term precedes(const Items &x, const Items &y, bool descending) {
  Term first = descending ? y.values : x.values;
  Term second = descending ? x.values : y.values;
  return isBelow(first, second) |
         (~isBelow(second, first) & (x.positions < y.positions));
}

/// Each row of `x`, with its positions.
static Items enumerateRows(Term x) {
  auto type = RankedTensorType::get(
      x.shape()[1],
      IntegerType::get(x.value.getContext(), 64, IntegerType::Signed));
  return {x, broadcast(x.create<IotaOp>(type, ValueRange()), {1}, x.shape())};
}

/// An element's place is the number of those that precede it.
static Term sortByCounting(Term rows, bool descending) {
  Ints pairs = {rows.shape()[0], rows.shape()[1], rows.shape()[1]};
  auto down = [&](Term x) { return broadcast(x, {0, 1}, pairs); };
  auto across = [&](Term x) { return broadcast(x, {0, 2}, pairs); };
  Items items = enumerateRows(rows);
  Items each = items.map(down), other = items.map(across);
  Term ahead = precedes(other, each, descending);
  Term places = reduce(Combiner::Sum, ahead.to(items.positions.element()), 2);
  return reduce(Combiner::Max,
                where(equal(across(places), each.positions), other.positions,
                      other.positions.like(0)),
                2);
}

/// Orders each pair of items `reach` apart in blocks of twice that. If `flips`,
/// the second half of each block is reversed first.
static Items exchange(Items items, int64_t reach, bool flips, bool descending) {
  Ints blocks = {items.values.type().getNumElements() / (2 * reach), 2, reach};
  items = items.map([&](Term x) { return reshape(x, blocks); });
  Items low = items.map([](Term x) { return slice(x, 1, 0, 1); });
  Items high = items.map([](Term x) { return slice(x, 1, 1, 1); });
  if (flips && reach > 1)
    high = high.map(
        [](Term x) { return x.create<ReverseOp>(x.type(), x.value, Ints{2}); });
  Term stays = precedes(low, high, descending);
  auto join = [&](Term x, Term y) {
    return concat({where(stays, x, y), where(stays, y, x)}, 1);
  };
  return {join(low.values, high.values), join(low.positions, high.positions)};
}

/// Batcher's bitonic network. Rows grow to a power of 2, by elements that sort
/// last.
static Term sortByNetwork(Term rows, bool descending) {
  int64_t count = rows.shape()[0], length = rows.shape()[1];
  int64_t padded = llvm::PowerOf2Ceil(length);
  Type element = rows.element();
  Attribute last =
      isa<FloatType>(element) && !descending
          ? Element::ofReal(NAN, element).toAttribute(element)
          : getIdentity(descending ? Combiner::Max : Combiner::Min, element);
  if (padded > length)
    rows = concat({rows, rows.splat(last, {count, padded - length})}, 1);
  Items items = enumerateRows(rows);
  for (int64_t sorted = 1; sorted < padded; sorted *= 2)
    for (int64_t reach = sorted; reach > 0; reach /= 2)
      items = exchange(items, reach, reach == sorted, descending);
  return slice(reshape(items.positions, {count, padded}), 1, 0, length);
}

Value expandSort(Operation *op) {
  auto sort = dyn_cast<ArgsortOp>(op);
  if (!sort)
    return {};
  Term x = Term::operand(op, 0).widened();
  // Swapping two axes is its own inverse.
  Ints order = llvm::to_vector(llvm::seq(x.type().getRank()));
  std::swap(order[sort.getAxis()], order.back());
  x = transpose(x, order);
  int64_t length = x.shape().back();
  Term rows = reshape(x, {x.type().getNumElements() / length, length});
  bool hasFewPairs = length <= kLongestPairwise ||
                     x.type().getNumElements() <= kMostPairs / length;
  Term result = hasFewPairs ? sortByCounting(rows, sort.getDescending())
                            : sortByNetwork(rows, sort.getDescending());
  return transpose(reshape(result, x.shape()), order).value;
}

} // namespace taper::core
