"""Runs in PyTorch the operators that Taper refuses, between compiled parts."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Graph, GraphModule, Node

from taper import _compiler
from taper.dynamo.boxed import Boxed, Constants, SharedMemoryError
from taper.dynamo.parts import Cutter, is_free, with_members
from taper.errors import UnsupportedError
from taper.importer import aliases
from taper.importer.captured import import_captured
from taper.importer.origins import Origin, origin_of
from taper.importer.types import dense_order, expression_of, storage_of

#: Compiles a graph, given the names of its inputs and those that are constants.
Build = Callable[[GraphModule, Sequence[str], Constants], Boxed]

_QUANTIZED = (torch.qint8, torch.quint8, torch.qint32, torch.quint4x2, torch.quint2x4)

#: Dynamo compiles a line again for other sizes, which is no news.
_reported: set[tuple[str, Origin]] = set()


def find_refusals(graph: GraphModule, target: str) -> dict[str, str]:
    """Why Taper refuses each step that it does, by the node's name.

    A definition may refuse some of its arguments, so only the compiler can tell. It is asked about
    halves of the graph in turn, and to generate code only if it lowers them all.
    """
    cutter = Cutter(graph)

    def search(
        steps: Sequence[Node], attempt: Callable[[_compiler.Module], object]
    ) -> Iterator[tuple[str, str]]:
        part = cutter.cut(steps)
        try:
            attempt(import_captured(part.graph, [each.name for each in part.inputs], {}).module)
            return
        except UnsupportedError as error:
            reason = str(error)
        if len(steps) == 1:
            yield steps[0].name, reason
        else:
            yield from search(steps[: len(steps) // 2], attempt)
            yield from search(steps[len(steps) // 2 :], attempt)

    refusals = dict(search(cutter.steps, lambda module: module.lower(_compiler.Stage.core, [])))
    refusals = refusals or dict(
        search(cutter.steps, lambda module: module.compile(1, target=target))
    )
    readers = _find_quantized_readers(graph.graph)
    return refusals | dict.fromkeys(readers, "it reads a quantized tensor")


def _find_quantized_readers(graph: Graph) -> Iterator[str]:
    """A trace shows a quantized tensor as one of floats, so this follows it from its source."""
    quantized: set[Node] = set()
    for node in graph.nodes:
        reads = not quantized.isdisjoint(node.all_input_nodes)
        if reads and node.op != "output" and not is_free(node):
            yield node.name
        name = getattr(node.target, "__name__", "").partition(".")[0]
        makes = any(each in _QUANTIZED for each in node.args if isinstance(each, torch.dtype))
        if makes or (reads and name not in ("dequantize", "int_repr")):
            quantized.add(node)


def report(graph: GraphModule, refusals: Mapping[str, str]) -> None:
    """Warns once for each operator."""
    uses: dict[str, list[Node]] = {}
    for node in graph.graph.nodes:
        if node.name in refusals:
            uses.setdefault(_operator_name(node), []).append(node)
    for name, nodes in uses.items():
        places = {(name, origin_of(node)) for node in nodes}
        if not places <= _reported:
            reason = refusals[nodes[0].name].removeprefix("unsupported operators:\n").strip()
            file, line, _ = origin_of(nodes[0])
            message = f"Taper runs {name} in PyTorch, as it is unsupported here: {reason}"
            warnings.warn_explicit(message, RuntimeWarning, file or "<graph>", line, __name__)
            _reported.update(places)


def forget_reports() -> None:
    _reported.clear()


def _operator_name(node: Node) -> str:
    if node.op == "output":
        return "the views that a graph returns"
    # Functionalisation wraps an operator that writes.
    op = next((each for each in node.args if isinstance(each, OpOverload)), node.target)
    return str(op).removesuffix(".default")


def build_around(
    graph: GraphModule,
    refused: Collection[str],
    names: Sequence[str],
    constants: Constants,
    build: Build,
) -> Boxed:
    """Compiles the steps between the `refused` ones, and joins them in a graph for PyTorch."""
    cutter, joined = Cutter(graph), Graph()
    placeholders = graph.graph.find_nodes(op="placeholder")
    name_of = dict(zip(placeholders, names, strict=True))
    values = {placeholders[at]: value for at, value in constants.items()}
    copies = {node: joined.placeholder(node.name) for node in placeholders}

    def find(node: Node) -> Node:
        if node not in copies:
            assert is_free(node)
            copies[node] = joined.node_copy(node, find)
        return copies[node]

    def add_eager(step: Node) -> None:
        for node in with_members(step):
            copies[node] = joined.node_copy(node, find)
            if (order := _order_of_new_tensor(node, step)) is not None:
                copies[node] = joined.call_function(_lay_out, (copies[node], order))

    def add_compiled(steps: Sequence[Node]) -> None:
        part = cutter.cut(steps)
        run = build(
            part.graph,
            [name_of.get(node, node.name) for node in part.inputs],
            {at: values[node] for at, node in enumerate(part.inputs) if node in values},
        )
        results = joined.call_function(run, (list(map(find, part.inputs)),))
        for index, node in enumerate(part.outputs):
            copies[node] = joined.call_function(operator.getitem, (results, index))

    def is_eager(step: Node) -> bool:
        return step.name in refused or step.op == "output" or _has_gaps(step)

    for eager, steps in groupby(cutter.steps, is_eager):
        if eager:
            for step in steps:
                add_eager(step)
        else:
            add_compiled(list(steps))
    written = [
        at
        for at, node in enumerate(placeholders)
        if any(aliases.writes_to(user, node) for user in node.users)
    ]
    return _runner(GraphModule(graph, joined), written, list(names))


def _runner(joined: GraphModule, written: Sequence[int], names: Sequence[str]) -> Boxed:
    def run(inputs: list[Any]) -> Sequence[Any]:
        # No part sees both the input that is written and an alias that another part reads.
        if written:
            check_overlap(inputs, written, names)
        results: Sequence[Any] = joined.forward(*inputs)
        inputs.clear()
        return results

    return run


def check_overlap(inputs: Sequence[Any], written: Sequence[int], names: Sequence[str]) -> None:
    spans = {
        at: _span(each)
        for at, each in enumerate(inputs)
        if storage_of(each) is not None and each.numel()
    }
    reached, previous = 0, -1
    for at in sorted(spans, key=spans.__getitem__):
        start, end = spans[at]
        if start < reached and (at in written or previous in written):
            modified, other = (at, previous) if at in written else (previous, at)
            raise SharedMemoryError(
                f"argument {names[modified]!r} is modified in place, but shares memory with "
                f"argument {names[other]!r}"
            )
        if end > reached:
            reached, previous = end, at


def _span(tensor: torch.Tensor) -> tuple[int, int]:
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size()


def _new_tensor(node: Node, step: Node) -> torch.Tensor | None:
    """What the trace has for `node`, a result of `step`, unless it is one of the operands."""
    traced = node.meta.get("val")
    operands = {storage_of(each.meta.get("val")) for each in step.all_input_nodes}
    return None if storage_of(traced) in {None, *operands} else traced


def _order_of_new_tensor(node: Node, step: Node) -> list[int] | None:
    traced = _new_tensor(node, step)
    if traced is None or expression_of(traced.storage_offset()) != 0:
        return None
    return dense_order(traced)


def _has_gaps(step: Node) -> bool:
    """A program's results are dense, but PyTorch takes the views of one by its traced strides."""
    return any(
        _new_tensor(node, step) is not None and _order_of_new_tensor(node, step) is None
        for node in with_members(step)
    )


def _lay_out(tensor: torch.Tensor | None, order: list[int]) -> torch.Tensor | None:
    """PyTorch's kernels do not always give the strides that its tracer predicts."""
    if tensor is None or (tensor.permute(order).is_contiguous() and not tensor.storage_offset()):
        return tensor
    return torch.empty_permuted(
        tensor.shape, order, dtype=tensor.dtype, device=tensor.device
    ).copy_(tensor)
