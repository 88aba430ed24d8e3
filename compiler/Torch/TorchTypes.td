// The torch dialect and its types, which Types.cpp parses and prints.
#ifndef TAPER_TORCH_TYPES
#define TAPER_TORCH_TYPES

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Torch_Dialect : Dialect {
  let name = "torch";
  let cppNamespace = "::taper::torch";
  let summary = "PyTorch programs, in the text format of torch-mlir";
  let description = [{
    Structural ops are defined in TorchOps.td. Every operator of the schema
    table is an `AtenOp`.
  }];
  let hasConstantMaterializer = 1;
  let hasCanonicalizer = 1;
  let extraClassDeclaration = [{
    ::mlir::Type parseType(::mlir::DialectAsmParser &parser) const override;
    void printType(::mlir::Type type,
                   ::mlir::DialectAsmPrinter &printer) const override;

  private:
    void registerTypes();
    void registerAtenOps();
    void registerRefusedOps();

  public:
  }];
}

class Torch_Type<string name, string text, string base = "::mlir::Type">
    : TypeDef<Torch_Dialect, name, [], base> {
  let typeName = "torch." # text;
  let summary = "!torch." # text;
}

class Torch_TensorType<string name, string text>
    : Torch_Type<name, text, "::taper::torch::BaseTensorType"> {
  let parameters = (ins "bool":$ranked, ArrayRefParameter<"int64_t">:$sizes,
                        "::mlir::Type":$dtype);
  let builders = [
    TypeBuilderWithInferredContext<(ins "::llvm::ArrayRef<int64_t>":$sizes,
                                        "::mlir::Type":$dtype), [{
      return $_get(dtype.getContext(), true, sizes, dtype);
    }]>
  ];
}

def Torch_ValueTensorType : Torch_TensorType<"ValueTensor", "vtensor">;
def Torch_MutableTensorType : Torch_TensorType<"MutableTensor", "tensor">;

def Torch_IntType : Torch_Type<"Int", "int">;
def Torch_FloatType : Torch_Type<"Float", "float">;
def Torch_BoolType : Torch_Type<"Bool", "bool">;
def Torch_StringType : Torch_Type<"String", "str">;
def Torch_NoneType : Torch_Type<"None", "none">;
def Torch_NumberType : Torch_Type<"Number", "number">;
def Torch_AnyType : Torch_Type<"Any", "any">;
def Torch_DeviceType : Torch_Type<"Device", "Device">;
def Torch_GeneratorType : Torch_Type<"Generator", "Generator">;
def Torch_LinearParamsType : Torch_Type<"LinearParams", "LinearParams">;
def Torch_QInt8Type : Torch_Type<"QInt8", "qint8">;
def Torch_QUInt8Type : Torch_Type<"QUInt8", "quint8">;
def Torch_QInt16Type : Torch_Type<"QInt16", "qint16">;
def Torch_QInt32Type : Torch_Type<"QInt32", "qint32">;

class Torch_WrapperType<string name, string text> : Torch_Type<name, text> {
  let parameters = (ins "::mlir::Type":$elementType);
  let builders = [
    TypeBuilderWithInferredContext<(ins "::mlir::Type":$elementType), [{
      return $_get(elementType.getContext(), elementType);
    }]>
  ];
}

def Torch_ListType : Torch_WrapperType<"List", "list">;
def Torch_OptionalType : Torch_WrapperType<"Optional", "optional">;

class Torch_GroupType<string name, string text> : Torch_Type<name, text> {
  let parameters = (ins ArrayRefParameter<"::mlir::Type">:$members);
}

def Torch_TupleType : Torch_GroupType<"Tuple", "tuple">;
def Torch_UnionType : Torch_GroupType<"Union", "union">;

def Torch_DictType : Torch_Type<"Dict", "dict"> {
  let parameters = (ins "::mlir::Type":$keyType, "::mlir::Type":$valueType);
}

def Torch_NnModuleType : Torch_Type<"NnModule", "nn.Module"> {
  let parameters = (ins StringRefParameter<>:$className);
}

def Torch_Tensor : Type<CPred<"::llvm::isa<::taper::torch::BaseTensorType>($_self)">,
                        "a torch tensor", "::taper::torch::BaseTensorType">;
def Torch_Value : Type<CPred<"::taper::torch::isTorchType($_self)">, "a torch type">;

#endif
