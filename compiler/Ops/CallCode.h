// One eager call as a row of words, which is both the key of its kernel and all
// that the compiler learns of it. This header includes nothing of MLIR.
//
//   call     = argument* End options pin*
//   argument = None | Bool value | Int value | Float bits | String count byte*
//            | List count argument* | Destination dtype
//            | Tensor dtype rank size* axis* | IntInput | FloatInput
//            | ComplexInput
//   options  = defaultFloat unwanted updated rank axis*
//   pin      = input count word*
//
// A `Tensor` and each `…Input` is an input of the program, but a complex number
// is two. Dtypes are PyTorch's codes, a size may be `kAnySize`, and the axes
// run from outermost to innermost in memory. A `Destination` is an `out=`
// tensor.
//
// `unwanted` has a bit for each result to leave out. `updated` is the input
// that the first result overwrites, or -1. The results that have `rank` axes
// take that order, and the others are row-major.
//
// A pin makes a constant of an input's sizes, or of its bits if it is a number.
// The program takes that input all the same.
#pragma once

#include <cstdint>

namespace taper::ops {

enum class CallTag : uint8_t {
  End,
  None,
  Bool,
  Int,
  Float,
  String,
  List,
  Destination,
  Tensor,
  IntInput,
  FloatInput,
  ComplexInput,
};

inline constexpr int64_t kAnySize = -1;

/// In place of a list's length, among the results of an operator.
inline constexpr int64_t kOneResult = -1, kNoResult = -2;

} // namespace taper::ops
