#include "compiler/Ops/OpTable.h"

#include "compiler/Ops/Marks.h"
#include "compiler/Ops/Recipe.h"
#include "compiler/Ops/Variants.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace taper::ops {

using torch::Argument;
using torch::Kind;
using torch::Schema;
using torch::SchemaType;

// Declared here, so that a new family rebuilds none of the others.
#define FAMILY(Name) void add##Name(OpTable &ops);
#include "compiler/Ops/Aten/Families.def"

/// A fault in Taper's source, which any use of the table reveals.
[[noreturn]] static void rejectDefinition(std::string_view name,
                                          std::string_view problem) {
  std::fprintf(stderr, "the definition of %s %s\n", std::string(name).c_str(),
               std::string(problem).c_str());
  std::abort();
}

const OpTable &OpTable::get() {
  static const OpTable table;
  return table;
}

OpTable::OpTable() {
#define FAMILY(Name) add##Name(*this);
#include "compiler/Ops/Aten/Families.def"
  for (VariantRule rule : getVariantRules())
    for (const Schema &schema : torch::getSchemas())
      if (!find(schema.name))
        if (std::optional<Definition> derived = rule(*this, schema))
          definitions.emplace(schema.name, std::move(*derived));
}

const Definition *OpTable::find(std::string_view name) const {
  auto found = definitions.find(name);
  return found == definitions.end() ? nullptr : &found->second;
}

std::vector<std::string> OpTable::getNames() const {
  std::vector<std::string> names;
  for (const auto &entry : definitions)
    names.emplace_back(entry.first);
  return names;
}

//===-- Signatures --------------------------------------------------------===//

/// Whether an argument only says where or how a result is stored or computed.
static bool isPlacement(const Argument &argument) {
  static constexpr std::string_view names[] = {
      "pin_memory", "non_blocking", "copy", "cudnn_enable", "cudnn_enabled"};
  Kind kind = argument.type.kind;
  return kind == Kind::Layout || kind == Kind::MemoryFormat ||
         kind == Kind::Device ||
         (kind == Kind::Bool &&
          std::ranges::find(names, argument.name) != std::end(names));
}

/// Whether the memory format changes the result, not just where it lies.
static bool readsMemoryFormat(const Schema &schema) {
  return schema.baseName.starts_with("aten.resize") ||
         schema.baseName == "aten.sym_is_contiguous";
}

/// The operands that a definition takes.
static Operands dropPlacement(const Schema &schema, const Operands &operands) {
  Operands kept;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Argument &argument = schema.arguments[i];
    if (!isPlacement(argument))
      kept.push_back(operands[i]);
    else if (argument.type.kind == Kind::Layout && operands[i].isScalar() &&
             !operands[i].getScalar().equals(0))
      unsupported("a layout other than strided");
    else if (argument.type.kind == Kind::MemoryFormat &&
             operands[i].isScalar() && !operands[i].getScalar().equals(0) &&
             readsMemoryFormat(schema))
      unsupported("a memory format other than contiguous");
  }
  return kept;
}

static bool isNumber(Kind kind) {
  return kind == Kind::Scalar || kind == Kind::Int || kind == Kind::Float ||
         kind == Kind::Bool;
}

static bool fits(const SchemaType &declared, const SchemaType &written,
                 bool numbersAreTensors) {
  if (written.kind == Kind::Any && !written.list)
    return true;
  bool kindFits =
      declared.kind == written.kind ||
      (declared.kind == Kind::Complex && written.kind == Kind::Tensor) ||
      (written.kind == Kind::Scalar && isNumber(declared.kind)) ||
      (declared.kind == Kind::Scalar &&
       (written.kind == Kind::Float ||
        (written.kind == Kind::Tensor && numbersAreTensors)));
  return kindFits && declared.list == written.list &&
         declared.optional <= written.optional &&
         declared.optionalElements <= written.optionalElements;
}

static bool fits(const Schema &schema,
                 const std::vector<SchemaType> &parameters,
                 const std::vector<SchemaType> &results,
                 bool numbersAreTensors = false) {
  std::vector<Argument> arguments = schema.arguments;
  std::erase_if(arguments, isPlacement);
  return std::ranges::equal(
             arguments, parameters,
             [&](const Argument &argument, const SchemaType &parameter) {
               return fits(argument.type, parameter, numbersAreTensors);
             }) &&
         std::ranges::equal(
             schema.returns, results,
             [](const Argument &declared, const SchemaType &result) {
               return fits(declared.type, result, false);
             });
}

static bool takesTensor(const Schema &schema) {
  return std::ranges::any_of(schema.arguments, [](const Argument &argument) {
    return argument.type.kind == Kind::Tensor;
  });
}

//===-- Adding definitions ------------------------------------------------===//

static bool hasRunTimeNumber(const Operand &operand) {
  if (operand.isList())
    return std::ranges::any_of(operand.getList(), hasRunTimeNumber);
  return operand.isScalar() && !operand.getScalar().isConstant();
}

/// A Scalar that cannot be specialized does not know which argument it is.
static Rejection nameRunTimeArguments(const Rejection &rejection,
                                      const Schema &schema,
                                      const Operands &operands) {
  std::string message = rejection.what(), names;
  if (!message.ends_with("must be a constant"))
    return rejection;
  for (size_t i = 0; i < operands.size(); ++i)
    if (hasRunTimeNumber(operands[i]))
      names += (names.empty() ? ": `" : " or `") +
               std::string(schema.arguments[i].name) + "`";
  return {message + names, rejection.isUnsupported};
}

static bool holdsComplex(const Operand &operand) {
  if (operand.isList())
    return std::ranges::any_of(operand.getList(), holdsComplex);
  return operand.isTensor() && operand.getTensor().isComplex();
}

static bool hasComplexArgument(const Schema &schema, const Operands &operands) {
  for (size_t i = 0; i < operands.size(); ++i) {
    const Operand &operand = operands[i];
    if (holdsComplex(operand))
      return true;
    if (schema.arguments[i].type.kind == Kind::ScalarType && operand.isScalar())
      for (DType dtype :
           {DType::Complex32, DType::Complex64, DType::Complex128})
        if (operand.getScalar().equals(static_cast<int>(dtype)))
          return true;
  }
  return false;
}

void OpTable::acceptComplex(std::string_view name) {
  if (!torch::findSchema(name) && torch::getOverloads(name).empty())
    rejectDefinition(name, "names no schema");
  if (!acceptsComplex.emplace(name).second)
    rejectDefinition(name, "accepts complex numbers twice");
}

void OpTable::insert(Definition definition, Domain domain) {
  const Schema *schema = definition.schema;
  auto &table = domain == Domain::Real ? definitions : complexDefinitions;
  if (auto known = table.find(schema->name); known != table.end()) {
    if (definition.isGeneric)
      return;
    if (!known->second.isGeneric)
      rejectDefinition(schema->name, "is given twice");
  }
  // Written for real numbers, it may drop imaginary parts or miss a conjugate.
  if (domain == Domain::Real)
    definition.run = [this, schema,
                      run = definition.run](const Operands &operands) {
      if (!hasComplexArgument(*schema, operands))
        return run(operands);
      if (auto own = complexDefinitions.find(schema->name);
          own != complexDefinitions.end())
        return own->second.run(operands);
      if (!acceptsComplex.contains(schema->name) &&
          !acceptsComplex.contains(schema->baseName))
        unsupported("complex numbers");
      return run(operands);
    };
  table.insert_or_assign(schema->name, std::move(definition));
}

void OpTable::add(std::string_view name, const Function &function,
                  Domain domain) {
  const Schema *schema = torch::findSchema(name);
  if (!schema)
    rejectDefinition(name, "names no schema");
  if (!fits(*schema, function.parameters, function.results,
            domain == Domain::Complex))
    rejectDefinition(name, "does not fit " + std::string(schema->text));
  auto run = [schema, function](const Operands &operands) {
    try {
      return function.invoke(function.address,
                             dropPlacement(*schema, operands));
    } catch (const Rejection &rejection) {
      throw nameRunTimeArguments(rejection, *schema, operands);
    }
  };
  insert({schema, run}, domain);
}

static DType getResultType(Promote promote, const Tensors &tensors) {
  DType dtype = resultType(tensors);
  if (isComplex(dtype))
    return dtype;
  require(promote != Promote::FloatOnly || isFloat(dtype),
          "the operands must be floats, but are {0}", dtype);
  return promote == Promote::IntToFloat && !isFloat(dtype) ? getDefaultFloat()
                                                           : dtype;
}

static Tensor runElementwise(Promote promote, Numbers numbers,
                             const std::vector<SchemaType> &parameters,
                             Operands operands,
                             const std::function<Tensor(Operands &)> &invoke) {
  std::vector<size_t> positions;
  Tensors tensors;
  for (size_t i = 0; i < operands.size(); ++i)
    if (parameters[i].kind == Kind::Tensor && !operands[i].isNone()) {
      positions.push_back(i);
      tensors.push_back(operands[i].getTensor());
    }

  std::optional<DType> dtype, compute;
  if (promote != Promote::None) {
    dtype = getResultType(promote, tensors);
    compute = promote == Promote::Exact ? *dtype : getComputeType(*dtype);
    for (size_t i = 0; i < tensors.size(); ++i) {
      Tensor x = tensors[i];
      if (numbers == Numbers::Checked && x.isNumber())
        x = convert(x, *dtype);
      else if (numbers != Numbers::WideSecond || i != 1 || !x.numel().equals(1))
        x = x.to(*dtype);
      operands[positions[i]] = x.to(*compute);
    }
    // Coefficients, such as a slope, keep the precision of the computation.
    for (size_t i = 0; i < operands.size(); ++i)
      if (promote != Promote::Exact && parameters[i].kind == Kind::Scalar &&
          !operands[i].isNone())
        requireFits(operands[i].getScalar(), *compute);
  }
  Tensor result = invoke(operands);
  if (result.dtype() == compute)
    result = result.to(*dtype);

  // Operands are not broadcast first, so that work on small ones stays small.
  Shape shape = result.shape();
  for (const Tensor &tensor : tensors)
    shape = broadcastShapes(shape, tensor.shape());
  return broadcastTo(result, shape);
}

void OpTable::addElementwise(std::string_view baseName, Promote promote,
                             Numbers numbers, const Function &function,
                             Domain domain) {
  bool isUsed = false;
  for (const Schema *schema : torch::getOverloads(baseName)) {
    if (schema->hasOut() ||
        !fits(*schema, function.parameters, function.results, true))
      continue;
    isUsed = true;
    auto run = [=](const Operands &operands) -> Operands {
      return {runElementwise(
          promote, numbers, function.parameters,
          dropPlacement(*schema, operands), [&](Operands &promoted) {
            return function.invoke(function.address, promoted)
                .front()
                .getTensor();
          })};
    };
    insert({schema, run, true}, domain);
  }
  if (!isUsed)
    rejectDefinition(baseName, "fits no overload");
}

void OpTable::addNumeric(std::string_view baseName, const Function &function) {
  bool isUsed = false;
  for (const Schema *schema : torch::getOverloads(baseName)) {
    if (takesTensor(*schema) ||
        !fits(*schema, function.parameters, function.results))
      continue;
    isUsed = true;
    auto run = [=](const Operands &operands) -> Operands {
      Scalar result =
          function.invoke(function.address, operands).front().getScalar();
      Kind kind = schema->returns.front().type.kind;
      return {kind == Kind::Float ? result.toFloat()
              : kind == Kind::Int ? result.toInt()
                                  : result};
    };
    definitions.emplace(schema->name, Definition{schema, run});
  }
  if (!isUsed)
    rejectDefinition(baseName, "fits no overload");
}

void OpTable::alias(std::string_view baseName, std::string_view original) {
  bool isUsed = false;
  for (const Schema *schema : torch::getOverloads(baseName)) {
    const Definition *twin = findTwin(*this, original, *schema);
    if (!twin)
      continue;
    isUsed = true;
    auto run = [twin](const Operands &operands) {
      return callWith(twin->schema->name, operands);
    };
    definitions.emplace(schema->name, Definition{schema, run});
  }
  if (!isUsed)
    rejectDefinition(baseName, "is an alias of nothing");
}

//===-- Calls -------------------------------------------------------------===//

static Operand getDefault(const Argument &argument) {
  return std::visit(
      [](const auto &value) -> Operand {
        if constexpr (std::same_as<decltype(value), const std::monostate &>)
          return {};
        else
          return value;
      },
      *argument.defaultValue);
}

Operands callWith(std::string_view name, Operands arguments) {
  const Definition *definition = OpTable::get().find(name);
  if (!definition)
    unsupported("{0}, which it is defined by", name);
  const Schema &schema = *definition->schema;
  while (arguments.size() < schema.arguments.size() &&
         schema.arguments[arguments.size()].defaultValue)
    arguments.push_back(getDefault(schema.arguments[arguments.size()]));
  require(arguments.size() == schema.arguments.size(),
          "{0} takes {1} arguments, but got {2}", name, schema.arguments.size(),
          arguments.size());
  if (schema.returns.size() != 1 ||
      schema.returns.front().type != SchemaType{.kind = Kind::Tensor})
    return markCall(name, arguments,
                    [&] { return definition->run(arguments); });
  return {record(name, arguments, [&] {
    return definition->run(arguments).front().getTensor();
  })};
}

} // namespace taper::ops
