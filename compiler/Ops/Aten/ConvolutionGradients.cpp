// Gradients of convolutions, which are convolutions themselves.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Gradients.h"
#include "compiler/Ops/Aten/Windows.h"

namespace taper::ops {

using Gradients = tuple<Tensor, Tensor, Tensor>;

/// The gradient of a filter of shape `shape` that turned `x` into a result with
/// the gradient `grad`. The batch takes the place of the channels, `grad` that
/// of the filter, and strides and dilations trade places.
static Tensor correlate(Tensor x, const Tensor &grad, const Shape &shape,
                        const Sliding &sliding, int64_t groups) {
  if (x.numel().equals(0) || grad.numel().equals(0))
    return full(shape, 0, x.dtype());
  Shape low = {0, 0};
  low.insert(low.end(), sliding.low.begin(), sliding.low.end());
  x = pad(x, low, low);
  // What no window reached would give taps that the filter does not have.
  for (int64_t axis = 2; axis < x.rank(); ++axis)
    x = slice(x, axis, 0,
              (grad.size(axis) - 1) * sliding.strides[axis - 2] +
                  (shape[axis] - 1) * sliding.dilations[axis - 2] + 1);
  x = flatten(swapAxes(unflatten(x, 1, {groups, shape[1]}), 0, 2), 1, 3);
  Ints none(sliding.low.size(), 0);
  Tensor taps =
      convolve(x, swapAxes(grad, 0, 1),
               {sliding.dilations, sliding.strides, none, none}, groups);
  return refine(swapAxes(taps, 0, 1), shape);
}

static Gradients convolutionBackward(Tensor gradOutput, Tensor input,
                                     Tensor weight, Unused biasSizes,
                                     Ints stride, Ints padding, Ints dilation,
                                     bool transposed, Ints outputPadding,
                                     int64_t groups, Unused mask) {
  require(input.rank() == weight.rank(),
          "the input {0} must have as many dims as the weight {1}",
          input.shape(), weight.shape());
  Tensor x = widen(input), filter = widen(weight);
  auto apply = [&](const Tensor &to, bool isTransposed, const Ints &extra) {
    return call("aten.convolution", to, filter, std::nullopt, stride, padding,
                dilation, isTransposed, extra, groups);
  };
  Tensor grad =
      expectShape(gradOutput, apply(x, transposed, outputPadding).shape());
  size_t count = x.rank() - 2;
  Ints border = perAxis(padding, count, 0, "padding");
  Sliding sliding = {perAxis(stride, count, 1, "stride"),
                     perAxis(dilation, count, 1, "dilation"), border, border};

  // The most that a stride can have left over, which suits every input size.
  Ints leftOver = sliding.strides, summed = {0};
  for (int64_t &each : leftOver)
    --each;
  Tensor gradInput = apply(grad, !transposed, leftOver);
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    gradInput = slice(gradInput, axis, 0, x.size(axis));
    summed.push_back(axis);
  }
  Tensor gradWeight = transposed
                          ? correlate(grad, x, weight.shape(), sliding, groups)
                          : correlate(x, grad, weight.shape(), sliding, groups);
  return {refine(gradInput, x.shape()).to(input.dtype()),
          gradWeight.to(weight.dtype()),
          sum(grad, summed).to(gradOutput.dtype())};
}

/// The input is (time, batch, channels) and the weight (window, in, out).
static Gradients convTbcBackward(Tensor grad, Tensor input, Tensor weight,
                                 Unused bias, int64_t padding) {
  require(grad.rank() == 3 && input.rank() == 3 && weight.rank() == 3,
          "the gradient {0}, the input {1} and the weight {2} must have 3 dims",
          grad.shape(), input.shape(), weight.shape());
  auto [gradInput, gradWeight, gradBias] = convolutionBackward(
      moveAxis(grad, 0, 2), moveAxis(input, 0, 2), swapAxes(weight, 0, 2), {},
      {1}, {padding}, {1}, false, {0}, 1, {});
  return {moveAxis(gradInput, 2, 0), swapAxes(gradWeight, 0, 2), gradBias};
}

void addConvolutionGradients(OpTable &ops) {
  ops.define("aten.convolution_backward", convolutionBackward);
  ops.define("aten.conv_tbc_backward", convTbcBackward);
}

} // namespace taper::ops
