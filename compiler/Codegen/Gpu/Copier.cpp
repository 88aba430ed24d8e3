// The kernels with which the runtime copies between strided tensors.
#include "compiler/Codegen/Gpu/Emission.h"
#include "compiler/Codegen/Host/ObjectEmitter.h"
#include "runtime/Abi.h"

using namespace mlir;

namespace taper::codegen {

namespace {

class CopyKernel : CodeBuilder {
public:
  CopyKernel(ModuleOp module, const KernelInterface &interface, Type element,
             const BackEnd &backEnd);

private:
  Value resolve(const Size &) override { llvm_unreachable("it has no sizes"); }
  Size addSize(int64_t least) {
    return bind(addParameter(b.getI64Type()), Size(least), std::nullopt);
  }
  Size bindAny(Value value) { return bind(value, Size(0), std::nullopt); }
};

} // namespace

CopyKernel::CopyKernel(ModuleOp module, const KernelInterface &interface,
                       Type element, const BackEnd &backEnd)
    : CodeBuilder(module, interface.name, "vi", /*width=*/1) {
  Pointer from{backEnd.receivePointer(*this, element), element};
  Pointer to{backEnd.receivePointer(*this, element), element};
  Size count = addSize(1);
  Size group = bindAny(parameter(0)) + bindAny(backEnd.emitGroup(*this));
  Size item = group * interface.width + bindAny(backEnd.emitThread(*this, 0));

  // What is left of the item, and its places so far.
  Values state = {index(item), index(0), index(0)};
  for (int axis = 0; axis < kTaperCopyAxes; ++axis) {
    Size size = addSize(1), fromStride = addSize(0), toStride = addSize(0);
    auto step = [&] {
      Size rest = bindAny(state[0]), at = mod(rest, size);
      return Values{index(floorDiv(rest, size)),
                    index(bindAny(state[1]) + at * fromStride),
                    index(bindAny(state[2]) + at * toStride)};
    };
    state = ifBelow(1, size, ValueRange(state).getTypes(), step,
                    [&] { return state; });
  }
  ifBelow(item, count,
          [&] { store(load(from, bindAny(state[1])), to, bindAny(state[2])); });
  emitReturn();
}

FailureOr<GpuModule> compileCopier(MLIRContext &context,
                                   const GpuTarget &target) {
  loadCodeDialects(context);
  std::unique_ptr<BackEnd> backEnd = createBackEnd(target);
  Location loc = UnknownLoc::get(&context);
  Kernels kernels;
  std::vector<KernelInterface> interfaces;
  for (int bytes : {1, 2, 4, 8}) {
    std::string size = std::to_string(bytes);
    const KernelInterface &interface = interfaces.emplace_back(KernelInterface{
        "taper_copy" + size,
        size + size + std::string(1 + 3 * kTaperCopyAxes, TaperWordParameter),
        std::min<int64_t>(target.groupThreads, 256), 1});
    OwningOpRef<ModuleOp> &module = kernels[interface.name];
    module = ModuleOp::create(loc);
    CopyKernel kernel(*module, interface, IntegerType::get(&context, 8 * bytes),
                      *backEnd);
  }
  return emitGpuModule(kernels, std::move(interfaces), *backEnd, loc);
}

} // namespace taper::codegen
