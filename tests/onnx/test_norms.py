"""The normalisations."""

import numpy as np
import pytest

import taper
from tests.onnx.harness import B, Case, N, compare, floats, given, weights

CHANNELS = {"s": weights(4), "t": weights(4) + 1, "m": weights(4) - 1, "v": weights(4) ** 2}

CASES = {
    "channels": Case(
        """
        a = BatchNormalization<epsilon = 0.1>(x, s, t, m, v)
        b, c, d = BatchNormalization<training_mode = 1, momentum = 0.7>(x, s, t, m, v)
        e = InstanceNormalization(x, s, t)
        f = GroupNormalization<num_groups = 2>(x, s, t)
        g = LRN<size = 3, alpha = 0.5, beta = 0.6, bias = 2.0>(x)
        h = MeanVarianceNormalization(x)
        """,
        x=floats(B, 4, N, 3),
        **CHANNELS,
    ),
    "batch_norm_of_each_element": Case(
        "y = BatchNormalization<spatial = 0>(x, s, s, s, v)",
        opset=7,
        x=floats(B, 4, 3),
        s=weights(4, 3),
        v=weights(4, 3) ** 2,
    ),
    # ONNX Runtime has only odd sizes.
    "even_lrn": Case("y = LRN<size = 4, alpha = 0.5>(x)", reference=True, x=floats(2, 5, 3)),
    "trailing": Case(
        """
        a, b, c = LayerNormalization<axis = 1>(x, row)
        d = LayerNormalization(x, row, per_sample)
        e = RMSNormalization<axis = -2, epsilon = 0.1>(x, row)
        f = RMSNormalization(x, per_sample)
        g, h = LayerNormalization(half, half_row, half_row)
        """,
        opset=23,
        x=floats(2, N, 3),
        row=weights(3),
        per_sample=weights(2, 1, 3),
        half=floats(N, 3, dtype="float16"),
        half_row=weights(3, dtype="float16"),
    ),
    "zero_vector": Case(
        """
        a = LpNormalization(x)
        b = LpNormalization<p = 1, axis = 0>(x)
        """,
        x=given([[0.0, 0.0, 0.0], [3.0, 0.0, -4.0]]),
    ),
}

test_values = compare(CASES)


def test_group_norm_scales_whole_groups_before_opset_21():
    def run(opset, scale):
        body = "y = GroupNormalization<num_groups = 2>(x, s, s)"
        case = Case(body, opset=opset, x=floats(2, 4, 3), s=scale)
        return taper.compile(case.make_model())(*case.make_inputs().values())

    np.testing.assert_array_equal(run(18, [2.0, 3.0]), run(21, [2.0, 2.0, 3.0, 3.0]))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = LayerNormalization<axis = 3>(x, s)", "out of range"),
        ("y = LayerNormalization(x, s)", "broadcast"),
        ("y = GroupNormalization<num_groups = 3>(x, s, s)", "do not split into 3 groups"),
        ("y = LRN<size = 0>(x)", "'size' must be from 1"),
        ("y = LpNormalization<p = 3>(x)", "'p' must be 1 or 2"),
    ],
)
def test_invalid_nodes(body, message):
    with pytest.raises(taper.Error, match=message):
        taper.compile(Case(body, x=floats(2, 4, 3), s=weights(4)).make_model())
