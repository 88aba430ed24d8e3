#include "device/Foreach.h"

#include "device/Call.h"

#include <ATen/EmptyTensor.h>

#include <deque>
#include <map>

namespace taper::device {

using Arguments = at::ArrayRef<c10::IValue>;

/// The members' one count. Nothing if PyTorch's own loop must take the call,
/// since the lists are faulty or not all here, or the factors are in a tensor.
static std::optional<size_t> countMembers(const Operator &op,
                                          Arguments arguments) {
  std::optional<size_t> count;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!op.parameters[i].isMember) {
      if (arguments[i].isTensor() && arguments[i].toTensor().dim() > 0)
        return std::nullopt;
      continue;
    }
    Arguments members = arguments[i].toListRef();
    auto isElsewhere = [](const c10::IValue &member) {
      return member.isTensor() && !isOnDevice(member.toTensor());
    };
    if (members.empty() || members.size() != count.value_or(members.size()) ||
        std::ranges::any_of(members, isElsewhere))
      return std::nullopt;
    count = members.size();
  }
  return count;
}

/// Whether one member writes what another reads or writes, so that their order
/// shows.
static bool interfere(const Operator &op, at::ArrayRef<c10::Stack> members) {
  struct Extent {
    const char *begin, *end;
    size_t member;
    bool isWritten;
  };
  std::vector<Extent> extents;
  for (size_t member = 0; member < members.size(); ++member)
    for (size_t i = 0; i < op.parameters.size(); ++i) {
      const c10::IValue &value = members[member][i];
      if (!value.isTensor() || !value.toTensor().numel())
        continue;
      const at::Tensor &tensor = value.toTensor();
      const auto *begin = static_cast<const char *>(tensor.const_data_ptr());
      size_t bytes = at::detail::computeStorageNbytes(
          tensor.sizes(), tensor.strides(), tensor.itemsize());
      extents.push_back(
          {begin, begin + bytes, member, op.parameters[i].isWritten});
    }
  std::ranges::sort(extents, {}, &Extent::begin);
  // A run of extents that overlap is harmless if it is only read, or is all one
  // member's.
  Extent run = {};
  bool isShared = false;
  for (const Extent &extent : extents) {
    if (extent.begin >= run.end) {
      run = extent;
      isShared = false;
    }
    run.end = std::max(run.end, extent.end);
    run.isWritten |= extent.isWritten;
    isShared |= extent.member != run.member;
    if (isShared && run.isWritten)
      return true;
  }
  return false;
}

/// Gives each member's result.
static std::vector<c10::IValue> runTogether(const Operator &op,
                                            std::deque<Call> &calls) {
  std::map<const runtime::Program *, std::vector<runtime::Invocation>> launches;
  for (Call &call : calls)
    if (call.isFlat())
      launches[&call.getProgram()].push_back(call.prepare());
  for (const auto &[program, invocations] : launches) {
    runtime::Status status = getHardware().runTogether(
        *program, invocations, op.form == Operator::Form::Elementwise);
    check(status);
  }
  std::vector<c10::IValue> results;
  for (Call &call : calls)
    results.push_back((call.isFlat() ? call.finish() : call.run()).front());
  return results;
}

/// The overload that takes its factors as a tensor keeps that on the CPU.
static bool runWithListedFactors(const Operator &op, c10::Stack &stack) {
  const c10::FunctionSchema &schema = op.handle.schema();
  if (schema.arguments().back().name() != "scalars" || !stack.back().isTensor())
    return false;
  at::Tensor factors = stack.back().toTensor();
  if (factors.dim() != 1 || !factors.is_cpu())
    return false;
  c10::List<at::Scalar> numbers;
  for (int64_t i = 0; i < factors.size(0); ++i)
    numbers.push_back(factors[i].item());
  stack.back() = std::move(numbers);
  c10::Dispatcher::singleton()
      .findSchemaOrThrow(schema.name().c_str(), "ScalarList")
      .callBoxed(stack);
  return true;
}

void runForeach(const Operator &op, c10::Stack &stack) {
  if (runWithListedFactors(op, stack))
    return;
  Arguments arguments = torch::jit::last(stack, op.parameters.size());
  std::vector<c10::Stack> members(countMembers(op, arguments).value_or(0));
  for (size_t member = 0; member < members.size(); ++member)
    for (size_t i = 0; i < arguments.size(); ++i)
      members[member].push_back(op.parameters[i].isMember
                                    ? arguments[i].toListRef()[member]
                                    : arguments[i]);
  bool isInPlace = !op.destinations.empty();
  // The CPU's kernel is a loop that calls an operator for each member.
  if (members.empty() || (isInPlace && interfere(op, members)))
    return op.handle.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU),
                                     &stack);

  std::deque<Call> calls;
  for (const c10::Stack &member : members)
    calls.emplace_back(op, member);
  c10::List<at::Tensor> results;
  for (c10::IValue &result : runTogether(op, calls)) {
    // Autograd leaves this to the kernels of operators that return nothing.
    if (isInPlace)
      result.toTensor().unsafeGetTensorImpl()->bump_version();
    results.push_back(std::move(result).toTensor());
  }
  torch::jit::drop(stack, arguments.size());
  if (!isInPlace)
    stack.emplace_back(std::move(results));
}

} // namespace taper::device
