"""Types from ONNX's shape inference.

The definitions need none of them. They go into torch-mlir's text, and choose the function body of
an operator that has no definition.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import onnx
from onnx import FunctionProto, GraphProto, ModelProto, TypeProto, helper

from taper.errors import UnsupportedError
from taper.onnx.order import walk_graphs
from taper.onnx.types import UNKNOWN, declared_sizes, element_type, tensor_type

_FAILURES = (
    onnx.shape_inference.InferenceError,
    onnx.checker.ValidationError,
    ValueError,
    RuntimeError,
)


def infer_types(
    graph: GraphProto,
    opsets: Mapping[str, int],
    functions: Iterable[FunctionProto],
    *,
    trusts: bool,
    propagates: bool,
) -> GraphProto:
    """A copy with all the `value_info` that can be had.

    With `trusts`, what the graph declares counts too, unless some of it proves wrong.
    """
    imports = [helper.make_opsetid(*each) for each in opsets.items()]
    model = ModelProto(ir_version=onnx.IR_VERSION, opset_import=imports, functions=functions)
    model.graph.CopyFrom(graph)
    weights = {each.name for each in graph.initializer}
    del model.graph.input[:]
    model.graph.input.extend(each for each in graph.input if each.name not in weights)
    if trusts and (inferred := _infer(model, is_strict=True, propagates=propagates)):
        return inferred
    _forget(model)
    inferred = _infer(model, is_strict=False, propagates=propagates)
    # Propagating values fails as a whole, on a tensor that is too large to be in the proto.
    if not inferred and propagates:
        inferred = _infer(model, is_strict=False, propagates=False)
    return inferred or model.graph


def _infer(model: ModelProto, is_strict: bool, propagates: bool) -> GraphProto | None:
    try:
        inferred = onnx.shape_inference.infer_shapes(
            model, strict_mode=is_strict, data_prop=propagates
        )
    except _FAILURES:
        return None
    return inferred.graph


def _forget(model: ModelProto) -> None:
    """Keeps only the types of the inputs, and the element types that inference has no rule for."""
    functions = {(each.domain, each.name) for each in model.functions}
    for depth, graph in enumerate(walk_graphs(model.graph)):
        opaque = {
            name
            for node in graph.node
            if (node.domain, node.op_type) not in functions
            and not onnx.defs.has(node.op_type, node.domain)
            for name in node.output
        }
        for value in (*graph.value_info, *graph.output, *(graph.input if depth else ())):
            if value.name in opaque and value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")
            else:
                value.ClearField("type")
        kept = [each for each in graph.value_info if each.HasField("type")]
        del graph.value_info[:]
        graph.value_info.extend(kept)
        # Inference would take the blank type of an output for that of the value.
        given = list_types(graph)
        for value in graph.output:
            if value.name in given:
                value.type.CopyFrom(given[value.name])


def list_types(graph: GraphProto) -> dict[str, TypeProto]:
    """Those that say at least what the elements are."""
    types = {
        each.name: each.type
        for each in (*graph.output, *graph.value_info, *graph.input)
        if each.type.WhichOneof("value") not in (None, "tensor_type")
        or each.type.tensor_type.elem_type
    }
    for each in graph.initializer:
        types[each.name] = helper.make_tensor_type_proto(each.data_type, each.dims)
    return types


def spell_type(declared: TypeProto) -> str:
    """As the torch dialect does."""
    kind = declared.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        member = spell_type(getattr(declared, kind).elem_type).removeprefix("!torch.")
        return f"!torch.{'list' if kind == 'sequence_type' else 'optional'}<{member}>"
    if kind not in (None, "tensor_type"):
        raise UnsupportedError(f"unsupported {kind.replace('_', ' ')}")
    if not (element := declared.tensor_type.elem_type):
        return UNKNOWN
    if (sizes := declared_sizes(declared)) is None:
        return f"{UNKNOWN}<*,{element_type(element)}>"
    return tensor_type(element, sizes)
