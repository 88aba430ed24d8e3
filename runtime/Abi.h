// The contract between generated code and the runtime.
//
// A program exports `taper_prepare` and `taper_main`. It imports the
// `taper_rt_` functions below, its own kernels, and libm and compiler support
// routines. Tensors are dense, in the axis order that the signature gives; a
// bool takes one byte and is 0 or 1.
#pragma once

#include <cstdint>

extern "C" {

/// The runtime's state for one call. Generated code only passes it on.
struct TaperCall;

/// An argument. A scalar is a 0-d tensor of bool, int64 or float64. The runtime
/// has checked the dtype, the rank and the static sizes.
struct TaperInput {
  const void *data;
  const int64_t *sizes;
};

/// Runs once, at load: reads the weights and fills the constants, which are
/// 64-byte aligned. The weights are not needed afterwards.
using TaperPrepare = void(TaperCall *call, const void *const *weights,
                          void *const *constants);

/// Runs one call. It returns early once the call has failed.
using TaperMain = void(TaperCall *call, const TaperInput *inputs,
                       const void *const *constants);

/// Does items [begin, end) of a launch. `scratch` is 64-byte aligned, private
/// to the thread and not initialised.
using TaperKernel = void(TaperCall *call, const int64_t *arguments,
                         int64_t begin, int64_t end, void *scratch);

/// The call's working memory, 64-byte aligned and not initialised. Asking again
/// gives up the earlier memory. Null means that the call has failed.
void *taper_rt_arena(TaperCall *call, int64_t bytes);

/// Memory for result `index`, which has the given sizes. Null means that the
/// call has failed; an empty tensor is not null.
void *taper_rt_result(TaperCall *call, int64_t index, const int64_t *sizes);

/// In place of `taper_rt_result`: result `index` is made in the memory of the
/// argument that it updates.
void taper_rt_in_place(TaperCall *call, int64_t index);

/// Comes before each write to an argument, so that the write can be undone if
/// the call fails. Only one thread calls it at a time. 0 means that the call
/// has failed, and that the write must not be made.
int64_t taper_rt_preserve(TaperCall *call, void *data, int64_t bytes);

/// Makes `count` empty cells, and returns where their contents are described. A
/// cell holds a tensor that outlives an arena, such as one that a loop carries.
/// A call asks at most once.
const TaperInput *taper_rt_cells(TaperCall *call, int64_t count);

/// Memory for the new contents of a cell. Null means that the call has failed.
void *taper_rt_fill(TaperCall *call, int64_t cell, const int64_t *sizes,
                    int64_t rank, int64_t elementBytes);

/// Exchanges the contents of two cells.
void taper_rt_swap(TaperCall *call, int64_t first, int64_t second);

/// Says that `taper_prepare` will not read this weight again.
void taper_rt_release(TaperCall *call, int64_t weight);

/// Nonzero if the call has failed.
int64_t taper_rt_failed(TaperCall *call);

/// Says, for a profile, which of the program's sites makes the next launch, how
/// many arithmetic operations that takes, and how many bytes it moves.
void taper_rt_announce(TaperCall *call, int64_t site, int64_t operations,
                       int64_t bytes);

/// Runs items [0, count) and waits for them. Ranges of `grain` items are worth
/// handing to another thread, and a thread should get consecutive ranges.
/// Returns nonzero if the call has failed.
int64_t taper_rt_launch(TaperCall *call, TaperKernel *kernel,
                        const int64_t *arguments, int64_t count, int64_t grain,
                        int64_t scratchBytes);

/// Fails the call with one of the program's messages, unless it has failed
/// already. Kernels call it from any thread, and then carry on within bounds.
/// In the message `{N}` is `values[N]` as an integer and `{N:f}` is its bits as
/// a double, or `{N:s}` as a float; `{{` is a brace.
void taper_rt_fail(TaperCall *call, int64_t message, const int64_t *values,
                   int64_t count);

//===-- Programs for a GPU ------------------------------------------------===//
// Their tensors, weights, constants, arena and cells lie in the device's
// memory, which the host's code cannot touch. Their scalars lie in the host's.

/// Starts `groups` workgroups of the program's kernel number `kernel`, and does
/// not wait. Returns nonzero if the call has failed.
int64_t taper_rt_enqueue(TaperCall *call, int64_t kernel,
                         const int64_t *arguments, int64_t groups);

/// The scalar in a cell, for which it waits if a kernel writes it. Null means
/// that the call has failed.
const void *taper_rt_read_cell(TaperCall *call, int64_t cell);

/// As `taper_rt_fill` and `taper_rt_result`, for a scalar that the host writes.
void *taper_rt_scalar_cell(TaperCall *call, int64_t cell);
void *taper_rt_scalar_result(TaperCall *call, int64_t index);

/// A GPU kernel first takes the number of its first workgroup, since a driver
/// may need several launches for all. Each further parameter has a character:
/// one of these, or for a tensor the digit that counts its element's bytes.
enum TaperParameter : char {
  TaperWordParameter = 'i',
  /// The call's status, which the runtime passes in place of the argument.
  TaperStatusParameter = 's',
};

/// The 64-bit words of a status. The first is 0 until a kernel fails. The
/// others are then the message and the values that `taper_rt_fail` would take.
inline constexpr int kTaperStatusWords = 32;

/// The copier has kernels for elements of 1, 2, 4 and 8 bytes. Each takes the
/// source, the destination and the count of elements. Then for this many axes,
/// the innermost first, it takes the size and the two strides in elements.
inline constexpr int kTaperCopyAxes = 6;

} // extern "C"
