#include "runtime/Call.h"

#include <bit>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <cstdlib>

namespace taper::runtime {

static constinit Shelf<Workspace, 64> idleWorkspaces;

void releaseIdleWorkspaces() { idleWorkspaces.clear(); }

Profile *&getThreadProfile() {
  static thread_local Profile *profile = nullptr;
  return profile;
}

int64_t readClock() {
  return std::chrono::nanoseconds(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

Expected<Buffer> allocateTensor(DType dtype, std::span<const int64_t> sizes,
                                Queue queue) {
  std::optional<int64_t> bytes = getDenseBytes(dtype, sizes);
  if (!bytes)
    return Error{"cannot allocate " + describeTensor(getName(dtype), sizes) +
                 ": a size is negative or too large"};
  return queue.allocate(*bytes);
}

/// With no more digits than it needs. `to_chars` would add 140 KB of tables to
/// every library that holds the runtime.
static std::string spell(double number) {
  char digits[32];
  for (int precision : {15, 16, 17}) {
    std::snprintf(digits, sizeof digits, "%.*g", precision, number);
    if (std::strtod(digits, nullptr) == number)
      break;
  }
  return digits;
}

std::string formatMessage(std::string_view text,
                          std::span<const int64_t> values) {
  std::string result;
  while (!text.empty()) {
    if (text.starts_with('{')) {
      size_t index = values.size();
      const char *end = text.data() + text.size();
      std::string_view rest(std::from_chars(text.data() + 1, end, index).ptr,
                            end);
      bool isSingle = rest.starts_with(":s}");
      bool isFloat = isSingle || rest.starts_with(":f}");
      if (index < values.size() && (isFloat || rest.starts_with('}'))) {
        double real = isSingle ? std::bit_cast<float>(uint32_t(values[index]))
                               : std::bit_cast<double>(values[index]);
        result += isFloat ? spell(real) : std::to_string(values[index]);
        text = rest.substr(isFloat ? 3 : 1);
        continue;
      }
    }
    result += text.front();
    text.remove_prefix(text.starts_with("{{") ? 2 : 1);
  }
  return result;
}

} // namespace taper::runtime

using namespace taper::runtime;

TaperCall::TaperCall(const ProgramCode &code, Team &team, GpuCall *gpu)
    : code(code), team(team), gpu(gpu), workspace(idleWorkspaces.take()),
      results(code.signature.outputs.size()) {
  if (!workspace)
    workspace = std::make_unique<Workspace>();
}

TaperCall::~TaperCall() { idleWorkspaces.put(std::move(workspace)); }

bool TaperCall::check(const Status &outcome) {
  if (outcome.failed() && !failed.exchange(true))
    status = outcome;
  return !outcome.failed();
}

void *TaperCall::allocateArena(int64_t bytes) {
  if (gpu && !hasFailed()) {
    Expected<void *> arena = gpu->allocateArena(bytes);
    return check(arena) ? *arena : nullptr;
  }
  if (hasFailed() || !check(workspace->arena.reserve(bytes)))
    return nullptr;
  return workspace->arena.data();
}

void *TaperCall::allocateResult(int64_t index, const int64_t *sizes,
                                bool isScalar) {
  if (hasFailed())
    return nullptr;
  const TensorSpec &spec = code.signature.outputs[index];
  Result &result = results[index];
  if (index < std::ssize(places)) {
    std::span shape(sizes, spec.sizes.size());
    Place place = places[index];
    if (getDenseBytes(spec.dtype, shape) != std::ssize(place)) {
      check(Error{"a result of " + describeTensor(getName(spec.dtype), shape) +
                  " does not fill its place of " +
                  std::to_string(place.size()) + " bytes"});
      return nullptr;
    }
    result.isInPlace = true;
    // Null would mean failure, and nothing is written to an empty result.
    return place.empty() ? static_cast<void *>(&result) : place.data();
  }
  result.sizes.assign(sizes, sizes + spec.sizes.size());
  Expected<Buffer> buffer =
      allocateTensor(spec.dtype, result.sizes, isScalar ? Queue() : getQueue());
  if (!check(buffer))
    return nullptr;
  result.data = std::move(*buffer);
  return result.data.get();
}

const TaperInput *TaperCall::makeCells(int64_t count) {
  cells.resize(count);
  cellContents.resize(count);
  return cellContents.data();
}

void *TaperCall::fillCell(int64_t index, std::span<const int64_t> sizes,
                          int64_t elementBytes) {
  if (hasFailed())
    return nullptr;
  Cell &cell = cells[index];
  cell.scalar.reset();
  cell.sizes.assign(sizes.begin(), sizes.end());
  cell.sizes.push_back(elementBytes);
  std::optional<int64_t> bytes = getDenseBytes(DType::UInt8, cell.sizes);
  if (!bytes) {
    check(Error{"cannot allocate " + describeTensor("a tensor ", sizes) +
                ": a size is negative or too large"});
    return nullptr;
  }
  if (!cell.data || *bytes > cell.capacity) {
    cell.data.reset();
    Expected<Buffer> buffer = getQueue().allocate(*bytes);
    if (!check(buffer))
      return nullptr;
    cell.data = std::move(*buffer);
    cell.capacity = *bytes;
  }
  cellContents[index] = {cell.data.get(), cell.sizes.data()};
  return cell.data.get();
}

void *TaperCall::fillScalarCell(int64_t index) {
  return hasFailed() ? nullptr : &cells[index].scalar.emplace(0);
}

const void *TaperCall::readCell(int64_t index) {
  Cell &cell = cells[index];
  if (!cell.scalar) {
    // What a failed kernel wrote must not steer the host.
    collectFailure();
    if (!hasFailed())
      check(gpu->read(&cell.scalar.emplace(0), cell.data.get(),
                      cell.sizes.back()));
  }
  return hasFailed() ? nullptr : &*cell.scalar;
}

void TaperCall::swapCells(int64_t first, int64_t second) {
  std::swap(cells[first], cells[second]);
  std::swap(cellContents[first], cellContents[second]);
}

void TaperCall::announce(int64_t site, int64_t operations, int64_t bytes) {
  if (!profile)
    return;
  upcoming = LaunchRecord{code.sites[site], operations, bytes};
  // Many of a GPU's launches turn out not to be needed.
  if (!gpu)
    startRecord();
}

void TaperCall::startRecord() {
  if (!upcoming)
    return;
  announced = &profile->emplace_back(*std::exchange(upcoming, std::nullopt));
  announced->start = announced->end = readClock();
}

void TaperCall::launch(TaperKernel *kernel, const int64_t *arguments,
                       int64_t count, int64_t grain, int64_t scratchBytes) {
  if (hasFailed() || count <= 0)
    return;
  // Whole pages, since prefetchers would take lines from a neighbour's end.
  constexpr uint64_t kScratchAlignment = 4096;
  int threads = team.size();
  uint64_t totalBytes;
  if (scratchBytes < 0 ||
      __builtin_mul_overflow(alignUp(scratchBytes, kScratchAlignment), threads,
                             &totalBytes))
    totalBytes = UINT64_MAX;
  Pages &scratch = workspace->scratch;
  if (!check(scratch.reserve(totalBytes)))
    return;

  // A thread's part stays put from launch to launch, and so in its cache.
  struct Context {
    TaperCall *call;
    TaperKernel *kernel;
    const int64_t *arguments;
    char *scratch;
    size_t scratchStride;
  } context = {this, kernel, arguments, scratch.data(),
               scratch.size() / threads / kScratchAlignment *
                   kScratchAlignment};
  team.parallelFor(
      count, grain,
      [](void *pointer, int thread, int64_t begin, int64_t end) {
        auto &shared = *static_cast<Context *>(pointer);
        shared.kernel(shared.call, shared.arguments, begin, end,
                      shared.scratch + thread * shared.scratchStride);
      },
      &context);
  if (announced)
    announced->end = readClock();
}

void TaperCall::enqueue(int64_t kernel, const int64_t *arguments,
                        int64_t groups) {
  if (hasFailed() || groups <= 0)
    return;
  startRecord();
  if (!check(gpu->enqueue(kernel, arguments, groups)) || !announced)
    return;
  // A profile has the host's times, so it waits for each kernel.
  check(gpu->queue.gpu->synchronize());
  announced->end = readClock();
}

void TaperCall::collectFailure() {
  if (!gpu || hasFailed())
    return;
  Expected<GpuCall::Report> report = gpu->readStatus();
  if (check(report) && (*report)[0])
    check(Error{formatMessage(code.messages[(*report)[1]],
                              std::span(*report).subspan(2))});
}

void TaperCall::fail(int64_t message, std::span<const int64_t> values) {
  // An earlier kernel's failure comes first.
  collectFailure();
  if (!hasFailed())
    check(Error{formatMessage(code.messages[message], values)});
}

void *taper_rt_arena(TaperCall *call, int64_t bytes) {
  return call->allocateArena(bytes);
}

void *taper_rt_result(TaperCall *call, int64_t index, const int64_t *sizes) {
  return call->allocateResult(index, sizes);
}

void taper_rt_in_place(TaperCall *call, int64_t index) {
  call->markInPlace(index);
}

int64_t taper_rt_preserve(TaperCall *call, void *data, int64_t bytes) {
  return call->preserve({static_cast<char *>(data), size_t(bytes)});
}

const TaperInput *taper_rt_cells(TaperCall *call, int64_t count) {
  return call->makeCells(count);
}

void *taper_rt_fill(TaperCall *call, int64_t cell, const int64_t *sizes,
                    int64_t rank, int64_t elementBytes) {
  return call->fillCell(cell, {sizes, size_t(rank)}, elementBytes);
}

void taper_rt_release(TaperCall *call, int64_t weight) {
  if (call->release)
    call->release(weight);
}

void taper_rt_swap(TaperCall *call, int64_t first, int64_t second) {
  call->swapCells(first, second);
}

int64_t taper_rt_failed(TaperCall *call) { return call->hasFailed(); }

void taper_rt_announce(TaperCall *call, int64_t site, int64_t operations,
                       int64_t bytes) {
  call->announce(site, operations, bytes);
}

int64_t taper_rt_launch(TaperCall *call, TaperKernel *kernel,
                        const int64_t *arguments, int64_t count, int64_t grain,
                        int64_t scratchBytes) {
  call->launch(kernel, arguments, count, grain, scratchBytes);
  return call->hasFailed();
}

void taper_rt_fail(TaperCall *call, int64_t message, const int64_t *values,
                   int64_t count) {
  call->fail(message, {values, size_t(count)});
}

int64_t taper_rt_enqueue(TaperCall *call, int64_t kernel,
                         const int64_t *arguments, int64_t groups) {
  call->enqueue(kernel, arguments, groups);
  return call->hasFailed();
}

const void *taper_rt_read_cell(TaperCall *call, int64_t cell) {
  return call->readCell(cell);
}

void *taper_rt_scalar_cell(TaperCall *call, int64_t cell) {
  return call->fillScalarCell(cell);
}

void *taper_rt_scalar_result(TaperCall *call, int64_t index) {
  return call->allocateResult(index, nullptr, /*isScalar=*/true);
}
