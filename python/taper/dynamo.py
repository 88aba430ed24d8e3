"""The `taper` back end of `torch.compile`."""

from __future__ import annotations

import re
import threading
import warnings
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from operator import attrgetter, is_not, itemgetter
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.source import is_from_unspecialized_param_buffer_source
from torch._functorch._aot_autograd.descriptors import (
    PlainAOTInput,
    SyntheticBaseAOTInput,
    ViewBaseAOTInput,
)
from torch.fx import GraphModule, Node
from torch.nn import Parameter

from taper.errors import Error, UnsupportedError
from taper.importer import aliases
from taper.importer.captured import Captured, import_captured, specialise
from taper.importer.types import SYMBOLIC, storage_of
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
    has_warned = False

    def run(*inputs: Any) -> Any:
        nonlocal has_warned
        try:
            return compiled(*inputs)
        except _SharedMemoryError as error:
            # Dynamo does not guard against aliases that its examples lacked. Only the graph
            # from before functionalisation shows a write to one input through another.
            if not has_warned:
                warnings.warn(f"Taper runs such calls in PyTorch: {error}", RuntimeWarning, 2)
                has_warned = True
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
    for node in placeholders:
        _reject_merged_inputs(node.meta.get("desc"), names)
    input_names = [
        names[origin.idx]
        if isinstance(origin := node.meta.get("desc"), PlainAOTInput)
        else node.name
        for node in placeholders
    ]

    def build(constants: Mapping[int, torch.Tensor]) -> Boxed:
        try:
            return _runner(import_captured(graph, input_names, constants), threads)
        except UnsupportedError:
            # Dynamo passes every symbol as an input. If none is at fault, the first call raises.
            if not any(isinstance(node.meta.get("val"), SYMBOLIC) for node in placeholders):
                raise
        positions = list(constants)

        def build_for(inputs: Sequence[Any]) -> Boxed:
            values = {at: inputs[at] for at in positions}
            return _runner(import_captured(specialise(graph, inputs), input_names, values), threads)

        return _specialised(build_for, placeholders)

    weights = [at for at, node in enumerate(placeholders) if _is_constant(node, frozen)]
    run = _frozen(build, weights) if weights else build({})
    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _reject_merged_inputs(origin: object, names: Sequence[str]) -> None:
    """AOTAutograd replaces such inputs by their memory and writes their offsets into the graph.
    Nothing guards those offsets, so a later call could read and write the wrong elements."""
    if isinstance(origin, SyntheticBaseAOTInput | ViewBaseAOTInput):
        first = origin.base_of
        name = repr(names[first.idx]) if isinstance(first, PlainAOTInput) else "one"
        raise UnsupportedError(
            f"unsupported inputs that overlap in memory while one is modified in place: {name} "
            "and another; pass a clone, or pass one tensor and take its views in the function"
        )


def _specialised(build: Callable[[Sequence[Any]], Boxed], placeholders: Sequence[Node]) -> Boxed:
    """Compiles a program for each set of values that the graph's symbols take."""
    traced = [node.meta.get("val") for node in placeholders]
    numbers = _selector([at for at, each in enumerate(traced) if isinstance(each, SYMBOLIC)])
    tensors = _selector([at for at, each in enumerate(traced) if isinstance(each, torch.Tensor)])
    programs: dict[tuple[object, ...], Boxed] = {}

    def run(inputs: list[Any]) -> Sequence[Any]:
        # A backward graph is given only the symbols that it computes with.
        key = (*numbers(inputs), *map(attrgetter("shape"), tensors(inputs)))
        if key not in programs:
            programs[key] = build(inputs)
        return programs[key](inputs)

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
            program = _FrozenProgram(build, positions, inputs)
            watches: list[object] = [
                weakref.ref(each, lambda _: programs.pop(key, None)) for each in parameters
            ]
            programs[key] = program, watches
        return programs[key][0].run(inputs)

    return run


class _FrozenProgram:
    """Is compiled again when a weight changes. New parameters mean a new checkpoint, which is
    frozen in turn. A buffer that changes without them is state, and becomes an input."""

    def __init__(self, build: Builder, positions: Sequence[int], inputs: list[Any]) -> None:
        self._build = build
        self._lock = threading.Lock()
        self._freeze(positions, inputs)

    def run(self, inputs: list[Any]) -> Sequence[Any]:
        with self._lock:
            if not self._stamps.match(inputs):
                changed = self._stamps.changed(inputs)
                is_checkpoint = any(isinstance(inputs[at], Parameter) for at in changed)
                kept = [at for at in self._stamps.positions if is_checkpoint or at not in changed]
                self._freeze(kept, inputs)
            run = self._run
        return run(inputs)

    def _freeze(self, positions: Sequence[int], inputs: list[Any]) -> None:
        # An inference tensor does not count its changes, so such a buffer is taken for state.
        weights = {
            at: each
            for at in positions
            if isinstance(each := inputs[at], Parameter) or not each.is_inference()
        }
        self._stamps, self._run = _Stamps(weights), self._build(weights)


class _Stamps:
    """Notices when a weight is replaced, given other memory or written in place."""

    def __init__(self, weights: Mapping[int, torch.Tensor]) -> None:
        self.positions = list(weights)
        self._counted = [at for at, each in weights.items() if not each.is_inference()]
        self._select_all, self._select_counted = _selector(self.positions), _selector(self._counted)
        # This keeps addresses from being reused. A parameter must be free to end its program.
        self._held: list[object] = [each.untyped_storage() for each in weights.values()]
        self._held += [each for each in weights.values() if not isinstance(each, Parameter)]
        self._ids = list(map(id, weights.values()))
        self._addresses = [each.data_ptr() for each in weights.values()]
        self._versions = [weights[at]._version for at in self._counted]

    def match(self, inputs: list[Any]) -> bool:
        """Runs on every call, so it has no loop in Python."""
        weights = self._select_all(inputs)
        return (
            list(map(id, weights)) == self._ids
            and list(map(torch.Tensor.data_ptr, weights)) == self._addresses
            and list(map(attrgetter("_version"), self._select_counted(inputs))) == self._versions
        )

    def changed(self, inputs: list[Any]) -> set[int]:
        versions = dict(zip(self._counted, self._versions, strict=True))
        return {
            at
            for at, identity, address in zip(
                self.positions, self._ids, self._addresses, strict=True
            )
            if (id(inputs[at]), inputs[at].data_ptr()) != (identity, address)
            or (at in versions and inputs[at]._version != versions[at])
        }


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
