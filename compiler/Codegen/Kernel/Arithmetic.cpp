// The functions that models spend time in are expanded inline for f32, so that
// they vectorise; the rest are the target's library's. The coefficients are
// minimax fits, by reweighted least squares, whose error is below a quarter of
// an ulp.
#include "compiler/Codegen/Kernel/Arithmetic.h"

#include "compiler/Export/Linalg/ScalarLowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace taper::codegen {

using core::Elementwise;

namespace {

/// Arithmetic on f32 values of one shape, and on their bits.
class Floats {
public:
  Floats(CodeBuilder &code, Type type) : code(code), b(code.b), type(type) {
    bitsType =
        isa<VectorType>(type) ? code.vectorOf(b.getI32Type()) : b.getI32Type();
  }

  Value exp(Value x);
  Value decay(Value x);
  Value log(Value x);
  Value tanh(Value x);
  Value erf(Value x);

private:
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();
  /// ln 2 in two parts; multiples of the first are exact.
  static constexpr float kLn2High = 0.693359375F, kLn2Low = -2.12194440e-4F;

  Value shaped(TypedAttr scalar) {
    Value value = arith::ConstantOp::create(b, scalar);
    return isa<VectorType>(type) ? code.spread(value) : value;
  }
  Value real(float value) { return shaped(b.getF32FloatAttr(value)); }
  Value integer(int32_t value) { return shaped(b.getI32IntegerAttr(value)); }
  Value toBits(Value x) { return arith::BitcastOp::create(b, bitsType, x); }
  Value fromBits(Value x) { return arith::BitcastOp::create(b, type, x); }

  template <typename Op>
  Value apply(Value x, Value y) {
    return Op::create(b, x, y);
  }
  Value add(Value x, Value y) { return apply<arith::AddFOp>(x, y); }
  Value sub(Value x, Value y) { return apply<arith::SubFOp>(x, y); }
  Value mul(Value x, Value y) { return apply<arith::MulFOp>(x, y); }
  Value fma(Value x, Value y, Value z) { return code.multiplyAdd(x, y, z); }
  Value less(Value x, Value y) {
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, x, y);
  }
  Value select(Value condition, Value x, Value y) {
    return arith::SelectOp::create(b, condition, x, y);
  }
  /// NaN passes through.
  Value atMost(Value x, float limit) {
    return select(less(real(limit), x), real(limit), x);
  }
  Value abs(Value x) {
    return lowering::emitElementwise(b, b.getLoc(), Elementwise::Abs,
                                     b.getF32Type(), x);
  }
  Value copySign(Value magnitude, Value sign) {
    return lowering::emitElementwise(b, b.getLoc(), Elementwise::CopySign,
                                     b.getF32Type(), {magnitude, sign});
  }
  /// The highest power comes first.
  Value polynomial(Value x, ArrayRef<float> coefficients) {
    Value sum = real(coefficients.front());
    for (float coefficient : coefficients.drop_front())
      sum = fma(sum, x, real(coefficient));
    return sum;
  }
  Value powerOfTwo(Value exponent) {
    return fromBits(apply<arith::ShLIOp>(
        apply<arith::AddIOp>(exponent, integer(127)), integer(23)));
  }

  /// `exp(x)` as a number near 1 and a power of two.
  std::pair<Value, Value> splitExp(Value x);
  /// For |x| < 87, where the result is a normal number.
  Value moderateExp(Value x) {
    auto [fraction, exponent] = splitExp(x);
    return mul(fraction, powerOfTwo(exponent));
  }

  CodeBuilder &code;
  ImplicitLocOpBuilder &b;
  Type type, bitsType;
};

} // namespace

std::pair<Value, Value> Floats::splitExp(Value x) {
  // Adding 1.5 * 2^23 rounds to an integer, which lands in the low bits.
  Value shift = real(0x1.8p23F);
  Value shifted = fma(x, real(1.44269504F), shift);
  Value n = sub(shifted, shift);
  Value r = fma(n, real(-kLn2Low), fma(n, real(-kLn2High), x));
  Value tail = polynomial(r, {0.00138145598F, 0.0083687357F, 0.0416683899F,
                              0.166665205F, 0.499999934F});
  return {add(fma(mul(r, r), tail, r), real(1)),
          apply<arith::SubIOp>(toBits(shifted), toBits(shift))};
}

Value Floats::exp(Value x) {
  // Masked attention scores vanish. Computing their zeros would underflow,
  // which some processors take a hundred cycles over.
  Value vanishes = less(x, real(-104));
  auto [fraction, exponent] =
      splitExp(select(vanishes, real(0), atMost(x, 89)));
  // Two factors reach the subnormals and infinity.
  Value half = apply<arith::ShRSIOp>(exponent, integer(1));
  Value scaled = mul(mul(fraction, powerOfTwo(half)),
                     powerOfTwo(apply<arith::SubIOp>(exponent, half)));
  return select(vanishes, real(0), scaled);
}

Value Floats::decay(Value x) {
  Value limit = real(-87.33F), vanishes = less(x, limit);
  return select(vanishes, real(0), moderateExp(select(vanishes, real(0), x)));
}

Value Floats::log(Value x) {
  Value isSubnormal = less(x, real(0x1p-126F));
  Value normal = select(isSubnormal, mul(x, real(0x1p23F)), x);
  // x = (1 + f) * 2^n, with 1 + f in [sqrt(1/2), sqrt(2)).
  Value exponent = apply<arith::ShRSIOp>(
      apply<arith::SubIOp>(toBits(normal), toBits(real(0.70710678F))),
      integer(23));
  Value f =
      sub(fromBits(apply<arith::SubIOp>(
              toBits(normal), apply<arith::ShLIOp>(exponent, integer(23)))),
          real(1));
  Value n = sub(arith::SIToFPOp::create(b, type, exponent),
                select(isSubnormal, real(23), real(0)));
  Value tail = polynomial(f, {-0.0786162786F, 0.128838283F, -0.131290122F,
                              0.141809068F, -0.16624502F, 0.200022972F,
                              -0.25000812F, 0.333333166F, -0.5F});
  Value small = add(fma(mul(f, f), tail, mul(n, real(kLn2Low))), f);
  Value result = fma(n, real(kLn2High), small);

  Value outside =
      select(less(x, real(0)), real(std::numeric_limits<float>::quiet_NaN()),
             select(less(x, real(0x1p-149F)), real(-kInfinity), x));
  Value isInside =
      apply<arith::AndIOp>(less(real(0), x), less(x, real(kInfinity)));
  return select(isInside, result, outside);
}

Value Floats::tanh(Value x) {
  Value size = abs(x), square = mul(x, x);
  Value tail =
      polynomial(square, {-0.00571704234F, 0.0206505849F, -0.0537434974F,
                          0.133314913F, -0.333332839F});
  Value small = fma(mul(size, square), tail, size);
  Value growth = moderateExp(atMost(add(size, size), 20));
  Value large =
      sub(real(1), apply<arith::DivFOp>(real(2), add(growth, real(1))));
  return copySign(select(less(size, real(0.625F)), small, large), x);
}

Value Floats::erf(Value x) {
  Value size = abs(x);
  Value tail = polynomial(
      mul(x, x), {7.88912297e-05F, -0.000802084244F, 0.00518953549F,
                  -0.0268544447F, 0.112836002F, -0.376126271F, 0.128379166F});
  Value small = fma(size, tail, size);
  // log(erfc(1 + t)); beyond 4, erf rounds to 1.
  Value logRest = polynomial(sub(atMost(size, 4), real(1)),
                             {-0.00115042083F, 0.00902600719F, -0.0410259147F,
                              -0.84322697F, -2.63895853F, -1.84960561F});
  Value large = sub(real(1), moderateExp(logRest));
  return copySign(select(less(size, real(1)), small, large), x);
}

/// LLVM's `maximum` also orders the zeros, which costs several instructions.
static Value emitExtreme(CodeBuilder &code, bool isMax, Value x, Value y) {
  using Predicate = arith::CmpFPredicate;
  ImplicitLocOpBuilder &b = code.b;
  if (matchPattern(x, m_Constant()))
    std::swap(x, y);
  // This is x where either is NaN, and one instruction.
  Value wins =
      arith::CmpFOp::create(b, isMax ? Predicate::OGT : Predicate::OLT, y, x);
  Value extreme = arith::SelectOp::create(b, wins, y, x);
  if (APFloat limit(0.0);
      matchPattern(y, m_ConstantFloat(&limit)) && !limit.isNaN())
    return extreme;
  return arith::SelectOp::create(
      b, arith::CmpFOp::create(b, Predicate::UNO, y, y), y, extreme);
}

Value emitArithmetic(CodeBuilder &code, Elementwise kind, Type element,
                     Values operands) {
  code.match(operands);
  if (isa<FloatType>(element) &&
      (kind == Elementwise::Max || kind == Elementwise::Min))
    return emitExtreme(code, kind == Elementwise::Max, operands[0],
                       operands[1]);
  if (element.isF32()) {
    Floats floats(code, operands.back().getType());
    if (kind == Elementwise::Exp)
      return floats.exp(operands.front());
    if (kind == Elementwise::Log)
      return floats.log(operands.front());
    if (kind == Elementwise::Tanh)
      return floats.tanh(operands.front());
    if (kind == Elementwise::Erf)
      return floats.erf(operands.front());
  }
  return lowering::emitElementwise(code.b, code.b.getLoc(), kind, element,
                                   operands);
}

Value emitDecay(CodeBuilder &code, Value x) {
  return Floats(code, x.getType()).decay(x);
}

Value emitConversion(CodeBuilder &code, Value value, Type from, Type to) {
  return lowering::emitCast(code.b, code.b.getLoc(), value, from, to);
}

Value emitConstant(CodeBuilder &code, Attribute value) {
  if (auto integer = dyn_cast<IntegerAttr>(value))
    value = IntegerAttr::get(lowering::toSignless(integer.getType()),
                             integer.getValue());
  return arith::ConstantOp::create(code.b, cast<TypedAttr>(value));
}

static Value emitAscendingKey(CodeBuilder &code, Value value, Type element) {
  ImplicitLocOpBuilder &b = code.b;
  if (element.isUnsignedInteger(64))
    return arith::XOrIOp::create(b, value, code.index(INT64_MIN));
  if (!isa<FloatType>(element))
    return code.toWord(value, element.isSignedInteger());
  unsigned width = element.getIntOrFloatBitWidth();
  Value bits =
      code.toWord(arith::BitcastOp::create(b, b.getIntegerType(width), value));
  Value magnitude =
      arith::AndIOp::create(b, bits, code.index(llvm::maxIntN(width)));
  Value isNegative =
      arith::CmpIOp::create(b, arith::CmpIPredicate::slt, bits, code.index(0));
  Value key = arith::SelectOp::create(
      b, isNegative, arith::SubIOp::create(b, code.index(0), magnitude),
      magnitude);
  return arith::SelectOp::create(
      b, arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, value, value),
      code.index(INT64_MAX), key);
}

Value emitSortKey(CodeBuilder &code, Value value, Type element,
                  bool isDescending) {
  Value key = emitAscendingKey(code, value, element);
  return isDescending ? arith::XOrIOp::create(code.b, key, code.index(-1))
                      : key;
}

Type widened(Type element) {
  return element.isF16() || element.isBF16()
             ? Float32Type::get(element.getContext())
             : element;
}

} // namespace taper::codegen
