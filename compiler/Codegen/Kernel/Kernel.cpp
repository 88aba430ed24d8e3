#include "compiler/Codegen/Kernel/Kernel.h"

#include "compiler/Core/Message.h"
#include "compiler/Core/Origin.h"
#include "compiler/Export/Linalg/ScalarLowering.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

using namespace mlir;

namespace taper::codegen {

/// A GPU may have no f64 to widen a float to.
static const char *getFormat(Type type, bool isForGpu) {
  if (!isa<FloatType>(type))
    return "}";
  return isForGpu && !type.isF64() ? ":s}" : ":f}";
}

int64_t Plan::addMessage(Location loc, StringRef text, TypeRange types) {
  std::string message;
  for (char letter : core::Origin::of(loc).describe(""))
    message.append(letter == '{' ? 2 : 1, letter);
  message += core::expandMessage(
      text,
      [&](size_t number) {
        return "{" + std::to_string(number) +
               getFormat(types[number], program.isForGpu);
      },
      "{{");
  program.messages.push_back(std::move(message));
  return program.messages.size() - 1;
}

View Plan::addTemporary(Stage stage, Type element, const Shape &shape) {
  return {
      schedule.addBuffer({Buffer::Role::Temporary, 0, stage, element, shape}),
      0, stridesOf(shape, rowMajor(shape.size()))};
}

bool Plan::isArgument(const View &view) const {
  const Buffer &buffer = schedule.buffers[view.buffer];
  return buffer.role == Buffer::Role::Input &&
         segment.inputs[buffer.number].kind == Port::Kind::Signature;
}

void emitFailure(CodeBuilder &code, Value message, ValueRange words) {
  int64_t count = words.size();
  Pointer values = code.allocate(code.b.getI64Type(), count + 1);
  for (auto [number, word] : llvm::enumerate(words))
    code.store(word, values, number);
  code.call("taper_rt_fail", "vpipi",
            {code.parameter(0), message, values.address, code.index(count)});
}

KernelBuilder::KernelBuilder(Plan &plan, Launch launch, Signature signature,
                             int64_t width)
    : KernelBuilder(plan, std::move(launch), signature, width,
                    ModuleOp::create(UnknownLoc::get(plan.context))) {}

KernelBuilder::KernelBuilder(Plan &plan, Launch launch, Signature signature,
                             int64_t width, ModuleOp module)
    : CodeBuilder(module, "kernel", signature, width), plan(plan),
      schedule(plan.schedule), module(module), pending(std::move(launch)) {}

Value KernelBuilder::addArgument(Argument argument, Type element) {
  pending.arguments.push_back(std::move(argument));
  return argumentValues.emplace_back(atTop([&] { return receive(element); }));
}

Value KernelBuilder::passed(const Size &number) { return addArgument(number); }

Value KernelBuilder::scalar(Value value) {
  Value word = addArgument(value);
  return atTop([&] { return fromWord(word, value.getType()); });
}

Pointer KernelBuilder::pointerTo(const View &view, bool isInvariant) {
  Type element = lowering::toSignless(schedule.buffers[view.buffer].element);
  for (auto [argument, value] :
       llvm::zip_equal(pending.arguments, argumentValues))
    if (const auto *place = std::get_if<Place>(&argument);
        place && place->buffer == view.buffer &&
        place->offset.equals(view.offset))
      return {value, element, isInvariant};
  return {addArgument(Place{view.buffer, view.offset}, element), element,
          isInvariant};
}

Index KernelBuilder::decode(const Size &item, const Shape &shape) {
  Index index = delinearise(item, shape);
  for (auto [at, size] : llvm::zip_equal(index, shape))
    at = name(at, 0, size - 1);
  return index;
}

const Launch &KernelBuilder::complete() {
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
  return plan.launches.emplace_back(std::move(pending));
}

} // namespace taper::codegen
