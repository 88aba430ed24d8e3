// Non-maximum suppression, and pooling over regions of interest.
#include "compiler/Ops/Aten/Detection.h"
#include "compiler/Ops/Aten/Indices.h"
#include "compiler/Ops/Control.h"
#include "compiler/Ops/Onnx/Choices.h"

namespace taper::ops::onnx {

//===-- Non-maximum suppression -------------------------------------------===//

namespace {

/// The ends of some boxes along their two axes.
struct Boxes {
  Tensors low, high;

  Tensor getArea() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

} // namespace

/// From rows of two opposite corners, or of a centre and two sizes.
static Boxes getBoxes(const Tensor &rows, bool areCentered) {
  auto column = [&](int64_t index) {
    return squeeze(slice(rows, 3, index, 1), {3});
  };
  Boxes boxes;
  for (int64_t i : {0, 1}) {
    Tensor a = column(i), b = column(i + 2);
    boxes.low.push_back(areCentered ? a - b / 2 : minimum(a, b));
    boxes.high.push_back(areCentered ? a + b / 2 : maximum(a, b));
  }
  return boxes;
}

static Tensor overlapBeyond(const Boxes &a, const Boxes &b,
                            const Tensor &threshold) {
  auto overlap = [&](size_t i) {
    return maximum(minimum(a.high[i], b.high[i]) - maximum(a.low[i], b.low[i]),
                   0);
  };
  Tensor shared = overlap(0) * overlap(1);
  return (shared > 0) &
         (shared / (a.getArea() + b.getArea() - shared) > threshold);
}

/// An input of one element, as a 0-d tensor. An empty one counts as left out.
static optional<Tensor> findNumber(const Node &node, size_t input) {
  optional<Tensor> x = node.find(input);
  if (!x || x->numel().equals(0))
    return std::nullopt;
  require(x->numel() == 1,
          "input {0} must have one element, but has the shape {1}", input,
          x->shape());
  return reshape(*x, {});
}

/// Each round picks the best remaining box of every image and class. So there
/// are as many rounds as one class keeps boxes, and nothing is sorted.
static Tensor suppress(const Node &node) {
  Tensor rows = node[0], scores = node[1];
  require(
      scores.rank() == 3 && rows.isFloat() && scores.isFloat(),
      "the boxes and the scores must hold floats in 3 dims, but are {0} and "
      "{1}",
      rows.shape(), scores.shape());
  Shape shape = scores.shape();
  Size count = shape[2];
  require(
      sameShape(rows.shape(), {shape[0], count, 4}),
      "for the scores {0}, the boxes must have the shape [{1}, {2}, 4], but "
      "have {3}",
      shape, shape[0], count, rows.shape());
  rows = refine(widen(rows), {shape[0], count, 4});
  bool areCentered = node.get<bool>("center_point_box", false);
  optional<Tensor> most = findNumber(node, 2), least = findNumber(node, 4);
  Tensor threshold = findNumber(node, 3).value_or(0.0);
  threshold =
      guard(threshold.to(rows.dtype()), (threshold >= 0) & (threshold <= 1),
            "iou_threshold must be from 0 to 1, but is {0}");
  Size limit = most ? min(max(getSizes(*most).front(), 0), count) : 0;
  if (limit.equals(0) || scores.numel().equals(0))
    return full({0, 3}, 0, DType::Int64);

  Tensor candidates = least ? scores > *least : full(shape, true, DType::Bool);
  scores = select(isNan(scores), -kInfinity, scores);
  Tensor number = iota(shape, 2);
  auto goesOn = [&](const Operands &carried) {
    Tensor remain = carried[1].getTensor();
    return carried[0].getScalar() < limit && item(amax(remain, {0, 1, 2}));
  };
  auto pick = [&](const Operands &carried) {
    Size round = carried[0].getScalar().toInt();
    Tensor remain = carried[1].getTensor();
    Tensor best = amax(select(remain, scores, -kInfinity), {2}, kKeepAxes);
    // A class that has none left picks `count`.
    Tensor picked =
        amin(select(remain & (scores == best), number, count), {2}, kKeepAxes);
    Tensor isClose = overlapBeyond(
        getBoxes(gather(rows, {iota(shape, 0), picked}, {0, 1}, 0),
                 areCentered),
        getBoxes(unsqueeze(rows, {1}), areCentered), threshold);
    return Operands{
        round + 1, remain & (number != picked) & ~isClose,
        scatter(carried[2].getTensor(), {round}, {2}, 2, squeeze(picked, {2}))};
  };
  Tensor none = full({shape[0], shape[1], limit}, count, DType::Int64);
  Tensor picks = loopWhile({0, candidates, none}, goesOn, pick)[2].getTensor();
  Tensor places = unsqueeze(findTrue(picks < count), {1});
  Tensors columns = unravel(places, picks.shape());
  columns[2] = take(toRow(picks), 0, places);
  return concat(columns, 1);
}

//===-- Regions of interest -----------------------------------------------===//

/// ONNX takes the greatest of the four weighted neighbours of each sample, and
/// not their sum.
static Tensor takeMaxima(const Tensor &x, const RegionSamples &samples) {
  optional<Tensor> greatest;
  for (const Tap &row : samples.taps[0])
    for (const Tap &column : samples.taps[1]) {
      Tensor term = blendTaps(x, samples.images, {{row}, {column}});
      greatest = greatest ? maximum(*greatest, term) : term;
    }
  Tensor values = select(unsqueeze(samples.isInside, {5}), *greatest, 0);
  Tensor exists = unsqueeze(samples.exists, {5});
  return moveAxis(select(amax(exists, {3, 4}),
                         amax(select(exists, values, -kInfinity), {3, 4}), 0),
                  3, 1);
}

static Tensor roiAlign(const Node &node) {
  Tensor x = widen(node[0]), corners = node[1], images = node[2];
  require(images.rank() == 1 && sameShape(corners.shape(), {images.numel(), 4}),
          "expected regions [K, 4] and batch indices [K], but got {0} and {1}",
          corners.shape(), images.shape());
  Tensor regions =
      concat({unsqueeze(images, {1}).to(x.dtype()), corners.to(x.dtype())}, 1);
  auto height = node.get<int64_t>("output_height", 1);
  auto width = node.get<int64_t>("output_width", 1);
  auto ratio = node.get<int64_t>("sampling_ratio", 0);
  require(height > 0 && width > 0 && ratio >= 0,
          "the output size {0} must be positive, and 'sampling_ratio' {1} not "
          "negative",
          Ints{height, width}, ratio);
  double scale = node.get<double>("spatial_scale", 1);
  bool isAligned = node.opset() >= 16 &&
                   choose<size_t>(node, "coordinate_transformation_mode",
                                  {"half_pixel", "output_half_pixel"}) == 0;
  Tensor y = choose<size_t>(node, "mode", {"avg", "max"}) == 0
                 ? call("torchvision.roi_align", x, regions, scale, height,
                        width, ratio, isAligned)
                 : takeMaxima(x, sampleRegions(x, regions, scale, height, width,
                                               ratio, isAligned));
  return y.to(node[0].dtype());
}

static Tensor maxRoiPool(const Node &node) {
  Ints bins = node.get<Ints>("pooled_shape");
  require(bins.size() == 2 && bins[0] > 0 && bins[1] > 0,
          "'pooled_shape' must have 2 positive values, but is {0}", bins);
  return call("torchvision.roi_pool", node[0], node[1],
              node.get<double>("spatial_scale", 1), bins[0], bins[1]);
}

void addDetection(Table &ops) {
  ops.define("NonMaxSuppression", suppress);
  ops.define("RoiAlign", roiAlign);
  ops.define("MaxRoiPool", maxRoiPool);
}

} // namespace taper::ops::onnx
