// What an operator's definition is written with.
//
// A definition is a plain function over handles. Running it emits core ops and
// yields the result's dtype and shape, static or symbolic:
//
//   Tensor softmax(Tensor x, int64_t dim) {
//     Ints axes = x.axes({dim});
//     Tensor weights = exp(x - amax(x, axes, kKeepAxes));
//     return weights * (1 / sum(weights, axes, kKeepAxes));
//   }
//
// Scalar.h has numbers and conditions, Tensor.h arithmetic and Checks.h
// `require`. This file adds the ops that move and combine elements. They take
// axes that are not negative; `Tensor::axis` makes one from a user's `dim`.
// No header here includes MLIR, so a family compiles in seconds.
#pragma once

#include "compiler/Ops/Checks.h"
#include "compiler/Ops/Tensor.h"

#include <variant>

namespace taper::ops {

//===-- Sources -----------------------------------------------------------===//

/// Fails, where `Tensor::to` would wrap around or overflow to infinity.
void requireFits(const Scalar &number, DType dtype);

/// A number or 0-d tensor in `dtype`, which it is required to fit.
Tensor convert(const Tensor &value, DType dtype);

/// Requires `value` to fit, as `torch.full` does.
Tensor full(const Shape &shape, const Scalar &value, DType dtype);

/// A table of floats that is known during compilation, in row-major order.
Tensor constantOf(const std::vector<double> &values, const Shape &shape,
                  DType dtype);

/// 0, 1, 2 and so on, as int64.
Tensor iota(const Size &count);

/// The position along `axis`, in a shape that broadcasts to `shape`.
Tensor iota(const Shape &shape, int64_t axis);

/// The bits of each element, read as `dtype`. The caller ensures that both are
/// numbers of one width.
Tensor bitcast(const Tensor &x, DType dtype);

//===-- Shapes ------------------------------------------------------------===//

/// `x` with sizes that the caller has required to equal its own.
Tensor refine(const Tensor &x, const Shape &shape);

/// Requires the element count to be kept.
Tensor reshape(const Tensor &x, const Shape &shape);

/// Joins the axes from `begin` up to `end` into one.
Tensor flatten(const Tensor &x, int64_t begin, int64_t end);

/// Splits one axis into several.
Tensor unflatten(const Tensor &x, int64_t axis, const Shape &sizes);

/// Adds axes of size 1. `axes` are increasing axes of the result.
Tensor unsqueeze(const Tensor &x, const Ints &axes);

/// Drops axes of size 1.
Tensor squeeze(const Tensor &x, const Ints &axes);

/// A vector, shaped to broadcast along `axis` of a tensor of rank `rank`.
Tensor alongAxis(const Tensor &vector, int64_t axis, int64_t rank);

/// Result axis i is `order[i]` of `x`.
Tensor permute(const Tensor &x, const Ints &order);
Tensor swapAxes(const Tensor &x, int64_t first, int64_t second);
Tensor moveAxis(const Tensor &x, int64_t from, int64_t to);

/// Between a complex tensor and a real one whose last axis holds the two parts.
Tensor viewAsReal(const Tensor &z);
Tensor viewAsComplex(const Tensor &x);

/// PyTorch's broadcasting. Unless the function promises strict shapes, whether
/// a symbolic size is 1 and stretches is decided at run time.
Shape broadcastShapes(const Shape &lhs, const Shape &rhs);
Tensor broadcastTo(const Tensor &x, const Shape &shape);

//===-- Data movement -----------------------------------------------------===//

/// `count` elements along `axis`. The caller ensures that they exist.
Tensor slice(const Tensor &x, int64_t axis, const Size &start,
             const Size &count, int64_t step = 1);

/// Requires one dtype, and equal sizes off `axis`.
Tensor concat(const Tensors &parts, int64_t axis);

Tensor reverse(const Tensor &x, const Ints &axes);

enum class PadMode : uint8_t { Constant, Reflect, Replicate, Circular };

/// Pads each axis. The caller ensures the constraints of `core.pad`.
Tensor pad(const Tensor &x, const Shape &low, const Shape &high,
           PadMode mode = PadMode::Constant, const Scalar &value = 0);

/// `x`, with the axes `axes` looked up by `indices`. These broadcast together,
/// and their shape goes in at `position`. Indices are clamped, so `guard` those
/// that come from the user.
Tensor gather(const Tensor &x, const Tensors &indices, const Ints &axes,
              int64_t position);

/// `x`, with one axis replaced by the axes of `index`.
inline Tensor take(const Tensor &x, int64_t axis, const Tensor &index) {
  return gather(x, {index}, {axis}, axis);
}

enum class Combiner : uint8_t { Sum, Product, Max, Min };

/// `x`, with the elements that `gather` would read replaced by `updates` or
/// combined with them. The updates broadcast.
Tensor scatter(const Tensor &x, const Tensors &indices, const Ints &axes,
               int64_t position, const Tensor &updates,
               std::optional<Combiner> combiner = std::nullopt);

//===-- Reductions and contractions ---------------------------------------===//
// All combine in their operands' dtype.

inline constexpr bool kKeepAxes = true;

/// `axes` increase. With no axes, nothing is combined.
Tensor reduce(Combiner combiner, const Tensor &x, const Ints &axes,
              bool keepAxes = false);
Tensor sum(const Tensor &x, const Ints &axes, bool keepAxes = false);
Tensor mean(const Tensor &x, const Ints &axes, bool keepAxes = false);
Tensor amax(const Tensor &x, const Ints &axes, bool keepAxes = false);
Tensor amin(const Tensor &x, const Ints &axes, bool keepAxes = false);

/// How many elements a reduction over `axes` combines.
Size countAlong(const Tensor &x, const Ints &axes);

Tensor scan(Combiner combiner, const Tensor &x, int64_t axis);

/// The positions along `axis` that put `x` in order, as int64. Equal elements
/// keep their order, and NaN is the greatest.
Tensor argsort(const Tensor &x, int64_t axis, bool descending = false);

/// Multiplies matrices, whose batch axes broadcast.
Tensor matmul(const Tensor &lhs, const Tensor &rhs);

/// How a window slides over each spatial axis of (batch, channels, spatial...).
struct Sliding {
  Ints strides, dilations, low, high;

  /// The positions that a window takes along spatial axis `i`.
  Size countWindows(size_t i, const Size &extent, const Size &window) const;
};

/// The caller ensures the constraints of `core.window_reduce` and
/// `core.convolution`, but for the window fitting the input.
Tensor windowReduce(Combiner combiner, const Tensor &x, const Ints &window,
                    const Sliding &sliding);
Tensor convolve(const Tensor &x, const Tensor &filter, const Sliding &sliding,
                int64_t groups);

//===-- Guards and composites ---------------------------------------------===//

Tensor guardWith(const Tensor &x, const Tensor &valid, std::string_view message,
                 Details details);

/// `require` for data: yields `x`, and fails the program if it uses an element
/// that is not `valid`. `{0}` is that element, and `values` start at `{1}`.
template <typename... Values>
Tensor guard(const Tensor &x, const Tensor &valid, std::string_view message,
             const Values &...values) {
  return guardWith(x, valid, message, {Detail(values)...});
}

/// The length of the list that a definition returns. Lists have a static
/// length, so a symbolic `count` is required to be what the program unpacks.
int64_t specializeLength(const Size &count);

struct CompositeParameter {
  std::string name;
  std::variant<bool, int64_t, Scalar, std::string, Ints> value;
};

/// Wraps what `body` builds in a `core.composite`, so that a back end may know
/// it by name. Its operands are `inputs`, then whatever else the body captures.
/// With a parameter that is known only at run time, the body stays bare.
Tensor composite(std::string_view name, const Tensors &inputs,
                 const std::vector<CompositeParameter> &parameters,
                 const std::function<Tensor()> &body);

} // namespace taper::ops
