// The window functions of signal processing.
#include "compiler/Ops/Aten/Families.h"

#include <numbers>

namespace taper::ops {

using MaybeDType = optional<DType>;

/// Samples `profile` from 0 to 1. A periodic window leaves out the 1.
template <typename Profile>
static Tensor sample(const Size &length, const Scalar &isPeriodic,
                     MaybeDType asked, Profile profile) {
  DType dtype = asked.value_or(getDefaultFloat());
  require(isFloat(dtype), "the dtype must be a float, but is {0}", dtype);
  require(length >= 0, "the length must not be negative, but is {0}", length);
  Size steps = max(length - 1 + isPeriodic.toInt(), 1);
  Tensor phase = iota(length).to(getComputeType(dtype)) / steps;
  return select(length == 1, 1, profile(phase)).to(dtype);
}

static Tensor cosTurns(const Tensor &turns) {
  return cos(turns * (2 * std::numbers::pi));
}

static Tensor hamming(Size length, Scalar isPeriodic, Scalar alpha, Scalar beta,
                      MaybeDType dtype) {
  return sample(length, isPeriodic, dtype, [&](const Tensor &phase) {
    return alpha - beta * cosTurns(phase);
  });
}

static Tensor usualHamming(Size length, Scalar isPeriodic, MaybeDType dtype) {
  return hamming(length, isPeriodic, 0.54, 0.46, dtype);
}

static Tensor hann(Size length, Scalar isPeriodic, MaybeDType dtype) {
  return hamming(length, isPeriodic, 0.5, 0.5, dtype);
}

static Tensor blackman(Size length, Scalar isPeriodic, MaybeDType dtype) {
  return sample(length, isPeriodic, dtype, [](const Tensor &phase) {
    return 0.08 * cosTurns(2 * phase) - 0.5 * cosTurns(phase) + 0.42;
  });
}

static Tensor bartlett(Size length, Scalar isPeriodic, MaybeDType dtype) {
  return sample(length, isPeriodic, dtype, [](const Tensor &phase) {
    return 2 * minimum(phase, 1 - phase);
  });
}

static Tensor kaiser(Size length, Scalar isPeriodic, Scalar beta,
                     MaybeDType dtype) {
  return sample(length, isPeriodic, dtype, [&](const Tensor &phase) {
    Tensor peak = Tensor(beta).to(phase.dtype());
    return call("aten.i0", 2 * peak * sqrt(abs(phase * (1 - phase)))) /
           call("aten.i0", peak);
  });
}

static Tensor usualKaiser(Size length, Scalar isPeriodic, MaybeDType dtype) {
  return kaiser(length, isPeriodic, 12.0, dtype);
}

template <Tensor (*Window)(Size, Scalar, MaybeDType)>
static void addWindow(OpTable &ops, const std::string &name) {
  ops.define(name + ".periodic", Window);
  ops.define(name, [](Size length, MaybeDType dtype) {
    return Window(length, true, dtype);
  });
}

void addSignalWindows(OpTable &ops) {
  addWindow<bartlett>(ops, "aten.bartlett_window");
  addWindow<blackman>(ops, "aten.blackman_window");
  addWindow<hann>(ops, "aten.hann_window");
  addWindow<usualHamming>(ops, "aten.hamming_window");
  ops.define("aten.hamming_window.periodic_alpha",
             [](Size length, Scalar periodic, Scalar alpha, MaybeDType dtype) {
               return hamming(length, periodic, alpha, 0.46, dtype);
             });
  ops.define("aten.hamming_window.periodic_alpha_beta", hamming);
  addWindow<usualKaiser>(ops, "aten.kaiser_window");
  ops.define("aten.kaiser_window.beta", kaiser);
}

} // namespace taper::ops
