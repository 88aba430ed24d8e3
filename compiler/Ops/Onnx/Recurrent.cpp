// RNN, GRU and LSTM.
#include "compiler/Ops/Aten/Recurrent.h"
#include "compiler/Ops/Onnx/Choices.h"

#include <cctype>

namespace taper::ops::onnx {

namespace {

enum class Kind : uint8_t { Rnn, Gru, Lstm };
enum class Direction : uint8_t { Forward, Reverse, Both };

using Activation = std::function<Tensor(const Tensor &)>;

/// One direction of a layer. Its state is the hidden vectors and, for an LSTM,
/// the cells; each is (batch, width) in the dtype of computation.
struct Cell {
  Kind kind;
  Size width;
  Tensor hiddenWeight;
  optional<Tensor> hiddenBias, peepholes;
  std::vector<Activation> activations;
  optional<double> clip;
  /// GRU's `linear_before_reset` and LSTM's `input_forget`.
  bool resetsLate, couplesGates;

  /// Gates `first` to `first + count` of those that lie along `axis`.
  Tensor getGates(const Tensor &all, int64_t axis, int64_t first,
                  int64_t count = 1) const {
    return slice(all, axis, first * width, count * width);
  }
  Tensor activate(size_t which, const Tensor &x) const {
    return activations[which](clip ? clamp(x, -*clip, *clip) : x);
  }
  /// The recurrent part of some gates.
  Tensor recur(const Tensor &hidden, int64_t first, int64_t count) const {
    return call("aten.linear", hidden, getGates(hiddenWeight, 0, first, count),
                hiddenBias ? optional(getGates(*hiddenBias, 0, first, count))
                           : std::nullopt);
  }

  Tensor stepGru(const Tensor &projected, const Tensor &hidden) const;
  Tensors stepLstm(const Tensor &projected, const Tensors &state) const;
  Tensors step(const Tensor &projected, const Tensors &state) const;
};

} // namespace

/// The gates are update, reset and hidden.
Tensor Cell::stepGru(const Tensor &projected, const Tensor &hidden) const {
  Tensor recurrent = recur(hidden, 0, resetsLate ? 3 : 2);
  auto gate = [&](int64_t index) {
    return activate(0, getGates(projected, 1, index) +
                           getGates(recurrent, 1, index));
  };
  Tensor update = gate(0), reset = gate(1);
  Tensor fresh = activate(1, getGates(projected, 1, 2) +
                                 (resetsLate ? reset * getGates(recurrent, 1, 2)
                                             : recur(reset * hidden, 2, 1)));
  return (hidden - fresh) * update + fresh;
}

/// The gates are input, output, forget and cell.
Tensors Cell::stepLstm(const Tensor &projected, const Tensors &state) const {
  Tensor gates = projected + recur(state[0], 0, 4);
  auto gate = [&](int64_t index, const Tensor &cells) {
    Tensor x = getGates(gates, 1, index);
    return activate(0,
                    peepholes ? x + getGates(*peepholes, 0, index) * cells : x);
  };
  Tensor input = gate(0, state[1]);
  Tensor forget = couplesGates ? 1 - input : gate(2, state[1]);
  Tensor cells = forget * state[1] + input * activate(1, getGates(gates, 1, 3));
  // As in ONNX Runtime, `clip` bounds the gates but not the cells.
  return {gate(1, cells) * activations[2](cells), cells};
}

Tensors Cell::step(const Tensor &projected, const Tensors &state) const {
  if (kind == Kind::Lstm)
    return stepLstm(projected, state);
  return {kind == Kind::Gru ? stepGru(projected, state[0])
                            : activate(0, projected + recur(state[0], 0, 1))};
}

//===-- Activations -------------------------------------------------------===//

namespace {

/// `activation_alpha` or `activation_beta`. Each activation that has the
/// parameter takes the next value.
struct Parameters {
  Reals values;
  size_t used = 0;

  double take(double otherwise) {
    return used < values.size() ? values[used++] : otherwise;
  }
};

} // namespace

static Activation getActivation(const std::string &spelling, Parameters &alphas,
                                Parameters &betas) {
  std::string name;
  for (unsigned char letter : spelling)
    name += static_cast<char>(std::tolower(letter));
  using T = const Tensor &;
  if (name == "sigmoid" || name == "tanh" || name == "relu" ||
      name == "softplus")
    return [name](T x) { return call("aten." + name, x); };
  if (name == "softsign")
    return [](T x) { return x / (1 + abs(x)); };
  if (name == "leakyrelu")
    return
        [a = alphas.take(0.01)](T x) { return call("aten.leaky_relu", x, a); };
  if (name == "elu")
    return [a = alphas.take(1)](T x) { return call("aten.elu", x, a); };
  if (name == "thresholdedrelu")
    return [a = alphas.take(1)](T x) { return select(x > a, x, 0); };
  if (name == "affine")
    return [a = alphas.take(1), b = betas.take(0)](T x) { return a * x + b; };
  if (name == "scaledtanh")
    return [a = alphas.take(1), b = betas.take(1)](T x) {
      return a * tanh(b * x);
    };
  if (name == "hardsigmoid")
    return [a = alphas.take(0.2), b = betas.take(0.5)](T x) {
      return clamp(a * x + b, 0, 1);
    };
  fail("there is no activation '{0}'", spelling);
}

/// For each direction, those of its cell.
static std::vector<std::vector<Activation>>
getActivations(const Node &node, Kind kind, size_t directions) {
  Strings usual = kind == Kind::Rnn   ? Strings{"Tanh"}
                  : kind == Kind::Gru ? Strings{"Sigmoid", "Tanh"}
                                      : Strings{"Sigmoid", "Tanh", "Tanh"};
  Strings names = node.get<Strings>("activations", {});
  size_t count = usual.size();
  // RNN's default lists two, whatever the direction.
  require(names.empty() || names.size() == count * directions ||
              (kind == Kind::Rnn && names.size() == 2),
          "expected {0} activations, but got {1}", count * directions,
          names.size());
  Parameters alphas = {node.get<Reals>("activation_alpha", {})};
  Parameters betas = {node.get<Reals>("activation_beta", {})};
  std::vector<std::vector<Activation>> activations(directions);
  for (size_t i = 0; i < count * directions; ++i)
    activations[i / count].push_back(getActivation(
        names.empty() ? usual[i % count] : names[i], alphas, betas));
  return activations;
}

//===-- Layers ------------------------------------------------------------===//

/// An input of floats that must have `shape`, in the dtype of computation.
static optional<Tensor> findFloats(const Node &node, size_t input,
                                   std::string_view name, const Shape &shape) {
  optional<Tensor> x = node.find(input);
  if (!x)
    return x;
  require(x->dtype() == node[0].dtype() && sameShape(x->shape(), shape),
          "{0} must be {1} of shape {2}, but is {3} of shape {4}", name,
          node[0].dtype(), shape, x->dtype(), x->shape());
  return widen(refine(*x, shape));
}

/// `sequence_lens`, as a column.
static optional<Tensor> findLengths(const Node &node, const Tensor &x) {
  optional<Tensor> given = node.find(4);
  if (!given)
    return given;
  require(isInteger(given->dtype()) && sameShape(given->shape(), {x.size(1)}),
          "sequence_lens must hold {0} integers, but is {1} of shape {2}",
          x.size(1), given->dtype(), given->shape());
  Tensor lengths = reshape(given->to(DType::Int64), {x.size(1), 1});
  return guard(lengths, (lengths >= 0) & (lengths <= x.size(0)),
               "the length {0} is out of range for {1} steps", x.size(0));
}

/// Takes `state` through (time, batch, gates), and gives each step's hidden
/// vectors. Beyond its length, a sequence keeps its state and gives zeros.
static Tensor runCell(const Cell &cell, const Tensor &projected, Tensors &state,
                      const optional<Tensor> &lengths, bool isReversed) {
  Tensor y = runSteps(
      projected, state, isReversed,
      [&](const Size &time, const Tensor &gates, const Tensors &before) {
        Tensors next = cell.step(gates, before);
        for (size_t i = 0; i < next.size() && lengths; ++i)
          next[i] = select(*lengths > time, next[i], before[i]);
        return next;
      });
  if (!lengths)
    return y;
  // ONNX Runtime gives an empty sequence zeros, not its first state.
  for (Tensor &part : state)
    part = select(*lengths > 0, part, 0);
  return select(iota(y.shape(), 0) < *lengths, y, 0);
}

static Tensors runLayer(Kind kind, const Node &node) {
  Tensor input = node[0];
  require(
      input.isFloat() && input.rank() == 3 && node[1].rank() == 3 &&
          node[2].rank() == 3,
      "X, W and R must hold floats in 3 dims, but X is {0} and their shapes "
      "are {1}, {2} and {3}",
      input.dtype(), input.shape(), node[1].shape(), node[2].shape());
  node.ignore({"output_sequence"});
  bool isLstm = kind == Kind::Lstm,
       isBatchFirst = node.get<bool>("layout", false);
  auto swapBatch = [&](const Tensor &y) {
    return isBatchFirst ? swapAxes(y, 0, 1) : y;
  };
  auto direction = choose<Direction>(node, "direction",
                                     {"forward", "reverse", "bidirectional"});
  int64_t directions = direction == Direction::Both ? 2 : 1;
  optional<int64_t> stated = node.find<int64_t>("hidden_size");
  Size width = node[2].size(2);
  require(!stated || width == *stated,
          "'hidden_size' is {0}, but R has the shape {1}", stated.value_or(0),
          node[2].shape());
  optional<double> clip = node.find<double>("clip");
  require(clip.value_or(1) > 0, "'clip' must be positive, but is {0}",
          clip.value_or(1));

  Tensor x = widen(swapBatch(input));
  Size batch = x.size(1), rows = width * (isLstm              ? 4
                                          : kind == Kind::Gru ? 3
                                                              : 1);
  Tensor inputWeights =
      *findFloats(node, 1, "W", {directions, rows, x.size(2)});
  Tensor hiddenWeights = *findFloats(node, 2, "R", {directions, rows, width});
  optional<Tensor> biases = findFloats(node, 3, "B", {directions, 2 * rows});
  optional<Tensor> lengths = findLengths(node, x), peepholes;
  Tensors first;
  for (size_t i = 0; i < (isLstm ? 2 : 1); ++i) {
    optional<Tensor> given =
        findFloats(node, 5 + i, i ? "initial_c" : "initial_h",
                   isBatchFirst ? Shape{batch, directions, width}
                                : Shape{directions, batch, width});
    first.push_back(given ? swapBatch(*given)
                          : full({directions, batch, width}, 0, x.dtype()));
  }
  if (isLstm)
    peepholes = findFloats(node, 7, "P", {directions, 3 * width});
  auto activations = getActivations(node, kind, directions);

  // The hidden vectors of each step, then each part of the last state.
  std::vector<Tensors> parts(1 + first.size());
  for (int64_t i = 0; i < directions; ++i) {
    auto own = [&](const Tensor &all) {
      return squeeze(slice(all, 0, i, 1), {0});
    };
    auto getBias = [&](const Size &start) {
      return biases ? optional(slice(own(*biases), 0, start, rows)) : biases;
    };
    Cell cell = {kind,
                 width,
                 own(hiddenWeights),
                 getBias(rows),
                 peepholes ? optional(own(*peepholes)) : peepholes,
                 activations[i],
                 clip,
                 kind == Kind::Gru &&
                     node.get<bool>("linear_before_reset", false),
                 isLstm && node.get<bool>("input_forget", false)};
    Tensors state;
    for (const Tensor &part : first)
      state.push_back(own(part));
    Tensor y =
        runCell(cell, call("aten.linear", x, own(inputWeights), getBias(0)),
                state, lengths, i == 1 || direction == Direction::Reverse);
    parts[0].push_back(unsqueeze(y, {1}));
    for (size_t j = 0; j < state.size(); ++j)
      parts[j + 1].push_back(unsqueeze(state[j], {0}));
  }
  Tensor y = concat(parts[0], 1).to(input.dtype());
  Tensors results = {isBatchFirst ? moveAxis(y, 2, 0) : y};
  for (size_t j = 1; j < parts.size(); ++j)
    results.push_back(swapBatch(concat(parts[j], 0)).to(input.dtype()));
  return results;
}

void addRecurrent(Table &ops) {
  ops.define("RNN", [](const Node &node) { return runLayer(Kind::Rnn, node); });
  ops.define("GRU", [](const Node &node) { return runLayer(Kind::Gru, node); });
  ops.define("LSTM",
             [](const Node &node) { return runLayer(Kind::Lstm, node); });
}

} // namespace taper::ops::onnx
