"""NonMaxSuppression, RoiAlign, MaxRoiPool, GridSample, AffineGrid and DeformConv."""

import numpy as np
import pytest

import taper
from tests.onnx.harness import B, Case, M, N, compare, floats, given, ints, positive, weights

CORNERS = [[0.5, 1.0, 9.0, 7.5], [-4.0, 2.0, 3.0, 2.5], [6.0, 6.0, 20.0, 15.0]]

CASES = {
    "suppression": Case(
        """
        a = NonMaxSuppression(boxes, scores, all, overlap)
        b = NonMaxSuppression<center_point_box = 1>(centered, scores, two, overlap, least)
        c = NonMaxSuppression(boxes, scores, two, overlap, too_high)
        d = NonMaxSuppression(boxes, scores)
        """,
        refused={"tosa": "controlflow", "stablehlo": "depends on data"},
        boxes=floats(B, M, 4),
        centered=positive(B, M, 4),
        scores=ints(B, 3, M, low=0, high=5, dtype="float32"),
        all=[2**63 - 1],
        two=given([2]),
        overlap=[0.1],
        least=given([1.0]),
        too_high=[9.0],
    ),
    "regions": Case(
        """
        a = RoiAlign<output_height = 2, output_width = 3, spatial_scale = 0.5>(x, corners, images)
        b = RoiAlign<output_height = 2, output_width = 3, spatial_scale = 0.5, mode = "max">(
            x, corners, images)
        c = MaxRoiPool<pooled_shape = [2, 3], spatial_scale = 0.5>(x, regions)
        """,
        opset=10,
        refused={"tosa": "dynamic size", "stablehlo": "depends on data"},
        x=floats(2, 2, N, M),
        corners=given(CORNERS),
        images=given([1, 0, 1]),
        regions=given([[1.0, *row] for row in CORNERS]),
    ),
    "grids": Case(
        """
        _size = Shape(x)
        _grid = AffineGrid(theta, _size)
        a = GridSample<padding_mode = "reflection">(x, _grid)
        b = GridSample<mode = "nearest", padding_mode = "border", align_corners = 1>(x, _grid)
        c = GridSample<mode = "cubic", padding_mode = "border">(x, _grid)
        """,
        x=floats(B, 2, N, M),
        theta=floats(B, 2, 3),
    ),
    "grid_on_a_line": Case(
        "y = GridSample(x, grid)", reference=True, x=floats(2, 2, N), grid=floats(2, 4, 1)
    ),
    "deformed": Case(
        """
        y = DeformConv<pads = [1, 0, 0, 2], strides = [2, 1], group = 2, offset_group = 2>(
            x, w, offsets, bias, mask)
        """,
        reference=True,
        x=floats(B, 4, 4, 3),
        offsets=floats(B, 16, 2, 4),
        mask=floats(B, 8, 2, 4),
        w=weights(2, 2, 2, 2),
        bias=weights(2),
    ),
}

test_values = compare(CASES)


def test_suppression_of_no_boxes():
    body = "y = NonMaxSuppression(boxes, scores, most)"
    case = Case(body, boxes=floats(1, N, 4), scores=floats(1, 2, N), most=[3])
    program = taper.compile(case.make_model("dynamic"))
    assert program(np.zeros((1, 0, 4), "float32"), np.zeros((1, 2, 0), "float32")).shape == (0, 3)


def test_batch_indices_are_checked():
    case = Case("y = RoiAlign(x, r, i)", x=floats(2, 1, 4, 4), r=given(CORNERS), i=given([0, 2, 1]))
    with pytest.raises(taper.Error, match="image 2 is out of range"):
        taper.compile(case.make_model())(*case.make_inputs().values())
