// Operators that prepare features for classical machine learning.
#include "compiler/Ops/Onnx/Columns.h"
#include "compiler/Ops/Onnx/OperandChecks.h"

#include <algorithm>

namespace taper::ops::onnx {

static Tensor getFeatures(const Node &node) {
  Tensor x = requireNumbers(node[0]);
  require(x.rank() > 0, "the input needs an axis of features");
  return x;
}

/// Requires one of `values` for all features, or one for each.
static Tensor forEachFeature(const Tensor &x, const Tensor &values) {
  require(values.numel() == 1 || values.numel() == x.size(-1),
          "there are {0} values for {1} features", values.numel(), x.size(-1));
  return values;
}

static Tensor extractFeatures(const Node &node) {
  Tensor x = getFeatures(node), index = node[1];
  require(isInteger(index.dtype()), "the indices must be integers, not {0}",
          index.dtype());
  require(x.size(-1) > 0, "the input {0} has no features", x.shape());
  if (x.rank() == 1)
    x = unsqueeze(x, {0});
  index = reshape(index, {index.numel()}).to(DType::Int64);
  return take(x, x.rank() - 1,
              guard(index, (index >= 0) & (index < x.size(-1)),
                    "index {0} is out of range for {1} features", x.size(-1)));
}

static Tensor toFloats(const Tensor &x) {
  return x.isFloat() ? widen(x) : x.to(DType::Float32);
}

static Tensor binarize(const Node &node) {
  Tensor x = requireNumbers(node[0]);
  return (toFloats(x) > node.get<double>("threshold", 0)).to(x.dtype());
}

static Tensor scale(const Node &node) {
  Tensor x = toFloats(getFeatures(node));
  auto read = [&](std::string_view name, double otherwise) {
    return forEachFeature(x, vectorOf(node.get<Reals>(name, {otherwise})));
  };
  return ((x - read("offset", 0)) * read("scale", 1)).to(DType::Float32);
}

static Tensor normalize(const Node &node) {
  Tensor x = toFloats(getFeatures(node));
  auto norm = node.get<std::string>("norm", "MAX");
  require(norm == "MAX" || norm == "L1" || norm == "L2",
          "the norm must be 'MAX', 'L1' or 'L2', not '{0}'", norm);
  require(x.rank() <= 2, "the input must have 1 or 2 dims, but is {0}",
          x.shape());
  Ints last = {x.rank() - 1};
  Tensor size = norm == "MAX" ? amax(x, last, kKeepAxes)
                              : call("aten.linalg_vector_norm", x,
                                     norm == "L1" ? 1 : 2, last, kKeepAxes);
  return (x / select(size == 0, 1, size)).to(DType::Float32);
}

/// NaN matches NaN.
static Tensor matches(const Tensor &x, const Tensor &y) {
  return x.isFloat() ? (x == y) | (isNan(x) & isNan(y)) : x == y;
}

static Tensor impute(const Node &node) {
  Tensor x = getFeatures(node);
  node.ignore({"imputed_value_floats", "imputed_value_int64s",
               "replaced_value_float", "replaced_value_int64"});
  Tensor values = x.isFloat()
                      ? vectorOf(node.get<Reals>("imputed_value_floats"))
                      : vectorOf(node.get<Ints>("imputed_value_int64s"));
  Tensor missing = x.isFloat()
                       ? Tensor(node.get<double>("replaced_value_float", 0))
                       : Tensor(node.get<int64_t>("replaced_value_int64", 0));
  return select(matches(x, missing.to(missing.dtype())),
                forEachFeature(x, values).to(x.dtype()), x);
}

//===-- Categories --------------------------------------------------------===//

static Tensor getColumn(const Node &node, const std::string &name) {
  refuseStrings(node, name + "_strings");
  Tensors found;
  for (const optional<Tensor> &each :
       {findVector<Ints>(node, name + "_int64s"),
        findVector<Reals>(node, name + "_floats"),
        findVector<Tensor>(node, name + "_tensor")})
    if (each)
      found.push_back(*each);
  require(found.size() == 1, "one attribute must hold the {0}, but {1} do",
          name, found.size());
  return found.front();
}

// The last of equal keys counts.
static Tensor encodeLabels(const Node &node) {
  if (node.opset() < 2)
    unsupported("strings");
  Tensor x = node[0], keys = getColumn(node, "keys"),
         values = getColumn(node, "values");
  requireOneDType({x, keys});
  require(keys.numel() == values.numel(), "there are {0} keys and {1} values",
          keys.numel(), values.numel());
  node.ignore({"default_string", "default_float", "default_int64"});
  Tensor number = values.isFloat()
                      ? Tensor(node.get<double>("default_float", -0.0))
                      : Tensor(node.get<int64_t>("default_int64", -1));
  Tensor fallback =
      node.get<Tensor>("default_tensor", number.to(values.dtype()));
  Tensor position = amax(select(matches(unsqueeze(x, {x.rank()}), keys),
                                iota(keys.numel()) + 1, 0),
                         {x.rank()});
  return take(concat({reshape(fallback, {1}), values}, 0), 0, position);
}

static Tensor encodeOneHot(const Node &node) {
  refuseStrings(node, "cats_strings");
  Tensor x = requireNumbers(node[0]).to(DType::Int64);
  Tensor categories = vectorOf(node.get<Ints>("cats_int64s"));
  auto compare = [&] { return unsqueeze(x, {x.rank()}) == categories; };
  if (!node.get<bool>("zeros", true))
    x = guard(x, amax(compare(), {x.rank()}), "{0} is not a category");
  return compare().to(DType::Float32);
}

//===-- N-grams -----------------------------------------------------------===//

/// How often each row of `grams` is in each row of `tokens`, with up to
/// `maxSkip` tokens between its members.
static Tensor countGrams(const Tensor &tokens, const Tensor &grams,
                         int64_t maxSkip) {
  Size length = tokens.size(1), members = grams.size(1);
  Size strides = members.equals(1) ? 1 : min(length, maxSkip) + 1;
  Shape shape = {strides, length, 1, members};
  Tensor index = iota(shape, 1) + (iota(shape, 0) + 1) * iota(shape, 3);
  Tensor isFound =
      amin((take(tokens, 1, index) == grams) & (index < length), {4});
  return sum(isFound.to(DType::Float32), {1, 2});
}

static Tensor vectorizeTfIdf(const Node &node) {
  refuseStrings(node, "pool_strings");
  Tensor x = node[0];
  require(isInteger(x.dtype()) && x.rank() <= 2,
          "the input must hold integers in at most 2 dims, but is {0} of {1}",
          x.shape(), x.dtype());
  auto mode = node.get<std::string>("mode");
  require(mode == "TF" || mode == "IDF" || mode == "TFIDF",
          "the mode must be 'TF', 'IDF' or 'TFIDF', not '{0}'", mode);
  auto shortest = node.get<int64_t>("min_gram_length"),
       longest = node.get<int64_t>("max_gram_length"),
       maxSkip = node.get<int64_t>("max_skip_count");
  require(shortest > 0 && shortest <= longest && maxSkip >= 0,
          "the lengths {0} to {1} must be positive and in order, and the skip "
          "count {2} not negative",
          shortest, longest, maxSkip);
  Ints pool = node.get<Ints>("pool_int64s"),
       starts = node.get<Ints>("ngram_counts"),
       columns = node.get<Ints>("ngram_indexes");
  starts.push_back(std::ssize(pool));
  require(starts.front() >= 0 && std::ranges::is_sorted(starts),
          "ngram_counts must be in order, and within the pool");
  require(!columns.empty() && std::ranges::min(columns) >= 0,
          "there must be ngram_indexes, and none negative");

  Reals weights = node.get<Reals>("weights", {});
  require(weights.empty() || weights.size() == columns.size(),
          "there are {0} weights for {1} n-grams", weights.size(),
          columns.size());

  Tensor tokens = x.rank() == 2 ? x : reshape(x, {1, x.numel()});
  Size width = Size(std::ranges::max(columns)) + 1;
  Tensor counts = full({tokens.size(0), width}, 0, DType::Float32);
  int64_t end = 0;
  for (int64_t n = 1; n < starts.size(); ++n) {
    Ints members(pool.begin() + starts[n - 1], pool.begin() + starts[n]);
    int64_t first = end, count = std::ssize(members) / n;
    end += count;
    require(members.size() % n == 0 && end <= columns.size(),
            "the {0}-grams must be whole, and each have one of ngram_indexes",
            n);
    if (count == 0 || n < shortest || n > longest || x.numel().equals(0))
      continue;
    Tensor found = countGrams(tokens.to(DType::Int64),
                              reshape(vectorOf(members), {count, n}), maxSkip);
    if (mode == "IDF")
      found = minimum(found, 1);
    if (mode != "TF" && !weights.empty())
      found = found * slice(vectorOf(weights), 0, first, count);
    counts = scatter(counts, {slice(vectorOf(columns), 0, first, count)}, {1},
                     1, found, Combiner::Sum);
  }
  return x.rank() == 2 ? counts : squeeze(counts, {0});
}

void addFeatures(Table &ops) {
  ops.define("ai.onnx.ml.ArrayFeatureExtractor", extractFeatures);
  ops.define("ai.onnx.ml.Binarizer", binarize);
  ops.define("ai.onnx.ml.Scaler", scale);
  ops.define("ai.onnx.ml.Normalizer", normalize);
  ops.define("ai.onnx.ml.Imputer", impute);
  ops.define("ai.onnx.ml.LabelEncoder", encodeLabels);
  ops.define("ai.onnx.ml.OneHotEncoder", encodeOneHot);
  ops.define("TfIdfVectorizer", vectorizeTfIdf);
}

} // namespace taper::ops::onnx
