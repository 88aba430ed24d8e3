#include "compiler/Codegen/Cpu/LoopNest.h"

using namespace mlir;

namespace taper::codegen {

LoopNest::LoopNest(Shape sizes, const Order &order, Cost cost)
    : shape(std::move(sizes)) {
  llvm::copy_if(order, std::back_inserter(outerAxes),
                [&](int64_t axis) { return !shape[axis].equals(1); });
  outerShape = permute(shape, outerAxes);
  while (!outerAxes.empty()) {
    LoopNest merged = *this;
    merged.innerAxes.insert(merged.innerAxes.begin(),
                            merged.outerAxes.pop_back_val());
    merged.innerSize *= merged.outerShape.back();
    merged.outerShape.pop_back();
    Size inner = Size::symbol(Size(0), merged.innerSize - 1);
    if (!innerAxes.empty() &&
        cost(merged.indexAt(anyIndex(merged.outerShape), inner), inner))
      break;
    *this = std::move(merged);
  }
}

Index LoopNest::indexAt(const Index &outer, const Size &inner) const {
  Index index(shape.size());
  for (auto [axis, at] : llvm::zip_equal(outerAxes, outer))
    index[axis] = at;
  for (auto [axis, at] : llvm::zip_equal(
           innerAxes, delinearise(inner, permute(shape, innerAxes))))
    index[axis] = at;
  return index;
}

std::optional<size_t> LoopNest::findOuter(int64_t axis) const {
  const int64_t *found = llvm::find(outerAxes, axis);
  if (found == outerAxes.end())
    return std::nullopt;
  return found - outerAxes.begin();
}

bool LoopNest::isWorthVectors() const {
  return !innerSize.isConstant() || innerSize.constantTerm() >= 4;
}

void LoopNest::launch(CpuKernel &code, bool useLanes, const Size &work,
                      function_ref<void(const Index &)> body) const {
  // An item is a row, or a piece of a long one, so that threads can share it.
  constexpr int64_t itemWork = 1024;
  int64_t lanes = useLanes ? code.width : 1;
  int64_t steps = std::max<int64_t>(itemWork / estimate(work), 1);
  // Keep whole cache lines to one thread.
  steps = useLanes ? llvm::alignTo(steps, 2) : steps;
  Size pieces = ceilDiv(innerSize, steps * lanes);
  Shape items = outerShape;
  items.push_back(pieces);

  Size rowSteps = min(ceilDiv(innerSize, lanes), steps);
  code.launch(product(items), rowSteps * work, [&](const Size &item) {
    Index outer = code.decode(item, items);
    Size first = outer.back() * steps;
    outer.pop_back();
    auto visit = [&](const Size &inner) { body(indexAt(outer, inner)); };
    if (useLanes)
      code.vectorLoop(innerSize, first, steps, visit);
    else
      code.loop(first, min(first + steps, innerSize), visit);
  });
}

unsigned countScattered(const View &view, const Index &index,
                        const Size &symbol) {
  std::optional<Size> stride = view.distanceTo(index).coefficientOf(symbol);
  return !stride || !stride->equals(1);
}

} // namespace taper::codegen
