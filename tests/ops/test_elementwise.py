"""Arithmetic, functions, comparisons and activations."""

import torch
import torch.nn.functional as F

from tests.ops.harness import (
    INF,
    NAN,
    SPECIAL_COLUMN,
    SPECIAL_ROW,
    B,
    Case,
    N,
    bools,
    compare,
    floats,
    given,
    ints,
    positive,
)

aten = torch.ops.aten
PAIRS = (SPECIAL_ROW, SPECIAL_COLUMN)
DIVIDENDS, DIVISORS = given([-13, -12, -1, 0, 7, 12, 2**60 + 7]), given([[-4], [-1], [3], [2**33]])


def each(names, module=torch):
    """Applies the named functions to the same arguments."""
    return lambda *inputs: [getattr(module, name)(*inputs) for name in names.split()]


def in_bfloat16(function):
    """NumPy has no bfloat16, so the interpreter takes and gives float32."""
    return lambda *inputs: [y.float() for y in function(*(x.bfloat16() for x in inputs))]


def scaled(x, y):
    return [
        torch.add(x, y, alpha=3),
        torch.sub(x, y, alpha=-2),
        torch.rsub(x, y, alpha=2),
        x * y,
        x + 1,
        2 - x,
    ]


def divisions(x, y):
    return [
        x / y,
        x // y,
        x % y,
        torch.fmod(x, y),
        torch.div(x, y, rounding_mode="trunc"),
        torch.div(x, y, rounding_mode="floor"),
        torch.div(x, y, rounding_mode=None),
    ]


def variants(x, y):
    wide = torch.empty(0, dtype=torch.float64)
    return [
        x.clone().add_(y, alpha=2),
        x.clone().mul_(y.double()),
        x.clone().pow_(2),
        x.clone().clamp_(max=0.5),
        x.clone().relu_(),
        x.clone().masked_fill_(y > 0, 3),
        (x > 0).__iand__(y > 0),
        torch.add(x, y, out=wide.new_empty(x.shape)),
        aten.view_copy(x, [-1]),
        aten.transpose_copy(x, 0, 1),
    ]


def foreach(a, b):
    return [
        torch._foreach_add([a, b], [a, b], alpha=2),
        torch._foreach_mul([a, b], [2, 0.5]),
        torch._foreach_sub([a, b], 1),
        torch._foreach_pow(2, [a, b]),
        torch._foreach_addcmul([a, b], [a, b], [a, b], value=3),
        torch._foreach_lerp([a, b], [a * a, b * b], 0.25),
        torch._foreach_exp([a, b]),
    ]


CASES = {
    "scaled": Case(scaled, floats(B, N, 3), floats(N, 1)),
    "scaled_special": Case(scaled, *PAIRS),
    "scaled_wraps": Case(scaled, ints(9, dtype=torch.int8), ints(9, high=120, dtype=torch.int8)),
    "bool_arithmetic": Case(lambda a, b: (a + b, a * b, a + 1, a * 2.5, a / 2), bools(9), bools(9)),
    "promotion": Case(
        lambda u, s, h, d, n: (u + s, u * 0.5, h + s, h * d, u * d, u + n, n * 0.5, d + n, u > -1),
        ints(4, low=100, high=250, dtype=torch.uint8),
        ints(4, dtype=torch.int8),
        floats(4, dtype=torch.float16),
        floats(dtype=torch.float64),
        ints(),
    ),
    "half": Case(
        lambda x, y: (x * 1e5 / 1e5, x * y + y, x == 0.1, x.exp(), F.gelu(x), x**3, x / 7e4),
        given([0.1, -0.3, 0.55], torch.float16),
        floats(3, dtype=torch.float16),
    ),
    "bfloat16": Case(
        in_bfloat16(lambda x, y: (x * y + y, x.sigmoid(), x.lerp(y, 0.3), x * y.half())),
        floats(9),
        floats(9),
    ),
    "float_division": Case(
        divisions,
        given([2.0, -12.0, 5.5, 0.0, -0.0, INF, NAN]),
        given([[0.4], [-0.8], [2.0], [0.0], [INF], [-INF]]),
    ),
    "integer_division": Case(divisions, DIVIDENDS, DIVISORS),
    "division_by_number": Case(
        lambda x: (*divisions(x, -3), *divisions(x, 2.5), x / 300, 7 % (x * 2 + 1)),
        ints(9, dtype=torch.int8),
    ),
    "powers": Case(
        lambda x, y: [x**y, 2**x, *(x**n for n in (0, 1, 2, 3, 5, 11, -1, -2, -3, 0.5, -0.5, 1.7))],
        *PAIRS,
    ),
    "integer_powers": Case(
        lambda x, y: (x**y, x**3, x**41, x**0, x**0.5, 2 ** y.abs(), x.square()),
        given([-3, -1, 0, 1, 2, 7], torch.int16),
        given([[-3], [-2], [0], [1], [5], [70]], torch.int16),
    ),
    "lerp": Case(
        lambda a, b, w: (
            a.lerp(b, w),
            (a * 1e9).lerp(b, 1.0),
            torch.addcmul(a, b, w, value=2),
            torch.addcdiv(a, b, w, value=0.5),
        ),
        floats(N, 1),
        floats(N, 4),
        given([0.1, 0.5, 1.0, -2.0]),
    ),
    "rounding": Case(
        lambda x: [
            *each("floor ceil trunc round frac abs neg sign reciprocal signbit positive")(x),
            x.round(decimals=1),
            x.round(decimals=-1),
        ],
        SPECIAL_ROW,
    ),
    "integer_rounding": Case(each("floor ceil trunc round abs neg sign reciprocal"), ints(9)),
    "bits": Case(
        lambda x, n, m: (x & n, x | n, x ^ 5, ~x, x << n, x >> n, 1 << n, m & ~m, m | (x > 0)),
        ints(7, low=-99, high=99, dtype=torch.int32),
        given([0, 1, 5, 30, 31, 32, 40], torch.int32),
        bools(7),
    ),
    "exponentials": Case(
        each("sqrt rsqrt exp exp2 expm1 log log2 log10 log1p logit erf erfc sigmoid"), SPECIAL_ROW
    ),
    "trigonometry": Case(
        each("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh deg2rad rad2deg"),
        given([0.0, 1e-6, 0.5, -0.9, 1.0, -1.0, 2.5, -30.0, INF, -INF, NAN]),
    ),
    "huge_arguments": Case(each("asinh acosh atan tanh"), given([1e30, -1e30, 3e8])),
    "double_functions": Case(
        each("sqrt exp log tanh erf sin asinh log10"), positive(9, dtype=torch.float64)
    ),
    "integer_functions": Case(each("sqrt exp log sin tanh sigmoid"), ints(9, low=0)),
    "binary_functions": Case(each("atan2 copysign hypot logaddexp xlogy"), *PAIRS),
    "clamped_logit": Case(lambda x: (x.logit(0.1), x.logit(-1.0)), SPECIAL_ROW),
    "comparisons": Case(
        each("eq ne lt le gt ge isclose maximum minimum fmax fmin logical_and logical_xor"), *PAIRS
    ),
    "comparisons_with_numbers": Case(
        lambda x, m: (
            x >= 2.5,
            x == 2,
            x < 3,
            m > False,
            m <= ~m,
            x.logical_or(m),
            x.logical_not(),
        ),
        ints(N),
        bools(N),
    ),
    "classification": Case(
        lambda x, n: [
            *each("isnan isinf isfinite isposinf isneginf nan_to_num")(x),
            *each("isnan isinf isfinite isposinf nan_to_num")(n),
            x.nan_to_num(1, 2, 3),
            torch.isin(n, n[:2]),
            torch.isin(n, n[:2], invert=True),
        ],
        SPECIAL_ROW,
        ints(6),
    ),
    "choices": Case(
        lambda m, x, n: (
            torch.where(m, x, n),
            torch.where(m, 1, 2.5),
            torch.where(m, n, 0.5),
            torch.where(m, -INF, x),
            x.masked_fill(m, -INF),
            n.masked_fill(n > 0, 2.9),
            x.masked_fill(m, n[0]),
        ),
        bools(B, 1, N),
        floats(B, 3, N),
        ints(N),
    ),
    "clamps": Case(
        lambda x, y, n: (
            x.clamp(-1, 2),
            x.clamp(2, -1),
            x.clamp(min=y),
            x.clamp(y, y + 1),
            x.clamp_min(0),
            x.clamp_max(y),
            n.clamp(-2.5, 3),
            n.clip(max=1),
            torch.max(x, y),
            torch.min(x, y),
        ),
        *PAIRS,
        ints(9),
    ),
    "activations": Case(
        each(
            "relu relu6 hardtanh hardsigmoid hardswish silu mish elu celu selu softplus leaky_relu "
            "softshrink hardshrink logsigmoid softsign tanhshrink",
            F,
        ),
        SPECIAL_ROW,
    ),
    "activation_arguments": Case(
        lambda x, w: (
            F.gelu(x * 3),
            F.gelu(x * 3, approximate="tanh"),
            F.hardtanh(x, -0.2, 0.4),
            F.elu(x, 0.3),
            F.celu(x, 0.3),
            F.softplus(x, 3, 1),
            F.leaky_relu(x, -2),
            F.threshold(x, 0.1, 7),
            F.softshrink(x, 0.2),
            F.prelu(x, w),
            F.prelu(x, w[:1]),
            F.glu(x, 1),
            F.dropout(x, 0.5, training=False),
            F.dropout2d(x[None], 0.5, training=False),
            aten.native_dropout(x, 0.5, False),
            aten.log_sigmoid_forward(x)[0],
        ),
        floats(B, 4, N),
        floats(4),
    ),
    "softmax": Case(
        lambda x, h: (
            x.softmax(-1),
            x.softmax(0),
            x.log_softmax(1),
            aten._softmax(x, 1, False),
            aten._log_softmax(x, 2, False),
            h.softmax(0),
            h.softmax(0, dtype=torch.float32),
        ),
        floats(B, 3, N),
        floats(9, dtype=torch.float16),
    ),
    "softmax_edges": Case(
        lambda x, e: (x.softmax(1), x.log_softmax(1), aten._safe_softmax(x, 1), e.softmax(1)),
        given([[700.0, 701.0, -INF], [-INF, -INF, -INF], [NAN, 0.0, 1.0], [INF, 0.0, 1.0]]),
        floats(2, 0),
    ),
    "variants": Case(variants, floats(N, 3), floats(3)),
    "foreach": Case(foreach, floats(N), floats(2, 3)),
    "aliases": Case(
        lambda x, y: [
            *each("subtract multiply divide true_divide arctan2 not_equal less greater")(x, y),
            *each("less_equal greater_equal")(x, y),
            *each("negative absolute sgn fix arcsin arccos arctan arcsinh arccosh arctanh")(x),
            *each("erf erfc exp2 expm1 log1p logit expit", torch.special)(x),
        ],
        floats(9),
        floats(9),
    ),
}

test_values = compare(CASES)
