"""The `taper` back end of `torch.compile`."""

from __future__ import annotations

import itertools
import re
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.descriptors import (
    PlainAOTInput,
    SyntheticBaseAOTInput,
    ViewBaseAOTInput,
)
from torch.fx import GraphModule, Node

from taper.dynamo import activations, effects, fallback, freezing, keeping
from taper.dynamo.boxed import Boxed, Constants, SharedMemoryError, selector
from taper.errors import Error, UnsupportedError
from taper.hardware import prepare_to_compile
from taper.importer.captured import Captured, find_device, import_captured, specialise
from taper.importer.destinations import check_destinations
from taper.importer.types import SYMBOLIC
from taper.program import Program, check_threads

_OPTIONS = "'fallback', 'freeze', 'target' and 'threads'"
#: How the runtime refuses arguments, which it does before it runs anything.
_SHARED_MEMORY = "is modified in place, but it shares memory with"
_LAZY_VIEW = re.compile(r"a lazily (negated|conjugated) view")
#: How many programs a graph keeps, if it needs one for each set of sizes.
_MOST_PROGRAMS = 64


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles a graph that Dynamo has captured. The `options` are `fallback`, `freeze`,
    `target` and `threads`."""
    if mode not in (None, "default"):
        raise Error(f"Taper has no mode {mode!r}; its options are {_OPTIONS}")
    options = dict(options or {})
    falls_back, freeze = _pop_flag(options, "fallback", True), _pop_flag(options, "freeze", False)
    threads, target = options.pop("threads", None), options.pop("target", None)
    if options:
        raise Error(f"unknown option {next(iter(options))!r}; Taper has {_OPTIONS}")
    check_threads(threads)
    target = None if target is None else prepare_to_compile(target)
    check_destinations(graph.graph)
    keeping.keep_assertions(graph)
    frozen = freezing.find_weights(graph, example_inputs) if freeze else set()
    names = list(map(_source_name, graph.graph.find_nodes(op="placeholder")))
    compile_graph = partial(
        _compile, names=names, build=_Builder(threads, target, falls_back).build
    )
    compiler = aot_autograd(
        inference_compiler=partial(compile_graph, frozen=frozen),
        # A forward graph hands weights to its backward graph, and both must see the same values.
        fw_compiler=partial(compile_graph, frozen=()),
        partition_fn=_partition,
        keep_inference_input_mutations=True,
    )
    compiled: Callable[..., Any] = compiler(graph, example_inputs)
    has_warned = False

    def run(*inputs: Any) -> Any:
        nonlocal has_warned
        try:
            return compiled(*inputs)
        except SharedMemoryError as error:
            if not falls_back:
                raise
            # Dynamo does not guard against aliases that its examples lacked. Only the graph
            # from before functionalisation shows a write to one input through another.
            if not has_warned:
                warnings.warn(f"Taper runs such calls in PyTorch: {error}", RuntimeWarning, 2)
                has_warned = True
        return graph(*inputs)

    return run


# `torch.compiler.reset()` calls this.
backend.reset = fallback.forget_reports  # type: ignore[attr-defined]


def _partition(
    joint: GraphModule, *args: Any, num_fwd_outputs: int, **kwargs: Any
) -> tuple[GraphModule, GraphModule]:
    graphs = keeping.partition(joint, *args, num_fwd_outputs=num_fwd_outputs, **kwargs)
    activations.save_channels_last(*graphs, num_fwd_outputs)
    return graphs


def _pop_flag(options: dict[str, Any], name: str, default: bool) -> bool:
    value = options.pop(name, default)
    if not isinstance(value, bool):
        raise Error(f"the option {name!r} must be True or False, not {value!r}")
    return value


def _source_name(placeholder: Node) -> str:
    """As the user's code spells the input: `x`, or `batch['mask']`."""
    source = getattr(placeholder, "_dynamo_source", None)
    return placeholder.name if source is None else re.sub(r"^[LG]\['(\w+)'\]", r"\1", source.name)


def _compile(
    graph: GraphModule,
    _: Sequence[Any],
    *,
    names: Sequence[str],
    frozen: Collection[int],
    build: fallback.Build,
) -> Boxed:
    effects.remove_tokens(graph)
    placeholders = graph.graph.find_nodes(op="placeholder")
    for node in placeholders:
        _reject_merged_inputs(node.meta.get("desc"), names)
    input_names = [
        names[origin.idx]
        if isinstance(origin := node.meta.get("desc"), PlainAOTInput)
        else node.name
        for node in placeholders
    ]

    weights = [at for at, node in enumerate(placeholders) if freezing.is_constant(node, frozen)]
    run = (
        freezing.freeze(partial(build, graph, input_names), weights)
        if weights
        else build(graph, input_names, {})
    )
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


@dataclass(frozen=True)
class _Builder:
    """Compiles a graph whole if it can; else for each set of sizes; else in parts."""

    threads: int | None
    #: None follows the tensors.
    target: str | None
    falls_back: bool

    def build(self, graph: GraphModule, names: Sequence[str], constants: Constants) -> Boxed:
        placeholders = graph.graph.find_nodes(op="placeholder")
        try:
            return _runner(import_captured(graph, names, constants), self.threads, self.target)
        except UnsupportedError as error:
            if not any(_has_symbols(node.meta.get("val")) for node in placeholders):
                if parts := self._build_parts(graph, graph, names, constants):
                    return parts
                raise
            reason = str(error)
        positions, earlier = list(constants), itertools.count()
        shared: Boxed | None = None

        def build_for(inputs: Sequence[Any]) -> Boxed:
            nonlocal shared
            if shared:
                return shared
            values, fixed = {at: inputs[at] for at in positions}, specialise(graph, inputs)
            try:
                run = _runner(import_captured(fixed, names, values), self.threads, self.target)
            except UnsupportedError:
                # No size is at fault, so the same cuts serve every size.
                if shared := self._build_parts(graph, fixed, names, values):
                    return shared
                raise
            if next(earlier) == torch._dynamo.config.recompile_limit:
                message = f"Taper keeps compiling a graph for new sizes, because of: {reason}"
                warnings.warn(message, RuntimeWarning, 2)
            return run

        return _specialised(build_for, placeholders)

    def _build_parts(
        self, graph: GraphModule, fixed: GraphModule, names: Sequence[str], constants: Constants
    ) -> Boxed | None:
        """`fixed` is the graph with constant sizes."""
        if not self.falls_back:
            return None
        traced = (node.meta.get("val") for node in fixed.graph.nodes)
        target = self.target or _target_of(find_device(traced))
        if not (refusals := fallback.find_refusals(fixed, target)):
            return None
        fallback.report(graph, refusals)
        return fallback.build_around(graph, refusals, names, constants, self.build)


def _has_symbols(traced: object) -> bool:
    values = traced.shape if isinstance(traced, torch.Tensor) else [traced]
    return any(isinstance(each, SYMBOLIC) for each in values)


def _specialised(build: Callable[[Sequence[Any]], Boxed], placeholders: Sequence[Node]) -> Boxed:
    """Compiles a program for each set of values that the graph's symbols take."""
    traced = [node.meta.get("val") for node in placeholders]
    numbers = selector([at for at, each in enumerate(traced) if isinstance(each, SYMBOLIC)])
    tensors = selector([at for at, each in enumerate(traced) if isinstance(each, torch.Tensor)])
    programs: dict[tuple[object, ...], Boxed] = {}

    def run(inputs: list[Any]) -> Sequence[Any]:
        # A backward graph is given only the symbols that it computes with.
        key = (*numbers(inputs), *map(attrgetter("shape"), tensors(inputs)))
        if (program := programs.get(key)) is None:
            program = programs[key] = build(inputs)
            for oldest in list(programs)[:-_MOST_PROGRAMS]:
                programs.pop(oldest, None)
        return program(inputs)

    return run


def _target_of(device: torch.device | None) -> str:
    if device is None:
        return "cpu"
    return torch.get_device_module(device).get_target() if device.type == "taper" else str(device)


def _runner(captured: Captured, threads: int | None, target: str | None) -> Boxed:
    home = prepare_to_compile(_target_of(captured.device))
    if target and captured.device and target != home:
        raise Error(f"the option 'target' is {target!r}, but the graph's tensors are on {home!r}")
    target = target or home
    program = Program(captured.module.compile(threads or 0, target=target), threads=threads)
    call, select, outputs = program.call_flat, selector(captured.arguments), captured.outputs
    program._draws_on_device = captured.device is not None and captured.device.type == "taper"

    def run(inputs: list[Any]) -> Sequence[Any]:
        try:
            results = call(select(inputs))
        except Error as error:
            if _SHARED_MEMORY in str(error):
                raise SharedMemoryError(*error.args) from None
            if not _LAZY_VIEW.search(str(error)):
                raise
            results = _call_resolved(program, select(inputs))
        returned = [output(inputs, results) for output in outputs]
        inputs.clear()
        return returned

    return run


def _call_resolved(program: Program, arguments: Sequence[Any]) -> list[Any]:
    """Calls with copies of the views that negate or conjugate their memory. Such views are rare,
    and asking each input first would slow every call."""
    written = [at for at, spec in enumerate(program.inputs) if spec.is_mutated]
    fallback.check_overlap(arguments, written, [spec.name for spec in program.inputs])
    resolved = [
        each.resolve_conj().resolve_neg() if isinstance(each, torch.Tensor) else each
        for each in arguments
    ]
    results = program.call_flat(resolved)
    for at in written:
        if resolved[at] is not arguments[at]:
            arguments[at].copy_(resolved[at])
    return results
