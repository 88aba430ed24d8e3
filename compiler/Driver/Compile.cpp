#include "compiler/Driver/Compile.h"

#include "compiler/Codegen/Codegen.h"
#include "compiler/Codegen/Cpu/Targets.h"
#include "compiler/Codegen/Upstream/Upstream.h"
#include "compiler/Driver/Boundary.h"
#include "compiler/Driver/Cache.h"
#include "compiler/Driver/GpuCode.h"
#include "compiler/Driver/Linker.h"
#include "runtime/Encoding.h"

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/Support/Process.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

namespace taper::driver {

using namespace mlir;

/// Changes whenever Taper, MLIR or LLVM is rebuilt with any difference. Empty
/// if that cannot be told.
static const std::string &getCompilerIdentity() {
  static const std::string identity = [] {
    std::string ids;
    for (const void *address :
         {reinterpret_cast<const void *>(&getCompilerIdentity),
          reinterpret_cast<const void *>(&runtime::encodeCode),
          reinterpret_cast<const void *>(&mlir::registerMLIRContextCLOptions),
          reinterpret_cast<const void *>(&llvm::sys::getProcessTriple)}) {
      std::optional<std::string> id = findBuildId(address);
      if (!id)
        return std::string();
      ids += *id;
    }
    return ids;
  }();
  return identity;
}

namespace {

class KernelCache final : public codegen::ObjectCache {
public:
  explicit KernelCache(const DiskCache &disk) : disk(disk) {}

  std::optional<std::string> find(StringRef key) override {
    return disk.find({getCompilerIdentity(), "kernel", key});
  }
  void store(StringRef key, StringRef object) override {
    disk.store({getCompilerIdentity(), "kernel", key}, object);
  }

private:
  const DiskCache &disk;
};

/// Gives up the pages of a resource once no weight that shares it is needed.
class WeightConsumer {
public:
  explicit WeightConsumer(ArrayRef<ElementsAttr> weights) {
    for (ElementsAttr weight : weights) {
      auto resource = dyn_cast<DenseResourceElementsAttr>(weight);
      spans.push_back(resource ? resource.getData() : ArrayRef<char>());
      ++readers[spans.back().data()];
    }
  }

  void operator()(size_t weight) {
    ArrayRef<char> data = spans[weight];
    if (--readers[data.data()])
      return;
    // The pages at either end may hold something else too.
    llvm::Align page(getpagesize());
    uint64_t head = llvm::offsetToAlignedAddr(data.data(), page);
    if (head < data.size())
      madvise(const_cast<char *>(data.data()) + head,
              llvm::alignDown(data.size() - head, page.value()), MADV_DONTNEED);
  }

private:
  std::vector<ArrayRef<char>> spans;
  DenseMap<const char *, int> readers;
};

/// A GPU's program has code for the host too.
struct Target {
  codegen::CpuTarget cpu;
  std::optional<codegen::GpuTarget> gpu;
};

/// What a program takes from its module beside the code.
struct Interface {
  runtime::Signature signature;
  std::vector<ElementsAttr> attributes;
  WeightData weights;
};

} // namespace

static const codegen::CpuTarget &getTarget() {
  static const codegen::CpuTarget target = codegen::CpuTarget::host();
  return target;
}

/// The code that launches a GPU's kernels needs no feature of the processor's.
static codegen::CpuTarget getPlainHost() {
  return {getTarget().triple, "generic"};
}

static runtime::CpuRequirements
getRequirements(const codegen::CpuTarget &target) {
  runtime::CpuRequirements requirements;
  requirements.architecture = llvm::Triple(target.triple).getArchName();
  SmallVector<StringRef> settings;
  StringRef(target.features).split(settings, ',', -1, /*KeepEmpty=*/false);
  for (StringRef setting : settings) {
    std::string feature = setting.drop_front().str();
    std::erase(requirements.features, feature);
    if (setting.starts_with("+") && runtime::affectsGeneratedCode(feature))
      requirements.features.push_back(feature);
  }
  return requirements;
}

/// The key holds locations, which appear in run-time messages, and the names of
/// resources but not their values: in a local scope MLIR does not print those.
static DiskCache::Key getProgramKey(ModuleOp module, const Target &both) {
  const codegen::CpuTarget &target = both.cpu;
  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream, OpPrintingFlags()
                            .useLocalScope()
                            .printGenericOpForm()
                            .enableDebugInfo()
                            .assumeVerified());
  return {getCompilerIdentity(),
          "program",
          target.triple,
          target.cpu,
          target.features,
          std::to_string(target.vectorBytes),
          std::to_string(target.vectorRegisters),
          std::to_string(target.cacheBytes),
          target.allowsWinograd ? "winograd" : "",
          both.gpu ? spell(*both.gpu) : "",
          text};
}

static DiskCache openCache() {
  return DiskCache(
      getCompilerIdentity().empty() ? "" : DiskCache::getDefaultFolder());
}

/// Leaves the objects that it linked in `objects`, unless that is null.
static FailureOr<runtime::ProgramCode>
generateCode(ModuleOp module, runtime::Signature signature,
             const Target &target, const DiskCache &disk,
             std::vector<std::string> *objects = nullptr) {
  KernelCache kernels(disk);
  bool isLinalg = codegen::isLinalgModule(module);
  if (isLinalg && target.gpu)
    return emitError(module.getLoc())
           << "unsupported source: a Linalg or TOSA module runs only on the "
              "CPU; compile the model itself, or its torch or core module";
  FailureOr<codegen::Artifact> artifact =
      isLinalg     ? codegen::compileThroughUpstream(module, target.cpu)
      : target.gpu ? codegen::compileForGpu(module, target.cpu, *target.gpu)
                   : codegen::compileForCpu(module, target.cpu, &kernels);
  if (failed(artifact))
    return failure();
  FailureOr<runtime::GpuCode> gpu =
      target.gpu ? packGpuCode(std::move(artifact->gpu), *target.gpu,
                               *module.getContext())
                 : runtime::GpuCode();
  if (failed(gpu))
    return failure();
  llvm::Expected<runtime::Image> image = link(artifact->objects);
  if (!image)
    return emitError(module.getLoc()) << llvm::toString(image.takeError());
  if (objects)
    *objects = std::move(artifact->objects);
  std::vector<runtime::LaunchSite> sites;
  for (const auto &[kernel, origin] : artifact->sites)
    sites.push_back(
        {kernel, origin.operatorName, origin.modulePath, origin.position()});
  return runtime::ProgramCode{getRequirements(target.cpu),
                              std::move(signature),
                              std::move(*image),
                              std::move(artifact->messages),
                              std::move(artifact->constantBytes),
                              std::move(sites),
                              std::move(*gpu)};
}

static LogicalResult readWinogradSetting(codegen::CpuTarget &target,
                                         Location loc) {
  std::string winograd =
      llvm::sys::Process::GetEnv("TAPER_WINOGRAD").value_or("");
  if (!llvm::is_contained({"", "0", "1"}, winograd))
    return emitError(loc) << "TAPER_WINOGRAD must be 0 or 1, not '" << winograd
                          << "'";
  target.allowsWinograd = winograd != "0";
  return success();
}

static FailureOr<Target> chooseTarget(StringRef name, int vectorBytes,
                                      Location loc) {
  if (name != "cpu") {
    runtime::Expected<runtime::Gpu *> gpu = runtime::Gpu::open(name);
    if (gpu.failed())
      return emitError(loc) << gpu.error().message;
    return Target{getPlainHost(), describeGpu(**gpu)};
  }
  codegen::CpuTarget target = getTarget();
  target.vectorBytes = vectorBytes;
  if (failed(readWinogradSetting(target, loc)))
    return failure();
  return Target{target};
}

/// Null on failure. The weights are still to be prepared.
static std::shared_ptr<runtime::Program>
findOrGenerate(ModuleOp module, runtime::Signature signature,
               const Target &target, StringRef device) {
  DiskCache disk = openCache();
  DiskCache::Key key = getProgramKey(module, target);
  FailureOr<runtime::ProgramCode> code;
  if (std::optional<std::string> entry = disk.find(key))
    if (auto decoded = runtime::decodeCode(*entry); !decoded.failed())
      code = std::move(*decoded);
  bool wasCached = succeeded(code);
  if (!wasCached)
    code = generateCode(module, std::move(signature), target, disk);
  if (failed(code))
    return nullptr;

  std::string builder = code->gpu.module.builder;
  auto program = runtime::Program::create(std::move(*code), device);
  if (program.failed()) {
    emitError(module.getLoc()) << program.error().message;
    return nullptr;
  }
  // Loading adds what a GPU's driver has built.
  const runtime::ProgramCode &loaded = (*program)->getCode();
  if (!wasCached || loaded.gpu.module.builder != builder)
    disk.store(key, runtime::encodeCode(loaded));
  return *program;
}

/// Lowers a TOSA module to Linalg first.
static LogicalResult readInterface(ModuleOp module, Interface &interface) {
  if (failed(refuseOperatorCalls(module)))
    return failure();
  if (codegen::isTosaModule(module) &&
      failed(codegen::lowerTosaToLinalg(module)))
    return failure();
  FailureOr<runtime::Signature> signature = readSignature(module);
  if (failed(signature))
    return failure();
  interface.signature = std::move(*signature);
  bool isLinalg = codegen::isLinalgModule(module);
  interface.attributes = isLinalg ? codegen::collectLinalgWeights(module)
                                  : codegen::collectWeights(module);
  for (ElementsAttr weight : interface.attributes)
    if (failed(interface.weights.append(weight, module.getLoc(),
                                        /*needsAlignment=*/isLinalg)))
      return failure();
  return success();
}

/// Null on failure.
static std::shared_ptr<const runtime::Program>
makeProgram(ModuleOp module, Interface &interface, const Target &target,
            StringRef device, int threads, bool consumesWeights) {
  auto &[signature, attributes, weights] = interface;
  std::shared_ptr<runtime::Program> program =
      findOrGenerate(module, std::move(signature), target, device);
  if (!program)
    return nullptr;
  runtime::ReleaseWeight release;
  if (consumesWeights) {
    release = WeightConsumer(attributes);
    // What LLVM has freed would otherwise count towards the peak that follows.
    malloc_trim(0);
  }
  runtime::Status status =
      program->prepare(weights.getBytes(), threads, release);
  if (status.failed()) {
    emitError(module.getLoc()) << status.error().message;
    return nullptr;
  }
  return program;
}

std::shared_ptr<const runtime::Program>
compileProgram(ModuleOp module, int threads, int vectorBytes,
               bool consumesWeights, StringRef device) {
  Interface interface;
  if (failed(readInterface(module, interface)))
    return nullptr;
  FailureOr<Target> target =
      chooseTarget(device, vectorBytes, UnknownLoc::get(module.getContext()));
  if (failed(target))
    return nullptr;
  return makeProgram(module, interface, *target, device, threads,
                     consumesWeights);
}

FailureOr<Deployment> compileForOther(ModuleOp module, StringRef triple,
                                      StringRef cpu) {
  Location nowhere = UnknownLoc::get(module.getContext());
  llvm::Expected<codegen::CpuTarget> target =
      codegen::chooseTarget(triple, cpu);
  if (!target)
    return emitError(nowhere) << llvm::toString(target.takeError());
  Interface interface;
  if (failed(readWinogradSetting(*target, nowhere)) ||
      failed(readInterface(module, interface)))
    return failure();

  OwningOpRef<ModuleOp> copy = module.clone();
  FailureOr<runtime::ProgramCode> code =
      generateCode(*copy, interface.signature, {*target}, openCache());
  if (failed(code))
    return failure();
  Deployment made = {makeProgram(module, interface, {codegen::imitate(*target)},
                                 "cpu", 0, /*consumesWeights=*/false),
                     runtime::encodeCode(*code)};
  if (!made.twin)
    return failure();
  if (made.twin->getCode().constantBytes != code->constantBytes)
    return emitError(nowhere, "internal error: the weights that were prepared "
                              "here do not fit the other processor's code");
  return made;
}

FailureOr<CrossCompiled> crossCompile(ModuleOp module, StringRef processor,
                                      int vectorBytes) {
  std::optional<codegen::GpuTarget> gpu = findGpuTarget(processor);
  std::optional<codegen::CpuTarget> target =
      gpu                      ? getPlainHost()
      : processor == "guarded" ? getTarget()
                               : codegen::findTarget(processor);
  if (!target)
    return emitError(module.getLoc())
           << "unknown processor '" << processor << "'";
  target->vectorBytes = vectorBytes;
  target->separatesBuffers = processor == "guarded";
  Interface interface;
  if (failed(readInterface(module, interface)))
    return failure();
  CrossCompiled compiled;
  for (std::string_view weight : interface.weights.getBytes())
    compiled.weights.emplace_back(weight);
  FailureOr<runtime::ProgramCode> code =
      generateCode(module, std::move(interface.signature), {*target, gpu},
                   openCache(), &compiled.objects);
  if (failed(code))
    return failure();
  compiled.code = runtime::encodeCode(*code);
  compiled.kernels = std::move(code->gpu.module.source);
  return compiled;
}

} // namespace taper::driver
