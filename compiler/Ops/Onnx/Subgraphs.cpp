// Operators that run a subgraph: If, Loop and Scan.
#include "compiler/Ops/Control.h"
#include "compiler/Ops/Narrow.h"
#include "compiler/Ops/Onnx/Axes.h"
#include "compiler/Ops/Onnx/Rounds.h"

namespace taper::ops::onnx {

static Scalar getCondition(const Tensor &x) {
  require(x.isBool(), "a condition must be a bool, but is {0}", x.dtype());
  return getElement(x);
}

static Tensors getTensors(const Operands &operands, size_t first) {
  Tensors tensors;
  for (size_t i = first; i < operands.size(); ++i) {
    require(operands[i].isTensor(), "output {0} of the body must be a tensor",
            i);
    tensors.push_back(operands[i].getTensor());
  }
  return tensors;
}

/// `Node::isUsed` of the outputs from `begin` up to `end`.
static std::vector<bool> listUsed(const Node &node, size_t begin, size_t end) {
  std::vector<bool> isUsed;
  for (size_t output = begin; output < end; ++output)
    isUsed.push_back(node.isUsed(output));
  return isUsed;
}

//===-- If ----------------------------------------------------------------===//

static Operands choose(const Node &node) {
  for (size_t graph : {0, 1})
    require(node.numGraphOutputs(graph) == node.numOutputs(),
            "a branch has {0} outputs, but the node has {1}",
            node.numGraphOutputs(graph), node.numOutputs());
  Scalar condition = getCondition(node[0]);
  optional<bool> running;
  auto take = [&](bool holds) {
    running = holds;
    Operands results = node.runGraph(holds ? 1 : 0, {});
    running.reset();
    // The branches need not agree on what nothing reads.
    for (size_t i = 0; i < results.size(); ++i)
      if (!node.isUsed(i))
        results[i] = Operand();
    return results;
  };
  auto takeEither = [&] {
    return branch(
        condition, [&] { return take(true); }, [&] { return take(false); });
  };
  if (condition.isConstant())
    return takeEither();

  Operands results;
  optional<Rejection> rejection = attempt([&] { results = takeEither(); });
  if (!rejection)
    return results;
  // A branch may be invalid for the shapes at hand, so long as it is not taken.
  if (running && !rejection->isUnsupported) {
    bool isInvalid = *running;
    require(isInvalid ? !condition : condition, "in the {0} branch: {1}",
            std::string_view(isInvalid ? "then" : "else"),
            std::string_view(rejection->what()));
    return take(!isInvalid);
  }
  askForConstant(condition);
  endAttempt(*rejection);
  return takeEither();
}

//===-- Loop --------------------------------------------------------------===//

static Operands repeat(const Node &node) {
  Operands carried;
  for (size_t input = 2; input < node.numInputs(); ++input)
    carried.push_back(node.operand(input));
  size_t first = 1 + carried.size();
  require(node.numGraphOutputs(0) >= first &&
              node.numGraphOutputs(0) > node.numOutputs(),
          "the body must give a condition, the {0} carried values and the scan "
          "outputs, but has {1} outputs for the node's {2}",
          carried.size(), node.numGraphOutputs(0), node.numOutputs());

  // The body gets these as 0-d tensors, or as vectors if it declares so.
  auto makeInput = [&](size_t input, const Scalar &value, DType dtype) {
    bool isVector = node.findGraphInputRank(0, input) == 1;
    return full(isVector ? Shape{1} : Shape{}, value, dtype);
  };
  auto body = [&](const Size &number, Operands arguments) {
    arguments.insert(arguments.begin(), {makeInput(0, number, DType::Int64),
                                         makeInput(1, true, DType::Bool)});
    Operands results = node.runGraph(0, arguments);
    // Without a condition of the node's own, the specification ignores the
    // body's. ONNX's reference and ONNX Runtime both obey it.
    return Round{getCondition(results[0].getTensor()),
                 {results.begin() + 1, results.begin() + first},
                 getTensors(results, first)};
  };

  optional<Size> most;
  if (optional<Tensor> count = node.find(0)) {
    require(isInteger(count->dtype()),
            "the trip count must be an integer, but is {0}", count->dtype());
    most = getElement(*count).toInt();
  }
  // Exporters write a `while` with the largest count.
  if (most && most->equals(INT64_MAX))
    most.reset();
  optional<Tensor> starts = node.find(1);
  return run({.most = most,
              .starts = starts ? getCondition(*starts) : true,
              .carried = carried,
              .isUsed = listUsed(node, first - 1, node.numGraphOutputs(0) - 1),
              .body = body});
}

//===-- Scan --------------------------------------------------------------===//

/// An attribute that has a member for each scan input or output, by default 0.
static Ints getEach(const Node &node, std::string_view name, size_t count) {
  Ints values = node.get<Ints>(name, Ints(count, 0));
  require(values.size() == count, "'{0}' is {1}, but must have {2} members",
          name, values, count);
  return values;
}

static Ints getDirections(const Node &node, std::string_view name,
                          size_t count) {
  Ints directions = getEach(node, name, count);
  for (int64_t each : directions)
    require(each == 0 || each == 1, "'{0}' must hold 0 or 1, but is {1}", name,
            directions);
  return directions;
}

template <typename Move>
static Tensor moveCodes(const Tensor &x, Move move) {
  return fromCodes(move(getCodes(x)), x.dtype());
}

static Tensor getRow(const Tensor &x, int64_t axis, const Size &position) {
  return moveCodes(x, [&](const Tensor &codes) {
    return squeeze(slice(codes, axis, position, 1), {axis});
  });
}

namespace {

struct Scanned {
  Tensor tensor;
  int64_t axis;
  bool isReversed;
};

} // namespace

/// Gives the last states, then the scan outputs with their rows along axis 0.
static Operands runScan(const Node &node, const Tensors &states,
                        const std::vector<Scanned> &inputs,
                        const Size &length) {
  auto body = [&](const Size &number, Operands arguments) {
    for (const Scanned &input : inputs)
      arguments.emplace_back(
          getRow(input.tensor, input.axis,
                 input.isReversed ? length - 1 - number : number));
    Operands results = node.runGraph(0, arguments);
    Tensors rows = getTensors(results, states.size());
    results.resize(states.size());
    return Round{true, results, rows};
  };
  return run({.most = length,
              .starts = true,
              .carried = {states.begin(), states.end()},
              .isUsed = listUsed(node, states.size(), node.numGraphOutputs(0)),
              .body = body});
}

/// The size that all `tensors` have along their `axes`.
static Size getLength(const Tensors &tensors, const Ints &axes) {
  Size length = tensors[0].size(axes[0]);
  for (size_t i = 1; i < tensors.size(); ++i)
    require(tensors[i].size(axes[i]) == length,
            "the inputs must be equally long, but one has {0} rows and another "
            "{1}",
            length, tensors[i].size(axes[i]));
  return length;
}

/// Before opset 9, every operand has a batch axis first, then that of the rows.
static Operands scanBatches(const Node &node, const Tensors &states,
                            const Tensors &inputs) {
  Ints directions = getDirections(node, "directions", inputs.size());
  Tensors all = states;
  all.insert(all.end(), inputs.begin(), inputs.end());
  for (size_t i = 0; i < all.size(); ++i)
    require(all[i].rank() > (i < states.size() ? 0 : 1),
            "an input of shape {0} lacks the axis of batches or of rows",
            all[i].shape());
  Size batches = getLength(all, Ints(all.size(), 0));
  Size longest = getLength(inputs, Ints(inputs.size(), 1));
  optional<Tensor> lengths = node.find(0);
  if (lengths)
    require(sameShape(lengths->shape(), {batches}),
            "sequence_lens must have the shape [{0}], but has {1}", batches,
            lengths->shape());

  auto body = [&](const Size &batch, const Operands &) {
    Size length = longest;
    if (lengths) {
      length = getElement(getRow(*lengths, 0, batch)).toInt();
      require(length >= 0 && length <= longest,
              "a sequence's length must be from 0 to {0}, but is {1}", longest,
              length);
    }
    Tensors initial;
    for (const Tensor &state : states)
      initial.push_back(getRow(state, 0, batch));
    std::vector<Scanned> scanned;
    for (size_t i = 0; i < inputs.size(); ++i)
      scanned.push_back({getRow(inputs[i], 0, batch), 0, directions[i] == 1});
    Tensors rows;
    for (const Operand &result : runScan(node, initial, scanned, length)) {
      Tensor row = result.isNone() ? Tensor(0) : result.getTensor();
      if (lengths && rows.size() >= states.size() && !result.isNone()) {
        Shape low(row.rank(), 0), high = low, shape = row.shape();
        high[0] = max(longest - length, 0);
        shape[0] = longest;
        row = refine(pad(row, low, high), shape);
      }
      rows.push_back(row);
    }
    return Round{true, {}, rows};
  };
  return run({.most = batches,
              .starts = true,
              .isUsed = listUsed(node, 0, node.numGraphOutputs(0)),
              .body = body});
}

static Operands scanRows(const Node &node) {
  Tensors states = node.inputs(node.opset() < 9 ? 1 : 0);
  int64_t count = node.get<int64_t>("num_scan_inputs");
  require(count > 0 && count <= std::ssize(states),
          "num_scan_inputs must be from 1 to {0}, but is {1}", states.size(),
          count);
  Tensors inputs(states.end() - count, states.end());
  states.erase(states.end() - count, states.end());
  require(node.numGraphOutputs(0) >= std::max(states.size(), node.numOutputs()),
          "the body must give the {0} states and the scan outputs, but has {1} "
          "outputs for the node's {2}",
          states.size(), node.numGraphOutputs(0), node.numOutputs());
  if (node.opset() < 9)
    return scanBatches(node, states, inputs);

  Ints axes = getEach(node, "scan_input_axes", count);
  Ints directions = getDirections(node, "scan_input_directions", count);
  std::vector<Scanned> scanned;
  for (int64_t i = 0; i < count; ++i) {
    axes[i] = toAxis(axes[i], inputs[i].rank());
    scanned.push_back({inputs[i], axes[i], directions[i] == 1});
  }
  Operands results = runScan(node, states, scanned, getLength(inputs, axes));

  size_t outputs = results.size() - states.size();
  axes = getEach(node, "scan_output_axes", outputs);
  directions = getDirections(node, "scan_output_directions", outputs);
  for (size_t i = 0; i < outputs; ++i) {
    Operand &result = results[states.size() + i];
    if (result.isNone())
      continue;
    result = moveCodes(result.getTensor(), [&](const Tensor &rows) {
      return moveAxis(directions[i] == 1 ? reverse(rows, {0}) : rows, 0,
                      toAxis(axes[i], rows.rank()));
    });
  }
  return results;
}

void addSubgraphs(Table &ops) {
  ops.define("If", choose);
  ops.define("Loop", repeat);
  ops.define("Scan", scanRows);
}

} // namespace taper::ops::onnx
