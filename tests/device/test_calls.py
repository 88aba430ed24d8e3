"""Strides, destinations, promotion and errors, which the device adds to the definitions."""

import itertools
import warnings

import pytest
import torch
import torch.nn.functional as F

from tests.device.support import check, to_device


def layouts():
    x = torch.randn(2, 3, 4, 5)
    yield x
    yield x.contiguous(memory_format=torch.channels_last)
    yield torch.randn(5, 4, 3, 2).permute(3, 2, 1, 0)
    yield torch.randn(2, 3, 8, 5)[:, :, ::2]
    yield torch.randn(3, 1, 5).expand(2, 3, 4, 5)
    yield torch.randn(3, 1, 1)
    yield torch.tensor(2.0)


def test_elementwise_results_have_the_strides_of_the_cpu():
    for x, y in itertools.product(layouts(), repeat=2):
        actual, expected = check(torch.sub, x, y)
        assert actual.stride() == expected.stride()


@pytest.mark.parametrize("order", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: F.conv2d(x, w),
        lambda x, w: F.max_pool2d(x, 2),
        lambda x, w: F.batch_norm(x, None, None, training=True),
        lambda x, w: F.interpolate(x, scale_factor=2),
        lambda x, w: torch.cat([x, x], 1),
        lambda x, w: torch.cat([x, x.contiguous()], 1),
        lambda x, w: x.masked_fill(x > 0, 0),
        lambda x, w: F.dropout(x) * 0,
        lambda x, w: F.hardswish(x // 2).flip(1).sort(2).values,
        lambda x, w: x.softmax(1),
        lambda x, w: x.double(),
    ],
)
def test_images_keep_their_memory_format(function, order):
    x = torch.randn(2, 3, 6, 6).contiguous(memory_format=order)
    actual, expected = check(function, x, torch.randn(4, 3, 3, 3))
    assert actual.stride() == expected.stride()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[1].add_(1),
        lambda x: x[:, 1].mul_(x[:, 2]),
        lambda x: x.T.sub_(x[0, :1].clone()),
        lambda x: x.add_(x),
        lambda x: x.diagonal().zero_(),
        lambda x: x[0].expand(3, 4).fill_(2),
        lambda x: x.fill_(x[1, 1]),
        lambda x: x.unfold(1, 2, 2).cumsum_(0),
        lambda x: x.view(torch.int32).bitwise_and_(255).float(),
        lambda x: x.addmm_(x.clone(), x.clone()),
        lambda x: x.index_put_((torch.tensor([0, 2]),), x[1].clone()),
        lambda x: torch.cumsum(x, 1, out=x),
        lambda x: torch.view_as_complex(x.view(4, 2, 2)).mul_(1 + 2j),
        lambda x: torch.view_as_complex(x.view(4, 2, 2)).conj().add_(1j),
        lambda x: torch.view_as_complex(x.view(4, 2, 2)).conj().imag.exp(),
        lambda x: x.resize_(5, 4)[:4].clone() + x[4:].zero_(),
        lambda x: x[:0].add_(1),
        lambda x: torch.arange(16, out=x),
        lambda x: torch.ops.aten._reshape_alias_copy(x.T, (16,), (1,)),
        lambda x: torch.linalg.vector_norm(torch.complex(x, x), dim=0, out=x[0]),
        lambda x: x.mul_(9).long().gcd_(x.long().T),
    ],
)
def test_writes_show_through_views(function):
    check(function, torch.randn(4, 4))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[0].expand(4, 4).add_(1), "more than one element"),
        (lambda x: x[1:].add_(x[:-1]), "refer to a single memory location"),
        (lambda x: x[1:].copy_(x[:-1]), "refer to a single memory location"),
        (lambda x: torch.cat([x[1], x[2]], out=x[0, :1].expand(8)), "more than one element"),
        (lambda x: x[0].add_(x.clone()), r"shape \[4\] doesn't match the broadcast shape \[4, 4\]"),
        (lambda x: torch.exp(x, out=x.long()), "cannot be stored in a tensor of int64|cast"),
        (lambda x: x.index_put_((torch.arange(4),), x), "refer to a single memory location"),
        (lambda x: torch.cat([x[2:], x[:2]], out=x), "refer to a single memory location"),
        (lambda x: x + x[:3], r"size of tensor a \(4\) must match .* \(3\)"),
        (lambda x: x @ x[:3], "4.*3"),
        (lambda x: x.sum(2), "2"),
        (lambda x: x[torch.tensor([4])], "4"),
    ],
)
def test_what_the_cpu_refuses(function, message):
    x = torch.randn(4, 4)
    moved = to_device(x)
    for each in (x.clone(), moved):
        with pytest.raises((RuntimeError, IndexError), match=message):
            function(each)
    assert moved.cpu().equal(x)


def test_out_is_resized_with_a_warning_unless_it_is_empty():
    x = torch.ones(2, 3, device="taper")
    for function in (torch.neg, lambda x, out: torch.cumsum(x, 0, out=out)):
        with warnings.catch_warnings(action="error"):
            assert function(x, out=x.new_empty(0)).shape == x.shape
        with pytest.warns(UserWarning, match="was resized"):
            assert function(x, out=x.new_empty(5)).shape == x.shape


def test_numbers_and_points_promote_less():
    half, wide = torch.randn(1).half(), torch.tensor(2.0).double()
    check(lambda x, y: (x * y, y * y, x * 2.5, x[0] * y, x.int() * 2.5, x.bool() + 1), half, wide)


def test_the_default_dtype_holds():
    torch.set_default_dtype(torch.float64)
    try:
        check(lambda x: (x / 3, x.sqrt(), x * 0.1, x == 2**24 + 0.5), torch.tensor([2**24, 5]))
    finally:
        torch.set_default_dtype(torch.float32)


def test_only_points_and_indices_may_be_on_the_cpu():
    x = torch.arange(3.0, device="taper")
    assert (x * torch.tensor(2.0))[torch.tensor([2])].item() == 4
    with pytest.raises(RuntimeError, match=r"two devices, taper:0 and cpu; `other`"):
        x + torch.ones(3)
    with pytest.raises(RuntimeError, match="two devices"):
        torch.tensor(1.0).add_(x[0])


def test_new_sizes_and_numbers_compile_nothing():
    def step(rows, width):
        x, w = torch.randn(rows, width), torch.randn(width + 1, width)
        check(lambda x, w: F.layer_norm(F.linear(x, w) * (rows / 7), [width + 1]).amax(0), x, w)
        check(F.conv2d, torch.randn(rows, 2, width, rows + 3), torch.ones(3, 2, 3, 3))
        check(lambda x: F.pad(x, (rows, 2), "reflect"), torch.randn(2, 40))
        check(lambda x: torch.linspace(0, 1, width, device=x.device), x)
        assert torch.randint(width, (rows,), device="taper").cpu().max() < width

    step(2, 5)
    count = torch.taper.kernel_count()
    for rows, width in ((3, 4), (17, 33), (5, 5)):
        step(rows, width)
    assert torch.taper.kernel_count() == count


def test_an_argument_that_must_be_constant_gets_a_kernel_for_each_value():
    counts = []
    for sections in (2, 3, 2):
        check(lambda x, n=sections: torch.ops.aten.polygamma(n + 5, x), torch.rand(7) + 1)
        counts.append(torch.taper.kernel_count())
    assert counts == [counts[0], counts[0] + 1, counts[0] + 1]


def test_long_lists_need_few_kernels():
    before = torch.taper.kernel_count()
    for count in range(1, 90, 4):
        check(torch.stack, [torch.tensor([i, -i, 7], dtype=torch.int16) for i in range(count)])
    assert torch.taper.kernel_count() - before <= 12
    check(torch.cat, [torch.tensor([2049]), *torch.ones(9, 1).half(), torch.ones(1)])


def test_random_integers_stay_in_range_when_they_are_rounded():
    x = torch.randint(1000, (20_000,), dtype=torch.bfloat16, device="taper").cpu()
    assert (x.min(), x.max()) == (0, 996)


def test_histograms_count_integers_too():
    x = torch.tensor([0, 2, 2, 3], dtype=torch.int32, device="taper")
    assert torch.histc(x, 4, 0, 3).cpu().equal(torch.tensor([1, 0, 2, 1], dtype=torch.int32))


def test_an_undefined_operator_raises_or_falls_back():
    x = torch.diag(torch.tensor([1.0, 2.0])).to("taper")
    with pytest.raises(NotImplementedError, match=r"aten\.linalg_eig has no definition"):
        torch.linalg.eig(x)
    torch.taper.set_cpu_fallback(True)
    with warnings.catch_warnings(record=True, action="always") as caught:
        values = [torch.linalg.eig(x).eigenvalues for _ in range(2)]
    assert ["aten.linalg_eig" in str(each.message) for each in caught] == [True]
    assert values[1].is_taper and values[1].tolist() == [1, 2]
