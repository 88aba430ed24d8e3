// What `torch.amp.GradScaler` calls.
#include "compiler/Ops/Aten/Families.h"

namespace taper::ops {

static Tensor getOnlyElement(const Tensor &x, std::string_view name) {
  require(x.numel() == 1, "`{0}` must have one element, but has the shape {1}",
          name, x.shape());
  return reshape(x, {});
}

/// `found` becomes 1 if any gradient was not finite.
static tuple<Tensors, Tensor> unscale(Tensors gradients, Tensor found,
                                      Tensor inverse) {
  Tensor factor = getOnlyElement(inverse, "inv_scale");
  Tensor flag = getOnlyElement(found, "found_inf");
  for (Tensor &x : gradients) {
    require(x.isFloat(), "the gradients must be floats, but one is {0}",
            x.dtype());
    flag = select(call("aten.any", isNan(x) | isInf(x)), 1, flag);
    x = (widen(x) * factor).to(x.dtype());
  }
  return {gradients, reshape(flag, found.shape())};
}

/// The next scale, and how many steps in a row have been finite.
static tuple<Tensor, Tensor> updateScale(Tensor self, Tensor tracker,
                                         Tensor found, Scalar growth,
                                         Scalar backoff, Size interval) {
  Tensor scale = getOnlyElement(self, "self");
  Tensor steps = getOnlyElement(tracker, "growth_tracker") + 1;
  Tensor failed = getOnlyElement(found, "found_inf") != 0;
  auto times = [&](const Scalar &factor) {
    return (scale.to(DType::Float64) * factor).to(scale.dtype());
  };
  Tensor isDue = steps == Scalar(interval), grown = times(growth);
  Tensor next = select(failed, times(backoff),
                       select(isDue & ~isInf(grown), grown, scale));
  return {reshape(next, self.shape()),
          reshape(select(failed | isDue, 0, steps), tracker.shape())};
}

void addLossScaling(OpTable &ops) {
  ops.define("aten._amp_foreach_non_finite_check_and_unscale", unscale);
  ops.define("aten._amp_update_scale", updateScale);
}

} // namespace taper::ops
