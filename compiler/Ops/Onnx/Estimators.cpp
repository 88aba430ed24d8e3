// The linear models and tree ensembles of ai.onnx.ml.
#include "compiler/Ops/Control.h"
#include "compiler/Ops/Onnx/Columns.h"
#include "compiler/Ops/Onnx/OperandChecks.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace taper::ops::onnx {

namespace {

// The values are TreeEnsemble's codes.
enum class Transform : uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };
enum class Aggregate : uint8_t { Average, Sum, Min, Max };

/// The nodes of all trees, in one numbering. A leaf is its own child, and the
/// columns that describe tests may end before the leaves.
struct Forest {
  Ints roots, onTrue, onFalse, features;
  /// For each node, whether NaN takes the true branch. It may be empty.
  Ints tracksMissing;
  /// TreeEnsemble's codes, and the numbers to compare with.
  Tensor modes, splits;
  /// A row for each node that tests membership, filled up with NaN.
  optional<Tensor> sets;
  /// A vote belongs to a leaf, and gives a target its weight.
  Ints voters, targets;
  Tensor weights;
};

} // namespace

/// Rows of unequal length are padded, so a small file could ask for any size.
static constexpr int64_t kLargestTable = 1 << 27;

static int64_t getCode(std::string_view what, const std::string &name,
                       const Strings &names) {
  auto found = std::ranges::find(names, name);
  require(found != names.end(), "the {0} '{1}' is unknown", what, name);
  return found - names.begin();
}

/// A row for each sample.
static Tensor getSamples(const Node &node) {
  Tensor x = requireNumbers(node[0]);
  require(x.rank() == 1 || x.rank() == 2,
          "the input must have 1 or 2 dims, but has the shape {0}", x.shape());
  x = x.isFloat() ? widen(x) : x.to(DType::Float32);
  return x.rank() == 1 ? unsqueeze(x, {0}) : x;
}

//===-- Scores ------------------------------------------------------------===//

static Transform getTransform(const Node &node) {
  return static_cast<Transform>(
      getCode("transform", node.get<std::string>("post_transform", "NONE"),
              {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

static Tensor apply(Transform transform, const Tensor &scores) {
  switch (transform) {
  case Transform::None:
    break;
  case Transform::Softmax:
    return call("aten.softmax.int", scores, 1);
  case Transform::Logistic:
    return call("aten.sigmoid", scores);
  case Transform::SoftmaxZero:
    return call("aten._safe_softmax",
                select(abs(scores) <= 1e-7, -kInfinity, scores), 1);
  case Transform::Probit:
    return call("aten.special_ndtri", scores);
  }
  return scores;
}

static Ints getLabels(const Node &node, std::string_view name) {
  refuseStrings(node, "classlabels_strings");
  Ints labels = node.get<Ints>(name);
  require(!labels.empty(), "there must be a class");
  return labels;
}

/// The best label, and the transformed scores. Two classes may share a column,
/// which speaks for the second one.
static Tensors classify(Tensor scores, const Ints &labels,
                        Transform transform) {
  if (labels.size() == 2 && scores.size(1).equals(1)) {
    if (transform != Transform::None && transform != Transform::Logistic)
      unsupported("this post_transform on one score for two classes, where "
                  "runtimes disagree");
    scores = concat({-scores, scores}, 1);
  }
  require(scores.size(1) == std::ssize(labels),
          "there are {0} scores for {1} classes", scores.size(1),
          labels.size());
  return {take(vectorOf(labels), 0, call("aten.argmax", scores, 1)),
          apply(transform, scores).to(DType::Float32)};
}

//===-- Linear models -----------------------------------------------------===//

static Tensor scoreLinearly(const Node &node, int64_t count) {
  Tensor x = getSamples(node);
  Reals weights = node.get<Reals>("coefficients"),
        intercepts = node.get<Reals>("intercepts", {});
  require(count > 0 && weights.size() % count == 0 &&
              (intercepts.empty() || intercepts.size() == count),
          "{0} coefficients and {1} intercepts do not make {2} scores",
          weights.size(), intercepts.size(), count);
  Shape shape = {count, std::ssize(weights) / count};
  return call("aten.linear", x, constantOf(weights, shape, x.dtype()),
              intercepts.empty() ? Operand() : Operand(vectorOf(intercepts)));
}

static Tensor linearRegressor(const Node &node) {
  Tensor scores = scoreLinearly(node, node.get<int64_t>("targets", 1));
  return apply(getTransform(node), scores).to(DType::Float32);
}

static Tensors linearClassifier(const Node &node) {
  // It says how the model was trained.
  node.ignore({"multi_class"});
  Ints labels = getLabels(node, "classlabels_ints");
  int64_t count = std::ssize(node.get<Reals>("intercepts", {}));
  if (count == 0)
    count = Scalar(floorDiv(std::ssize(node.get<Reals>("coefficients")),
                            max(getSamples(node).size(1), 1)))
                .specialize<int64_t>();
  if (labels.size() == 1)
    unsupported("a single class, where runtimes disagree");
  return classify(scoreLinearly(node, count), labels, getTransform(node));
}

//===-- Running trees -----------------------------------------------------===//

static void requireIndices(const Ints &indices, const Size &count,
                           std::string_view what) {
  if (indices.empty())
    return;
  auto [least, greatest] = std::ranges::minmax(indices);
  require(least >= 0 && Size(greatest) < count,
          "the {0} must be from 0 to {1}, but are from {2} to {3}", what,
          count - 1, least, greatest);
}

/// The most tests on any path. It peels off the nodes that nothing leads to.
static int64_t getDepth(const Forest &forest) {
  int64_t count = std::ssize(forest.onTrue);
  auto getChildren = [&](int64_t at) {
    Ints children = {forest.onTrue[at], forest.onFalse[at]};
    return children == Ints{at, at} ? Ints() : children;
  };
  Ints parents(count), level;
  for (int64_t at = 0; at < count; ++at)
    for (int64_t child : getChildren(at))
      ++parents[child];
  for (int64_t at = 0; at < count; ++at)
    if (parents[at] == 0)
      level.push_back(at);
  int64_t depth = -1;
  for (; !level.empty(); ++depth) {
    count -= std::ssize(level);
    for (int64_t at : std::exchange(level, {}))
      for (int64_t child : getChildren(at))
        if (--parents[child] == 0)
          level.push_back(child);
  }
  require(count == 0, "the branches of a tree form a cycle");
  return depth;
}

/// The leaf of each tree that each sample ends at.
static Tensor findLeaves(const Forest &forest, const Tensor &x) {
  // Bits 0 to 3 of a rule tell whether the test holds for a value that is
  // less, equal, greater or NaN. A member of a set counts as equal.
  const Ints rulesByMode = {0b0011, 0b0001, 0b0110, 0b0100,
                            0b0010, 0b1101, 0b0010};
  constexpr int member = 6;
  Tensor modes = forest.modes.to(DType::Int64);
  modes =
      guard(modes, (modes >= 0) & (modes <= member), "the mode {0} is unknown");
  Tensor rules = take(vectorOf(rulesByMode), 0, modes);
  if (!forest.tracksMissing.empty())
    rules = rules | select(vectorOf(forest.tracksMissing) != 0, 0b1000, 0);
  Tensor isSet = modes == member;
  Tensor setRows = scan(Combiner::Sum, isSet.to(DType::Int64), 0) - 1;
  if (!forest.sets)
    rules = guard(rules, ~isSet, "membership_values is missing");

  Tensor features = vectorOf(forest.features), onTrue = vectorOf(forest.onTrue),
         onFalse = vectorOf(forest.onFalse);
  Shape shape = {x.size(0), std::ssize(forest.roots)};
  auto descend = [&](const Size &, const Operands &carried) -> Operands {
    Tensor at = carried[0].getTensor();
    Tensor value =
        gather(x, {iota(shape, 0), take(features, 0, at)}, {0, 1}, 0);
    Tensor split = take(forest.splits, 0, at);
    Tensor order =
        select(value < split, 0b0001, select(value == split, 0b0010, 0b0100));
    if (forest.sets) {
      Tensor members = take(*forest.sets, 0, take(setRows, 0, at));
      Tensor isMember = amax(members == unsqueeze(value, {2}), {2});
      order =
          select(take(isSet, 0, at), select(isMember, 0b0010, 0b0001), order);
    }
    Tensor holds = take(rules, 0, at) & select(isNan(value), 0b1000, order);
    return {select(holds != 0, take(onTrue, 0, at), take(onFalse, 0, at))};
  };
  Tensor roots = broadcastTo(vectorOf(forest.roots), shape);
  int64_t depth = getDepth(forest);
  return depth == 0 ? roots : loop(depth, {roots}, descend)[0].getTensor();
}

/// A row for each node with the numbers of its votes. It is filled up with the
/// number after the last.
static Tensor tabulateVotes(const Forest &forest) {
  int64_t numNodes = std::ssize(forest.onTrue),
          numVotes = std::ssize(forest.voters), width = 1;
  Ints counts(numNodes);
  for (int64_t voter : forest.voters)
    width = std::max(width, ++counts[voter]);
  if (width > kLargestTable / numNodes)
    unsupported("{0} nodes with up to {1} weights each", numNodes, width);
  Ints table(numNodes * width, numVotes);
  for (int64_t vote = 0; vote < numVotes; ++vote) {
    int64_t voter = forest.voters[vote];
    table[voter * width + --counts[voter]] = vote;
  }
  return reshape(vectorOf(table), {numNodes, width});
}

/// A score for each sample and target. A target without votes scores 0.
static Tensor runForest(const Forest &forest, const Tensor &x,
                        int64_t numTargets, Aggregate aggregate) {
  require(!forest.roots.empty() && !forest.targets.empty() && numTargets > 0,
          "there must be a tree, a weight and a target");
  requireIndices(forest.features, x.size(1), "features");
  requireIndices(forest.targets, numTargets, "targets");
  Tensor votes = take(tabulateVotes(forest), 0, findLeaves(forest, x));

  // The filling votes for a spare target.
  Ints targets = forest.targets;
  targets.push_back(numTargets);
  DType dtype = promoteTypes(x.dtype(), requireFloats(forest.weights).dtype());
  auto [combiner, identity] =
      aggregate == Aggregate::Min   ? std::pair(Combiner::Min, kInfinity)
      : aggregate == Aggregate::Max ? std::pair(Combiner::Max, -kInfinity)
                                    : std::pair(Combiner::Sum, 0.0);
  Tensor scores =
      scatter(full({x.size(0), Size(numTargets) + 1}, identity, dtype),
              {iota(votes.shape(), 0), take(vectorOf(targets), 0, votes)},
              {0, 1}, 0, take(forest.weights, 0, votes).to(dtype), combiner);
  scores = slice(scores, 1, 0, numTargets);
  return aggregate == Aggregate::Average
             ? scores / forest.roots.size()
             : select(scores == identity, 0, scores);
}

//===-- Reading trees -----------------------------------------------------===//

/// Requires `length` members, or none if the list is optional.
static Ints getColumn(const Node &node, const std::string &name, size_t length,
                      bool isOptional = false) {
  Ints column = isOptional ? node.get<Ints>(name, {}) : node.get<Ints>(name);
  require(column.size() == length || (isOptional && column.empty()),
          "'{0}' must have {1} members, but has {2}", name, length,
          column.size());
  return column;
}

/// A list of floats, or the tensor that may stand for it.
static optional<Tensor> findReals(const Node &node, const std::string &name) {
  optional<Tensor> list = findVector<Reals>(node, name),
                   tensor = findVector<Tensor>(node, name + "_as_tensor");
  optional<Tensor> found = tensor ? tensor : list;
  return found && !found->numel().equals(0) ? found : std::nullopt;
}

static Tensor requireColumn(const optional<Tensor> &column,
                            std::string_view name, size_t length) {
  if (!column || !column->numel().equals(static_cast<int64_t>(length)))
    fail("'{0}' must have {1} members", name, length);
  return requireNumbers(*column);
}

static int64_t getNumTargets(const Node &node, const Forest &forest) {
  int64_t last = forest.targets.empty() ? 0 : std::ranges::max(forest.targets);
  return node.get<int64_t>("n_targets", std::min(last, kLargestTable) + 1);
}

/// NaN ends each set.
static optional<Tensor> findSets(const Node &node) {
  optional<Tensor> values = findVector<Tensor>(node, "membership_values");
  if (!values || values->numel().equals(0))
    return std::nullopt;
  std::vector<Reals> sets(1);
  int64_t width = 1;
  for (double value : getReals(requireFloats(*values))) {
    if (std::isnan(value))
      sets.emplace_back();
    else
      sets.back().push_back(value);
    width = std::max<int64_t>(width, std::ssize(sets.back()));
  }
  if (width > kLargestTable / std::ssize(sets))
    unsupported("{0} sets of up to {1} members", sets.size(), width);
  Reals table;
  for (Reals &set : sets) {
    set.resize(width, NAN);
    table.insert(table.end(), set.begin(), set.end());
  }
  return constantOf(table, {std::ssize(sets), width}, values->dtype());
}

static Tensor treeEnsemble(const Node &node) {
  node.ignore({"nodes_hitrates"});
  Ints features = node.get<Ints>("nodes_featureids"),
       targets = node.get<Ints>("leaf_targetids"),
       roots = node.get<Ints>("tree_roots");
  int64_t numTests = std::ssize(features), numLeaves = std::ssize(targets);
  requireIndices(roots, numTests, "roots");
  Ints leaves;
  for (int64_t leaf = 0; leaf < numLeaves; ++leaf)
    leaves.push_back(numTests + leaf);
  auto getChildren = [&](const std::string &side) {
    Ints children = getColumn(node, side + "nodeids", numTests),
         isLeaf = getColumn(node, side + "leafs", numTests);
    for (int64_t at = 0; at < numTests; ++at) {
      requireIndices({children[at]}, isLeaf[at] ? numLeaves : numTests,
                     "branches");
      require(isLeaf[at] || children[at] != at, "node {0} leads to itself", at);
      children[at] += isLeaf[at] ? numTests : 0;
    }
    children.insert(children.end(), leaves.begin(), leaves.end());
    return children;
  };
  auto getTensor = [&](std::string_view name, int64_t length) {
    return requireColumn(findVector<Tensor>(node, name), name, length);
  };
  Forest forest{.roots = roots,
                .onTrue = getChildren("nodes_true"),
                .onFalse = getChildren("nodes_false"),
                .features = features,
                .tracksMissing =
                    getColumn(node, "nodes_missing_value_tracks_true", numTests,
                              /*isOptional=*/true),
                .modes = getTensor("nodes_modes", numTests),
                .splits = getTensor("nodes_splits", numTests),
                .sets = findSets(node),
                .voters = leaves,
                .targets = targets,
                .weights = getTensor("leaf_weights", numLeaves)};
  int64_t aggregate = node.get<int64_t>("aggregate_function", 1),
          transform = node.get<int64_t>("post_transform", 0);
  require(aggregate >= 0 && aggregate <= 3 && transform >= 0 && transform <= 4,
          "the aggregate function {0} or the transform {1} is unknown",
          aggregate, transform);
  Tensor scores =
      runForest(forest, getSamples(node), getNumTargets(node, forest),
                static_cast<Aggregate>(aggregate));
  return apply(static_cast<Transform>(transform), scores)
      .to(requireFloats(node[0]).dtype());
}

/// The older operators name a node by its tree and a number within that.
/// `votes` starts the names of the attributes that hold those.
static Forest readOldForest(const Node &node, const std::string &votes) {
  node.ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});
  auto modeNames = node.get<Strings>("nodes_modes");
  int64_t count = std::ssize(modeNames);
  Ints trees = getColumn(node, "nodes_treeids", count),
       numbers = getColumn(node, "nodes_nodeids", count),
       features = getColumn(node, "nodes_featureids", count),
       onTrue = getColumn(node, "nodes_truenodeids", count),
       onFalse = getColumn(node, "nodes_falsenodeids", count);
  std::map<std::pair<int64_t, int64_t>, int64_t> positions;
  std::set<int64_t> seenTrees;
  Ints roots, modes(count);
  for (int64_t at = 0; at < count; ++at) {
    require(positions.try_emplace({trees[at], numbers[at]}, at).second,
            "tree {0} has node {1} twice", trees[at], numbers[at]);
    if (seenTrees.insert(trees[at]).second)
      roots.push_back(at);
  }
  auto locate = [&](int64_t tree, int64_t number) {
    auto found = positions.find({tree, number});
    require(found != positions.end(), "tree {0} has no node {1}", tree, number);
    return found->second;
  };
  const Strings tests = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                         "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  for (int64_t at = 0; at < count; ++at) {
    bool isLeaf = modeNames[at] == "LEAF";
    modes[at] = isLeaf ? 0 : getCode("mode", modeNames[at], tests);
    features[at] = isLeaf ? 0 : features[at];
    for (int64_t *child : {&onTrue[at], &onFalse[at]}) {
      *child = isLeaf ? at : locate(trees[at], *child);
      require(isLeaf || *child != at, "node {0} leads to itself", numbers[at]);
    }
  }
  Ints targets = node.get<Ints>(votes + "_ids"),
       voterTrees = getColumn(node, votes + "_treeids", targets.size()),
       voters = getColumn(node, votes + "_nodeids", targets.size());
  for (size_t vote = 0; vote < voters.size(); ++vote)
    voters[vote] = locate(voterTrees[vote], voters[vote]);
  auto getTensor = [&](const std::string &name, size_t length) {
    return requireColumn(findReals(node, name), name, length);
  };
  return {.roots = roots,
          .onTrue = onTrue,
          .onFalse = onFalse,
          .features = features,
          .tracksMissing = getColumn(node, "nodes_missing_value_tracks_true",
                                     count, /*isOptional=*/true),
          .modes = vectorOf(modes),
          .splits = getTensor("nodes_values", count),
          .voters = voters,
          .targets = targets,
          .weights = getTensor(votes + "_weights", targets.size())};
}

static Tensor addBaseValues(const Node &node, const Tensor &scores) {
  optional<Tensor> base = findReals(node, "base_values");
  if (base && !base->numel().equals(scores.size(1)))
    unsupported("{0} base values for {1} scores", base->numel(),
                scores.size(1));
  return base ? scores + *base : scores;
}

static Tensor treeRegressor(const Node &node) {
  Forest forest = readOldForest(node, "target");
  auto aggregate = static_cast<Aggregate>(getCode(
      "aggregate function", node.get<std::string>("aggregate_function", "SUM"),
      {"AVERAGE", "SUM", "MIN", "MAX"}));
  Tensor scores = runForest(forest, getSamples(node),
                            getNumTargets(node, forest), aggregate);
  return apply(getTransform(node), addBaseValues(node, scores))
      .to(DType::Float32);
}

// Converters give two classes one column of weights. As in ONNX Runtime, it is
// a probability if none of them is negative, and otherwise a margin.
static Tensors treeClassifier(const Node &node) {
  Ints labels = getLabels(node, "classlabels_int64s");
  Forest forest = readOldForest(node, "class");
  std::set<int64_t> used(forest.targets.begin(), forest.targets.end());
  bool isShared = labels.size() == 2 && used.size() == 1;
  if (labels.size() == 1 || (isShared && !used.contains(0)))
    unsupported("a single class, where runtimes disagree");
  Tensor scores = addBaseValues(
      node, runForest(forest, getSamples(node),
                      isShared ? 1 : std::ssize(labels), Aggregate::Sum));
  Transform transform = getTransform(node);
  if (isShared && transform == Transform::None) {
    Tensor total = (amin(forest.weights, {0}) >= 0).to(scores.dtype());
    scores = concat({total - scores, scores}, 1);
  }
  return classify(scores, labels, transform);
}

void addEstimators(Table &ops) {
  ops.define("ai.onnx.ml.LinearRegressor", linearRegressor);
  ops.define("ai.onnx.ml.LinearClassifier", linearClassifier);
  ops.define("ai.onnx.ml.TreeEnsemble", treeEnsemble);
  ops.define("ai.onnx.ml.TreeEnsembleRegressor", treeRegressor);
  ops.define("ai.onnx.ml.TreeEnsembleClassifier", treeClassifier);
}

} // namespace taper::ops::onnx
