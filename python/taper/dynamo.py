"""The `taper` back end of `torch.compile`."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.source import is_from_unspecialized_param_buffer_source
from torch._functorch._aot_autograd.descriptors import PlainAOTInput
from torch.fx import GraphModule, Node

from taper.errors import Error
from taper.importer import aliases
from taper.importer.captured import Captured, import_captured
from taper.program import Program, check_threads

#: AOTAutograd passes one list, and expects it to be emptied.
Boxed = Callable[[list[Any]], Sequence[Any]]


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles a graph that Dynamo has captured. The `options` are `freeze` and `threads`."""
    if mode not in (None, "default"):
        raise Error(f"Taper has no mode {mode!r}; its options are 'freeze' and 'threads'")
    options = dict(options or {})
    freeze, threads = options.pop("freeze", False), options.pop("threads", None)
    if options:
        raise Error(f"unknown option {next(iter(options))!r}; Taper has 'freeze' and 'threads'")
    if not isinstance(freeze, bool):
        raise Error(f"the option 'freeze' must be True or False, not {freeze!r}")
    check_threads(threads)
    frozen = _freeze(graph, example_inputs) if freeze else set()
    compiler = aot_autograd(
        inference_compiler=partial(_compile, frozen=frozen, threads=threads),
        # A forward graph hands weights to its backward graph, and both must see the same values.
        fw_compiler=partial(_compile, frozen=(), threads=threads),
        keep_inference_input_mutations=True,
    )
    return compiler(graph, example_inputs)


def _freeze(graph: GraphModule, example_inputs: Sequence[Any]) -> set[int]:
    """Finds the parameters and buffers among the inputs, and cuts them off from autograd."""
    frozen = set()
    placeholders = graph.graph.find_nodes(op="placeholder")
    for index, (node, example) in enumerate(zip(placeholders, example_inputs, strict=True)):
        source = getattr(node, "_dynamo_source", None)
        in_module = source is not None and is_from_unspecialized_param_buffer_source(source)
        if not isinstance(example, torch.nn.Parameter if not in_module else torch.Tensor):
            continue
        frozen.add(index)
        if example.requires_grad and torch.is_grad_enabled():
            with graph.graph.inserting_after(placeholders[-1]):
                detached = graph.graph.call_method("detach", (node,))
            node.replace_all_uses_with(detached, detached.__ne__)
    graph.recompile()
    return frozen


def _compile(
    graph: GraphModule, _: Sequence[Any], *, frozen: Collection[int], threads: int | None
) -> Boxed:
    weights = [
        position
        for position, node in enumerate(graph.graph.find_nodes(op="placeholder"))
        if _is_constant(node, frozen)
    ]
    run = (
        _frozen(graph, weights, threads)
        if weights
        else _runner(import_captured(graph, {}), threads)
    )
    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _is_constant(node: Node, frozen: Collection[int]) -> bool:
    """A buffer that the graph writes to is state, and stays an input."""
    origin = node.meta.get("desc")
    return (
        isinstance(origin, PlainAOTInput)
        and origin.idx in frozen
        and not any(aliases.writes_to(user, node) for user in node.users)
    )


def _frozen(graph: GraphModule, positions: Sequence[int], threads: int | None) -> Boxed:
    """Dynamo reuses a graph for every instance of a module's class, so each set of weights gets
    its own program when it first arrives, and loses it when one of them dies."""
    select = _selector(positions)
    runners: dict[tuple[int, ...], tuple[Boxed, list[object]]] = {}

    def run(inputs: list[Any]) -> Sequence[Any]:
        weights = select(inputs)
        key = tuple(map(id, weights))
        if key not in runners:
            captured = import_captured(graph, dict(zip(positions, weights, strict=True)))
            watches: list[object] = [
                weakref.ref(weight, lambda _: runners.pop(key, None)) for weight in weights
            ]
            runners[key] = _runner(captured, threads), watches
        return runners[key][0](inputs)

    return run


def _runner(captured: Captured, threads: int | None) -> Boxed:
    call = Program(captured.module.compile(threads or 0), threads=threads).call_flat
    select, outputs = _selector(captured.arguments), captured.outputs

    def run(inputs: list[Any]) -> Sequence[Any]:
        results = call(select(inputs))
        returned = [output(inputs, results) for output in outputs]
        inputs.clear()
        return returned

    return run


def _selector(positions: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """Picks from hundreds of inputs without a loop in Python."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return lambda inputs: [inputs[position] for position in positions]
