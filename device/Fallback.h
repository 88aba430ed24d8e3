// What happens to a call that Taper cannot run.
#pragma once

#include <ATen/core/boxing/BoxedKernel.h>
#include <ATen/core/ivalue.h>

namespace taper::device {

bool allowsFallback();
void allowFallback(bool isAllowed);

/// Runs the call on the CPU if that is allowed, and otherwise raises `reason`.
void fallBack(const c10::OperatorHandle &handle, c10::Stack *stack,
              std::string_view reason);

/// The kernel of every operator that has no definition.
void runUndefined(const c10::OperatorHandle &handle, c10::Stack *stack);

} // namespace taper::device
