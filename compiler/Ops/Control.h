// What a definition needs if its course or its sizes depend on data.
//
//   Size count = itemSize(sum(mask.to(DType::Int64), {0}), 0, mask.size(0));
//   Tensor power = loop(count, {x}, [&](const Size &, const Operands &carried)
//   {
//     return Operands{matmul(carried[0].getTensor(), x)};
//   })[0].getTensor();
//
// A body may read any handle from outside, but what it builds leaves it only as
// a result. It may run more than once during compilation, so it must not change
// C++ state. None of this works inside a composite.
#pragma once

#include "compiler/Ops/Operand.h"

namespace taper::ops {

/// Requires `x` to have one element, and gives it as Python's number.
Scalar item(const Tensor &x);

/// `item` of an integer that the caller ensures to be within inclusive bounds.
Size itemSize(const Tensor &x, std::optional<Size> lower,
              std::optional<Size> upper);

/// Runs one of two bodies. Their results must agree in kind, dtype and rank; a
/// size on which they differ is a new symbol.
Operands branch(const Scalar &condition,
                const std::function<Operands()> &onTrue,
                const std::function<Operands()> &onFalse);

/// Runs `body` for each round from 0 up to `count`, on what the round before
/// gave. A size that `body` changes is a new symbol, inside and afterwards.
Operands
loop(const Size &count, const Operands &carried,
     const std::function<Operands(const Size &, const Operands &)> &body);

/// As `loop`, for as long as `condition` holds.
Operands loopWhile(const Operands &carried,
                   const std::function<Scalar(const Operands &)> &condition,
                   const std::function<Operands(const Operands &)> &body);

//===-- Looking ahead -----------------------------------------------------===//

/// Runs `build`, and gives the rejection that ends it, if any. That includes
/// one of an operator in a subgraph, which is otherwise reported on the spot.
std::optional<Rejection> attempt(const std::function<void()> &build);

/// Ends the attempt that this definition runs in, if any. Building again for a
/// better message would take twice as long at each level of nesting.
void endAttempt(const Rejection &rejection);

/// Runs `build` for the dtypes and shapes that it finds, and drops its ops.
void rehearse(const std::function<void()> &build);

/// A size of which nothing is known, for a rehearsal.
Size makeUnknownSize();

/// True if all symbols of `size` were made before the symbol `mark`.
bool isOlder(const Size &size, const Size &mark);

/// Whether `value` is a constant. If not, and the function fails to lower, the
/// caller is asked for it as by `Scalar::specialize`.
bool askForConstant(const Scalar &value);

} // namespace taper::ops
