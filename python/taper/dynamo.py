"""The `taper` back end of `torch.compile`."""

from __future__ import annotations

import re
import threading
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from operator import is_not, itemgetter
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.source import is_from_unspecialized_param_buffer_source
from torch._functorch._aot_autograd.descriptors import PlainAOTInput
from torch.fx import GraphModule, Node
from torch.nn import Parameter

from taper.errors import Error
from taper.importer import aliases
from taper.importer.captured import Captured, import_captured
from taper.importer.types import storage_of
from taper.program import Program, check_threads

#: AOTAutograd passes one list, and expects it to be emptied.
Boxed = Callable[[list[Any]], Sequence[Any]]
#: Compiles a graph, given the values of the inputs, by position, that become constants.
Builder = Callable[[Mapping[int, torch.Tensor]], Boxed]


class _SharedMemoryError(Error):
    """A program failed, and wrote nothing, on an input that it updates and that has an alias."""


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
    names = list(map(_source_name, graph.graph.find_nodes(op="placeholder")))
    compile_graph = partial(_compile, names=names, threads=threads)
    compiler = aot_autograd(
        inference_compiler=partial(compile_graph, frozen=frozen),
        # A forward graph hands weights to its backward graph, and both must see the same values.
        fw_compiler=partial(compile_graph, frozen=()),
        keep_inference_input_mutations=True,
    )
    compiled: Callable[..., Any] = compiler(graph, example_inputs)
    if frozen:
        return compiled

    def run(*inputs: Any) -> Any:
        try:
            return compiled(*inputs)
        except _SharedMemoryError:
            # Dynamo does not guard against aliases that its examples lacked. Only the graph
            # from before functionalisation shows a write to one input through another.
            return graph(*inputs)

    return run


def _source_name(placeholder: Node) -> str:
    """As the user's code spells the input: `x`, or `batch['mask']`."""
    source = getattr(placeholder, "_dynamo_source", None)
    return placeholder.name if source is None else re.sub(r"^[LG]\['(\w+)'\]", r"\1", source.name)


def _freeze(graph: GraphModule, example_inputs: Sequence[Any]) -> set[int]:
    """Finds the parameters and buffers among the inputs, and cuts them off from autograd."""
    frozen = set()
    placeholders = graph.graph.find_nodes(op="placeholder")
    for index, (node, example) in enumerate(zip(placeholders, example_inputs, strict=True)):
        source = getattr(node, "_dynamo_source", None)
        in_module = source is not None and is_from_unspecialized_param_buffer_source(source)
        if not isinstance(example, Parameter if not in_module else torch.Tensor):
            continue
        frozen.add(index)
        if example.requires_grad and torch.is_grad_enabled():
            with graph.graph.inserting_after(placeholders[-1]):
                detached = graph.graph.call_method("detach", (node,))
            node.replace_all_uses_with(detached, partial(is_not, detached))
    graph.recompile()
    return frozen


def _compile(
    graph: GraphModule,
    _: Sequence[Any],
    *,
    names: Sequence[str],
    frozen: Collection[int],
    threads: int | None,
) -> Boxed:
    placeholders = graph.graph.find_nodes(op="placeholder")
    input_names = [
        names[origin.idx]
        if isinstance(origin := node.meta.get("desc"), PlainAOTInput)
        else node.name
        for node in placeholders
    ]

    def build(constants: Mapping[int, torch.Tensor]) -> Boxed:
        return _runner(import_captured(graph, input_names, constants), threads)

    weights = [at for at, node in enumerate(placeholders) if _is_constant(node, frozen)]
    run = _frozen(build, weights) if weights else build({})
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


def _frozen(build: Builder, positions: Sequence[int]) -> Boxed:
    """Dynamo reuses a graph for every instance of a module's class, so each set of parameters
    gets its own program when it first arrives, and loses it when one of them dies."""
    programs: dict[tuple[int, ...], tuple[_FrozenProgram, list[object]]] = {}
    select: Callable[[list[Any]], Sequence[Any]] | None = None

    def run(inputs: list[Any]) -> Sequence[Any]:
        nonlocal select
        if select is None:
            select = _selector([at for at in positions if isinstance(inputs[at], Parameter)])
        parameters = select(inputs)
        key = tuple(map(id, parameters))
        if key not in programs:
            program = _FrozenProgram(build, {at: inputs[at] for at in positions})
            watches: list[object] = [
                weakref.ref(each, lambda _: programs.pop(key, None)) for each in parameters
            ]
            programs[key] = program, watches
        return programs[key][0].run(inputs)

    return run


class _FrozenProgram:
    """A buffer is constant only until it changes: another graph or eager code may keep state
    in it. The program is then compiled again, with that buffer as an input."""

    def __init__(self, build: Builder, weights: Mapping[int, torch.Tensor]) -> None:
        self._build = build
        self._lock = threading.Lock()
        # An inference tensor does not count its changes, so it is an input from the start.
        buffers = {
            at: each
            for at, each in weights.items()
            if not isinstance(each, Parameter) and not each.is_inference()
        }
        # Holding a buffer and its memory keeps their addresses from being reused.
        self._held = [(each, each.untyped_storage()) for each in buffers.values()]
        self._stamps = {at: _stamp(each) for at, each in buffers.items()}
        values = {
            at: each for at, each in weights.items() if isinstance(each, Parameter) or at in buffers
        }
        self._run = build(values)
        # A later compilation must not pick up changes to the parameters.
        self._values = {at: each.detach().clone() for at, each in values.items()} if buffers else {}

    def run(self, inputs: list[Any]) -> Sequence[Any]:
        with self._lock:
            changed = {at for at, stamp in self._stamps.items() if _stamp(inputs[at]) != stamp}
            if changed:
                values = {at: each for at, each in self._values.items() if at not in changed}
                self._run = self._build(values)
                self._stamps = {at: each for at, each in self._stamps.items() if at in values}
                self._values = values if self._stamps else {}
        return self._run(inputs)


def _stamp(buffer: torch.Tensor) -> tuple[int, int, int] | None:
    """Changes when a buffer is replaced, given other memory or written in place."""
    return None if buffer.is_inference() else (id(buffer), buffer.data_ptr(), buffer._version)


def _runner(captured: Captured, threads: int | None) -> Boxed:
    program = Program(captured.module.compile(threads or 0), threads=threads)
    call, select, outputs = program.call_flat, _selector(captured.arguments), captured.outputs

    def run(inputs: list[Any]) -> Sequence[Any]:
        try:
            results = call(select(inputs))
        except Error as error:
            if _writes_shared_memory(program, select(inputs)):
                raise _SharedMemoryError(*error.args) from None
            raise
        returned = [output(inputs, results) for output in outputs]
        inputs.clear()
        return returned

    return run


def _writes_shared_memory(program: Program, arguments: Sequence[Any]) -> bool:
    storages = list(map(storage_of, arguments))
    pairs = zip(program.inputs, storages, strict=True)
    return any(spec.is_mutated and storages.count(storage) > 1 for spec, storage in pairs)


def _selector(positions: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """Picks from hundreds of inputs without a loop in Python."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return lambda inputs: [inputs[position] for position in positions]
