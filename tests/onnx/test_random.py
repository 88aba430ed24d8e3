"""Dropout and random samples."""

import numpy as np
import pytest

import taper
from tests.onnx.harness import Case, N, check, compare, floats, given

COUNT = 40_000
#: Six standard errors, for a deviation of up to 1.
SLACK = 6 / COUNT**0.5

CASES = {
    "inference": Case(
        "a, b = Dropout(x)  c, d = Dropout<seed = 1>(x, ratio, no)",
        x=floats(N, 3),
        ratio=0.5,
        no=False,
    ),
}

test_values = compare(CASES)


def prepare(case):
    program, inputs = taper.compile(case.make_model()), list(case.make_inputs().values())
    return lambda: program.call_flat(inputs, tensors=False)


def test_old_dropout_is_the_identity():
    check(Case("y, _mask = Dropout<ratio = 0.9>(x)", x=floats(4), opset=7))


@pytest.mark.parametrize("training", [False, True])
def test_dropout_takes_its_mode_at_run_time(training):
    x = given(np.ones(COUNT, "float32"))
    case = Case("y, mask = Dropout(x, ratio, mode)", x=x, ratio=given(0.75), mode=given(training))
    y, mask = prepare(case)()
    np.testing.assert_array_equal(y, mask * (4 if training else 1))
    assert mask.mean() == pytest.approx(0.25 if training else 1, abs=SLACK)


def test_distributions():
    body = f"""
        a = RandomUniform<shape = [{COUNT}], low = 2.0, high = 3.0, dtype = 11>()
        b = RandomNormalLike<mean = 5.0, scale = 0.5, seed = 1.0>(chances)
        c = Bernoulli<dtype = 9>(chances)
        d = Multinomial<sample_size = {COUNT}>(logits)
        """
    logits = given([[0.0, -np.inf, np.log(3)]])
    run = prepare(Case(body, chances=given([0.25] * COUNT), logits=logits))
    a, b, c, d = run()
    assert [x.dtype for x in (a, b, c, d)] == ["float64", "float32", "bool", "int32"]
    assert a.min() >= 2
    assert a.max() < 3
    shares = np.bincount(d[0]) / COUNT
    moments = [a.mean(), b.mean(), b.std(), c.mean(), *shares]
    assert moments == pytest.approx([2.5, 5, 0.5, 0.25, 0.25, 0, 0.75], abs=SLACK)
    assert not np.array_equal(run()[1], b), "a seed must not repeat one sample"


def test_a_sample_must_be_a_float():
    with pytest.raises(taper.Error, match="float"):
        prepare(Case("y = RandomNormalLike(x)", x=given([1])))
