"""Transcribes a graph to `torch.operator "onnx.X"` ops, in torch-mlir's form.

The definitions compute every type, so only the graph's inputs need one. A call becomes the body of
its function, and so does an operator that has such a body but no definition.
"""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace

import onnx
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, TypeProto, helper
from onnx.defs import OpSchema

from taper import _compiler
from taper.errors import Error, UnsupportedError
from taper.onnx import functions
from taper.onnx.arguments import Input, add_arguments
from taper.onnx.constants import Encoded, add_constant, encode_array
from taper.onnx.files import Model
from taper.onnx.inference import infer_types, list_types, spell_type
from taper.onnx.messages import naming, refuse
from taper.onnx.order import find_sources, list_bodies, list_read_names, walk_nodes
from taper.onnx.types import UNKNOWN, element_type

#: Up to this many integers are sizes or axes, which belong in the text.
_MOST_INLINE = 64
#: MLIR and safetensors each give one name a meaning of its own.
_RESERVED = ("__elided__", "__metadata__")


@dataclass(frozen=True)
class TextOptions:
    #: Whether shape inference follows the values of small tensors.
    propagates: bool
    #: Whether a node becomes the body in its schema even though it has a definition.
    expands: Callable[[NodeProto], bool]


@dataclass(frozen=True)
class _Scope:
    values: ChainMap[str, int]
    types: Mapping[str, TypeProto]
    opsets: functions.Opsets


def import_graph(model: Model, inputs: Sequence[Input]) -> _compiler.Module:
    importer = _Importer(model)
    builder = importer.builder
    results = importer.run("main", add_arguments(builder, inputs))
    for output, value in zip(model.proto.graph.output, results, strict=True):
        builder.result(value, output.name, None, None)
    return builder.finish()


def import_typed(model: Model, options: TextOptions) -> _compiler.Module:
    """As torch-mlir's importer does: with the graph's name, and ONNX's types for all values."""
    importer = _Importer(model, options)
    for value in importer.run(model.proto.graph.name or "main", importer.declare_inputs()):
        importer.builder.result(value, "", None, None)
    return importer.builder.finish()


def _name_operator(node: NodeProto) -> str:
    return f"{node.domain or 'onnx'}.{node.op_type}"


def _name_feature(error: UnsupportedError) -> str:
    return str(error).removeprefix("unsupported ")


def _spell_if_known(declared: TypeProto) -> str:
    try:
        return spell_type(declared)
    except UnsupportedError:
        return UNKNOWN


class _Importer:
    def __init__(self, model: Model, text: TextOptions | None = None) -> None:
        self._model, self._text = model, text
        self._opsets = functions.read_opsets(model.proto.opset_import)
        self._functions = functions.index_functions(model.proto)
        self.builder = _compiler.FunctionBuilder()
        self.builder.set_location(model.path, 0, "")
        self._none: int | None = None
        #: Where each thing is used that cannot be transcribed.
        self.unsupported: dict[str, list[str]] = defaultdict(list)
        #: The same for operators without a definition. On their own they are left to lowering.
        self._undefined: dict[str, list[str]] = defaultdict(list)
        #: What is unsupported about each value that only stands in for another.
        self._stand_ins: dict[int, str] = {}
        self._needs_types = text is not None or any(
            not functions.is_defined(node) and onnx.defs.has(node.op_type, node.domain)
            for body in list_bodies(model.proto)
            for node in walk_nodes(body)
        )

    def declare_inputs(self) -> dict[str, int]:
        graph, arguments = self._model.proto.graph, {}
        weights = {each.name for each in graph.initializer}
        for each in graph.input:
            if each.name in weights:
                continue
            try:
                arguments[each.name] = self.builder.argument(spell_type(each.type), "", None, False)
            except UnsupportedError as error:
                self.unsupported[f"an input with {_name_feature(error)}"].append(f"'{each.name}'")
                arguments[each.name] = self._add_stand_in(error)
        return arguments

    def run(self, name: str, arguments: dict[str, int]) -> list[int]:
        """Gives the outputs."""
        self._describe_function(name)
        scope = _Scope(ChainMap(arguments), {}, self._opsets)
        with naming(self._model.path):
            results = self._add_graph(self._infer(self._model.proto.graph, self._opsets), scope)
        for output, value in zip(self._model.proto.graph.output, results, strict=True):
            if feature := self._stand_ins.get(value):
                self.unsupported[f"an output with {feature}"].append(f"'{output.name}'")
        if self.unsupported:
            raise refuse(self.unsupported | self._undefined, self._model.path)
        return results

    def _describe_function(self, name: str) -> None:
        proto, versions = self._model.proto, dict(self._opsets)
        meta: dict[str, object] = {
            "ir_version": proto.ir_version,
            "opset_version": versions.pop("", 1),
            "producer_name": proto.producer_name.encode(),
            "producer_version": proto.producer_version.encode(),
        }
        if versions:
            meta["opset_versions"] = versions
        attributes = {f"torch.onnx_meta.{name}": value for name, value in meta.items()}
        self.builder.describe_function(name, attributes)

    def _infer(self, graph: GraphProto, opsets: functions.Opsets) -> GraphProto:
        if not self._needs_types:
            return graph
        return infer_types(
            graph,
            opsets,
            self._model.proto.functions,
            trusts=self._text is not None,
            propagates=self._text is not None and self._text.propagates,
        )

    def _add_graph(self, graph: GraphProto, scope: _Scope) -> list[int]:
        """Gives the outputs. `scope` holds the inputs."""
        if self._needs_types:
            # A value of this graph hides an outer one of its name, also if it has no type.
            hidden = scope.types.keys() & find_sources(graph).keys()
            outer = {name: each for name, each in scope.types.items() if name not in hidden}
            scope = replace(scope, types=outer | list_types(graph))
        read = list_read_names(graph)
        for tensor in graph.initializer:
            if tensor.name in read and tensor.name not in scope.values.maps[0]:
                self.builder.set_location(self._model.path, 0, "")
                try:
                    value = add_constant(self.builder, self._encode_tensor(tensor, tensor.name))
                except UnsupportedError as error:
                    value = self._add_stand_in(error)
                scope.values[tensor.name] = value
        for node in graph.node:
            if expansion := self._expand(node, scope, read):
                self._add_expansion(expansion, scope)
            else:
                self._add_node(node, scope)
        return [scope.values[each.name] for each in graph.output]

    def _expand(self, node: NodeProto, scope: _Scope, read: Set[str]) -> functions.Expansion | None:
        for attribute in node.attribute:
            if attribute.ref_attr_name:
                raise Error(
                    f"the attribute '{attribute.name}' of {node.name} refers to "
                    f"'{attribute.ref_attr_name}', but the node is in no function"
                )
        if function := functions.find_function(node, self._functions):
            return functions.expand_local(node, function, scope.opsets, read)
        if schema := self._find_schema(node, scope):
            return functions.expand_standard(node, schema, scope.opsets, read, scope.types)
        return None

    def _find_schema(self, node: NodeProto, scope: _Scope) -> OpSchema | None:
        if functions.is_defined(node) and not (self._text and self._text.expands(node)):
            return None
        return functions.find_schema(node, functions.find_version(node, scope.opsets))

    def _add_expansion(self, expansion: functions.Expansion, scope: _Scope) -> None:
        values = {}
        for formal, name in zip(expansion.graph.input, expansion.inputs, strict=True):
            values[formal.name] = self._look_up(name, scope)
            if name in scope.types:
                formal.type.CopyFrom(scope.types[name])
        inner = _Scope(ChainMap(values), {}, expansion.opsets)
        results = self._add_graph(self._infer(expansion.graph, expansion.opsets), inner)
        scope.values.update(zip(expansion.outputs, results, strict=True))

    def _add_node(self, node: NodeProto, scope: _Scope) -> None:
        operands = [self._look_up(name, scope) for name in node.input]
        features = {self._stand_ins[each] for each in operands if each in self._stand_ins}
        attributes = self._describe_node(node, scope)
        regions = 0
        for attribute in sorted(node.attribute, key=lambda each: each.name):
            if attribute.type == AttributeProto.GRAPH:
                features |= self._add_region(attribute.g, scope)
                regions += 1
                continue
            try:
                attributes[f"torch.onnx.{attribute.name}"] = self._encode_attribute(attribute, node)
            except UnsupportedError as error:
                features.add(_name_feature(error))
        for feature in features:
            self.unsupported[f"{_name_operator(node)} with {feature}"].append(node.name)
        if not features and not functions.is_defined(node):
            self._undefined[_name_operator(node)].append(node.name)
        self.builder.set_location(self._model.path, 0, node.name)
        types = [self._declare(name, scope.types) for name in node.output]
        name = f"onnx.{node.op_type}"
        results = self.builder.operation(name, operands, types, regions, attributes)
        scope.values.update(pair for pair in zip(node.output, results, strict=True) if pair[0])

    def _describe_node(self, node: NodeProto, scope: _Scope) -> dict[str, object]:
        """What torch-mlir's form has no place for."""
        meta: dict[str, object] = {}
        version = functions.find_version(node, scope.opsets)
        if version != self._opsets.get(node.domain):
            meta["opset_version"] = version
        if node.domain:
            meta["domain"] = node.domain.encode()
            # Only outside the default domain may a subgraph be left out.
            if graphs := sorted(x.name for x in node.attribute if x.type == AttributeProto.GRAPH):
                meta["graph_names"] = [name.encode() for name in graphs]
        return {f"torch.onnx_meta.{name}": value for name, value in meta.items()}

    def _add_region(self, graph: GraphProto, scope: _Scope) -> set[str]:
        """Gives what is unsupported about the outputs."""
        names = [each.name for each in graph.input]
        # These types bind nothing, but a Loop follows the ranks of its counter and condition.
        arguments = self.builder.begin_region([_spell_if_known(x.type) for x in graph.input])
        values = scope.values.new_child(dict(zip(names, arguments, strict=True)))
        results = self._add_graph(graph, replace(scope, values=values))
        self.builder.operation("torch.operator_terminator", results, [], 0)
        self.builder.end_region()
        return {self._stand_ins[each] for each in results if each in self._stand_ins}

    def _declare(self, name: str, types: Mapping[str, TypeProto]) -> str:
        if self._text and not name:
            return "!torch.none"
        return _spell_if_known(types[name]) if self._text and name in types else UNKNOWN

    def _look_up(self, name: str, scope: _Scope) -> int:
        if name:
            return scope.values[name]
        if self._none is None:
            self._none = self.builder.constant(None)
        return self._none

    def _add_stand_in(self, error: UnsupportedError) -> int:
        value = self.builder.constant(None)
        self._stand_ins[value] = _name_feature(error)
        return value

    def _encode_attribute(self, attribute: AttributeProto, node: NodeProto) -> object:
        kind = attribute.type
        if kind == AttributeProto.TENSOR:
            return self._encode_tensor(attribute.t, attribute.t.name or node.output[0])
        if kind == AttributeProto.TENSORS:
            return [self._encode_tensor(each, each.name) for each in attribute.tensors]
        if kind == AttributeProto.TYPE_PROTO:
            return spell_type(attribute.tp)
        if kind == AttributeProto.TYPE_PROTOS:
            return [spell_type(each) for each in attribute.type_protos]
        if kind in (AttributeProto.GRAPHS, AttributeProto.SPARSE_TENSORS):
            name = AttributeProto.AttributeType.Name(kind).lower()
            raise UnsupportedError(f"unsupported attribute '{attribute.name}' of kind {name}")
        return helper.get_attribute_value(attribute)

    def _encode_tensor(self, tensor: TensorProto, name: str) -> Encoded:
        element_type(tensor.data_type)
        array = self._model.read_tensor(tensor)
        if array.dtype.kind in "biu" and array.size <= _MOST_INLINE:
            return encode_array(array)
        return encode_array(array, "constant" if not name or name in _RESERVED else name)
