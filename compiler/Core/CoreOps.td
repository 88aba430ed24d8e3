// The core ops. Verifiers and tests cite the constraints by number.
#ifndef TAPER_CORE_OPS
#define TAPER_CORE_OPS

include "compiler/Core/CoreBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"

//===-- Elementwise -------------------------------------------------------===//
// Integers wrap, floats follow IEEE 754, and no op traps.

def Core_AbsOp : Core_Unary<"abs", Core_NumberTensor, "Magnitude">;
def Core_NegOp : Core_Unary<"neg", Core_NumberTensor, "Negation">;
def Core_NotOp : Core_Unary<"not", Core_BitsTensor, "Bitwise complement">;
def Core_FloorOp : Core_Unary<"floor", Core_FloatTensor, "Rounds down">;
def Core_CeilOp : Core_Unary<"ceil", Core_FloatTensor, "Rounds up">;
def Core_TruncOp : Core_Unary<"trunc", Core_FloatTensor, "Rounds towards zero">;
def Core_RoundEvenOp : Core_Unary<"round_even", Core_FloatTensor, "Rounds to nearest, ties to even">;
def Core_SqrtOp : Core_Unary<"sqrt", Core_FloatTensor, "Square root">;
def Core_RsqrtOp : Core_Unary<"rsqrt", Core_FloatTensor, "1 / sqrt(x)">;
def Core_ExpOp : Core_Unary<"exp", Core_FloatTensor, "e to the power x">;
def Core_Expm1Op : Core_Unary<"expm1", Core_FloatTensor, "exp(x) - 1, accurate near 0">;
def Core_LogOp : Core_Unary<"log", Core_FloatTensor, "Natural logarithm">;
def Core_Log1pOp : Core_Unary<"log1p", Core_FloatTensor, "log(1 + x), accurate near 0">;
def Core_Log2Op : Core_Unary<"log2", Core_FloatTensor, "Binary logarithm, exact for powers of 2">;
def Core_SinOp : Core_Unary<"sin", Core_FloatTensor, "Sine">;
def Core_CosOp : Core_Unary<"cos", Core_FloatTensor, "Cosine">;
def Core_TanOp : Core_Unary<"tan", Core_FloatTensor, "Tangent">;
def Core_AsinOp : Core_Unary<"asin", Core_FloatTensor, "Inverse sine">;
def Core_AcosOp : Core_Unary<"acos", Core_FloatTensor, "Inverse cosine">;
def Core_AtanOp : Core_Unary<"atan", Core_FloatTensor, "Inverse tangent">;
def Core_SinhOp : Core_Unary<"sinh", Core_FloatTensor, "Hyperbolic sine">;
def Core_CoshOp : Core_Unary<"cosh", Core_FloatTensor, "Hyperbolic cosine">;
def Core_TanhOp : Core_Unary<"tanh", Core_FloatTensor, "Hyperbolic tangent">;
def Core_ErfOp : Core_Unary<"erf", Core_FloatTensor, "Error function">;
def Core_ErfcOp : Core_Unary<"erfc", Core_FloatTensor, "1 - erf(x), accurate for large x">;

def Core_AddOp : Core_Binary<"add", Core_NumberTensor, "Sum">;
def Core_SubOp : Core_Binary<"sub", Core_NumberTensor, "Difference">;
def Core_MulOp : Core_Binary<"mul", Core_NumberTensor, "Product">;
def Core_DivOp : Core_Binary<"div", Core_NumberTensor,
    "Quotient; integers round towards zero and take a zero divisor as 1">;
def Core_RemOp : Core_Binary<"rem", Core_NumberTensor,
    "Remainder with the dividend's sign; integers take a zero divisor as 1">;
def Core_PowOp : Core_Binary<"pow", Core_FloatTensor, "C's pow">;
def Core_Atan2Op : Core_Binary<"atan2", Core_FloatTensor, "C's atan2">;
def Core_CopySignOp : Core_Binary<"copy_sign", Core_FloatTensor, "`lhs` with the sign of `rhs`">;
def Core_MaxOp : Core_Binary<"max", Core_Tensor, "Maximum; NaN wins, and zeros of either sign tie">;
def Core_MinOp : Core_Binary<"min", Core_Tensor, "Minimum; NaN wins, and zeros of either sign tie">;
def Core_AndOp : Core_Binary<"and", Core_BitsTensor, "Bitwise and">;
def Core_OrOp : Core_Binary<"or", Core_BitsTensor, "Bitwise or">;
def Core_XorOp : Core_Binary<"xor", Core_BitsTensor, "Bitwise exclusive or">;
def Core_ShiftLeftOp : Core_Binary<"shift_left", Core_IntTensor,
    "Left shift; a count outside [0, width) shifts every bit out">;
def Core_ShiftRightOp : Core_Binary<"shift_right", Core_IntTensor,
    "Right shift, arithmetic if signed; a count outside [0, width) shifts every bit out">;

def Core_EqOp : Core_Comparison<"eq", "Equal; false for NaN">;
def Core_NeOp : Core_Comparison<"ne", "Not equal; true for NaN">;
def Core_LtOp : Core_Comparison<"lt", "Less; false for NaN, and false < true">;
def Core_LeOp : Core_Comparison<"le", "Less or equal; false for NaN">;

def Core_SelectOp : Core_Op<"select", [Pure,
    AllTypesMatch<["onTrue", "onFalse", "result"]>,
    Core_BoolsLike<"result", "condition">]> {
  let summary = "Chooses each element from one of two tensors";
  let description = [{
    (C1) Both choices have the result's type. (C2) `condition` has its shape.
  }];
  let arguments = (ins Core_BoolTensor:$condition, Core_Tensor:$onTrue, Core_Tensor:$onFalse);
  let results = (outs Core_Tensor:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def Core_CastOp : Core_CheckedOp<"cast"> {
  let summary = "Converts each element";
  let description = [{
    To bool is `x != 0`. Integers wrap. Floats round to nearest, ties to even.
    A float becomes an integer by rounding towards zero to 64 bits and then
    wrapping; NaN and values beyond 64 bits give an unspecified integer.

    (C1) The operand and the result have one shape.
  }];
  let arguments = (ins Core_Tensor:$input);
  let results = (outs Core_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}

def Core_BitcastOp : Core_CheckedOp<"bitcast"> {
  let summary = "Reads the bits of each element as another type";
  let description = [{
    (C1) The operand and the result have one shape. (C2) Their elements have one
    width.
  }];
  let arguments = (ins Core_NumberTensor:$input);
  let results = (outs Core_NumberTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

//===-- Sources -----------------------------------------------------------===//

def Core_ConstantOp : Core_Op<"constant", [Pure, ConstantLike,
    AllTypesMatch<["value", "result"]>]> {
  let summary = "A literal tensor";
  let description = [{
    A `dense_resource` is a weight: no pass reads its values, so compiled code
    does not depend on them. (C1) The value has the result's type.
  }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Core_Tensor:$result);
  let assemblyFormat = "attr-dict $value";
  let hasFolder = 1;
}

def Core_FromScalarOp : Core_CheckedOp<"from_scalar"> {
  let summary = "A run-time scalar as a 0-d tensor";
  let description = [{
    (C1) The result is 0-d. (C2) It holds `i1` for `i1`, `f64` for `f64`, and
    `si64` for `i64` and `index`.
  }];
  let arguments = (ins Core_Scalar:$input);
  let results = (outs Core_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}

def Core_IotaOp : Core_CheckedOp<"iota"> {
  let summary = "0, 1, 2 and so on";
  let description = "(C1) The result is 1-d and holds `si64`. (C2) One size for each `?`.";
  let arguments = (ins Variadic<Index>:$sizes);
  let results = (outs Core_IntTensor:$result);
  let assemblyFormat = "(`sizes` `(` $sizes^ `)`)? attr-dict `:` type($result)";
}

//===-- Sizes and checks --------------------------------------------------===//

def Core_DimOp : Core_CheckedOp<"dim"> {
  let summary = "The size of one axis";
  let description = "(C1) `axis` is an axis of the operand.";
  let arguments = (ins Core_Tensor:$input, I64Attr:$axis);
  let results = (outs Index:$result);
  let assemblyFormat = "$input `,` $axis attr-dict `:` type($input)";
  let hasFolder = 1;
}

def Core_ToScalarOp : Core_CheckedOp<"to_scalar"> {
  let summary = "The element of a 0-d tensor, so that sizes and branches can depend on data";
  let description = [{
    (C1) The operand is 0-d. (C2) It holds `i1` for `i1`, `f64` for `f64`, and
    `si64` for `i64` and `index`.
  }];
  let arguments = (ins Core_Tensor:$input);
  let results = (outs Core_Scalar:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}

def Core_AssertOp : Core_CheckedOp<"assert", [MemoryEffects<[MemWrite]>]> {
  let summary = "Stops the program with an error unless a scalar is true";
  let description = [{
    `{N}` in the message stands for value N. The op's location is added when the
    error is reported. (C1) The message names only values that exist.
  }];
  let arguments = (ins I1:$condition, StrAttr:$message, Variadic<Core_Scalar>:$values);
  let assemblyFormat = "$condition `,` $message (`(` $values^ `:` type($values) `)`)? attr-dict";
  let hasCanonicalizeMethod = 1;
}

def Core_GuardOp : Core_CheckedOp<"guard", [Pure, AllTypesMatch<["input", "result"]>,
    Core_BoolsLike<"input", "valid">]> {
  let summary = "Yields its input, and fails the program if an invalid element is used";
  let description = [{
    `{0}` in the message stands for the offending element and `{N}` for value
    N - 1. An element that no result depends on need not be checked.

    (C1) `valid` has the input's shape. (C2) The message names only values that
    exist.
  }];
  let arguments = (ins Core_Tensor:$input, Core_BoolTensor:$valid, StrAttr:$message,
                       Variadic<Core_Scalar>:$values);
  let results = (outs Core_Tensor:$result);
  let assemblyFormat = [{
    $input `,` $valid `,` $message (`(` $values^ `:` type($values) `)`)?
    attr-dict `:` type($input)
  }];
  let hasFolder = 1;
}

//===-- Data movement -----------------------------------------------------===//

defvar Core_SizedTail = [{
  (`sizes` `(` $sizes^ `)`)? attr-dict `:` type($input) `->` type($result)
}];

def Core_RefineOp : Core_CheckedOp<"refine"> {
  let summary = "The same tensor, with its sizes stated anew";
  let description = [{
    Records that sizes are equal, or changes one between static and `?`.

    (C1) The element type is kept. (C2) The shapes are equal. (C3) One size for
    each `?`.
  }];
  let arguments = (ins Core_Tensor:$input, Variadic<Index>:$sizes);
  let results = (outs Core_Tensor:$result);
  let assemblyFormat = "$input" # !strconcat(" ", Core_SizedTail);
  let hasFolder = 1;
}

def Core_ReshapeOp : Core_CheckedOp<"reshape"> {
  let summary = "The same elements, in row-major order, in another shape";
  let description = [{
    (C1) The element type is kept. (C2) The element count is kept. (C3) One size
    for each `?`.
  }];
  let arguments = (ins Core_Tensor:$input, Variadic<Index>:$sizes);
  let results = (outs Core_Tensor:$result);
  let assemblyFormat = "$input" # !strconcat(" ", Core_SizedTail);
  let hasFolder = 1;
}

def Core_TransposeOp : Core_CheckedOp<"transpose"> {
  let summary = "Result axis i is input axis `permutation[i]`";
  let description = [{
    (C1) The element type is kept. (C2) `permutation` permutes the axes. (C3) The
    result has the permuted shape.
  }];
  let arguments = (ins Core_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let results = (outs Core_Tensor:$result);
  let assemblyFormat = "$input $permutation attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}

def Core_BroadcastOp : Core_CheckedOp<"broadcast"> {
  let summary = "Repeats a tensor; input axis i becomes result axis `axes[i]`";
  let description = [{
    (C1) The element type is kept. (C2) `axes` has one increasing entry for each
    input axis. (C3) An input size is a static 1 or equals its result size; a `?`
    never stretches. (C4) One size for each `?`.
  }];
  let arguments = (ins Core_Tensor:$input, DenseI64ArrayAttr:$axes, Variadic<Index>:$sizes);
  let results = (outs Core_Tensor:$result);
  let assemblyFormat = "$input $axes" # !strconcat(" ", Core_SizedTail);
  let hasFolder = 1;
}

def Core_SliceOp : Core_CheckedOp<"slice", [Pure, AttrSizedOperandSegments]> {
  let summary = "result[i] = input[starts + i * steps]";
  let description = [{
    (C1) The element type and rank are kept. (C2) There is a start and a positive
    step for each axis. (C3) Every element read is inside the input. (C4) One
    size for each `?`.
  }];
  let arguments = (ins Core_Tensor:$input, Variadic<Index>:$starts,
                       DenseI64ArrayAttr:$staticStarts, DenseI64ArrayAttr:$steps,
                       Variadic<Index>:$sizes);
  let results = (outs Core_Tensor:$result);
  let assemblyFormat =
      "$input custom<DynamicIndexList>($starts, $staticStarts) `steps` $steps" # !strconcat(" ", Core_SizedTail);
  let hasFolder = 1;
}

def Core_ReverseOp : Core_CheckedOp<"reverse", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Reverses the order of elements along some axes";
  let description = "(C1) `axes` are increasing axes of the input.";
  let arguments = (ins Core_Tensor:$input, DenseI64ArrayAttr:$axes);
  let results = (outs Core_Tensor:$result);
  let assemblyFormat = "$input $axes attr-dict `:` type($input)";
}

def Core_PadOp : Core_CheckedOp<"pad", [Pure, AttrSizedOperandSegments]> {
  let summary = "Places the input at offset `low` of a larger tensor";
  let description = [{
    The rest is `value` (constant), the mirror image about the edge element
    (reflect), the edge element (replicate) or the other end (circular). The
    result's shape gives the high padding.

    (C1) The element type and rank are kept. (C2) There is a `low` for each axis,
    and no padding is negative. (C3) Exactly the constant mode has a `value`, a
    0-d tensor of the element type. (C4) Padding is less than the axis for
    reflect and at most the axis for circular; replicate pads no empty axis.
    (C5) One size for each `?`.
  }];
  let arguments = (ins Core_PadMode:$mode, Core_Tensor:$input, Optional<Core_Tensor>:$value,
                       Variadic<Index>:$low, DenseI64ArrayAttr:$staticLow,
                       Variadic<Index>:$sizes);
  let results = (outs Core_Tensor:$result);
  let assemblyFormat = [{
    $mode $input custom<DynamicIndexList>($low, $staticLow)
    (`with` `(` $value^ `:` type($value) `)`)?
  }] # !strconcat(" ", Core_SizedTail);
  let hasFolder = 1;
}

def Core_ConcatOp : Core_CheckedOp<"concat", [Pure, AttrSizedOperandSegments]> {
  let summary = "Joins tensors along an axis";
  let description = [{
    (C1) There is an input, and all have the result's element type and rank.
    (C2) `axis` is one of their axes. (C3) Their other sizes are the result's,
    and those along `axis` add up to it. (C4) One size for each `?`.
  }];
  let arguments = (ins Variadic<Core_Tensor>:$inputs, I64Attr:$axis, Variadic<Index>:$sizes);
  let results = (outs Core_Tensor:$result);
  let assemblyFormat = [{
    $inputs `axis` $axis (`sizes` `(` $sizes^ `)`)? attr-dict `:` type($inputs) `->` type($result)
  }];
  let hasFolder = 1;
}

def Core_GatherOp : Core_CheckedOp<"gather"> {
  let summary = "Looks up elements or slices by index";
  let description = [{
    `indices[i]` gives positions along `axes[i]`, clamped to the axis; an empty
    axis gives unspecified values. The result has the input's other axes, with
    the indices' shape inserted at `position`.

    (C1) The element type is kept. (C2) `axes` are increasing axes of the input,
    one for each of at least one index tensor. (C3) The indices have one type and
    hold `si64`. (C4) The result has the shape described.
  }];
  let arguments = (ins Core_Tensor:$input, Variadic<Core_IntTensor>:$indices,
                       DenseI64ArrayAttr:$axes, I64Attr:$position);
  let results = (outs Core_Tensor:$result);
  let assemblyFormat = [{
    $input `[` $indices `]` `axes` $axes `at` $position attr-dict `:`
    type($input) `,` type($indices) `->` type($result)
  }];
}

def Core_ScatterOp : Core_CheckedOp<"scatter", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "The input, with the elements that a gather would read updated";
  let description = [{
    Updates apply in row-major order. Each replaces the element, or is combined
    with it if there is a `combiner`. Indices are clamped to their axis.

    (C1) `updates` is what `core.gather` gives for the other operands. (C2) Bools
    combine only by max and min.
  }];
  let arguments = (ins Core_Tensor:$input, Core_Tensor:$updates,
                       Variadic<Core_IntTensor>:$indices, DenseI64ArrayAttr:$axes,
                       I64Attr:$position, OptionalAttr<Core_Combiner>:$combiner);
  let results = (outs Core_Tensor:$result);
  let assemblyFormat = [{
    ($combiner^)? $updates `into` $input `[` $indices `]` `axes` $axes `at` $position
    attr-dict `:` type($updates) `into` type($input) `,` type($indices)
  }];
}

//===-- Reductions and contractions ---------------------------------------===//
// The order of combination is open, but a long float sum must not lose its small
// terms. An empty reduction gives the combiner's identity; for max and min that
// is the type's extreme, or an infinity. Bools combine only by max and min.

def Core_ReduceOp : Core_CheckedOp<"reduce"> {
  let summary = "Combines elements along some axes, and drops those axes";
  let description = [{
    (C1) The element type is kept. (C2) `axes` are increasing axes of the input,
    at least one. (C3) The result has the other axes. (C4) Bools combine only by
    max and min.
  }];
  let arguments = (ins Core_Combiner:$combiner, Core_Tensor:$input, DenseI64ArrayAttr:$axes);
  let results = (outs Core_Tensor:$result);
  let assemblyFormat = "$combiner $input $axes attr-dict `:` type($input) `->` type($result)";
}

def Core_ScanOp : Core_CheckedOp<"scan", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Combines each element with all before it along an axis";
  let description = "(C1) `axis` is an axis of the input. (C2) Bools combine only by max and min.";
  let arguments = (ins Core_Combiner:$combiner, Core_Tensor:$input, I64Attr:$axis);
  let results = (outs Core_Tensor:$result);
  let assemblyFormat = "$combiner $input `axis` $axis attr-dict `:` type($input)";
}

def Core_ArgsortOp : Core_CheckedOp<"argsort"> {
  let summary = "The positions along an axis that put its elements in order";
  let description = [{
    Equal elements keep their order, descending too. NaN is the greatest value,
    and zeros of either sign are equal.

    (C1) The result has the input's shape and holds `si64`. (C2) `axis` is an axis
    of the input.
  }];
  let arguments = (ins Core_Tensor:$input, I64Attr:$axis, UnitAttr:$descending);
  let results = (outs Core_IntTensor:$result);
  let assemblyFormat = [{
    (`descending` $descending^)? $input `axis` $axis attr-dict `:` type($input) `->` type($result)
  }];
}

def Core_WindowReduceOp : Core_CheckedOp<"window_reduce"> {
  let summary = "Combines the elements of a window that slides over the spatial axes";
  let description = [{
    The input is (batch, channels, spatial...), padded with the combiner's
    identity. A spatial result size is
    `(size + low + high - dilation * (window - 1) - 1) floordiv stride + 1`.

    (C1) The element type, rank, batch and channels are kept. (C2) There are 1 to
    3 spatial axes, each with a positive window, stride and dilation and with
    padding that is not negative. (C3) The result has the sizes described.
    (C4) One size for each `?`. (C5) The combiner is sum, max or min.
  }];
  let arguments = (ins Core_Combiner:$combiner, Core_NumberTensor:$input,
                       DenseI64ArrayAttr:$window, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$dilations, DenseI64ArrayAttr:$low,
                       DenseI64ArrayAttr:$high, Variadic<Index>:$sizes);
  let results = (outs Core_NumberTensor:$result);
  let assemblyFormat = [{
    $combiner $input `window` $window `strides` $strides `dilations` $dilations
    `low` $low `high` $high
  }] # !strconcat(" ", Core_SizedTail);
}

def Core_MatmulOp : Core_CheckedOp<"matmul"> {
  let summary = "(batch..., m, k) times (batch..., k, n)";
  let description = [{
    Products are added in the element type.

    (C1) All three have one element type and one rank, at least 2. (C2) The batch
    sizes and k agree. (C3) The result is (batch..., m, n).
  }];
  let arguments = (ins Core_NumberTensor:$lhs, Core_NumberTensor:$rhs);
  let results = (outs Core_NumberTensor:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)";
}

def Core_ConvolutionOp : Core_CheckedOp<"convolution"> {
  let summary = "Grouped cross-correlation with zero padding";
  let description = [{
    The input is (batch, channels, spatial...), the filter (features,
    channels / groups, window...) and the result (batch, features, spatial...),
    with spatial sizes as for `core.window_reduce`.

    (C1) All three have one element type and one rank. (C2) There are 1 to 3
    spatial axes, each with a positive window, stride and dilation and with
    padding that is not negative. (C3) `groups` is positive and divides the
    features, and the channels agree. (C4) The result has the sizes described.
    (C5) One size for each `?`.
  }];
  let arguments = (ins Core_NumberTensor:$input, Core_NumberTensor:$filter,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                       DenseI64ArrayAttr:$low, DenseI64ArrayAttr:$high, I64Attr:$groups,
                       Variadic<Index>:$sizes);
  let results = (outs Core_NumberTensor:$result);
  let assemblyFormat = [{
    $input `,` $filter `strides` $strides `dilations` $dilations `low` $low `high` $high
    `groups` $groups (`sizes` `(` $sizes^ `)`)? attr-dict `:`
    type($input) `,` type($filter) `->` type($result)
  }];
}

//===-- Composites --------------------------------------------------------===//

def Core_CompositeOp : Core_CheckedOp<"composite",
    [RecursiveMemoryEffects, RecursivelySpeculatable, IsolatedFromAbove]> {
  let summary = "A named pattern that carries its expansion";
  let description = [{
    A back end either knows the name and its `parameters`, or inlines the body.

    (C1) The body's arguments have the operands' types. (C2) It yields the
    results' types.
  }];
  let arguments = (ins StrAttr:$name, Variadic<AnyTypeOf<[Core_Tensor, Core_Scalar]>>:$inputs,
                       DictionaryAttr:$parameters);
  let results = (outs Variadic<Core_Tensor>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $name `(` $inputs `)` $parameters `:` functional-type($inputs, $results) $body attr-dict
  }];
}

def Core_YieldOp : Core_Op<"yield", [Pure, Terminator, HasParent<"CompositeOp">]> {
  let summary = "Ends a composite's body";
  let arguments = (ins Variadic<Core_Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

#endif
