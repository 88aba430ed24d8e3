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

const char *taper_last_error() { return lastError.c_str(); }

static TaperProgram *load(const char *path, Weights weights) {
  Expected<SavedProgram> saved = loadProgram(path, weights);
  if (saved.failed())
    return fail(saved.error());
  const Signature &signature = saved->program->getSignature();
  return new TaperProgram{saved->program, convertSpecs(signature.inputs),
                          convertSpecs(signature.outputs)};
}

TaperProgram *taper_load(const char *path) {
  return load(path, Weights::Copied);
}

TaperProgram *taper_load_mapped(const char *path) {
  return load(path, Weights::Mapped);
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
    if (!view.strides) {
      std::vector<int64_t> order(input.rank);
      std::iota(order.begin(), order.end(), 0);
      rowMajor.push_back(
          getDenseStrides(view.sizes, order, getElementBytes(view.dtype)));
      view.strides = rowMajor.back().data();
    }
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

void taper_free_results(TaperResults *results) { delete results; }
