#include "compiler/Driver/Compile.h"

#include "compiler/Codegen/Codegen.h"
#include "compiler/Codegen/Cpu/Targets.h"
#include "compiler/Codegen/Upstream/Upstream.h"
#include "compiler/Driver/Boundary.h"
#include "compiler/Driver/Cache.h"
#include "compiler/Driver/Linker.h"
#include "runtime/Encoding.h"

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"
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

/// What a program takes from its module beside the code.
struct Interface {
  runtime::Signature signature;
  std::vector<ElementsAttr> attributes;
  WeightData weights;
};

} // namespace

static const codegen::CpuTarget &getTarget() {
  static const codegen::CpuTarget target = [] {
    codegen::CpuTarget host = codegen::CpuTarget::host();
    // SSE4a's few shuffles would keep programs saved on AMD from loading on
    // Intel. The others' conversions to bfloat16 flush subnormals to zero.
    if (llvm::Triple(host.triple).isX86())
      host.features += ",-sse4a,-avx512bf16,-avxneconvert";
    return host;
  }();
  return target;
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
static DiskCache::Key getProgramKey(ModuleOp module,
                                    const codegen::CpuTarget &target) {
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
          std::to_string(target.cacheBytes),
          target.allowsWinograd ? "winograd" : "",
          text};
}

static DiskCache openCache() {
  return DiskCache(
      getCompilerIdentity().empty() ? "" : DiskCache::getDefaultFolder());
}

/// Leaves the objects that it linked in `objects`, unless that is null.
static FailureOr<runtime::ProgramCode>
generateCode(ModuleOp module, runtime::Signature signature,
             const codegen::CpuTarget &target, const DiskCache &disk,
             std::vector<std::string> *objects = nullptr) {
  KernelCache kernels(disk);
  FailureOr<codegen::Artifact> artifact =
      codegen::isLinalgModule(module)
          ? codegen::compileThroughUpstream(module, target)
          : codegen::compileForCpu(module, target, &kernels);
  if (failed(artifact))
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
  return runtime::ProgramCode{getRequirements(target),
                              std::move(signature),
                              std::move(*image),
                              std::move(artifact->messages),
                              std::move(artifact->constantBytes),
                              std::move(sites)};
}

static FailureOr<runtime::ProgramCode>
findOrGenerateCode(ModuleOp module, runtime::Signature signature,
                   int vectorBytes) {
  codegen::CpuTarget target = getTarget();
  target.vectorBytes = vectorBytes;
  std::string winograd =
      llvm::sys::Process::GetEnv("TAPER_WINOGRAD").value_or("");
  if (!llvm::is_contained({"", "0", "1"}, winograd))
    return emitError(UnknownLoc::get(module.getContext()))
           << "TAPER_WINOGRAD must be 0 or 1, not '" << winograd << "'";
  target.allowsWinograd = winograd != "0";
  DiskCache disk = openCache();
  DiskCache::Key key = getProgramKey(module, target);
  if (std::optional<std::string> entry = disk.find(key))
    if (auto code = runtime::decodeCode(*entry); !code.failed())
      return std::move(*code);

  FailureOr<runtime::ProgramCode> code =
      generateCode(module, std::move(signature), target, disk);
  if (succeeded(code))
    disk.store(key, runtime::encodeCode(*code));
  return code;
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

std::shared_ptr<const runtime::Program> compileProgram(ModuleOp module,
                                                       int threads,
                                                       int vectorBytes,
                                                       bool consumesWeights) {
  Interface interface;
  if (failed(readInterface(module, interface)))
    return nullptr;
  auto &[signature, attributes, weights] = interface;

  FailureOr<runtime::ProgramCode> code =
      findOrGenerateCode(module, std::move(signature), vectorBytes);
  if (failed(code))
    return nullptr;
  runtime::ReleaseWeight release;
  if (consumesWeights) {
    release = WeightConsumer(attributes);
    // What LLVM has freed would otherwise count towards the peak that follows.
    malloc_trim(0);
  }
  auto program = runtime::Program::create(std::move(*code));
  runtime::Status status =
      program.failed()
          ? program.error()
          : (*program)->prepare(weights.getPointers(), threads, release);
  if (status.failed()) {
    emitError(module.getLoc()) << status.error().message;
    return nullptr;
  }
  return *program;
}

FailureOr<CrossCompiled> crossCompile(ModuleOp module, StringRef processor,
                                      int vectorBytes) {
  std::optional<codegen::CpuTarget> target = codegen::findTarget(processor);
  if (!target)
    return emitError(module.getLoc())
           << "unknown processor '" << processor << "'";
  target->vectorBytes = vectorBytes;
  Interface interface;
  if (failed(readInterface(module, interface)))
    return failure();
  CrossCompiled compiled;
  for (auto [weight, data] :
       llvm::zip(interface.attributes, interface.weights.getPointers()))
    compiled.weights.emplace_back(
        static_cast<const char *>(data),
        weight.getNumElements() *
            DataLayout().getTypeSize(weight.getElementType()).getFixedValue());
  FailureOr<runtime::ProgramCode> code =
      generateCode(module, std::move(interface.signature), *target, openCache(),
                   &compiled.objects);
  if (failed(code))
    return failure();
  compiled.code = runtime::encodeCode(*code);
  return compiled;
}

} // namespace taper::driver
