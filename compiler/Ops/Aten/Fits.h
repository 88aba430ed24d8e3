// Chebyshev series, which scripts/generate_fits.py describes and computes.
#pragma once

#include "compiler/Ops/Builder.h"

#include <cmath>
#include <span>
#include <utility>

namespace taper::ops {

/// The ends of an interval, then the coefficients of a series on it.
using Fit = std::span<const double>;

namespace fits {
#define FIT(Name, ...) inline constexpr double k##Name[] = {__VA_ARGS__};
#include "compiler/Ops/Aten/Fits.def"
} // namespace fits

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

inline bool isDouble(const Tensor &x) { return x.dtype() == DType::Float64; }

/// Sums the terms that matter in the dtype of `x`, by Clenshaw's recurrence.
inline Tensor evaluate(Fit fit, const Tensor &x) {
  double low = fit[0], high = fit[1];
  Fit terms = fit.subspan(2);
  while (!isDouble(x) && std::abs(terms.back() / terms.front()) < 0x1p-28)
    terms = terms.first(terms.size() - 1);
  Tensor twice = (x - (low + high) / 2) * (4 / (high - low));
  Tensor next = Tensor(terms.back()).to(x.dtype());
  Tensor after = Tensor(0).to(x.dtype());
  for (size_t i = terms.size() - 2; i > 0; --i)
    after = std::exchange(next, twice * next + (terms[i] - after));
  return 0.5 * twice * next + (terms[0] - after);
}

} // namespace taper::ops
