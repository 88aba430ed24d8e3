// Holds Taper's own declarations of the driver API against cuda.h.
#include "runtime/gpu/CudaApi.h"

#include <cuda.h>
#include <type_traits>

namespace taper::runtime::cuda {

static_assert(kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(kNoDevice == CUDA_ERROR_NO_DEVICE);
static_assert(kThreadsPerBlock == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
static_assert(kGridWidth == CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X);
static_assert(kSharedMemoryPerBlock ==
              CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
static_assert(kMultiprocessors == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(kCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(kCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(kErrorLog == CU_JIT_ERROR_LOG_BUFFER);
static_assert(kErrorLogBytes == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
static_assert(kPtxInput == CU_JIT_INPUT_PTX);

/// The type with int for each enum of that size.
template <typename T>
struct Plain {
  using Type = T;
};
template <typename T>
  requires(std::is_enum_v<T> && sizeof(T) == sizeof(int))
struct Plain<T> {
  using Type = int;
};
template <typename T>
struct Plain<T *> {
  using Type = Plain<T>::Type *;
};
template <typename Result, typename... Parameters>
struct Plain<Result(Parameters...)> {
  using Type = Plain<Result>::Type(typename Plain<Parameters>::Type...);
};

// cuda.h redirects outdated names to later versions with macros, which would
// hide that Taper asks for the old symbol.
#define TAPER_SPELL(NAME) #NAME
// NOLINTBEGIN(bugprone-macro-parentheses): these are declarators.
#define TAPER_CHECK(NAME, PARAMETERS)                                          \
  static_assert(sizeof #NAME == sizeof TAPER_SPELL(NAME),                      \
                #NAME " is outdated");                                         \
  static_assert(std::is_same_v<Plain<decltype(::NAME)>::Type, int PARAMETERS>);
// NOLINTEND(bugprone-macro-parentheses)
TAPER_CUDA_FUNCTIONS(TAPER_CHECK)

} // namespace taper::runtime::cuda
