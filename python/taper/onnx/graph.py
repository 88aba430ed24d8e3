"""Transcribes a graph to `torch.operator "onnx.X"` ops, in torch-mlir's form.

The definitions compute every type, so only the graph's inputs need one.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence

from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, helper

from taper import _compiler
from taper.errors import Error, UnsupportedError
from taper.onnx.arguments import Input, add_arguments
from taper.onnx.constants import Encoded, add_constant, encode_array
from taper.onnx.files import Model
from taper.onnx.types import UNKNOWN

#: Up to this many integers are sizes or axes, which belong in the text.
_MOST_INLINE = 64

__all__ = ["Input", "import_graph"]

Scope = ChainMap[str, int]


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
        scope: Scope = ChainMap(add_arguments(builder, inputs))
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

    def _add_graph(self, graph: GraphProto, scope: Scope) -> list[int]:
        """Gives the outputs. `scope` holds the inputs."""
        for tensor in graph.initializer:
            if tensor.name not in scope.maps[0]:
                scope[tensor.name] = add_constant(self._builder, self._encode_tensor(tensor))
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
            # Only outside the default domain may a subgraph be left out.
            if graphs := sorted(x.name for x in node.attribute if x.type == AttributeProto.GRAPH):
                attributes["torch.onnx_meta.graph_names"] = [name.encode() for name in graphs]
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

    def _encode_attribute(self, attribute: AttributeProto) -> object:
        value = helper.get_attribute_value(attribute)
        if attribute.type == AttributeProto.TENSOR:
            return self._encode_tensor(value)
        members = value if isinstance(value, list) else [value]
        if not all(isinstance(member, int | float | bytes) for member in members):
            kind = AttributeProto.AttributeType.Name(attribute.type).lower()
            raise UnsupportedError(f"unsupported attribute '{attribute.name}' of kind {kind}")
        return value

    def _encode_tensor(self, tensor: TensorProto) -> Encoded:
        array = self._model.read_tensor(tensor)
        is_inline = array.dtype.kind in "biu" and array.size <= _MOST_INLINE
        return encode_array(array, None if is_inline else tensor.name or "constant")
