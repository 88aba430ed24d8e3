#include "device/Operator.h"

namespace taper::device {

using Names = std::initializer_list<std::string_view>;

static bool isOneOf(std::string_view name, Names names) {
  return std::ranges::find(names, name) != names.end();
}

static bool holdsOneOf(std::string_view name, Names parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) {
    return name.find(part) != std::string_view::npos;
  });
}

std::string getTaperName(const c10::OperatorName &name) {
  std::string text = toString(name);
  return text.replace(text.find("::"), 2, ".");
}

/// That of a list's members, and of an optional's value.
static c10::TypeKind getKind(c10::TypePtr type) {
  while (!type->containedTypes().empty())
    type = type->containedType(0);
  return type->kind();
}

static Parameter::Constants chooseConstants(const c10::Argument &argument) {
  using enum Parameter::Constants;
  // The templates need their windows.
  if (isOneOf(argument.name(), {"dilation", "groups", "kernel_size",
                                "output_padding", "padding", "stride"}))
    return All;
  switch (getKind(argument.real_type())) {
  case c10::TypeKind::SymIntType:
    return Units;
  case c10::TypeKind::FloatType:
  case c10::TypeKind::NumberType:
  case c10::TypeKind::TensorType:
    return isOneOf(argument.name(), {"exponent", "ord", "p"}) ? Powers
                                                              : Default;
  default:
    return All;
  }
}

static Operator::Form chooseForm(const c10::OperatorHandle &handle) {
  using enum Operator::Form;
  const c10::FunctionSchema &schema = handle.schema();
  std::string_view name = schema.name();
  if (isOneOf(name, {"aten::_foreach_max", "aten::_foreach_norm",
                     "aten::_foreach_powsum"}))
    return Total;
  if (name.starts_with("aten::_foreach_"))
    return name == "aten::_foreach_mm" ? General : Elementwise;
  // PyTorch tags `equal` as pointwise.
  if (schema.returns().empty() ||
      schema.returns().front().type()->kind() != c10::TypeKind::TensorType)
    return General;
  bool drawsInPlace =
      handle.hasTag(at::Tag::nondeterministic_seeded) && name.ends_with('_');
  return handle.hasTag(at::Tag::pointwise) || drawsInPlace ||
                 isOneOf(name, {"aten::copy_", "aten::fill_", "aten::zero_"})
             ? Elementwise
             : General;
}

Operator::Operator(std::string taperName, c10::OperatorHandle op)
    : name(std::move(taperName)), handle(std::move(op)),
      form(chooseForm(handle)), isForeach(name.starts_with("aten._foreach_")),
      keepsChannelsLast(
          holdsOneOf(name, {"batch_norm", ".cat", "conv", "_pad", "group_norm",
                            "pool", "shuffle", "upsample"})),
      allowsOverlap(holdsOneOf(name, {"fill_", "zero_"})) {
  for (const c10::Argument &argument : handle.schema().arguments()) {
    bool isList = argument.type()->kind() == c10::TypeKind::ListType;
    Parameter parameter{.constants = chooseConstants(argument),
                        .isOut = argument.is_out(),
                        .isWritten = device::isWritten(argument),
                        .takesHost = (isList && argument.name() == "indices") ||
                                     argument.name().ends_with("lengths"),
                        .fixesSizes = argument.name() == "weight" &&
                                      holdsOneOf(name, {"conv"}),
                        .isMember = isForeach && isList};
    if (const auto &value = argument.default_value();
        value && (value->isInt() || value->isDouble()))
      parameter.defaultNumber = value->toScalar().toDouble();
    if (parameter.isWritten)
      destinations.push_back(parameters.size());
    if (isList && argument.name().ends_with("put_mask"))
      mask = parameters.size();
    parameters.push_back(parameter);
  }
}

} // namespace taper::device
