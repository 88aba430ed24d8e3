#include "device/Operator.h"

#include <fnmatch.h>

namespace taper::device {

/// Whether `name` fits one of the patterns, in which `*` stands for anything.
static bool matches(const std::string &name,
                    std::initializer_list<const char *> patterns) {
  return std::ranges::any_of(patterns, [&](const char *pattern) {
    return fnmatch(pattern, name.c_str(), 0) == 0;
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

static bool isConvolution(const std::string &base) {
  return matches(base, {"*convolution*", "*conv_*"});
}

static Parameter::Constants chooseConstants(const std::string &base,
                                            const c10::Argument &argument) {
  using enum Parameter::Constants;
  // The templates need their windows, and every definition its axes.
  if (isConvolution(base) || matches(base, {"*pool*"}) ||
      matches(argument.name(), {"dim", "dim?"}))
    return All;
  switch (getKind(argument.real_type())) {
  case c10::TypeKind::IntType:
  case c10::TypeKind::SymIntType:
    return Units;
  case c10::TypeKind::FloatType:
  case c10::TypeKind::NumberType:
  case c10::TypeKind::TensorType:
    return matches(argument.name(), {"exponent", "ord", "p"}) ? Powers
                                                              : Default;
  default:
    return All;
  }
}

static Operator::Form chooseForm(const std::string &base,
                                 const c10::OperatorHandle &handle) {
  using enum Operator::Form;
  if (matches(base, {"_foreach_max", "_foreach_norm", "_foreach_powsum"}))
    return Total;
  // PyTorch tags the last two as pointwise, but one gives a bool, and the
  // other's result is always row-major.
  if (matches(base, {"_foreach_mm", "equal", "masked_fill"}))
    return General;
  bool drawsInPlace =
      handle.hasTag(at::Tag::nondeterministic_seeded) && base.ends_with('_');
  return handle.hasTag(at::Tag::pointwise) || drawsInPlace ||
                 matches(base, {"_foreach_*", "copy_", "fill_", "floor_divide*",
                                "hardswish*", "rsub", "zero_"})
             ? Elementwise
             : General;
}

static Operator::Layout chooseLayout(const std::string &base) {
  using enum Operator::Layout;
  if (base == "cat")
    return AllImages;
  if (isConvolution(base) ||
      matches(base, {"*batch_norm*", "*group_norm*", "*_pad?d*", "*pool*",
                     "*shuffle", "*upsample*", "constant_pad_nd"}))
    return AnyImage;
  return matches(base,
                 {"_prelu_kernel", "binary_cross_entropy*", "complex",
                  "diagonal_scatter", "flip", "glu", "huber_loss", "index_fill",
                  "index_put", "mse_loss", "native_dropout", "polar", "put",
                  "select_scatter", "slice_scatter", "smooth_l1_loss", "sort"})
             ? First
             : RowMajor;
}

static Operator::Overlap chooseOverlap(const std::string &base) {
  using enum Operator::Overlap;
  if (matches(base, {"fill_", "masked_fill_", "zero_", "_foreach_zero_"}))
    return Free;
  return matches(base, {"_index_put_impl_", "cat", "gather", "index",
                        "index_add*", "index_copy*", "index_put_",
                        "index_select", "put_", "scatter*", "take"})
             ? None
             : Operands;
}

Operator::Operator(std::string taperName, c10::OperatorHandle op)
    : name(std::move(taperName)), handle(std::move(op)) {
  const c10::FunctionSchema &schema = handle.schema();
  std::string base = schema.name().substr(schema.name().rfind(':') + 1);
  form = chooseForm(base, handle);
  isForeach = base.starts_with("_foreach_");
  layout = chooseLayout(base);
  overlap = chooseOverlap(base);
  fillsAnyShape = matches(base, {"arange", "linspace", "logspace"});
  for (const c10::Argument &argument : schema.arguments()) {
    bool isList = argument.type()->kind() == c10::TypeKind::ListType;
    Parameter parameter{.constants = chooseConstants(base, argument),
                        .isOut = argument.is_out(),
                        .isWritten = device::isWritten(argument),
                        .takesHost = (isList && argument.name() == "indices") ||
                                     argument.name().ends_with("lengths"),
                        .fixesSizes =
                            argument.name() == "weight" && isConvolution(base),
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
