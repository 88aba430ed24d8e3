// The part of CUDA's driver API that Taper calls, so that building needs no
// toolkit. A test holds it against NVIDIA's cuda.h.
#pragma once

#include <cstddef>

struct CUctx_st;
struct CUfunc_st;
struct CUlinkState_st;
struct CUmod_st;
struct CUstream_st;

namespace taper::runtime::cuda {

using Address = unsigned long long;
using Context = CUctx_st *;
using Function = CUfunc_st *;
using Link = CUlinkState_st *;
using Module = CUmod_st *;
using Queue = CUstream_st *;

/// The values of its enums.
inline constexpr int kOutOfMemory = 2, kNoDevice = 100;
inline constexpr int kThreadsPerBlock = 1, kGridWidth = 5,
                     kSharedMemoryPerBlock = 8, kMultiprocessors = 16,
                     kCapabilityMajor = 75, kCapabilityMinor = 76;
inline constexpr int kErrorLog = 5, kErrorLogBytes = 6, kPtxInput = 1;

} // namespace taper::runtime::cuda

/// X(name, parameters). Each returns 0 or an error's number.
// clang-format off
#define TAPER_CUDA_FUNCTIONS(X)                                                \
  X(cuInit, (unsigned flags))                                                  \
  X(cuDriverGetVersion, (int *version))                                        \
  X(cuGetErrorString, (int error, const char **text))                          \
  X(cuDeviceGetCount, (int *count))                                            \
  X(cuDeviceGet, (int *device, int number))                                    \
  X(cuDeviceGetName, (char *name, int bytes, int device))                      \
  X(cuDeviceGetAttribute, (int *value, int attribute, int device))             \
  X(cuDeviceTotalMem_v2, (size_t *bytes, int device))                          \
  X(cuDevicePrimaryCtxRetain, (Context *context, int device))                  \
  X(cuCtxPushCurrent_v2, (Context context))                                    \
  X(cuCtxPopCurrent_v2, (Context *context))                                    \
  X(cuCtxSynchronize, ())                                                      \
  X(cuStreamSynchronize, (Queue stream))                                       \
  X(cuStreamIsCapturing, (Queue stream, int *status))                          \
  X(cuMemAlloc_v2, (Address *address, size_t bytes))                           \
  X(cuMemFree_v2, (Address address))                                           \
  X(cuMemGetInfo_v2, (size_t *free, size_t *total))                            \
  X(cuMemcpyHtoDAsync_v2, (Address, const void *, size_t bytes, Queue))        \
  X(cuMemcpyDtoHAsync_v2, (void *, Address, size_t bytes, Queue))              \
  X(cuMemcpyDtoDAsync_v2, (Address to, Address from, size_t bytes, Queue))     \
  X(cuMemsetD32Async, (Address, unsigned word, size_t count, Queue))           \
  X(cuLinkCreate_v2, (unsigned count, int *options, void **values, Link *))    \
  X(cuLinkAddData_v2, (Link, int type, void *data, size_t bytes,               \
                       const char *name, unsigned count, int *options,         \
                       void **values))                                         \
  X(cuLinkComplete, (Link, void **binary, size_t *bytes))                      \
  X(cuLinkDestroy, (Link))                                                     \
  X(cuModuleLoadData, (Module *module, const void *image))                     \
  X(cuModuleUnload, (Module module))                                           \
  X(cuModuleGetFunction, (Function *function, Module, const char *name))       \
  X(cuLaunchKernel, (Function, unsigned gridX, unsigned gridY, unsigned gridZ, \
                     unsigned blockX, unsigned blockY, unsigned blockZ,        \
                     unsigned sharedBytes, Queue, void **parameters,           \
                     void **extra))
// clang-format on
