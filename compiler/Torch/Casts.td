// The torch_c dialect, which joins torch values to builtin ones.
include "compiler/Torch/TorchTypes.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Casts_Dialect : Dialect {
  let name = "torch_c";
  let cppNamespace = "::taper::torch_c";
  let summary = "Casts at the edge of a partly converted function";
  let dependentDialects = ["::taper::torch::TorchDialect"];
}

class Casts_Op<string mnemonic, list<Trait> traits = [Pure]>
    : Op<Casts_Dialect, mnemonic, traits>;

class Casts_Tensor<string mnemonic, Type from, Type to> : Casts_Op<mnemonic> {
  let arguments = (ins from:$input);
  let results = (outs to:$result);
  let assemblyFormat = [{
    $input attr-dict `:` qualified(type($input)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Casts_ToTensorOp : Casts_Tensor<"to_builtin_tensor", Torch_ValueTensorType, AnyTensor>;
def Casts_FromTensorOp : Casts_Tensor<"from_builtin_tensor", AnyTensor, Torch_ValueTensorType>;

class Casts_Scalar<string mnemonic, Type from, Type to> : Casts_Op<mnemonic> {
  let arguments = (ins from:$input);
  let results = (outs to:$result);
  let assemblyFormat = "$input attr-dict";
}

def Casts_ToI1Op : Casts_Scalar<"to_i1", Torch_BoolType, I1>;
def Casts_FromI1Op : Casts_Scalar<"from_i1", I1, Torch_BoolType>;
def Casts_ToI64Op : Casts_Scalar<"to_i64", Torch_IntType, I64>;
def Casts_FromI64Op : Casts_Scalar<"from_i64", I64, Torch_IntType>;
def Casts_ToF64Op : Casts_Scalar<"to_f64", Torch_FloatType, F64>;
def Casts_FromF64Op : Casts_Scalar<"from_f64", F64, Torch_FloatType>;
def Casts_GeneratorToI64Op : Casts_Scalar<"generator_to_i64", Torch_GeneratorType, I64>;
def Casts_I64ToGeneratorOp : Casts_Scalar<"i64_to_generator", I64, Torch_GeneratorType>;

def Casts_NextSeedOp : Casts_Op<"get_next_seed", []> {
  let results = (outs I64:$result);
  let assemblyFormat = "attr-dict `:` `(` `)` `->` qualified(type($result))";
}
