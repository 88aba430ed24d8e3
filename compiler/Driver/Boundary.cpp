#include "compiler/Driver/Boundary.h"

#include "compiler/Core/Calls.h"
#include "compiler/Core/ComplexMark.h"
#include "compiler/Core/Core.h"
#include "compiler/Core/Exported.h"
#include "compiler/Core/NarrowMark.h"
#include "compiler/Core/Seed.h"
#include "compiler/Export/Linalg/Passes.h"
#include "runtime/Strided.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace taper::driver {

using namespace mlir;
using runtime::DType;

static std::optional<DType> getDType(Type type, bool isUnsigned) {
  isUnsigned |= type.isUnsignedInteger();
  if (type.isInteger(1))
    return DType::Bool;
  if (type.isInteger(8))
    return isUnsigned ? DType::UInt8 : DType::Int8;
  if (type.isInteger(16))
    return isUnsigned ? DType::UInt16 : DType::Int16;
  if (type.isInteger(32))
    return isUnsigned ? DType::UInt32 : DType::Int32;
  if (type.isInteger(64) || type.isIndex())
    return isUnsigned ? DType::UInt64 : DType::Int64;
  if (type.isF16())
    return DType::Float16;
  if (type.isBF16())
    return DType::BFloat16;
  if (type.isF32())
    return DType::Float32;
  if (type.isF64())
    return DType::Float64;
  return std::nullopt;
}

/// Makes the last axis part of the dtype. False if it cannot hold the parts.
static bool joinParts(runtime::TensorSpec &spec) {
  auto last = static_cast<int64_t>(spec.sizes.size()) - 1;
  if (last < 0 || spec.sizes.back() != 2 || spec.order.empty() ||
      spec.order.back() != last)
    return false;
  spec.sizes.pop_back();
  spec.order.pop_back();
  for (auto [part, pair] : {std::pair(DType::Float16, DType::Complex32),
                            std::pair(DType::Float32, DType::Complex64),
                            std::pair(DType::Float64, DType::Complex128)})
    if (spec.dtype == part) {
      spec.dtype = pair;
      return true;
    }
  return false;
}

/// Makes the bytes stand for the narrow dtype `name`. False if they cannot.
static bool narrow(runtime::TensorSpec &spec, Attribute name) {
  auto text = dyn_cast<StringAttr>(name);
  if (!text || spec.dtype != DType::UInt8)
    return false;
  for (int code = 0; code < runtime::kNumDTypes; ++code)
    if (text == getName(DType(code)))
      spec.dtype = DType(code);
  return isNarrow(spec.dtype);
}

static FailureOr<runtime::TensorSpec> readSpec(Type type, DictionaryAttr attrs,
                                               Location loc) {
  if (!attrs)
    attrs = DictionaryAttr::get(type.getContext());
  auto tensor = dyn_cast<RankedTensorType>(type);
  std::optional<DType> dtype = getDType(tensor ? tensor.getElementType() : type,
                                        attrs.contains(core::kUnsignedAttr));
  if (!dtype)
    return emitError(loc) << "unsupported argument or result type " << type;

  runtime::TensorSpec spec;
  spec.dtype = *dtype;
  spec.isScalar = !tensor;
  if (tensor) {
    for (auto [axis, size] : llvm::enumerate(tensor.getShape())) {
      spec.sizes.push_back(ShapedType::isDynamic(size) ? runtime::kDynamicSize
                                                       : size);
      spec.order.push_back(axis);
    }
  }
  if (auto name = attrs.getAs<StringAttr>(core::kNameAttr))
    spec.name = name.str();
  if (auto order = attrs.getAs<DenseI64ArrayAttr>(core::kOrderAttr))
    spec.order = order.asArrayRef();
  if (auto updates = attrs.getAs<IntegerAttr>(core::kUpdatesAttr))
    spec.updates = updates.getValue().getLimitedValue();
  spec.needsOrder = attrs.contains(kNeedsOrderAttr);
  if (attrs.contains(core::kComplexAttr) && !joinParts(spec))
    return emitError(loc) << type << " cannot be " << core::kComplexAttr
                          << "; that takes f16, f32 or f64, and a last axis "
                             "of 2 that is innermost";
  if (Attribute name = attrs.get(core::kNarrowAttr);
      name && !narrow(spec, name))
    return emitError(loc) << type << " cannot have " << core::kNarrowAttr
                          << " = " << name
                          << "; that takes unsigned bytes, and a name such as "
                             "float8_e5m2 or int4";
  return spec;
}

FailureOr<runtime::Signature> readSignature(ModuleOp module) {
  SmallVector<FunctionOpInterface> functions;
  for (auto function : module.getOps<FunctionOpInterface>())
    if (function.isPublic())
      functions.push_back(function);
  if (functions.size() != 1)
    return emitError(module.getLoc())
           << "a program is one public function, but the module has "
           << functions.size();
  FunctionOpInterface function = functions.front();
  Location loc = function.getLoc();

  runtime::Signature signature;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
    auto spec = readSpec(type, function.getArgAttrDict(index), loc);
    if (failed(spec))
      return failure();
    if (!function.getArgAttr(index, core::kRandomAttr)) {
      signature.inputs.push_back(std::move(*spec));
      continue;
    }
    if (signature.seedPosition || spec->dtype != DType::Int32 ||
        spec->sizes != std::vector<int64_t>{2})
      return emitError(loc)
             << "only one argument, of two 32-bit integers, may have "
             << core::kRandomAttr;
    signature.seedPosition = index;
  }
  for (auto [index, type] : llvm::enumerate(function.getResultTypes())) {
    auto spec = readSpec(type, function.getResultAttrDict(index), loc);
    if (failed(spec))
      return failure();
    if (signature.seedPosition && spec->updates >= signature.seedPosition)
      return emitError(loc)
             << "the seed must follow the arguments that are updated";
    signature.outputs.push_back(std::move(*spec));
  }
  if (runtime::Status status = signature.verify(); status.failed())
    return emitError(loc) << status.error().message;
  return signature;
}

LogicalResult refuseOperatorCalls(ModuleOp module) {
  DenseSet<StringAttr> reported;
  module.walk([&](Operation *op) {
    StringAttr name;
    if (std::optional<core::OperatorCall> call = core::getOperatorCall(op))
      name = call->name;
    else if (op->getName().getStringRef() == "tosa.custom")
      name = op->getAttrOfType<StringAttr>("operator_name");
    if (name && reported.insert(name).second)
      emitError(op->getLoc())
          << "unsupported call to " << name.getValue()
          << ": the module only declares this operator, which is kept or "
             "custom, so Taper cannot run it";
  });
  return success(reported.empty());
}

LogicalResult WeightData::append(ElementsAttr weight, Location loc,
                                 bool needsAlignment) {
  ShapedType type = weight.getShapedType();
  std::optional<DType> dtype = getDType(type.getElementType(), false);
  if (!dtype)
    return emitError(loc) << "unsupported weight type " << type;

  ArrayRef<char> bytes;
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(weight)) {
    const AsmResourceBlob *blob = resource.getRawHandle().getBlob();
    if (!blob)
      return emitError(loc)
             << "the weight '" << resource.getRawHandle().getKey()
             << "' has no values";
    bytes = blob->getData();
  } else if (auto dense = dyn_cast<DenseElementsAttr>(weight)) {
    bytes = dense.getRawData();
    // MLIR packs bools into bits.
    if (*dtype == DType::Bool)
      bytes = copies.emplace_back(dense.value_begin<bool>(),
                                  dense.value_end<bool>());
  } else {
    return emitError(loc) << "unsupported encoding of a weight of type "
                          << type;
  }

  ArrayRef<int64_t> shape = type.getShape();
  if (runtime::getDenseBytes(*dtype, {shape.data(), shape.size()}) !=
      int64_t(bytes.size()))
    return emitError(loc) << "a weight of type " << type << " cannot have "
                          << bytes.size() << " bytes";
  // A blob in text or bytecode may state any alignment.
  if (needsAlignment &&
      !isAddrAligned(llvm::Align(getElementBytes(*dtype)), bytes.data()))
    bytes = copies.emplace_back(bytes.begin(), bytes.end());
  weights.emplace_back(bytes.data(), bytes.size());
  return success();
}

} // namespace taper::driver
