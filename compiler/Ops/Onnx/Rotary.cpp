// Rotary position embeddings, in ONNX's form and in ONNX Runtime's.
#include "compiler/Ops/Onnx/Attention.h"

namespace taper::ops::onnx {

Rotation Rotation::lookUp(const Tensor &cos, const Tensor &sin,
                          const Tensor &positions) {
  Shape shape = withRank(cos, 2, "cos_cache").shape();
  return {
      call("aten.embedding", cos, positions),
      call("aten.embedding", withShape(sin, shape, "sin_cache"), positions)};
}

Tensor Rotation::apply(const Tensor &x, bool isInterleaved) const {
  Size pairs = cos.size(2), turned = 2 * pairs, width = x.size(3);
  require(turned <= width, "cannot rotate {0} elements of a head of {1}",
          turned, width);
  auto forHeads = [&](const Tensor &table) {
    Shape shape = {table.size(0).equals(1) ? 1 : x.size(0), x.size(2), pairs};
    return unsqueeze(broadcastTo(widen(table), shape), {1});
  };
  Tensor c = forHeads(cos), s = forHeads(sin);
  Tensor wide = widen(requireFloats(x));
  int64_t step = isInterleaved ? 2 : 1;
  Tensor first = slice(wide, 3, 0, pairs, step);
  Tensor second = slice(wide, 3, isInterleaved ? 1 : pairs, pairs, step);
  Tensor re = first * c - second * s, im = second * c + first * s;
  Tensor y =
      isInterleaved
          ? flatten(concat({unsqueeze(re, {4}), unsqueeze(im, {4})}, 4), 3, 5)
          : concat({re, im}, 3);
  y = y.to(x.dtype());
  if (turned.equals(width))
    return y;
  return refine(concat({y, slice(x, 3, turned, max(width - turned, 0))}, 3),
                x.shape());
}

static Tensor getInput(const Node &node) {
  Tensor x = node[0];
  require(x.rank() == 3 || x.rank() == 4,
          "the input must have 3 or 4 dims, but has the shape {0}", x.shape());
  return x;
}

/// Rotates input 0, which has 4 dims, or 3 and then `heads`.
static Tensor rotate(const Node &node, const Rotation &rotation,
                     const Size &heads) {
  Tensor input = getInput(node);
  Tensor x = input.rank() == 3 ? splitHeads(input, heads, "input") : input;
  int64_t stated = node.get<int64_t>("rotary_embedding_dim", 0);
  Size turned = stated == 0 ? x.size(3) : stated, pairs = rotation.cos.size(2);
  require(turned == 2 * pairs && pairs > 0,
          "to rotate {0} elements the caches need half as many columns, but "
          "have {1}",
          turned, pairs);
  Tensor y = rotation.apply(x, node.get<bool>("interleaved", false));
  return input.rank() == 3 ? refine(mergeHeads(y), input.shape()) : y;
}

static Tensor rotaryEmbedding(const Node &node) {
  Tensor cos = node[1], sin = node[2];
  int64_t heads = node.get<int64_t>("num_heads", 0);
  if (optional<Tensor> ids = node.find(3)) {
    Tensor positions = withRank(*ids, 2, "position_ids");
    return rotate(node, Rotation::lookUp(cos, sin, positions), heads);
  }
  Shape shape = withRank(cos, 3, "cos_cache").shape();
  return rotate(node, {cos, withShape(sin, shape, "sin_cache")}, heads);
}

static Tensor microsoftRotaryEmbedding(const Node &node) {
  // ONNX Runtime's kernels never scale, and pack only to skip a check.
  node.ignore({"scale", "is_packed_batching"});
  Shape tokens = {getInput(node).size(0), node[0].size(-2)};
  Tensor ids = node[1];
  // A single number is the position of the first token.
  Tensor positions = ids.rank() < 2
                         ? unsqueeze(iota(tokens[1]) + reshape(ids, {}), {0})
                         : withShape(ids, tokens, "position_ids");
  Rotation rotation = Rotation::lookUp(node[2], node[3], positions);
  Size heads = node.get<int64_t>("num_heads", 0);
  if (heads.equals(0)) {
    require(node.get<int64_t>("rotary_embedding_dim", 0) == 0,
            "`rotary_embedding_dim` needs `num_heads`");
    heads = floorDiv(node[0].size(-1), max(2 * rotation.cos.size(2), 1));
  }
  return rotate(node, rotation, heads);
}

void addRotary(Table &ops) {
  ops.define("RotaryEmbedding", rotaryEmbedding, /*since=*/23);
  ops.define("com.microsoft.RotaryEmbedding", microsoftRotaryEmbedding);
}

} // namespace taper::ops::onnx
