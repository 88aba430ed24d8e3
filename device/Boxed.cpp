#include "device/Boxed.h"

#include "device/Call.h"
#include "device/Fallback.h"
#include "device/Foreach.h"

#include <ATen/native/Resize.h>
#include <ATen/native/TypeProperties.h>
#include <ATen/ops/cat.h>

namespace taper::device {

namespace {

class DefinedKernel : public c10::OperatorKernel {
public:
  explicit DefinedKernel(std::string name) : name(std::move(name)) {}

  void operator()(const c10::OperatorHandle &handle, c10::DispatchKeySet,
                  c10::Stack *stack) {
    // Most operators are never called.
    std::call_once(isDescribed, [&] { op.emplace(name, handle); });
    try {
      (op->isForeach ? runForeach : runCall)(*op, *stack);
    } catch (const Unsupported &refusal) {
      fallBack(handle, stack, refusal.what());
    }
  }

private:
  std::string name;
  std::once_flag isDescribed;
  std::optional<Operator> op;
};

/// Runs an operator that writes to more than its result by its functional twin,
/// which returns the new values last.
class TwinKernel : public c10::OperatorKernel {
public:
  TwinKernel(c10::OperatorHandle twin, std::vector<size_t> written)
      : twin(std::move(twin)), written(std::move(written)) {}

  void operator()(const c10::OperatorHandle &handle, c10::DispatchKeySet,
                  c10::Stack *stack) {
    const c10::FunctionSchema &schema = handle.schema();
    c10::Stack arguments(stack->end() - std::ssize(schema.arguments()),
                         stack->end());
    twin.callBoxed(stack);
    c10::Stack values = torch::jit::pop(*stack, written.size());
    for (size_t i = 0; i < written.size(); ++i)
      store(values[i], arguments[written[i]]);
    if (!schema.returns().empty() && schema.returns().front().alias_info())
      stack->push_back(arguments.front());
  }

private:
  static void store(const c10::IValue &value, const c10::IValue &destination) {
    if (value.isTensor())
      destination.toTensor().copy_(value.toTensor());
    else
      for (size_t i = 0; i < value.toListRef().size(); ++i)
        store(value.toListRef()[i], destination.toListRef()[i]);
  }

  c10::OperatorHandle twin;
  std::vector<size_t> written;
};

/// The `out=` form of an operator that also writes to other arguments.
class OutKernel : public c10::OperatorKernel {
public:
  explicit OutKernel(c10::OperatorHandle plain) : plain(std::move(plain)) {}

  void operator()(const c10::OperatorHandle &handle, c10::DispatchKeySet,
                  c10::Stack *stack) {
    size_t count = handle.schema().returns().size();
    c10::Stack outs = torch::jit::pop(*stack, count);
    plain.callBoxed(stack);
    for (size_t i = 0; i < count; ++i) {
      c10::IValue &result = torch::jit::peek(*stack, i, count);
      at::native::resize_output(outs[i].toTensor(), result.toTensor().sizes());
      result = outs[i].toTensor().copy_(result.toTensor());
    }
  }

private:
  c10::OperatorHandle plain;
};

/// Its schema hides that it updates the running statistics, if it has any.
class BatchNormKernel : public c10::OperatorKernel {
public:
  void operator()(const c10::OperatorHandle &handle, c10::DispatchKeySet keys,
                  c10::Stack *stack) {
    auto arguments = torch::jit::last(*stack, 8);
    auto isGiven = [&](size_t i) {
      return arguments[i].isTensor() && arguments[i].toTensor().defined();
    };
    if (isGiven(3) && isGiven(4) && arguments[5].toBool())
      updating(handle, keys, stack);
    else
      plain(handle, keys, stack);
  }

private:
  DefinedKernel plain{"aten.native_batch_norm"};
  TwinKernel updating{c10::Dispatcher::singleton().findSchemaOrThrow(
                          "aten::_native_batch_norm_legit_functional", ""),
                      {3, 4}};
};

/// Each length of a list needs a kernel, so a long one is joined in groups.
class CatKernel : public c10::OperatorKernel {
public:
  explicit CatKernel(std::string name) : whole(std::move(name)) {}

  void operator()(const c10::OperatorHandle &handle, c10::DispatchKeySet keys,
                  c10::Stack *stack) {
    constexpr size_t group = 8;
    c10::IValue *arguments =
        &torch::jit::peek(*stack, 0, handle.schema().arguments().size());
    while (arguments[0].toListRef().size() > group) {
      std::vector<at::Tensor> parts = arguments[0].toTensorVector();
      at::ScalarType dtype = at::native::result_type(parts);
      for (at::Tensor &part : parts)
        part = part.to(dtype);
      c10::List<at::Tensor> joined;
      for (size_t i = 0; i < parts.size(); i += group)
        joined.push_back(at::cat(
            at::TensorList(parts).slice(i, std::min(group, parts.size() - i)),
            arguments[1].toInt()));
      arguments[0] = std::move(joined);
    }
    whole(handle, keys, stack);
  }

private:
  DefinedKernel whole;
};

} // namespace

static std::vector<size_t> listWritten(const c10::FunctionSchema &schema) {
  std::vector<size_t> written;
  for (size_t i = 0; i < schema.arguments().size(); ++i)
    if (isWritten(schema.arguments()[i]) && !schema.arguments()[i].is_out())
      written.push_back(i);
  return written;
}

template <typename Kernel, typename... Arguments>
static torch::CppFunction box(Arguments &&...arguments) {
  return torch::CppFunction::makeFromBoxedFunctor(
      std::make_unique<Kernel>(std::forward<Arguments>(arguments)...));
}

torch::CppFunction makeDefinedKernel(const std::string &name) {
  return box<DefinedKernel>(name);
}

std::optional<torch::CppFunction>
makeKernel(const c10::OperatorHandle &handle,
           const std::vector<std::string> &defined) {
  const c10::FunctionSchema &schema = handle.schema();
  std::string name = getTaperName(schema.operator_name());
  if (name == "aten.native_batch_norm")
    return box<BatchNormKernel>();
  if (name == "aten.cat" || name == "aten.cat.out")
    return box<CatKernel>(name);
  std::vector<size_t> written = listWritten(schema);
  bool writesMore = written != std::vector<size_t>{0} && !written.empty();
  if (schema.overload_name() == "out" && !schema.returns().empty() &&
      (writesMore || name == "aten.native_batch_norm.out")) {
    auto plain = c10::Dispatcher::singleton().findSchema({schema.name(), ""});
    if (plain && plain->schema().returns().size() == schema.returns().size() &&
        makeKernel(*plain, defined))
      return box<OutKernel>(*plain);
    return std::nullopt;
  }
  if (!writesMore) {
    if (!std::ranges::binary_search(defined, name))
      return std::nullopt;
    return box<DefinedKernel>(name);
  }
  if (schema.arguments().back().is_out())
    return std::nullopt;
  std::string base = schema.name();
  if (base.ends_with('_'))
    base.pop_back();
  for (const char *suffix : {"", "_functional"}) {
    c10::OperatorName twin(base + suffix, schema.overload_name());
    auto found = c10::Dispatcher::singleton().findSchema(twin);
    if (found && !found->schema().is_mutable() &&
        std::ranges::binary_search(defined, getTaperName(twin)))
      return box<TwinKernel>(*found, written);
  }
  return std::nullopt;
}

} // namespace taper::device
