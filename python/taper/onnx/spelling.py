"""Brings the many ways in which files say the same thing down to one."""

from __future__ import annotations

from collections.abc import MutableSequence

from google.protobuf.message import Message
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    TypeProto,
)

from taper.errors import Error
from taper.onnx.order import Body, get_graphs

_ATTRIBUTE_KINDS = {
    "f": AttributeProto.FLOAT,
    "i": AttributeProto.INT,
    "s": AttributeProto.STRING,
    "t": AttributeProto.TENSOR,
    "g": AttributeProto.GRAPH,
    "sparse_tensor": AttributeProto.SPARSE_TENSOR,
    "tp": AttributeProto.TYPE_PROTO,
    "floats": AttributeProto.FLOATS,
    "ints": AttributeProto.INTS,
    "strings": AttributeProto.STRINGS,
    "tensors": AttributeProto.TENSORS,
    "graphs": AttributeProto.GRAPHS,
    "sparse_tensors": AttributeProto.SPARSE_TENSORS,
    "type_protos": AttributeProto.TYPE_PROTOS,
}


def as_text(name: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")


def normalise(model: ModelProto) -> None:
    """Names become text, the default domain is "", and attributes state their kind.

    The name of a node becomes what messages call it, such as "node 'conv1'" or "node 7".
    """
    _mend(model, "producer_name", "producer_version")
    model.ClearField("training_info")
    # Before this version there was only one opset.
    if 0 < model.ir_version < 3 and not model.opset_import:
        model.opset_import.add(version=1)
    for opset in model.opset_import:
        _mend_domain(opset)
    _normalise_body(model.graph, "", model.ir_version)
    for function in model.functions:
        _mend(function, "name", "overload")
        _mend_domain(function)
        for opset in function.opset_import:
            _mend_domain(opset)
        for names in (function.input, function.output, function.attribute):
            _mend_all(names)
        label = f"the function '{function.name}'"
        _normalise_body(function, f" of {label}", model.ir_version)
        for attribute in function.attribute_proto:
            _normalise_attribute(attribute, label, model.ir_version)


def _normalise_body(body: Body, place: str, version: int) -> None:
    if isinstance(body, FunctionProto):
        body.ClearField("value_info")
    else:
        _normalise_values(body)
    for index, node in enumerate(body.node):
        node.name = (f"node '{as_text(node.name)}'" if node.name else f"node {index}") + place
        _normalise_node(node, version)


def _normalise_values(graph: GraphProto) -> None:
    _mend(graph, "name")
    for tensor in (*graph.initializer, *(each.values for each in graph.sparse_initializer)):
        _mend(tensor, "name")
    for value in (*graph.input, *graph.output, *graph.value_info):
        _mend(value, "name")
        _normalise_type(value.type)


def _normalise_type(declared: TypeProto) -> None:
    if (kind := declared.WhichOneof("value")) in ("sequence_type", "optional_type"):
        _normalise_type(getattr(declared, kind).elem_type)
    for dim in declared.tensor_type.shape.dim:
        _mend(dim, "dim_param")
        if dim.dim_value < 0:
            dim.Clear()


def _normalise_node(node: NodeProto, version: int) -> None:
    _mend(node, "op_type", "overload")
    _mend_domain(node)
    _mend_all(node.input)
    _mend_all(node.output)
    node.ClearField("metadata_props")
    names = set()
    for attribute in node.attribute:
        _normalise_attribute(attribute, node.name, version)
        # Sparse tensors are read as dense ones.
        if (node.domain, node.op_type, attribute.name) == ("", "Constant", "sparse_value"):
            attribute.name = "value"
        if attribute.name in names:
            raise Error(f"{node.name} has the attribute '{attribute.name}' twice")
        names.add(attribute.name)


def _normalise_attribute(attribute: AttributeProto, owner: str, version: int) -> None:
    _mend(attribute, "name", "ref_attr_name")
    # Some writers set every number and string, to zero if it is not the value.
    held = [
        _ATTRIBUTE_KINDS[field.name]
        for field, value in sorted(attribute.ListFields(), key=lambda pair: not pair[1])
        if field.name in _ATTRIBUTE_KINDS and (value or not attribute.type)
    ]
    if not attribute.type:
        # The first version of the format had no such field, and an empty list leaves no trace.
        attribute.type = held[0] if held else AttributeProto.INTS
    elif held and attribute.type not in held:
        stated, found = map(AttributeProto.AttributeType.Name, (attribute.type, held[0]))
        raise Error(
            f"the attribute '{attribute.name}' of {owner} is declared as {stated.lower()}, "
            f"but holds {found.lower()}"
        )
    for graph in get_graphs([attribute]):
        _normalise_body(graph, f" in the {attribute.name} of {owner}", version)
        # Before this version an initializer had to be listed as an input, though none is passed.
        if version < 4:
            weights = {each.name for each in graph.initializer}
            for index in reversed(range(len(graph.input))):
                if graph.input[index].name in weights:
                    del graph.input[index]


def _mend(message: Message, *fields: str) -> None:
    for field in fields:
        if isinstance(value := getattr(message, field), bytes):
            setattr(message, field, as_text(value))


def _mend_all(names: MutableSequence[str]) -> None:
    for index, name in enumerate(names):
        if isinstance(name, bytes):
            names[index] = as_text(name)


def _mend_domain(message: NodeProto | FunctionProto | OperatorSetIdProto) -> None:
    _mend(message, "domain")
    if message.domain == "ai.onnx":
        message.domain = ""
