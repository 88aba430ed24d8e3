// ONNX's element types.
#include "compiler/Ops/Onnx/Node.h"

namespace taper::ops::onnx {

DType getDType(int64_t code) {
  static const std::map<int64_t, DType> dtypes = {
      {1, DType::Float32},    {2, DType::UInt8},       {3, DType::Int8},
      {4, DType::UInt16},     {5, DType::Int16},       {6, DType::Int32},
      {7, DType::Int64},      {9, DType::Bool},        {10, DType::Float16},
      {11, DType::Float64},   {12, DType::UInt32},     {13, DType::UInt64},
      {14, DType::Complex64}, {15, DType::Complex128}, {16, DType::BFloat16}};
  auto found = dtypes.find(code);
  if (found == dtypes.end())
    unsupported("the element type {0}", code);
  return found->second;
}

} // namespace taper::ops::onnx
