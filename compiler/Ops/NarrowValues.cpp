#include "compiler/Ops/NarrowValues.h"

#include "compiler/Ops/TorchValues.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace taper::ops {

static std::optional<DType> findNarrowElement(Type element) {
  for (DType dtype = narrow::kFloat8E4M3FN; isNarrow(dtype);
       dtype = DType(llvm::to_underlying(dtype) + 1))
    if (Emitter::get().getType(dtype) == element)
      return dtype;
  return std::nullopt;
}

std::optional<DType> findNarrowDType(Type type) {
  auto tensor = dyn_cast<torch::BaseTensorType>(type);
  return tensor ? findNarrowElement(tensor.getDtype()) : std::nullopt;
}

Type getCodesType(Type type) {
  if (!findNarrowDType(type))
    return type;
  auto tensor = cast<torch::BaseTensorType>(type);
  return torch::ValueTensorType::get(type.getContext(), tensor.getRanked(),
                                     tensor.getSizes(),
                                     Emitter::get().getType(DType::UInt8));
}

Tensor readAnyElements(ElementsAttr value) {
  std::optional<DType> dtype = findNarrowElement(value.getElementType());
  if (!dtype)
    return readElements(value, value.getElementType());
  Type byte = Emitter::get().getType(DType::UInt8);
  ShapedType type = value.getShapedType().clone(byte);
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value)) {
    const AsmResourceBlob *blob = resource.getRawHandle().getBlob();
    if (blob && std::ssize(blob->getData()) != type.getNumElements())
      unsupported("{0} elements of {1} in {2} bytes; each needs its own",
                  type.getNumElements(), *dtype, blob->getData().size());
    value = DenseResourceElementsAttr::get(type, resource.getRawHandle());
  } else if (auto dense = dyn_cast<DenseElementsAttr>(value)) {
    value = DenseElementsAttr::getFromRawBuffer(type, dense.getRawData());
  }
  return fromCodes(readElements(value, byte), *dtype);
}

} // namespace taper::ops
