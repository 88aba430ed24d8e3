"""Compares an entry on the eager device with the CPU, in each of its forms."""

import copy
import functools

import torch
from torch.utils import _pytree as pytree

import taper
from conformance.opinfo import gradients, samples
from conformance.opinfo.compare import find_difference
from conformance.opinfo.traces import UncountedError

#: PyTorch wants their other tensors on the CPU, whatever the device.
_HOST_OPERANDS = ("tensor_split",)


def _spread(x):
    """A copy with a gap after each element, which holds what would spoil a result."""
    gap = float("nan") if x.is_floating_point() or x.is_complex() else 1
    return x.new_full((*x.shape, 2), gap)[..., 1].copy_(x) if x.dim() else x


def _to_host(results):
    return [each.cpu() if torch.is_tensor(each) else each for each in pytree.tree_leaves(results)]


def _retarget(calls, device):
    """The same calls, for tensors on `device`."""

    def move(leaf):
        return device if isinstance(leaf, str | torch.device) and str(leaf) == "cpu" else leaf

    moved = copy.copy(calls)
    moved.leaves = list(map(move, calls.leaves))
    return moved


def _move(calls, tensors, device):
    count = 1 if calls.op.name in _HOST_OPERANDS else len(tensors)
    return [*(each.to(device) for each in tensors[:count]), *tensors[count:]]


def _call_plainly(op, x, args, kwargs):
    return op(x, *args, **kwargs)


def _call_in_place(op, x, args, kwargs):
    result = op.inplace_variant(x, *args, **kwargs)
    assert result is x or isinstance(x, list), "it does not return its first argument"
    return x


def _call_with_out(make_out, op, x, args, kwargs):
    results = op(x, *args, **kwargs)
    out = make_out(results) if torch.is_tensor(results) else tuple(map(make_out, results))
    op(x, *args, **kwargs, out=out)
    if pytree.tree_leaves(out)[0].is_cpu:
        # Some of its kernels fill `out` wrongly, as avg_pool3d's does, and are then no guide.
        torch.testing.assert_close(
            out, results if torch.is_tensor(out) else tuple(results), equal_nan=True
        )
    return out


def _list_forms(op, sample):
    """Each form's name, how it calls the entry, and what it does to the tensors first."""
    yield "functional", _call_plainly, None
    yield "non-contiguous", _call_plainly, _spread
    if op.inplace_variant and not sample.broadcasts_input:
        yield "in place", _call_in_place, None
        yield "in place and non-contiguous", _call_in_place, _spread
    if op.supports_out:
        yield "empty out", functools.partial(_call_with_out, lambda x: x.new_empty(0)), None
        gaps = functools.partial(_call_with_out, lambda x: _spread(torch.zeros_like(x)))
        yield "non-contiguous out", gaps, None


def _run(calls, call, arrange, device, widen=False):
    inputs = _move(calls, calls.make_inputs(widen), device)
    inputs = list(map(arrange, inputs)) if arrange else inputs
    [(x, args, kwargs)] = _retarget(calls, device).bind(inputs)
    results = pytree.tree_leaves(call(calls.op, x, args, kwargs))
    if inputs and calls.op.name != "to":
        assert all(each.device.type == device for each in filter(torch.is_tensor, results))
    return _to_host([results, inputs])


def _attempt(function):
    try:
        return function()
    except Exception:
        return None


def _find_forward_fault(calls):
    compared = 0
    for sample in calls.samples:
        for form, call, arrange in _list_forms(calls.op, sample):
            run = functools.partial(_run, samples.Calls(calls.op, [sample]), call, arrange)
            # The CPU refuses some forms of some samples, such as integers in place.
            if (expected := _attempt(functools.partial(run, "cpu"))) is None:
                continue
            compared += 1
            exact = functools.cache(
                functools.partial(_attempt, functools.partial(run, "cpu", True))
            )
            if difference := find_difference(run("taper"), expected, exact):
                return f"{form}: {difference}"
    if not compared:
        raise UncountedError("the CPU accepts no form")
    return None


def _find_gradient_fault(name, dtype, seed, count):
    try:
        calls = gradients.draw(name, dtype, seed, count)
    except UncountedError:
        return None

    def on_device(function):
        def run(*tensors):
            return _to_host(function(*_move(calls, tensors, "taper")))

        return run

    differentiate = functools.partial(gradients.differentiate, seed=seed)
    difference = find_difference(
        differentiate(_retarget(calls, "taper"), wrap=on_device),
        differentiate(calls),
        functools.cache(lambda: _attempt(lambda: differentiate(calls, widen=True))),
    )
    return difference and f"gradient: {difference}"


def find_fault(name, dtype, seed, count):
    # Only now, since it changes the process for good.
    import taper.device as device

    assert not device.is_cpu_fallback_enabled()
    calls = samples.draw(name, getattr(torch, dtype), seed, count=count)
    if calls is None:
        raise UncountedError("no dense, deterministic sample")
    try:
        return _find_forward_fault(calls) or _find_gradient_fault(name, dtype, seed, count)
    except NotImplementedError as error:
        raise taper.UnsupportedError(str(error).partition("\n")[0]) from None
