// The `prims` operators that PyTorch's reference decompositions are written in.
// They neither promote nor broadcast, so ATen's operators serve for most.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Control.h"

#include <algorithm>
#include <array>

namespace taper::ops {
namespace {

/// A string as a template's argument, since a definition captures nothing.
template <size_t N>
struct Name {
  constexpr Name(const char (&literal)[N]) {
    std::copy_n(literal, N, text.begin());
  }
  std::string after(const char *prefix) const {
    return std::string(prefix) + text.data();
  }
  std::array<char, N> text{};
};

} // namespace

template <Name Overload>
static Tensor applyUnary(Tensor x) {
  return call(Overload.after("aten."), x);
}

template <Name... Names>
static void addUnary(OpTable &ops) {
  (ops.define(Names.after("prims."), applyUnary<Names>), ...);
  // ATen's operator refuses those that it must.
  (ops.acceptComplex(Names.after("prims.")), ...);
}

template <Name Overload>
static Tensor applyBinary(Tensor a, Tensor b) {
  return call(Overload.after("aten."), a, b);
}

/// `prims.add` is `aten.add.Tensor`.
template <Name... Overloads>
static void addBinary(OpTable &ops) {
  auto primOf = [](const std::string &name) {
    return name.substr(0, name.find('.', name.find('.') + 1));
  };
  (ops.define(primOf(Overloads.after("prims.")), applyBinary<Overloads>), ...);
  (ops.acceptComplex(primOf(Overloads.after("prims."))), ...);
}

/// C's division: integers round towards zero.
static Tensor divide(Tensor a, Tensor b) {
  DType dtype = resultType({a, b});
  if (isFloat(dtype) || isComplex(dtype))
    return call("aten.div.Tensor", a, b);
  return call("aten.div.Tensor_mode", a, b, std::string("trunc"));
}

/// Axis i of `x` becomes `axes[i]` of the result.
static Tensor broadcastInDim(Tensor x, Shape shape, Ints axes) {
  require(std::ssize(axes) == x.rank(),
          "a tensor of shape {0} needs one axis for each of its own, not {1}",
          x.shape(), axes);
  Shape aligned(shape.size(), 1);
  for (int64_t axis : x.allAxes()) {
    require(axes[axis] > (axis == 0 ? -1 : axes[axis - 1]) &&
                axes[axis] < std::ssize(shape),
            "the axes {0} must increase within the shape {1}", axes, shape);
    aligned[axes[axis]] = x.size(axis);
  }
  return broadcastTo(reshape(x, aligned), shape);
}

/// Unlike ATen, an empty list of axes reduces nothing.
template <Name Overload>
static Tensor extreme(Tensor x, optional<Ints> dims, optional<DType> dtype) {
  if (dtype)
    x = x.to(*dtype);
  if (dims && dims->empty())
    return x;
  return call(Overload.after("aten."), x, dims.value_or(Ints()));
}

void addPrims(OpTable &ops) {
  addUnary<"abs", "acos", "acosh", "asin", "asinh", "atan", "atanh",
           "bitwise_not", "ceil", "cos", "cosh", "erf", "erfc", "exp", "exp2",
           "expm1", "floor", "isfinite", "log", "log10", "log1p", "log2", "neg",
           "reciprocal", "round", "rsqrt", "sign", "signbit", "sin", "sinh",
           "tan", "tanh", "trunc">(ops);
  addBinary<"add.Tensor", "atan2", "bitwise_and.Tensor", "bitwise_or.Tensor",
            "bitwise_xor.Tensor", "eq.Tensor", "fmax", "fmin", "fmod.Tensor",
            "ge.Tensor", "gt.Tensor", "hypot", "le.Tensor", "lt.Tensor",
            "maximum", "minimum", "mul.Tensor", "ne.Tensor",
            "pow.Tensor_Tensor", "remainder.Tensor", "sub.Tensor">(ops);
  ops.define("prims.div", divide);
  ops.define("prims.shift_left", applyBinary<"bitwise_left_shift.Tensor">);
  ops.define("prims.shift_right_arithmetic",
             applyBinary<"bitwise_right_shift.Tensor">);
  ops.define("prims.where", [](Tensor holds, Tensor a, Tensor b) {
    return call("aten.where.self", holds, a, b);
  });
  ops.define("prims.amax", extreme<"amax">);
  ops.define("prims.amin", extreme<"amin">);

  ops.define("prims.broadcast_in_dim", broadcastInDim);
  ops.define("prims.cat", [](Tensors parts, int64_t dim) {
    return call("aten.cat", parts, dim);
  });
  ops.define("prims.reshape",
             [](Tensor x, Shape shape) { return reshape(x, shape); });
  ops.define("prims.rev",
             [](Tensor x, Ints dims) { return reverse(x, x.axes(dims)); });
  ops.define("prims.transpose", [](Tensor x, Ints order) {
    return call("aten.permute", x, order);
  });
  ops.define("prims.collapse_view", [](Tensor x, int64_t first, int64_t last) {
    return call("prims.collapse", x, first, last);
  });
  for (auto name : {"prims.clone", "prims.device_put"})
    ops.define(name, [](Tensor x) { return x; });
  ops.define("prims.fill", [](Tensor x, Scalar value) {
    return full(x.shape(), value, x.dtype());
  });
  ops.define("prims.item", item);
  for (std::string name : {"div", "where", "broadcast_in_dim", "cat", "reshape",
                           "rev", "transpose", "clone", "device_put"})
    ops.acceptComplex("prims." + name);
}

} // namespace taper::ops
