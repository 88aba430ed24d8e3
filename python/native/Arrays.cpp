#include "python/native/Arrays.h"

#include "python/native/DlPack.h"
#include "runtime/Device.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace taper::python {

namespace nb = nanobind;
using dlpack::TypeCode;
using runtime::DType;

void raiseError(const runtime::Error &error) {
  // Paths and names from files need not be UTF-8.
  nb::object text = nb::steal(PyUnicode_DecodeUTF8(
      error.message.data(), error.message.size(), "backslashreplace"));
  nb::object type = nb::module_::import_("taper.errors").attr("Error");
  PyErr_SetObject(type.ptr(), text.ptr());
  throw nb::python_error();
}

static TypeCode getTypeCode(DType dtype) {
  switch (dtype) {
  case DType::Bool:
    return TypeCode::Bool;
  case DType::Int8:
  case DType::Int16:
  case DType::Int32:
  case DType::Int64:
    return TypeCode::Int;
  case DType::UInt8:
  case DType::UInt16:
  case DType::UInt32:
  case DType::UInt64:
    return TypeCode::UInt;
  case DType::BFloat16:
    return TypeCode::BFloat;
  case DType::Complex32:
  case DType::Complex64:
  case DType::Complex128:
    return TypeCode::Complex;
  case DType::Float16:
  case DType::Float32:
  case DType::Float64:
    return TypeCode::Float;
  default:
    // The bytes of a narrow dtype.
    return TypeCode::UInt;
  }
}

/// NumPy has these only through ml_dtypes, and no buffer format names them.
static bool isFromMlDtypes(DType dtype) {
  return dtype == DType::BFloat16 || isNarrow(dtype);
}

static bool isDType(DType dtype, TypeCode code, int64_t bits) {
  return !isNarrow(dtype) && getTypeCode(dtype) == code &&
         8 * getElementBytes(dtype) == bits;
}

/// "float32[2, 3]" for anything like an array, and otherwise the type's name.
static std::string describe(nb::handle object) {
  if (object.is_none())
    return "None";
  try {
    std::string dtype = nb::str(nb::object(object.attr("dtype"))).c_str();
    std::string_view prefix = "torch.";
    if (dtype.starts_with(prefix))
      dtype.erase(0, prefix.size());
    nb::object shape = object.attr("shape");
    return dtype + nb::repr(nb::list(nb::handle(shape))).c_str();
  } catch (const nb::python_error &) {
    return std::string("a value of type ") + Py_TYPE(object.ptr())->tp_name;
  }
}

namespace {

/// Its references are never released, since the interpreter may end first.
struct Torch {
  /// Null until the application has imported PyTorch.
  static const Torch *find() {
    static Torch torch;
    if (torch.api)
      return &torch;
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
    if (!module || !nb::hasattr(module, "nn"))
      return nullptr;

    nb::object tensor = nb::getattr(module, "Tensor");
    nb::object capsule =
        nb::getattr(tensor, "__dlpack_c_exchange_api__", nb::none());
    if (capsule.is_none())
      return nullptr;
    const auto *api = static_cast<const dlpack::ExchangeApi *>(
        nb::borrow<nb::capsule>(capsule).data());
    while (api && api->version.major != 1)
      api = api->older;
    torch.parameter =
        nb::getattr(nb::getattr(module, "nn"), "Parameter").release();
    torch.tensor = tensor.release();
    torch.api = api;
    return api ? &torch : nullptr;
  }

  nb::handle tensor, parameter;
  const dlpack::ExchangeApi *api = nullptr;
};

} // namespace

Arguments::Arguments(const runtime::Signature &signature, nb::handle sequence)
    : signature(signature), objects(sequence) {
  size_t count = objects.size();
  if (runtime::Status status = signature.checkArgumentCount(count);
      status.failed())
    raiseError(status.error());

  // The views point into it, so it must never grow.
  size_t axes = 0;
  for (const runtime::TensorSpec &spec : signature.inputs)
    axes += spec.sizes.size();
  geometry.reserve(2 * axes);
  views.reserve(count);

  for (size_t i = 0; i < count; ++i) {
    nb::handle object = PyTuple_GET_ITEM(objects.ptr(), i);
    if (!addNumber(i, object) && !addTensor(i, object) && !addArray(i, object))
      refuse(i, describe(object));
  }
}

void Arguments::refuse(size_t index, std::string_view got) const {
  raiseError(signature.refuseArgument(index, got));
}

void Arguments::add(runtime::TensorView view, int64_t strideUnit) {
  size_t index = views.size(), rank = view.sizes.size();
  if (rank != signature.inputs[index].sizes.size())
    refuse(index, runtime::describeTensor(getName(view.dtype), view.sizes));
  const int64_t *start = geometry.data() + geometry.size();
  for (int64_t size : view.sizes)
    geometry.push_back(size);
  for (size_t axis = 0; axis < rank; ++axis)
    geometry.push_back(view.strides[axis] * strideUnit);
  view.sizes = {start, rank};
  view.strides = start + rank;
  views.push_back(view);
}

bool Arguments::addNumber(size_t index, nb::handle object) {
  const runtime::TensorSpec &spec = signature.inputs[index];
  if (!spec.isScalar)
    return false;
  PyObject *number = object.ptr();
  int64_t bits;
  if (spec.dtype == DType::Bool && PyBool_Check(number))
    bits = number == Py_True;
  else if (spec.dtype == DType::Int64 && PyLong_Check(number))
    bits = PyLong_AsLongLong(number);
  else if (spec.dtype == DType::Float64 &&
           (PyFloat_Check(number) || PyLong_Check(number)))
    bits = std::bit_cast<int64_t>(PyFloat_AsDouble(number));
  else
    return false;
  if (PyErr_Occurred()) {
    PyErr_Clear();
    refuse(index, "a number that does not fit in 64 bits");
  }
  numbers.resize(signature.inputs.size());
  numbers[index] = bits;
  add({spec.dtype, {}, nullptr, &numbers[index]}, 1);
  return true;
}

/// `z.conj().imag` is a view that negates what it reads, and DLPack cannot say
/// so. Asking PyTorch is slow, so first rule out views whose elements adjoin.
static bool isNegated(nb::handle object, const dlpack::Tensor &tensor) {
  if (tensor.code == TypeCode::Complex)
    return nb::cast<bool>(object.attr("is_neg")());
  if (tensor.code != TypeCode::Float && tensor.code != TypeCode::BFloat)
    return false;
  for (int axis = tensor.rank; axis-- > 0;)
    if (tensor.strides[axis] == 1 && tensor.sizes[axis] != 1)
      return false;
  return nb::cast<bool>(object.attr("is_neg")());
}

runtime::Gpu *Arguments::findGpu(int32_t deviceType, int32_t deviceId) {
  if (deviceType == dlpack::kCpu)
    return nullptr;
  Library library =
      deviceType == dlpack::kCuda ? Library::Cuda : Library::TaperDevice;
  // Their work goes to different streams.
  if (std::exchange(home, library) ==
      (library == Library::Cuda ? Library::TaperDevice : Library::Cuda))
    raiseError({"one call cannot take tensors of both 'cuda' and 'taper'"});
  if (library == Library::TaperDevice)
    return runtime::getEagerDevice()->getGpu();
  runtime::Expected<runtime::Gpu *> gpu =
      runtime::Gpu::open("cuda:" + std::to_string(deviceId));
  if (gpu.failed())
    raiseError(gpu.error());
  if (Torch::find()->api->getStream(deviceType, deviceId, &stream) != 0)
    throw nb::python_error();
  return *gpu;
}

bool Arguments::addTensor(size_t index, nb::handle object) {
  const Torch *torch = Torch::find();
  if (!torch)
    return false;
  nb::handle type = object.type();
  if (!type.is(torch->tensor) && !type.is(torch->parameter)) {
    if (!PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject *>(
                                              torch->tensor.ptr())))
      return false;
    // Such a class gives its tensors their meaning, and often has no memory.
    if (!nb::getattr(type, "__torch_dispatch__")
             .is(nb::getattr(torch->tensor, "__torch_dispatch__")))
      refuse(index, std::string("a tensor of the subclass ") +
                        Py_TYPE(object.ptr())->tp_name);
  }

  dlpack::Tensor tensor;
  if (torch->api->view(object.ptr(), &tensor) != 0 ||
      (tensor.deviceType != dlpack::kCpu &&
       tensor.deviceType != dlpack::kCuda &&
       (tensor.deviceType != dlpack::kExtension ||
        !runtime::getEagerDevice()))) {
    PyErr_Clear();
    refuse(index, describe(object) + " without plain CPU memory: layout " +
                      nb::str(nb::object(object.attr("layout"))).c_str() +
                      ", device " +
                      nb::str(nb::object(object.attr("device"))).c_str());
  }
  DType dtype = signature.inputs[index].dtype;
  if (tensor.lanes != 1 || !isDType(dtype, tensor.code, tensor.bits))
    refuse(index, describe(object));
  if (isNegated(object, tensor))
    refuse(index, "a lazily negated view; call resolve_neg() on it");
  add({dtype,
       {tensor.sizes, size_t(tensor.rank)},
       tensor.strides,
       static_cast<char *>(tensor.data) + tensor.byteOffset},
      tensor.bits / 8);
  views.back().isConjugate = tensor.code == TypeCode::Complex &&
                             nb::cast<bool>(object.attr("is_conj")());
  hasTensor = true;
  views.back().gpu = findGpu(tensor.deviceType, tensor.deviceId);
  return true;
}

/// Reads a format of Python's `struct` module.
static std::optional<TypeCode> parseFormat(std::string_view format) {
  if (format.size() > 1 && std::strchr("@=<", format.front()))
    format.remove_prefix(1);
  if (format == "Zf" || format == "Zd")
    return TypeCode::Complex;
  if (format.size() == 1)
    for (auto [letters, code] :
         {std::pair("efd", TypeCode::Float), std::pair("bhilq", TypeCode::Int),
          std::pair("BHILQ", TypeCode::UInt), std::pair("?", TypeCode::Bool)})
      if (std::strchr(letters, format.front()))
        return code;
  return std::nullopt;
}

void Arguments::BufferReleaser::operator()(Py_buffer *buffer) const {
  PyBuffer_Release(buffer);
  delete buffer;
}

bool Arguments::addArray(size_t index, nb::handle object) {
  const runtime::TensorSpec &spec = signature.inputs[index];
  bool isNamed =
      isFromMlDtypes(spec.dtype) &&
      describe(object).starts_with(std::string(getName(spec.dtype)) + "[");
  Py_buffer &buffer = *buffers.emplace_back(new Py_buffer{});
  if (PyObject_GetBuffer(object.ptr(), &buffer,
                         isNamed ? PyBUF_STRIDES : PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return false;
  }
  std::optional<TypeCode> code =
      isNamed ? std::nullopt : parseFormat(buffer.format);
  bool fits = isNamed ? buffer.itemsize == getElementBytes(spec.dtype)
                      : code && isDType(spec.dtype, *code, 8 * buffer.itemsize);
  if (!fits || (buffer.ndim && !buffer.strides))
    return false;
  add({spec.dtype,
       {buffer.shape, size_t(buffer.ndim)},
       buffer.strides,
       buffer.buf,
       !buffer.readonly},
      1);
  hasArray |= !spec.isScalar;
  return true;
}

Library Arguments::getLibrary(std::optional<bool> wantsTensors) const {
  if (wantsTensors ? !*wantsTensors
                   : !hasTensor && (hasArray || !Torch::find()))
    return Library::NumPy;
  return home;
}

static nb::object wrapNumber(DType dtype, const void *data) {
  if (dtype == DType::Bool)
    return nb::bool_(*static_cast<const uint8_t *>(data) != 0);
  if (dtype == DType::Int64)
    return nb::int_(*static_cast<const int64_t *>(data));
  return nb::float_(*static_cast<const double *>(data));
}

static nb::object wrapTensor(DType dtype, runtime::Result result,
                             std::vector<int64_t> strides, Library library) {
  const Torch *torch = Torch::find();
  if (!torch)
    raiseError(
        {"returning tensors needs PyTorch 2.14 or later to be imported"});
  if (isNarrow(dtype))
    raiseError(
        {std::string("a result holds ") + getName(dtype) +
         ", which is returned only as a NumPy array; pass NumPy arrays"});

  runtime::Gpu *gpu = result.data.get_deleter().gpu;
  if (library == Library::TaperDevice && !gpu)
    runtime::getEagerDevice()->getUsage().add(result.data);
  int32_t deviceType = library == Library::Cuda          ? dlpack::kCuda
                       : library == Library::TaperDevice ? dlpack::kExtension
                                                         : dlpack::kCpu;
  struct Owner {
    runtime::Result result;
    std::vector<int64_t> strides;
    dlpack::ManagedTensor managed;
  };
  auto *owner = new Owner{std::move(result), std::move(strides), {}};
  owner->managed = {{1, 0},
                    owner,
                    [](dlpack::ManagedTensor *self) {
                      delete static_cast<Owner *>(self->context);
                    },
                    0,
                    {owner->result.data.get(), deviceType,
                     library == Library::Cuda ? gpu->number : 0,
                     int32_t(owner->strides.size()), getTypeCode(dtype),
                     uint8_t(8 * getElementBytes(dtype)), 1,
                     owner->result.sizes.data(), owner->strides.data(), 0}};
  void *object;
  if (torch->api->importManaged(&owner->managed, &object) != 0)
    throw nb::python_error();
  return nb::steal(static_cast<PyObject *>(object));
}

static nb::object wrapArray(DType dtype, runtime::Result result,
                            const std::vector<int64_t> &strides) {
  if (dtype == DType::Complex32)
    raiseError({"a result holds complex32, which NumPy does not have"});
  nb::dlpack::dtype type = {
      uint8_t(isFromMlDtypes(dtype) ? TypeCode::UInt : getTypeCode(dtype)),
      uint8_t(8 * getElementBytes(dtype)), 1};
  std::vector<size_t> sizes(result.sizes.begin(), result.sizes.end());
  void *data = result.data.release();
  nb::capsule owner(
      data, [](void *pointer) noexcept { runtime::BufferDeleter()(pointer); });
  nb::object array = nb::ndarray<nb::numpy>(data, sizes.size(), sizes.data(),
                                            owner, strides.data(), type)
                         .cast();
  if (!isFromMlDtypes(dtype))
    return array;
  return array.attr("view")(
      nb::module_::import_("ml_dtypes").attr(getName(dtype)));
}

nb::object wrapResult(const runtime::TensorSpec &spec, runtime::Result result,
                      Library library) {
  if (spec.isScalar)
    return wrapNumber(spec.dtype, result.data.get());
  std::vector<int64_t> strides =
      runtime::getDenseStrides(result.sizes, spec.order, 1);
  if (library != Library::NumPy)
    return wrapTensor(spec.dtype, std::move(result), std::move(strides),
                      library);
  return wrapArray(spec.dtype, std::move(result), strides);
}

} // namespace taper::python
