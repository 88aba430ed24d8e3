// Operators on the diagonals and triangles of matrices.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Indices.h"

namespace taper::ops {

namespace {

/// A diagonal as a gather, whose result has it as its last axis.
struct Diagonal {
  Diagonal(const Tensor &x, const Size &offset, int64_t rowDim,
           int64_t columnDim) {
    Size top = max(-offset, 0), left = max(offset, 0);
    count = max(min(x.size(rowDim) - top, x.size(columnDim) - left), 0);
    indices = {iota(count) + top, iota(count) + left};
    if (x.axis(rowDim) > x.axis(columnDim))
      std::swap(indices[0], indices[1]);
    axes = x.axes({rowDim, columnDim});
  }

  Size count;
  Tensors indices;
  Ints axes;
};

} // namespace

static Tensor diagonal(Tensor x, Size offset, int64_t rowDim,
                       int64_t columnDim) {
  Diagonal at(x, offset, rowDim, columnDim);
  return gather(x, at.indices, at.axes, x.rank() - 2);
}

static Tensor diagonalScatter(Tensor x, Tensor source, Size offset,
                              int64_t rowDim, int64_t columnDim) {
  Diagonal at(x, offset, rowDim, columnDim);
  Shape shape = x.shape();
  shape.erase(shape.begin() + at.axes[1]);
  shape.erase(shape.begin() + at.axes[0]);
  shape.push_back(at.count);
  require(sameShape(source.shape(), shape),
          "the source must have the diagonal's shape, {0}, but has {1}", shape,
          source.shape());
  return scatter(x, at.indices, at.axes, x.rank() - 2, refine(source, shape));
}

/// Each element's column less its row.
static Tensor getBands(const Size &rows, const Size &columns) {
  return iota({rows, columns}, 1) - iota({rows, columns}, 0);
}

static Tensor diagEmbed(Tensor x, Size offset, int64_t rowDim,
                        int64_t columnDim) {
  require(x.rank() > 0, "the input must have a dim, but is 0-d");
  Shape low(x.rank(), 0), high = low;
  low.back() = max(-offset, 0);
  high.back() = max(offset, 0);
  Tensor rows = pad(x, low, high);
  Tensor matrices = select(getBands(rows.size(-1), rows.size(-1)) == offset,
                           unsqueeze(rows, {x.rank()}), false);
  return call("aten.movedim.intlist", matrices, Ints{-2, -1},
              Ints{rowDim, columnDim});
}

static Tensor diag(Tensor x, Size offset) {
  require(x.rank() == 1 || x.rank() == 2,
          "the input must have 1 or 2 dims, but has the shape {0}", x.shape());
  return (x.rank() == 1 ? diagEmbed : diagonal)(x, offset, 0, 1);
}

static Tensor trace(Tensor x) {
  require(x.rank() == 2, "the input must be a matrix, but has the shape {0}",
          x.shape());
  return call("aten.sum", diagonal(x, 0, 0, 1));
}

/// With `wraps`, a tall matrix gets more diagonals, each after a row's gap.
static Tensor fillDiagonal(Tensor x, Scalar value, bool wraps) {
  require(x.rank() >= 2, "the input must have 2 dims or more, but is {0}",
          x.shape());
  Tensor row = iota(x.shape(), 0), isOn = true;
  if (wraps)
    row = fmod(row, x.size(1) + 1);
  for (int64_t axis = 1; axis < x.rank(); ++axis) {
    require(x.rank() == 2 || x.size(axis) == x.size(0),
            "beyond 2 dims all sizes must be equal, but they are {0}",
            x.shape());
    isOn = isOn & (iota(x.shape(), axis) == row);
  }
  return select(isOn, convert(value, x.dtype()), x);
}

//===-- Triangles ---------------------------------------------------------===//

template <bool IsUpper>
static Tensor isInTriangle(const Size &rows, const Size &columns,
                           const Size &offset) {
  Tensor bands = getBands(rows, columns);
  return IsUpper ? bands >= offset : bands <= offset;
}

template <bool IsUpper>
static Tensor triangle(Tensor x, Size offset) {
  require(x.rank() >= 2, "the input must have 2 dims or more, but is {0}",
          x.shape());
  return select(isInTriangle<IsUpper>(x.size(-2), x.size(-1), offset), x,
                false);
}

/// How many elements lie on or below a diagonal.
static Size countLower(const Size &rows, const Size &columns,
                       const Size &offset) {
  // The rows of the main triangle have 1, 2, ... elements, up to `columns`.
  auto inFirst = [&](const Size &count) {
    Size growing = min(max(count, 0), columns);
    return floorDiv(growing * (growing + 1), 2) +
           (max(count, 0) - growing) * columns;
  };
  Size band = min(max(offset, -rows), columns);
  return inFirst(rows + band) - inFirst(band);
}

template <bool IsUpper>
static Tensor triangleIndices(Size rows, Size columns, Size offset,
                              optional<DType> dtype) {
  Shape shape = {rows, columns};
  require(rows >= 0 && columns >= 0, "the shape {0} has a negative size",
          shape);
  Size count = IsUpper ? rows * columns - countLower(rows, columns, offset - 1)
                       : countLower(rows, columns, offset);
  Tensor at =
      findTrue(isInTriangle<IsUpper>(rows, columns, offset), max(count, 0));
  return call("aten.stack", unravel(at, shape))
      .to(dtype.value_or(DType::Int64));
}

void addDiagonals(OpTable &ops) {
  for (auto name : {"aten.diagonal", "aten.linalg_diagonal"})
    ops.define(name, diagonal);
  ops.define("aten.diagonal_scatter", diagonalScatter);
  ops.define("aten.diag_embed", diagEmbed);
  ops.define("aten.diag", diag);
  ops.define("aten.diagflat",
             [](Tensor x, Size offset) { return diag(toRow(x), offset); });
  ops.define("aten.trace", trace);
  ops.define("aten.fill_diagonal_", fillDiagonal);

  ops.define("aten.tril", triangle<false>);
  ops.define("aten.triu", triangle<true>);
  ops.define("aten.tril_indices", triangleIndices<false>);
  ops.define("aten.triu_indices", triangleIndices<true>);
}

} // namespace taper::ops
