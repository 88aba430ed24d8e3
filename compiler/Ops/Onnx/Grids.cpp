// Sampling an image on a grid of points, and making such grids.
#include "compiler/Ops/Aten/Interpolation.h"
#include "compiler/Ops/Onnx/Choices.h"

namespace taper::ops::onnx {

static Tensor gridSample(const Node &node) {
  Tensor x = node[0], grid = node[1];
  // Opset 20 dropped the prefixes, and converted models may still have them.
  auto blend =
      static_cast<Blend>(choose<size_t>(node, "mode",
                                        {"linear", "nearest", "cubic",
                                         "bilinear", "nearest", "bicubic"}) %
                         3);
  auto outside =
      choose<Outside>(node, "padding_mode", {"zeros", "border", "reflection"});
  require(grid.isFloat(), "the grid must hold floats, but is {0}",
          grid.dtype());
  // Each axis multiplies the taps that the definition spells out.
  if (x.rank() > (blend == Blend::Cubic ? 5 : 7))
    unsupported("{0} spatial axes in this mode", x.rank() - 2);
  Tensor values = x.isFloat() ? widen(x) : x.to(DType::Float64);
  if (!x.isFloat() && getBitWidth(x.dtype()) > 32)
    unsupported("sampling {0}", x.dtype());
  return sampleGrid(values, grid, blend, outside,
                    node.get<bool>("align_corners", false))
      .to(x.dtype());
}

void addGrids(Table &ops) {
  ops.define("GridSample", gridSample);
  ops.define("AffineGrid", [](const Node &node) {
    return call("aten.affine_grid_generator", node[0], getSizes(node[1]),
                node.get<bool>("align_corners", false));
  });
}

} // namespace taper::ops::onnx
