// torch.fft, and the short-time Fourier transform.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Dft.h"

namespace taper::ops {

namespace {

enum class Signal : uint8_t {
  /// Real or complex, with a whole spectrum.
  General,
  /// The input is real, and half of the last axis says all of the result.
  RealInput,
  /// The other way round.
  RealOutput,
};

/// The values are those of the `normalization` of `_fft_c2c`.
enum class Scaling : uint8_t { None, ByRoot, ByLength };

} // namespace

using enum Direction;
using enum Signal;
using Norm = optional<std::string>;

//===-- Transforms over several axes --------------------------------------===//

/// The bins of a real signal that are their own conjugates.
static Tensor isRealBin(const Tensor &z, int64_t axis, const Size &length) {
  Tensor bin = iota(z.shape(), axis);
  return (bin == 0) | (2 * bin == length);
}

/// Noise in their imaginary parts would make their angles jump from pi to -pi.
static Tensor clearRealBins(const Tensor &z, int64_t axis, const Size &length) {
  return makeComplex(real(z), select(isRealBin(z, axis, length), 0, imag(z)));
}

/// `lengths` are those of the signal, whichever side it is on.
static Tensor transform(Tensor x, Signal signal, Direction direction,
                        const Ints &axes, const Shape &lengths,
                        Scaling scaling) {
  require(getComputeType(x.dtype()) == x.dtype(),
          "the input must not have half precision, but is {0}", x.dtype());
  require(signal != RealInput || !x.isComplex(),
          "the input must be real, but is {0}", x.dtype());
  require(signal == General || !axes.empty(), "there must be a dim");
  for (const Size &length : lengths)
    require(length >= 1, "a transform needs at least 1 point, but has {0}",
            length);
  if (!x.isFloat() && !x.isComplex())
    x = x.to(getDefaultFloat());
  if (axes.empty())
    return x.to(getComplexType(x.dtype()));

  int64_t last = axes.back();
  Size n = lengths.back(), half = floorDiv(n, 2) + 1;
  if (signal == RealOutput) {
    x = slice(x, last, 0, min(x.size(last), half));
  } else {
    Tensor bins = dft(x, last, n, signal == RealInput ? half : n, direction);
    x = x.isComplex() ? bins : clearRealBins(bins, last, n);
  }
  for (size_t i = 0; i + 1 < axes.size(); ++i)
    x = dft(x, axes[i], lengths[i], lengths[i], direction);
  if (signal == RealOutput) {
    // A bin and the conjugate that it stands for add up to twice a real part.
    Tensor doubled = select(isRealBin(x, last, n), real(x), 2 * x);
    x = real(dft(doubled, last, n, n, direction));
  }
  Scalar points = product(lengths);
  return scaling == Scaling::None
             ? x
             : x * (1 / (scaling == Scaling::ByRoot ? points.sqrt() : points));
}

/// Unlike `Tensor::axes`, this keeps their order.
static Ints getOrderedAxes(const Tensor &x, const Ints &dims) {
  require(x.axes(dims).size() == dims.size(), "a 0-d tensor has no dims {0}",
          dims);
  Ints axes;
  for (int64_t dim : dims)
    axes.push_back(x.axis(dim));
  return axes;
}

static Size getDefaultLength(const Tensor &x, int64_t axis, bool isHalved) {
  return isHalved ? 2 * (x.size(axis) - 1) : x.size(axis);
}

static Scaling getScaling(const Norm &norm, Direction direction) {
  std::string name = norm.value_or("backward");
  require(name == "backward" || name == "forward" || name == "ortho",
          "the norm must be 'backward', 'forward' or 'ortho', not '{0}'", name);
  return name == "ortho"                                 ? Scaling::ByRoot
         : (name == "forward") == (direction == Forward) ? Scaling::ByLength
                                                         : Scaling::None;
}

template <Signal Kind, Direction Way>
static Tensor fft(Tensor x, optional<Size> n, int64_t dim, Norm norm) {
  Ints axes = getOrderedAxes(x, {dim});
  Size length = n.value_or(getDefaultLength(x, dim, Kind == RealOutput));
  return transform(x, Kind, Way, axes, {length}, getScaling(norm, Way));
}

template <Signal Kind, Direction Way>
static Tensor fftn(Tensor x, optional<Shape> sizes, optional<Ints> dims,
                   Norm norm) {
  Ints axes = dims ? getOrderedAxes(x, *dims) : x.allAxes();
  Shape lengths = sizes.value_or(Shape(axes.size(), -1));
  require(dims ? lengths.size() == axes.size() : lengths.size() <= axes.size(),
          "the sizes {0} do not fit the dims {1}", lengths, axes);
  axes.erase(axes.begin(), axes.end() - lengths.size());
  for (size_t i = 0; i < axes.size(); ++i)
    if (lengths[i].equals(-1))
      lengths[i] = getDefaultLength(x, axes[i],
                                    Kind == RealOutput && i + 1 == axes.size());
  return transform(x, Kind, Way, axes, lengths, getScaling(norm, Way));
}

template <Signal Kind, Direction Way>
static void addTransform(OpTable &ops, const std::string &name) {
  ops.define("aten.fft_" + name, fft<Kind, Way>);
  for (const char *suffix : {"2", "n"})
    ops.define("aten.fft_" + name + suffix, fftn<Kind, Way>);
  for (const char *suffix : {"", "2", "n"})
    ops.acceptComplex("aten.fft_" + name + suffix);
}

/// What `_fft_c2c`, `_fft_r2c` and `_fft_c2r` have in common.
static Tensor transformWhole(const Tensor &x, Signal signal,
                             Direction direction, const Ints &dims,
                             int64_t normalization,
                             const optional<Size> &lastLength = {}) {
  require(normalization >= 0 && normalization <= 2,
          "the normalization must be 0, 1 or 2, not {0}", normalization);
  Ints axes = getOrderedAxes(x, dims);
  Shape lengths;
  for (int64_t axis : axes)
    lengths.push_back(lastLength && axis == axes.back() ? *lastLength
                                                        : x.size(axis));
  return transform(x, signal, direction, axes, lengths,
                   static_cast<Scaling>(normalization));
}

//===-- Frequencies -------------------------------------------------------===//

template <Direction Way>
static Tensor shift(Tensor x, optional<Ints> dims) {
  for (int64_t dim : dims.value_or(x.allAxes())) {
    Size distance = floorDiv(x.size(dim) + (Way == Inverse), 2);
    x = call("aten.roll", x, Shape{distance}, Ints{dim});
  }
  return x;
}

template <Signal Kind>
static Tensor frequencies(Size n, Scalar spacing, optional<DType> asked) {
  DType dtype = asked.value_or(getDefaultFloat());
  require(isFloat(getRealType(dtype)), "the dtype must hold floats, but is {0}",
          dtype);
  require(n >= 0, "the length must not be negative, but is {0}", n);
  Tensor bin = iota(Kind == General ? n : floorDiv(n, 2) + 1);
  if (Kind == General)
    bin = select(2 * bin < n, bin, bin - n);
  return (widen(bin.to(dtype)) * (1 / (spacing * n))).to(dtype);
}

//===-- Short-time transforms ---------------------------------------------===//

/// The window, or `width` ones, in the middle of a frame.
static Tensor centerWindow(const optional<Tensor> &window, const Size &width,
                           const Size &frame, DType dtype) {
  require(width > 0 && width <= frame,
          "the window length must be from 1 to n_fft = {0}, but is {1}", frame,
          width);
  if (window)
    require(sameShape(window->shape(), {width}),
            "the window must have the shape [{0}], but has {1}", width,
            window->shape());
  Size low = floorDiv(frame - width, 2);
  return pad(window ? refine(*window, {width})
                    : full({width}, 1, getRealType(dtype)),
             {low}, {frame - width - low});
}

static Tensor stft(Tensor x, int64_t frame, optional<int64_t> hop,
                   optional<Size> width, optional<Tensor> window, bool center,
                   std::string padMode, bool normalized,
                   optional<bool> onesided, optional<bool> returnComplex,
                   optional<bool> alignToWindow) {
  bool hasComplex = x.isComplex() || (window && window->isComplex());
  require(isFloat(getRealType(x.dtype())) && (x.rank() == 1 || x.rank() == 2),
          "the input must hold floats in 1 or 2 dims, but is {0} of shape {1}",
          x.dtype(), x.shape());
  require(returnComplex || hasComplex,
          "`return_complex` must be given for a real input");
  require(!center || !alignToWindow,
          "`align_to_window` must not be given with `center`");
  auto padEnds = [&](const Size &amount) {
    Tensor channel = unsqueeze(x, {0});
    x = squeeze(call("aten.pad", channel, Shape(2, amount), padMode), {0});
  };
  if (center)
    padEnds(frame / 2);
  require(frame > 0 && frame <= x.size(-1),
          "n_fft must be from 1 to the length {0}, but is {1}", x.size(-1),
          frame);
  Tensor weights =
      centerWindow(window, width.value_or(frame), frame, x.dtype());
  if (alignToWindow.value_or(false))
    padEnds(floorDiv(frame - width.value_or(frame), 2));
  x = call("aten.unfold", x, -1, frame, hop.value_or(frame / 4)) * weights;
  int64_t last = x.rank() - 1;
  x = transform(x, onesided.value_or(!hasComplex) ? RealInput : General,
                Forward, {last}, {frame},
                normalized ? Scaling::ByRoot : Scaling::None);
  x = swapAxes(x, last - 1, last);
  return returnComplex.value_or(true) ? x : viewAsReal(x);
}

/// Adds up (batch, frames, samples), with each frame `hop` after the last.
static Tensor overlapAdd(const Tensor &frames, int64_t hop) {
  Size batch = frames.size(0), count = frames.size(1), frame = frames.size(2);
  Size pieces = ceilDiv(frame, hop), slots = count + pieces - 1;
  Tensor x = pad(frames, {0, 0, 0}, {0, pieces, pieces * hop - frame});
  x = flatten(swapAxes(unflatten(x, 2, {pieces, hop}), 1, 2), 1, 3);
  // Read in rows that are one slot shorter, piece i of each frame moves on by
  // i.
  x = unflatten(slice(x, 1, 0, pieces * slots), 1, {pieces, slots});
  return flatten(sum(x, {1}), 1, 3);
}

static Tensor istft(Tensor z, int64_t frame, optional<int64_t> givenHop,
                    optional<Size> width, optional<Tensor> window, bool center,
                    bool normalized, optional<bool> onesided,
                    optional<Size> length, bool returnComplex) {
  require(z.isComplex() && (z.rank() == 2 || z.rank() == 3) && z.numel() > 0,
          "the input must hold complex numbers in 2 or 3 dims, but is {0} of "
          "shape {1}",
          z.dtype(), z.shape());
  Size bins = z.size(-2), count = z.size(-1);
  Scalar isHalf = onesided ? Scalar(*onesided) : bins != frame;
  require(bins == select(isHalf, Size(frame / 2 + 1), Size(frame)),
          "{0} frequencies do not fit n_fft = {1} and onesided = {2}", bins,
          frame, isHalf);
  require(returnComplex ? !isHalf : Scalar(!window || !window->isComplex()),
          "a one-sided input gives a real result, and a complex window a "
          "complex one");
  int64_t hop = givenHop.value_or(frame / 4);
  require(hop > 0 && hop <= width.value_or(frame),
          "the hop must be from 1 to the window length {0}, but is {1}",
          width.value_or(frame), hop);
  Tensor weights =
      centerWindow(window, width.value_or(frame), frame, z.dtype());

  Tensor frames =
      transform(swapAxes(flatten(z, 0, z.rank() - 2), 1, 2),
                returnComplex ? General : RealOutput, Inverse, {2}, {frame},
                normalized ? Scaling::ByRoot : Scaling::ByLength);
  Size start = center ? frame / 2 : 0, rest = frame + hop * (count - 1) - start;
  Size wanted = length.value_or(rest - start), kept = min(wanted, rest);
  require(wanted > 0, "the result must have a sample, but has {0}", wanted);
  auto join = [&](const Tensor &x) {
    return slice(overlapAdd(x, hop), 1, start, kept);
  };
  Tensor envelope = join(broadcastTo(weights * weights, {1, count, frame}));
  envelope = guard(envelope, abs(envelope) >= 1e-11,
                   "the squared windows overlap to only {0}, so the transform "
                   "has no inverse");
  Tensor x = pad(join(frames * weights) / envelope, {0, 0}, {0, wanted - kept});
  return z.rank() == 2 ? squeeze(x, {0}) : x;
}

void addFourier(OpTable &ops) {
  using T = Tensor;
  addTransform<General, Forward>(ops, "fft");
  addTransform<General, Inverse>(ops, "ifft");
  addTransform<RealInput, Forward>(ops, "rfft");
  addTransform<RealOutput, Inverse>(ops, "irfft");
  addTransform<RealOutput, Forward>(ops, "hfft");
  addTransform<RealInput, Inverse>(ops, "ihfft");
  ops.define("aten._fft_c2c", [](T z, Ints dims, int64_t norm, bool forward) {
    return transformWhole(z, General, forward ? Forward : Inverse, dims, norm);
  });
  ops.define("aten._fft_r2c", [](T x, Ints dims, int64_t norm, bool onesided) {
    require(x.isFloat(), "the input must hold floats, but is {0}", x.dtype());
    return transformWhole(x, onesided ? RealInput : General, Forward, dims,
                          norm);
  });
  ops.define("aten._fft_c2r", [](T z, Ints dims, int64_t norm, Size length) {
    return transformWhole(z, RealOutput, Inverse, dims, norm, length);
  });

  ops.define("aten.fft_fftshift", shift<Forward>);
  ops.define("aten.fft_ifftshift", shift<Inverse>);
  ops.define("aten.fft_fftfreq", frequencies<General>);
  ops.define("aten.fft_rfftfreq", frequencies<RealInput>);

  ops.define("aten.stft.center", stft);
  ops.define("aten.stft",
             [](T x, int64_t frame, optional<int64_t> hop, optional<Size> width,
                optional<T> window, bool normalized, optional<bool> onesided,
                optional<bool> returnComplex, optional<bool> alignToWindow) {
               return stft(x, frame, hop, width, window, false, "constant",
                           normalized, onesided, returnComplex, alignToWindow);
             });
  ops.define("aten.istft", istft);

  for (std::string name :
       {"_fft_c2c", "_fft_c2r", "_fft_r2c", "fft_fftshift", "fft_ifftshift",
        "fft_fftfreq", "fft_rfftfreq", "stft.center", "stft", "istft"})
    ops.acceptComplex("aten." + name);
}

} // namespace taper::ops
