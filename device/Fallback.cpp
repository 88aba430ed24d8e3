#include "device/Fallback.h"

#include "device/Generator.h"
#include "device/Operator.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/native/CPUFallback.h>

#include <set>

namespace taper::device {

static std::atomic<bool> isFallbackAllowed = false;

bool allowsFallback() { return isFallbackAllowed; }
void allowFallback(bool isAllowed) { isFallbackAllowed = isAllowed; }

static bool isFirstFallback(const std::string &name) {
  static std::mutex mutex;
  static auto &seen = *new std::set<std::string>;
  std::scoped_lock lock(mutex);
  return seen.insert(name).second;
}

void fallBack(const c10::OperatorHandle &handle, c10::Stack *stack,
              std::string_view reason) {
  TORCH_CHECK_NOT_IMPLEMENTED(allowsFallback(), reason,
                              ". torch.taper.set_cpu_fallback(True) runs such "
                              "calls on the CPU");
  // The CPU's kernels take only its own generators.
  const c10::FunctionSchema &schema = handle.schema();
  if (std::optional<int> position = schema.argumentIndexWithName("generator")) {
    c10::IValue &given =
        torch::jit::peek(*stack, *position, schema.arguments().size());
    given = at::detail::createCPUGenerator(
        drawSeed(given.isNone() ? getDefaultGenerator() : given.toGenerator()));
  }
  if (isFirstFallback(schema.name())) {
    TORCH_WARN("Taper runs a call on the CPU: ", reason);
  }
  at::native::cpu_fallback(handle, stack, /*error_on_views=*/true);
}

void runUndefined(const c10::OperatorHandle &handle, c10::Stack *stack) {
  fallBack(handle, stack,
           getTaperName(handle.operator_name()) +
               " has no definition in Taper");
}

} // namespace taper::device
