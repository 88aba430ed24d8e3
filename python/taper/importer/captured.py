"""Imports a functional graph that AOTAutograd has captured for `torch.compile`.

The code around such a graph relies on the strides and the aliases of the trace. The function
therefore returns only whole buffers, and outputs that are views are made from those.
"""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.fx.passes.fake_tensor_prop import FakeTensorProp

from taper import _compiler
from taper.importer import aliases
from taper.importer.emitter import Value
from taper.importer.graph import GraphImporter
from taper.importer.symbols import UNBOUNDED, to_bounds
from taper.importer.tracing import without_autocast
from taper.importer.types import OWN_ORDER, dense_order, expression_of, order_of, storage_of

#: Makes one of the graph's outputs from its inputs and the function's results.
Output = Callable[[Sequence[Any], Sequence[Any]], Any]


@dataclass(frozen=True)
class Captured:
    module: _compiler.Module
    #: The position among the graph's inputs of each of the function's arguments.
    arguments: list[int]
    outputs: list[Output]
    #: That of an input or an output which is not on the CPU.
    device: torch.device | None = None


def import_captured(
    graph: GraphModule, names: Sequence[str], frozen: Mapping[int, torch.Tensor]
) -> Captured:
    """`names` are the inputs' in messages. `frozen` has the values of the inputs, by position,
    that become constants."""
    placeholders = graph.graph.find_nodes(op="placeholder")
    traced: list[Any] = [node.meta.get("val") for node in placeholders]
    tensors = {
        position: value
        for position, value in enumerate(traced)
        if isinstance(value, torch.Tensor) and position not in frozen
    }
    sizes: list[Any] = [size for tensor in tensors.values() for size in tensor.shape]
    symbols = {each.node.expr: each.node for each in (*sizes, *traced) if _is_dynamic(each)}
    determined = {size.node.expr for size in sizes if _is_dynamic(size)}

    def bounds(symbol: sympy.Symbol) -> tuple[int, int]:
        limits = next(iter(symbols.values())).shape_env.var_to_range.get(symbol)
        return (0, UNBOUNDED) if limits is None else to_bounds(limits)

    def is_argument(position: int) -> bool:
        value = traced[position]
        if isinstance(value, torch.SymInt):
            return _is_dynamic(value) and value.node.expr not in determined
        if position in tensors:
            return bool(placeholders[position].users) or any(
                map(_is_dynamic, tensors[position].shape)
            )
        return isinstance(value, torch.SymFloat | torch.SymBool)

    weights = {placeholders[at]: (placeholders[at].name, value) for at, value in frozen.items()}
    importer = GraphImporter(graph.graph, weights, bounds, copy_weights=False)
    arguments = list(filter(is_argument, range(len(placeholders))))
    importer.add_arguments([(placeholders[each], names[each]) for each in arguments])
    importer.transcribe()
    returned: Any = graph.graph.output_node().args[0]
    outputs = _Outputs(importer, placeholders, returned)
    makers = list(map(outputs.describe, returned))
    return Captured(importer.finish(), arguments, makers, outputs.device)


def specialise(graph: GraphModule, inputs: Sequence[Any]) -> GraphModule:
    """A copy of a graph with symbolic sizes that has those of `inputs` instead."""
    fixed = GraphModule(graph, copy.deepcopy(graph.graph))
    mode = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True)
    fakes = [
        mode.from_tensor(each.detach()) if isinstance(each, torch.Tensor) else each
        for each in inputs
    ]
    for at, node in enumerate(fixed.graph.find_nodes(op="placeholder")):
        if OWN_ORDER in node.meta:
            # The graph's views were traced for these strides.
            fakes[at] = fakes[at].contiguous()
    for node in fixed.graph.nodes:
        # These name the symbols of the first trace.
        node.meta.pop("unbacked_bindings", None)
    # The graph already has the casts of the autocast region that it was traced in.
    with torch.no_grad(), without_autocast():
        FakeTensorProp(fixed, mode).propagate_dont_convert_inputs(*fakes)
    return fixed


def _is_dynamic(size: object) -> bool:
    return isinstance(size, torch.SymInt) and not size.node.expr.is_Integer


def find_device(traced: Iterable[object]) -> torch.device | None:
    """That of the first tensor which is not on the CPU."""
    return next((x.device for x in traced if isinstance(x, torch.Tensor) and not x.is_cpu), None)


class _Outputs:
    def __init__(
        self, importer: GraphImporter, placeholders: Sequence[Node], returned: Sequence[object]
    ) -> None:
        self._importer = importer
        self._inputs = {node: position for position, node in enumerate(placeholders)}
        nodes = {each for each in returned if isinstance(each, Node)}
        self._sharers = Counter(storage_of(node.meta.get("val")) for node in nodes)
        self._results: dict[object, int] = {}
        traced = (node.meta.get("val") for node in (*placeholders, *nodes))
        self.device = find_device(traced)

    def describe(self, node: object) -> Output:
        if not isinstance(node, Node):
            return lambda inputs, results: node
        if node in self._inputs:
            position = self._inputs[node]
            return lambda inputs, results: inputs[position]
        traced = node.meta.get("val")
        if not isinstance(traced, torch.Tensor):
            return self._result(node, self._importer[node])
        if OWN_ORDER in node.meta:
            return self._result(node, self._importer[node], node.meta[OWN_ORDER])
        base = aliases.base_of(node)
        is_whole = dense_order(traced) is not None and expression_of(traced.storage_offset()) == 0
        stands_alone = is_whole and self._sharers[storage_of(traced)] == 1
        if base in self._inputs:
            return self._view(self.describe(base), base.meta["val"], traced)
        if stands_alone or dense_order(base.meta["val"]) is None:
            base = node
        buffer = self._result(base, self._importer[base], order_of(base.meta["val"]))
        if base is node and not (is_whole and 1 in map(expression_of, traced.shape)):
            return buffer
        # An order does not give the stride of an axis of size 1.
        return self._view(buffer, base.meta["val"], traced)

    def _result(self, key: object, value: object, order: list[int] | None = None) -> Output:
        if not isinstance(value, Value):
            return lambda inputs, results: value
        if key not in self._results:
            self._results[key] = len(self._results)
            self._importer.add_result(value, order=order)
        index = self._results[key]
        traced = key.meta.get("val") if isinstance(key, Node) else None
        if self.device is None or not isinstance(traced, torch.Tensor):
            return lambda inputs, results: results[index]
        device = traced.device

        def move(inputs: Sequence[Any], results: Any) -> Any:
            # A program puts all its results on one device, but a graph may use two.
            results[index] = results[index].to(device)
            return results[index]

        return move

    def _sizes(self, sizes: Sequence[sympy.Expr]) -> Output:
        if all(size.is_Integer for size in sizes):
            return self._result(None, tuple(map(int, sizes)))
        evaluate = self._importer.symbols.evaluate
        parts = [self._result(s, int(s) if s.is_Integer else evaluate(s)) for s in sizes]
        return lambda inputs, results: tuple([part(inputs, results) for part in parts])

    def _view(self, memory: Output, base: torch.Tensor, view: torch.Tensor) -> Output:
        offset = expression_of(view.storage_offset()) - expression_of(base.storage_offset())
        sizes = self._sizes(list(map(expression_of, view.shape)))
        strides = self._sizes(list(map(expression_of, view.stride())))
        offsets = self._sizes([offset])
        is_base = view is base

        def make(inputs: Sequence[Any], results: Sequence[Any]) -> torch.Tensor:
            tensor: torch.Tensor = memory(inputs, results)
            stride = strides(inputs, results)
            if is_base and tensor.stride() == stride:
                return tensor
            start = tensor.storage_offset() + offsets(inputs, results)[0]
            view_of = tensor.as_strided_ if is_base else tensor.as_strided
            return view_of(sizes(inputs, results), stride, start)

        return make
