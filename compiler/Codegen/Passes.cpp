#include "compiler/Codegen/Passes.h"

#include "compiler/Codegen/Common/Normalise.h"
#include "compiler/Codegen/Common/Schedule.h"
#include "compiler/Codegen/Common/Segments.h"
#include "compiler/Codegen/Cpu/Compile.h"
#include "compiler/Codegen/Gpu/Compile.h"
#include "compiler/Codegen/Host/ObjectEmitter.h"

#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace taper::codegen {

static void print(const Schedule &schedule, const Step &step, raw_ostream &os) {
  os << (step.stage == Stage::Prepare ? "prepare: " : "main: ");
  if (step.kind != Step::Kind::Compute) {
    os << (step.kind == Step::Kind::Copy ? "copy" : "border");
  } else {
    Operation *first =
        step.chain.anchor ? step.chain.anchor : step.tensor.getDefiningOp();
    os << first->getName().stripDialect();
    for (Operation *op : step.chain.epilogue)
      os << " " << op->getName().stripDialect();
  }
  const View &view = step.destination;
  const Buffer &buffer = schedule.buffers[view.buffer];
  os << " -> " << step.tensor.getType() << " in "
     << (buffer.role == Buffer::Role::Result ? "result " : "buffer ")
     << (buffer.role == Buffer::Role::Result ? buffer.number : view.buffer)
     << " at " << view.offset.str() << " strides [";
  llvm::interleaveComma(view.strides, os,
                        [&](const Size &stride) { os << stride.str(); });
  os << "]\n";
}

static LogicalResult replaceBody(ModuleOp module,
                                 FailureOr<Generated> generated) {
  if (failed(generated))
    return failure();
  module.getBody()->clear();
  for (auto &[name, kernel] : generated->kernels)
    module.push_back(kernel.release());
  module.push_back(generated->host.release());
  return success();
}

namespace {

struct PrintSchedule final
    : PassWrapper<PrintSchedule, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PrintSchedule)

  StringRef getArgument() const override { return "print-schedule"; }
  StringRef getDescription() const override {
    return "List what each kernel of a core function fuses, and where it "
           "writes";
  }

  void runOnOperation() override {
    OwningOpRef<ModuleOp> copy = getOperation().clone();
    std::vector<ElementsAttr> weights = collectWeights(*copy);
    Operation *function = normalise(*copy);
    if (!function)
      return signalPassFailure();
    Partition parts = partition(function);
    for (const Segment &segment : parts.segments) {
      Schedule schedule(*segment.function, weights);
      for (const Step &step : schedule.steps)
        print(schedule, step, llvm::outs());
    }
    markAllAnalysesPreserved();
  }
};

struct ConvertToKernels final
    : PassWrapper<ConvertToKernels, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ConvertToKernels)

  ConvertToKernels() = default;
  ConvertToKernels(const ConvertToKernels &other) : PassWrapper(other) {}

  StringRef getArgument() const override {
    return "convert-core-to-cpu-kernels";
  }
  StringRef getDescription() const override {
    return "Replace a core function by a module for each kernel, and the "
           "host's";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registerCodeDialects(registry);
  }

  void runOnOperation() override {
    CpuTarget target = CpuTarget::host();
    if (features.hasValue())
      target.features = features;
    if (failed(replaceBody(getOperation(),
                           generateForCpu(getOperation(), target))))
      signalPassFailure();
  }

  Option<std::string> features{
      *this, "features",
      llvm::cl::desc("The processor's features, such as +avx512f; by default "
                     "those of this one")};
};

struct ConvertToGpuKernels final
    : PassWrapper<ConvertToGpuKernels, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ConvertToGpuKernels)

  ConvertToGpuKernels() = default;
  ConvertToGpuKernels(const ConvertToGpuKernels &other) : PassWrapper(other) {}

  StringRef getArgument() const override {
    return "convert-core-to-gpu-kernels";
  }
  StringRef getDescription() const override {
    return "Replace a core function by a module for each GPU kernel, and the "
           "host's";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registerCodeDialects(registry);
  }

  void runOnOperation() override {
    std::optional<GpuTarget> target = GpuTarget::find(name);
    if (!target) {
      getOperation().emitError()
          << "unknown target '" << name
          << "'; there are spirv, sm_60, sm_80 and sm_90";
      return signalPassFailure();
    }
    if (failed(replaceBody(
            getOperation(),
            generateForGpu(getOperation(), *target, *createBackEnd(*target)))))
      signalPassFailure();
  }

  Option<std::string> name{*this, "target", llvm::cl::init("spirv"),
                           llvm::cl::desc("spirv, sm_60, sm_80 or sm_90")};
};

} // namespace

void registerCodegenPasses() {
  PassRegistration<PrintSchedule>();
  PassRegistration<ConvertToKernels>();
  PassRegistration<ConvertToGpuKernels>();
}

} // namespace taper::codegen
