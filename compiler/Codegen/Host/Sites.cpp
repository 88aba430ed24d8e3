#include "compiler/Codegen/Host/Sites.h"

#include "compiler/Codegen/Common/Contraction.h"
#include "compiler/Core/Core.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace taper::codegen {

static std::string spell(ArrayRef<Size> shape) {
  std::vector<std::string> sizes;
  for (const Size &size : shape)
    sizes.push_back(size.isConstant() ? size.str() : "?");
  return sizes.empty() ? "scalar" : llvm::join(sizes, "x");
}

/// The extents that each element of an anchor's result combines.
static Shape getDepth(Operation *anchor, const SizeAnalysis &sizes) {
  if (isa<core::MatmulOp, core::ConvolutionOp>(anchor))
    return Contraction(anchor, sizes).depth;
  if (isa<core::CompositeOp>(anchor))
    return {sizes.shapeOf(anchor->getOperand(1)).end()[-2]};
  if (auto window = dyn_cast<core::WindowReduceOp>(anchor))
    return {window.getWindow().begin(), window.getWindow().end()};
  Shape depth;
  for (int64_t axis : cast<core::ReduceOp>(anchor).getAxes())
    depth.push_back(sizes.shapeOf(anchor->getOperand(0))[axis]);
  return depth;
}

static StringRef getKind(const Step &step, Operation *op) {
  if (step.kind != Step::Kind::Compute)
    return step.kind == Step::Kind::Copy ? "copy" : "border";
  if (isFusible(op))
    return "map";
  if (auto composite = dyn_cast<core::CompositeOp>(op))
    return composite.getName();
  return isDepthwise(op) ? "depthwise" : op->getName().stripDialect();
}

/// Each buffer counts once, and for no more than `most` elements.
static Size countBytes(const Schedule &schedule, const Launch &launch,
                       const Size &most) {
  DenseSet<size_t> counted;
  Size bytes;
  for (const Argument &argument : launch.arguments)
    if (const auto *place = std::get_if<Place>(&argument);
        place && counted.insert(place->buffer).second) {
      const Buffer &buffer = schedule.buffers[place->buffer];
      bytes += min(product(buffer.shape), most) * byteWidth(buffer.element);
    }
  return bytes;
}

void describeLaunches(Plan &plan, const Step &step, size_t first,
                      StringRef method) {
  const SizeAnalysis &sizes = plan.schedule.sizes;
  Operation *anchor = step.chain.anchor;
  Value tensor = anchor ? anchor->getResult(0) : step.tensor;
  const Shape &shape = sizes.shapeOf(tensor);
  if (method.empty())
    method = getKind(step, tensor.getDefiningOp());
  std::string text = (method + " " + spell(shape)).str();
  Size reads = product(shape), operations;
  if (anchor) {
    Shape depth = getDepth(anchor, sizes);
    text += " over " + spell(depth);
    reads *= product(depth);
    operations =
        reads * (isa<core::MatmulOp, core::ConvolutionOp>(anchor) ? 2 : 1);
    if (isa<core::CompositeOp>(anchor))
      operations = 2 * (reads + product(sizes.shapeOf(anchor->getOperand(0))) *
                                    product(depth));
  }
  for (Launch &launch : MutableArrayRef(plan.launches).drop_front(first)) {
    if (launch.stage != Stage::Main)
      continue;
    bool isMain = launch.service.empty();
    launch.site = std::ssize(plan.program.sites);
    plan.program.sites.push_back(
        {isMain ? text : (launch.service + " for " + text).str(),
         core::Origin::of(tensor.getLoc())});
    if (step.kind == Step::Kind::Border)
      continue;
    launch.operations = isMain ? operations : 0;
    launch.bytes = countBytes(plan.schedule, launch, reads);
  }
}

} // namespace taper::codegen
