"""Matrix products."""

import re

import numpy as np
import pytest

import taper
from tests.onnx.harness import B, Case, N, check, compare, floats, given, ints, run_on_cpu, weights

GROUPED = "a = GroupedMatMul(x, w, groups, bias)  b = GroupedMatMul<transB = 1>(x, t, groups)"


def grouped(groups, rows=N):
    values = {"w": weights(4, 3, 6), "t": weights(4, 2, 3), "bias": weights(4, 6)}
    return Case(GROUPED, x=floats(rows, 3), groups=groups, **values, opset=29, reference=True)


CASES = {
    "products": Case(
        """
        a = MatMul(x, w)  b = MatMul(x, v)  c = MatMul(v, y)  d = MatMul(x, y)
        e = Gemm<transA = 1, alpha = 0.5, beta = 2.0>(w, w, row)  f = Gemm<transB = 1>(w, w)
        g = Einsum<equation = "...j, jk">(x, w)  h = Einsum<equation = "bni->ib">(x)
        """,
        x=floats(B, N, 3),
        y=floats(2, 1, 3, 2),
        v=floats(3),
        w=weights(3, 4),
        row=weights(4),
    ),
    "groups": grouped(ints(N, 2, low=0, high=4)),
}

test_values = compare(CASES)


@pytest.mark.parametrize("groups", [[[2]], [[3]] * 9, [[0]] * 5 + [[1], [2], [3]]])
def test_uneven_groups(groups):
    check(grouped(given(groups, "int32"), len(groups)))


@pytest.mark.parametrize("dtype", ["int32", "uint64"])
def test_integers_keep_their_dtype(dtype):
    body = """
        a = MatMul(x, x)  b = Gemm<alpha = 2.0>(x, x, x)  c = Gemm<alpha = 0.5>(x, x)
        d = Einsum<equation = "ij,jk">(x, x)
        """
    check(Case(body, x=ints(3, 3, low=0, dtype=dtype), reference=True))


def test_a_beta_of_zero_hides_nan():
    check(Case("y = Gemm<beta = 0.0>(x, x, c)", x=floats(2, 2), c=given([np.nan])))


def test_gemm_is_a_product_and_a_sum():
    def get_ops(body):
        model = Case(body, x=floats(5, 3), w=weights(3, 4), b=weights(4)).make_model()
        return sorted(re.findall(r"core\.\w+", str(taper.lower(model, to="core"))))

    assert get_ops("y = Gemm(x, w, b)") == get_ops("_p = MatMul(x, w)  y = Add(_p, b)")


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("y = Gemm(x, v)", x=floats(2, 2), v=floats(2)), "B must be a matrix"),
        (Case("y = Gemm(x, x, c)", x=floats(2, 2), c=floats(3)), "cannot broadcast"),
        (grouped(given([[-1]]), 1), "index -1 is out of range for 4 groups"),
    ],
)
def test_errors(case, message):
    with pytest.raises(taper.Error, match=message):
        run_on_cpu(case)
