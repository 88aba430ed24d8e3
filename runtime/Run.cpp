// One call of a program: checks, copies into its layouts, and results.
#include "runtime/Call.h"

#include <algorithm>
#include <sys/random.h>

namespace taper::runtime {

static bool matches(const TensorSpec &spec, const TensorView &view) {
  return view.dtype == spec.dtype &&
         std::ranges::equal(
             spec.sizes, view.sizes, [](int64_t expected, int64_t size) {
               return size >= 0 &&
                      (expected == kDynamicSize || expected == size);
             });
}

/// The program computes as if its inputs were separate, which is only right if
/// no write to one would have been seen through another.
static Status checkUpdatable(const Signature &signature,
                             std::span<const TensorView> inputs, size_t index) {
  auto refuse = [&](const std::string &reason) {
    return Error{signature.nameArgument(index) + " is modified in place, but " +
                 reason};
  };
  if (!inputs[index].isWritable)
    return refuse("it is read-only");
  if (inputs[index].isConjugate)
    return refuse("it is a lazily conjugated view");
  if (overlapsItself(inputs[index]))
    return refuse("some of its elements share memory; pass a copy");
  for (size_t other = 0; other < inputs.size(); ++other)
    if (other != index && overlap(inputs[index], inputs[other]))
      return refuse("it shares memory with " + signature.nameArgument(other) +
                    "; pass a copy of one");
  return {};
}

static Status checkOrder(const Signature &signature, TensorView input,
                         size_t index) {
  const TensorSpec &spec = signature.inputs[index];
  // The source cannot tell how the data is aligned.
  input.data = nullptr;
  if (!spec.needsOrder || input.isEmpty() || input.hasLayout(spec.order))
    return {};
  std::vector<int64_t> strides(input.strides,
                               input.strides + input.sizes.size());
  for (int64_t &stride : strides)
    stride /= getElementBytes(input.dtype);
  auto describe = [](const std::vector<int64_t> &values) {
    std::string text;
    for (int64_t value : values)
      text += (text.empty() ? "" : ", ") + std::to_string(value);
    return "strides [" + text + "]";
  };
  return Error{signature.nameArgument(index) + " has " + describe(strides) +
               ", but must have " +
               describe(getDenseStrides(input.sizes, spec.order, 1)) +
               ": the source depends on its layout, through as_strided or a "
               "write to what may be either a view or a copy"};
}

static Status checkDevice(const Signature &signature, const TensorView &input,
                          size_t index, const Gpu *gpu) {
  if (!input.gpu)
    return {};
  if (input.gpu != gpu)
    return Error{signature.nameArgument(index) + " is on " +
                 input.gpu->getTarget() + ", but the program runs on " +
                 (gpu ? gpu->getTarget() : "the CPU")};
  if (input.isConjugate)
    return signature.refuseArgument(
        index, "a lazily conjugated view; call resolve_conj() on it");
  return {};
}

static Status checkInputs(const Signature &signature,
                          std::span<const TensorView> inputs, const Gpu *gpu) {
  if (Status status = signature.checkArgumentCount(inputs.size());
      status.failed())
    return status;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorView &input = inputs[i];
    if (!matches(signature.inputs[i], input))
      return signature.refuseArgument(
          i, describeTensor(getName(input.dtype), input.sizes));
    if (!input.data && !input.isEmpty())
      return signature.refuseArgument(i, "a tensor without data");
    if (Status status = checkDevice(signature, input, i, gpu); status.failed())
      return status;
    if (Status status = checkOrder(signature, input, i); status.failed())
      return status;
  }
  for (const TensorSpec &output : signature.outputs)
    if (output.updates)
      if (Status status = checkUpdatable(signature, inputs, *output.updates);
          status.failed())
        return status;
  return {};
}

/// The copy lies on `target`, which is the queue's GPU or null.
static Expected<Buffer> copyToLayout(const TensorView &view,
                                     std::span<const int64_t> order,
                                     Queue queue, Gpu *target) {
  std::vector<int64_t> strides =
      getDenseStrides(view.sizes, order, getElementBytes(view.dtype));
  TensorView dense = {view.dtype, view.sizes, strides.data()};
  if (view.isConjugate && target) {
    Expected<Buffer> resolved = copyToLayout(view, order, queue, nullptr);
    if (resolved.failed())
      return resolved;
    dense.data = resolved->get();
    return copyToLayout(dense, order, queue, target);
  }
  Expected<Buffer> buffer =
      allocateTensor(view.dtype, view.sizes, {target, queue.stream});
  if (buffer.failed())
    return buffer;
  dense.data = buffer->get();
  dense.gpu = target;
  if (Status status = queue.copy(view, dense); status.failed())
    return status.error();
  if (view.isConjugate) {
    // An element's last byte holds the sign of its imaginary part.
    auto *bytes = static_cast<uint8_t *>(buffer->get());
    int64_t step = getElementBytes(view.dtype);
    int64_t end = *getDenseBytes(view.dtype, view.sizes);
    for (int64_t last = step - 1; last < end; last += step)
      bytes[last] ^= 0x80;
  }
  return buffer;
}

static Status writeBack(const Signature &signature,
                        std::span<const TensorView> inputs,
                        std::span<const TaperInput> dense,
                        std::span<Result> results, Queue queue) {
  for (size_t i = 0; i < results.size(); ++i) {
    const TensorSpec &spec = signature.outputs[i];
    if (results[i].isInPlace)
      continue;
    if (!results[i].data)
      return Error{"the program did not produce result " + std::to_string(i)};
    if (spec.updates &&
        !std::ranges::equal(results[i].sizes, inputs[*spec.updates].sizes))
      return Error{signature.nameArgument(*spec.updates) +
                   " cannot be resized in place to " +
                   describeTensor(getName(spec.dtype), results[i].sizes)};
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const TensorSpec &spec = signature.outputs[i];
    if (!spec.updates)
      continue;
    Result result = std::move(results[i]);
    const TensorView &input = inputs[*spec.updates];
    const void *data =
        result.isInPlace ? dense[*spec.updates].data : result.data.get();
    if (data == input.data)
      continue;
    std::vector<int64_t> strides =
        getDenseStrides(input.sizes, spec.order, getElementBytes(spec.dtype));
    TensorView computed = {spec.dtype, input.sizes, strides.data(),
                           const_cast<void *>(data)};
    computed.gpu = queue.gpu;
    if (Status status = queue.copy(computed, input); status.failed())
      return status;
  }
  return {};
}

/// Brings scalars to the host, and tensors unless the caller keeps them there.
static Status collectResults(const Signature &signature,
                             std::span<Result> results, Queue queue,
                             bool keepsTensors) {
  for (size_t i = 0; i < results.size(); ++i) {
    const TensorSpec &spec = signature.outputs[i];
    Buffer &data = results[i].data;
    if (!data || !data.get_deleter().gpu || spec.updates ||
        (keepsTensors && !spec.isScalar))
      continue;
    int64_t bytes = *getDenseBytes(spec.dtype, results[i].sizes);
    Expected<Buffer> buffer = allocateBuffer(bytes);
    if (buffer.failed())
      return buffer.error();
    if (Status status = queue.copyBytes(data.get(), queue.gpu, buffer->get(),
                                        nullptr, bytes);
        status.failed())
      return status;
    data = std::move(*buffer);
  }
  return {};
}

Expected<std::vector<Result>> Program::run(std::span<const TensorView> inputs,
                                           int threads,
                                           std::optional<uint64_t> seed,
                                           std::span<const Place> places,
                                           GpuOptions options) const {
  const Signature &signature = code.signature;
  if (Status status = checkInputs(signature, inputs, gpu); status.failed())
    return status.error();

  auto checkWeights = [&] {
    return mapped ? mapped->checkUnchanged() : Status();
  };
  if (Status status = checkWeights(); status.failed())
    return status.error();

  Queue queue{gpu, options.stream};
  if (Status status = gpu ? queue.checkStream() : Status(); status.failed())
    return status.error();
  std::vector<TaperInput> dense(inputs.size());
  std::vector<Buffer> copies;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorView &input = inputs[i];
    dense[i] = {input.data, input.sizes.data()};
    Gpu *wanted = signature.inputs[i].isScalar ? nullptr : gpu;
    if (input.data && input.gpu == wanted && !input.isConjugate &&
        input.hasLayout(signature.inputs[i].order))
      continue;
    Expected<Buffer> buffer =
        copyToLayout(input, signature.inputs[i].order, queue, wanted);
    if (buffer.failed())
      return Error{buffer.error().message + ", to copy " +
                   signature.nameArgument(i)};
    dense[i].data = copies.emplace_back(std::move(*buffer)).get();
  }

  static constexpr int64_t kSeedSizes[] = {2};
  uint64_t words = seed.value_or(0);
  if (signature.seedPosition) {
    if (!seed && getentropy(&words, sizeof words) != 0)
      return Error{"the system gives no entropy to seed random numbers with"};
    void *data = &words;
    if (gpu) {
      Expected<Buffer> buffer =
          copyToLayout({DType::Int64, {}, nullptr, &words}, {}, queue, gpu);
      if (buffer.failed())
        return buffer.error();
      data = copies.emplace_back(std::move(*buffer)).get();
    }
    dense.insert(dense.begin() + *signature.seedPosition, {data, kSeedSizes});
  }

  Team team(gpu ? 1 : threads);
  std::optional<GpuCall> onGpu;
  if (gpu)
    onGpu.emplace(queue, code.gpu.module, kernels.get());
  TaperCall call(code, team, gpu ? &*onGpu : nullptr);
  call.places = places;
  auto *entry =
      reinterpret_cast<TaperMain *>(executable.data() + code.image.mainOffset);
  auto enter = [&] { entry(&call, dense.data(), constants.data()); };
  // Gathering threads takes longer than a tiny program.
  bool expectsSharing = hasShared.load(std::memory_order_relaxed);
  if (expectsSharing)
    team.borrowOpenMp(std::ref(enter));
  else
    enter();
  if (team.hasShared() != expectsSharing)
    hasShared.store(!expectsSharing, std::memory_order_relaxed);

  call.collectFailure();
  std::vector<Result> results = call.takeResults();
  Status status = call.getStatus();
  if (!status.failed())
    status = checkWeights();
  if (gpu && !status.failed())
    status = collectResults(signature, results, queue, options.keepsResults);
  if (!status.failed())
    status = writeBack(signature, inputs, dense, results, queue);
  if (gpu && !status.failed())
    status = queue.submit();
  if (status.failed()) {
    call.undoWrites();
    return status.error();
  }
  return results;
}

} // namespace taper::runtime
