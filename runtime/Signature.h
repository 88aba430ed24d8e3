// What a program takes and returns.
#pragma once

#include "runtime/Status.h"

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace taper::runtime {

/// Program files and the C API hold these numbers, so new ones go at the end.
enum class DType : uint8_t {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  /// Generated code sees these as floats, with a last axis of 2.
  Complex32,
  Complex64,
  Complex128,
  /// Generated code sees these as bytes, each with one element in its low bits.
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  Float8E8M0,
  Float6E2M3,
  Float6E3M2,
  Float4E2M1,
  Int4,
  UInt4,
  Int2,
  UInt2,
};
inline constexpr int kNumDTypes = int(DType::UInt2) + 1;

inline bool isNarrow(DType dtype) { return dtype >= DType::Float8E4M3FN; }

/// NumPy's and PyTorch's name for it, or that of ml_dtypes.
const char *getName(DType dtype);
int64_t getElementBytes(DType dtype);

inline constexpr int64_t kDynamicSize = -1;

/// An input or an output.
struct TensorSpec {
  std::string name;
  DType dtype = DType::Float32;
  /// A size that each call chooses is `kDynamicSize`.
  std::vector<int64_t> sizes;
  /// The axes from outermost to innermost in memory.
  std::vector<int64_t> order;
  /// The source sees a number, which generated code holds as a 0-d tensor.
  bool isScalar = false;
  /// For an output, the input that it overwrites.
  std::optional<size_t> updates;
  /// For an input, that the source would compute something else on any other
  /// layout, so that a copy into `order` will not do.
  bool needsOrder = false;
};

struct Signature {
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  /// If the code draws random numbers, where among the inputs it takes their
  /// seed. That is two 32-bit words, and `inputs` leaves it out.
  std::optional<size_t> seedPosition;

  /// Checks what the rest of the runtime relies on.
  Status verify() const;

  /// "argument 'mask'", or "argument 1" if it has no name.
  std::string nameArgument(size_t index) const;
  /// Says that input `index` was given what `got` describes.
  Error refuseArgument(size_t index, std::string_view got) const;
  Status checkArgumentCount(size_t count) const;
};

/// "float32[?, 128]".
std::string describeTensor(std::string_view dtype,
                           std::span<const int64_t> sizes);

} // namespace taper::runtime
