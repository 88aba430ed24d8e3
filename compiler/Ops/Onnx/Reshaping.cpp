// Operators that rearrange or repeat all of a tensor's elements.
#include "compiler/Ops/Onnx/Axes.h"

#include <algorithm>

namespace taper::ops::onnx {

//===-- Reshape -----------------------------------------------------------===//

/// The size that completes `others` to the elements of `shape`. Sizes that both
/// have cancel first, so that the rest is found even if one of them is 0.
static Size inferSize(Shape shape, const Shape &others) {
  Size divisor = 1;
  for (const Size &size : others) {
    auto same = std::ranges::find_if(
        shape, [&](const Size &each) { return each.equals(size); });
    if (same == shape.end())
      divisor *= size;
    else
      shape.erase(same);
  }
  Size count = product(shape), quotient = floorDiv(count, divisor);
  if (divisor.equals(0) || !(quotient * divisor).equals(count))
    require(divisor > 0 && quotient * divisor == count,
            "no single size for the -1 gives {0} elements with the other {1}",
            count, divisor);
  return quotient;
}

/// Replaces each 0 by the size that `x` has there.
static void copyZeros(const Tensor &x, Shape &sizes) {
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    Size &size = sizes[axis];
    if (axis >= x.rank()) {
      require(size != 0 || (!size.isConstant() && x.numel() == 0),
              "the 0 at place {0} copies a size, but the input's shape is {1}",
              axis, x.shape());
    } else if (size.isConstant() || !isMadeOfSizes(size)) {
      size = select(size == 0, x.size(axis), size);
    } else if (!size.equals(x.size(axis))) {
      // Choosing at run time would hide which sizes are equal. If the size is
      // 0, it comes from an empty tensor, and stands for itself.
      require(size != 0 || x.size(axis) == 0,
              "the size at place {0} is computed to be 0, which would copy the "
              "{1} of the shape {2}; set allowzero to keep it",
              axis, x.size(axis), x.shape());
    }
  }
}

static Tensor reshapeTo(const Node &node) {
  Tensor x = node[0];
  optional<Shape> given = findSizes(node, "shape", 1);
  require(given.has_value(), "the shape is missing");
  Shape sizes = *given;
  if (!node.get<bool>("allowzero", false))
    copyZeros(x, sizes);

  std::vector<Scalar> isOpen;
  Shape others;
  Size openCount;
  for (const Size &size : sizes) {
    isOpen.push_back(size.isConstant() || !isMadeOfSizes(size) ? size == -1
                                                               : false);
    openCount += isOpen.back().toInt();
    if (!isOpen.back().isTrue())
      others.push_back(select(isOpen.back(), Size(1), size));
  }
  require(openCount <= 1, "only one size may be -1, but the shape is {0}",
          *given);
  if (openCount.equals(0))
    return reshape(x, sizes);
  Size inferred = openCount.isConstant() ? inferSize(x.shape(), others)
                                         : floorDiv(x.numel(), product(others));
  for (size_t i = 0; i < sizes.size(); ++i)
    sizes[i] = select(isOpen[i], inferred, sizes[i]);
  return reshape(x, sizes);
}

//===-- Axes --------------------------------------------------------------===//

static Tensor flattenToMatrix(const Node &node) {
  Tensor x = node[0];
  int64_t dim = node.get<int64_t>("axis", 1);
  auto middle =
      x.shape().begin() + (dim == x.rank() ? dim : toAxis(dim, x.rank()));
  return reshape(x, {product(Shape(x.shape().begin(), middle)),
                     product(Shape(middle, x.shape().end()))});
}

static Tensor squeezeAxes(const Node &node) {
  Tensor x = node[0];
  optional<Ints> axes = findAxes(node, 1);
  // ONNX Runtime takes an empty list for none.
  if (!axes || axes->empty()) {
    axes.emplace();
    for (int64_t axis : x.allAxes())
      if ((x.size(axis) == 1).specialize<bool>())
        axes->push_back(axis);
  }
  return call("prims.squeeze", x, toAxes(*axes, x.rank()));
}

static Tensor unsqueezeAxes(const Node &node) {
  Tensor x = node[0];
  optional<Ints> dims = findAxes(node, 1);
  require(dims.has_value(), "the axes are missing");
  Ints axes = toAxes(*dims, x.rank() + std::ssize(*dims));
  std::ranges::sort(axes);
  return unsqueeze(x, axes);
}

static Tensor transpose(const Node &node) {
  optional<Ints> order = node.find<Ints>("perm");
  return order ? call("aten.permute", node[0], *order)
               : call("aten.numpy_T", node[0]);
}

//===-- Repetition --------------------------------------------------------===//

static Tensor expand(const Node &node) {
  Tensor x = node[0];
  Shape sizes = getSizes(node[1]);
  for (const Size &size : sizes)
    require(size >= 0, "the shape {0} has a negative size", sizes);
  return broadcastTo(x, broadcastShapes(x.shape(), sizes));
}

static Tensor tile(const Node &node) {
  Tensor x = node[0];
  Shape counts = getSizes(node[1]);
  require(std::ssize(counts) == x.rank(),
          "the repeats {0} must have a count for each axis of the shape {1}",
          counts, x.shape());
  return call("aten.repeat", x, counts);
}

//===-- Blocks of pixels --------------------------------------------------===//

static int64_t getBlockSize(const Node &node) {
  require(node[0].rank() == 4, "the input must have rank 4, but is {0}",
          node[0].shape());
  int64_t size = node.get<int64_t>("blocksize");
  require(size > 0 && size <= INT32_MAX,
          "the block size must be from 1 to {0}, but is {1}", INT32_MAX, size);
  return size;
}

/// Whether the place in a block varies more slowly than the channel. PyTorch
/// has only the other order.
static bool isDepthFirst(const Node &node) {
  std::string mode = node.get<std::string>("mode", "DCR");
  require(mode == "DCR" || mode == "CRD",
          "the mode must be DCR or CRD, not '{0}'", mode);
  return mode == "DCR";
}

static Tensor depthToSpace(const Node &node) {
  Tensor x = node[0];
  int64_t size = getBlockSize(node);
  if (!isDepthFirst(node))
    return call("aten.pixel_shuffle", x, size);
  require(mod(x.size(1), size * size) == 0,
          "{0} channels do not fill blocks of {1} by {1}", x.size(1), size);
  Tensor blocks =
      unflatten(x, 1, {size, size, floorDiv(x.size(1), size * size)});
  return reshape(
      permute(blocks, {0, 3, 4, 1, 5, 2}),
      {x.size(0), blocks.size(3), x.size(2) * size, x.size(3) * size});
}

static Tensor spaceToDepth(const Node &node) {
  Tensor x = node[0];
  int64_t size = getBlockSize(node);
  if (!isDepthFirst(node))
    return call("aten.pixel_unshuffle", x, size);
  require(mod(x.size(2), size) == 0 && mod(x.size(3), size) == 0,
          "the shape {0} does not split into blocks of {1} by {1}", x.shape(),
          size);
  Tensor blocks = reshape(x, {x.size(0), x.size(1), floorDiv(x.size(2), size),
                              size, floorDiv(x.size(3), size), size});
  return flatten(permute(blocks, {0, 3, 5, 1, 2, 4}), 1, 4);
}

void addReshaping(Table &ops) {
  ops.define("Reshape", reshapeTo);
  ops.define("Flatten", flattenToMatrix);
  ops.define("Squeeze", squeezeAxes);
  ops.define("Unsqueeze", unsqueezeAxes);
  ops.define("Transpose", transpose);
  ops.define("Expand", expand);
  ops.define("Tile", tile);
  ops.define("DepthToSpace", depthToSpace);
  ops.define("SpaceToDepth", spaceToDepth);
}

} // namespace taper::ops::onnx
