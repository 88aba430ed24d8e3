#include "compiler/Ops/Variants.h"

#include <algorithm>

namespace taper::ops {

using torch::Argument;
using torch::Kind;
using torch::Schema;
using torch::SchemaType;
using Types = std::vector<SchemaType>;

/// The types of the arguments that are not `out=` destinations.
static Types getInputTypes(const Schema &schema) {
  Types types;
  for (const Argument &argument : schema.arguments)
    if (!argument.isOut())
      types.push_back(argument.type);
  return types;
}

static bool isSameType(SchemaType lhs, SchemaType rhs) {
  lhs.listSize = rhs.listSize;
  return lhs == rhs;
}

/// The first defined overload that `accepts`.
template <typename Predicate>
static const Definition *findOverload(const OpTable &table,
                                      std::string_view baseName,
                                      Predicate accepts) {
  for (const Schema *schema : torch::getOverloads(baseName))
    if (const Definition *definition = table.find(schema->name);
        definition && accepts(*definition))
      return definition;
  return nullptr;
}

/// The overload without `out=` that takes `inputs`, and gives tensors.
static const Definition *findFunctional(const OpTable &table,
                                        std::string_view baseName,
                                        const Types &inputs) {
  return findOverload(table, baseName, [&](const Definition &definition) {
    const Schema &schema = *definition.schema;
    return !schema.hasOut() && !schema.returns.empty() &&
           schema.returns.front().type.kind == Kind::Tensor &&
           std::ranges::equal(getInputTypes(schema), inputs, isSameType);
  });
}

const Definition *findTwin(const OpTable &table, std::string_view baseName,
                           const Schema &schema) {
  if (schema.hasOut() || schema.returns.empty() ||
      schema.returns.front().type.kind != Kind::Tensor)
    return nullptr;
  return findFunctional(table, baseName, getInputTypes(schema));
}

/// `result`, as it is once stored in `destination`.
static Tensor store(const Tensor &result, const Tensor &destination) {
  require(canCast(result.dtype(), destination.dtype()),
          "a result of {0} cannot be stored in a tensor of {1}", result.dtype(),
          destination.dtype());
  return result.to(destination.dtype());
}

/// `view_copy` is `view`, since tensors are values here.
static std::optional<Definition> deriveCopy(const OpTable &table,
                                            const Schema &schema) {
  std::string_view name = schema.baseName, suffix = "_copy";
  if (!name.ends_with(suffix))
    return std::nullopt;
  name.remove_suffix(suffix.size());
  const Definition *view = findTwin(table, name, schema);
  if (!view || !view->schema->isView())
    return std::nullopt;
  return Definition{&schema, [view](const Operands &arguments) {
                      return callWith(view->schema->name, arguments);
                    }};
}

/// "aten.add" for "aten.add_", and "aten.__or__" for "aten.__ior__".
static std::string getFunctionalName(std::string name) {
  if (size_t at = name.find(".__i"); at != std::string::npos)
    return name.erase(at + 3, 1);
  if (name.ends_with('_'))
    name.pop_back();
  return name;
}

static Tensor storeInPlace(const Tensor &result, const Tensor &self) {
  require(sameShape(result.shape(), self.shape()),
          "a result of shape {0} cannot be stored in place in {1}",
          result.shape(), self.shape());
  return refine(store(result, self), self.shape());
}

static std::optional<Definition> deriveInPlace(const OpTable &table,
                                               const Schema &schema) {
  if (!schema.isInPlace() || schema.returns.size() != 1 ||
      std::ranges::count(schema.arguments, true, &Argument::written) != 1 ||
      !schema.arguments.front().written)
    return std::nullopt;
  const Definition *functional =
      findTwin(table, getFunctionalName(schema.baseName), schema);
  if (!functional)
    return std::nullopt;
  auto run = [functional](const Operands &arguments) -> Operands {
    Tensor self = arguments.front().getTensor();
    Tensor result =
        callWith(functional->schema->name, arguments).front().getTensor();
    if (functional->schema->isView())
      return {result};
    return {storeInPlace(result, self)};
  };
  return Definition{&schema, run};
}

/// Whether `functional` computes a `_foreach_` op's result for one member.
static bool takesMembers(const Definition &functional, const Types &members) {
  const Schema &schema = *functional.schema;
  if (schema.hasOut() || schema.returns.size() != 1 ||
      schema.returns.front().type != SchemaType{.kind = Kind::Tensor} ||
      schema.arguments.size() < members.size())
    return false;
  for (size_t i = 0; i < schema.arguments.size(); ++i) {
    const Argument &argument = schema.arguments[i];
    if (i < members.size() ? !isSameType(argument.type, members[i])
                           : !argument.defaultValue)
      return false;
  }
  return true;
}

static constexpr std::string_view kForeach = "aten._foreach_";

/// PyTorch runs `maximum` and `minimum` on lists as clamps, which take numbers.
static std::string getMemberOperator(std::string name) {
  name.erase(0, kForeach.size());
  if (name.starts_with("maximum"))
    name.replace(0, 7, "clamp_min");
  if (name.starts_with("minimum"))
    name.replace(0, 7, "clamp_max");
  return "aten." + name;
}

/// Applies an op to the corresponding members of lists. The in-place form
/// returns nothing, so its definition gives the new members instead.
static std::optional<Definition> deriveForeach(const OpTable &table,
                                               const Schema &schema) {
  if (!schema.baseName.starts_with(kForeach) || schema.hasOut())
    return std::nullopt;
  Types members = getInputTypes(schema);
  for (SchemaType &member : members)
    member.list = false;
  std::string name = getMemberOperator(schema.baseName);
  const Definition *single =
      findOverload(table, name, [&](const Definition &definition) {
        return takesMembers(definition, members);
      });
  if (!single)
    return std::nullopt;

  auto run = [single, &schema](const Operands &arguments) -> Operands {
    std::optional<size_t> first;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (!schema.arguments[i].type.list)
        continue;
      first = first.value_or(i);
      size_t length = arguments[i].getList().size();
      size_t expected = arguments[*first].getList().size();
      require(length == expected,
              "the lists must have one length, but `{0}` has {1} members and "
              "`{2}` has {3}",
              schema.arguments[*first].name, expected, schema.arguments[i].name,
              length);
      require(length > 0, "`{0}` must have a member", schema.arguments[i].name);
    }
    Operands results;
    for (size_t member = 0; member < arguments[*first].getList().size();
         ++member) {
      Operands each = arguments;
      for (size_t i = 0; i < each.size(); ++i)
        if (schema.arguments[i].type.list)
          each[i] = arguments[i].getList()[member];
      results.push_back(callWith(single->schema->name, each).front());
    }
    return {Operand(results)};
  };
  return Definition{&schema, run};
}

/// The in-place form of a `_foreach_` op that has a definition of its own.
static std::optional<Definition> deriveForeachInPlace(const OpTable &table,
                                                      const Schema &schema) {
  if (!schema.baseName.starts_with(kForeach) || !schema.isInPlace())
    return std::nullopt;
  const Definition *functional = findFunctional(
      table, getFunctionalName(schema.baseName), getInputTypes(schema));
  if (!functional)
    return std::nullopt;
  auto run = [functional](const Operands &arguments) -> Operands {
    Operands members = functional->run(arguments).front().getList();
    for (size_t i = 0; i < members.size(); ++i)
      members[i] = storeInPlace(members[i].getTensor(),
                                arguments.front().getList()[i].getTensor());
    return {Operand(members)};
  };
  return Definition{&schema, run};
}

/// A destination gives its dtype, but not its shape: PyTorch resizes it.
static std::optional<Definition> deriveOut(const OpTable &table,
                                           const Schema &schema) {
  if (!schema.hasOut() || schema.isInPlace())
    return std::nullopt;
  Types inputs = getInputTypes(schema);
  const Definition *functional = findFunctional(table, schema.baseName, inputs);
  size_t count = schema.arguments.size() - inputs.size();
  if (!functional || functional->schema->returns.size() != count ||
      schema.returns.size() != count)
    return std::nullopt;

  auto run = [functional, count](const Operands &arguments) {
    Operands inputs(arguments.begin(), arguments.end() - count);
    Operands outs(arguments.end() - count, arguments.end());
    // A reduction accumulates in the dtype of its destination.
    // That of a norm may be real, and is then only where the result goes.
    bool dropsParts = !inputs.empty() && inputs[0].isTensor() &&
                      inputs[0].getTensor().isComplex() &&
                      !outs.front().getTensor().isComplex();
    if (auto at = functional->schema->findArgument("dtype");
        at && inputs[*at].isNone() && !dropsParts)
      inputs[*at] = outs.front().getTensor().dtype();
    Operands results = callWith(functional->schema->name, inputs);
    for (size_t i = 0; i < count; ++i)
      results[i] = store(results[i].getTensor(), outs[i].getTensor());
    return results;
  };
  return Definition{&schema, run};
}

/// A factory's `out=` form lacks the dtype and where the result lives.
static std::optional<Definition> deriveFactoryOut(const OpTable &table,
                                                  const Schema &schema) {
  if (!schema.hasOut() || schema.returns.size() != 1)
    return std::nullopt;
  Types inputs = getInputTypes(schema);
  for (Kind kind : {Kind::ScalarType, Kind::Layout, Kind::Device, Kind::Bool})
    inputs.push_back({.kind = kind, .optional = true});
  const Definition *factory = findFunctional(table, schema.baseName, inputs);
  if (!factory)
    return std::nullopt;
  auto run = [factory](Operands arguments) {
    arguments.back() = arguments.back().getTensor().dtype();
    return callWith(factory->schema->name, std::move(arguments));
  };
  return Definition{&schema, run};
}

std::span<const VariantRule> getVariantRules() {
  static constexpr VariantRule rules[] = {deriveCopy,    deriveInPlace,
                                          deriveForeach, deriveForeachInPlace,
                                          deriveOut,     deriveFactoryOut};
  return rules;
}

} // namespace taper::ops
