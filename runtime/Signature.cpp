#include "runtime/Signature.h"

#include <algorithm>
#include <array>

namespace taper::runtime {

namespace {
struct DTypeInfo {
  const char *name;
  int64_t bytes;
};
} // namespace

static constexpr std::array<DTypeInfo, kNumDTypes> kDTypes = {{
    {"bool", 1},           {"int8", 1},
    {"int16", 2},          {"int32", 4},
    {"int64", 8},          {"uint8", 1},
    {"uint16", 2},         {"uint32", 4},
    {"uint64", 8},         {"float16", 2},
    {"bfloat16", 2},       {"float32", 4},
    {"float64", 8},        {"complex32", 4},
    {"complex64", 8},      {"complex128", 16},
    {"float8_e4m3fn", 1},  {"float8_e4m3fnuz", 1},
    {"float8_e5m2", 1},    {"float8_e5m2fnuz", 1},
    {"float8_e8m0fnu", 1}, {"float6_e2m3fn", 1},
    {"float6_e3m2fn", 1},  {"float4_e2m1fn", 1},
    {"int4", 1},           {"uint4", 1},
    {"int2", 1},           {"uint2", 1},
}};

const char *getName(DType dtype) { return kDTypes[size_t(dtype)].name; }
int64_t getElementBytes(DType dtype) { return kDTypes[size_t(dtype)].bytes; }

std::string describeTensor(std::string_view dtype,
                           std::span<const int64_t> sizes) {
  std::string text = std::string(dtype) + "[";
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    text += axis ? ", " : "";
    text += sizes[axis] == kDynamicSize ? "?" : std::to_string(sizes[axis]);
  }
  return text + "]";
}

static std::string describe(const TensorSpec &spec) {
  if (!spec.isScalar)
    return describeTensor(getName(spec.dtype), spec.sizes);
  return spec.dtype == DType::Bool    ? "a bool"
         : spec.dtype == DType::Int64 ? "an int"
                                      : "a float";
}

static Status verifySpec(const TensorSpec &spec) {
  std::vector<int64_t> axes = spec.order;
  std::ranges::sort(axes);
  bool isPermutation = axes.size() == spec.sizes.size();
  for (size_t axis = 0; axis < axes.size(); ++axis)
    isPermutation &= axes[axis] == int64_t(axis);
  if (!isPermutation)
    return Error{"the axis order of '" + spec.name +
                 "' does not list each axis once"};
  if (std::ranges::any_of(spec.sizes,
                          [](int64_t size) { return size < kDynamicSize; }))
    return Error{"'" + spec.name + "' has a negative size"};
  bool isNumberType = spec.dtype == DType::Bool || spec.dtype == DType::Int64 ||
                      spec.dtype == DType::Float64;
  if (spec.isScalar && !(spec.sizes.empty() && isNumberType))
    return Error{"the scalar '" + spec.name +
                 "' is not one bool, int64 or float64"};
  return {};
}

Status Signature::verify() const {
  for (const auto *specs : {&inputs, &outputs})
    for (const TensorSpec &spec : *specs)
      if (Status status = verifySpec(spec); status.failed())
        return status;

  if (seedPosition > inputs.size())
    return Error{"the seed lies beyond the arguments"};
  for (const TensorSpec &output : outputs) {
    if (!output.updates)
      continue;
    size_t index = *output.updates;
    if (index >= inputs.size())
      return Error{"a result updates argument " + std::to_string(index) +
                   ", which does not exist"};
    const TensorSpec &input = inputs[index];
    if (input.isScalar || input.dtype != output.dtype ||
        input.sizes.size() != output.sizes.size())
      return Error{"a result that is " + describe(output) + " cannot update " +
                   nameArgument(index) + ", which is " + describe(input)};
  }
  return {};
}

std::string Signature::nameArgument(size_t index) const {
  const std::string &name = inputs[index].name;
  return "argument " +
         (name.empty() ? std::to_string(index) : "'" + name + "'");
}

Error Signature::refuseArgument(size_t index, std::string_view got) const {
  return {nameArgument(index) + ": expected " + describe(inputs[index]) +
          ", but got " + std::string(got)};
}

Status Signature::checkArgumentCount(size_t count) const {
  if (count == inputs.size())
    return {};
  constexpr size_t kMostListed = 8;
  std::string list;
  for (size_t i = 0; i < std::min(inputs.size(), kMostListed); ++i) {
    list += i ? ", " : " (";
    list += inputs[i].name.empty() ? "" : inputs[i].name + ": ";
    list += describe(inputs[i]);
  }
  if (!inputs.empty())
    list += inputs.size() > kMostListed ? ", ...)" : ")";
  return Error{"expected " + std::to_string(inputs.size()) +
               (inputs.size() == 1 ? " argument" : " arguments") + list +
               ", but got " + std::to_string(count)};
}

} // namespace taper::runtime
