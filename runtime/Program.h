// A compiled program, loaded and ready to run.
#pragma once

#include "runtime/CpuFeatures.h"
#include "runtime/Image.h"
#include "runtime/MappedWeights.h"
#include "runtime/Profile.h"
#include "runtime/Strided.h"
#include "runtime/gpu/Queue.h"

#include <functional>

namespace taper::runtime {

/// Everything about a program but the values of its weights.
struct ProgramCode {
  CpuRequirements cpu;
  Signature signature;
  Image image;
  /// The texts that `taper_rt_fail` refers to.
  std::vector<std::string> messages;
  /// The size of each constant that `taper_prepare` fills.
  std::vector<int64_t> constantBytes;
  /// What `taper_rt_announce` refers to.
  std::vector<LaunchSite> sites;
  GpuCode gpu;
};

/// An output of one call: dense, in the axis order that the signature gives.
struct Result {
  Buffer data;
  std::vector<int64_t> sizes;
  /// It has no data, but was made in its place or in the argument that it
  /// updates.
  bool isInPlace = false;
};

/// The caller's memory for a result, of exactly its size.
using Place = std::span<char>;

/// How a call uses the program's GPU, if it has one.
struct GpuOptions {
  Stream stream = nullptr;
  /// The tensors that it returns stay there, and may not be ready yet.
  bool keepsResults = false;
};

/// Takes the number of a weight that will not be read again.
using ReleaseWeight = std::function<void(size_t)>;

/// Wherever `threads` is 0, the default number is used.
class Program {
public:
  /// Loads `code` with constants that are all zero, for `prepare` or a saved
  /// copy to fill. `target` may choose among the devices of the code's kind.
  static Expected<std::shared_ptr<Program>>
  create(ProgramCode code, std::string_view target = {});
  ~Program();

  /// Computes the constants from the weights, which are not needed afterwards.
  /// `release` may learn sooner, once for each, which ones it is done with.
  Status prepare(std::span<const std::string_view> weights, int threads,
                 ReleaseWeight release = {});

  /// Checks the inputs, runs, and overwrites the inputs that the program
  /// updates, unless it fails. There is a result for each output; those that
  /// update an input are empty. Threads may call it at the same time.
  /// Without a `seed`, random numbers start from the system's entropy.
  /// `places` are for the first results, none of which updates an input. An
  /// input may lie on the host or on the program's GPU.
  Expected<std::vector<Result>> run(std::span<const TensorView> inputs,
                                    int threads,
                                    std::optional<uint64_t> seed = std::nullopt,
                                    std::span<const Place> places = {},
                                    GpuOptions options = {}) const;

  const ProgramCode &getCode() const { return code; }
  const Signature &getSignature() const { return code.signature; }
  /// Null if it runs on the CPU.
  Gpu *getGpu() const { return gpu; }

  /// The bytes of all constants in order, each starting on a cache line.
  uint64_t countConstantBytes() const { return constantBytes; }
  /// Those bytes. If they lie on a GPU, they are copied into `storage`.
  Expected<std::string_view> readConstants(Pages &storage) const;
  /// Replaces them by those at `offset` in `pages`.
  Status placeConstants(Pages pages, size_t offset);
  Status placeConstants(std::unique_ptr<MappedWeights> weights);
  /// These must outlive the program.
  Status borrowConstants(const char *bytes);

private:
  Program() = default;
  Status loadOnGpu(std::string_view target);
  /// Copies each constant from or to its place from `host` on.
  Status transferConstants(char *host, bool uploads) const;

  ProgramCode code;
  Pages executable;
  Pages memory;
  /// Holds the constants in place of `memory`, unless it is null.
  std::unique_ptr<MappedWeights> mapped;
  uint64_t constantBytes = 0;
  std::vector<void *> constants;

  Gpu *gpu = nullptr;
  std::unique_ptr<LoadedModule> kernels;
  /// One each, since a driver limits the size of an allocation.
  std::vector<Buffer> gpuConstants;

  /// Whether the last call had work for several threads.
  mutable std::atomic<bool> hasShared = true;
};

} // namespace taper::runtime
