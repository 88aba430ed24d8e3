// Operators that rearrange or repeat all of a tensor's elements.
#include "compiler/Ops/Aten/Families.h"

#include <algorithm>

namespace taper::ops {

/// Replaces a -1 in `sizes` by what makes their product `count`.
static Shape inferSizes(const Shape &sizes, const Size &count) {
  auto isOpen = [](const Size &size) { return size.equals(-1); };
  Shape result = sizes;
  auto open = std::ranges::find_if(result, isOpen);
  if (open == result.end())
    return result;
  require(std::ranges::count_if(sizes, isOpen) == 1,
          "only one size may be -1, but the shape is {0}", sizes);
  *open = 1;
  Size known = product(result);
  *open = floorDiv(count, known);
  require(known > 0 && *open * known == count,
          "no single size for the -1 in {0} gives {1} elements", sizes, count);
  return result;
}

static Tensor view(Tensor x, Shape sizes) {
  return reshape(x, inferSizes(sizes, x.numel()));
}

static Tensor flattenDims(Tensor x, int64_t first, int64_t last) {
  require(x.axis(first) <= x.axis(last),
          "the first dim, {0}, must not come after the last, {1}", first, last);
  return flatten(x, x.axis(first), std::min(x.axis(last) + 1, x.rank()));
}

static Tensor unflattenDim(Tensor x, int64_t dim, Shape sizes) {
  sizes = inferSizes(sizes, x.size(dim));
  require(!sizes.empty() && product(sizes) == x.size(dim),
          "the sizes {0} do not multiply to {1}, the size of dim {2}", sizes,
          x.size(dim), dim);
  return unflatten(x, x.axis(dim), sizes);
}

static Tensor squeezeDims(Tensor x, Ints dims) {
  Ints axes;
  for (int64_t axis : x.axes(dims)) {
    if (x.size(axis).equals(1))
      axes.push_back(axis);
    else
      require(x.size(axis) != 1,
              "dim {0} has size 1, but the program was compiled to keep it",
              axis);
  }
  return squeeze(x, axes);
}

/// The axis that `dim` names once `x` has another.
static int64_t getNewAxis(const Tensor &x, int64_t dim) {
  require(dim >= -x.rank() - 1 && dim <= x.rank(),
          "dim {0} is out of range; it must be from {1} to {2}", dim,
          -x.rank() - 1, x.rank());
  return dim < 0 ? dim + x.rank() + 1 : dim;
}

static Tensor expand(Tensor x, Shape sizes) {
  int64_t added = static_cast<int64_t>(sizes.size()) - x.rank();
  for (int64_t axis = 0; axis < x.rank() && added >= 0; ++axis)
    if (sizes[added + axis].equals(-1))
      sizes[added + axis] = x.size(axis);
  return broadcastTo(x, sizes);
}

static Tensors broadcastTensors(Tensors tensors) {
  Shape shape;
  for (const Tensor &x : tensors)
    shape = broadcastShapes(shape, x.shape());
  for (Tensor &x : tensors)
    x = broadcastTo(x, shape);
  return tensors;
}

static Tensors meshgrid(Tensors vectors, std::string indexing) {
  require(indexing == "ij" || indexing == "xy",
          "the indexing must be 'ij' or 'xy', not '{0}'", indexing);
  require(!vectors.empty(), "the list must have a tensor");
  auto rank = static_cast<int64_t>(vectors.size());
  bool swaps = indexing == "xy" && rank > 1;
  for (int64_t i = 0; i < rank; ++i) {
    require(vectors[i].rank() <= 1,
            "the tensors must have at most 1 dim, but one has the shape {0}",
            vectors[i].shape());
    require(vectors[i].dtype() == vectors[0].dtype(),
            "the tensors must have one dtype, but are {0} and {1}",
            vectors[0].dtype(), vectors[i].dtype());
    vectors[i] = alongAxis(view(vectors[i], {vectors[i].numel()}),
                           swaps && i < 2 ? 1 - i : i, rank);
  }
  return broadcastTensors(vectors);
}

//===-- Permutations ------------------------------------------------------===//

static Tensor permuteDims(Tensor x, Ints dims) {
  require(dims.size() == x.rank() && x.axes(dims).size() == x.rank(),
          "{0} must name each dim of the shape {1}", dims, x.shape());
  for (int64_t &dim : dims)
    dim = x.axis(dim);
  return permute(x, dims);
}

static Tensor transpose(Tensor x, int64_t first, int64_t second) {
  return swapAxes(x, x.axis(first), x.axis(second));
}

static Tensor transposeMatrix(Tensor x) {
  require(x.rank() <= 2, "the input must have at most 2 dims, but is {0}",
          x.shape());
  return transpose(x, 0, -1);
}

static Tensor moveDims(Tensor x, Ints from, Ints to) {
  require(from.size() == to.size() && x.axes(from).size() == x.axes(to).size(),
          "the dims {0} and {1} must be equally many", from, to);
  if (x.rank() == 0)
    return x;
  Ints order(x.rank(), -1), rest = x.allAxes();
  for (size_t i = 0; i < from.size(); ++i)
    std::erase(rest, order[x.axis(to[i])] = x.axis(from[i]));
  for (int64_t axis : rest)
    *std::ranges::find(order, -1) = axis;
  return permute(x, order);
}

template <int Axis>
static Tensor flipAxis(Tensor x) {
  require(x.rank() > Axis, "the shape {0} has no dim {1} to flip", x.shape(),
          Axis);
  return reverse(x, {Axis});
}

static Tensor rot90(Tensor x, int64_t turns, Ints dims) {
  require(dims.size() == 2 && x.axes(dims).size() == 2,
          "{0} must name 2 dims of the shape {1}", dims, x.shape());
  int64_t first = x.axis(dims[0]), second = x.axis(dims[1]);
  if (turns % 2 == 0)
    return turns % 4 == 0 ? x : reverse(x, x.axes(dims));
  return swapAxes(reverse(x, {(turns & 3) == 1 ? second : first}), first,
                  second);
}

/// Views the last three axes as `split`, permutes those by `order` and views
/// them as `joined`.
static Tensor shuffle(const Tensor &x, const Shape &split, const Ints &order,
                      const Shape &joined) {
  int64_t batch = x.rank() - 3;
  auto withBatch = [&](Shape sizes) {
    sizes.insert(sizes.begin(), x.shape().begin(), x.shape().begin() + batch);
    return sizes;
  };
  Ints axes = x.allAxes();
  axes.resize(batch);
  for (int64_t axis : order)
    axes.push_back(batch + axis);
  return reshape(permute(reshape(x, withBatch(split)), axes),
                 withBatch(joined));
}

static Size divideEvenly(const Size &size, const Size &parts) {
  require(parts > 0 && mod(size, parts) == 0,
          "a size of {0} does not split into {1} equal parts", size, parts);
  return floorDiv(size, parts);
}

static Tensor pixelShuffle(Tensor x, Size n) {
  require(n > 0, "the factor must be positive, but is {0}", n);
  Size c = divideEvenly(x.size(-3), n * n), h = x.size(-2), w = x.size(-1);
  return shuffle(x, {c, n, n, h, w}, {0, 3, 1, 4, 2}, {c, h * n, w * n});
}

static Tensor pixelUnshuffle(Tensor x, Size n) {
  Size c = x.size(-3);
  Size h = divideEvenly(x.size(-2), n), w = divideEvenly(x.size(-1), n);
  return shuffle(x, {c, h, n, w, n}, {0, 2, 4, 1, 3}, {c * n * n, h, w});
}

static Tensor channelShuffle(Tensor x, Size groups) {
  require(x.rank() > 2, "the input must have 3 dims or more, but is {0}",
          x.shape());
  Tensor split = unflatten(x, 1, {groups, divideEvenly(x.size(1), groups)});
  return flatten(swapAxes(split, 1, 2), 1, 3);
}

//===-- Repetition and joining --------------------------------------------===//

/// Joins `axis` with a new axis of `count` copies, at `axis` or `axis + 1`.
static Tensor repeatAt(const Tensor &x, int64_t axis, int64_t position,
                       const Size &count) {
  require(count >= 0, "cannot repeat {0} times", count);
  if (count.equals(1))
    return x;
  Shape shape = x.shape();
  shape.insert(shape.begin() + position, count);
  return flatten(broadcastTo(unsqueeze(x, {position}), shape), axis, axis + 2);
}

static Tensor repeat(Tensor x, Shape counts) {
  require(counts.size() >= x.rank(),
          "{0} must have a count for each dim of the shape {1}", counts,
          x.shape());
  while (x.rank() < counts.size())
    x = unsqueeze(x, {0});
  for (int64_t axis : x.allAxes())
    x = repeatAt(x, axis, axis, counts[axis]);
  return x;
}

static Tensor tile(Tensor x, Shape counts) {
  while (counts.size() < x.rank())
    counts.insert(counts.begin(), 1);
  return repeat(x, counts);
}

static Tensor repeatInterleave(Tensor x, Size count, optional<int64_t> dim,
                               optional<Size> outputSize) {
  if (!dim || x.rank() == 0)
    x = flatten(x, 0, x.rank());
  int64_t axis = x.axis(dim.value_or(0));
  Size size = x.size(axis) * count;
  require(outputSize.value_or(size) == size, "`output_size` must be {0}", size);
  return repeatAt(x, axis, axis + 1, count);
}

static Tensor cat(Tensors parts, int64_t dim) {
  require(!parts.empty(), "the list must have a tensor");
  DType dtype = resultType(parts);
  // For historical reasons a tensor of shape [0] joins any other.
  std::erase_if(parts, [](const Tensor &part) {
    return part.rank() == 1 && part.size(0).equals(0);
  });
  if (parts.empty())
    return full({0}, 0, dtype);
  for (Tensor &part : parts) {
    require(part.rank() > 0, "cannot join 0-d tensors");
    part = part.to(dtype);
  }
  return concat(parts, parts.front().axis(dim));
}

static Tensor stack(Tensors parts, int64_t dim) {
  for (Tensor &part : parts)
    part = unsqueeze(part, {getNewAxis(part, dim)});
  return cat(parts, dim);
}

static Tensor collapse(Tensor x, int64_t start, int64_t end) {
  require(x.axis(start) <= x.axis(end), "the start {0} is after the end {1}",
          start, end);
  return call("aten.flatten.using_ints", x, start, end);
}

static Tensor splitDim(Tensor x, int64_t dim, Size outer) {
  return call("aten.unflatten.int", x, dim, Shape{outer, Size(-1)});
}

static Tensor squeezeOnes(Tensor x, Ints dims) {
  for (int64_t dim : dims)
    require(x.size(dim) == 1, "cannot squeeze axis {0} of size {1}", dim,
            x.size(dim));
  return squeeze(x, x.axes(dims));
}

void addShapes(OpTable &ops) {
  using T = Tensor;
  for (auto name : {"aten.view", "aten.reshape", "aten._unsafe_view"})
    ops.define(name, view);
  ops.define("aten._reshape_alias",
             [](T x, Shape sizes, Unused strides) { return view(x, sizes); });
  for (auto name : {"aten.view_as", "aten.reshape_as"})
    ops.define(name, [](T x, T like) { return reshape(x, like.shape()); });
  ops.define("aten.flatten.using_ints", flattenDims);
  ops.define("aten.ravel", [](T x) { return flatten(x, 0, x.rank()); });
  ops.define("aten.unflatten.int", unflattenDim);
  ops.define("aten.squeeze", [](T x) { return squeezeDims(x, x.allAxes()); });
  ops.define("aten.squeeze.dim",
             [](T x, int64_t dim) { return squeezeDims(x, {dim}); });
  ops.define("aten.squeeze.dims", squeezeDims);
  ops.define("aten.unsqueeze", [](T x, int64_t dim) {
    return unsqueeze(x, {getNewAxis(x, dim)});
  });

  ops.define("aten.broadcast_to", expand);
  ops.define("aten.expand", [](T x, Shape sizes, Unused implicit) {
    return expand(x, sizes);
  });
  ops.define("aten.expand_as",
             [](T x, T like) { return broadcastTo(x, like.shape()); });
  ops.define("aten.broadcast_tensors", broadcastTensors);
  ops.define("aten.meshgrid.indexing", meshgrid);
  ops.define("aten.meshgrid",
             [](Tensors each) { return meshgrid(each, "ij"); });

  ops.define("aten.permute", permuteDims);
  for (auto name : {"aten.transpose.int", "aten.swapaxes", "aten.swapdims"})
    ops.define(name, transpose);
  ops.define("aten.t", transposeMatrix);
  ops.define("aten.mT", [](T x) { return transpose(x, -2, -1); });
  ops.define("aten.numpy_T", [](T x) {
    Ints order = x.allAxes();
    std::ranges::reverse(order);
    return permute(x, order);
  });
  ops.define("aten.movedim.intlist", moveDims);
  ops.define("aten.movedim.int", [](T x, int64_t from, int64_t to) {
    return moveDims(x, {from}, {to});
  });
  ops.alias("aten.moveaxis", "aten.movedim");
  ops.define("aten.flip",
             [](T x, Ints dims) { return reverse(x, x.axes(dims)); });
  ops.define("aten.flipud", flipAxis<0>);
  ops.define("aten.fliplr", flipAxis<1>);
  ops.define("aten.rot90", rot90);
  ops.define("aten.pixel_shuffle", pixelShuffle);
  ops.define("aten.pixel_unshuffle", pixelUnshuffle);
  for (auto name : {"aten.channel_shuffle", "aten.native_channel_shuffle"})
    ops.define(name, channelShuffle);

  ops.define("aten.repeat", repeat);
  ops.define("aten.tile", tile);
  ops.define("aten.repeat_interleave.self_int", repeatInterleave);
  for (auto name : {"aten.cat", "aten.concat", "aten.concatenate"})
    ops.define(name, cat);
  ops.define("aten.stack", stack);

  ops.define("prims.collapse", collapse);
  ops.define("prims.split_dim", splitDim);
  ops.define("prims.squeeze", squeezeOnes);
  ops.define("prims.view_of", [](Tensor x) { return x; });
}

} // namespace taper::ops
