// Small unsigned codes, packed into words.
#include "compiler/Ops/Onnx/Axes.h"
#include "compiler/Ops/Onnx/OperandChecks.h"
#include "compiler/Ops/Onnx/Quantization.h"

#include <bit>

namespace taper::ops::onnx {

using enum DType;

static Size countParts(const Size &whole, int64_t part) {
  return floorDiv(whole + (part - 1), part);
}

static Tensor padEnd(const Tensor &x, const Size &amount) {
  Shape low(x.rank(), 0), high = low;
  high.back() = amount;
  return pad(x, low, high);
}

Tensor regroupBits(const Tensor &x, int from, int to, const Size &count) {
  DType dtype = std::max(from, to) > 16 ? Int64 : Int32;
  int64_t last = x.rank() - 1, mask = INT64_MAX >> (63 - to);
  Tensor words = x.to(dtype);
  if (from % to == 0 && (count <= x.size(last) * (from / to)).isTrue()) {
    Tensor shifts = (iota(from / to) * to).to(dtype);
    Tensor fields = (unsqueeze(words, {last + 1}) >> shifts) & mask;
    return slice(flatten(fields, last, last + 2), last, 0, count);
  }
  // Each result sums what the words that may overlap it contribute.
  Tensor start = unsqueeze(iota(count) * to, {1});
  Tensor source = quotient(start, from) + iota(countParts(to, from) + 1);
  Tensor offset = (source * from - start).to(dtype);
  // Indices are clamped, so all those beyond the end read this zero.
  Tensor parts = take(padEnd(words, 1), last, source);
  parts = parts << clamp(offset, 0, to);
  return sum((parts >> maximum(-offset, 0)) & mask, {last + 1});
}

namespace {

/// A group of codes, as the digits of one number.
struct Grouping {
  int64_t radix;
  /// What each digit is worth.
  Shape powers;
  /// The bits that a group takes.
  int width;

  int64_t getLength() const { return std::ssize(powers); }
};

} // namespace

static Grouping getGrouping(const Node &node) {
  optional<int64_t> bits = node.find<int64_t>("bits"),
                    radix = node.find<int64_t>("radix"),
                    length = node.find<int64_t>("group_size");
  require(bits ? !radix && !length : radix && length,
          "there must be either 'bits', or both 'radix' and 'group_size'");
  if (bits) {
    require(*bits >= 1 && *bits <= 8, "'bits' must be from 1 to 8, but is {0}",
            *bits);
    return {int64_t(1) << *bits, {1}, static_cast<int>(*bits)};
  }
  Grouping grouping{radix.value_or(0), {}, 0};
  int64_t count = length.value_or(0), power = 1;
  require(grouping.radix >= 2 && grouping.radix <= 256 && count >= 1,
          "'radix' must be from 2 to 256 and 'group_size' positive, but they "
          "are {0} and {1}",
          grouping.radix, count);
  for (; grouping.getLength() < count; power *= grouping.radix) {
    require(power <= INT64_MAX / grouping.radix,
            "{0} to the power of {1} must fit int64", grouping.radix, count);
    grouping.powers.emplace_back(power);
  }
  grouping.width = std::bit_width(static_cast<uint64_t>(power - 1));
  return grouping;
}

static int getWordBits(DType dtype) {
  require(dtype == UInt8 || dtype == UInt32,
          "the words must be uint8 or uint32, but are {0}", dtype);
  return getBitWidth(dtype);
}

static Tensor pack(const Node &node) {
  Tensor x = node[0];
  require(x.dtype() == UInt8, "the codes must be uint8, but are {0}",
          x.dtype());
  int64_t axis = toAxis(node.get<int64_t>("axis", -1), x.rank());
  DType dtype = getDType(node.get<int64_t>("output_type", 2));
  int bits = getWordBits(dtype);
  Grouping grouping = getGrouping(node);
  int64_t last = x.rank() - 1, length = grouping.getLength();
  Size count = countParts(x.size(axis), length);
  Tensor groups = moveAxis(x, axis, last);
  if (length > 1) {
    Tensor digits = padEnd(groups, count * length - x.size(axis));
    digits = unflatten(digits, last, {count, length});
    groups = sum(digits.to(Int64) * tensorOf(grouping.powers), {last + 1});
  }
  Tensor words = regroupBits(groups, grouping.width, bits,
                             countParts(count * grouping.width, bits));
  return moveAxis(words.to(dtype), last, axis);
}

static Tensor unpack(const Node &node) {
  Tensor x = node[0];
  int bits = getWordBits(x.dtype());
  int64_t axis = toAxis(node.get<int64_t>("axis", -1), x.rank());
  Grouping grouping = getGrouping(node);
  require(node[1].dtype() == Int64, "the count must be int64, but is {0}",
          node[1].dtype());
  Size total = getElement(node[1]).toInt();
  // This also keeps the products below from overflowing.
  require(total >= 0 && total <= x.size(axis) * bits,
          "cannot unpack {0} codes from {1} words", total, x.size(axis));
  Size count = countParts(total, grouping.getLength());
  Size words = countParts(count * grouping.width, bits);
  require(x.size(axis) == words, "{0} codes take {1} words, but there are {2}",
          total, words, x.size(axis));
  int64_t last = x.rank() - 1;
  Tensor codes =
      regroupBits(moveAxis(x, axis, last), bits, grouping.width, count);
  if (grouping.getLength() > 1) {
    Tensor high =
        quotient(unsqueeze(codes, {last + 1}), tensorOf(grouping.powers));
    codes = flatten(fmod(high, grouping.radix), last, last + 2);
    codes = slice(codes, last, 0, total);
  }
  return moveAxis(codes.to(UInt8), last, axis);
}

void addPacking(Table &ops) {
  ops.define("Pack", pack);
  ops.define("Unpack", unpack);
}

} // namespace taper::ops::onnx
