// The parts of DLPack's binary interface, version 1, through which tensors pass
// to and from PyTorch. The layouts are fixed by that standard.
#pragma once

#include <cstdint>

namespace taper::python::dlpack {

/// PyTorch gives its PrivateUse1 device as the last.
inline constexpr int32_t kCpu = 1, kCuda = 2, kExtension = 12;

enum class TypeCode : uint8_t {
  Int = 0,
  UInt = 1,
  Float = 2,
  BFloat = 4,
  Complex = 5,
  Bool = 6,
};

struct Version {
  uint32_t major, minor;
};

struct Tensor {
  void *data;
  int32_t deviceType, deviceId;
  int32_t rank;
  TypeCode code;
  uint8_t bits;
  uint16_t lanes;
  int64_t *sizes;
  /// In elements.
  int64_t *strides;
  uint64_t byteOffset;
};

struct ManagedTensor {
  Version version;
  void *context;
  void (*deleter)(ManagedTensor *self);
  uint64_t flags;
  Tensor tensor;
};

/// What a tensor class's `__dlpack_c_exchange_api__` capsule points to. Its
/// functions return 0, or set a Python exception.
struct ExchangeApi {
  Version version;
  const ExchangeApi *older;
  void *allocate;
  void *exportManaged;
  int (*importManaged)(ManagedTensor *tensor, void **object);
  /// The view borrows from the object.
  int (*view)(void *object, Tensor *tensor);
  /// The stream that the calling thread's work on a device goes to.
  int (*getStream)(int32_t deviceType, int32_t deviceId, void **stream);
};

} // namespace taper::python::dlpack
