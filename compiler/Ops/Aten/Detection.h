// The parts of torchvision's operators that ONNX uses in a wider form.
#pragma once

#include "compiler/Ops/Aten/Interpolation.h"

namespace taper::ops {

/// The points at which `roi_align` reads. Its tensors broadcast to (region,
/// bin y, bin x, sample y, sample x).
struct RegionSamples {
  Tensor images;
  std::vector<Taps> taps;
  /// A small region may have fewer samples than the axes have room for.
  Tensor exists, isInside, count;
};

/// Takes the arguments of `roi_align`.
RegionSamples sampleRegions(const Tensor &x, const Tensor &regions,
                            const Scalar &scale, const Size &height,
                            const Size &width, int64_t ratio, bool isAligned);

/// `deform_conv2d` for any padding. The caller ensures that the input and the
/// weight have the spatial axes of `sliding`.
Tensor convolveDeformed(const Tensor &x, const Tensor &weight,
                        const Tensor &offsets,
                        const std::optional<Tensor> &mask,
                        const std::optional<Tensor> &bias,
                        const Sliding &sliding, int64_t groups,
                        int64_t offsetGroups);

} // namespace taper::ops
