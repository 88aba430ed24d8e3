"""Each template against eager PyTorch, at sizes on both sides of its tiles and chunks."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import taper
from tests.gpu.support import check, count_simulated, integers, list_kernels

NAN, INF = float("nan"), float("inf")
CLOSE = {"rtol": 1e-4, "atol": 1e-5}


def test_maps_and_transpositions(gpu):
    def function(x, row):
        turned = x.transpose(0, 2).contiguous()
        return x * row + 1, turned, (x > 0).mT.contiguous(), x[:, ::2].flip(2).double()

    others = [(integers(a, b, c), integers(c)) for a, b, c in ((32, 4, 64), (4, 70, 5))]
    check(gpu, function, integers(33, 17, 45), integers(45))
    check(gpu, function, integers(33, 17, 45), integers(45), others=others)


def test_borders(gpu):
    """Intel's driver for CPUs once overwrote the last element of the first."""
    check(gpu, lambda x: [F.pad(x, (n, 7 - n), value=9) for n in range(8)], torch.ones(1))
    check(gpu, lambda x: [F.pad(x, (n, 0), value=9) for n in range(1, 10)], torch.ones(1))


@pytest.mark.parametrize("shape", [(3, 20000), (20000, 3), (300, 257), (5, 7)], ids=str)
def test_reductions(gpu, shape):
    def function(x):
        return x.sum(), x.sum(0) + 1, x.sum(1), x.amax(0), x.argmin(1), (x > 2).any(1)

    check(gpu, function, integers(*shape))


def test_reductions_of_any_size(gpu):
    others = [(integers(*shape),) for shape in ((4, 30000), (30000, 4), (300, 70))]
    check(gpu, lambda x: (x.sum(), x.sum(0), x.amin(1)), integers(5, 6), others=others)


def test_a_long_sum_keeps_its_small_terms(gpu):
    def function(x):
        return x.sum(), x @ x, x.cumsum(0)[-1], x.view(-1, 8).sum(0)

    x = torch.full((1 << 21,), 0.1)
    actual = taper.compile(function, (x,), target=gpu)(x)
    torch.testing.assert_close(actual, function(x.double()), rtol=5e-6, atol=0, check_dtype=False)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("sizes", [(64, 32, 64), (70, 45, 131), (17, 600, 9), (2, 90, 70)], ids=str)
def test_products(gpu, dtype, sizes):
    rows, depth, columns = sizes
    frozen = integers(depth, columns, dtype=dtype)

    def function(x, w, transposed):
        return (x @ w).relu(), x @ transposed.T, x @ frozen, x @ (w + 1), transposed @ x.T

    shapes = (rows, depth), (depth, columns), (columns, depth)
    check(gpu, function, *(integers(*shape, dtype=dtype) for shape in shapes))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_the_largest_tiles(gpu, dtype):
    check(gpu, lambda x, w: x @ w, integers(250, 40, dtype=dtype), integers(40, 260, dtype=dtype))


@pytest.mark.parametrize("dtype", [torch.float64, torch.int64, torch.int8], ids=str)
def test_products_of_other_dtypes(gpu, dtype):
    x, w = integers(2, 40, 33, dtype=dtype), integers(2, 33, 70, dtype=dtype)
    check(gpu, lambda x, w: x @ w, x, w)


def test_products_of_any_size(gpu):
    sizes = (130, 20, 70), (4, 5000, 4)
    others = [(integers(m, k), integers(k, n)) for m, k, n in sizes]
    check(gpu, lambda x, w: x @ w - 1, integers(5, 6), integers(6, 7), others=others)


def test_few_tiles_share_out_their_depth(gpu):
    x, w = integers(20, 1024), integers(1024, 20)
    kernels = list_kernels(check(gpu, lambda x, w: (x @ w).relu(), x, w), x, w)
    assert kernels == ["matmul 20x20 over 1024", "totals for matmul 20x20 over 1024"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_convolutions(gpu, dtype):
    layers = nn.ModuleList(
        [
            nn.Conv2d(16, 40, 3, padding=1),
            nn.Conv2d(16, 24, (3, 2), stride=2, dilation=2, groups=2),
            nn.Conv2d(16, 16, 3, padding=1, groups=16),
            nn.MaxPool2d(3, 2, 1),
        ]
    ).to(dtype)
    for weight in layers.requires_grad_(False).parameters():
        weight.copy_(integers(*weight.shape))
    check(gpu, lambda x: [each(x).relu() for each in layers], integers(2, 16, 11, 9, dtype=dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_halves_take_the_tensor_cores(dtype):
    for function, shape in ((F.linear, (32, 32)), (F.conv1d, (32, 8, 3))):
        before = count_simulated("mma")
        inputs = integers(*shape, dtype=dtype), integers(*shape, dtype=dtype)
        check("cuda", lambda x, w, function=function: function(x, w), *inputs)
        assert (count_simulated("mma") > before) == (dtype != torch.float32)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("sizes", [(70, 70, 32, 32), (33, 130, 80, 70), (100, 9, 5, 3)], ids=str)
def test_attention(gpu, sizes, is_causal):
    queries, keys, depth, columns = sizes
    inputs = [torch.randn(2, 1, *x) for x in ((queries, depth), (keys, depth), (keys, columns))]

    def function(query, key, value):
        return F.scaled_dot_product_attention(query * 4, key, value, is_causal=is_causal) + 1

    kernels = list_kernels(check(gpu, function, *inputs, **CLOSE), *inputs)
    assert [each.split()[0] for each in kernels] == ["attention"]


def test_attention_with_a_mask_of_any_size(gpu):
    def make(queries, keys):
        mask = torch.randn(queries, keys)
        mask[0], mask[1, :-1], mask[2, -1], mask[3, 0] = -INF, -INF, NAN, INF
        return (*(torch.randn(2, 3, n, 8) for n in (queries, keys, keys)), mask)

    def function(query, key, value, mask):
        with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
            return F.scaled_dot_product_attention(query, key, value, mask)

    check(gpu, function, *make(7, 9), others=[make(40, 150)], **CLOSE)


def test_a_hidden_value_that_is_not_finite_still_spoils_its_column(gpu):
    query, value = torch.randn(1, 1, 200, 8), torch.randn(1, 1, 200, 8)
    value[..., 190, 3] = NAN

    def function(query, value):
        with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
            return F.scaled_dot_product_attention(query, query, value, is_causal=True)

    check(gpu, function, query, value, **CLOSE)


def test_scans(gpu):
    def function(x):
        return x.cumsum(1), x.cumsum(0), x.long().cumsum(1), x.sign().cumprod(1)

    check(gpu, function, integers(3, 5000))
    others = [(integers(*shape),) for shape in ((4, 2049), (70, 256), (4, 20000))]
    check(gpu, function, integers(5, 6), others=others)


@pytest.mark.parametrize("length", [1, 5, 256, 257, 1100])
def test_sorts(gpu, length):
    x = integers(3, length)
    x[0, ::3], x[1, ::4] = NAN, -0.0

    def function(x):
        return x.sort(stable=True), x.T.half().sort(dim=0, descending=True, stable=True)

    check(gpu, function, x)


def test_sorts_of_any_length(gpu):
    others = [(integers(2, length),) for length in (256, 300, 513, 1025)]
    check(gpu, lambda x: x.sort(stable=True), integers(2, 9), others=others)


@pytest.mark.parametrize("count", [7, 700])
def test_colliding_updates_apply_in_order(gpu, count):
    """Even the rounding of float sums is then that of one thread."""

    def function(x, rows, updates):
        columns = rows[:, None].expand(-1, 3)
        largest = x.scatter_reduce(0, columns, updates, "amax")
        return x.index_add(0, rows, updates), x.scatter(0, columns, updates), largest

    def make(count):
        return torch.randn(5, 3), torch.randint(5, (count,)), torch.randn(count, 3)

    check(gpu, function, *make(count), others=[make(count * 2)] * (count > 100))


def test_sizes_and_branches_that_depend_on_data(gpu):
    def function(x):
        def halve(count, y):
            return count + 1, y / 2

        count, y = torch.while_loop(lambda _, y: y.abs().max() > 1, halve, (torch.tensor(0), x))
        return x[x > 0], torch.cond(x.sum() > 0, torch.neg, torch.abs, (x,)), count, y

    program = check(gpu, function, integers(300) * 8 + 1)
    torch.testing.assert_close(program(-torch.ones(300)), function(-torch.ones(300)))
