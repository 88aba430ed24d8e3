"""The optimisers of ai.onnx.preview.training."""

import pytest

import taper
from tests.onnx.harness import Case, check, floats, given, positive, run_on_cpu

DOMAIN = "ai.onnx.preview.training"


@pytest.mark.parametrize("count", [0, 3])
def test_the_first_step_and_a_later_one(count):
    body = f"""
        a, b = {DOMAIN}.Adagrad<decay_factor = 0.5, norm_coefficient = 0.1>(r, t, x, g, h)
        c, d, e = {DOMAIN}.Adam<norm_coefficient_post = 0.125>(r, t, x, g, v, h)
        f, i = {DOMAIN}.Momentum<alpha = 0.9, beta = 0.5, norm_coefficient = 0.1,
                                 mode = "nesterov">(r, t, x, g, v)
        """
    tensors = {name: positive(4, dtype="float64") for name in "xgvh"}
    check(Case(body, r=given(0.1, "float64"), t=given(count), **tensors, reference=True))


def test_every_parameter_needs_its_states():
    with pytest.raises(taper.Error, match="each parameter needs 4 inputs, but there are 3"):
        run_on_cpu(Case(f"y = {DOMAIN}.Adam(r, t, x, x, x)", r=0.1, t=1, x=floats(2)))
