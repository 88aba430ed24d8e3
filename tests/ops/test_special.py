"""Special functions, and operators on the parts of numbers."""

import pytest
import scipy.special
import torch
from torch import special

import taper
from tests.ops.harness import INF, NAN, SPECIAL, Case, N, check, compare, floats, given, ints

#: Each of the fits' intervals, and both sides of their ends.
GRID = [k / 4 + 0.01 for k in range(-40, 48)]
POINTS = given([*SPECIAL[:-5], 2.0, 5.0, 8.0, 60.0, *SPECIAL[-3:], *GRID])
#: PyTorch's functions, and SciPy's names for them.
FUNCTIONS = {
    special.gammaln: "gammaln",
    special.digamma: "digamma",
    special.erfcx: "erfcx",
    special.erfinv: "erfinv",
    special.ndtri: "ndtri",
    special.log_ndtr: "log_ndtr",
    special.i0: "i0",
    special.i0e: "i0e",
    special.i1: "i1",
    special.i1e: "i1e",
    special.modified_bessel_k0: "k0",
    special.modified_bessel_k1: "k1",
    special.scaled_modified_bessel_k0: "k0e",
    special.scaled_modified_bessel_k1: "k1e",
    special.bessel_j0: "j0",
    special.bessel_j1: "j1",
    special.bessel_y0: "y0",
    special.bessel_y1: "y1",
}


def functions(x):
    others = [special.airy_ai, special.entr, special.ndtr, special.spherical_bessel_j0, torch.sinc]
    return [f(x) for f in [*FUNCTIONS, *others]], special.polygamma(1, x.abs())


def pairs(x, y):
    return [
        torch.igamma(x, y),
        torch.igammac(x, y),
        special.zeta(x, y),
        special.xlog1py(x, y),
        torch.logaddexp2(x, y),
        torch.heaviside(x, y),
    ]


def parts(x, y, n):
    # A difference shows the last bit.
    step = (torch.nextafter(x, y) - x) / x.abs().clamp(min=1e-9) * 2**23
    x = x.expand(-1, len(n))
    return step, tuple(torch.frexp(x)), torch.ldexp(x, n), torch.ldexp(x, y.clamp(-9, 9))


def loops(x, n):
    return [
        special.chebyshev_polynomial_u(x.tanh(), n),
        special.shifted_chebyshev_polynomial_t(x, n),
        special.hermite_polynomial_he(x, n),
        special.laguerre_polynomial_l(x, 40),
        special.legendre_polynomial_p(x, 3),
        torch.gcd(n * 6, n.flip(0) * 10),
        torch.lcm(n, n.flip(0)),
    ]


SIDES = [0.0, -1.5, -2.0, 0.01, 0.5, 1.0, 2.0, 3.0, 9.5, 11.0, 20.0, 1000.0, 1020.0, INF, NAN]
LARGE_CASES = {
    "functions": Case(functions, POINTS),
    "pairs": Case(pairs, given([[value] for value in SIDES]), given(SIDES)),
}
CASES = {
    "inverse": Case(torch.erfinv, POINTS),
    "parts": Case(
        parts,
        given([[value] for value in SPECIAL]),
        given([0.0, 1.0, -INF, NAN]),
        given([3, -140, 140, 0], torch.int32),
    ),
    "loops": Case(loops, floats(N, 1), ints(12, low=-1, high=12)),
}

test_values = compare(CASES)


# These are thousands of ops, which the interpreter and XLA are slow on.
@pytest.mark.parametrize("path", ["cpu", "linalg", "tosa"])
@pytest.mark.parametrize("name", LARGE_CASES)
def test_large_cases(name, path):
    check(LARGE_CASES[name], "static", path)


def reference(function, x):
    """SciPy's value. Beyond 5 eager mode's J and Y are 9e-7 from that, and Taper follows them."""
    name = FUNCTIONS[function]
    values = getattr(scipy.special, name)(x)
    if name[0] in "jy":
        values[abs(x) > 5] = function(torch.from_numpy(x[abs(x) > 5])).numpy()
    return values


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 2e-5)])
def test_accuracy(dtype, tolerance):
    def compute(x, a):
        y = x.abs()
        return [
            *(f(x) for f in FUNCTIONS),
            special.airy_ai(x),
            special.polygamma(3, x),
            special.zeta(a + 1, y),
            torch.igamma(a, y),
            torch.igammac(a, y),
        ]

    x = torch.cat([torch.tensor(GRID), torch.logspace(-6, 1.8, 400)]).to(dtype)
    a = torch.tensor([[0.125], [1.0], [4.5], [10.0], [10.5], [40.0]], dtype=dtype)
    actual = taper.compile(compute, (x, a))(x, a)
    x, a = x.double().numpy(), a.double().numpy()
    expected = [
        *(reference(function, x) for function in FUNCTIONS),
        scipy.special.airy(x)[0],
        scipy.special.polygamma(3, x),
        scipy.special.zeta(a + 1, abs(x)),
        scipy.special.gammainc(a, abs(x)),
        scipy.special.gammaincc(a, abs(x)),
    ]
    expected = [torch.from_numpy(each).to(dtype) for each in expected]
    torch.testing.assert_close(
        list(actual), expected, rtol=tolerance, atol=tolerance / 20, equal_nan=True
    )
