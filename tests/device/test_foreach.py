import pytest
import torch

import taper
from tests.device.support import check, to_device


def members(*dtypes):
    shapes = [(3,), (4, 5), (70_001,), (0, 2), (2, 3, 4), (1,)]
    return [torch.rand(shape).add(1).to(dtype) for dtype in dtypes for shape in shapes]


CALLS = [
    lambda x, y: torch._foreach_add(x, y, alpha=0.3),
    lambda x, y: torch._foreach_sqrt_(x),
    lambda x, y: torch._foreach_addcdiv_(x, y, y, [i / 7 for i in range(len(x))]),
    lambda x, y: torch._foreach_addcmul_(x, y, y, torch.arange(len(x)) / 7),
    lambda x, y: torch._foreach_norm(x),
]


@pytest.mark.parametrize("call", CALLS)
def test_values(call):
    x, y = members(torch.float32, torch.float64), members(torch.float32, torch.float64)
    x[1], y[4] = x[1].T.contiguous().T, torch.rand(2, 3, 8)[..., ::2] + 1
    check(call, x, y, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("call", CALLS)
def test_one_launch_for_each_dtype(call, target):
    if target != "cpu":
        pytest.skip("a GPU has a launch for each member")
    x, y = to_device([members(torch.float32, torch.float64) for _ in range(2)])
    with taper.profile() as profile:
        call(x, y)
    assert len(profile.launches) == 2


def test_members_that_share_memory_go_in_order():
    def call(x):
        torch._foreach_mul_([x, x, x[:5]], 2.0)
        torch._foreach_add_([x[:50_000], x[50_000:]], [x[50_000:], x[:50_000]])

    check(call, torch.randn(100_000))


def test_autograd_sees_the_writes():
    x = torch.ones(3, device="taper", requires_grad=True)
    y = x.exp()
    with torch.no_grad():
        torch._foreach_mul_([y], 2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
    with torch.inference_mode():
        torch._foreach_mul_([torch.ones(3, device="taper")], 2)


def test_lists_of_two_lengths_are_refused():
    x = to_device(members(torch.float32))
    with pytest.raises(RuntimeError, match="same number of tensors"):
        torch._foreach_add(x, x[1:])
