// DequantizePacked: the block formats of GGUF files. Each decoder takes a row
// of bytes for each block, and gives a row of floats.
#include "compiler/Ops/Onnx/Quantization.h"

#include <algorithm>

namespace taper::ops::onnx {

using enum DType;

namespace {

class Blocks {
public:
  explicit Blocks(Tensor rows) : rows(std::move(rows)) {}

  /// As int32, like all the integers here.
  Tensor bytes(int64_t offset, int64_t count) const {
    return slice(rows, 1, offset, count).to(Int32);
  }
  Tensor signedBytes(int64_t offset, int64_t count) const {
    return (bytes(offset, count) ^ 128) - 128;
  }
  Tensor number(int64_t offset, DType dtype = Float16) const {
    Tensor bits = slice(rows, 1, offset, getBitWidth(dtype) / 8);
    return call("aten.view.dtype", bits, dtype).to(Float32);
  }
  /// The fields of `bits` bits in `count` bytes. Each run of `run` bytes gives
  /// the lowest field of all its bytes, then the next, and so on.
  Tensor fields(int64_t offset, int64_t count, int bits, int64_t run) const {
    Tensor runs = unflatten(bytes(offset, count), 1, {count / run, 1, run});
    Tensor shifts = unsqueeze((iota(8 / bits) * bits).to(Int32), {1});
    return flatten((runs >> shifts) & ((1 << bits) - 1), 1, 4);
  }

private:
  Tensor rows;
};

struct Format {
  std::string_view name;
  int64_t elements, bytes;
  Tensor (*decode)(const Blocks &);
};

} // namespace

/// Each row's factors, repeated to fill a row of 256.
static Tensor spread(const Tensor &factors, int64_t length = 256) {
  int64_t count = factors.size(1).constantTerm();
  return repeatBlocks(factors, 1, length / count, length);
}

static Tensor lookUp(const Reals &table, const Tensor &codes) {
  return take(constantOf(table, {std::ssize(table)}, Float32), 0,
              codes.to(Int64));
}

static Tensor lookUpNonlinear(const Tensor &codes) {
  return lookUp({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53,
                 69, 89, 113},
                codes);
}

/// Twice the value of a float4 code, which the formats' scales make up for.
static Tensor lookUpFloat4(const Tensor &codes) {
  return lookUp({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12},
                codes);
}

/// Four bytes of fifth bits, and then the low four bits of 32 codes.
static Tensor readFiveBits(const Blocks &b, int64_t offset) {
  Tensor high = b.fields(offset, 4, 1, 1) << 4;
  return high | b.fields(offset + 4, 16, 4, 16);
}

static Tensor decodeQ2K(const Blocks &b) {
  Tensor factors = b.bytes(0, 16), codes = b.fields(16, 64, 2, 32);
  Tensor scaled = spread(b.number(80) * (factors & 15)) * codes;
  return scaled - spread(b.number(82) * (factors >> 4));
}

static Tensor decodeQ3K(const Blocks &b) {
  Tensor factors = b.fields(96, 8, 4, 8);
  factors = factors | (b.fields(104, 4, 2, 4) << 4);
  Tensor codes = b.fields(32, 64, 2, 32);
  codes = codes | (b.fields(0, 32, 1, 32) << 2);
  return spread(b.number(108) * (factors - 32)) * (codes - 4);
}

/// Q4_K and Q5_K have eight factors and eight minima of six bits in 12 bytes.
/// The last four of each keep their top two bits above the first four.
static Tensor applySixBitFactors(const Blocks &b, const Tensor &codes) {
  auto read = [&](int which) {
    Tensor first = b.bytes(4 + 4 * which, 4);
    Tensor low = (b.bytes(12, 4) >> (4 * which)) & 15;
    Tensor factors = concat({first & 63, low | ((first >> 6) << 4)}, 1);
    return spread(b.number(2 * which) * factors);
  };
  Tensor scaled = read(0) * codes;
  return scaled - read(1);
}

static Tensor decodeQ5K(const Blocks &b) {
  Tensor high = b.fields(16, 32, 1, 32) << 4;
  return applySixBitFactors(b, high | b.fields(48, 128, 4, 32));
}

static Tensor decodeQ6K(const Blocks &b) {
  Tensor high = b.fields(128, 64, 2, 32) << 4;
  Tensor codes = (high | b.fields(0, 128, 4, 64)) - 32;
  return spread(b.number(208) * b.signedBytes(192, 16)) * codes;
}

static Tensor decodeIq4Xs(const Blocks &b) {
  Tensor high = b.fields(2, 2, 2, 1) << 4;
  Tensor factors = (high | b.fields(4, 4, 4, 1)) - 32;
  Tensor values = lookUpNonlinear(b.fields(8, 128, 4, 16));
  return spread(b.number(0) * factors) * values;
}

/// A byte is a fraction of 256, whose leading ternary digits are the codes.
static Tensor decodeTq1(const Blocks &b) {
  auto read = [&](int64_t offset, int64_t run, int64_t digits) {
    Tensor powers = slice(tensorOf({1, 3, 9, 27, 81}), 0, 0, digits).to(Int32);
    Tensor shifted = unsqueeze(b.bytes(offset, run), {1});
    shifted = shifted * unsqueeze(powers, {1});
    return flatten(((shifted & 255) * 3) >> 8, 1, 3);
  };
  Tensor codes = concat({read(0, 32, 5), read(32, 16, 5), read(48, 4, 4)}, 1);
  return b.number(52) * (codes - 1);
}

/// Half of a power of two, with no code for NaN. Two of them are subnormal.
static Tensor decodeMxfp4(const Blocks &b) {
  Tensor power = b.bytes(0, 1);
  Tensor bits = select(power < 2, (power + 1) << 21, (power - 1) << 23);
  return bitcast(bits, Float32) * lookUpFloat4(b.fields(1, 16, 4, 16));
}

/// Half of an unsigned float8. NaN's code stands for 0 if its top bit is clear.
static Tensor decodeNvfp4(const Blocks &b) {
  Tensor codes = b.bytes(0, 4);
  Tensor value = decode(fromCodes(codes & 127, narrow::kFloat8E4M3FN));
  Tensor scales = select(codes == 127, 0, select(codes == 255, 480, value)) / 2;
  return spread(scales, 64) * lookUpFloat4(b.fields(4, 32, 4, 8));
}

static const Format *findFormat(std::string_view name) {
  using B = const Blocks &;
  static const Format formats[] = {
      {"q1_0", 128, 18,
       [](B b) { return b.number(0) * (b.fields(2, 16, 1, 1) * 2 - 1); }},
      {"q2_0", 64, 18,
       [](B b) { return b.number(0) * (b.fields(2, 16, 2, 1) - 1); }},
      {"q4_0", 32, 18,
       [](B b) { return b.number(0) * (b.fields(2, 16, 4, 16) - 8); }},
      {"q4_1", 32, 20,
       [](B b) { return b.number(0) * b.fields(4, 16, 4, 16) + b.number(2); }},
      {"q5_0", 32, 22,
       [](B b) { return b.number(0) * (readFiveBits(b, 2) - 16); }},
      {"q5_1", 32, 24,
       [](B b) { return b.number(0) * readFiveBits(b, 4) + b.number(2); }},
      {"q8_0", 32, 34, [](B b) { return b.number(0) * b.signedBytes(2, 32); }},
      {"q8_1", 32, 36, [](B b) { return b.number(0) * b.signedBytes(4, 32); }},
      {"q2_k", 256, 84, decodeQ2K},
      {"q3_k", 256, 110, decodeQ3K},
      {"q4_k", 256, 144,
       [](B b) { return applySixBitFactors(b, b.fields(16, 128, 4, 32)); }},
      {"q5_k", 256, 176, decodeQ5K},
      {"q6_k", 256, 210, decodeQ6K},
      {"q8_k", 256, 292,
       [](B b) { return b.number(0, Float32) * b.signedBytes(4, 256); }},
      {"iq4_nl", 32, 18,
       [](B b) {
         return b.number(0) * lookUpNonlinear(b.fields(2, 16, 4, 16));
       }},
      {"iq4_xs", 256, 136, decodeIq4Xs},
      {"tq1_0", 256, 54, decodeTq1},
      {"tq2_0", 256, 66,
       [](B b) { return b.number(64) * (b.fields(0, 64, 2, 32) - 1); }},
      {"mxfp4", 32, 17, decodeMxfp4},
      {"nvfp4", 64, 36, decodeNvfp4}};
  const Format *found = std::ranges::find(formats, name, &Format::name);
  return found == std::end(formats) ? nullptr : found;
}

static Tensor dequantizePacked(const Node &node) {
  auto name = node.get<std::string>("format");
  const Format *format =
      name.starts_with("gguf:") ? findFormat(name.substr(5)) : nullptr;
  if (!format)
    unsupported("the format '{0}'", std::string_view(name));
  DType dtype = getDType(node.get<int64_t>("output_dtype", 1));
  require(isFloat(dtype), "output_dtype must be a float, but is {0}", dtype);
  auto sizes = node.get<Ints>("shape");
  require(
      !sizes.empty() && std::ranges::min(sizes) >= 0 &&
          sizes.back() % format->elements == 0,
      "the shape {0} must have no negative size, and end in a multiple of {1}",
      sizes, format->elements);
  // This refuses a shape whose product would overflow.
  Tensor zeros = full(Shape(sizes.begin(), sizes.end()), 0, dtype);
  Size count = floorDiv(zeros.numel(), format->elements);
  Tensor x = node[0];
  require(x.dtype() == UInt8 && sameShape(x.shape(), {count * format->bytes}),
          "the input must be a vector of {0} bytes, but is {1} of shape {2}",
          count * format->bytes, x.dtype(), x.shape());
  Tensor values = format->decode(Blocks(reshape(x, {count, format->bytes})));
  return reshape(values, zeros.shape()).to(dtype);
}

void addGguf(Table &ops) { ops.define("DequantizePacked", dequantizePacked); }

} // namespace taper::ops::onnx
