#include "compiler/Codegen/Host/Host.h"

#include "compiler/Codegen/Common/MemoryPlan.h"
#include "compiler/Core/Core.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace taper::codegen {

/// The number of each buffer that is filled at load and read by calls.
using Constants = llvm::MapVector<size_t, int64_t>;

/// More bytes than any machine has, and still exact as a double.
static constexpr double kTooLarge = 0x1p52;

namespace {

class HostFunction : CodeBuilder {
public:
  HostFunction(Plan &plan, int64_t number, Stage stage,
               const Constants &constants, Releases &releases);

private:
  Value resolve(const Size &symbol) override;
  Value inputField(int64_t input, int64_t field);
  Value findScalar(int64_t input);
  void emitScalars();
  void emitScalar(Operation &op);
  Value bytesOf(const Buffer &buffer);
  void allocateArena(ArrayRef<const Launch *> launches);
  void allocateResults();
  Value allocateResult(int64_t number, const Shape &shape, Type element);
  Value allocateScalar(int64_t number, Type type);
  Value addressOf(size_t buffer);
  void storeArguments(const Launch &launch, const Pointer &arguments,
                      const Size &round);
  Value launchOnCpu(const Launch &launch, const Pointer &arguments);
  Value launchOnGpu(const Launch &launch, const Pointer &arguments);
  void emitLaunch(const Launch &launch, const Pointer &arguments);
  void releaseWeights(const Launch &launch, Releases &releases);

  Plan &plan;
  const Segment &segment;
  const Schedule &schedule;
  Stage stage;
  const Constants &constants;
  IRMapping scalars;
  DenseMap<size_t, Value> addresses;
};

} // namespace

/// `field` counts the pointers of a `TaperInput`.
Value HostFunction::inputField(int64_t input, int64_t field) {
  Port port = segment.inputs[input];
  return load({parameter(port.kind == Port::Kind::Cell ? 3 : 1), pointerType()},
              2 * port.number + field);
}

Value HostFunction::resolve(const Size &symbol) {
  const SizeAnalysis::Source &source = schedule.sizes.sourceOf(symbol);
  if (!source.axis)
    return toWord(scalars.lookup(source.value));
  Value sizes = inputField(cast<BlockArgument>(source.value).getArgNumber(), 1);
  return load({sizes, b.getI64Type()}, *source.axis);
}

void HostFunction::emitScalar(Operation &op) {
  if (auto dim = dyn_cast<core::DimOp>(op)) {
    scalars.map(dim.getResult(),
                arith::IndexCastOp::create(b, b.getIndexType(),
                                           index(schedule.sizes.sizeOf(dim)))
                    .getResult());
    return;
  }
  if (auto check = dyn_cast<core::AssertOp>(op)) {
    int64_t message = plan.addMessage(check.getLoc(), check.getMessage(),
                                      check.getValues().getTypes());
    Value fails = arith::XOrIOp::create(b, scalars.lookup(check.getCondition()),
                                        arith::ConstantIntOp::create(b, 1, 1));
    returnIf(fails, [&] {
      Values words;
      for (Value value : check.getValues())
        words.push_back(toWord(scalars.lookup(value)));
      emitFailure(*this, index(message), words);
    });
    return;
  }
  if (isa<core::CoreDialect>(op.getDialect()))
    return;

  Operation *copy = b.clone(op, scalars);
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
          arith::FloorDivSIOp, arith::CeilDivSIOp, arith::CeilDivUIOp>(op)) {
    // The assert that rejects a zero divisor may come later, and must be
    // reached.
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(copy);
    Value divisor = copy->getOperand(1);
    Type type = divisor.getType();
    auto constant = [&](int64_t value) {
      return arith::ConstantOp::create(b, b.getIntegerAttr(type, value));
    };
    auto is = [&](Value value, int64_t expected) {
      return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, value,
                                   constant(expected));
    };
    Value traps = is(divisor, 0);
    if (type.isIndex() || type.isInteger(64))
      traps = arith::OrIOp::create(
          b, traps,
          arith::AndIOp::create(b, is(divisor, -1),
                                is(copy->getOperand(0), INT64_MIN)));
    copy->setOperand(1,
                     arith::SelectOp::create(b, traps, constant(1), divisor));
  }
}

/// The host's memory that holds a scalar argument.
Value HostFunction::findScalar(int64_t input) {
  Port port = segment.inputs[input];
  if (!plan.program.isForGpu || port.kind == Port::Kind::Signature)
    return inputField(input, 0);
  Value data =
      call("taper_rt_read_cell", "ppi", {parameter(0), index(port.number)});
  returnIf(isNull(data));
  return data;
}

/// No scalar depends on this segment's kernels, so all checks precede them.
void HostFunction::emitScalars() {
  for (BlockArgument argument : schedule.body.getArguments()) {
    if (isa<RankedTensorType>(argument.getType()))
      continue;
    Type type = argument.getType();
    Value value = load({findScalar(argument.getArgNumber()),
                        type.isIndex() ? b.getI64Type() : type},
                       0);
    scalars.map(argument, type.isIndex()
                              ? arith::IndexCastOp::create(b, type, value)
                              : value);
  }
  for (Operation &op : schedule.body.without_terminator())
    emitScalar(op);
}

/// As a double, so that an absurd size fails to allocate rather than wraps.
Value HostFunction::bytesOf(const Buffer &buffer) {
  double fixed = byteWidth(buffer.element);
  Values factors;
  for (const Size &size : buffer.shape)
    if (size.isConstant())
      fixed *= size.constantTerm();
    else
      factors.push_back(
          arith::UIToFPOp::create(b, b.getF64Type(), index(size)));
  Value bytes = arith::ConstantOp::create(b, b.getF64FloatAttr(fixed));
  for (Value factor : factors)
    bytes = arith::MulFOp::create(b, bytes, factor);
  return bytes;
}

void HostFunction::allocateArena(ArrayRef<const Launch *> launches) {
  std::vector<std::vector<size_t>> uses;
  for (const Launch *launch : launches) {
    uses.emplace_back();
    for (const Argument &argument : launch->arguments)
      if (const auto *place = std::get_if<Place>(&argument);
          place && !constants.contains(place->buffer) &&
          schedule.buffers[place->buffer].role == Buffer::Role::Temporary)
        uses.back().push_back(place->buffer);
  }
  std::vector<Slot> slots = planMemory(schedule.buffers, uses);
  if (slots.empty())
    return;

  if (plan.program.separatesBuffers) {
    for (const Slot &slot : slots)
      for (size_t buffer : slot) {
        Value bytes = arith::FPToSIOp::create(
            b, b.getI64Type(), bytesOf(schedule.buffers[buffer]));
        addresses[buffer] =
            call("taper_rt_arena", "ppi", {parameter(0), bytes});
        returnIf(isNull(addresses[buffer]));
      }
    return;
  }

  Shape offsets = {0};
  Value limit = arith::ConstantOp::create(b, b.getF64FloatAttr(kTooLarge));
  for (const Slot &slot : slots) {
    Value bytes = zero(b.getF64Type());
    for (size_t buffer : slot)
      bytes = b.createOrFold<arith::MaxNumFOp>(
          bytes, bytesOf(schedule.buffers[buffer]));
    Value count = b.createOrFold<arith::FPToSIOp>(
        b.getI64Type(), b.createOrFold<arith::MinNumFOp>(bytes, limit));
    Size lines = ceilDiv(bind(count, Size(0), std::nullopt), 64);
    offsets.push_back(
        name(min(offsets.back() + lines * 64, int64_t{1} << 60), 0, INT64_MAX));
  }
  Value arena =
      call("taper_rt_arena", "ppi", {parameter(0), index(offsets.back())});
  returnIf(isNull(arena));
  for (auto [slot, offset] : llvm::zip_first(slots, offsets))
    for (size_t buffer : slot)
      addresses[buffer] = address({arena, b.getI8Type()}, offset);
}

Value HostFunction::allocateResult(int64_t number, const Shape &shape,
                                   Type element) {
  Pointer sizes = allocate(b.getI64Type(), shape.size() + 1);
  for (auto [axis, size] : llvm::enumerate(shape))
    store(index(size), sizes, axis);
  Port port = segment.outputs[number];
  Value data = port.kind == Port::Kind::Cell
                   ? call("taper_rt_fill", "ppipii",
                          {parameter(0), index(port.number), sizes.address,
                           index(shape.size()), index(byteWidth(element))})
                   : call("taper_rt_result", "ppip",
                          {parameter(0), index(port.number), sizes.address});
  returnIf(isNull(data));
  return data;
}

/// A result that the host writes.
Value HostFunction::allocateScalar(int64_t number, Type type) {
  if (!plan.program.isForGpu)
    return allocateResult(number, {}, type);
  Port port = segment.outputs[number];
  Value data = call(port.kind == Port::Kind::Cell ? "taper_rt_scalar_cell"
                                                  : "taper_rt_scalar_result",
                    "ppi", {parameter(0), index(port.number)});
  returnIf(isNull(data));
  return data;
}

void HostFunction::allocateResults() {
  for (OpOperand &result : schedule.body.getTerminator()->getOpOperands()) {
    int64_t number = result.getOperandNumber();
    if (const View *view = schedule.viewOf(result.get())) {
      const Buffer &buffer = schedule.buffers[view->buffer];
      if (buffer.role == Buffer::Role::Input) {
        if (Port port = segment.outputs[number];
            port.kind == Port::Kind::Signature)
          call("taper_rt_in_place", "vpi", {parameter(0), index(port.number)});
        continue;
      }
      addresses[view->buffer] =
          allocateResult(number, buffer.shape, buffer.element);
      continue;
    }
    Value value = scalars.lookup(result.get());
    if (value.getType().isIndex())
      value = toWord(value);
    store(value, {allocateScalar(number, value.getType()), value.getType()}, 0);
  }
}

Value HostFunction::addressOf(size_t buffer) {
  if (Value known = addresses.lookup(buffer))
    return known;
  const Buffer &described = schedule.buffers[buffer];
  if (described.role == Buffer::Role::Input)
    return inputField(described.number, 0);
  // A call names a weight only where it reads none of its elements.
  if (described.role == Buffer::Role::Weight)
    return stage == Stage::Main
               ? parameter(0)
               : load({parameter(1), pointerType()}, described.number);
  return load({parameter(2), pointerType()}, constants.lookup(buffer));
}

void HostFunction::storeArguments(const Launch &launch,
                                  const Pointer &arguments, const Size &round) {
  for (auto [number, argument] : llvm::enumerate(launch.arguments)) {
    Value value;
    if (const auto *place = std::get_if<Place>(&argument))
      value = address({addressOf(place->buffer), b.getI8Type()},
                      place->offset *
                          byteWidth(schedule.buffers[place->buffer].element));
    else if (const auto *size = std::get_if<Size>(&argument))
      value = index(*size);
    else if (std::holds_alternative<Round>(argument))
      value = index(round);
    else if (Value scalar = std::get<Value>(argument); scalars.contains(scalar))
      value = scalars.lookup(scalar);
    else // At load, the only scalars are constants.
      value = b.clone(*scalar.getDefiningOp())->getResult(0);
    store(toWord(value), arguments, number);
  }
}

Value HostFunction::launchOnCpu(const Launch &launch,
                                const Pointer &arguments) {
  storeArguments(launch, arguments, 0);
  return call("taper_rt_launch", "ipppiii",
              {parameter(0),
               CodeBuilder::addressOf(launch.kernel, kKernelSignature),
               arguments.address, index(launch.count),
               index(max(launch.grain, 1)), index(launch.scratchBytes)});
}

Value HostFunction::launchOnGpu(const Launch &launch,
                                const Pointer &arguments) {
  if (launch.overwrites) {
    const Buffer &buffer = schedule.buffers[*launch.overwrites];
    call("taper_rt_preserve", "ippi",
         {parameter(0), addressOf(*launch.overwrites),
          index(product(buffer.shape) * byteWidth(buffer.element))});
  }
  const std::vector<KernelInterface> &kernels = plan.program.interfaces;
  int64_t kernel =
      std::ranges::find(kernels, launch.kernel, &KernelInterface::name) -
      kernels.begin();
  // Addresses are computed outside the loop, from bases that must be there.
  for (const Argument &argument : launch.arguments)
    if (const auto *place = std::get_if<Place>(&argument))
      addresses.try_emplace(place->buffer, addressOf(place->buffer));
  return loop(0, launch.rounds, {index(0)},
              [&](const Size &round, const Values &) {
                storeArguments(launch, arguments, round);
                return Values{call("taper_rt_enqueue", "ipipi",
                                   {parameter(0), index(kernel),
                                    arguments.address, index(launch.count)})};
              })[0];
}

void HostFunction::emitLaunch(const Launch &launch, const Pointer &arguments) {
  if (stage == Stage::Main)
    call("taper_rt_announce", "vpiii",
         {parameter(0), index(launch.site), index(launch.operations),
          index(launch.bytes)});
  Value status = plan.program.isForGpu ? launchOnGpu(launch, arguments)
                                       : launchOnCpu(launch, arguments);
  returnIf(
      arith::CmpIOp::create(b, arith::CmpIPredicate::ne, status, index(0)));
}

void HostFunction::releaseWeights(const Launch &launch, Releases &releases) {
  for (const Argument &argument : launch.arguments) {
    const auto *place = std::get_if<Place>(&argument);
    if (!place || schedule.buffers[place->buffer].role != Buffer::Role::Weight)
      continue;
    int64_t weight = schedule.buffers[place->buffer].number;
    call("taper_rt_release", "vpi", {parameter(0), index(weight)});
    Operation *latest = &*std::prev(b.getInsertionPoint());
    if (Operation *earlier = std::exchange(releases[weight], latest))
      earlier->erase();
  }
}

HostFunction::HostFunction(Plan &plan, int64_t number, Stage stage,
                           const Constants &constants, Releases &releases)
    : CodeBuilder(*plan.program.host, nameHostFunction(number, stage),
                  kHostSignature, /*width=*/1),
      plan(plan), segment(plan.segment), schedule(plan.schedule), stage(stage),
      constants(constants) {
  SmallVector<const Launch *> launches;
  size_t mostArguments = 1;
  for (const Launch &launch : plan.launches)
    if (launch.stage == stage) {
      launches.push_back(&launch);
      mostArguments = std::max(mostArguments, launch.arguments.size());
    }
  if (stage == Stage::Main) {
    emitScalars();
    allocateResults();
  }
  allocateArena(launches);
  Pointer arguments = allocate(b.getI64Type(), mostArguments);
  for (const Launch *launch : launches) {
    emitLaunch(*launch, arguments);
    if (stage == Stage::Prepare)
      releaseWeights(*launch, releases);
  }
  emitReturn();
}

std::string nameHostFunction(int64_t segment, Stage stage) {
  return (stage == Stage::Main ? "taper_main_" : "taper_prepare_") +
         std::to_string(segment);
}

void emitHost(Plan &plan, int64_t segment, Releases &releases) {
  std::vector<int64_t> &constantBytes = plan.program.constantBytes;
  // They lie in the order of their filling, so that no huge page is touched
  // long before the weights that it will hold are released.
  llvm::SetVector<size_t> inOrder;
  DenseSet<size_t> isRead;
  for (Stage stage : {Stage::Prepare, Stage::Main})
    for (const Launch &launch : plan.launches)
      for (const Argument &argument : launch.arguments)
        if (const auto *place = std::get_if<Place>(&argument);
            place && launch.stage == stage) {
          inOrder.insert(place->buffer);
          if (stage == Stage::Main)
            isRead.insert(place->buffer);
        }
  Constants constants;
  for (size_t number : inOrder) {
    const Buffer &buffer = plan.schedule.buffers[number];
    if (buffer.stage != Stage::Prepare ||
        buffer.role != Buffer::Role::Temporary || !isRead.contains(number))
      continue;
    constants[number] = std::ssize(constantBytes);
    double bytes = byteWidth(buffer.element);
    for (const Size &size : buffer.shape)
      bytes *= size.constantTerm();
    constantBytes.push_back(std::min(bytes, kTooLarge));
  }
  for (Stage stage : {Stage::Prepare, Stage::Main})
    HostFunction function(plan, segment, stage, constants, releases);
}

} // namespace taper::codegen
