#include "compiler/Codegen/Cpu/Shuffles.h"

using namespace mlir;

namespace taper::codegen {

void transpose(CodeBuilder &code, Values &rows) {
  // It swaps ever smaller blocks.
  int64_t count = code.width;
  for (int64_t block = count / 2; block; block /= 2) {
    SmallVector<int64_t> low, high;
    for (int64_t lane = 0; lane < count; ++lane) {
      low.push_back(lane & block ? count + lane - block : lane);
      high.push_back(low.back() + block);
    }
    for (int64_t row = 0; row < count; ++row) {
      if (row & block)
        continue;
      Value upper = rows[row], lower = rows[row + block];
      rows[row] = code.shuffle(upper, lower, low);
      rows[row + block] = code.shuffle(upper, lower, high);
    }
  }
}

Value combineLanes(CodeBuilder &code, Value vector,
                   function_ref<Value(Value, Value)> combine) {
  for (int64_t distance = code.width / 2; distance; distance /= 2) {
    auto partners = llvm::map_to_vector(
        llvm::seq(code.width), [&](int64_t lane) { return lane ^ distance; });
    vector = combine(vector, code.shuffle(vector, vector, partners));
  }
  return code.extract(vector, code.index(0));
}

} // namespace taper::codegen
