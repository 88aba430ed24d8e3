"""Transcribes a graph to `torch.operator "onnx.X"` ops, in torch-mlir's form.

The definitions compute every type, so only the graph's inputs need one.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, helper

from taper import _compiler
from taper.errors import Error, UnsupportedError
from taper.onnx.files import Model
from taper.onnx.types import UNKNOWN, Size, tensor_type

#: Up to this many integers are sizes or axes, which belong in the text.
_MOST_INLINE = 64

Scope = ChainMap[str, int]


@dataclass(frozen=True)
class Input:
    """An input of the graph, as the function takes it."""

    name: str
    element: int
    sizes: tuple[Size, ...]
    #: The value that the function is specialised to, if any.
    value: NDArray[Any] | None = None


def import_graph(model: Model, inputs: Sequence[Input]) -> _compiler.Module:
    return _Importer(model).run(inputs)


def _name_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


class _Importer:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._builder = _compiler.FunctionBuilder()

    def run(self, inputs: Sequence[Input]) -> _compiler.Module:
        builder, graph = self._builder, self._model.proto.graph
        self._describe_function()
        builder.set_location(self._model.path, 0, "")
        scope: Scope = ChainMap()
        symbols: dict[str, int] = {}
        for each in inputs:
            scope[each.name] = self._add_argument(each, symbols)
        for output, value in zip(graph.output, self._add_graph(graph, scope), strict=True):
            builder.result(value, output.name, None, None)
        return builder.finish()

    def _describe_function(self) -> None:
        proto = self._model.proto
        versions = {_name_domain(each.domain): each.version for each in proto.opset_import}
        meta: dict[str, object] = {
            "ir_version": proto.ir_version,
            "opset_version": versions.pop("", 1),
            "producer_name": proto.producer_name.encode(),
            "producer_version": proto.producer_version.encode(),
        }
        if versions:
            meta["opset_versions"] = versions
        attributes = {f"torch.onnx_meta.{name}": value for name, value in meta.items()}
        self._builder.describe_function("main", attributes)

    def _add_argument(self, given: Input, symbols: dict[str, int]) -> int:
        builder = self._builder
        argument = builder.argument(
            tensor_type(given.element, given.sizes), given.name, None, False
        )
        if given.value is not None:
            return self._add_constant(self._encode(given.value, None))
        if all(isinstance(size, int) for size in given.sizes):
            return argument
        used, terms = [], []
        for axis, size in enumerate(given.sizes):
            if not isinstance(size, int):
                name = size or f"{given.name}[{axis}]"
                if name not in symbols:
                    symbols[name] = builder.symbol(name, 0, 2**63 - 1)
                used.append(symbols[name])
        position = iter(range(len(used)))
        for size in given.sizes:
            row = [0] * (len(used) + 1)
            if isinstance(size, int):
                row[-1] = size
            else:
                row[next(position)] = 1
            terms.append(row)
        builder.bind_shape(argument, used, terms)
        return argument

    def _add_graph(self, graph: GraphProto, scope: Scope) -> list[int]:
        """Gives the outputs. `scope` holds the inputs."""
        for tensor in graph.initializer:
            if tensor.name not in scope.maps[0]:
                scope[tensor.name] = self._add_constant(self._encode_tensor(tensor))
        for index, node in enumerate(graph.node):
            self._add_node(node, f"node '{node.name}'" if node.name else f"node {index}", scope)
        return [self._look_up(each.name, "an output of the graph", scope) for each in graph.output]

    def _add_node(self, node: NodeProto, label: str, scope: Scope) -> None:
        builder = self._builder
        operands = [
            self._look_up(name, f"an input of {label}", scope) if name else builder.constant(None)
            for name in node.input
        ]
        attributes: dict[str, object] = {}
        if domain := _name_domain(node.domain):
            attributes["torch.onnx_meta.domain"] = domain.encode()
        regions = 0
        for attribute in sorted(node.attribute, key=lambda each: each.name):
            if attribute.type == AttributeProto.GRAPH:
                self._add_region(attribute.g, scope)
                regions += 1
            else:
                attributes[f"torch.onnx.{attribute.name}"] = self._encode_attribute(attribute)
        builder.set_location(self._model.path, 0, label)
        types = [UNKNOWN] * len(node.output)
        results = builder.operation(f"onnx.{node.op_type}", operands, types, regions, attributes)
        scope.update((name, each) for name, each in zip(node.output, results, strict=True) if name)

    def _add_region(self, graph: GraphProto, scope: Scope) -> None:
        arguments = self._builder.begin_region([UNKNOWN] * len(graph.input))
        inner = scope.new_child(dict(zip((x.name for x in graph.input), arguments, strict=True)))
        self._builder.operation("torch.operator_terminator", self._add_graph(graph, inner), [], 0)
        self._builder.end_region()

    def _look_up(self, name: str, role: str, scope: Scope) -> int:
        if name not in scope:
            raise Error(f"nothing gives the value '{name}', which is {role}")
        return scope[name]

    def _add_constant(self, encoded: tuple[str, str | None, NDArray[np.uint8]]) -> int:
        attributes: dict[str, object] = {"torch.onnx.value": encoded}
        return self._builder.operation("onnx.Constant", [], [encoded[0]], 0, attributes)[0]

    def _encode_attribute(self, attribute: AttributeProto) -> object:
        value = helper.get_attribute_value(attribute)
        if attribute.type == AttributeProto.TENSOR:
            return self._encode_tensor(value)
        members = value if isinstance(value, list) else [value]
        if not all(isinstance(member, int | float | bytes) for member in members):
            kind = AttributeProto.AttributeType.Name(attribute.type).lower()
            raise UnsupportedError(f"unsupported attribute '{attribute.name}' of kind {kind}")
        return value

    def _encode_tensor(self, tensor: TensorProto) -> tuple[str, str | None, NDArray[np.uint8]]:
        array = self._model.read_tensor(tensor)
        is_inline = array.dtype.kind in "biu" and array.size <= _MOST_INLINE
        return self._encode(array, None if is_inline else tensor.name or "constant")

    def _encode(
        self, array: NDArray[Any], name: str | None
    ) -> tuple[str, str | None, NDArray[np.uint8]]:
        spelt = tensor_type(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        return spelt, name, np.ascontiguousarray(array).reshape(-1).view(np.uint8)
