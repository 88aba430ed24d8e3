// LSTMs, GRUs and plain recurrent networks.
#include "compiler/Ops/Aten/Recurrent.h"
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Control.h"

namespace taper::ops {

using MaybeTensor = optional<Tensor>;

namespace {

enum class Kind : uint8_t { Tanh, Relu, Gru, Lstm };

/// One direction of one layer. Its state is the hidden vectors and, for an
/// LSTM, the cells; each is (batch, features) in the dtype of computation.
struct Cell {
  Kind kind;
  Tensor inputWeight, hiddenWeight;
  MaybeTensor inputBias, hiddenBias, projection = std::nullopt;

  int64_t countGates() const {
    return kind == Kind::Lstm ? 4 : kind == Kind::Gru ? 3 : 1;
  }
  Size getWidth() const { return floorDiv(inputWeight.size(0), countGates()); }

  Tensors prepare(const Tensor &x, const Tensors &state) const;
  Tensor project(const Tensor &x) const;
  Tensors step(const Tensor &projected, const Tensors &state) const;
  Tensor run(const Tensor &x, Tensors &state, bool isReversed) const;
};

} // namespace

static Tensor linear(const Tensor &x, const Tensor &weight,
                     const MaybeTensor &bias) {
  return call("aten.linear", x, widen(weight),
              bias ? MaybeTensor(widen(*bias)) : bias);
}

static Tensor sigmoid(const Tensor &x) { return call("aten.sigmoid", x); }

/// Checks a first state against the input, (..., batch, features).
Tensors Cell::prepare(const Tensor &x, const Tensors &state) const {
  size_t count = kind == Kind::Lstm ? 2 : 1;
  require(state.size() == count, "expected {0} states, but got {1}", count,
          state.size());
  require(inputWeight.rank() == 2 && hiddenWeight.rank() == 2 &&
              hiddenWeight.size(0) == getWidth() * countGates(),
          "the weights {0} and {1} must be matrices with equal rows for each "
          "of {2} gates",
          inputWeight.shape(), hiddenWeight.shape(), countGates());
  Tensors prepared;
  for (const Tensor &part : state) {
    require(part.isFloat() && part.dtype() == inputWeight.dtype(),
            "the state and the weights must have one float dtype, but are {0} "
            "and {1}",
            part.dtype(), inputWeight.dtype());
    Shape shape = {x.size(-2), projection && prepared.empty()
                                   ? projection->size(0)
                                   : getWidth()};
    require(sameShape(part.shape(), shape),
            "the state of a layer must have the shape {0}, but has {1}", shape,
            part.shape());
    prepared.push_back(widen(refine(part, shape)));
  }
  return prepared;
}

/// The part of the gates that does not depend on the state.
Tensor Cell::project(const Tensor &x) const {
  return linear(widen(x), inputWeight, inputBias);
}

Tensors Cell::step(const Tensor &projected, const Tensors &state) const {
  Tensor recurrent = linear(state[0], hiddenWeight, hiddenBias);
  auto gate = [&](const Tensor &gates, int64_t index) {
    return slice(gates, 1, index * getWidth(), getWidth());
  };
  if (kind == Kind::Gru) {
    Tensor reset = sigmoid(gate(projected, 0) + gate(recurrent, 0));
    Tensor update = sigmoid(gate(projected, 1) + gate(recurrent, 1));
    Tensor fresh = tanh(gate(projected, 2) + reset * gate(recurrent, 2));
    return {(state[0] - fresh) * update + fresh};
  }
  Tensor gates = projected + recurrent;
  if (kind != Kind::Lstm)
    return {kind == Kind::Tanh ? tanh(gates) : maximum(gates, 0)};
  Tensor cells = sigmoid(gate(gates, 1)) * state[1] +
                 sigmoid(gate(gates, 0)) * tanh(gate(gates, 2));
  Tensor hidden = sigmoid(gate(gates, 3)) * tanh(cells);
  return {projection ? linear(hidden, *projection, {}) : hidden, cells};
}

Tensor runSteps(const Tensor &projected, Tensors &state, bool isReversed,
                const Step &step) {
  Size length = projected.size(0);
  Operands carried(state.begin(), state.end());
  carried.emplace_back(
      full({length, state[0].size(0), state[0].size(1)}, 0, state[0].dtype()));
  auto getState = [](const Operands &operands) {
    Tensors tensors;
    for (size_t i = 0; i + 1 < operands.size(); ++i)
      tensors.push_back(operands[i].getTensor());
    return tensors;
  };
  carried = loop(length, carried, [&](const Size &i, const Operands &before) {
    Size time = isReversed ? length - 1 - i : i;
    Tensors next = step(time, take(projected, 0, time), getState(before));
    next.push_back(scatter(before.back().getTensor(), {time}, {0}, 0, next[0]));
    return Operands(next.begin(), next.end());
  });
  state = getState(carried);
  return carried.back().getTensor();
}

/// Takes `state` through (time, batch, features), and gives each step's hidden
/// vectors.
Tensor Cell::run(const Tensor &x, Tensors &state, bool isReversed) const {
  require(x.rank() == 3 && x.size(0) > 0,
          "the input must have 3 dims and at least one step, but is {0}",
          x.shape());
  state = prepare(x, state);
  return runSteps(project(x), state, isReversed,
                  [&](const Size &, const Tensor &gates,
                      const Tensors &before) { return step(gates, before); });
}

static void requireInputType(const Tensor &x, const Tensor &weight) {
  require(x.dtype() == weight.dtype(),
          "the input must have the weights' dtype, {0}, but is {1}",
          weight.dtype(), x.dtype());
}

static Tensors runCell(const Cell &cell, const Tensor &x,
                       const Tensors &state) {
  require(x.rank() == 2, "the input must have 2 dims, but is {0}", x.shape());
  requireInputType(x, cell.inputWeight);
  Tensors next = cell.step(cell.project(x), cell.prepare(x, state));
  for (Tensor &part : next)
    part = part.to(x.dtype());
  return next;
}

/// Gives the output, then each part of the last state.
static Tensors runLayers(Kind kind, const Tensor &input, const Tensors &first,
                         const Tensors &weights, bool hasBiases, int64_t layers,
                         const Scalar &dropout, bool train,
                         bool isBidirectional, bool isBatchFirst) {
  int64_t directions = isBidirectional ? 2 : 1, count = layers * directions;
  size_t plain = hasBiases ? 4 : 2;
  bool projects = kind == Kind::Lstm && weights.size() == count * (plain + 1);
  require(layers > 0 && weights.size() == count * (plain + projects),
          "{0} weights do not suit {1} layers in {2} directions",
          weights.size(), layers, directions);
  require(input.rank() == 3, "the input must have 3 dims, but is {0}",
          input.shape());
  requireInputType(input, weights[0]);
  for (const Tensor &part : first)
    require(part.rank() == 3 && part.size(0) == count,
            "the state must have the shape [{0}, batch, features], but has {1}",
            count, part.shape());

  Tensor x = isBatchFirst ? swapAxes(input, 0, 1) : input;
  std::vector<Tensors> last(first.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0 && train && !dropout.equals(0))
      x = call("aten.dropout", x, dropout, true);
    Tensors outputs;
    for (int64_t direction = 0; direction < directions; ++direction) {
      int64_t index = layer * directions + direction;
      const Tensor *own = &weights[index * (plain + projects)];
      auto given = [&](bool isGiven, size_t i) {
        return isGiven ? MaybeTensor(own[i]) : std::nullopt;
      };
      Cell cell = {kind,
                   own[0],
                   own[1],
                   given(hasBiases, 2),
                   given(hasBiases, 3),
                   given(projects, plain)};
      Tensors state;
      for (const Tensor &part : first)
        state.push_back(squeeze(slice(part, 0, index, 1), {0}));
      outputs.push_back(cell.run(x, state, direction == 1));
      for (size_t i = 0; i < state.size(); ++i)
        last[i].push_back(unsqueeze(state[i], {0}));
    }
    x = concat(outputs, 2);
  }
  Tensors results = {(isBatchFirst ? swapAxes(x, 0, 1) : x).to(input.dtype())};
  for (const Tensors &parts : last)
    results.push_back(concat(parts, 0).to(input.dtype()));
  return results;
}

static tuple<Tensor, Tensor, Tensor>
lstm(Tensor x, Tensors state, Tensors weights, bool hasBiases, int64_t layers,
     Scalar dropout, bool train, bool isBidirectional, bool isBatchFirst) {
  Tensors results = runLayers(Kind::Lstm, x, state, weights, hasBiases, layers,
                              dropout, train, isBidirectional, isBatchFirst);
  return {results[0], results[1], results[2]};
}

static tuple<Tensor, Tensor> lstmCell(Tensor x, Tensors state, Tensor wx,
                                      Tensor wh, MaybeTensor bx,
                                      MaybeTensor bh) {
  Tensors next = runCell({Kind::Lstm, wx, wh, bx, bh}, x, state);
  return {next[0], next[1]};
}

/// One direction of one LSTM layer, with time first whatever the flag says.
/// The last result is oneDNN's workspace.
static tuple<Tensor, Tensor, Tensor, Tensor>
mkldnnLayer(Tensor x, Tensor wx, Tensor wh, Tensor bx, Tensor bh, Tensor hidden,
            Tensor cells, bool isReversed, Ints batchSizes, int64_t mode,
            Unused, Unused, bool hasBiases, Unused, Unused, Unused) {
  constexpr int64_t kLstm = 2;
  if (mode != kLstm || !batchSizes.empty())
    unsupported("a packed sequence, or a layer that is no LSTM");
  Cell cell = {Kind::Lstm, wx, wh, {}, {}};
  if (hasBiases)
    cell = {Kind::Lstm, wx, wh, bx, bh};
  Tensors state = {flatten(hidden, 0, hidden.axis(-1)),
                   flatten(cells, 0, cells.axis(-1))};
  Tensor y = cell.run(x, state, isReversed);
  return {y.to(x.dtype()), reshape(state[0], hidden.shape()).to(hidden.dtype()),
          reshape(state[1], cells.shape()).to(cells.dtype()),
          full({0}, 0, DType::UInt8)};
}

template <Kind How>
static void addNetwork(OpTable &ops, const std::string &name) {
  ops.define(name + ".input", [](Tensor x, Tensor state, Tensors weights,
                                 bool hasBiases, int64_t layers, Scalar dropout,
                                 bool train, bool isBidirectional,
                                 bool isBatchFirst) {
    Tensors results = runLayers(How, x, {state}, weights, hasBiases, layers,
                                dropout, train, isBidirectional, isBatchFirst);
    return tuple(results[0], results[1]);
  });
  ops.define(name + "_cell", [](Tensor x, Tensor state, Tensor wx, Tensor wh,
                                MaybeTensor bx, MaybeTensor bh) {
    return runCell({How, wx, wh, bx, bh}, x, {state})[0];
  });
}

void addRecurrent(OpTable &ops) {
  addNetwork<Kind::Tanh>(ops, "aten.rnn_tanh");
  addNetwork<Kind::Relu>(ops, "aten.rnn_relu");
  addNetwork<Kind::Gru>(ops, "aten.gru");
  ops.define("aten.lstm.input", lstm);
  ops.define("aten.lstm_cell", lstmCell);
  ops.define("aten.mkldnn_rnn_layer", mkldnnLayer);
}

} // namespace taper::ops
