// Samples of distributions. No operand can hold a generator, so that argument
// is always None by the time a definition runs.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Control.h"
#include "compiler/Ops/Draws.h"

#include <bit>
#include <numbers>

namespace taper::ops {

using MaybeDType = optional<DType>;

//===-- Continuous distributions ------------------------------------------===//

static Tensor uniform(const Shape &shape, DType dtype, const Scalar &from,
                      const Scalar &to) {
  Tensor unit = drawUniform(shape, dtype);
  if (from.equals(0) && to.equals(1))
    return unit.to(dtype);
  require(from <= to, "the lower bound {0} exceeds the upper bound {1}", from,
          to);
  Tensor low = convert(from, dtype), high = convert(to, dtype);
  require(to - from <= getLargest(dtype),
          "the range from {0} to {1} is too wide for {2}", from, to, dtype);
  Tensor x = (unit * (widen(high) - widen(low)) + widen(low)).to(dtype);
  // Rounding may reach the bound that is excluded.
  return select(x >= high, low, x);
}

static Tensor normal(const Shape &shape, DType dtype, const Tensor &mean,
                     const Tensor &deviation) {
  Tensor x = drawNormal(shape, dtype);
  return (x * deviation.to(x.dtype()) + mean.to(x.dtype())).to(dtype);
}

static Tensor checkDeviation(const Scalar &deviation) {
  require(deviation >= 0, "the standard deviation {0} must not be negative",
          deviation);
  return deviation;
}

static Tensor checkDeviation(const Tensor &deviation) {
  return guard(deviation, deviation >= 0,
               "the standard deviation {0} must not be negative");
}

static Tensor normalLike(Tensor x, Scalar mean, Scalar deviation, Unused) {
  return normal(x.shape(), x.dtype(), mean, checkDeviation(deviation));
}

static Tensor randn(Shape shape, MaybeDType asked) {
  DType dtype = asked.value_or(getDefaultFloat());
  return drawNormal(shape, dtype).to(dtype);
}

static Tensor rand(Shape shape, MaybeDType dtype) {
  return uniform(shape, dtype.value_or(getDefaultFloat()), 0, 1);
}

/// Positive, and of rate 1.
static Tensor drawExponential(const Shape &shape, DType dtype) {
  return -log1p(-drawOpenUniform(shape, dtype));
}

static Tensor exponential(Tensor x, Scalar rate, Unused) {
  require(rate > 0, "the rate must be positive, but is {0}", rate);
  return (drawExponential(x.shape(), x.dtype()) / rate).to(x.dtype());
}

static Tensor cauchy(Tensor x, Scalar median, Scalar scale, Unused) {
  require(scale > 0, "sigma must be positive, but is {0}", scale);
  Tensor angle =
      std::numbers::pi * (drawOpenUniform(x.shape(), x.dtype()) - 0.5);
  return (median + scale * tan(angle)).to(x.dtype());
}

static Tensor logNormal(Tensor x, Scalar mean, Scalar deviation, Unused) {
  require(deviation > 0, "the standard deviation must be positive, but is {0}",
          deviation);
  return exp(normal(x.shape(), getComputeType(x.dtype()), mean, deviation))
      .to(x.dtype());
}

//===-- Integers ----------------------------------------------------------===//

/// The greatest whole number up to `value` that a float dtype holds.
static int64_t roundDown(int64_t value, DType dtype) {
  uint64_t magnitude = value < 0 ? -uint64_t(value) : value;
  int lost = std::max(0, int(std::bit_width(magnitude)) - getDigits(dtype));
  return value >> lost << lost;
}

/// From `first` to `last`, both included.
static Tensor drawIntegers(const Shape &shape, DType dtype, Size first,
                           Size last) {
  require(first <= last, "there is no integer from {0} to {1}", first, last);
  require(dtype != DType::Bool || last <= 1, "a bool cannot hold {0}", last);
  require(first >= 0 || (dtype != DType::Bool && !isUnsigned(dtype)),
          "{0} cannot hold {1}", dtype, first);
  requireFits(first, dtype);
  requireFits(last, dtype);
  if (first.isConstant() && last.isConstant()) {
    int64_t low = first.constantTerm(), high = last.constantTerm();
    // A sample must not leave the range when it is rounded.
    if (isFloat(dtype) && low != INT64_MIN) {
      first = low = -roundDown(-low, dtype);
      last = high = roundDown(high, dtype);
      require(low <= high, "{0} holds no integer of this range", dtype);
    }
    // One word will do where the remainder's bias is negligible.
    if (uint64_t span = uint64_t(high) - uint64_t(low); span < 1 << 22) {
      Tensor offset = fmod(drawBits(shape), span + 1).to(DType::Int32);
      return (offset.to(DType::Int64) + first).to(dtype);
    }
  }
  Tensor low = Tensor(first).to(DType::UInt64);
  Tensor count = Tensor(last).to(DType::UInt64) - low + 1;
  Tensor bits = drawBits(shape, DType::UInt64);
  // The count of all 64-bit integers wraps around.
  Tensor x = (select(count == 0, bits, fmod(bits, count)) + low)
                 .to(DType::Int64)
                 .to(dtype);
  if (!isFloat(dtype) || (first.isConstant() && last.isConstant()))
    return x;
  // The few samples that rounding took out of the range go to its middle.
  Tensor from = Tensor(first).to(DType::Float64),
         to = Tensor(last).to(DType::Float64);
  Tensor wide = x.to(DType::Float64);
  return select((wide >= from) & (wide <= to), x,
                floor((from + to) / 2).to(dtype));
}

static Tensor randint(Size low, Size high, Shape shape, MaybeDType dtype) {
  require(low < high, "the lower bound {0} must be below the upper bound {1}",
          low, high);
  return drawIntegers(shape, dtype.value_or(DType::Int64), low, high - 1);
}

static Tensor randintLike(Tensor x, Size low, Size high, MaybeDType dtype) {
  return randint(low, high, x.shape(), dtype.value_or(x.dtype()));
}

/// The end of the run of whole numbers that `dtype` holds, within int64.
static int64_t getLastInteger(DType dtype) {
  if (isFloat(dtype))
    return int64_t(1) << getDigits(dtype);
  if (dtype == DType::Bool)
    return 1;
  int bits = getBitWidth(dtype) - !isUnsigned(dtype);
  return bits >= 63 ? INT64_MAX : (int64_t(1) << bits) - 1;
}

static Tensor randomFrom(Tensor x, Size from, optional<Size> to, Unused) {
  return to ? randintLike(x, from, *to, {})
            : drawIntegers(x.shape(), x.dtype(), from,
                           getLastInteger(x.dtype()));
}

static Tensor randperm(Size count, MaybeDType asked) {
  DType dtype = asked.value_or(DType::Int64);
  require(count >= 0, "n must not be negative, but is {0}", count);
  require(dtype == DType::Int64 || count - 1 <= getLastInteger(dtype),
          "{0} cannot hold all integers below {1}", dtype, count);
  auto shuffle = [&] { return argsort(drawBits({count}).to(DType::Int32), 0); };
  Tensor order = shuffle();
  // Equal keys keep their order, and many keys are likely to hold a pair.
  if (!count.isAtMost(256))
    order = take(order, 0, shuffle());
  return order.to(dtype);
}

//===-- Discrete distributions --------------------------------------------===//

static Tensor bernoulliOf(Tensor x, Tensor probability, Unused) {
  require(probability.isFloat(),
          "the probabilities must be floats, but are {0}", probability.dtype());
  Tensor p = widen(probability);
  p = guard(p, (p >= 0) & (p <= 1), "the probability {0} is not from 0 to 1");
  return (drawOpenUniform(x.shape(), p.dtype()) < broadcastTo(p, x.shape()))
      .to(x.dtype());
}

static Tensor bernoulli(Tensor x, Scalar p, Unused) {
  require(p >= 0 && p <= 1, "the probability {0} is not from 0 to 1", p);
  return (drawOpenUniform(x.shape(), DType::Float32) < p).to(x.dtype());
}

static Tensor geometric(Tensor x, Scalar p, Unused) {
  require(p > 0 && p < 1, "the probability {0} is not between 0 and 1", p);
  DType dtype = x.dtype() == DType::Float64 ? x.dtype() : DType::Float32;
  return ceil(log(drawOpenUniform(x.shape(), dtype)) /
              log1p(-Tensor(p).to(dtype)))
      .to(x.dtype());
}

static Tensor multinomial(Tensor x, Size count, bool replaces, Unused) {
  require(x.isFloat() && (x.rank() == 1 || x.rank() == 2),
          "the weights must be a vector or a matrix of floats, but are {0} of "
          "{1}",
          x.shape(), x.dtype());
  int64_t last = x.rank() - 1;
  Size categories = x.size(last);
  require(count > 0 && categories > 0 && (replaces || count <= categories),
          "cannot draw {0} samples from {1} categories", count, categories);
  Tensor weights = widen(x);
  weights = guard(weights, (weights >= 0) & (weights < kInfinity),
                  "the weight {0} must be finite and not negative");
  Tensor peaks = amax(weights, {last}, kKeepAxes);
  weights = weights / guard(peaks, peaks > 0, "the weights are all {0}");

  if (replaces && !count.equals(1)) {
    Tensor totals = scan(Combiner::Sum, weights, last);
    Shape shape = x.shape();
    shape.back() = count;
    Tensor marks = drawOpenUniform(shape, weights.dtype()) *
                   slice(totals, last, categories - 1, 1);
    return call("aten.searchsorted.Tensor", totals, marks, /*out_int32=*/false,
                /*right=*/true);
  }
  // Efraimidis and Spirakis: the categories in the order in which exponential
  // clocks, with the weights as rates, run out.
  Tensor speeds = weights / drawExponential(x.shape(), weights.dtype());
  if (count.equals(1))
    return call("aten.argmax", speeds, last, kKeepAxes);
  return slice(argsort(speeds, last, /*descending=*/true), last, 0, count);
}

//===-- Rejection sampling ------------------------------------------------===//

/// For each element, the first candidate of `propose` that it also accepts.
static Tensor
sampleUntilAccepted(const Tensor &like,
                    const std::function<tuple<Tensor, Tensor>()> &propose) {
  return loopWhile(
             {like, full(like.shape(), true, DType::Bool)},
             [](const Operands &state) {
               Tensor open = state[1].getTensor().to(DType::Int32);
               return item(amax(open, open.allAxes()) > 0);
             },
             [&](const Operands &state) {
               auto [candidate, isAccepted] = propose();
               Tensor open = state[1].getTensor();
               return Operands{select(open, candidate, state[0].getTensor()),
                               open & ~isAccepted};
             })
      .front()
      .getTensor();
}

/// The logarithm of k!, by Stirling's series, which is shifted to converge.
static Tensor logFactorial(const Tensor &k) {
  Tensor n = k + 5, inverse = 1 / n, square = inverse * inverse;
  return (n - 0.5) * log(n) - n + 0.9189385332046727 +
         inverse * (1.0 / 12 - square * (1.0 / 360 - square * (1.0 / 1260))) -
         log((k + 1) * (k + 2) * (k + 3) * (k + 4));
}

// Small rates invert the distribution function. Large ones follow Hoermann,
// "The transformed rejection method for generating Poisson random variables".
static Tensor poisson(Tensor x, Unused) {
  require(x.isFloat(), "the rates must be floats, but are {0}", x.dtype());
  constexpr int threshold = 10, terms = 34;
  Tensor rate = guard(widen(x), x >= 0, "the rate {0} must not be negative");
  Tensor mark = drawUniform(x.shape(), rate.dtype());
  Tensor mass = exp(-rate), total = mass, small = full({}, 0, rate.dtype());
  for (int k = 1; k < terms; ++k) {
    mass = mass * rate / k;
    Tensor next = total + mass;
    // Rounding may keep the total below the mark for ever.
    small = small + ((total <= mark) & (total < next)).to(rate.dtype());
    total = next;
  }

  // The test subtracts terms of the size of the rate.
  Tensor mean = rate.to(DType::Float64);
  Tensor isLarge = (mean >= threshold) & (mean < kInfinity);
  Tensor large = sampleUntilAccepted(mean, [&] {
    Tensor b = 0.931 + 2.53 * sqrt(mean), a = -0.059 + 0.02483 * b;
    Tensor u = drawOpenUniform(x.shape(), mean.dtype()) - 0.5;
    Tensor v = drawOpenUniform(x.shape(), mean.dtype()), edge = 0.5 - abs(u);
    Tensor k = floor((2 * a / edge + b) * u + mean + 0.43);
    Tensor isInside = (edge >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2));
    Tensor height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b);
    Tensor isBelow = log(height) <= k * log(mean) - mean - logFactorial(k);
    return tuple(select(isLarge, k, mean),
                 ~isLarge | isInside | ((k >= 0) & isBelow));
  });
  return select(rate < threshold, small, large).to(x.dtype());
}

// Marsaglia and Tsang, "A simple method for generating gamma variables". The
// logarithm keeps the samples of small shapes from vanishing.
static Tensor drawLogGamma(const Tensor &x) {
  require(x.isFloat(), "the concentrations must be floats, but are {0}",
          x.dtype());
  Tensor alpha = x.to(DType::Float64);
  Tensor d = select(alpha < 1, alpha + 1, alpha) - 1.0 / 3;
  Tensor sample = sampleUntilAccepted(alpha, [&] {
    Tensor z = drawNormal(x.shape(), d.dtype()), root = 1 + z * rsqrt(9 * d);
    Tensor v = root * root * root;
    Tensor isBelow = log(drawOpenUniform(x.shape(), d.dtype())) <
                     0.5 * z * z + d * (1 - v + log(v));
    // Nothing would be accepted for a shape that is not valid.
    return tuple(d * v, isBelow | ~((d > 0) & (d < kInfinity)));
  });
  Tensor boost = log(drawOpenUniform(x.shape(), d.dtype())) / alpha;
  return log(sample) + select(alpha < 1, boost, 0);
}

/// PyTorch keeps gamma and Dirichlet samples from 0 by the least normal float.
static Tensor atLeastNormal(const Tensor &x, DType dtype) {
  double least = dtype == DType::Float64   ? 0x1p-1022
                 : dtype == DType::Float16 ? 0x1p-14
                                           : 0x1p-126;
  return maximum(x, least).to(dtype);
}

static Tensor dirichlet(Tensor x, Unused) {
  Tensor shares = call("aten.softmax.int", drawLogGamma(x), -1);
  double below = 1 - 1.0 / double(int64_t(1) << getDigits(x.dtype()));
  return atLeastNormal(minimum(shares, below), x.dtype());
}

//===-- The table ---------------------------------------------------------===//

/// Defines `rand` and `rand_like`, say, with and without a generator.
template <Tensor (*Draw)(Shape, MaybeDType)>
static void addFactory(OpTable &ops, const std::string &name) {
  ops.define(name, Draw);
  ops.define(name + ".generator", [](Shape shape, Unused, MaybeDType dtype) {
    return Draw(shape, dtype);
  });
  ops.define(name + "_like", [](Tensor x, MaybeDType dtype) {
    return Draw(x.shape(), dtype.value_or(x.dtype()));
  });
  ops.define(name + "_like.generator", [](Tensor x, Unused, MaybeDType dtype) {
    return Draw(x.shape(), dtype.value_or(x.dtype()));
  });
}

static void addIntegers(OpTable &ops) {
  using T = Tensor;
  using D = MaybeDType;
  ops.define("aten.randint.low", randint);
  ops.define("aten.randint.low_generator",
             [](Size low, Size high, Shape shape, Unused, D dtype) {
               return randint(low, high, shape, dtype);
             });
  ops.define("aten.randint", [](Size high, Shape shape, D dtype) {
    return randint(0, high, shape, dtype);
  });
  ops.define("aten.randint.generator",
             [](Size high, Shape shape, Unused, D dtype) {
               return randint(0, high, shape, dtype);
             });
  ops.define("aten.randint_like.low_dtype", randintLike);
  ops.define("aten.randint_like.low_generator_dtype",
             [](T x, Size low, Size high, Unused, D dtype) {
               return randintLike(x, low, high, dtype);
             });
  ops.define("aten.randint_like", [](T x, Size high, D dtype) {
    return randintLike(x, 0, high, dtype);
  });
  ops.define("aten.randint_like.generator",
             [](T x, Size high, Unused, D dtype) {
               return randintLike(x, 0, high, dtype);
             });
  ops.define("aten.randint_like.Tensor", [](T x, T high, D dtype) {
    return randintLike(x, 0, item(high).toInt(), dtype);
  });
  ops.define("aten.random.from", randomFrom);
  ops.define("aten.random.to",
             [](T x, Size to, Unused) { return randomFrom(x, 0, to, {}); });
  ops.define("aten.random",
             [](T x, Unused) { return randomFrom(x, 0, std::nullopt, {}); });
  ops.define("aten.randperm", randperm);
  ops.define("aten.randperm.generator", [](Size count, Unused, D dtype) {
    return randperm(count, dtype);
  });
}

static void addNormal(OpTable &ops) {
  using T = Tensor;
  addFactory<randn>(ops, "aten.randn");
  ops.define("aten.normal_functional", normalLike);
  ops.define("aten.normal_", normalLike);
  ops.define("aten.normal.Tensor_float", [](T mean, Scalar deviation, Unused) {
    return normal(mean.shape(), mean.dtype(), mean, checkDeviation(deviation));
  });
  ops.define("aten.normal.float_Tensor", [](Scalar mean, T deviation, Unused) {
    return normal(deviation.shape(), deviation.dtype(), mean,
                  checkDeviation(deviation));
  });
  ops.define("aten.normal.Tensor_Tensor", [](T mean, T deviation, Unused) {
    return normal(broadcastShapes(mean.shape(), deviation.shape()),
                  mean.dtype(), mean, checkDeviation(deviation));
  });
  ops.define(
      "aten.normal.float_float",
      [](Scalar mean, Scalar deviation, Shape shape, Unused, MaybeDType dtype) {
        return normal(shape, dtype.value_or(getDefaultFloat()), mean,
                      checkDeviation(deviation));
      });
  ops.define("prims.normal", [](Shape shape, Scalar mean, Scalar deviation,
                                DType dtype, Unused, Unused) {
    return normal(shape, dtype, mean, checkDeviation(deviation));
  });
}

void addRandom(OpTable &ops) {
  using T = Tensor;
  addIntegers(ops);
  addNormal(ops);
  addFactory<rand>(ops, "aten.rand");
  ops.define("aten.uniform", [](T x, Scalar from, Scalar to, Unused) {
    return uniform(x.shape(), x.dtype(), from, to);
  });
  ops.define("prims.uniform",
             [](Shape shape, Scalar from, Scalar to, DType dtype, Unused,
                Unused) { return uniform(shape, dtype, from, to); });
  ops.define("aten.exponential", exponential);
  ops.define("aten.cauchy", cauchy);
  ops.define("aten.log_normal", logNormal);
  ops.define("aten._standard_gamma", [](T x, Unused) {
    return atLeastNormal(exp(drawLogGamma(x)), x.dtype());
  });
  ops.define("aten._sample_dirichlet", dirichlet);

  ops.define("aten.bernoulli",
             [](T x, Unused) { return bernoulliOf(x, x, {}); });
  ops.define("aten.bernoulli.Tensor", bernoulliOf);
  ops.define("aten.bernoulli.p", bernoulli);
  ops.define("valsem.aten.bernoulli.float", bernoulli);
  ops.define("aten.geometric", geometric);
  ops.define("aten.multinomial", multinomial);
  ops.define("aten.poisson", poisson);
}

} // namespace taper::ops
