// The state of one call, behind the functions of Abi.h.
#pragma once

#include "runtime/Abi.h"
#include "runtime/Program.h"
#include "runtime/Threads.h"
#include "runtime/UndoLog.h"
#include "runtime/gpu/GpuCall.h"

namespace taper::runtime {

/// A call's working memory. All programs draw on one stock of these, so a model
/// that was compiled in pieces needs only as much as its largest piece.
struct Workspace {
  Pages arena;
  Pages scratch;
};

void releaseIdleWorkspaces();

Expected<Buffer> allocateTensor(DType dtype, std::span<const int64_t> sizes,
                                Queue queue = {});

/// Fills in a message as `taper_rt_fail` describes.
std::string formatMessage(std::string_view text,
                          std::span<const int64_t> values);

} // namespace taper::runtime

struct TaperCall {
public:
  /// `gpu` is null in a program for the CPU.
  TaperCall(const taper::runtime::ProgramCode &code, taper::runtime::Team &team,
            taper::runtime::GpuCall *gpu = nullptr);
  ~TaperCall();

  void *allocateArena(int64_t bytes);
  /// `isScalar` keeps it in the host's memory.
  void *allocateResult(int64_t index, const int64_t *sizes,
                       bool isScalar = false);
  void markInPlace(int64_t index) { results[index].isInPlace = true; }
  bool preserve(std::span<char> place) {
    return check(gpu ? gpu->record(place) : log.record(place));
  }
  /// Gives the arguments back what `preserve` saw.
  void undoWrites() { gpu ? gpu->undo() : log.undo(); }
  const TaperInput *makeCells(int64_t count);
  void *fillCell(int64_t index, std::span<const int64_t> sizes,
                 int64_t elementBytes);
  void *fillScalarCell(int64_t index);
  const void *readCell(int64_t index);
  void swapCells(int64_t first, int64_t second);
  void announce(int64_t site, int64_t operations, int64_t bytes);
  void launch(TaperKernel *kernel, const int64_t *arguments, int64_t count,
              int64_t grain, int64_t scratchBytes);
  void enqueue(int64_t kernel, const int64_t *arguments, int64_t groups);
  /// Learns whether a GPU's kernels have failed.
  void collectFailure();
  void fail(int64_t message, std::span<const int64_t> values);

  bool hasFailed() const { return failed.load(std::memory_order_relaxed); }
  /// Only between launches.
  const taper::runtime::Status &getStatus() const { return status; }
  std::vector<taper::runtime::Result> takeResults() {
    return std::move(results);
  }

  taper::runtime::ReleaseWeight release;
  std::span<const taper::runtime::Place> places;

private:
  struct Cell {
    taper::runtime::Buffer data;
    int64_t capacity = 0;
    /// The tensor's, and then the bytes of an element.
    std::vector<int64_t> sizes;
    /// With a GPU, the host's copy of a scalar, if it has one.
    std::optional<int64_t> scalar;
  };

  taper::runtime::Queue getQueue() const {
    return gpu ? gpu->queue : taper::runtime::Queue();
  }
  void startRecord();
  /// Keeps the first error. Returns true if `outcome` is a success.
  bool check(const taper::runtime::Status &outcome);

  const taper::runtime::ProgramCode &code;
  taper::runtime::Team &team;
  taper::runtime::GpuCall *gpu;
  std::unique_ptr<taper::runtime::Workspace> workspace;
  std::vector<taper::runtime::Result> results;
  taper::runtime::UndoLog log;
  std::vector<Cell> cells;
  std::vector<TaperInput> cellContents;
  std::atomic<bool> failed = false;
  taper::runtime::Status status;
  taper::runtime::Profile *profile = taper::runtime::getThreadProfile();
  std::optional<taper::runtime::LaunchRecord> upcoming;
  /// Its end is set by the launch that follows.
  taper::runtime::LaunchRecord *announced = nullptr;
};
