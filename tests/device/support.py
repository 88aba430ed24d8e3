import copy

import torch
from torch.utils import _pytree as pytree


def to_device(tree):
    """With the strides and gaps that the tensors have."""

    def move(x):
        base = torch.empty(0, dtype=x.dtype).set_(x.untyped_storage()).to("taper")
        return base.as_strided(x.shape, x.stride(), x.storage_offset())

    return pytree.tree_map_only(torch.Tensor, move, tree)


def to_host(tree):
    def move(x):
        assert x.device == torch.device("taper:0")
        return x.cpu()

    return pytree.tree_map_only(torch.Tensor, move, tree)


def check(function, *args, **tolerances):
    """Compares the results, and what becomes of the arguments, with the CPU's."""
    moved, args = to_device(args), copy.deepcopy(args)
    actual, expected = function(*moved), function(*args)
    torch.testing.assert_close(
        to_host((actual, moved)), (expected, args), equal_nan=True, **tolerances
    )
    return actual, expected
