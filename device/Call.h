// One call of a defined operator, from PyTorch's arguments to its results.
#pragma once

#include "compiler/Ops/CallCode.h"
#include "device/Broadcast.h"
#include "device/Memory.h"
#include "device/Operator.h"

namespace taper::device {

/// PyTorch accepts the call, but Taper cannot run it. Nothing has been written.
struct Unsupported : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Replaces the arguments on the stack by the results.
void runCall(const Operator &op, c10::Stack &stack);

class Call {
public:
  using Results = c10::SmallVector<c10::IValue, 3>;

  /// Checks the arguments, which must outlive it, and finds the kernel.
  Call(const Operator &op, at::ArrayRef<c10::IValue> arguments);
  Call(const Call &) = delete;
  Call &operator=(const Call &) = delete;

  const runtime::Program &getProgram() const { return *kernel->program; }
  /// Whether `runtime::Device::runTogether` can take it.
  bool isFlat() const { return broadcast && broadcast->isFlat; }

  /// Makes room for the results whose shapes are known. Call it once.
  runtime::Invocation prepare();
  /// Takes what the program gave, and stores it in the destinations if there
  /// are any. The list of a `_foreach_` operator comes as its one member.
  Results finish(std::vector<runtime::Result> computed = {});
  /// Does both, and runs the program between them.
  Results run();

private:
  struct Input {
    runtime::DType dtype;
    /// With strides in bytes.
    Geometry geometry;
    /// Null for a number.
    const at::Tensor *tensor = nullptr;
    int64_t bits = 0;
  };

  void gather(const c10::IValue &value, const Parameter &parameter);
  void checkDestinations();
  void add(ops::CallTag tag) { words.push_back(static_cast<int64_t>(tag)); }
  void describe(const c10::IValue &value, const Parameter &parameter);
  void describeNumber(const at::Scalar &number, const Parameter &parameter);
  void describeTensor(const Parameter &parameter);
  void describeOptions();
  void findKernel();
  const at::Tensor *getDestination(size_t result) const;
  bool canWriteDirectly(const at::Tensor &destination) const;
  void store(const at::Tensor &result, const at::Tensor &destination) const;

  const Operator &op;
  at::ArrayRef<c10::IValue> arguments;
  /// Those that the kernel reads, in order, and how many have been described.
  c10::SmallVector<at::Tensor, 3> tensors;
  size_t described = 0;
  std::optional<Broadcast> broadcast;
  std::optional<at::Generator> generator;

  c10::SmallVector<int64_t, 48> words;
  const driver::EagerKernel *kernel = nullptr;

  c10::SmallVector<Input, 3> inputs;
  c10::SmallVector<runtime::TensorView, 3> views;
  /// The results that `prepare` made room for.
  c10::SmallVector<at::Tensor, 1> placed;
  c10::SmallVector<runtime::Place, 1> places;
};

} // namespace taper::device
