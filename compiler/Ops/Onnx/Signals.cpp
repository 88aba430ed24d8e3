// Fourier transforms, window functions and mel filters.
#include "compiler/Ops/Onnx/Node.h"
#include "compiler/Ops/Onnx/OperandChecks.h"

#include <numbers>

namespace taper::ops::onnx {

static Size getLength(const Tensor &x) {
  require(isInteger(x.dtype()), "a length must be an integer, but is {0}",
          x.dtype());
  return getElement(x).toInt();
}

//===-- Transforms --------------------------------------------------------===//

/// The last axis of `x` holds the one or two parts of each number.
static Tensor getSignal(const Tensor &x) {
  require(x.rank() >= 2 && (x.size(-1) == 1 || x.size(-1) == 2),
          "the input needs a signal's axis, and then one of size 1 or 2, but "
          "has the shape {0}",
          x.shape());
  Shape shape = x.shape();
  shape.back() = Scalar(x.size(-1)).specialize<int64_t>();
  Tensor parts = widen(refine(requireFloats(x), shape));
  return shape.back().equals(2) ? viewAsComplex(parts)
                                : squeeze(parts, {x.rank() - 1});
}

static Tensor transform(const Node &node) {
  Tensor input = node[0], x = getSignal(input);
  Ints dims = {node.opset() < 20 ? node.get<int64_t>("axis", 1) : -2};
  if (optional<Tensor> given = node.find(2))
    dims = getInts(*given);
  require(dims.size() == 1 && input.axis(dims.front()) < x.rank(),
          "there must be one axis, and not the last, but got {0}", dims);
  optional<Size> length;
  if (optional<Tensor> given = node.find(1))
    length = getLength(*given);
  bool isInverse = node.get<bool>("inverse", false),
       isOneSided = node.get<bool>("onesided", false);
  std::string name = isInverse ? "aten.fft_i" : "aten.fft_";
  Tensor y = call(name + (isOneSided ? "rfft" : "fft"), x, length,
                  input.axis(dims.front()));
  return (y.isComplex() ? viewAsReal(y) : unsqueeze(y, {y.rank()}))
      .to(input.dtype());
}

static Tensor shortTimeTransform(const Node &node) {
  Tensor input = node[0];
  // PyTorch's exporter leaves out the last axis of a real signal.
  Tensor x = input.rank() == 2 ? widen(requireFloats(input)) : getSignal(input);
  require(x.rank() == 2, "the signal must have 3 dims, but has the shape {0}",
          input.shape());
  optional<Tensor> window = node.find(2), given = node.find(3);
  Size frame = given ? getLength(*given) : window ? window->numel() : x.size(1);
  Tensor frames = call("aten.unfold", x, 1, frame, getLength(node[1]));
  if (window) {
    requireOneDType({input, *window});
    require(sameShape(window->shape(), {frame}),
            "the window must have the shape [{0}], but has {1}", frame,
            window->shape());
    frames = frames * widen(refine(*window, {frame}));
  }
  bool isOneSided = node.get<bool>("onesided", true);
  Tensor bins = call(
      isOneSided && !x.isComplex() ? "aten.fft_rfft" : "aten.fft_fft", frames);
  if (isOneSided && x.isComplex())
    bins = slice(bins, 2, 0, floorDiv(frame, 2) + 1);
  return viewAsReal(bins).to(input.dtype());
}

//===-- Windows and filters -----------------------------------------------===//

static DType getOutputType(const Node &node) {
  return getDType(node.get<int64_t>("output_datatype", 1));
}

/// Term k is a weight for the cosine of k turns over the window. ATen's windows
/// differ at length 1, where they are 1.
static Tensor sumCosines(const Node &node, const Reals &terms) {
  Size length = getLength(node[0]);
  require(length >= 0, "the length must not be negative, but is {0}", length);
  DType dtype = getOutputType(node);
  Size period = node.get<bool>("periodic", true) ? length : length - 1;
  Tensor turns =
      iota(length).to(isFloat(dtype) ? getComputeType(dtype) : DType::Float64) /
      period;
  Tensor total = terms.front();
  for (int k = 1; k < terms.size(); ++k)
    total = total + terms[k] * cos(turns * (2 * std::numbers::pi * k));
  return total.to(dtype);
}

static Tensor hammingWindow(const Node &node) {
  if (node.opset() < 29)
    return sumCosines(node, {25.0 / 46, -21.0 / 46});
  return sumCosines(node, {node.get<double>("alpha", 0.54F),
                           -node.get<double>("beta", 0.46F)});
}

// The schema leaves the triangles' corners open. These are ONNX Runtime's and
// the evaluator's: whole bins, a step short of the upper edge.
static Tensor melWeightMatrix(const Node &node) {
  Size bands = getLength(node[0]), length = getLength(node[1]),
       rate = getLength(node[2]);
  require(bands >= 0 && length >= 0 && rate > 0,
          "{0} bands and the length {1} must not be negative, and the sample "
          "rate {2} must be positive",
          bands, length, rate);
  Size bins = floorDiv(length, 2) + 1;
  auto toBin = [&](const Tensor &hertz) {
    return floor(hertz * (length + 1) / rate);
  };
  // In proportion to mels.
  auto getEdge = [&](size_t input) {
    Tensor hertz = reshape(requireFloats(node[input]), {}).to(DType::Float64);
    return log1p(guard(hertz, (hertz >= 0) & (toBin(hertz) < bins),
                       "the edge at {0} Hz is outside the spectrum") /
                 700);
  };
  Tensor lowest = getEdge(3), step = (getEdge(4) - lowest) / (bands + 2);
  auto getCorners = [&](int offset) {
    Tensor steps = (iota(bands) + offset).to(DType::Float64);
    return toBin(700 * expm1(lowest + steps * step));
  };
  Tensor left = getCorners(0), peak = getCorners(1), right = getCorners(2);
  Tensor bin = iota({bins, 1}, 0).to(DType::Float64);
  Tensor slopes = select(bin < peak, (bin - left) / (peak - left),
                         (right - bin) / (right - peak));
  return select(bin == peak, 1, select((bin > left) & (bin < right), slopes, 0))
      .to(getOutputType(node));
}

void addSignals(Table &ops) {
  ops.define("DFT", transform);
  ops.define("STFT", shortTimeTransform);
  ops.define("HannWindow",
             [](const Node &node) { return sumCosines(node, {0.5, -0.5}); });
  ops.define("BlackmanWindow", [](const Node &node) {
    return sumCosines(node, {0.42, -0.5, 0.08});
  });
  ops.define("HammingWindow", hammingWindow);
  ops.define("MelWeightMatrix", melWeightMatrix);
}

} // namespace taper::ops::onnx
