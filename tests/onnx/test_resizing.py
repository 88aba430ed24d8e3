"""Resize and Upsample."""

import numpy as np
import pytest

import taper
from tests.onnx.harness import B, Case, M, N, compare, floats, given, ints

PLACING = "coordinate_transformation_mode"
NONE = np.zeros(0, "float32")

CASES = {
    "as_exporters_write_it": Case(
        f"""
        a = Resize<{PLACING} = "asymmetric", nearest_mode = "floor">(x, none, double)
        b = Resize<mode = "linear">(x, none, uneven)
        _shape = Shape(like)
        c = Resize<mode = "linear", {PLACING} = "pytorch_half_pixel">(x, none, none, _shape)
        d = Resize<mode = "cubic", {PLACING} = "align_corners">(x, none, none, _shape)
        """,
        opset=11,
        x=floats(B, 2, N, 4),
        like=floats(B, 2, M, 3),
        none=NONE,
        double=[1.0, 1.0, 2.0, 2.0],
        uneven=[1.0, 1.0, 1.7, 0.5],
    ),
    "scales_that_change_only_larger_shapes": Case(
        """
        a = Resize(x, "", scales)
        b = Resize<mode = "linear">(x, "", scales)
        c = Resize<mode = "cubic">(x, "", scales)
        """,
        x=floats(1, 1, N, 3),
        scales=[1.0, 1.0, 1.15, 1.15],
    ),
    "channels_last": Case(
        f"""
        a = Resize<{PLACING} = "tf_half_pixel_for_nn", nearest_mode = "floor">(x, none, scales)
        b = Resize<mode = "linear", {PLACING} = "asymmetric">(x, none, scales)
        """,
        opset=11,
        x=floats(1, N, M, 2),
        none=NONE,
        scales=[1.0, 3.0, 0.75, 1.0],
    ),
    "opset_10": Case(
        """
        a = Resize(x, scales)
        b = Resize<mode = "linear">(x, scales)
        """,
        opset=10,
        x=floats(1, 2, N, 10),
        # In double precision, 0.7 as a float32 would leave only 6 of 10.
        scales=[1.0, 1.0, 1.5, 0.7],
    ),
    "upsample": Case(
        """
        a = Upsample<scales = [1.0, 1.0, 3.0, 1.5]>(x)
        b = Upsample<scales = [1.0, 1.0, 2.0, 2.5], mode = "linear">(x)
        """,
        opset=7,
        x=ints(1, 2, N, 3, dtype="float32"),
    ),
    "filters": Case(
        f"""
        a = Resize<mode = "linear", antialias = 1, axes = [-1, 2],
                   keep_aspect_ratio_policy = "not_larger">(x, "", "", sizes)
        b = Resize<mode = "cubic", antialias = 1, exclude_outside = 1, cubic_coeff_a = -0.5,
                   axes = [2, 3]>(x, "", "", sizes)
        c = Resize<mode = "linear", {PLACING} = "tf_crop_and_resize", extrapolation_value = 9.0,
                   axes = [2, 3]>(x, region, "", sizes)
        """,
        reference=True,
        x=floats(1, 2, N, M),
        sizes=[3, 4],
        region=given([0.1, -0.3, 0.9, 0.8]),
    ),
    # ONNX Runtime truncates.
    "bytes_round_and_saturate": Case(
        'y = Resize<mode = "cubic">(x, "", scales)',
        reference=True,
        x=given([[0, 255, 255, 0, 7]], "uint8"),
        scales=[1.0, 2.0],
    ),
}

test_values = compare(CASES)


def test_scales_may_change_between_calls():
    case = Case('y = Resize<mode = "linear">(x, "", s)', x=floats(2, 2), s=floats(2))
    program = taper.compile(case.make_model())
    x = np.array([[0, 4], [np.nan, np.nan]], "float32")
    np.testing.assert_array_equal(program(x, np.float32([1, 2]))[0], [0, 1, 3, 4])
    np.testing.assert_array_equal(program(x, np.float32([1, 0.5]))[0], [2])
    with pytest.raises(taper.Error, match="a scale must be above 0"):
        program(x, np.float32([1, -1]))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Resize(x)", "exactly one of the scales and the sizes"),
        ('y = Resize(x, "", scales, sizes)', "exactly one of the scales and the sizes"),
        ('y = Resize(x, "", scales)', "expected 3 scales, but got 2"),
        ('y = Resize<axes = [1, -2]>(x, "", scales)', "dim"),
        ('y = Resize<axes = [1, 2]>(x, "", "", sizes)', "from 3 elements to -1"),
        ('y = Resize<mode = "area">(x, "", scales)', "one of nearest, linear, cubic"),
    ],
)
def test_invalid_nodes(body, message):
    case = Case(body, x=floats(1, 2, 3), scales=[2.0, 2.0], sizes=[4, -1])
    with pytest.raises(taper.Error, match=message):
        taper.compile(case.make_model())
