#include "compiler/Ops/Onnx/Operators.h"

#include "compiler/Ops/NarrowValues.h"
#include "compiler/Ops/Onnx/Types.h"
#include "compiler/Ops/TorchValues.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace taper::ops::onnx {

static constexpr StringLiteral kOperatorPrefix = "onnx.",
                               kAttributePrefix = "torch.onnx.";
/// On the function. An operator from the body of an ONNX function may have a
/// version of its own.
static constexpr StringLiteral kVersionAttr = "torch.onnx_meta.opset_version",
                               kVersionsAttr = "torch.onnx_meta.opset_versions";

//===-- Domains and versions ----------------------------------------------===//

bool isOperator(Operation *op) {
  auto custom = dyn_cast<torch::OperatorOp>(op);
  return custom && custom.getName().starts_with(kOperatorPrefix);
}

static DictionaryAttr getOtherDomains(Operation *op) {
  auto function = op->getParentOfType<func::FuncOp>();
  auto domains = function->getAttrOfType<DictionaryAttr>(kVersionsAttr);
  return domains ? domains : DictionaryAttr::get(op->getContext());
}

static std::optional<int64_t> findVersion(Operation *op, StringRef domain) {
  Attribute version = op->getAttr(kVersionAttr);
  if (!version)
    version = domain.empty()
                  ? op->getParentOfType<func::FuncOp>()->getAttr(kVersionAttr)
                  : getOtherDomains(op).get(domain);
  auto number = dyn_cast_if_present<IntegerAttr>(version);
  return number ? number.getValue().trySExtValue() : std::nullopt;
}

static const Table::Entry *findIn(StringRef domain, Operation *op) {
  StringRef name =
      cast<torch::OperatorOp>(op).getName().drop_front(kOperatorPrefix.size());
  const Table::Entry *entry =
      Table::get().find((domain + (domain.empty() ? "" : ".") + name).str());
  std::optional<int64_t> version = findVersion(op, domain);
  return entry && (!version || *version >= entry->since) ? entry : nullptr;
}

/// Without a stated domain, the first of the function's that has the operator.
static StringRef getDomain(Operation *op) {
  if (auto stated = op->getAttrOfType<StringAttr>(kDomainAttr))
    return stated;
  if (!findIn("", op))
    for (NamedAttribute domain : getOtherDomains(op))
      if (findIn(domain.getName(), op))
        return domain.getName();
  return "";
}

const Table::Entry *findDefinition(Operation *op) {
  return isOperator(op) ? findIn(getDomain(op), op) : nullptr;
}

//===-- Nodes -------------------------------------------------------------===//

struct Node::State {
  Operation *op;
  int64_t opset;
  const Operands &inputs;
  LowerBlock lowerBlock;
  std::set<size_t> readInputs;
  llvm::StringSet<> readAttributes;
  /// The narrow dtype whose codes the definition is moving.
  optional<DType> moved;

  /// An input or an attribute, as the definition gets it.
  Tensor admit(const Tensor &x) {
    if (!isNarrow(x.dtype()))
      return x;
    StringRef name = cast<torch::OperatorOp>(op).getName();
    NarrowRule rule = getNarrowRule(name.drop_front(kOperatorPrefix.size()));
    if (rule == NarrowRule::Refuse)
      unsupported("tensors of {0}", x.dtype());
    if (rule != NarrowRule::Move)
      return rule == NarrowRule::Decode ? ops::decode(x) : x;
    require(moved.value_or(x.dtype()) == x.dtype(),
            "the inputs must have one type, but are {0} and {1}",
            moved.value_or(x.dtype()), x.dtype());
    moved = x.dtype();
    return getCodes(x);
  }

  Block &getGraph(size_t graph) const {
    require(graph < op->getNumRegions(), "a subgraph is missing");
    Region &region = op->getRegion(graph);
    require(region.hasOneBlock() && !region.front().empty() &&
                isa<torch::OperatorTerminatorOp>(region.front().back()),
            "a subgraph must be one block that ends in "
            "torch.operator_terminator");
    return region.front();
  }
};

int64_t Node::opset() const { return state.opset; }

size_t Node::numInputs() const { return state.inputs.size(); }

size_t Node::numOutputs() const { return state.op->getNumResults(); }

bool Node::isUsed(size_t output) const {
  return output < numOutputs() && !state.op->getResult(output).use_empty();
}

Operand Node::operand(size_t input) const {
  state.readInputs.insert(input);
  Operand value = input < numInputs() ? state.inputs[input] : Operand();
  return value.isTensor() ? state.admit(value.getTensor()) : value;
}

optional<Tensor> Node::find(size_t input) const {
  Operand value = operand(input);
  if (value.isNone())
    return std::nullopt;
  require(value.isTensor(), "input {0} must be a tensor", input);
  return value.getTensor();
}

Tensor Node::operator[](size_t input) const {
  optional<Tensor> tensor = find(input);
  if (!tensor)
    fail("input {0} is missing", input);
  return *tensor;
}

Tensors Node::inputs(size_t first) const {
  Tensors tensors;
  for (size_t input = first; input < numInputs(); ++input)
    tensors.push_back((*this)[input]);
  return tensors;
}

size_t Node::numGraphs() const { return state.op->getNumRegions(); }

size_t Node::numGraphInputs(size_t graph) const {
  return state.getGraph(graph).getNumArguments();
}

optional<int64_t> Node::findGraphInputRank(size_t graph, size_t input) const {
  if (input >= numGraphInputs(graph))
    return std::nullopt;
  auto type = dyn_cast<torch::BaseTensorType>(
      state.getGraph(graph).getArgument(input).getType());
  if (!type || !type.getRanked())
    return std::nullopt;
  return type.getSizes().size();
}

size_t Node::numGraphOutputs(size_t graph) const {
  return state.getGraph(graph).back().getNumOperands();
}

Operands Node::runGraph(size_t graph, const Operands &arguments) const {
  require(arguments.size() == numGraphInputs(graph),
          "the subgraph takes {0} inputs, but gets {1}", numGraphInputs(graph),
          arguments.size());
  Emitter &emitter = Emitter::get();
  Location loc = emitter.getLocation();
  Operands results = state.lowerBlock(state.getGraph(graph), arguments);
  emitter.setLocation(loc);
  return results;
}

//===-- Attributes --------------------------------------------------------===//

static bool decode(Attribute attribute, optional<int64_t> &value) {
  if (auto integer = dyn_cast<IntegerAttr>(attribute))
    value = integer.getValue().trySExtValue();
  return value.has_value();
}

static bool decode(Attribute attribute, optional<bool> &value) {
  if (auto integer = dyn_cast<IntegerAttr>(attribute))
    value = !integer.getValue().isZero();
  return value.has_value();
}

static bool decode(Attribute attribute, optional<double> &value) {
  if (auto real = dyn_cast<FloatAttr>(attribute))
    value = real.getValueAsDouble();
  return value.has_value();
}

static bool decode(Attribute attribute, optional<std::string> &value) {
  if (auto text = dyn_cast<StringAttr>(attribute))
    value = text.str();
  return value.has_value();
}

static bool decode(Attribute attribute, optional<Tensor> &value) {
  if (auto elements = dyn_cast<ElementsAttr>(attribute))
    value = readAnyElements(elements);
  return value.has_value();
}

template <typename T>
static bool decode(Attribute attribute, optional<std::vector<T>> &value) {
  auto list = dyn_cast<ArrayAttr>(attribute);
  if (!list)
    return false;
  value.emplace();
  for (Attribute each : list) {
    optional<T> member;
    if (!decode(each, member))
      return false;
    value->push_back(*member);
  }
  return true;
}

template <typename T>
static constexpr std::string_view kKind = "a list of another kind";
template <>
constexpr std::string_view kKind<int64_t> = "an int";
template <>
constexpr std::string_view kKind<bool> = "an int";
template <>
constexpr std::string_view kKind<double> = "a float";
template <>
constexpr std::string_view kKind<std::string> = "a string";
template <>
constexpr std::string_view kKind<Tensor> = "a tensor";
template <>
constexpr std::string_view kKind<Ints> = "a list of ints";
template <>
constexpr std::string_view kKind<Reals> = "a list of floats";
template <>
constexpr std::string_view kKind<Strings> = "a list of strings";

template <typename T>
optional<T> Node::find(std::string_view name) const {
  ignore({name});
  optional<T> value;
  Attribute attribute = state.op->getAttr((kAttributePrefix + name).str());
  if (attribute && !decode(attribute, value))
    fail("the attribute '{0}' must be {1}", name, kKind<T>);
  if constexpr (std::same_as<T, Tensor>)
    if (value)
      value = state.admit(*value);
  return value;
}

template optional<int64_t> Node::find(std::string_view) const;
template optional<bool> Node::find(std::string_view) const;
template optional<double> Node::find(std::string_view) const;
template optional<std::string> Node::find(std::string_view) const;
template optional<Tensor> Node::find(std::string_view) const;
template optional<Ints> Node::find(std::string_view) const;
template optional<Reals> Node::find(std::string_view) const;
template optional<Strings> Node::find(std::string_view) const;

Strings Node::getGraphNames() const {
  optional<Strings> names;
  Attribute stated = state.op->getAttr("torch.onnx_meta.graph_names");
  return stated && decode(stated, names) ? *names : Strings();
}

void Node::ignore(std::initializer_list<std::string_view> names) const {
  for (std::string_view name : names)
    state.readAttributes.insert(name);
}

//===-- Running -----------------------------------------------------------===//

static void refuseUnread(const Node::State &state) {
  for (NamedAttribute attribute : state.op->getAttrs())
    if (StringRef name = attribute.getName();
        name.consume_front(kAttributePrefix) &&
        !state.readAttributes.contains(name))
      unsupported("the attribute '{0}'", std::string_view(name));
  for (auto [position, input] : llvm::enumerate(state.inputs))
    if (!input.isNone() && !state.readInputs.contains(position))
      unsupported("input {0}", position);
}

/// Gives moved codes their dtype back. Ordinary bytes among them would pass for
/// codes, and an index of a narrow type for the data.
static void restoreNarrow(const Node::State &state, Operands &results) {
  if (!state.moved)
    return;
  for (const Operand &input : state.inputs)
    if (input.isTensor())
      require(input.getTensor().dtype() != DType::UInt8,
              "the inputs must have one type, but are {0} and uint8",
              *state.moved);
  for (Operand &result : results) {
    if (!result.isTensor() || result.getTensor().dtype() != DType::UInt8)
      unsupported("tensors of {0}", *state.moved);
    result = fromCodes(result.getTensor(), *state.moved);
  }
}

/// torch-mlir's importer writes an unknown rank as 0, and types the members of
/// a sequence by one of them.
static bool isBinding(Type declared) {
  auto tensor = dyn_cast<torch::BaseTensorType>(declared);
  return tensor && tensor.getRanked() && !tensor.getSizes().empty();
}

Operands run(Operation *op, const Table::Entry &definition,
             const Operands &operands, LowerBlock lowerBlock) {
  StringRef domain = getDomain(op);
  std::optional<int64_t> opset = findVersion(op, domain);
  if (!opset)
    fail("the function has no version for this operator's domain in {0}",
         std::string_view(domain.empty() ? kVersionAttr : kVersionsAttr));
  if (domain.empty() && *opset > kNewestOpset)
    unsupported("opset {0}, which is newer than {1}", *opset, kNewestOpset);

  Node::State state{op, *opset, operands, lowerBlock};
  Node node(state);
  // Before opset 6, a hint for running in place.
  node.ignore({"consumed_inputs"});
  Operands results = definition.run(node);
  refuseUnread(state);
  restoreNarrow(state, results);
  for (size_t output = results.size(); output < node.numOutputs(); ++output)
    if (node.isUsed(output))
      unsupported("output {0}", output);
  results.resize(node.numOutputs());
  for (auto [result, value] : llvm::zip_equal(results, op->getResults())) {
    if (value.use_empty())
      result = Operand();
    else if (isBinding(value.getType()))
      result = conform(result, value.getType());
    // A number would give way in promotion, and ONNX has only tensors.
    if (result.isScalar() ||
        (result.isTensor() && result.getTensor().isNumber()))
      result = result.getTensor().to(result.getTensor().dtype());
  }
  return results;
}

} // namespace taper::ops::onnx
