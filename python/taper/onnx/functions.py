"""Makes a graph of a call to a function: the model's own, or the one in an operator's schema.

ONNX's inliner cannot do this for us. It leaves alone a function with other opsets than its
caller's, and loses the node that the user wrote.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import onnx
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    TypeProto,
)
from onnx.defs import OpSchema

from taper import _compiler
from taper.errors import Error, UnsupportedError
from taper.onnx.order import arrange, find_sources, get_graphs, walk_graphs, walk_nodes

#: The domain, the name and the overload.
Key = tuple[str, str, str]
Opsets = Mapping[str, int]

#: In the metadata of a node that was passed to a function, which may have other opsets.
_VERSION_KEY = "opset"


@dataclass(frozen=True)
class Expansion:
    graph: GraphProto
    opsets: Opsets
    #: The caller's name for each input of the graph, and for each output that it needs.
    inputs: list[str]
    outputs: list[str]


def read_opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    """Of several versions of one domain, the highest counts."""
    return {each.domain: each.version for each in sorted(imports, key=lambda each: each.version)}


def find_version(node: NodeProto, opsets: Opsets) -> int:
    passed = (int(each.value) for each in node.metadata_props if each.key == _VERSION_KEY)
    version = next(passed, opsets.get(node.domain))
    domain = node.domain or "ai.onnx"
    if version is None:
        cause = "" if opsets else "; the file may be truncated"
        raise Error(
            f"the model imports no opset of the domain '{domain}', which {node.name} "
            f"({node.op_type}) is in{cause}"
        )
    if version < 1 and not node.domain:
        raise Error(f"there is no opset {version} of the domain '{domain}'")
    if version > (newest := _get_newest_versions().get(node.domain, version)):
        raise UnsupportedError(
            f"unsupported opset {version} of the domain '{domain}', which is newer than {newest}"
        )
    return version


@cache
def _get_newest_versions() -> dict[str, int]:
    return {"": _compiler.NEWEST_ONNX_OPSET, "ai.onnx.ml": onnx.defs.onnx_ml_opset_version()}


@cache
def _get_defined() -> frozenset[str]:
    return frozenset(_compiler.defined_onnx_operators())


def is_defined(node: NodeProto) -> bool:
    return (f"{node.domain}.{node.op_type}" if node.domain else node.op_type) in _get_defined()


def get_key(node: NodeProto) -> Key:
    return node.domain, node.op_type, node.overload


def index_functions(model: ModelProto) -> dict[Key, FunctionProto]:
    functions: dict[Key, FunctionProto] = {}
    for function in model.functions:
        key = function.domain, function.name, function.overload
        if functions.setdefault(key, function) != function:
            raise Error(f"the function '{function.name}' is defined twice")
    return functions


def find_function(node: NodeProto, functions: Mapping[Key, FunctionProto]) -> FunctionProto | None:
    """As in ONNX Runtime, an operator comes before a function of its name."""
    return functions.get(get_key(node)) if node.overload or not is_defined(node) else None


def check_size(model: ModelProto) -> None:
    """Refuses a model that is beyond the limits. Functions that call each other twice make a small
    file into any number of nodes."""
    functions = index_functions(model)
    sizes: dict[Key, int] = {}

    def count(nodes: Iterable[NodeProto], callers: tuple[Key, ...]) -> int:
        total = 0
        for node in nodes:
            key = get_key(node)
            if key in callers:
                names = [f"'{name}'" for _, name, _ in (*callers[callers.index(key) :], key)]
                raise Error(f"a function calls itself: {' -> '.join(names)}")
            if key not in sizes and (function := find_function(node, functions)):
                if len(callers) == _compiler.MOST_NESTING:
                    raise UnsupportedError(
                        f"unsupported nesting: at '{function.name}', calls go deeper than "
                        f"{_compiler.MOST_NESTING} levels, which is the limit"
                    )
                sizes[key] = count(walk_nodes(function), (*callers, key))
            total += 1 + sizes.get(key, 0)
        return total

    nodes = walk_nodes(model.graph)
    total = count(nodes, ()) if functions else sum(1 for _ in nodes)
    if total > _compiler.MOST_NODES:
        raise UnsupportedError(
            f"unsupported size: with its functions inlined, the model has {total:,} nodes; the "
            f"limit is {_compiler.MOST_NODES:,}"
        )


def find_schema(node: NodeProto, version: int) -> OpSchema | None:
    """Only one that has a function body."""
    # A custom domain may have any version, which need not fit an `int`.
    if not 0 < version < 2**31 or not onnx.defs.has(node.op_type, version, node.domain):
        return None
    schema = onnx.defs.get_schema(node.op_type, version, node.domain)
    return schema if schema.all_function_opset_versions else None  # type: ignore[attr-defined]


def expand_local(
    node: NodeProto, function: FunctionProto, opsets: Opsets, read: Set[str]
) -> Expansion:
    """`opsets` are the caller's, and `read` holds the outputs that it needs."""
    for role, given, most in (
        ("inputs", node.input, function.input),
        ("outputs", node.output, function.output),
    ):
        if any(given[len(most) :]):
            raise Error(
                f"{node.name} has {len(given)} {role}, but the function '{function.name}' has "
                f"{len(most)}"
            )
    call, captured = _close(node, opsets)
    expansion = _bind(call, function, function.attribute_proto, captured, opsets, read)
    for inner in walk_nodes(expansion.graph):
        inner.name = f"{node.name}, {inner.name}"
    return expansion


def expand_standard(
    node: NodeProto,
    schema: OpSchema,
    opsets: Opsets,
    read: Set[str],
    types: Mapping[str, TypeProto],
) -> Expansion | None:
    """None if ONNX has no body for this node, or needs a type that is not in `types`."""
    if not _fits(node, schema):
        return None
    call, captured = _close(node, opsets)
    version = find_version(node, opsets)
    # The bindings have these members, though their stubs do not.
    native: Any = schema
    versions = sorted(native.all_function_opset_versions)
    chosen = max((each for each in versions if each <= version), default=versions[0])
    if chosen in native.function_opset_versions:
        data = native.get_function_with_opset_version(chosen)
    elif all(name in types for name in node.input if name):
        given = [types.get(name, TypeProto()).SerializeToString() for name in node.input]
        try:
            data = native.get_context_dependent_function_with_opset_version(
                chosen, call.SerializeToString(), given
            )
        except (RuntimeError, ValueError, IndexError, onnx.shape_inference.InferenceError):
            return None
    else:
        return None
    function = FunctionProto.FromString(data)
    if not function.node:
        return None
    for inner in walk_nodes(function):
        # A node that the user passed in has its version, and keeps its name.
        if not any(each.key == _VERSION_KEY for each in inner.metadata_props):
            inner.name = f"{node.name} ({node.op_type})"
    defaults = [each.default_value for each in schema.attributes.values()]
    return _bind(call, function, defaults, captured, opsets, read)


def _fits(node: NodeProto, schema: OpSchema) -> bool:
    """A body would pass over what the schema does not have."""
    given = {each.name: each.type for each in node.attribute}
    # The stubs do not know that a kind is a number.
    known = {name: int(cast(int, each.type)) for name, each in schema.attributes.items()}
    required = {name for name, each in schema.attributes.items() if each.required}
    subject = f"{node.name} ({node.op_type})"
    if missing := sorted(required - given.keys()):
        raise Error(f"{subject} lacks the attribute '{missing[0]}'")
    for name, kind in given.items():
        if known.get(name, kind) != kind:
            wanted = AttributeProto.AttributeType.Name(known[name]).lower()
            raise Error(f"the attribute '{name}' of {subject} must be of kind {wanted}")
    for index, formal in enumerate(schema.inputs):
        is_needed = formal.option == OpSchema.FormalParameterOption.Single
        if is_needed and not any(node.input[index : index + 1]):
            raise Error(f"{subject} lacks input {index}")
    return (
        given.keys() <= known.keys()
        and schema.min_input <= len(node.input) <= schema.max_input
        and schema.min_output <= len(node.output) <= schema.max_output
    )


def _close(node: NodeProto, opsets: Opsets) -> tuple[NodeProto, dict[str, str]]:
    """A copy of the call whose graphs mean the same inside a function.

    All their values get names that the function cannot have. The dictionary gives the caller's
    name for each one that comes from outside.
    """
    call = NodeProto()
    call.CopyFrom(node)
    captured: dict[str, str] = {}
    prefix = f"{node.name}/"
    for graph in get_graphs(call.attribute):
        captured |= {prefix + name: name for name in sorted(_find_captured(graph))}
        for inner in walk_graphs(graph):
            for value in (*inner.input, *inner.output, *inner.value_info):
                value.name = prefix + value.name
            for tensor in inner.initializer:
                tensor.name = prefix + tensor.name
        for each in walk_nodes(graph):
            for names in (each.input, each.output):
                names[:] = [name and prefix + name for name in names]
            if each.domain in opsets:
                each.metadata_props.add(key=_VERSION_KEY, value=str(opsets[each.domain]))
    return call, captured


def _find_captured(graph: GraphProto) -> set[str]:
    names = {each.name for each in graph.output}
    for node in graph.node:
        names.update(filter(None, node.input), *map(_find_captured, get_graphs(node.attribute)))
    return names - find_sources(graph).keys()


def _bind(
    call: NodeProto,
    function: FunctionProto,
    defaults: Iterable[AttributeProto],
    captured: Mapping[str, str],
    opsets: Opsets,
    read: Set[str],
) -> Expansion:
    padded = itertools.chain(call.input, itertools.repeat(""))
    inputs = dict(zip(function.input, padded, strict=False)) | dict(captured)
    pairs = zip(function.output, call.output, strict=False)
    outputs = [(formal, actual) for formal, actual in pairs if actual and actual in read]
    graph = GraphProto(name=function.name, node=function.node)
    for name in inputs:
        graph.input.add(name=name)
    for name, _ in outputs:
        graph.output.add(name=name)
    attributes = {each.name: each for each in (*defaults, *call.attribute) if each.type}
    _substitute(graph, attributes, {formal for formal, actual in inputs.items() if not actual})
    arrange(graph)
    own = {**opsets, **read_opsets(function.opset_import)}
    return Expansion(graph, own, list(inputs.values()), [actual for _, actual in outputs])


def _substitute(
    graph: GraphProto, attributes: Mapping[str, AttributeProto], omitted: Set[str]
) -> None:
    for node in graph.node:
        node.input[:] = ["" if name in omitted else name for name in node.input]
        for index, attribute in reversed(list(enumerate(node.attribute))):
            if not attribute.ref_attr_name:
                for inner in get_graphs([attribute]):
                    _substitute(inner, attributes, omitted - find_sources(inner).keys())
            elif attribute.ref_attr_name in attributes:
                name = attribute.name
                attribute.CopyFrom(attributes[attribute.ref_attr_name])
                attribute.name = name
            else:
                del node.attribute[index]
