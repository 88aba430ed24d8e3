// What kernel generators ask of a finished schedule.
#include "compiler/Codegen/Common/Schedule.h"

#include "compiler/Core/Core.h"

using namespace mlir;

namespace taper::codegen {

int64_t byteWidth(Type element) {
  return llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
}

Size View::distanceTo(const Index &index) const {
  Size distance;
  for (auto [at, stride] : llvm::zip_equal(index, strides))
    distance += at * stride;
  return distance;
}

size_t Schedule::addBuffer(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return buffers.size() - 1;
}

const View *Schedule::viewOf(Value tensor) const {
  auto found = views.find(tensor);
  return found == views.end() ? nullptr : found->second.get();
}

std::optional<Schedule::Location> Schedule::locate(Value tensor,
                                                   Index index) const {
  while (!viewOf(tensor)) {
    Operation *op = tensor.getDefiningOp();
    if (!isView(op))
      return std::nullopt;
    index = toInput(op, index, sizes);
    tensor = op->getOperand(0);
  }
  return Location{viewOf(tensor), viewOf(tensor)->distanceTo(index)};
}

Shape Schedule::depthStrides(const Contraction &contraction) const {
  Index k = anyIndex(contraction.depth);
  Index index = contraction.lhsIndex(anyIndex(contraction.batches),
                                     anyIndex({contraction.rows}).front(), k);
  Size distance = locate(contraction.lhs(), index)->distance;
  Shape strides;
  for (const Size &symbol : k)
    strides.push_back(*distance.coefficientOf(symbol));
  return strides;
}

namespace {

struct ReadWalker {
  ReadWalker(const Schedule &schedule, Size symbol)
      : schedule(schedule), symbol(std::move(symbol)) {}

  /// Both return whether the element depends on the symbol.
  bool read(Value tensor, const Index &index);
  bool compute(Operation *op, const Index &index);

  const Schedule &schedule;
  Size symbol;
  ReadPattern pattern;
  DenseMap<Value, std::vector<std::pair<Index, bool>>> seen;
};

} // namespace

bool ReadWalker::read(Value tensor, const Index &index) {
  for (const auto &[earlier, varies] : seen[tensor])
    if (equals(earlier, index))
      return varies;
  bool varies = false;
  if (const View *view = schedule.viewOf(tensor)) {
    std::optional<Size> stride = view->distanceTo(index).coefficientOf(symbol);
    varies = !stride || !stride->equals(0);
    if (varies)
      ++(stride && stride->equals(1) ? pattern.contiguous : pattern.scattered);
  } else {
    varies = compute(tensor.getDefiningOp(), index);
  }
  seen[tensor].emplace_back(index, varies);
  return varies;
}

bool ReadWalker::compute(Operation *op, const Index &index) {
  if (isView(op))
    return read(op->getOperand(0), toInput(op, index, schedule.sizes));
  if (isa<core::IotaOp>(op)) {
    // Dividing a vector of indices costs as much as a scattered read.
    pattern.scattered += !index.front().coefficientOf(symbol);
    return index.front().dependsOn(symbol);
  }
  if (auto gather = dyn_cast<core::GatherOp>(op)) {
    Index lookedUp;
    for (Value indices : gather.getIndices())
      lookedUp.push_back(read(indices, toIndices(op, index)) ? symbol * symbol
                                                             : Size::symbol());
    return read(gather.getInput(), toIndexed(op, index, lookedUp));
  }
  bool varies = false;
  for (Value operand : op->getOperands())
    if (isa<RankedTensorType>(operand.getType()))
      varies |= read(operand, index);
  return varies;
}

ReadPattern Schedule::readPattern(Value tensor, const Index &index,
                                  const Size &symbol, bool defining) const {
  ReadWalker walker(*this, symbol);
  if (defining)
    walker.compute(tensor.getDefiningOp(), index);
  else
    walker.read(tensor, index);
  return walker.pattern;
}

} // namespace taper::codegen
