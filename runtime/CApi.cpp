#include "runtime/include/taper.h"

#include "runtime/ProgramFile.h"

#include <cstring>
#include <numeric>

using namespace taper::runtime;

static_assert(TAPER_UINT2 + 1 == kNumDTypes);

struct TaperProgram {
  std::shared_ptr<const Program> program;
  /// The outputs leave out those that update an input.
  std::vector<TaperSpec> inputs, outputs;
};

struct TaperResults {
  std::vector<Result> results;
  std::vector<std::vector<int64_t>> strides;
  std::vector<TaperTensor> tensors;
};

static thread_local std::string lastError;

static std::nullptr_t fail(const Error &error) {
  lastError = error.message;
  return nullptr;
}

template <typename T>
static const T *findItem(const std::vector<T> &items, size_t index) {
  if (index >= items.size())
    return fail({"index " + std::to_string(index) + " is not below the count " +
                 std::to_string(items.size())});
  return &items[index];
}

static std::vector<TaperSpec> convertSpecs(std::span<const TensorSpec> specs) {
  std::vector<TaperSpec> converted;
  for (const TensorSpec &spec : specs)
    if (!spec.updates)
      converted.push_back({spec.name.c_str(), TaperDType(spec.dtype),
                           spec.sizes.size(), spec.sizes.data()});
  return converted;
}

static std::vector<int64_t> getRowMajorStrides(const TensorView &view) {
  std::vector<int64_t> order(view.sizes.size());
  std::iota(order.begin(), order.end(), 0);
  return getDenseStrides(view.sizes, order, getElementBytes(view.dtype));
}

const char *taper_last_error() { return lastError.c_str(); }

static TaperProgram *wrap(Expected<SavedProgram> saved) {
  if (saved.failed())
    return fail(saved.error());
  const Signature &signature = saved->program->getSignature();
  return new TaperProgram{saved->program, convertSpecs(signature.inputs),
                          convertSpecs(signature.outputs)};
}

static Expected<Weights> readFlags(unsigned flags) {
  if (flags & ~unsigned(TAPER_LOAD_VERIFY | TAPER_LOAD_COPY))
    return Error{"the flags " + std::to_string(flags) +
                 " are not those of TaperLoadFlags"};
  return flags & TAPER_LOAD_COPY     ? Weights::Copied
         : flags & TAPER_LOAD_VERIFY ? Weights::MappedAndChecked
                                     : Weights::Mapped;
}

TaperProgram *taper_load_with(const char *path, unsigned flags) {
  Expected<Weights> weights = readFlags(flags);
  if (weights.failed())
    return fail(weights.error());
  if (!path)
    return fail({"the path is NULL"});
  return wrap(loadProgram(path, *weights));
}

TaperProgram *taper_load(const char *path) { return taper_load_with(path, 0); }

TaperProgram *taper_load_mapped(const char *path) {
  return taper_load_with(path, TAPER_LOAD_VERIFY);
}

TaperProgram *taper_load_memory(const void *bytes, size_t count,
                                unsigned flags) {
  Expected<Weights> weights = readFlags(flags);
  if (weights.failed())
    return fail(weights.error());
  if (!bytes)
    return fail({"the program's bytes are NULL"});
  if (*weights != Weights::Copied &&
      reinterpret_cast<uintptr_t>(bytes) % kCacheLine)
    return fail({"the program's bytes must start at a multiple of 64, or be "
                 "loaded with TAPER_LOAD_COPY"});
  return wrap(loadProgramFromMemory({static_cast<const char *>(bytes), count},
                                    *weights));
}

void taper_free_program(TaperProgram *program) { delete program; }

size_t taper_input_count(const TaperProgram *program) {
  return program->inputs.size();
}

const TaperSpec *taper_input(const TaperProgram *program, size_t index) {
  return findItem(program->inputs, index);
}

size_t taper_output_count(const TaperProgram *program) {
  return program->outputs.size();
}

const TaperSpec *taper_output(const TaperProgram *program, size_t index) {
  return findItem(program->outputs, index);
}

TaperResults *taper_run(const TaperProgram *program, const TaperTensor *inputs,
                        size_t count, int threads) {
  const Signature &signature = program->program->getSignature();
  if (Status status = signature.checkArgumentCount(count); status.failed())
    return fail(status.error());

  std::vector<TensorView> views;
  std::vector<std::vector<int64_t>> rowMajor;
  for (size_t i = 0; i < count; ++i) {
    const TaperTensor &input = inputs[i];
    // C lets an enum hold any integer, and C++ does not.
    std::underlying_type_t<TaperDType> number;
    std::memcpy(&number, &input.dtype, sizeof number);
    if (number >= kNumDTypes)
      return fail(signature.refuseArgument(i, "an unknown dtype"));
    TensorView view = {
        DType(number), {input.sizes, input.rank}, input.strides, input.data};
    if (!getDenseBytes(view.dtype, view.sizes))
      return fail(signature.refuseArgument(i, "a negative or huge size"));
    if (!view.strides)
      view.strides = rowMajor.emplace_back(getRowMajorStrides(view)).data();
    views.push_back(view);
  }

  Expected<std::vector<Result>> results = program->program->run(views, threads);
  if (results.failed())
    return fail(results.error());
  auto *owner = new TaperResults{std::move(*results), {}, {}};
  for (size_t i = 0; i < owner->results.size(); ++i) {
    const TensorSpec &spec = signature.outputs[i];
    const Result &result = owner->results[i];
    if (spec.updates)
      continue;
    owner->strides.push_back(
        getDenseStrides(result.sizes, spec.order, getElementBytes(spec.dtype)));
    owner->tensors.push_back({result.data.get(), TaperDType(spec.dtype),
                              result.sizes.size(), result.sizes.data(),
                              owner->strides.back().data()});
  }
  return owner;
}

const TaperTensor *taper_result(const TaperResults *results, size_t index) {
  return findItem(results->tensors, index);
}

void *taper_copy_result(const TaperResults *results, size_t index,
                        void *destination, size_t bytes) {
  const TaperTensor *result = taper_result(results, index);
  if (!result)
    return nullptr;
  TensorView from = {DType(result->dtype),
                     {result->sizes, result->rank},
                     result->strides,
                     result->data};
  uint64_t needed = *getDenseBytes(from.dtype, from.sizes);
  if (!destination || bytes < needed)
    return fail({"result " + std::to_string(index) + " needs " +
                 std::to_string(needed) + " bytes, but its destination " +
                 (destination ? "has " + std::to_string(bytes) : "is NULL")});
  std::vector<int64_t> strides = getRowMajorStrides(from);
  copy(from, {from.dtype, from.sizes, strides.data(), destination});
  return destination;
}

void taper_free_results(TaperResults *results) { delete results; }
