"""Draws an entry's samples, and joins them into one module."""

import functools
import random
import warnings

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

COUNT = 5


@functools.cache
def entries():
    from torch.testing._internal.common_methods_invocations import op_db

    return {op.full_name: op for op in op_db}


@functools.cache
def foreach_entries():
    """Only the device is checked on these."""
    from torch.testing._internal import common_methods_invocations as lists

    kinds = ("unary", "binary", "pointwise", "reduce", "other")
    return {op.name: op for kind in kinds for op in getattr(lists, f"foreach_{kind}_op_db")}


def find_entry(name):
    return entries().get(name) or foreach_entries()[name]


def has_dtype(name, dtype):
    return dtype in find_entry(name).supported_dtypes("cpu")


class _Draws(TorchDispatchMode):
    """Notices random numbers, even where the entry restores the generator afterwards."""

    seen = False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if torch.Tag.nondeterministic_seeded not in op.tags:
            return op(*args, **(kwargs or {}))
        before = torch.get_rng_state()
        result = op(*args, **(kwargs or {}))
        self.seen |= not torch.equal(before, torch.get_rng_state())
        return result


class Calls(torch.nn.Module):
    """Calls an entry once for each sample. It takes all their tensors, and returns flat results."""

    def __init__(self, op, samples):
        super().__init__()
        self.op, self.samples = op, samples
        self.leaves, self.spec = pytree.tree_flatten([(s.input, s.args, s.kwargs) for s in samples])

    def make_inputs(self, widen=False):
        """Fresh copies, since some operators write to their arguments."""
        inputs = [each.detach().clone() for each in self.leaves if torch.is_tensor(each)]
        return tuple(map(_widen, inputs) if widen else inputs)

    def forward(self, *tensors):
        return pytree.tree_leaves(self.call_each(*tensors))

    def bind(self, tensors):
        """The input, args and kwargs of each sample."""
        given = iter(tensors)
        leaves = [next(given) if torch.is_tensor(each) else each for each in self.leaves]
        return pytree.tree_unflatten(leaves, self.spec)

    def call_each(self, *tensors):
        return [self.op(x, *args, **kwargs) for x, args, kwargs in self.bind(tensors)]


def _widen(x):
    if x.is_complex():
        return x.to(torch.complex128)
    return x.double() if x.is_floating_point() else x


def are_dense(values):
    tensors = filter(torch.is_tensor, values)
    return all(each.layout == torch.strided and not each.is_nested for each in tensors)


def _is_usable(op, sample):
    calls = Calls(op, [sample])
    if not are_dense(calls.leaves):
        return False
    try:
        with _Draws() as draws:
            results = calls(*calls.make_inputs())
    except Exception:
        return False
    return are_dense(results) and not draws.seen


def draw(name, dtype, seed, requires_grad=False, accepts=lambda calls: True, count=COUNT):
    """Up to `count` dense, deterministic samples that eager accepts; None if there are none."""
    op = find_entry(name)
    if op.has_nondeterministic_output:
        return None
    torch.manual_seed(seed)
    random.seed(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        samples = list(op.sample_inputs("cpu", dtype, requires_grad, set_seed=False))
        for sample in samples:
            # The foreach database leaves this note for PyTorch's own tests.
            sample.kwargs.pop("disable_fastpath", None)
        random.Random(seed).shuffle(samples)
        chosen = []
        for sample in samples:
            if len(chosen) < count and _is_usable(op, sample) and accepts(Calls(op, [sample])):
                chosen.append(sample)
    return Calls(op, chosen) if chosen else None
