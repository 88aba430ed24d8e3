// A stable sort of many lines, in which each thread finds one entry's place.
#pragma once

#include "compiler/Codegen/Gpu/GpuKernel.h"

namespace taper::codegen {

/// Lines of entries, in order. An entry is a key and the position that it had.
struct SortedLines {
  /// Where the first line starts in `keys` and `positions`.
  Size findStart(GpuKernel &code) const;

  /// Each has two halves, between which the merges go back and forth.
  View keys, positions;
  Size rounds;
};

/// Gives an i64.
using ReadKey = llvm::function_ref<mlir::Value(GpuKernel &, const Size &line,
                                               const Size &position)>;

SortedLines launchSort(GpuPlan &plan, Stage stage, const Size &lines,
                       const Size &length, ReadKey readKey);

/// How many of the `count` sorted keys from `first` on are below `key`, or with
/// `takesEqual` not above it. `count` is below 2 to the power of `steps`, and
/// `first` is some key's place even if `count` is 0.
Size countPreceding(GpuKernel &code, const View &keys, const Size &first,
                    const Size &count, const Size &steps, mlir::Value key,
                    mlir::Value takesEqual);

} // namespace taper::codegen
