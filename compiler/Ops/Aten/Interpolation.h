// Reading an image between its pixels.
#pragma once

#include "compiler/Ops/Builder.h"

namespace taper::ops {

/// The free parameter of Keys' cubic kernel, unless PyTorch antialiases.
inline constexpr double kCubicSlope = -0.75;

/// Keys' kernel at distances up to 1, and from 1 to 2.
inline Tensor cubicNear(const Tensor &d, double a = kCubicSlope) {
  return ((a + 2) * d - (a + 3)) * d * d + 1;
}
inline Tensor cubicFar(const Tensor &d, double a = kCubicSlope) {
  return ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
}

/// The weights of four neighbours, for a point `t` past the second.
inline Tensors getCubicWeights(const Tensor &t, double a = kCubicSlope) {
  return {cubicFar(t + 1, a), cubicNear(t, a), cubicNear(1 - t, a),
          cubicFar(2 - t, a)};
}

/// The derivatives of those weights by `t`.
inline Tensors getCubicSlopes(const Tensor &t) {
  constexpr double a = kCubicSlope;
  auto near = [](const Tensor &d) {
    return (3 * (a + 2) * d - 2 * (a + 3)) * d;
  };
  auto far = [](const Tensor &d) { return (3 * a * d - 10 * a) * d + 8 * a; };
  return {far(t + 1), near(t), -near(1 - t), -far(2 - t)};
}

/// A neighbour along one axis. Its position is a whole float.
struct Tap {
  Tensor position, weight;
};
using Taps = std::vector<Tap>;

inline Taps getLinearTaps(const Tensor &position) {
  Tensor base = floor(position), t = position - base;
  return {{base, 1 - t}, {base + 1, t}};
}

/// Blends (batch, channels, spatial...) with some taps for each spatial axis,
/// and zeros outside. `batch` and the taps broadcast to the result's shape, but
/// for the channels, which come last.
Tensor blendTaps(const Tensor &x, const Tensor &batch,
                 const std::vector<Taps> &taps);

/// The elements that each result along an axis blends. Both are (results,
/// taps).
struct Filter {
  Tensor indices, weights;

  /// Shaped for `x`, with the taps as a new axis after `axis`.
  Tensor getWeightsFor(const Tensor &x, int64_t axis) const {
    Tensor shaped = weights;
    for (int64_t later = axis + 1; later < x.rank(); ++later)
      shaped = unsqueeze(shaped, {shaped.rank()});
    return shaped;
  }
};

Tensor applyFilter(const Tensor &x, int64_t axis, const Filter &filter);

/// In the order of PyTorch's codes. `Rounded` is ONNX's nearest, which rounds
/// before it reflects, so that ties may go the other way.
enum class Blend : uint8_t { Linear, Nearest, Cubic, Rounded };
enum class Outside : uint8_t { Zeros, Border, Reflection };

/// `grid_sampler` on floats, for any number of spatial axes.
Tensor sampleGrid(const Tensor &input, const Tensor &grid, Blend blend,
                  Outside outside, bool alignsCorners);

} // namespace taper::ops
