#include "compiler/Codegen/Cpu/CpuKernel.h"

using namespace mlir;

namespace taper::codegen {

Value CpuKernel::receive(Type element) {
  return load({parameter(1), element ? pointerType() : b.getI64Type(), true},
              std::ssize(pending.arguments) - 1);
}

Pointer CpuKernel::scratch(Type element, const Size &count) {
  pending.scratchBytes = count * byteWidth(element);
  return {parameter(4), element};
}

void CpuKernel::fail(Value message, Value element, Type type,
                     ValueRange scalars) {
  Values words = {toWord(element, type.isSignedInteger())};
  for (Value value : scalars)
    words.push_back(toWord(scalar(value)));
  emitFailure(*this, message, words);
}

void CpuKernel::launch(const Size &count, const Size &work, Body body) {
  // Waking another thread takes about as long as this many cycles of work.
  constexpr int64_t handOver = 4096;
  pending.count = count;
  pending.grain = ceilDiv(handOver, max(work, 1));
  if (count.equals(1))
    body(0);
  else
    loop(bind(parameter(2), Size(0), std::nullopt),
         bind(parameter(3), Size(0), count), body);
  complete();
}

} // namespace taper::codegen
