// The quantised operators of com.microsoft, which ONNX Runtime's quantiser and
// optimiser write.
#include "compiler/Ops/Onnx/Axes.h"
#include "compiler/Ops/Onnx/OperandChecks.h"
#include "compiler/Ops/Onnx/Quantization.h"
#include "compiler/Ops/Onnx/Windows.h"

namespace taper::ops::onnx {

using enum DType;

//===-- Weights in blocks -------------------------------------------------===//

static int getBits(const Node &node) {
  auto bits = node.get<int64_t>("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    unsupported("weights of {0} bits", bits);
  return static_cast<int>(bits);
}

static int64_t getSize(const Node &node, std::string_view name) {
  auto size = node.get<int64_t>(name);
  require(size > 0 && size <= INT32_MAX,
          "'{0}' must be a positive int32, but is {1}", name, size);
  return size;
}

/// Older files flatten what newer ones give as a matrix.
static Tensor asRows(const Tensor &x, int64_t rows, int64_t columns,
                     std::string_view name) {
  require(x.numel() == rows * columns,
          "the {0} must have {1} rows of {2} elements, but have the shape {3}",
          name, rows, columns, x.shape());
  return reshape(x, {rows, columns});
}

static Tensor addBias(const Tensor &product, const optional<Tensor> &bias) {
  if (!bias)
    return product;
  requireFloats(*bias);
  return product + broadcastTo(widen(*bias), product.shape());
}

/// The float32 weights of MatMulNBits, with a row for each output.
static Tensor dequantizeRows(const Node &node, int64_t rows, int64_t depth) {
  int bits = getBits(node);
  int64_t block = getSize(node, "block_size");
  require(block % 8 == 0, "block_size must be a multiple of 8, but is {0}",
          block);
  int64_t blocks = (depth + block - 1) / block;
  require(node[1].dtype() == UInt8, "the weights must be uint8, but are {0}",
          node[1].dtype());
  Tensor bytes = asRows(node[1], rows, blocks * block / 8 * bits, "weights");
  Tensor codes = regroupBits(bytes, 8, bits, depth).to(Float32);

  optional<Tensor> groups = node.find(4);
  auto place = [&](const Tensor &parameter) {
    if (!groups)
      return repeatBlocks(parameter, 1, block, depth);
    require(groups->dtype() == Int32 && groups->rank() == 1 &&
                groups->numel() >= depth,
            "g_idx must be an int32 vector of {0} elements, but is {1} of "
            "shape {2}",
            depth, groups->dtype(), groups->shape());
    Tensor index = slice(*groups, 0, 0, depth).to(Int64);
    return take(parameter, 1,
                guard(index, (index >= 0) & (index < blocks),
                      "group {0} is out of range for {1} blocks", blocks));
  };
  Tensor zero = 1 << (bits - 1);
  if (optional<Tensor> zeros = node.find(3)) {
    if (zeros->dtype() == UInt8) {
      Tensor packed =
          asRows(*zeros, rows, (blocks * bits + 7) / 8, "zero points");
      zero = regroupBits(packed, 8, bits, blocks);
    } else {
      zero = asRows(requireFloats(*zeros), rows, blocks, "zero points");
    }
    zero = place(zero.to(Float32));
  }
  Tensor scales = place(asRows(readScale(node[2]), rows, blocks, "scales"));
  return (codes - zero) * scales;
}

static Tensor matMulNBits(const Node &node) {
  Tensor x = requireFloats(node[0]);
  int64_t rows = getSize(node, "N"), depth = getSize(node, "K");
  // It only permits a coarser input.
  node.ignore({"accuracy_level"});
  if (node.get<bool>("weight_prepacked", false))
    unsupported("weights that are packed for a GPU");
  require(x.rank() > 0 && x.shape().back() == depth,
          "the input's last size must be K = {0}, but its shape is {1}", depth,
          x.shape());
  // Empty weights stand for a projection that is left out.
  if ((node[1].numel() == 0).isTrue()) {
    node.ignore({"bits", "block_size"});
    for (size_t input : {2, 3, 4})
      node.find(input);
    Shape shape = x.shape();
    shape.back() = rows;
    return addBias(full(shape, 0, Float32), node.find(5)).to(x.dtype());
  }
  Tensor weight = dequantizeRows(node, rows, depth);
  Tensor product = call("aten.linear", x.to(Float32), weight);
  return addBias(product, node.find(5)).to(x.dtype());
}

/// Gathers first, so that the table stays quantised.
static Tensor gatherBlockQuantized(const Node &node) {
  Tensor table = node[0], scales = readScale(node[2]);
  optional<Tensor> zeros = node.find(3);
  DType dtype = table.dtype();
  require(dtype == UInt8 || isNarrow(dtype),
          "the data must be uint8 or narrower, but is {0}", dtype);
  require(isInteger(node[1].dtype()),
          "the indices must be integers, but are {0}", node[1].dtype());
  require(!zeros || zeros->dtype() == dtype,
          "the zero points must be {0} like the data", dtype);
  int64_t axis = toAxis(node.get<int64_t>("gather_axis", 0), table.rank());
  int64_t blocked = toAxis(node.get<int64_t>("quantize_axis", 1), table.rank());
  node.ignore({"bits"});
  int bits = dtype == UInt8 ? getBits(node) : 8;
  int64_t last = table.rank() - 1;
  if (bits < 8 && (axis == last || blocked != last))
    unsupported("packed data that is gathered along its last axis, or has "
                "blocks along another");
  auto block = node.get<int64_t>("block_size", 128);
  require(block >= 0, "block_size must not be negative, but is {0}", block);
  if (block == 0)
    block = INT32_MAX;

  Shape shape = table.shape();
  shape[last] = shape[last] * (8 / bits);
  Shape blocks = shape;
  blocks[blocked] = floorDiv(shape[blocked] - 1, block) + 1;
  require(scales.rank() == table.rank() &&
              scales.size(blocked) == blocks[blocked],
          "the scales must have the shape {0}, but have {1}", blocks,
          scales.shape());
  scales = broadcastTo(scales, blocks);
  if (zeros) {
    Shape packed = blocks;
    packed[last] = floorDiv(blocks[last] * bits + 7, 8);
    require(sameShape(zeros->shape(), packed),
            "the zero points must have the shape {0}, but have {1}", packed,
            zeros->shape());
  }

  Size extent = shape[axis];
  require(extent > 0 || node[1].numel() == 0,
          "cannot gather from an empty axis");
  Tensor index = node[1].to(Int64);
  index = select(index < 0, index + extent, index);
  auto read = [&](const Tensor &x, const Tensor &at, const Size &length) {
    Tensor values = decode(fromCodes(take(getCodes(x), axis, at), dtype));
    return (bits < 8 ? regroupBits(values, 8, bits, length) : values)
        .to(Float32);
  };
  Tensor at = axis == blocked ? quotient(index, block) : index;
  auto place = [&](const Tensor &parameter) {
    if (axis == blocked)
      return parameter;
    int64_t moved = blocked < axis ? blocked : blocked + index.rank() - 1;
    return repeatBlocks(parameter, moved, block, shape[blocked]);
  };
  Tensor zero = zeros ? place(read(*zeros, at, blocks[last]))
                      : Tensor(dtype == UInt8 ? 1 << (bits - 1) : 0);
  Tensor steps = read(table, index, shape[last]) - zero;
  Tensor values = steps * place(take(scales, axis, at));
  // An index that is out of range gives zeros.
  Shape aligned = index.shape();
  aligned.resize(values.rank() - axis, 1);
  Tensor isValid = reshape((index >= 0) & (index < extent), aligned);
  return select(isValid, values, 0).to(requireFloats(node[2]).dtype());
}

//===-- Products ----------------------------------------------------------===//

static Tensor dynamicQuantizeMatMul(const Node &node) {
  Tensors a = quantizeDynamically(node[0]);
  Tensor steps = multiplySteps(a[0], a[2], node[1], node.find(3)).to(Float32);
  return addBias(steps * multiplyScales(a[0], a[1], node[1], node[2]),
                 node.find(4));
}

static Tensor matMulIntegerToFloat(const Node &node) {
  Tensor steps = multiplySteps(node[0], node.find(4), node[1], node.find(5));
  Tensor scales = multiplyScales(node[0], node[2], node[1], node[3]);
  return addBias(steps.to(Float32) * scales, node.find(6))
      .to(requireFloats(node[2]).dtype());
}

static Tensor qGemm(const Node &node) {
  auto readMatrix = [&](size_t input, std::string_view transposes) {
    Tensor x = node[input];
    require(x.rank() == 2,
            "the operands must be matrices, but one has the shape {0}",
            x.shape());
    return node.get<bool>(transposes, false) ? swapAxes(x, 0, 1) : x;
  };
  Tensor a = readMatrix(0, "transA"), b = readMatrix(3, "transB");
  Tensor steps = multiplySteps(a, node[2], b, node[5]);
  if (optional<Tensor> bias = node.find(6)) {
    require(bias->dtype() == Int32, "the bias must be int32, but is {0}",
            bias->dtype());
    steps = steps + broadcastTo(*bias, steps.shape());
  }
  Tensor scale = readScale(node[1]) * node.get<double>("alpha", 1);
  Tensor ratios = multiplyScales(a, scale, b, node[4]);
  if (!node.find(7) && !node.find(8))
    return steps.to(Float32) * ratios;
  ratios = ratios / lone(readScale(node[7]));
  return storeSteps(steps.to(Float32) * ratios, node[8]);
}

//===-- Operators with a scale and a zero point for each tensor -----------===//

namespace {

/// The scale and the optional zero point at two neighbouring inputs.
struct Grid {
  Grid(const Node &node, size_t first, DType dtype)
      : scale(lone(readScale(node[first]))),
        zero(lone(node.find(first + 1).value_or(Tensor(0).to(dtype)))) {
    require((dtype == Int8 || dtype == UInt8) && zero.dtype() == dtype,
            "a tensor and its zero point must both be int8 or uint8, but are "
            "{0} and {1}",
            dtype, zero.dtype());
  }

  Tensor dequantize(const Tensor &x) const {
    return readSteps(x, zero).to(Float32) * scale;
  }
  Tensor quantize(const Tensor &x) const { return storeSteps(x / scale, zero); }

  Tensor scale, zero;
};

} // namespace

/// The input at `first`, which its scale and zero point follow.
static Tensor dequantizeInput(const Node &node, size_t first) {
  return Grid(node, first + 1, node[first].dtype()).dequantize(node[first]);
}

static Tensor
applyUnary(const Node &node,
           const std::function<Tensor(const Tensor &)> &function) {
  Tensor y = function(dequantizeInput(node, 0));
  return Grid(node, 3, node[0].dtype()).quantize(y);
}

// ONNX Runtime's sum and product add the zero point before they round.
static Tensor qLinearAdd(const Node &node) {
  DType dtype = requireOneDType({node[0], node[3]});
  Grid a(node, 1, dtype), b(node, 4, dtype), c(node, 6, dtype);
  Tensor aRatio = a.scale / c.scale, bRatio = b.scale / c.scale;
  Tensor fixed = c.zero - (aRatio * a.zero + bRatio * b.zero);
  Tensor level = node[3].to(Float32) * bRatio + fixed;
  return storeSteps(node[0].to(Float32) * aRatio + level, 0, dtype);
}

static Tensor qLinearMul(const Node &node) {
  DType dtype = requireOneDType({node[0], node[3]});
  Grid a(node, 1, dtype), b(node, 4, dtype), c(node, 6, dtype);
  Tensor steps = readSteps(node[0], a.zero) * readSteps(node[3], b.zero);
  Tensor ratio = a.scale * b.scale / c.scale;
  return storeSteps(steps.to(Float32) * ratio + c.zero, 0, dtype);
}

static Tensor qLinearSoftmax(const Node &node) {
  return applyUnary(node, [&](const Tensor &x) {
    int64_t axis = toAxis(node.get<int64_t>("axis", -1), x.rank());
    Tensor rows =
        node.get<int64_t>("opset") < 13 ? flatten(x, axis, x.rank()) : x;
    return reshape(call("aten.softmax.int", rows, axis), x.shape());
  });
}

static Tensor qLinearConcat(const Node &node) {
  Tensors parts;
  for (size_t first = 2; first < std::max<size_t>(node.numInputs(), 3);
       first += 3)
    parts.push_back(dequantizeInput(node, first));
  int64_t axis = toAxis(node.get<int64_t>("axis"), parts.front().rank());
  return Grid(node, 0, node[1].dtype()).quantize(call("aten.cat", parts, axis));
}

static Tensor qLinearWhere(const Node &node) {
  require(node[0].isBool(), "the condition must be bool, but is {0}",
          node[0].dtype());
  Tensor x = dequantizeInput(node, 1), y = dequantizeInput(node, 4);
  return Grid(node, 7, node[1].dtype()).quantize(select(node[0], x, y));
}

/// Runs `pool` on the input, with its channels after the batch.
static Tensor poolChannels(const Node &node,
                           const std::function<Tensor(const Tensor &)> &pool) {
  Tensor x = node[0];
  require(x.rank() >= 3,
          "the input must have a batch, channels and a spatial axis, but has "
          "the shape {0}",
          x.shape());
  int64_t channels = node.get<bool>("channels_last", false) ? x.rank() - 1 : 1;
  return moveAxis(pool(moveAxis(x, channels, 1)), 1, channels);
}

static Tensor qLinearGlobalAveragePool(const Node &node) {
  return poolChannels(node, [&](const Tensor &x) {
    Grid from(node, 1, x.dtype()), to(node, 3, x.dtype());
    Ints axes = x.allAxes();
    axes.erase(axes.begin(), axes.begin() + 2);
    Tensor total = sum(readSteps(x, from.zero), axes, kKeepAxes).to(Float32);
    Tensor ratio = from.scale / (to.scale * countAlong(x, axes));
    return storeSteps(total * ratio, to.zero);
  });
}

static Tensor qLinearAveragePool(const Node &node) {
  return poolChannels(node, [&](const Tensor &x) {
    Grid from(node, 1, x.dtype()), to(node, 3, x.dtype());
    Tensor average = averageAs(node, from.dequantize(x));
    return storeSteps(average / to.scale + to.zero, 0, x.dtype());
  });
}

void addQuantizedLayers(Table &ops) {
  auto define = [&](const std::string &name,
                    Tensor (*definition)(const Node &)) {
    ops.define("com.microsoft." + name, definition);
  };
  define("MatMulNBits", matMulNBits);
  define("GatherBlockQuantized", gatherBlockQuantized);
  define("DynamicQuantizeMatMul", dynamicQuantizeMatMul);
  define("MatMulIntegerToFloat", matMulIntegerToFloat);
  define("QGemm", qGemm);
  define("QLinearAdd", qLinearAdd);
  define("QLinearMul", qLinearMul);
  define("QLinearSigmoid", [](const Node &node) {
    return applyUnary(node,
                      [](const Tensor &x) { return call("aten.sigmoid", x); });
  });
  define("QLinearLeakyRelu", [](const Node &node) {
    return applyUnary(node, [&](const Tensor &x) {
      return call("aten.leaky_relu", x, node.get<double>("alpha", 0.01));
    });
  });
  define("QLinearSoftmax", qLinearSoftmax);
  define("QLinearConcat", qLinearConcat);
  define("QLinearWhere", qLinearWhere);
  define("QLinearGlobalAveragePool", qLinearGlobalAveragePool);
  define("QLinearAveragePool", qLinearAveragePool);
}

} // namespace taper::ops::onnx
