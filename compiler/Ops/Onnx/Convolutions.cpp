// Convolutions, and the window attributes that they share with pools.
#include "compiler/Ops/Aten/Detection.h"
#include "compiler/Ops/Onnx/Windows.h"

namespace taper::ops::onnx {

//===-- Attributes --------------------------------------------------------===//

size_t countSpatialAxes(const Tensor &x) {
  require(x.rank() >= 3,
          "the input must have a batch, channels and a spatial axis, but has "
          "the shape {0}",
          x.shape());
  if (x.rank() > 5)
    unsupported("{0} spatial axes", x.rank() - 2);
  return x.rank() - 2;
}

Ints getPerAxis(const Node &node, std::string_view name, size_t count,
                int64_t least) {
  Ints values = node.get<Ints>(name, {});
  if (values.empty())
    values.assign(count, least);
  require(values.size() == count, "'{0}' must have {1} values, but is {2}",
          name, count, values);
  for (int64_t value : values)
    require(value >= least && value <= INT32_MAX,
            "'{0}' must be from {1} to {2}, but is {3}", name, least, INT32_MAX,
            values);
  return values;
}

Sliding getSliding(const Node &node, size_t spatial) {
  Ints pads = getPerAxis(node, "pads", 2 * spatial, 0);
  return {getPerAxis(node, "strides", spatial, 1),
          getPerAxis(node, "dilations", spatial, 1),
          {pads.begin(), pads.begin() + spatial},
          {pads.begin() + spatial, pads.end()}};
}

namespace {
enum class AutoPad : uint8_t { NotSet, Valid, SameUpper, SameLower };
} // namespace

static AutoPad getAutoPad(const Node &node) {
  std::string name = node.get<std::string>("auto_pad", "");
  if (name.empty() || name == "NOTSET")
    return AutoPad::NotSet;
  if (name == "VALID")
    return AutoPad::Valid;
  require(name == "SAME_UPPER" || name == "SAME_LOWER",
          "'auto_pad' must be NOTSET, VALID, SAME_UPPER or SAME_LOWER, but is "
          "'{0}'",
          name);
  return name == "SAME_UPPER" ? AutoPad::SameUpper : AutoPad::SameLower;
}

static bool isSame(AutoPad mode) {
  return mode == AutoPad::SameUpper || mode == AutoPad::SameLower;
}

/// Any `auto_pad` overrides `pads`, which converters often write beside it.
static Steps getStatedSteps(const Node &node, size_t spatial) {
  Sliding sliding = getSliding(node, spatial);
  if (getAutoPad(node) != AutoPad::NotSet)
    sliding.low = sliding.high = Ints(spatial, 0);
  auto toShape = [](const Ints &values) {
    return Shape(values.begin(), values.end());
  };
  return {toShape(sliding.strides), toShape(sliding.dilations),
          toShape(sliding.low), toShape(sliding.high)};
}

static void splitPadding(Steps &steps, size_t i, const Size &total,
                         AutoPad mode) {
  Size half = floorDiv(total, 2);
  steps.low[i] = mode == AutoPad::SameUpper ? half : total - half;
  steps.high[i] = total - steps.low[i];
}

Steps getSteps(const Node &node, const Tensor &x, const Shape &window) {
  Steps steps = getStatedSteps(node, window.size());
  AutoPad mode = getAutoPad(node);
  for (size_t i = 0; i < window.size() && isSame(mode); ++i) {
    // The last window starts this far before the last element.
    Size rest = mod(x.size(i + 2) - 1, steps.strides[i]);
    Size reach = (window[i] - 1) * steps.dilations[i];
    Size total = (steps.strides[i] - 1).isAtMost(reach) ? reach - rest
                 : reach.equals(0)                      ? 0
                                                        : max(reach - rest, 0);
    splitPadding(steps, i, total, mode);
  }
  return steps;
}

Tensor withSameSizes(const Node &node, const Tensor &x, const Tensor &result) {
  if (!isSame(getAutoPad(node)))
    return result;
  Ints strides = getPerAxis(node, "strides", x.rank() - 2, 1);
  Shape shape = result.shape();
  for (size_t i = 0; i < strides.size(); ++i)
    shape[i + 2] = ceilDiv(x.size(i + 2), strides[i]);
  return refine(result, shape);
}

//===-- Operators ---------------------------------------------------------===//

/// The spatial sizes of the weight, which `kernel_shape` may repeat.
static Shape getWindow(const Node &node, const Tensor &x,
                       const Tensor &weight) {
  countSpatialAxes(x);
  require(weight.rank() == x.rank(),
          "the weight {0} must have as many dims as the input {1}",
          weight.shape(), x.shape());
  Shape window(weight.shape().begin() + 2, weight.shape().end());
  Ints stated = node.get<Ints>("kernel_shape", {});
  if (!stated.empty())
    require(sameShape({stated.begin(), stated.end()}, window),
            "'kernel_shape' is {0}, but the weight has the shape {1}", stated,
            weight.shape());
  return window;
}

Tensor convolveAs(const Node &node, const Tensor &x, const Tensor &weight,
                  const optional<Tensor> &bias) {
  Steps steps = getSteps(node, x, getWindow(node, x, weight));
  return withSameSizes(node, x,
                       convolveAny(x, weight, bias, steps, std::nullopt,
                                   node.get<int64_t>("group", 1)));
}

static Tensor convTranspose(const Node &node) {
  Tensor x = node[0], weight = node[1];
  Shape window = getWindow(node, x, weight);
  size_t spatial = window.size();
  Steps steps = getStatedSteps(node, spatial);
  AutoPad mode = getAutoPad(node);
  Ints padding = getPerAxis(node, "output_padding", spatial, 0);
  Shape extra(padding.begin(), padding.end());

  Ints stated = node.get<Ints>("output_shape", {});
  // Some exporters include the batch and the channels.
  if (stated.size() == spatial + 2)
    stated.erase(stated.begin(), stated.begin() + 2);
  require(stated.empty() || stated.size() == spatial,
          "'output_shape' must have {0} values, but is {1}", spatial, stated);
  for (int64_t size : stated)
    require(size > 0 && size <= INT32_MAX,
            "'output_shape' must be from 1 to {0}, but is {1}", INT32_MAX,
            stated);
  Shape sizes(stated.begin(), stated.end());
  for (size_t i = 0; i < spatial && stated.empty() && isSame(mode); ++i)
    sizes.push_back(x.size(i + 2) * steps.strides[i]);

  for (size_t i = 0; i < sizes.size(); ++i) {
    Size excess = (x.size(i + 2) - 1) * steps.strides[i] + extra[i] +
                  (window[i] - 1) * steps.dilations[i] + 1 - sizes[i];
    // A result that falls short grows at its end.
    Size total = max(excess, 0);
    splitPadding(steps, i, total, mode);
    extra[i] += total - excess;
  }
  return convolveAny(x, weight, node.find(2), steps, extra,
                     node.get<int64_t>("group", 1));
}

static Tensor deformConv(const Node &node) {
  size_t spatial = getWindow(node, node[0], node[1]).size();
  return convolveDeformed(node[0], node[1], node[2], node.find(4), node.find(3),
                          getSliding(node, spatial),
                          node.get<int64_t>("group", 1),
                          node.get<int64_t>("offset_group", 1));
}

static Tensor col2Im(const Node &node) {
  Tensor x = node[0];
  Shape image = getSizes(node[1]), window = getSizes(node[2]);
  require(x.rank() == 3, "the input must have 3 dims, but has the shape {0}",
          x.shape());
  require(!image.empty() && image.size() == window.size(),
          "the image {0} and the block {1} must have the same spatial axes",
          image, window);
  for (size_t i = 0; i < image.size(); ++i)
    require(image[i] >= 0 && window[i] > 0,
            "the image {0} must not be negative, nor the block {1} empty",
            image, window);
  return sumPatches(x, image, window, getSliding(node, image.size()));
}

void addConvolutions(Table &ops) {
  ops.define("Conv", [](const Node &node) {
    return convolveAs(node, node[0], node[1], node.find(2));
  });
  ops.define("ConvTranspose", convTranspose);
  ops.define("DeformConv", deformConv);
  ops.define("Col2Im", col2Im);
}

} // namespace taper::ops::onnx
