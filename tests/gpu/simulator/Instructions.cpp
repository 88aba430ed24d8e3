// What each instruction does, and how it is spelled.
#include "tests/gpu/simulator/Numbers.h"

#include <cstring>

namespace simulator {

using Handler = Instruction::Handler;
using Wide = __int128;

static uint64_t &slot(Thread &t, const Instruction &i, int operand) {
  return t.slots[i.operands[operand]];
}

static Wide widen(uint64_t bits, Type type) {
  bits = extend(bits, type);
  return type.kind == Type::Signed ? Wide(int64_t(bits)) : Wide(bits);
}

static double readFloat(uint64_t bits, Type type, const Instruction &i) {
  return toDouble(i.flushes ? flush(bits, type) : bits, type);
}

static uint64_t writeFloat(double value, const Instruction &i) {
  if (i.saturates)
    value = value > 0 ? std::min(value, 1.0) : 0;
  uint64_t bits = toFloat(value, i.type);
  return i.flushes ? flush(bits, i.type) : bits;
}

// Handlers from expressions in a, b and c. Integers are extended by the
// instruction's type, and `raw` reads the operands that have another.
#define INTEGER(...)                                                           \
  [](Thread &t, const Instruction &i) {                                        \
    auto raw = [&](int operand) { return slot(t, i, operand); };               \
    [[maybe_unused]] Wide a = widen(raw(1), i.type),                           \
                          b = widen(raw(2), i.type),                           \
                          c = widen(raw(3), i.type);                           \
    slot(t, i, 0) = uint64_t(__VA_ARGS__);                                     \
  }
// Doubles are precise enough that rounding them again to a narrower type does
// not change a sum, product, quotient or root.
#define FLOAT(...)                                                             \
  [](Thread &t, const Instruction &i) {                                        \
    uint64_t result = 0;                                                       \
    for (int shift = 0; shift <= 16 * i.type.paired; shift += 16) {            \
      auto read = [&](int operand) {                                           \
        return readFloat(slot(t, i, operand) >> shift, i.type, i);             \
      };                                                                       \
      [[maybe_unused]] double a = read(1), b = read(2), c = read(3);           \
      result |= writeFloat(__VA_ARGS__, i) << shift;                           \
    }                                                                          \
    slot(t, i, 0) = result;                                                    \
  }

/// Wraps, as the product of two u64s must.
static __uint128_t times(Wide a, Wide b) { return __uint128_t(a) * b; }

static uint64_t join(uint32_t low, uint64_t high) { return high << 32 | low; }

static uint64_t sum(Thread &t, const Instruction &i, uint64_t a, uint64_t b,
                    int sign = 1) {
  if (!i.carriesIn && !i.carriesOut)
    return a + sign * b;
  Wide exact =
      truncate(a, i.type.bits) +
      sign * (Wide(truncate(b, i.type.bits)) + (i.carriesIn && t.carry));
  if (i.carriesOut)
    t.carry = exact >> i.type.bits;
  return exact;
}

static uint64_t extractField(Wide a, int start, int length, Type type) {
  uint64_t bits = a >> std::min(start, 64);
  return length ? extend(bits, {type.kind, uint8_t(std::min(length, 64))}) : 0;
}

static uint64_t insertField(uint64_t field, uint64_t into, int start,
                            int length) {
  if (!length || start > 63)
    return into;
  uint64_t mask = truncate(-1, std::min(length, 64)) << start;
  return (into & ~mask) | (field << start & mask);
}

static uint64_t permute(uint64_t bytes, uint64_t selectors) {
  uint64_t result = 0;
  for (int n = 0; n < 4; ++n, selectors >>= 4) {
    auto byte = int8_t(bytes >> (selectors & 7) * 8);
    result |= uint64_t(uint8_t(selectors & 8 ? byte >> 7 : byte)) << 8 * n;
  }
  return result;
}

/// -0 is less than +0, and a NaN loses unless the instruction says .NaN.
static double least(double a, double b, const Instruction &i) {
  if (std::isnan(a) || std::isnan(b))
    return i.variant ? NAN : std::isnan(a) ? b : a;
  return a < b || (a == b && std::signbit(a)) ? a : b;
}

/// The variant has a bit for each of less, equal, greater and unordered.
template <typename Number>
static bool compare(Number a, Number b, const Instruction &i) {
  return i.variant & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8);
}

static void convert(Thread &t, const Instruction &i) {
  uint64_t bits = slot(t, i, 1), &result = slot(t, i, 0);
  if (!i.source.isFloat()) {
    bits = extend(bits, i.source);
    result = i.source.kind == Type::Signed ? toFloat(int64_t(bits), i.type)
                                           : toFloat(bits, i.type);
    return;
  }
  // Here .ftz concerns only f32.
  auto read = [&](uint64_t bits) {
    return i.source.bits == 32 ? readFloat(bits, i.source, i)
                               : toDouble(bits, i.source);
  };
  double value = i.variant ? std::nearbyint(read(bits)) : read(bits);
  if (i.type.paired) {
    result = toHalf(value, i.type) << 16 | toHalf(read(slot(t, i, 2)), i.type);
  } else if (i.type.isFloat()) {
    result = i.type.bits == 32 || i.saturates ? writeFloat(value, i)
                                              : toFloat(value, i.type);
  } else if (std::isnan(value)) {
    bool isWide = i.source.bits == 64 || i.type.bits == 64;
    result = extend(uint64_t(isWide) << (i.type.bits - 1), i.type);
  } else {
    bool isSigned = i.type.kind == Type::Signed;
    Wide limit = Wide(1) << (i.type.bits - isSigned);
    result = std::clamp(Wide(std::clamp(value, -0x1p65, 0x1p65)),
                        isSigned ? -limit : 0, limit - 1);
  }
}

template <typename Word>
static void load(Thread &t, const Instruction &i) {
  const uint8_t *from = t.access(i.space, slot(t, i, i.count) + i.offset,
                                 sizeof(Word) * i.count, Access::Read);
  for (int n = 0; n < i.count; ++n) {
    Word word;
    std::memcpy(&word, from + n * sizeof word, sizeof word);
    slot(t, i, n) = extend(word, i.type);
  }
}

template <typename Word>
static void store(Thread &t, const Instruction &i) {
  uint8_t *to = t.access(i.space, slot(t, i, 0) + i.offset,
                         sizeof(Word) * i.count, Access::Write);
  for (int n = 0; n < i.count; ++n)
    std::memcpy(to + n * sizeof(Word), &slot(t, i, n + 1), sizeof(Word));
}

enum Atomic : uint8_t { Exchange, Swap, Add, Min, Max };

static void update(Thread &t, const Instruction &i) {
  unsigned bytes = i.type.bits / 8;
  uint8_t *at =
      t.access(i.space, slot(t, i, 1) + i.offset, bytes, Access::Atomic);
  uint64_t old = 0;
  std::memcpy(&old, at, bytes);
  Wide a = widen(old, i.type), b = widen(slot(t, i, 2), i.type);
  Wide choices[] = {b, a == b ? slot(t, i, 3) : a, a + b, std::min(a, b),
                    std::max(a, b)};
  std::memcpy(at, &choices[i.variant], bytes);
  slot(t, i, 0) = old;
}

static void pack(Thread &t, const Instruction &i) {
  uint64_t whole = 0;
  for (int n = 0, width = i.type.bits / i.count; n < i.count; ++n)
    whole |= truncate(slot(t, i, n + 1), width) << n * width;
  slot(t, i, 0) = whole;
}

static void unpack(Thread &t, const Instruction &i) {
  uint64_t whole = slot(t, i, i.count);
  for (int n = 0; n < i.count; ++n)
    slot(t, i, n) = whole >> n * i.type.bits / i.count;
}

namespace {
struct Operation {
  size_t operands;
  Handler integer, floating = nullptr;
};
} // namespace

/// By name, with the modifiers that choose the operation.
static const Operation *findOperation(const std::string &name) {
  static const auto &operations = *new std::map<std::string, Operation>{
      {"mov", {2, INTEGER(raw(1)), INTEGER(raw(1))}},
      {"cvta", {2, INTEGER(raw(1))}},
      {"selp",
       {4, INTEGER(raw(raw(3) & 1 ? 1 : 2)), INTEGER(raw(raw(3) & 1 ? 1 : 2))}},
      {"add", {3, INTEGER(sum(t, i, raw(1), raw(2))), FLOAT(a + b)}},
      {"sub", {3, INTEGER(sum(t, i, raw(1), raw(2), -1)), FLOAT(a - b)}},
      {"mul", {3, nullptr, FLOAT(a * b)}},
      {"mul.lo", {3, INTEGER(raw(1) * raw(2))}},
      {"mul.hi", {3, INTEGER(times(a, b) >> i.type.bits)}},
      {"mul.wide", {3, INTEGER(times(a, b))}},
      {"mad.lo", {4, INTEGER(sum(t, i, raw(1) * raw(2), raw(3)))}},
      {"mad.hi", {4, INTEGER(sum(t, i, times(a, b) >> i.type.bits, raw(3)))}},
      {"mad.wide", {4, INTEGER(times(a, b) + raw(3))}},
      {"fma",
       {4, nullptr,
        FLOAT(i.type.bits == 32 ? std::fmaf(a, b, c) : std::fma(a, b, c))}},
      // Dividing by zero gives an unspecified value, and no fault.
      {"div", {3, INTEGER(b ? a / b : -1), FLOAT(a / b)}},
      {"rem", {3, INTEGER(b ? a % b : -1)}},
      {"neg", {2, INTEGER(-a), FLOAT(-a)}},
      {"abs", {2, INTEGER(a < 0 ? -a : a), FLOAT(std::fabs(a))}},
      {"min", {3, INTEGER(std::min(a, b)), FLOAT(least(a, b, i))}},
      {"max", {3, INTEGER(std::max(a, b)), FLOAT(-least(-a, -b, i))}},
      {"copysign",
       {3, nullptr, INTEGER(insertField(raw(2), raw(1), 0, i.type.bits - 1))}},
      {"rcp", {2, nullptr, FLOAT(1 / a)}},
      {"sqrt", {2, nullptr, FLOAT(std::sqrt(a))}},
      {"rsqrt", {2, nullptr, FLOAT(1 / std::sqrt(a))}},
      {"ex2", {2, nullptr, FLOAT(std::exp2(a))}},
      {"lg2", {2, nullptr, FLOAT(std::log2(a))}},
      {"sin", {2, nullptr, FLOAT(std::sin(a))}},
      {"cos", {2, nullptr, FLOAT(std::cos(a))}},
      {"tanh", {2, nullptr, FLOAT(std::tanh(a))}},
      {"not", {2, INTEGER(~raw(1))}},
      {"and", {3, INTEGER(raw(1) & raw(2))}},
      {"or", {3, INTEGER(raw(1) | raw(2))}},
      {"xor", {3, INTEGER(raw(1) ^ raw(2))}},
      {"shl", {3, INTEGER(a << std::min<uint32_t>(raw(2), 64))}},
      {"shr", {3, INTEGER(a >> std::min<uint32_t>(raw(2), 64))}},
      {"shf.l.wrap", {4, INTEGER(join(a, b) << (c & 31) >> 32)}},
      {"shf.r.wrap", {4, INTEGER(join(a, b) >> (c & 31))}},
      {"shf.l.clamp", {4, INTEGER(join(a, b) << (c < 32 ? c : 32) >> 32)}},
      {"shf.r.clamp", {4, INTEGER(join(a, b) >> (c < 32 ? c : 32))}},
      {"popc", {2, INTEGER(std::popcount(uint64_t(a)))}},
      {"clz", {2, INTEGER(i.type.bits - std::bit_width(uint64_t(a)))}},
      {"brev", {2, INTEGER(__builtin_bitreverse64(a) >> (64 - i.type.bits))}},
      {"bfe", {4, INTEGER(extractField(a, b & 255, c & 255, i.type))}},
      {"bfi", {5, INTEGER(insertField(a, b, c & 255, raw(4) & 255))}},
      {"prmt", {4, INTEGER(permute(join(a, b), c))}},
      {"setp",
       {3, INTEGER(compare(a, b, i)),
        INTEGER(compare(readFloat(raw(1), i.type, i),
                        readFloat(raw(2), i.type, i), i))}},
  };
  auto found = operations.find(name);
  return found == operations.end() ? nullptr : &found->second;
}

Type parseType(const std::string &name) {
  if (name == "pred")
    return {Type::Unsigned, 1};
  if (name == "bf16" || name == "bf16x2" || name == "f16x2")
    return {name[0] == 'b' ? Type::BFloat : Type::Float, 16,
            name.back() == '2'};
  size_t kind = std::string_view("usfb").find(name[0]);
  for (uint8_t bits = 8; bits <= 64 && kind < 4; bits *= 2)
    if (name.substr(1) == std::to_string(bits))
      return {Type::Kind(kind % 3), bits};
  return {};
}

namespace {

/// An opcode's parts. Decoding must use up every modifier.
struct Opcode {
  explicit Opcode(const std::string &text) {
    size_t end = text.find('.');
    name = text.substr(0, end);
    while (end != std::string::npos) {
      size_t start = end + 1;
      end = text.find('.', start);
      std::string part = text.substr(start, end - start);
      if (Type type = parseType(part); type.bits)
        types.push_back(type);
      else
        modifiers.push_back(part);
    }
  }
  bool take(const char *modifier) { return std::erase(modifiers, modifier); }
  /// The position of the one that it has, or -1.
  int choose(std::initializer_list<const char *> choices) {
    for (const char *const &choice : choices)
      if (take(choice))
        return &choice - choices.begin();
    return -1;
  }

  std::string name;
  std::vector<std::string> modifiers;
  std::vector<Type> types;
};

} // namespace

static Handler decodeAccess(Opcode &opcode, const std::string &shape,
                            Instruction &i) {
  if (opcode.name == "atom") {
    opcode.take("relaxed");
    opcode.choose({"cta", "gpu", "sys"});
    i.variant = opcode.choose({"exch", "cas", "add", "min", "max"});
    bool fits = shape == (i.variant == Swap ? "rarr" : "rar");
    return fits && i.variant <= Max && !i.type.isFloat() ? update : nullptr;
  }
  bool loads = opcode.name == "ld";
  if (!opcode.take("volatile") && loads && i.space == Space::Global)
    opcode.take("nc");
  i.count = 1 << (opcode.choose({"v2", "v4"}) + 1);
  std::string value(1, i.count == 1 ? 'r' : '0' + i.count);
  if (shape != (loads ? value + "a" : "a" + value) || i.type.bits < 8)
    return nullptr;
  static constexpr Handler kHandlers[2][4] = {
      {store<uint8_t>, store<uint16_t>, store<uint32_t>, store<uint64_t>},
      {load<uint8_t>, load<uint16_t>, load<uint32_t>, load<uint64_t>}};
  return kHandlers[loads][std::countr_zero(i.type.bits) - 3];
}

static Handler decodeArithmetic(Opcode &opcode, const std::string &shape,
                                Instruction &i) {
  std::string &name = opcode.name;
  if (i.type.isFloat() || i.source.isFloat()) {
    int mode = opcode.choose({"rn", "rz", "rm", "rp", "approx", "full"});
    if (name == "cvt" && mode < 0)
      i.variant = (mode = opcode.choose({"rni", "rzi", "rmi", "rpi"})) >= 0;
    constexpr int kModes[] = {FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    i.rounding = mode >= 1 && mode <= 3 ? kModes[mode - 1] : FE_TONEAREST;
    i.flushes = opcode.take("ftz");
    i.saturates = opcode.take("sat");
    if (name == "min" || name == "max")
      i.variant = opcode.take("NaN");
    // ptxas makes this a shift, so a NaN keeps its sign.
    if (name == "cvt" && shape == "rr" && i.source.kind == Type::BFloat &&
        i.type.kind == Type::Float && i.type.bits == 32 && !i.flushes &&
        !i.saturates)
      return INTEGER(raw(1) << 16);
    if (name == "cvt")
      return shape == (i.type.paired ? "rrr" : "rr") ? convert : nullptr;
  } else if (name == "cvt" && shape == "rr") {
    return INTEGER(extend(extend(raw(1), i.source), i.type));
  } else if (name.starts_with("add") || name.starts_with("sub") ||
             name.starts_with("mad")) {
    i.carriesOut = opcode.take("cc");
    i.carriesIn = name.substr(3) == "c";
    if (i.carriesIn)
      name.pop_back();
  }
  if (name == "setp") {
    i.variant =
        1 + opcode.choose({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan",
                           "ltu", "equ", "leu", "gtu", "neu", "geu"});
    if (!i.variant || i.type.paired)
      return nullptr;
  }
  if (name == "mov" &&
      (shape == "r2" || shape == "r4" || shape == "2r" || shape == "4r")) {
    i.count = shape[shape[0] == 'r'] - '0';
    return shape[0] == 'r' ? pack : unpack;
  }
  if (name == "cvta")
    opcode.take("to");
  for (const std::string &modifier : opcode.modifiers)
    name += "." + modifier;
  opcode.modifiers.clear();
  const Operation *operation = findOperation(name);
  if (!operation || shape != std::string(operation->operands, 'r'))
    return nullptr;
  return i.type.isFloat() ? operation->floating : operation->integer;
}

bool decode(const std::string &text, const std::string &shape, Instruction &i) {
  if (text == "ret")
    return shape.empty();
  if (text == "bar.sync" || text == "barrier.sync.aligned") {
    i.control = Instruction::Barrier;
    return shape == "r";
  }
  Opcode opcode(text);
  if (text == "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" ||
      text == "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32") {
    i.control = Instruction::Mma;
    i.type = opcode.types[0];
    i.source = opcode.types[1];
    return shape == "4424";
  }
  const std::string &name = opcode.name;
  if (opcode.types.size() != (name == "cvt" ? 2 : 1))
    return false;
  i.type = opcode.types.front();
  i.source = opcode.types.back();
  bool accesses = name == "ld" || name == "st" || name == "atom";
  if (accesses || name == "cvta")
    i.space = Space(
        1 + opcode.choose({"global", "const", "shared", "local", "param"}));
  i.rounding = FE_TONEAREST;
  i.run = (accesses ? decodeAccess : decodeArithmetic)(opcode, shape, i);
  if (i.run && i.rounding != FE_TONEAREST) {
    // The indirect call keeps the arithmetic between the changes of mode.
    i.rounded = i.run;
    i.run = [](Thread &t, const Instruction &i) {
      std::fesetround(i.rounding);
      i.rounded(t, i);
      std::fesetround(FE_TONEAREST);
    };
  }
  return i.run && opcode.modifiers.empty();
}

} // namespace simulator
