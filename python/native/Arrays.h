// Python's tensors, arrays and numbers as the runtime's, and back. PyTorch is
// neither linked nor imported.
#pragma once

#include "runtime/Program.h"

#include <nanobind/nanobind.h>

namespace taper::python {

/// Raises `taper.Error`.
[[noreturn]] void raiseError(const runtime::Error &error);

enum class Library : uint8_t { NumPy, Torch, TaperDevice, Cuda };

/// Views of a call's arguments, which stay valid without the GIL.
class Arguments {
public:
  /// Raises `taper.Error` for anything that the runtime cannot view.
  Arguments(const runtime::Signature &signature, nanobind::handle objects);

  std::span<const runtime::TensorView> getViews() const { return views; }
  /// The caller's, if any argument is a CUDA tensor.
  runtime::Stream getStream() const { return stream; }
  /// PyTorch if any argument is its tensor; otherwise NumPy if any is an array;
  /// otherwise PyTorch if it has been imported.
  /// `wantsTensors` overrides that. Tensors are on a device if any argument is.
  Library getLibrary(std::optional<bool> wantsTensors) const;

private:
  /// Each returns false if input `index` is not of its kind.
  bool addNumber(size_t index, nanobind::handle object);
  bool addTensor(size_t index, nanobind::handle object);
  bool addArray(size_t index, nanobind::handle object);
  /// The GPU that holds a tensor, or null.
  runtime::Gpu *findGpu(int32_t deviceType, int32_t deviceId);
  [[noreturn]] void refuse(size_t index, std::string_view got) const;
  /// Adds a view whose sizes and strides `geometry` will hold.
  void add(runtime::TensorView view, int64_t strideUnit);

  struct BufferReleaser {
    void operator()(Py_buffer *buffer) const;
  };

  const runtime::Signature &signature;
  nanobind::tuple objects;
  std::vector<runtime::TensorView> views;
  std::vector<int64_t> geometry;
  /// One for each argument, once any is a number.
  std::vector<int64_t> numbers;
  std::vector<std::unique_ptr<Py_buffer, BufferReleaser>> buffers;
  bool hasTensor = false, hasArray = false;
  /// Where the tensors are that are not on the CPU.
  Library home = Library::Torch;
  runtime::Stream stream = nullptr;
};

/// A number for a scalar, and otherwise an object that owns the result's data.
nanobind::object wrapResult(const runtime::TensorSpec &spec,
                            runtime::Result result, Library library);

} // namespace taper::python
