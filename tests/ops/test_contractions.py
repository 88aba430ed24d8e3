"""Matrix products, attention and convolutions."""

import torch
import torch.nn.functional as F

from tests.ops.harness import (
    INF,
    NAN,
    B,
    Case,
    M,
    N,
    Symbol,
    bools,
    check,
    compare,
    floats,
    given,
    ints,
)

aten = torch.ops.aten
H, W = Symbol(9, 12), Symbol(10, 11)
attend = F.scaled_dot_product_attention


def products(a, b, v):
    return [
        a @ b,
        a @ b[0],
        a[0, 0] @ b,
        a @ v,
        v @ b,
        v @ v,
        a[0, 0].mm(b[0]),
        a[0, 0].mv(v),
        v.dot(v),
        b.mT.bmm(b),
        torch.outer(v, a[0, 0, :, 0]),
    ]


def affine(x, w, bias):
    return [
        F.linear(x, w, bias),
        F.linear(x[0, 0], w),
        F.linear(x, w[0]),
        torch.addmm(bias, x[0], w.t()),
        torch.addmm(bias, x[0], w.t(), beta=-2, alpha=0.25),
        torch.addmm(bias * NAN, x[0], w.t(), beta=0),
        torch.addmm(bias, x[0] * NAN, w.t(), alpha=0),
        torch.addmv(bias, w, x[0, 0], alpha=2),
        torch.baddbmm(bias[:1], x, x.mT, beta=0.5),
        torch.addbmm(bias[:1], x, x.mT),
    ]


def einsums(a, b, square):
    return [
        torch.einsum("bik,bjk->bij", a, b),
        torch.einsum("bik, bjk -> jb", a, b),
        torch.einsum("...ik,kl", a, square),
        torch.einsum("bik,kl,bjl->ibj", a, square, b),
        torch.einsum("...k,...k->...", a, b[:, :1]),
        torch.einsum("bik,k->bki", a, square[0]),
        torch.einsum("ii", square),
        torch.einsum("ii->i", square),
        torch.einsum("ba", square),
    ]


def attentions(q, k, v, allowed, bias):
    return [
        attend(q, k, v),
        attend(q, k, v, allowed),
        attend(q, k, v, bias, scale=0.7),
        attend(q, k, v, is_causal=True),
        attend(q, k[:, :2], v[:, :2], enable_gqa=True),
        attend(q[0, 0], k[0, 0], v[0, 0, :, :3]),
        aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, attn_mask=bias),
    ]


def convolutions(x, w, bias):
    return [
        F.conv2d(x, w, bias),
        F.conv2d(x, w, None, (2, 3), (1, 2), (2, 1)),
        F.conv2d(x, w[:, :2], bias, groups=2, padding=1),
        F.conv2d(x, w[:4, :1], groups=4, stride=2),
        F.conv2d(x, w[:, :, :1, :1]),
        F.conv2d(x[0], w, bias, padding="same", dilation=(1, 3)),
        F.conv2d(x, w, padding="valid"),
        aten.convolution(x, w, bias, [2], [1], [1], False, [0], 1),
    ]


def transposed_convolutions(x, w, bias):
    return [
        F.conv_transpose2d(x, w[:, :, :2, :2], bias, stride=2),
        F.conv_transpose2d(x, w, None, (2, 3), (1, 2), (1, 0), groups=2),
        F.conv_transpose2d(x, w, bias, padding=1),
        F.conv_transpose2d(x[:, :, :2, :2], w, None, 1, (0, 1), (1, 0), groups=2, dilation=2),
        F.conv_transpose2d(x[:, :, :1, :1], w, bias),
        F.conv_transpose2d(x, w, None, 3, (4, 0), 2, groups=2, dilation=(2, 1)),
        F.conv_transpose1d(x[0, :, 0], w[:, :, 0], bias, stride=2),
    ]


def open_convolutions(x, w, like):
    n = like.shape[0]
    return [
        F.conv1d(x, w, padding=n),
        F.conv1d(x, w, padding="same"),
        F.conv1d(x, w, stride=n, dilation=n - 1, padding=4),
        F.conv1d(x.repeat(1, n, 1), w.repeat(n, 1, 1).cumsum(0), groups=n),
        F.conv_transpose1d(x, w, None, 2, 1, 1, groups=2),
        F.conv_transpose1d(x, w, None, n, n, n - 1, dilation=2),
        x[..., 1::n],
        x.slice_scatter(x[..., 1::n] * 2, 2, 1, None, n),
    ]


CASES = {
    "products": Case(products, floats(B, 1, N, 4), floats(3, 4, M), floats(4)),
    "integer_products": Case(products, ints(2, 1, 3, 4), ints(3, 4, 2), ints(4)),
    "open_inner_size": Case(lambda a, b: a @ b, floats(3, N), floats(N, 4)),
    "empty_inner_size": Case(lambda a, b: (a @ b, b @ b.mT), floats(2, 3, 0), floats(0, 4)),
    "half_product": Case(
        lambda a, b: (a @ b, F.linear(a, b.t(), b[0])),
        ints(2, 1500, low=1, high=3, dtype=torch.float16),
        ints(1500, 3, low=1, high=3, dtype=torch.float16),
    ),
    "affine": Case(affine, floats(B, N, 4), floats(3, 4), floats(3)),
    "einsum": Case(einsums, floats(B, N, 4), floats(B, M, 4), floats(4, 4)),
    "attention": Case(
        attentions,
        floats(B, 4, N, 8),
        *[floats(B, 4, M, 8)] * 2,
        bools(N, M),
        floats(B, 1, 1, M),
    ),
    "fully_masked_attention": Case(
        lambda x, bias: (
            attend(x, x, x, bias),
            attend(x, x, x, bias == 0),
            aten._scaled_dot_product_flash_attention_for_cpu(x, x, x, attn_mask=bias),
        ),
        floats(1, 1, 2, 4),
        given([[-INF, -INF], [0.0, -INF]]),
    ),
    "convolutions": Case(convolutions, floats(B, 4, H, W), floats(6, 4, 3, 2), floats(6)),
    "other_ranks": Case(
        lambda x, w: (
            F.conv3d(x, w, stride=(1, 2, 1), padding=1),
            F.conv_transpose3d(x, w[:2], stride=2),
            F.conv1d(x[:, :, 0, 0], w[:, :, 0, 0], padding=2, dilation=2),
        ),
        floats(B, 2, 3, 4, N),
        floats(3, 2, 2, 2, 3),
    ),
    "open_convolutions": Case(
        open_convolutions,
        floats(2, 2, Symbol(11, 16)),
        floats(2, 2, Symbol(3, 5)),
        floats(Symbol(3, 4)),
    ),
    "transposed": Case(transposed_convolutions, floats(B, 4, N, 4), floats(4, 3, 4, 3), floats(3)),
}

test_values = compare(CASES)


def test_einsum_widens_integers_only_in_a_plain_sum():
    def function(a):
        pairs = [torch.einsum(each, a, a) for each in ("ij,jk", "ij,ik->i", "ij,ij->")]
        return pairs, [torch.einsum(each, a) for each in ("ij->i", "ii", "ii->i")]

    check(Case(function, ints(3, 3, low=90, high=250, dtype=torch.uint8)), "static", "interpreter")
