// The core dialect, its types and the shapes of its op definitions.
#ifndef TAPER_CORE_BASE
#define TAPER_CORE_BASE

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Core_Dialect : Dialect {
  let name = "core";
  let cppNamespace = "::taper::core";
  let summary = "The closed set of ops that every operator is defined over";
  let description = [{
    Ops work on builtin ranked tensors, with signedness in the element type.
    Nothing is implicit: no broadcasting, promotion, negative index or optional
    argument. Run-time scalars are `i1`, `i64` and `f64`; sizes are `index`;
    both are computed with `arith` and `math`.

    An op with `sizes` operands takes one for each `?` of its result. Where a
    constraint involves a `?`, the producer of the IR guarantees it, by a
    `core.assert` ahead of the op if need be.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let hasConstantMaterializer = 1;
}

// Plain predicates keep the generated verifiers small.
class Core_TensorOf<string test, string summary>
    : Type<CPred<"::taper::core::isTensorOf($_self, ::taper::core::" # test # ")">,
           "ranked tensor of " # summary, "::mlir::RankedTensorType">;
def Core_Tensor : Core_TensorOf<"AnyKind", "bool, signed, unsigned or float elements">;
def Core_NumberTensor : Core_TensorOf<"NumberKinds", "signed, unsigned or float elements">;
def Core_FloatTensor : Core_TensorOf<"FloatKind", "float elements">;
def Core_IntTensor : Core_TensorOf<"IntegerKinds", "signed or unsigned elements">;
def Core_BitsTensor : Core_TensorOf<"BitKinds", "bool, signed or unsigned elements">;
def Core_BoolTensor : Core_TensorOf<"BoolKind", "bool elements">;
def Core_Scalar : AnyTypeOf<[I1, I64, F64, Index]>;

def Core_Combiner : I32EnumAttr<"Combiner", "how two elements combine", [
  I32EnumAttrCase<"Sum", 0, "sum">, I32EnumAttrCase<"Product", 1, "product">,
  I32EnumAttrCase<"Max", 2, "max">, I32EnumAttrCase<"Min", 3, "min">]> {
  let cppNamespace = "::taper::core";
}

def Core_PadMode : I32EnumAttr<"PadMode", "what fills the padding", [
  I32EnumAttrCase<"Constant", 0, "constant">, I32EnumAttrCase<"Reflect", 1, "reflect">,
  I32EnumAttrCase<"Replicate", 2, "replicate">,
  I32EnumAttrCase<"Circular", 3, "circular">]> {
  let cppNamespace = "::taper::core";
}

class Core_Op<string mnemonic, list<Trait> traits = []>
    : Op<Core_Dialect, mnemonic, traits>;

// An op whose numbered constraints are checked in Verifiers.cpp.
class Core_CheckedOp<string mnemonic, list<Trait> traits = [Pure]>
    : Core_Op<mnemonic, traits> {
  let hasVerifier = 1;
}

class Core_Unary<string mnemonic, Type type, string text>
    : Core_Op<mnemonic, [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = text;
  let description = "(C1) The operand and the result have one type.";
  let arguments = (ins type:$input);
  let results = (outs type:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

class Core_Binary<string mnemonic, Type type, string text>
    : Core_Op<mnemonic, [Pure, AllTypesMatch<["lhs", "rhs", "result"]>]> {
  let summary = text;
  let description = "(C1) The operands and the result have one type.";
  let arguments = (ins type:$lhs, type:$rhs);
  let results = (outs type:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($result)";
}

class Core_BoolsLike<string from, string to>
    : TypesMatchWith<to # " is a bool tensor with the shape of " # from, from, to,
                     "::taper::core::getBoolsLike($_self)">;

class Core_Comparison<string mnemonic, string text>
    : Core_Op<mnemonic, [Pure, AllTypesMatch<["lhs", "rhs"]>,
                         Core_BoolsLike<"lhs", "result">]> {
  let summary = text;
  let description = [{
    (C1) The operands have one type. (C2) The result has their shape.
  }];
  let arguments = (ins Core_Tensor:$lhs, Core_Tensor:$rhs);
  let results = (outs Core_BoolTensor:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($lhs)";
}

#endif
