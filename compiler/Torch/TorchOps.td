// The torch dialect's structural ops.
include "compiler/Torch/TorchTypes.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Torch_Op<string mnemonic, list<Trait> traits = []>
    : Op<Torch_Dialect, mnemonic, traits>;

class Torch_Constant<string mnemonic, Type type, string cppType, dag attribute>
    : Torch_Op<"constant." # mnemonic, [ConstantLike, Pure,
          DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let arguments = attribute;
  let results = (outs type:$result);
  let hasFolder = 1;
  let builders = !if(!empty(cppType), [], [OpBuilder<(ins cppType:$value), [{
    build($_builder, $_state, $_builder.getType<}] # type.cppType # [{>(),
          }] # !if(!eq(cppType, "double"), "::llvm::APFloat(value)", "value") # [{);
  }]>]);
}

def Torch_Int64Attr : TypedSignlessIntegerAttrBase<I64, "int64_t", "64-bit integer"> {
  let convertFromStorage = "$_self.getInt()";
}

def Torch_ConstantIntOp : Torch_Constant<"int", Torch_IntType, "int64_t",
                                         (ins Torch_Int64Attr:$value)> {
  let assemblyFormat = "$value attr-dict";
}

def Torch_ConstantFloatOp : Torch_Constant<"float", Torch_FloatType, "double",
                                           (ins F64Attr:$value)> {
  let assemblyFormat = "$value attr-dict";
}

def Torch_ConstantBoolOp : Torch_Constant<"bool", Torch_BoolType, "bool",
                                          (ins BoolAttr:$value)> {
  let assemblyFormat = "$value attr-dict";
}

def Torch_ConstantStrOp : Torch_Constant<"str", Torch_StringType, "::llvm::StringRef",
                                         (ins StrAttr:$value)> {
  let assemblyFormat = "$value attr-dict";
}

def Torch_ConstantDeviceOp : Torch_Constant<"device", Torch_DeviceType,
                                            "::llvm::StringRef", (ins StrAttr:$value)> {
  let assemblyFormat = "$value attr-dict";
}

def Torch_ConstantNoneOp : Torch_Constant<"none", Torch_NoneType, "", (ins)> {
  let builders = [OpBuilder<(ins), [{
    build($_builder, $_state, $_builder.getType<::taper::torch::NoneType>());
  }]>];
  let assemblyFormat = "attr-dict";
}

def Torch_ConstantNumberOp : Torch_Constant<"number", Torch_NumberType, "",
                                            (ins AnyAttrOf<[F64Attr, I64Attr]>:$value)>;

def Torch_LiteralOp : Torch_Op<"vtensor.literal", [ConstantLike, Pure]> {
  let summary = "A constant tensor; signless integer data gives a signed dtype";
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Torch_ValueTensorType:$result);
  let assemblyFormat = "`(` $value `)` attr-dict `:` qualified(type($result))";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Torch_MutableLiteralOp : Torch_Op<"tensor.literal"> {
  let summary = "A new mutable tensor of constant data";
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Res<Torch_MutableTensorType, "", [MemAlloc]>:$result);
  let assemblyFormat = "`(` $value `)` attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

// Pure unless something changes the list.
class Torch_ListOp<string mnemonic>
    : Torch_Op<mnemonic, [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]>;

def Torch_ListConstructOp : Torch_ListOp<"prim.ListConstruct"> {
  let arguments = (ins Variadic<Torch_Value>:$elements);
  let results = (outs Torch_ListType:$result);
  let assemblyFormat = "$elements attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Torch_ListUnpackOp : Torch_ListOp<"prim.ListUnpack"> {
  let arguments = (ins Torch_ListType:$list);
  let results = (outs Variadic<Torch_Value>:$elements);
  let assemblyFormat = [{
    $list attr-dict `:` qualified(type($list)) (`->` type($elements)^)?
  }];
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

def Torch_TupleConstructOp : Torch_Op<"prim.TupleConstruct", [Pure]> {
  let arguments = (ins Variadic<Torch_Value>:$elements);
  let results = (outs Torch_TupleType:$result);
  let assemblyFormat = [{
    $elements attr-dict `:` custom<TupleTypes>(type($elements), type($result))
  }];
  let hasVerifier = 1;
}

def Torch_TupleUnpackOp : Torch_Op<"prim.TupleUnpack", [Pure]> {
  let arguments = (ins Torch_TupleType:$tuple);
  let results = (outs Variadic<Torch_Value>:$elements);
  let assemblyFormat = [{
    $tuple attr-dict `:` qualified(type($tuple)) (`->` type($elements)^)?
  }];
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

def Torch_IfOp : Torch_Op<"prim.If", [RecursiveMemoryEffects, NoRegionArguments]> {
  let arguments = (ins Torch_BoolType:$condition);
  let results = (outs Variadic<Torch_Value>:$results);
  let regions = (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion);
  let assemblyFormat = [{
    $condition `->` custom<BranchTypes>(type($results))
    $thenRegion `else` $elseRegion attr-dict
  }];
  let hasRegionVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

def Torch_IfYieldOp : Torch_Op<"prim.If.yield", [Pure, Terminator, HasParent<"IfOp">]> {
  let arguments = (ins Variadic<Torch_Value>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Torch_LoopOp : Torch_Op<"prim.Loop", [RecursiveMemoryEffects]> {
  let summary = "Runs while its condition holds, at most `maxTripCount` times";
  let arguments = (ins Torch_IntType:$maxTripCount, Torch_BoolType:$initialCondition,
                       Variadic<Torch_Value>:$inits);
  let results = (outs Variadic<Torch_Value>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $maxTripCount `,` $initialCondition `,` `init` `(` $inits `)` $body attr-dict
    `:` functional-type(operands, results)
  }];
  let hasRegionVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

def Torch_LoopConditionOp
    : Torch_Op<"prim.Loop.condition", [Pure, Terminator, HasParent<"LoopOp">]> {
  let arguments = (ins Torch_BoolType:$shouldContinue, Variadic<Torch_Value>:$values);
  let assemblyFormat = [{
    $shouldContinue `,` `iter` `(` ($values^ `:` type($values))? `)` attr-dict
  }];
}

def Torch_SymbolicIntOp : Torch_Op<"symbolic_int", [Pure]> {
  let summary = "A size, within inclusive bounds, that a bound shape determines";
  let arguments = (ins StrAttr:$symbol_name, Torch_Int64Attr:$min_val,
                       Torch_Int64Attr:$max_val);
  let results = (outs Torch_IntType:$result);
  let assemblyFormat = [{
    $symbol_name ` ` `{` `min_val` `=` $min_val `,` `max_val` `=` $max_val `}`
    attr-dict `:` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Torch_AffineMapAttr
    : Attr<CPred<"::llvm::isa<::mlir::AffineMapAttr>($_self)">, "an affine map"> {
  let storageType = "::mlir::AffineMapAttr";
  let returnType = "::mlir::AffineMap";
  let constBuilderCall = "::mlir::AffineMapAttr::get($0)";
}

def Torch_BindSymbolicShapeOp : Torch_Op<"bind_symbolic_shape"> {
  let summary = "Gives each size of a tensor as an expression over symbols";
  let arguments = (ins Torch_ValueTensorType:$tensor, Variadic<Torch_IntType>:$symbols,
                       Torch_AffineMapAttr:$shape_expressions);
  let assemblyFormat = [{
    $tensor `,` `[` $symbols `]` `,` custom<InlineMap>($shape_expressions) attr-dict
    `:` qualified(type($tensor))
  }];
  let hasVerifier = 1;
}

def Torch_AssertOp : Torch_Op<"runtime.assert"> {
  let arguments = (ins Torch_BoolType:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict";
  let hasCanonicalizeMethod = 1;
}

def Torch_StaticInfoCastOp : Torch_Op<"tensor_static_info_cast", [Pure]> {
  let summary = "Adds or drops what a tensor's type says of its sizes and dtype";
  let arguments = (ins Torch_Tensor:$input);
  let results = (outs Torch_Tensor:$result);
  let assemblyFormat = [{
    $input attr-dict `:` qualified(type($input)) `to` qualified(type($result))
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Torch_DerefineOp : Torch_Op<"derefine", [Pure]> {
  let summary = "Gives a value a supertype of its type";
  let arguments = (ins Torch_Value:$input);
  let results = (outs Torch_Value:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

class Torch_Twin<string from, string to, string function>
    : TypesMatchWith<to # " has the sizes and the dtype of " # from, from, to,
                     "::taper::torch::" # function # "($_self)">;

def Torch_CopyToTensorOp
    : Torch_Op<"copy.to_tensor", [Torch_Twin<"result", "input", "getValueTwin">]> {
  let arguments = (ins Torch_ValueTensorType:$input);
  let results = (outs Res<Torch_MutableTensorType, "", [MemAlloc]>:$result);
  let assemblyFormat = "$input attr-dict `:` qualified(type($result))";
}

def Torch_CopyToValueTensorOp
    : Torch_Op<"copy.to_vtensor", [Torch_Twin<"result", "input", "getMutableTwin">]> {
  let arguments = (ins Arg<Torch_MutableTensorType, "", [MemRead]>:$input);
  let results = (outs Torch_ValueTensorType:$result);
  let assemblyFormat = "$input attr-dict `:` qualified(type($result))";
}

def Torch_OverwriteOp : Torch_Op<"overwrite.tensor.contents",
                                 [Torch_Twin<"overwritten", "value", "getValueTwin">]> {
  let arguments = (ins Torch_ValueTensorType:$value,
                       Arg<Torch_MutableTensorType, "", [MemWrite]>:$overwritten);
  let assemblyFormat = [{
    $value `overwrites` $overwritten attr-dict
    `:` qualified(type($value)) `,` qualified(type($overwritten))
  }];
}

def Torch_OperatorOp : Torch_Op<"operator"> {
  let summary = "An operator that the schema table does not have";
  let arguments = (ins StrAttr:$name, Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region VariadicRegion<AnyRegion>:$bodies);
  let assemblyFormat = [{
    $name `(` $inputs `)` attr-dict `:` functional-type($inputs, $results) $bodies
  }];
}

def Torch_OperatorTerminatorOp
    : Torch_Op<"operator_terminator", [Pure, Terminator, HasParent<"OperatorOp">]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

//===-- Ops that only TorchScript produces ---------------------------------===//

def Torch_DictConstructOp : Torch_Op<"prim.DictConstruct", [SameVariadicOperandSize]> {
  let arguments = (ins Variadic<Torch_Value>:$keys, Variadic<Torch_Value>:$values);
  let results = (outs Res<Torch_DictType, "", [MemAlloc]>:$result);
  let assemblyFormat = [{
    `keys` `(` ($keys^ `:` type($keys))? `)` `values` `(` ($values^ `:` type($values))? `)`
    attr-dict `->` qualified(type($result))
  }];
}

class Torch_VariadicOp<string mnemonic, dag outputs> : Torch_Op<mnemonic> {
  let arguments = (ins Variadic<Torch_Value>:$inputs);
  let results = outputs;
  let assemblyFormat = "`(` $inputs `)` attr-dict `:` type($inputs)"
                     # !if(!empty(outputs), "", " `->` type(results)");
}

def Torch_PrintOp : Torch_VariadicOp<"prim.Print", (outs)>;
def Torch_ToListOp : Torch_VariadicOp<"prim.tolist", (outs Variadic<Torch_Value>:$lists)>;
def Torch_FormatOp : Torch_VariadicOp<"aten.format", (outs Torch_StringType:$result)> {
  let hasCanonicalizeMethod = 1;
}

def Torch_PromoteDtypesOp : Torch_Op<"promote_dtypes", [Pure]> {
  let arguments = (ins Torch_ListType:$ranks, Torch_ListType:$dtypes);
  let results = (outs Torch_IntType:$result);
  let assemblyFormat = "$ranks `,` $dtypes attr-dict `:` functional-type(operands, results)";
}

def Torch_LinearParamsOp : Torch_Op<"linear_params.create"> {
  let arguments = (ins Torch_Tensor:$weight, Optional<Torch_Tensor>:$bias);
  let results = (outs Torch_LinearParamsType:$result);
  let assemblyFormat = [{
    $weight (`,` $bias^)? attr-dict `:` qualified(type($weight)) (`,` qualified(type($bias))^)?
  }];
}

class Torch_Yield<string mnemonic, string parent>
    : Torch_Op<mnemonic, [Pure, Terminator, HasParent<parent>]> {
  let arguments = (ins Variadic<Torch_Value>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

// Gives the results of `body`. The second region says how to infer their types.
class Torch_Calculate<string what> : Torch_Op<what # ".calculate", [NoRegionArguments]> {
  let results = (outs Variadic<Torch_Value>:$results);
  let regions = (region SizedRegion<1>:$body, SizedRegion<1>:$calculation);
  let assemblyFormat = "$body `" # what # "s` $calculation attr-dict `:` type($results)";
  let hasCanonicalizeMethod = 1;
}

def Torch_ShapeCalculateOp : Torch_Calculate<"shape">;
def Torch_ShapeYieldOp : Torch_Yield<"shape.calculate.yield", "ShapeCalculateOp">;
def Torch_YieldShapesOp : Torch_Yield<"shape.calculate.yield.shapes", "ShapeCalculateOp">;
def Torch_DtypeCalculateOp : Torch_Calculate<"dtype">;
def Torch_DtypeYieldOp : Torch_Yield<"dtype.calculate.yield", "DtypeCalculateOp">;
def Torch_YieldDtypesOp : Torch_Yield<"dtype.calculate.yield.dtypes", "DtypeCalculateOp">;
