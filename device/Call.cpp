#include "device/Call.h"

#include "device/Generator.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/native/Resize.h>

#include <bit>
#include <numeric>

namespace taper::device {

using ops::CallTag;
using runtime::DType;
using Form = Operator::Form;
using Overlap = Operator::Overlap;

/// A Python number that PyTorch has made a tensor of.
static bool isNumber(const at::Tensor &tensor) {
  return tensor.unsafeGetTensorImpl()->is_wrapped_number();
}

//===-- Operands ----------------------------------------------------------===//

void Call::gather(const c10::IValue &value, const Parameter &parameter) {
  if (value.isList())
    for (const c10::IValue &member : value.toListRef())
      gather(member, parameter);
  if (!value.isTensor() || !value.toTensor().defined() ||
      isNumber(value.toTensor()))
    return;
  const at::Tensor &tensor = value.toTensor();
  bool isHere = isOnDevice(tensor);
  TORCH_CHECK(
      isHere || (tensor.is_cpu() && !parameter.isWritten &&
                 (tensor.dim() == 0 || parameter.takesHost)),
      op.name,
      ": Expected all tensors to be on the same device, but found at "
      "least two devices, taper:0 and ",
      tensor.device(), "; `",
      op.handle.schema().arguments()[&parameter - op.parameters.data()].name(),
      "` is on the latter");
  if (!toRuntime(tensor.scalar_type()))
    throw Unsupported(
        c10::str(op.name, ": unsupported: tensors of ", tensor.scalar_type()));
  if (parameter.isOut)
    return;
  if (tensor.is_conj() || tensor.is_neg() || tensor._is_zerotensor())
    tensors.push_back(tensor.clone());
  else
    tensors.push_back(isHere || !tensor.dim() ? tensor
                                              : tensor.to(getDevice()));
}

const at::Tensor *Call::getDestination(size_t result) const {
  return result < op.destinations.size()
             ? &arguments[op.destinations[result]].toTensor()
             : nullptr;
}

void Call::checkDestinations() {
  for (size_t position : op.destinations) {
    const at::Tensor &destination = arguments[position].toTensor();
    if (op.overlap != Overlap::Free)
      at::assert_no_internal_overlap(destination);
    if (op.overlap == Overlap::None)
      // The first operand may be the destination itself, as it is in place.
      for (size_t i = 0; i < tensors.size(); ++i)
        if (i > 0 || !tensors[i].is_same(destination))
          at::assert_no_overlap(destination, tensors[i]);
    if (op.form != Form::Elementwise)
      continue;
    at::IntArrayRef shape = broadcast->result.sizes;
    for (const at::Tensor &operand : tensors) {
      if (op.overlap != Overlap::Free)
        at::assert_no_partial_overlap(destination, operand);
      TORCH_CHECK(!operand.is_same(destination) || operand.sizes() == shape,
                  op.name, ": output with shape ", operand.sizes(),
                  " doesn't match the broadcast shape ", shape);
    }
  }
}

//===-- Words -------------------------------------------------------------===//

static bool isConstant(double number, const Parameter &parameter) {
  switch (parameter.constants) {
  case Parameter::Constants::All:
    return true;
  case Parameter::Constants::Units:
    return std::abs(number) <= 1;
  case Parameter::Constants::Powers:
    return std::isinf(number) ||
           (std::abs(number) <= 4 && std::trunc(2 * number) == 2 * number);
  case Parameter::Constants::Default:
    return number == parameter.defaultNumber;
  }
}

void Call::describeNumber(const at::Scalar &number,
                          const Parameter &parameter) {
  auto addFloat = [&](double value) {
    inputs.push_back(
        {.dtype = DType::Float64, .bits = std::bit_cast<int64_t>(value)});
  };
  if (number.isBoolean()) {
    add(CallTag::Bool);
    words.push_back(number.toBool());
  } else if (number.isComplex()) {
    add(CallTag::ComplexInput);
    addFloat(number.toComplexDouble().real());
    addFloat(number.toComplexDouble().imag());
  } else if (number.type() == at::kUInt64) {
    throw Unsupported(c10::str(op.name, ": unsupported: the integer ",
                               number.toUInt64(), ", which is beyond int64"));
  } else if (isConstant(number.toDouble(), parameter)) {
    add(number.isFloatingPoint() ? CallTag::Float : CallTag::Int);
    words.push_back(number.isFloatingPoint()
                        ? std::bit_cast<int64_t>(number.toDouble())
                        : number.toLong());
  } else if (number.isFloatingPoint()) {
    add(CallTag::FloatInput);
    addFloat(number.toDouble());
  } else {
    add(CallTag::IntInput);
    inputs.push_back({.dtype = DType::Int64, .bits = number.toLong()});
  }
}

static Geometry getGeometry(const at::Tensor &tensor) {
  return {at::DimVector(tensor.sizes()), at::DimVector(tensor.strides())};
}

/// From the outermost axis in. The runtime copies a tensor that is not dense.
static at::DimVector getOrder(const Geometry &geometry) {
  const auto &[sizes, strides] = geometry;
  at::DimVector order(sizes.size()), moving;
  std::iota(order.begin(), order.end(), 0);
  // The other axes stay in place, so that their strides make no new kernels.
  auto matters = [&](int64_t axis) { return sizes[axis] > 1 && strides[axis]; };
  std::ranges::copy_if(order, std::back_inserter(moving), matters);
  std::ranges::sort(moving, {}, [&](int64_t axis) {
    return std::pair(-strides[axis], axis);
  });
  const int64_t *next = moving.begin();
  for (int64_t &axis : order)
    if (matters(axis))
      axis = *next++;
  return order;
}

void Call::describeTensor(const Parameter &parameter) {
  const at::Tensor &tensor = tensors[described];
  Geometry geometry =
      broadcast ? broadcast->merged[described] : getGeometry(tensor);
  ++described;
  add(CallTag::Tensor);
  words.append({int64_t(tensor.scalar_type()), std::ssize(geometry.sizes)});
  // Only a size of 1 broadcasts, and an empty tensor may follow other rules.
  for (int64_t size : geometry.sizes)
    words.push_back(parameter.fixesSizes || (size <= 1 && !isFlat())
                        ? size
                        : ops::kAnySize);
  words.append(getOrder(geometry));
  for (int64_t &stride : geometry.strides)
    stride *= tensor.element_size();
  inputs.push_back(
      {*toRuntime(tensor.scalar_type()), std::move(geometry), &tensor});
}

void Call::describe(const c10::IValue &value, const Parameter &parameter) {
  if (value.isTensor() && value.toTensor().defined()) {
    const at::Tensor &tensor = value.toTensor();
    if (isNumber(tensor))
      return describeNumber(tensor.item(), parameter);
    if (!parameter.isOut)
      return describeTensor(parameter);
    add(CallTag::Destination);
    words.push_back(int64_t(tensor.scalar_type()));
  } else if (value.isScalar()) {
    describeNumber(value.toScalar(), parameter);
  } else if (value.isList()) {
    add(CallTag::List);
    words.push_back(std::ssize(value.toListRef()));
    for (const c10::IValue &member : value.toListRef())
      describe(member, parameter);
  } else if (value.isString()) {
    add(CallTag::String);
    words.push_back(std::ssize(value.toStringRef()));
    words.append(value.toStringRef().begin(), value.toStringRef().end());
  } else {
    if (value.isGenerator()) {
      generator = value.toGenerator();
      TORCH_CHECK(generator->device().type() == kDeviceType, op.name,
                  ": Expected a 'taper' device type for generator but found '",
                  generator->device().type(), "'");
    }
    add(CallTag::None);
  }
}

/// Empty for row-major.
static at::DimVector chooseOrder(Operator::Layout layout,
                                 at::ArrayRef<at::Tensor> operands) {
  using enum Operator::Layout;
  if (layout == RowMajor || operands.empty())
    return {};
  if (layout == First)
    return getOrder(getGeometry(operands.front()));
  auto isImage = [](const at::Tensor &tensor) {
    return tensor.suggest_memory_format() != at::MemoryFormat::Contiguous;
  };
  const at::Tensor *image = std::ranges::find_if(operands, isImage);
  if (image == operands.end() ||
      (layout == AllImages && !std::ranges::all_of(operands, isImage)))
    return {};
  return image->dim() == 4 ? at::DimVector{0, 2, 3, 1}
                           : at::DimVector{0, 2, 3, 4, 1};
}

void Call::describeOptions() {
  int64_t unwanted = 0, bit = 1;
  if (op.mask)
    for (const c10::IValue &isWanted : arguments[*op.mask].toListRef())
      unwanted |= std::exchange(bit, bit * 2) * !isWanted.toBool();
  // The runtime knows how to change only a part of a tensor, as a scatter does.
  const at::Tensor *self = getDestination(0);
  auto sharesMemory = [&](const at::Tensor &x) { return x.is_alias_of(*self); };
  bool updates =
      self && !broadcast && !tensors.empty() && !op.parameters.front().isOut &&
      op.parameters.front().isWritten && self->is_same(tensors.front()) &&
      self->is_non_overlapping_and_dense() &&
      std::ranges::count_if(tensors, sharesMemory) == 1;
  add(CallTag::End);
  words.append({int64_t(c10::get_default_dtype_as_scalartype()), unwanted,
                updates ? 0 : -1});

  // This gives a lazy clone memory of its own.
  if (updates)
    self->mutable_data_ptr();
  at::DimVector order =
      broadcast
          ? at::DimVector()
          : chooseOrder(updates ? Operator::Layout::First : op.layout, tensors);
  words.push_back(std::ssize(order));
  words.append(order);
}

void Call::findKernel() {
  std::optional<driver::EagerKernel> refusal;
  while (
      !(kernel = &op.kernels.find(op.name, words, refusal))->deciding.empty())
    for (size_t position : kernel->deciding) {
      const Input &input = inputs[position];
      at::IntArrayRef pin = input.tensor ? at::IntArrayRef(input.geometry.sizes)
                                         : at::IntArrayRef(input.bits);
      words.append({int64_t(position), std::ssize(pin)});
      words.append(pin.begin(), pin.end());
    }
  if (kernel->isUnsupported)
    throw Unsupported(kernel->error);
  TORCH_CHECK(kernel->program, kernel->error);
}

Call::Call(const Operator &op, at::ArrayRef<c10::IValue> arguments)
    : op(op), arguments(arguments) {
  for (size_t i = 0; i < arguments.size(); ++i)
    gather(arguments[i], op.parameters[i]);
  if (op.form == Form::Elementwise ||
      (op.form == Form::Total && tensors[0].is_non_overlapping_and_dense()))
    broadcast.emplace(tensors, getDestination(0));
  checkDestinations();
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (op.parameters[i].isMember) {
      add(CallTag::List);
      words.push_back(1);
    }
    describe(arguments[i], op.parameters[i]);
  }
  describeOptions();
  findKernel();
}

//===-- Results -----------------------------------------------------------===//

bool Call::canWriteDirectly(const at::Tensor &destination) const {
  return broadcast->fits(destination) && !destination.is_conj() &&
         !destination.is_neg() &&
         std::ranges::all_of(tensors, [&](const at::Tensor &operand) {
           if (!operand.is_alias_of(destination))
             return true;
           at::MemOverlapStatus status =
               at::get_overlap_status(destination, operand);
           return status == at::MemOverlapStatus::No ||
                  (status == at::MemOverlapStatus::Full && kernel->writesLast);
         });
}

runtime::Invocation Call::prepare() {
  const runtime::Signature &signature = getProgram().getSignature();
  for (size_t i = 0; broadcast && i < signature.outputs.size(); ++i) {
    static const Geometry point;
    const auto &[sizes, strides] =
        op.form == Form::Total ? point : broadcast->result;
    at::ScalarType dtype = fromRuntime(signature.outputs[i].dtype);
    const at::Tensor *destination = getDestination(i);
    auto isRead = [&](const at::Tensor &operand) {
      return operand.is_alias_of(*destination);
    };
    // Resizing may move memory that an operand shares.
    if (destination && destination->sizes() != at::IntArrayRef(sizes) &&
        std::ranges::none_of(tensors, isRead) &&
        at::native::resize_output(*destination, sizes))
      destination->unsafeGetTensorImpl()->set_sizes_and_strides(
          at::IntArrayRef(sizes), at::IntArrayRef(strides));
    bool isDirect = destination && destination->scalar_type() == dtype &&
                    canWriteDirectly(*destination);
    const at::Tensor &result = placed.emplace_back(
        isDirect ? *destination : allocate(sizes, strides, dtype));
    places.emplace_back(static_cast<char *>(result.mutable_data_ptr()),
                        result.nbytes());
  }
  for (Input &input : inputs) {
    views.push_back(
        {input.dtype, input.geometry.sizes, input.geometry.strides.data(),
         input.tensor ? const_cast<void *>(input.tensor->const_data_ptr())
                      : &input.bits});
    views.back().gpu = input.tensor ? getGpu(*input.tensor) : nullptr;
  }
  std::optional<uint64_t> seed;
  if (signature.seedPosition)
    seed = drawSeed(generator ? *generator : getDefaultGenerator());
  return {views, places, seed};
}

void Call::store(const at::Tensor &result,
                 const at::Tensor &destination) const {
  if (result.is_same(destination))
    return;
  if (op.fillsAnyShape && result.numel() == destination.numel()) {
    destination.copy_(result.view(destination.sizes()));
    return;
  }
  if (at::native::resize_output(destination, result.sizes()))
    destination.unsafeGetTensorImpl()->set_sizes_and_strides(result.sizes(),
                                                             result.strides());
  if (op.overlap == Overlap::Free &&
      destination.scalar_type() == result.scalar_type() &&
      !destination.is_conj() && !destination.is_neg())
    copyElements(result, destination);
  else
    destination.copy_(result);
}

/// A scalar result lies in the host's memory.
static c10::IValue readNumber(DType dtype, const void *data) {
  if (dtype == DType::Bool)
    return *static_cast<const bool *>(data);
  if (dtype == DType::Int64)
    return *static_cast<const int64_t *>(data);
  return *static_cast<const double *>(data);
}

Call::Results Call::finish(std::vector<runtime::Result> computed) {
  size_t next = 0;
  auto take = [&]() -> c10::IValue {
    size_t i = next++;
    const runtime::TensorSpec &spec = getProgram().getSignature().outputs[i];
    if (broadcast)
      return std::move(placed[i]);
    if (spec.updates)
      return *getDestination(0);
    if (spec.isScalar)
      return readNumber(spec.dtype, computed[i].data.get());
    return adopt(std::move(computed[i]), spec);
  };
  Results results;
  for (int64_t length : kernel->lengths) {
    const at::Tensor *destination = getDestination(results.size());
    if (length == ops::kNoResult) {
      results.emplace_back(destination ? *destination : at::Tensor());
    } else if (destination) {
      store(take().toTensor(), *destination);
      results.emplace_back(*destination);
    } else if (length == ops::kOneResult || op.isForeach) {
      results.push_back(take());
    } else {
      c10::List<at::Tensor> members;
      while (std::cmp_less(members.size(), length))
        members.push_back(take().toTensor());
      results.emplace_back(std::move(members));
    }
  }
  return results;
}

Call::Results Call::run() {
  runtime::Expected<std::vector<runtime::Result>> computed =
      getHardware().run(getProgram(), prepare());
  check(computed);
  return finish(std::move(*computed));
}

void runCall(const Operator &op, c10::Stack &stack) {
  size_t count = op.parameters.size();
  Call::Results results = Call(op, torch::jit::last(stack, count)).run();
  torch::jit::drop(stack, count);
  if (!op.handle.schema().returns().empty())
    std::ranges::move(results, std::back_inserter(stack));
}

} // namespace taper::device
