// torchvision's operators for object detection.
#include "compiler/Ops/Aten/Detection.h"
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Windows.h"
#include "compiler/Ops/Control.h"

#include <cfloat>

namespace taper::ops {

static Tensor column(const Tensor &x, int64_t index) {
  return squeeze(slice(x, 1, index, 1), {1});
}

/// The greatest of some counts, or 0.
static Size findGreatest(const Tensor &counts) {
  return itemSize(maximum(amax(counts, counts.allAxes()), 0), 0, std::nullopt);
}

//===-- Regions of interest -----------------------------------------------===//
// A region is a row (image, x1, y1, x2, y2). Pooling works on the axes
// (region, bin y, bin x, sample y, sample x), with the channels after them.

/// Checks the regions, and gives the image that each one lies in.
static Tensor getImages(const Tensor &x, const Tensor &regions) {
  require(x.rank() == 4 && regions.rank() == 2 && regions.size(-1) == 5,
          "expected images of 4 dims and regions of shape [K, 5], but got {0} "
          "and {1}",
          x.shape(), regions.shape());
  require(x.isFloat() && regions.dtype() == x.dtype(),
          "the images and the regions must have one float dtype, but are {0} "
          "and {1}",
          x.dtype(), regions.dtype());
  Tensor image = column(regions, 0).to(DType::Int64);
  return alongAxis(guard(image, (image >= 0) & (image < x.size(0)),
                         "image {0} is out of range for a batch of {1}",
                         x.size(0)),
                   0, 5);
}

static Tensor getCorner(const Tensor &regions, int64_t index,
                        const Scalar &scale) {
  return alongAxis(widen(column(regions, index)) * scale, 0, 5);
}

RegionSamples sampleRegions(const Tensor &x, const Tensor &regions,
                            const Scalar &scale, const Size &height,
                            const Size &width, int64_t ratio, bool isAligned) {
  Tensor images = getImages(x, regions), exists = true, isInside = true,
         count = 1;
  std::vector<Taps> taps;
  for (int64_t i : {0, 1}) {
    Size bins = i ? width : height, extent = x.size(i + 2);
    double shift = isAligned ? 0.5 : 0;
    Tensor start = getCorner(regions, 2 - i, scale) - shift;
    Tensor length = getCorner(regions, 4 - i, scale) - shift - start;
    Tensor bin = (isAligned ? length : maximum(length, 1)) / bins;
    Tensor samples = ratio > 0 ? ratio : ceil(bin);
    Size most = ratio > 0 ? ratio : findGreatest(samples.to(DType::Int64));
    Tensor sample = alongAxis(iota(most), i + 3, 5).to(bin.dtype());
    Tensor position = start + alongAxis(iota(bins), i + 1, 5) * bin +
                      (sample + 0.5) * bin / samples;
    exists = exists & (sample < samples);
    isInside = isInside & (position >= -1) & (position <= extent);
    count = count * samples;
    taps.push_back(getLinearTaps(clamp(position, 0, extent - 1)));
  }
  return {images, taps, exists, isInside, count};
}

static Tensor roiAlign(Tensor x, Tensor regions, Scalar scale, Size height,
                       Size width, int64_t ratio, bool isAligned) {
  auto [images, taps, exists, isInside, count] =
      sampleRegions(x, regions, scale, height, width, ratio, isAligned);
  Tensor values = select(unsqueeze(exists & isInside, {5}),
                         blendTaps(widen(x), images, taps), 0);
  count = ratio > 0 ? count : squeeze(maximum(count, 1), {4});
  return moveAxis(sum(values, {3, 4}) / count, 3, 1).to(x.dtype());
}

static tuple<Tensor, Tensor> roiPool(Tensor x, Tensor regions, Scalar scale,
                                     Size height, Size width) {
  Tensors indices = {getImages(x, regions)};
  Tensor isInside = true;
  auto getPixel = [&](int64_t index) {
    Tensor corner = getCorner(regions, index, scale);
    return trunc(corner + copySign(0.5, corner));
  };
  for (int64_t i : {0, 1}) {
    Size bins = i ? width : height;
    Tensor start = getPixel(2 - i);
    Tensor bin = maximum(getPixel(4 - i) - start + 1, 1) / bins;
    Tensor number = alongAxis(iota(bins), i + 1, 5);
    auto place = [&](const Tensor &offset) {
      return clamp(start + offset, 0, x.size(i + 2)).to(DType::Int64);
    };
    Tensor first = place(floor(number * bin));
    Tensor end = place(ceil((number + 1) * bin));
    indices.push_back(first +
                      alongAxis(iota(findGreatest(end - first)), i + 3, 5));
    isInside = isInside & (indices.back() < end);
  }
  Tensor values = widen(gather(x, indices, {0, 2, 3}, 0));
  isInside = unsqueeze(isInside, {5});
  Tensor competes = isInside & (values > -FLT_MAX);
  Tensor maxima = amax(select(competes, values, -FLT_MAX), {3, 4});
  Size area = x.size(2) * x.size(3);
  Tensor where =
      amin(select(competes & (values == unsqueeze(maxima, {3, 4})),
                  unsqueeze(indices[1] * x.size(3) + indices[2], {5}), area),
           {3, 4});
  maxima = select(amax(isInside, {3, 4}), maxima, 0);
  return {moveAxis(maxima, 3, 1).to(x.dtype()),
          moveAxis(select(where < area, where, -1), 3, 1).to(DType::Int32)};
}

//===-- Non-maximum suppression -------------------------------------------===//

static Tensor suppress(Tensor boxes, Tensor scores, Scalar threshold) {
  require(scores.rank() == 1 && sameShape(boxes.shape(), {scores.numel(), 4}),
          "expected boxes [N, 4] and scores [N], but got {0} and {1}",
          boxes.shape(), scores.shape());
  Size count = scores.size(0);
  if (count.equals(0))
    return iota(0);
  Tensor order = argsort(scores, 0, /*descending=*/true);
  Tensor sorted = widen(take(boxes, 0, order));
  auto getArea = [](const Tensor &b) {
    return (column(b, 2) - column(b, 0)) * (column(b, 3) - column(b, 1));
  };
  auto visit = [&](const Size &i, const Operands &carried) {
    Tensor dropped = carried[0].getTensor(), box = slice(sorted, 0, i, 1);
    auto overlap = [&](int64_t axis) {
      return maximum(minimum(column(box, axis + 2), column(sorted, axis + 2)) -
                         maximum(column(box, axis), column(sorted, axis)),
                     0);
    };
    Tensor shared = overlap(0) * overlap(1);
    Tensor isClose =
        shared / (getArea(box) + getArea(sorted) - shared) > threshold;
    return Operands{dropped |
                    (isClose & (iota(count) > i) & ~slice(dropped, 0, i, 1))};
  };
  Tensor dropped =
      loop(count, {full({count}, false, DType::Bool)}, visit)[0].getTensor().to(
          DType::Int64);
  Size kept = itemSize(count - sum(dropped, {0}), 0, count);
  return take(order, 0, slice(argsort(dropped, 0), 0, 0, kept));
}

//===-- Deformable convolution --------------------------------------------===//

Tensor convolveDeformed(const Tensor &x, const Tensor &weight,
                        const Tensor &offsets, const optional<Tensor> &mask,
                        const optional<Tensor> &bias, const Sliding &sliding,
                        int64_t groups, int64_t offsetGroups) {
  require(x.isFloat(), "the input must hold floats, but is {0}", x.dtype());
  require(offsetGroups > 0 && mod(x.size(1), offsetGroups) == 0,
          "{0} channels do not split into {1} offset groups", x.size(1),
          offsetGroups);
  int64_t spatial = x.rank() - 2;
  Size batch = x.size(0);
  Shape window(weight.shape().begin() + 2, weight.shape().end()), positions;
  for (int64_t i = 0; i < spatial; ++i)
    positions.push_back(sliding.countWindows(i, x.size(i + 2), window[i]));
  auto withPositions = [&](Shape leading) {
    leading.insert(leading.end(), positions.begin(), positions.end());
    return leading;
  };
  // (image, window..., positions...).
  Shape shape = withPositions(window);
  shape.insert(shape.begin(), batch * offsetGroups);
  // Puts the `count` values that each tap has on the axis after the window.
  int64_t inner = spatial + 1;
  auto perTap = [&](const Tensor &y, int64_t count, std::string_view name) {
    Shape expected =
        withPositions({batch, offsetGroups * product(window) * count});
    require(sameShape(y.shape(), expected),
            "the {0} must have the shape {1}, but has {2}", name, expected,
            y.shape());
    Shape split = shape;
    split.insert(split.begin() + inner, count);
    return reshape(widen(y), split);
  };
  Tensor shifts = perTap(offsets, spatial, "offset");
  std::vector<Taps> taps;
  for (int64_t i = 0; i < spatial; ++i) {
    Tensor regular = iota(shape, i + inner) * sliding.strides[i] -
                     sliding.low[i] + iota(shape, i + 1) * sliding.dilations[i];
    taps.push_back(
        getLinearTaps(regular + squeeze(slice(shifts, inner, i, 1), {inner})));
  }
  Shape grouped = x.shape();
  grouped[0] = shape[0];
  grouped[1] = floorDiv(x.size(1), offsetGroups);
  Tensor patches =
      moveAxis(blendTaps(reshape(widen(x), grouped), iota(shape, 0), taps),
               2 * spatial + 1, 1);
  if (mask)
    patches = patches * moveAxis(perTap(*mask, 1, "mask"), inner, 1);
  Shape pointwise(x.rank(), 1);
  pointwise[0] = weight.size(0);
  pointwise[1] = weight.size(1) * product(window);
  return call("aten.convolution",
              reshape(patches,
                      withPositions({batch, x.size(1) * product(window)})),
              reshape(widen(weight), pointwise),
              bias ? optional(widen(*bias)) : bias, Ints{1}, Ints{0}, Ints{1},
              false, Ints{0}, groups)
      .to(x.dtype());
}

static Tensor deformConv(Tensor x, Tensor weight, Tensor offsets, Tensor mask,
                         Tensor bias, int64_t strideY, int64_t strideX,
                         int64_t padY, int64_t padX, int64_t dilationY,
                         int64_t dilationX, int64_t groups,
                         int64_t offsetGroups, bool usesMask) {
  require(x.rank() == 4 && weight.rank() == 4 && x.isFloat(),
          "the input and the weight must hold floats in 4 dims, but are {0} "
          "and {1}",
          x.shape(), weight.shape());
  Ints border = perAxis({padY, padX}, 2, 0, "padding");
  Sliding sliding = {perAxis({strideY, strideX}, 2, 1, "stride"),
                     perAxis({dilationY, dilationX}, 2, 1, "dilation"), border,
                     border};
  return convolveDeformed(x, weight, offsets,
                          usesMask ? optional(mask) : std::nullopt, bias,
                          sliding, groups, offsetGroups);
}

void addDetection(OpTable &ops) {
  ops.define("torchvision.roi_align", roiAlign);
  ops.define("torchvision.roi_pool", roiPool);
  ops.define("torchvision.nms", suppress);
  ops.define("torchvision.deform_conv2d", deformConv);
}

} // namespace taper::ops
