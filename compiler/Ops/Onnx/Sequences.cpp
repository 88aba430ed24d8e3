// Operators on sequences and optionals. A sequence's length and an optional's
// presence are known during compilation.
#include "compiler/Ops/Control.h"
#include "compiler/Ops/Onnx/Axes.h"
#include "compiler/Ops/Onnx/OperandChecks.h"

#include <algorithm>

namespace taper::ops::onnx {

/// Each member is a value of the program, which would grow without bound.
static constexpr int64_t kMostMembers = 1 << 16;

static Tensors getSequence(const Node &node, size_t input) {
  Operand sequence = node.operand(input);
  require(sequence.isList(), "input {0} must be a sequence", input);
  return Parameter<Tensors>::from(sequence);
}

static Operands giveSequence(const Tensors &members) {
  if (!members.empty())
    requireOneDType(members);
  return {Operand(members)};
}

/// A position counts from the end if it is negative. `most` is the last one.
static Size getPosition(const Tensor &given, int64_t length, int64_t most) {
  require(isInteger(given.dtype()), "a position must be an integer, but is {0}",
          given.dtype());
  Size position = getElement(given).toInt();
  require(position >= -length && position <= most,
          "position {0} is out of range for a sequence of {1}", position,
          length);
  return select(position < 0, position + length, position);
}

//===-- Members -----------------------------------------------------------===//

/// Searches the members from `begin` up to `end` by halves.
static Operands pick(const Tensors &members, const Size &position,
                     int64_t begin, int64_t end) {
  if (end - begin == 1)
    return {members[begin]};
  int64_t middle = (begin + end) / 2;
  return branch(
      position < middle, [&] { return pick(members, position, begin, middle); },
      [&] { return pick(members, position, middle, end); });
}

static Operands getMember(const Node &node) {
  Tensors members = getSequence(node, 0);
  int64_t length = std::ssize(members);
  require(length > 0, "the sequence is empty");
  Size position = getPosition(node[1], length, length - 1);
  if (std::ranges::any_of(members, [&](const Tensor &member) {
        return member.rank() != members.front().rank();
      }))
    position = Scalar(position).specialize<int64_t>();
  return pick(members, position, 0, length);
}

static Operands insert(const Node &node) {
  Tensors members = getSequence(node, 0);
  int64_t length = std::ssize(members);
  optional<Tensor> given = node.find(2);
  Scalar position = given ? getPosition(*given, length, length) : length;
  members.insert(members.begin() + position.specialize<int64_t>(), node[1]);
  return giveSequence(members);
}

static Operands erase(const Node &node) {
  Tensors members = getSequence(node, 0);
  int64_t length = std::ssize(members);
  require(length > 0, "the sequence is empty");
  optional<Tensor> given = node.find(1);
  Scalar position =
      given ? getPosition(*given, length, length - 1) : length - 1;
  members.erase(members.begin() + position.specialize<int64_t>());
  return giveSequence(members);
}

//===-- Whole sequences ---------------------------------------------------===//

/// Parts of `length`, and one for the rest.
static Shape divide(const Size &extent, const Size &length) {
  require(length > 0, "the split must be positive, but is {0}", length);
  int64_t count = Scalar(ceilDiv(extent, length)).specialize<int64_t>();
  if (count > kMostMembers)
    unsupported("a sequence of {0} tensors", count);
  Shape lengths(count, length);
  if (count > 0)
    lengths.back() = extent - length * (count - 1);
  return lengths;
}

static Operands splitToSequence(const Node &node) {
  Tensor x = node[0];
  int64_t axis = toAxis(node.get<int64_t>("axis", 0), x.rank());
  optional<Tensor> split = node.find(1);
  bool keepsAxis = node.get<bool>("keepdims", true) || split;
  require(!split || split->rank() <= 1,
          "the split must be a number or a vector, but has the shape {0}",
          split ? split->shape() : Shape());
  Shape lengths = split ? getSizes(*split) : Shape{1};
  if (!split || split->rank() == 0)
    lengths = divide(x.size(axis), lengths.front());
  Tensors parts = Parameter<Tensors>::from(
      callWith("aten.split_with_sizes", {x, lengths, axis})[0]);
  if (!keepsAxis)
    for (Tensor &part : parts)
      part = squeeze(part, {axis});
  return giveSequence(parts);
}

static Tensor concatFromSequence(const Node &node) {
  Tensors members = getSequence(node, 0);
  require(!members.empty(), "the sequence is empty");
  bool isNew = node.get<bool>("new_axis", false);
  int64_t axis =
      toAxis(node.get<int64_t>("axis"), members.front().rank() + isNew);
  return isNew ? call("aten.stack", members, axis) : concat(members, axis);
}

/// Sequences go to the body member by member, and tensors whole.
static Operands mapMembers(const Node &node) {
  size_t length = getSequence(node, 0).size();
  Operands inputs;
  for (size_t input = 0; input < node.numInputs(); ++input) {
    const Operand &each = inputs.emplace_back(node.operand(input));
    if (each.isList())
      require(
          each.getList().size() == length,
          "the sequences must be equally long, but have {0} and {1} members",
          length, each.getList().size());
  }
  std::vector<Tensors> outputs(node.numGraphOutputs(0));
  for (size_t position = 0; position < length; ++position) {
    Operands arguments;
    for (const Operand &each : inputs)
      arguments.push_back(each.isList() ? each.getList()[position] : each);
    Operands results = node.runGraph(0, arguments);
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i].push_back(results[i].getTensor());
  }
  return {outputs.begin(), outputs.end()};
}

void addSequences(Table &ops) {
  ops.define("SequenceEmpty", [](const Node &node) {
    node.ignore({"dtype"});
    return giveSequence({});
  });
  ops.define("SequenceConstruct",
             [](const Node &node) { return giveSequence(node.inputs()); });
  ops.define("SequenceLength", [](const Node &node) {
    return full({}, getSequence(node, 0).size(), DType::Int64);
  });
  ops.define("SequenceAt", getMember);
  ops.define("SequenceInsert", insert);
  ops.define("SequenceErase", erase);
  ops.define("SplitToSequence", splitToSequence);
  ops.define("ConcatFromSequence", concatFromSequence);
  ops.define("SequenceMap", mapMembers);

  ops.define("Optional", [](const Node &node) {
    node.ignore({"type"});
    return Operands{node.operand(0)};
  });
  ops.define("OptionalHasElement", [](const Node &node) {
    return full({}, !node.operand(0).isNone(), DType::Bool);
  });
  ops.define("OptionalGetElement", [](const Node &node) {
    require(!node.operand(0).isNone(), "the optional holds nothing");
    return Operands{node.operand(0)};
  });
}

} // namespace taper::ops::onnx
