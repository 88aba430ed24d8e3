// An operator's argument or result of any type, and its conversions to the
// C++ types that definitions take.
#pragma once

#include "compiler/Ops/Builder.h"
#include "compiler/Torch/Schema.h"

namespace taper::ops {

class Operand {
public:
  using List = std::vector<Operand>;

  /// None.
  Operand(std::nullopt_t = std::nullopt) {}
  Operand(Tensor tensor) : tensor(std::move(tensor)) {}
  Operand(Scalar scalar) : scalar(std::move(scalar)) {}
  Operand(Size size) : scalar(std::move(size)) {}
  template <Number T>
  Operand(T number) : scalar(number) {}
  Operand(DType dtype) : scalar(static_cast<int64_t>(dtype)) {}
  Operand(std::string text) : text(std::move(text)) {}
  Operand(const char *text) : text(text) {}
  template <typename T>
  Operand(const std::optional<T> &value)
      : Operand(value ? Operand(*value) : Operand()) {}
  template <typename T>
  Operand(const std::vector<T> &values)
      : list(std::make_shared<const List>(values.begin(), values.end())) {}

  // Out of line, since every definition's file would otherwise compile them.
  Operand(const Operand &);
  Operand &operator=(const Operand &);
  ~Operand();

  bool isNone() const { return !tensor && !scalar && !text && !list; }
  bool isTensor() const { return tensor.has_value(); }
  bool isScalar() const { return scalar.has_value(); }
  bool isString() const { return text.has_value(); }
  bool isList() const { return list != nullptr; }

  /// Each fails for an operand of another type. A number passes as a tensor.
  Tensor getTensor() const;
  const Scalar &getScalar() const;
  const std::string &getString() const;
  const List &getList() const;

private:
  [[noreturn]] void failType(std::string_view expected) const;

  std::optional<Tensor> tensor;
  std::optional<Scalar> scalar;
  std::optional<std::string> text;
  std::shared_ptr<const List> list;
};

using Operands = std::vector<Operand>;

/// The parameter for an argument that cannot change the result.
struct Unused {};

/// The schema type that a C++ parameter type takes, and how it is unpacked.
/// `int64_t`, `double` and `bool` specialize; `Size` and `Scalar` do not.
template <typename T>
struct Parameter;

template <torch::Kind K>
struct ParameterOfKind {
  static constexpr torch::SchemaType type = {.kind = K};
};

template <>
struct Parameter<Unused> : ParameterOfKind<torch::Kind::Any> {
  static Unused from(const Operand &) { return {}; }
};

template <>
struct Parameter<Tensor> : ParameterOfKind<torch::Kind::Tensor> {
  static Tensor from(const Operand &operand) { return operand.getTensor(); }
};

template <>
struct Parameter<Scalar> : ParameterOfKind<torch::Kind::Scalar> {
  static Scalar from(const Operand &operand) { return operand.getScalar(); }
};

template <>
struct Parameter<Size> : ParameterOfKind<torch::Kind::Int> {
  static Size from(const Operand &operand) {
    return operand.getScalar().toInt();
  }
};

template <Number T>
struct Parameter<T> : ParameterOfKind<std::same_as<T, bool> ? torch::Kind::Bool
                                      : std::integral<T> ? torch::Kind::Int
                                                         : torch::Kind::Float> {
  static T from(const Operand &operand) {
    return operand.getScalar().specialize<T>();
  }
};

template <>
struct Parameter<DType> : ParameterOfKind<torch::Kind::ScalarType> {
  static DType from(const Operand &operand) {
    return getDTypeForCode(Parameter<int64_t>::from(operand));
  }
};

template <>
struct Parameter<std::string> : ParameterOfKind<torch::Kind::String> {
  static std::string from(const Operand &operand) {
    return operand.getString();
  }
};

template <typename T>
struct Parameter<std::optional<T>> {
  static constexpr torch::SchemaType type = {
      .kind = Parameter<T>::type.kind,
      .optional = true,
      .list = Parameter<T>::type.list,
  };
  static std::optional<T> from(const Operand &operand) {
    if (operand.isNone())
      return std::nullopt;
    return Parameter<T>::from(operand);
  }
};

template <typename T>
struct Parameter<std::vector<T>> {
  static constexpr torch::SchemaType type = {
      .kind = Parameter<T>::type.kind,
      .list = true,
      .optionalElements = Parameter<T>::type.optional,
  };
  static std::vector<T> from(const Operand &operand) {
    std::vector<T> values;
    for (const Operand &element : operand.getList())
      values.push_back(Parameter<T>::from(element));
    return values;
  }
};

} // namespace taper::ops
