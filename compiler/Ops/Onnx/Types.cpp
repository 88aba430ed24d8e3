#include "compiler/Ops/Onnx/Types.h"

#include <set>

namespace taper::ops::onnx {

DType getAnyDType(int64_t code) {
  using namespace narrow;
  static const std::map<int64_t, DType> dtypes = {{1, DType::Float32},
                                                  {2, DType::UInt8},
                                                  {3, DType::Int8},
                                                  {4, DType::UInt16},
                                                  {5, DType::Int16},
                                                  {6, DType::Int32},
                                                  {7, DType::Int64},
                                                  {9, DType::Bool},
                                                  {10, DType::Float16},
                                                  {11, DType::Float64},
                                                  {12, DType::UInt32},
                                                  {13, DType::UInt64},
                                                  {14, DType::Complex64},
                                                  {15, DType::Complex128},
                                                  {16, DType::BFloat16},
                                                  {17, kFloat8E4M3FN},
                                                  {18, kFloat8E4M3FNUZ},
                                                  {19, kFloat8E5M2},
                                                  {20, kFloat8E5M2FNUZ},
                                                  {21, kUInt4},
                                                  {22, kInt4},
                                                  {23, kFloat4E2M1},
                                                  {24, kFloat8E8M0},
                                                  {25, kUInt2},
                                                  {26, kInt2},
                                                  {27, kFloat6E2M3},
                                                  {28, kFloat6E3M2}};
  auto found = dtypes.find(code);
  if (code == 8)
    unsupported("strings");
  if (found == dtypes.end())
    unsupported("the element type {0}", code);
  return found->second;
}

DType getDType(int64_t code) {
  DType dtype = getAnyDType(code);
  if (isNarrow(dtype))
    unsupported("tensors of {0}", dtype);
  return dtype;
}

NarrowRule getNarrowRule(std::string_view name) {
  using Names = std::set<std::string_view>;
  static const Names passing = {"BitCast",
                                "Cast",
                                "CastLike",
                                "Constant",
                                "DequantizeLinear",
                                "GatherBlockQuantized",
                                "Identity",
                                "If",
                                "Loop",
                                "Optional",
                                "OptionalGetElement",
                                "OptionalHasElement",
                                "QLinearMatMul",
                                "QuantizeLinear",
                                "Scan",
                                "Shape",
                                "Size"};
  static const Names moving = {"Concat",        "ConstantOfShape",
                               "Expand",        "Flatten",
                               "Gather",        "GatherElements",
                               "GatherND",      "Pad",
                               "Reshape",       "Slice",
                               "Split",         "Squeeze",
                               "TensorScatter", "Tile",
                               "Transpose",     "Unsqueeze",
                               "Where"};
  if (name == "IsInf" || name == "IsNaN")
    return NarrowRule::Decode;
  return passing.contains(name)  ? NarrowRule::Pass
         : moving.contains(name) ? NarrowRule::Move
                                 : NarrowRule::Refuse;
}

} // namespace taper::ops::onnx
