#include "compiler/Ops/Onnx/Quantization.h"
#include "compiler/Ops/Onnx/Axes.h"

#include "compiler/Ops/Onnx/OperandChecks.h"
#include "compiler/Ops/Onnx/Windows.h"

namespace taper::ops::onnx {

using enum DType;

//===-- Parameters --------------------------------------------------------===//

Tensor lone(const Tensor &parameter) {
  require(parameter.numel() == 1,
          "a scale or zero point must have one element, but has the shape {0}",
          parameter.shape());
  return reshape(parameter, {});
}

static bool isLone(const Tensor &parameter) {
  return (parameter.numel() == 1).isTrue();
}

Tensor perAxis(const Tensor &parameter, const Tensor &x, int64_t dim) {
  if (isLone(parameter))
    return lone(parameter);
  int64_t axis = toAxis(dim, x.rank());
  require(parameter.rank() == 1 &&
              (parameter.numel() == x.size(axis) || parameter.numel() == 1),
          "a scale or zero point must have one element, or be a vector with "
          "one for each of {0} places along axis {1}, but has the shape {2}",
          x.size(axis), axis, parameter.shape());
  return alongAxis(broadcastTo(parameter, {x.size(axis)}), axis, x.rank());
}

Tensor repeatBlocks(const Tensor &parameter, int64_t axis, int64_t block,
                    const Size &extent) {
  Size count = parameter.size(axis);
  require(count == floorDiv(extent - 1, block) + 1,
          "{0} elements in blocks of {1} need a scale and a zero point for "
          "each block, but one has {2} along axis {3}",
          extent, block, count, axis);
  if (!(mod(extent, block) == 0).isTrue())
    return take(parameter, axis, quotient(iota(extent), block));
  Tensor blocks = unsqueeze(parameter, {axis + 1});
  Shape shape = blocks.shape(), joined = parameter.shape();
  shape[axis + 1] = block;
  joined[axis] = extent;
  return reshape(broadcastTo(blocks, shape), joined);
}

/// Shapes the parameters of QuantizeLinear and DequantizeLinear.
static auto getPlacer(const Node &node, const Tensor &x) {
  auto dim = node.get<int64_t>("axis", 1);
  auto block = node.get<int64_t>("block_size", 0);
  require(block >= 0, "block_size must not be negative, but is {0}", block);
  return [=](const Tensor &parameter) {
    if (block == 0 || isLone(parameter))
      return perAxis(parameter, x, dim);
    int64_t axis = toAxis(dim, x.rank());
    Shape shape = x.shape();
    if (parameter.rank() == x.rank())
      shape[axis] = parameter.size(axis);
    require(sameShape(parameter.shape(), shape),
            "a blocked scale or zero point must have the input's shape {0} off "
            "axis {1}, but has the shape {2}",
            x.shape(), axis, parameter.shape());
    return repeatBlocks(refine(parameter, shape), axis, block, x.size(axis));
  };
}

Tensor readScale(const Tensor &scale) {
  Tensor values = decode(scale);
  require(values.isFloat() || values.dtype() == Int32,
          "a scale must hold floats, but is {0}", scale.dtype());
  return values.to(Float32);
}

//===-- Steps -------------------------------------------------------------===//

static void requireStorage(DType dtype) {
  require((isNarrow(dtype) && dtype != narrow::kFloat8E8M0) ||
              (isInteger(dtype) && getBitWidth(dtype) <= 16),
          "{0} is no type for quantised values", dtype);
}

Tensor readSteps(const Tensor &x, const optional<Tensor> &zero,
                 const std::function<Tensor(const Tensor &)> &place) {
  if (x.dtype() != Int32)
    requireStorage(x.dtype());
  DType wide = isNarrowFloat(x.dtype()) ? Float32 : Int32;
  Tensor steps = decode(x).to(wide);
  if (!zero)
    return steps;
  require(zero->dtype() == x.dtype(),
          "the zero point must be {0} like its tensor, but is {1}", x.dtype(),
          zero->dtype());
  Tensor offset = place(decode(*zero).to(wide));
  return steps - broadcastTo(offset, steps.shape());
}

Tensor storeSteps(const Tensor &steps, const Tensor &zero, DType dtype,
                  bool saturates) {
  requireStorage(dtype);
  Tensor offset = zero.to(Float32);
  // Adding 0 would lose the sign of -0.
  if (isNarrowFloat(dtype))
    return encode(select(offset == 0, steps, steps + offset), dtype,
                  {.saturates = saturates});
  auto [least, most] = getIntegerLimits(dtype);
  Tensor level = round(steps) + offset;
  return encode(select(level > least, minimum(level, most), least), dtype);
}

Tensor storeSteps(const Tensor &steps, const Tensor &zero) {
  return storeSteps(steps, lone(decode(zero)), zero.dtype());
}

/// An attribute that names a type, or is 0.
static optional<DType> findDType(const Node &node, std::string_view name) {
  auto code = node.get<int64_t>(name, 0);
  return code ? optional(getAnyDType(code)) : std::nullopt;
}

static Tensor quantizeLinear(const Node &node) {
  Tensor x = decode(node[0]);
  require(node[0].isFloat() || x.dtype() == Int32,
          "the input must hold floats or int32, but is {0}", node[0].dtype());
  auto place = getPlacer(node, x);
  optional<Tensor> zero = node.find(2);
  DType dtype =
      findDType(node, "output_dtype").value_or(zero ? zero->dtype() : UInt8);
  if (zero)
    require(zero->dtype() == dtype,
            "the zero point must be {0} like output_dtype, but is {1}", dtype,
            zero->dtype());
  // ONNX's default is the scale's dtype, but ONNX Runtime widens the halves.
  DType precision = findDType(node, "precision").value_or(Float32);
  require(isFloat(precision), "the precision must be a float, but is {0}",
          precision);
  Tensor scale = place(readScale(node[1]).to(precision));
  Tensor steps = (widen(x.to(precision)) / widen(scale)).to(precision);
  return storeSteps(widen(steps), zero ? place(decode(*zero)) : Tensor(0),
                    dtype, node.get<bool>("saturate", true));
}

static Tensor dequantizeLinear(const Node &node) {
  Tensor x = node[0];
  auto place = getPlacer(node, x);
  DType dtype = findDType(node, "output_dtype").value_or(node[1].dtype());
  require(isFloat(dtype), "the result must hold floats, but would be {0}",
          dtype);
  Tensor steps = readSteps(x, node.find(2), place).to(Float32);
  return (steps * place(readScale(node[1]))).to(dtype);
}

Tensors quantizeDynamically(const Tensor &x) {
  require(x.dtype() == Float32, "the input must be float32, but is {0}",
          x.dtype());
  Tensor least = minimum(amin(x, x.allAxes()), 0);
  Tensor most = maximum(amax(x, x.allAxes()), 0);
  Tensor scale = select(least == most, 1, (most - least) / 255);
  Tensor zero = storeSteps(-least / scale, 0, UInt8);
  return {storeSteps(x / scale, zero), scale, zero};
}

//===-- Products ----------------------------------------------------------===//

/// `summed` is the operand's axis that the product sums over, from the end.
static Tensor perLine(const Tensor &parameter, const Tensor &operand,
                      int64_t summed) {
  if (isLone(parameter) || operand.rank() < 2)
    return lone(parameter);
  if (parameter.rank() == 1)
    return perAxis(parameter, operand, -3 - summed);
  Shape shape = operand.shape();
  shape[operand.axis(summed)] = 1;
  require(parameter.size(summed) == 1,
          "a scale or zero point must broadcast to the shape {0}, but has the "
          "shape {1}",
          shape, parameter.shape());
  return broadcastTo(parameter, shape);
}

Tensor multiplySteps(const Tensor &a, const optional<Tensor> &aZero,
                     const Tensor &b, const optional<Tensor> &bZero) {
  require(getBitWidth(a.dtype()) == 8 && getBitWidth(b.dtype()) == 8,
          "the operands must have 8 bits, but are {0} and {1}", a.dtype(),
          b.dtype());
  Tensor left =
      readSteps(a, aZero, [&](const Tensor &x) { return perLine(x, a, -1); });
  Tensor right =
      readSteps(b, bZero, [&](const Tensor &x) { return perLine(x, b, -2); });
  DType dtype = promoteTypes(left.dtype(), right.dtype());
  return call("aten.matmul", left.to(dtype), right.to(dtype));
}

Tensor multiplyScales(const Tensor &a, const Tensor &aScale, const Tensor &b,
                      const Tensor &bScale) {
  Tensor rows = perLine(readScale(aScale), a, -1);
  Tensor scales = rows * perLine(readScale(bScale), b, -2);
  // A vector's axis is missing from the product.
  if (scales.rank() == 0 || (a.rank() > 1 && b.rank() > 1))
    return scales;
  return squeeze(scales, {scales.axis(a.rank() > 1 ? -1 : -2)});
}

static Tensor matMulInteger(const Node &node) {
  require(isInteger(node[0].dtype()) && isInteger(node[1].dtype()),
          "the operands must be integers, but are {0} and {1}", node[0].dtype(),
          node[1].dtype());
  return multiplySteps(node[0], node.find(2), node[1], node.find(3));
}

static Tensor qLinearMatMul(const Node &node) {
  Tensor steps = multiplySteps(node[0], node[2], node[3], node[5]);
  Tensor scales = multiplyScales(node[0], node[1], node[3], node[4]);
  Tensor ratios = scales / lone(readScale(node[6]));
  return storeSteps(steps.to(Float32) * ratios, node[7]);
}

/// The padding stands for the zero point, which is 0 steps.
static Tensor convolveSteps(const Node &node, const Tensor &x,
                            const optional<Tensor> &xZero, const Tensor &weight,
                            const optional<Tensor> &weightZero,
                            const optional<Tensor> &bias = std::nullopt) {
  for (DType dtype : {x.dtype(), weight.dtype()})
    require(dtype == Int8 || dtype == UInt8,
            "the operands must be int8 or uint8, but one is {0}", dtype);
  Tensor steps = readSteps(x, xZero);
  Tensor filter = readSteps(weight, weightZero, [&](const Tensor &zero) {
    return perAxis(zero, weight, 0);
  });
  return convolveAs(node, steps, filter, bias);
}

static Tensor qLinearConv(const Node &node) {
  Tensor steps =
      convolveSteps(node, node[0], node[2], node[3], node[5], node.find(8));
  Tensor scale = lone(readScale(node[1]));
  Tensor scales = scale * perAxis(readScale(node[4]), steps, 1);
  Tensor ratios = scales / lone(readScale(node[6]));
  return storeSteps(steps.to(Float32) * ratios, node[7]);
}

void addQuantization(Table &ops) {
  for (std::string domain : {"", "com.microsoft."}) {
    ops.define(domain + "QuantizeLinear", quantizeLinear);
    ops.define(domain + "DequantizeLinear", dequantizeLinear);
  }
  ops.define("DynamicQuantizeLinear",
             [](const Node &node) { return quantizeDynamically(node[0]); });
  ops.define("MatMulInteger", matMulInteger);
  ops.define("QLinearMatMul", qLinearMatMul);
  ops.define("ConvInteger", [](const Node &node) {
    return convolveSteps(node, node[0], node.find(2), node[1], node.find(3));
  });
  ops.define("QLinearConv", qLinearConv);
}

} // namespace taper::ops::onnx
