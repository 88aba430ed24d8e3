set(families)
foreach(folder Aten Onnx)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/Families.def)
  file(STRINGS ${folder}/Families.def lines REGEX "^FAMILY")
  list(TRANSFORM lines REPLACE "FAMILY\\((.*)\\)" "${folder}/\\1.cpp")
  list(APPEND families ${lines})
endforeach()

taper_library(TaperOps EXCEPTIONS
  SOURCES
    ArgumentSizes.cpp
    Aten/Matrices.cpp
    Aten/Ties.cpp
    Builder.cpp
    Calls.cpp
    CallWriter.cpp
    Control.cpp
    Deciding.cpp
    Decompose.cpp
    Dft.cpp
    Draws.cpp
    DType.cpp
    Elements.cpp
    Emitter.cpp
    FunctionLowering.cpp
    Functions.cpp
    MissingOperators.cpp
    Modifiers.cpp
    Narrow.cpp
    NarrowValues.cpp
    Onnx/Operators.cpp
    Onnx/Rounds.cpp
    Onnx/Table.cpp
    Onnx/Types.cpp
    Operand.cpp
    OpTable.cpp
    PairFunctions.cpp
    Pairs.cpp
    Primitives.cpp
    Recognise.cpp
    Raise/CallMarks.cpp
    Raise/OnnxToTorch.cpp
    Raise/Portable.cpp
    Raise/Raiser.cpp
    Raise/Tensors.cpp
    Refine.cpp
    Scalar.cpp
    Seeds.cpp
    SingleCall.cpp
    Tensor.cpp
    TorchControl.cpp
    TorchToCore.cpp
    TorchValues.cpp
    Variants.cpp
    ${families}
  LINK TaperCore TaperTorch
)
