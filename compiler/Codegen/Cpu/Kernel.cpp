#include "compiler/Codegen/Cpu/Kernel.h"

#include "compiler/Core/Message.h"
#include "compiler/Core/Origin.h"
#include "compiler/Export/Linalg/ScalarLowering.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

using namespace mlir;

namespace taper::codegen {

int64_t Plan::addMessage(Location loc, StringRef text, TypeRange types) {
  std::string message;
  for (char letter : core::Origin::of(loc).describe(""))
    message.append(letter == '{' ? 2 : 1, letter);
  message += core::expandMessage(
      text,
      [&](size_t number) {
        return "{" + std::to_string(number) +
               (isa<FloatType>(types[number]) ? ":f}" : "}");
      },
      "{{");
  program.messages.push_back(std::move(message));
  return program.messages.size() - 1;
}

void emitFailure(CodeBuilder &code, Value message, ValueRange words) {
  int64_t count = words.size();
  Pointer values = code.allocate(code.b.getI64Type(), count + 1);
  for (auto [number, word] : llvm::enumerate(words))
    code.store(word, values, number);
  code.call("taper_rt_fail", "vpipi",
            {code.parameter(0), message, values.address, code.index(count)});
}

KernelBuilder::KernelBuilder(Plan &plan, Stage stage, int64_t width,
                             StringRef service)
    : KernelBuilder(plan, Launch{stage, service}, width,
                    ModuleOp::create(UnknownLoc::get(plan.context))) {}

KernelBuilder::KernelBuilder(Plan &plan, Launch launch, int64_t width,
                             ModuleOp module)
    : CodeBuilder(module, "kernel", kKernelSignature, width), plan(plan),
      schedule(plan.schedule), module(module), pending(std::move(launch)) {}

Value KernelBuilder::addArgument(Argument argument, Type type) {
  int64_t number = pending.arguments.size();
  pending.arguments.push_back(std::move(argument));
  Value value = atTop([&] {
    Type word = type == pointerType() ? type : b.getI64Type();
    return fromWord(load({parameter(1), word, true}, number), type);
  });
  argumentValues.push_back(value);
  return value;
}

Value KernelBuilder::resolve(const Size &symbol) {
  return addArgument(symbol, b.getI64Type());
}

Value KernelBuilder::passed(int64_t number) { return resolve(number); }

Value KernelBuilder::scalar(Value value) {
  return addArgument(value, value.getType());
}

Pointer KernelBuilder::pointerTo(const View &view, bool isInvariant) {
  Type element = lowering::toSignless(schedule.buffers[view.buffer].element);
  for (auto [argument, value] :
       llvm::zip_equal(pending.arguments, argumentValues))
    if (const auto *place = std::get_if<Place>(&argument);
        place && place->buffer == view.buffer &&
        place->offset.equals(view.offset))
      return {value, element, isInvariant};
  return {addArgument(Place{view.buffer, view.offset}, pointerType()), element,
          isInvariant};
}

Pointer KernelBuilder::scratch(Type element, const Size &count) {
  pending.scratchBytes = count * byteWidth(element);
  return {parameter(4), element};
}

Index KernelBuilder::decode(const Size &item, const Shape &shape) {
  Index index = delinearise(item, shape);
  for (auto [at, size] : llvm::zip_equal(index, shape))
    at = name(at, 0, size - 1);
  return index;
}

void KernelBuilder::launch(const Size &count, const Size &work, Body body) {
  // Waking another thread takes about as long as this many cycles of work.
  constexpr int64_t handOver = 4096;
  pending.count = count;
  pending.grain = ceilDiv(handOver, max(work, 1));
  if (count.equals(1))
    body(0);
  else
    loop(bind(parameter(2), Size(0), std::nullopt),
         bind(parameter(3), Size(0), count), body);
  emitReturn();

  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream, OpPrintingFlags().printGenericOpForm().useLocalScope());
  pending.kernel =
      "taper_" +
      llvm::toHex(llvm::BLAKE3::hash<16>(llvm::arrayRefFromStringRef(text)),
                  /*LowerCase=*/true);
  rename(pending.kernel);
  plan.program.kernels.try_emplace(pending.kernel, std::move(module));
  plan.launches.push_back(std::move(pending));
}

} // namespace taper::codegen
