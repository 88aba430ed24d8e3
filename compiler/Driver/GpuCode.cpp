#include "compiler/Driver/GpuCode.h"

#include "llvm/Support/FormatVariadic.h"

namespace taper::driver {

using namespace mlir;

namespace {

/// What all threads' compilations share.
struct Shared {
  std::mutex mutex;
  std::string libdevice;
  /// By `spell`.
  std::map<std::string, runtime::GpuModuleCode> copiers;
};

} // namespace

static Shared &getShared() {
  static Shared shared;
  return shared;
}

void setLibdevice(std::string path) {
  std::scoped_lock lock(getShared().mutex);
  getShared().libdevice = std::move(path);
}

static codegen::GpuTarget withLibdevice(codegen::GpuTarget target) {
  std::scoped_lock lock(getShared().mutex);
  if (target.api == "cuda")
    target.libdevice = getShared().libdevice;
  return target;
}

codegen::GpuTarget describeGpu(const runtime::Gpu &gpu) {
  const runtime::GpuInfo &info = gpu.getInfo();
  return withLibdevice({gpu.api, info.name, info.capability, info.groupThreads,
                        info.groupBytes, info.argumentBytes, info.units,
                        info.hasFloat16, info.hasFloat64, info.isProcessor});
}

std::optional<codegen::GpuTarget> findGpuTarget(StringRef name) {
  std::optional<codegen::GpuTarget> target = codegen::GpuTarget::find(name);
  return target ? withLibdevice(*target) : target;
}

std::string spell(const codegen::GpuTarget &target) {
  return llvm::formatv("{} {} {} {} {} {} {} {} {} {}", target.api,
                       target.capability, target.groupThreads,
                       target.groupBytes, target.argumentBytes, target.units,
                       target.hasFloat16, target.hasFloat64, target.isProcessor,
                       target.libdevice);
}

static runtime::GpuModuleCode convert(codegen::GpuModule module) {
  runtime::GpuModuleCode code{std::move(module.code)};
  for (const codegen::KernelInterface &kernel : module.kernels)
    code.kernels.push_back({kernel.name, kernel.parameters, kernel.width,
                            kernel.height, kernel.groupBytes,
                            kernel.needsFloat16, kernel.needsFloat64});
  return code;
}

FailureOr<runtime::GpuCode> packGpuCode(codegen::GpuModule module,
                                        const codegen::GpuTarget &target,
                                        MLIRContext &context) {
  std::scoped_lock lock(getShared().mutex);
  runtime::GpuModuleCode &copier = getShared().copiers[spell(target)];
  if (copier.kernels.empty()) {
    FailureOr<codegen::GpuModule> made =
        codegen::compileCopier(context, target);
    if (failed(made))
      return failure();
    copier = convert(std::move(*made));
  }
  return runtime::GpuCode{target.api, target.getLeastCapability(),
                          convert(std::move(module)), copier};
}

} // namespace taper::driver
