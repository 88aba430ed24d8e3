"""Compares an entry's gradients under `torch.compile` with eager's."""

import functools

import torch
from torch.utils import _pytree as pytree

from conformance.opinfo import samples
from conformance.opinfo.compare import find_difference
from conformance.opinfo.traces import UncountedError


def _forward(calls, *tensors):
    """The float results, less what the entry leaves open, such as the signs of eigenvectors."""
    pairs = zip(calls.samples, calls.call_each(*tensors), strict=True)
    results = pytree.tree_leaves([sample.output_process_fn_grad(each) for sample, each in pairs])
    return [x for x in results if torch.is_tensor(x) and (x.is_floating_point() or x.is_complex())]


def differentiate(calls, seed, wrap=lambda function: function, widen=False):
    inputs = calls.make_inputs(widen)
    originals = filter(torch.is_tensor, calls.leaves)
    pairs = zip(inputs, originals, strict=True)
    leaves = [each.requires_grad_() for each, original in pairs if original.requires_grad]
    results = wrap(lambda *tensors: _forward(calls, *tensors))(*inputs)
    generator = torch.Generator().manual_seed(seed)

    def draw_like(x):
        dtype = torch.complex64 if x.is_complex() else torch.float32
        return torch.randn(x.shape, dtype=dtype, generator=generator).to(x.dtype)

    # A compiled function may mark more results than eager does, which must not move the draws.
    drawn = [(each, draw_like(each)) for each in results]
    outputs, grads = zip(*(pair for pair in drawn if pair[0].requires_grad), strict=True)
    return torch.autograd.grad(outputs, leaves, grads, materialize_grads=True)


def _is_differentiable(calls):
    try:
        return all(each.layout == torch.strided for each in differentiate(calls, 0))
    except Exception:
        return False


def _compile(function, **options):
    torch.compiler.reset()
    # Dynamo would be slow to step through the entry, and could leave parts of it to eager.
    whole = torch.compiler.allow_in_graph(function)
    return torch.compile(lambda *xs: whole(*xs), fullgraph=True, dynamic=False, **options)


def draw(name, dtype, seed, count):
    op, dtype = samples.find_entry(name), getattr(torch, dtype)
    if not op.supports_autograd or dtype not in op.supported_backward_dtypes("cpu"):
        raise UncountedError("not differentiable")
    calls = samples.draw(
        name, dtype, seed, requires_grad=True, accepts=_is_differentiable, count=count
    )
    if calls is None:
        raise UncountedError("no dense, deterministic, differentiable sample")
    return calls


def find_fault(name, dtype, seed, count):
    calls = draw(name, dtype, seed, count)
    expected = differentiate(calls, seed)

    @functools.cache
    def get_exact():
        try:
            return differentiate(calls, seed, widen=True)
        except Exception:
            return None

    def compare(**options):
        actual = differentiate(calls, seed, functools.partial(_compile, **options))
        return find_difference(actual, expected, get_exact)

    def require_counted():
        """Taper compiles the graphs that `aot_eager` runs, so only a failure needs this."""
        try:
            difference = compare(backend="aot_eager")
        except Exception as error:
            raise UncountedError(f"aot_eager fails: {error}".splitlines()[0]) from None
        if difference:
            raise UncountedError(f"aot_eager differs from eager: {difference}")

    try:
        fault = compare(backend="taper", options={"fallback": False, "threads": 1})
    except Exception as error:
        require_counted()
        raise getattr(error, "inner_exception", error) from None
    if fault:
        require_counted()
    return fault
