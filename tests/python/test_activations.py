"""What a convolution saves for the backward pass may be channels-last. Nothing else may show it."""

import pytest
import torch
import torch.nn.functional as F
from torch.autograd.graph import saved_tensors_hooks


@torch.library.custom_op("activation_tests::scale", mutates_args=())
def scale(x: torch.Tensor, by: torch.Tensor) -> torch.Tensor:
    return x * by


scale.register_fake(lambda x, by: x.new_empty(x.shape))


class Square(torch.autograd.Function):
    """Both passes need PyTorch, and the second takes a view of what it gives."""

    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return scale(x, x)

    @staticmethod
    def backward(context, gradient):
        [x] = context.saved_tensors
        return (2 * scale(x, gradient).view(-1)).view(x.shape)


def plain(x, w):
    return F.conv2d(F.conv2d(x, w).tanh(), w).sin()


def with_views(x, w):
    y = F.conv2d(x, w).tanh()
    return y.flatten(1).cumsum(1).sin(), F.conv2d(y, w), y


def with_detaches(x, w):
    """A ReLU saves its result through a detach, and so does a result of the function."""
    y = F.conv2d(x, w).relu()
    z = F.conv2d(F.max_pool2d(y, 2, 1), w).relu()
    return z, z.detach() * y.mean()


def with_fallback(x, w):
    return F.conv2d(Square.apply(F.conv2d(x, w).tanh()), w)


def with_fixed_sizes(x, w):
    """Each size of the input needs a program of its own."""
    y = F.conv2d(F.conv2d(x, w).tanh(), w).tanh()
    return torch.linalg.svdvals(y.flatten(1))


def check(function, compiled, batch=2):
    generator = torch.Generator().manual_seed(batch)
    x = torch.randn(batch, 4, 7, 9, generator=generator, requires_grad=True)
    w = (torch.randn(4, 4, 3, 3, generator=generator) / 6).requires_grad_()
    outcomes = []
    for run in (compiled, function):
        results = run(x, w)
        results = results if isinstance(results, tuple) else (results,)
        gradients = torch.autograd.grad(sum(each.square().mean() for each in results), (x, w))
        outcomes.append([*results, *gradients])
    torch.testing.assert_close(*outcomes, check_stride=True)


@pytest.fixture(autouse=True)
def reset():
    torch.compiler.reset()


@pytest.mark.filterwarnings("ignore:Taper runs")
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function", [plain, with_views, with_detaches, with_fallback, with_fixed_sizes]
)
def test_results_and_gradients(function, dynamic):
    compiled = torch.compile(function, backend="taper", dynamic=dynamic)
    for batch in (2, 3) if dynamic else (2,):
        check(function, compiled, batch)


def test_a_hook_may_lay_them_out_anew():
    seen = []

    def pack(tensor):
        seen.append(not tensor.is_contiguous() and tensor.permute(0, 2, 3, 1).is_contiguous())
        return tensor.detach().contiguous()

    with saved_tensors_hooks(pack, lambda tensor: tensor):
        check(plain, torch.compile(plain, backend="taper"))
    assert any(seen)


def test_a_relu_is_saved_once_and_channels_last():
    saved = []

    def pack(tensor):
        saved.append(tensor)
        return tensor

    x, w = torch.randn(2, 4, 7, 9), torch.randn(4, 4, 3, 3, requires_grad=True)
    with saved_tensors_hooks(pack, lambda tensor: tensor):
        torch.compile(lambda x: F.max_pool2d(F.conv2d(x, w).relu(), 2), backend="taper")(x)
    activations = [each for each in saved if each.shape == (2, 4, 5, 7)]
    assert len({each.data_ptr() for each in activations}) == 1
    assert all(each.stride(1) == 1 for each in activations)
