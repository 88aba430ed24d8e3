// NumPy's ways to assemble a tensor from blocks, and to cut it into them.
#include "compiler/Ops/Aten/Families.h"

namespace taper::ops {

static Tensor withLeadingOnes(Tensor x, int64_t rank) {
  while (x.rank() < rank)
    x = unsqueeze(x, {0});
  return x;
}

/// A third axis goes last, and the others first.
template <int Rank>
static Tensor atLeast(Tensor x) {
  x = withLeadingOnes(x, std::min(Rank, 2));
  return x.rank() < Rank ? unsqueeze(x, {2}) : x;
}

template <int Rank>
static Tensors eachAtLeast(Tensors tensors) {
  for (Tensor &x : tensors)
    x = atLeast<Rank>(x);
  return tensors;
}

static Tensor hstack(Tensors parts) {
  bool areVectors = !parts.empty() && parts.front().rank() <= 1;
  return call("aten.cat", eachAtLeast<1>(parts), areVectors ? 0 : 1);
}

static Tensor columnStack(Tensors parts) {
  for (Tensor &part : parts)
    if (part.rank() <= 1)
      part = reshape(part, {part.numel(), 1});
  return hstack(parts);
}

/// `vsplit`, `hsplit` or `dsplit`. `hsplit` also takes a vector.
template <int Axis, typename Cuts>
static Tensors splitAlong(Tensor x, Cuts cuts) {
  constexpr int kLeastRank = Axis == 0 ? 2 : Axis == 1 ? 1 : 3;
  require(x.rank() >= kLeastRank,
          "the input must have {0} dims or more, but has the shape {1}",
          kLeastRank, x.shape());
  int64_t axis = std::min<int64_t>(Axis, x.rank() - 1);
  const char *name = "aten.tensor_split.indices";
  if constexpr (std::same_as<Cuts, Size>) {
    require(cuts > 0 && mod(x.size(axis), cuts) == 0,
            "a size of {0} does not split into {1} equal parts", x.size(axis),
            cuts);
    name = "aten.tensor_split.sections";
  }
  return Parameter<Tensors>::from(callWith(name, {x, cuts, axis}).front());
}

static Tensor blockDiag(Tensors blocks) {
  if (blocks.empty())
    return full({1, 0}, 0, getDefaultFloat());
  Size left, right;
  for (Tensor &block : blocks) {
    require(block.rank() <= 2, "a block must have at most 2 dims, but is {0}",
            block.shape());
    block = atLeast<2>(block);
    right += block.size(1);
  }
  for (Tensor &block : blocks) {
    Size width = block.size(1);
    right -= width;
    block = pad(block, {0, left}, {0, right});
    left += width;
  }
  return call("aten.cat", blocks);
}

static Tensor kron(Tensor outer, Tensor inner) {
  int64_t rank = std::max(outer.rank(), inner.rank());
  outer = withLeadingOnes(outer, rank);
  inner = withLeadingOnes(inner, rank);
  Shape shape;
  Ints even, odd;
  for (int64_t axis = 0; axis < rank; ++axis) {
    shape.push_back(outer.size(axis) * inner.size(axis));
    even.push_back(2 * axis);
    odd.push_back(2 * axis + 1);
  }
  return reshape(
      call("aten.mul.Tensor", unsqueeze(outer, odd), unsqueeze(inner, even)),
      shape);
}

static Tensor cartesianProd(Tensors vectors) {
  for (const Tensor &x : vectors)
    require(x.rank() == 1, "each tensor must be a vector, but one is {0}",
            x.shape());
  if (vectors.size() == 1)
    return vectors.front();
  Tensor grid = call("aten.stack", callWith("aten.meshgrid", {vectors})[0], -1);
  return flatten(grid, 0, grid.rank() - 1);
}

static Tensor padSequence(Tensors sequences, bool isBatchFirst, Scalar filler,
                          std::string side) {
  require(side == "left" || side == "right",
          "the side must be 'left' or 'right', not '{0}'", side);
  Size longest;
  for (const Tensor &x : sequences)
    longest = max(longest, x.size(0));
  for (Tensor &x : sequences) {
    Shape low(x.rank(), 0), high = low, shape = x.shape();
    (side == "left" ? low : high)[0] = longest - x.size(0);
    shape[0] = longest;
    DType dtype = sequences.front().dtype();
    requireFits(filler, dtype);
    x = refine(pad(x.to(dtype), low, high, PadMode::Constant, filler), shape);
  }
  return call("aten.stack", sequences, isBatchFirst ? 0 : 1);
}

template <int Axis>
static void addForAxis(OpTable &ops, const std::string &letter) {
  std::string name = "aten.atleast_" + std::to_string(Axis + 1) + "d";
  ops.define(name, atLeast<Axis + 1>);
  ops.define(name + ".Sequence", eachAtLeast<Axis + 1>);
  ops.define("aten." + letter + "split.int", splitAlong<Axis, Size>);
  ops.define("aten." + letter + "split.array", splitAlong<Axis, Shape>);
}

void addBlocks(OpTable &ops) {
  addForAxis<0>(ops, "v");
  addForAxis<1>(ops, "h");
  addForAxis<2>(ops, "d");
  for (auto name : {"aten.vstack", "aten.row_stack"})
    ops.define(name, [](Tensors parts) {
      return call("aten.cat", eachAtLeast<2>(parts), 0);
    });
  ops.define("aten.hstack", hstack);
  ops.define("aten.dstack", [](Tensors parts) {
    return call("aten.cat", eachAtLeast<3>(parts), 2);
  });
  ops.define("aten.column_stack", columnStack);
  ops.define("aten.block_diag", blockDiag);
  ops.define("aten.kron", kron);
  ops.define("aten.cartesian_prod", cartesianProd);
  ops.define("aten.pad_sequence", padSequence);
}

} // namespace taper::ops
