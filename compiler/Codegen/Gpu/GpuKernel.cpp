#include "compiler/Codegen/Gpu/GpuKernel.h"

#include "compiler/Codegen/Kernel/Arithmetic.h"
#include "runtime/Abi.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace taper::codegen {

int64_t GpuPlan::threads() const {
  return static_cast<int64_t>(
      llvm::bit_floor<uint64_t>(std::min<int64_t>(target.groupThreads, 256)));
}

Size countDoublings(int64_t start, const Size &size) {
  constexpr int64_t beyondAnyMemory = int64_t{1} << 40;
  Size count;
  for (int64_t reach = start; reach < beyondAnyMemory; reach *= 2)
    count += ifAbove(size, reach, 1);
  return count;
}

int64_t coverWithPowerOfTwo(const Size &size, int64_t most) {
  return static_cast<int64_t>(
      llvm::PowerOf2Ceil(std::min(estimate(size), most)));
}

GpuKernel::GpuKernel(GpuPlan &plan, Stage stage, StringRef service)
    : KernelBuilder(plan, {stage, service}, "vi", /*width=*/1),
      backEnd(plan.backEnd), evaluator(*this), threads(plan.threads()) {}

Value GpuKernel::receive(Type element) {
  if (!element) {
    interface.parameters += char(TaperWordParameter);
    return addParameter(b.getI64Type());
  }
  interface.parameters += std::to_string(byteWidth(element));
  return backEnd.receivePointer(*this, element);
}

/// GPUs have no 64-bit division, and emulate it at several times the cost.
Value GpuKernel::divide(const Size::Atom &atom, Value lhs, Value rhs) {
  if (!atom.lhs.isAtMost(UINT32_MAX) || !atom.rhs.isAtMost(UINT32_MAX))
    return KernelBuilder::divide(atom, lhs, rhs);
  lhs = b.createOrFold<arith::TruncIOp>(b.getI32Type(), lhs);
  rhs = b.createOrFold<arith::TruncIOp>(b.getI32Type(), rhs);
  return toWord(KernelBuilder::divide(atom, lhs, rhs), /*isSigned=*/false);
}

Size GpuKernel::fromHost(const Size &size, const Size &lower) {
  return size.isConstant() ? size : bind(passed(size), lower, std::nullopt);
}

Size GpuKernel::repeat(const Size &count) {
  pending.rounds = count;
  return bind(addArgument(Round()), Size(0), std::nullopt);
}

void GpuKernel::preserve(const View &view) {
  if (plan.isArgument(view))
    pending.overwrites = view.buffer;
}

void GpuKernel::launch(const Size &groups, int64_t width, int64_t height,
                       Body body) {
  if (groups.equals(0))
    return;
  pending.count = groups;
  interface.width = width;
  interface.height = height;
  x = bind(backEnd.emitThread(*this, 0), Size(0), Size(width - 1));
  y = bind(backEnd.emitThread(*this, 1), Size(0), Size(height - 1));
  body(bind(arith::AddIOp::create(b, parameter(0), backEnd.emitGroup(*this)),
            Size(0), groups - 1));

  module->walk([&](Operation *op) {
    for (Type type : op->getResultTypes()) {
      interface.needsFloat16 |= type.isF16();
      interface.needsFloat64 |= type.isF64();
    }
  });
  // The kernel's name is a digest of its text, which must show its shape.
  (*module)->setAttr("taper.threads", b.getDenseI64ArrayAttr({width, height}));
  size_t known = plan.program.kernels.size();
  interface.name = complete().kernel;
  if (plan.program.kernels.size() > known)
    plan.program.interfaces.push_back(interface);
}

void GpuKernel::launchEach(const Size &count, Body body) {
  int64_t width =
      count.isConstant() ? coverWithPowerOfTwo(count, threads) : threads;
  launch(ceilDiv(count, width), width, 1, [&](const Size &group) {
    Size item = group * width + x;
    ifBelow(item, count, [&] { body(name(item, 0, count - 1)); });
  });
}

Pointer GpuKernel::share(Type element, int64_t count) {
  constexpr int64_t alignment = 16;
  interface.groupBytes += static_cast<int64_t>(
      llvm::alignTo(count * byteWidth(element), alignment));
  Type stored = element.isInteger(1) ? b.getI8Type() : element;
  auto top = OpBuilder::atBlockEnd(module->getBody());
  auto global = LLVM::GlobalOp::create(
      top, b.getLoc(), LLVM::LLVMArrayType::get(stored, count),
      /*isConstant=*/false, LLVM::Linkage::Internal,
      "shared" + std::to_string(sharedCount++), Attribute(), alignment,
      kSharedMemory);
  return {atTop([&] { return LLVM::AddressOfOp::create(b, global); }), element};
}

Values GpuKernel::combineAlong(Axis axis, Values values, Combine combine) {
  // Two rounds of this cover a workgroup, with a barrier for each.
  constexpr int64_t radix = 16;
  bool isX = axis == Axis::X;
  int64_t lanes = isX ? interface.width : interface.height;
  int64_t all = interface.width * interface.height;
  Size self = y * interface.width + x, lane = isX ? x : y;
  for (int64_t apart = 1; apart < lanes; apart *= radix) {
    int64_t count = std::min(radix, lanes / apart);
    int64_t stride = apart * (isX ? 1 : interface.width);
    Pointer memory = share(values[0].getType(), std::ssize(values) * all);
    for (auto [number, value] : llvm::enumerate(values))
      store(value, memory, static_cast<int64_t>(number) * all + self);
    barrier();
    Size first = self - mod(floorDiv(lane, apart), count) * stride;
    for (Value &value : values) {
      value = load(memory, first);
      for (int64_t other = 1; other < count; ++other)
        value = combine(value, load(memory, first + other * stride));
      first += all;
    }
  }
  return values;
}

Size GpuKernel::clamp(const Size &at, const Size &size) {
  return name(min(at, size - 1), 0, size - 1);
}

Value GpuKernel::selectBelow(const Size &lhs, const Size &rhs, Value value,
                             Value otherwise) {
  if (lhs.isBelow(rhs))
    return value;
  Value isBelow = arith::CmpIOp::create(b, arith::CmpIPredicate::slt,
                                        index(lhs), index(rhs));
  return arith::SelectOp::create(b, isBelow, value, otherwise);
}

void GpuKernel::fail(Value message, Value element, Type type,
                     ValueRange scalars) {
  Type half = b.getI32Type();
  if (isa<FloatType>(type) && !type.isF64())
    element = arith::BitcastOp::create(
        b, half, emitConversion(*this, element, type, b.getF32Type()));
  Values words = {message, toWord(element, type.isSignedInteger())};
  for (Value value : scalars.take_front(kTaperStatusWords - 3))
    words.push_back(addArgument(value));
  if (!status) {
    status = addArgument(Size(0), half);
    interface.parameters.back() = TaperStatusParameter;
  }
  // The first thread to fail writes the report.
  Value earlier = LLVM::AtomicRMWOp::create(
      b, LLVM::AtomicBinOp::xchg, status,
      arith::ConstantIntOp::create(b, 1, 32), LLVM::AtomicOrdering::monotonic);
  ifTrue(
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, earlier, zero(half)),
      [&] {
        int64_t place = 2;
        for (Value word : words)
          for (int64_t shift : {0, 32}) {
            Value part = arith::ShRUIOp::create(b, word, index(shift));
            store(arith::TruncIOp::create(b, half, part), {status, half},
                  place++);
          }
      });
}

} // namespace taper::codegen
