"""The torch dialect's types and codes for what PyTorch records in a trace."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch.fx import Graph, Node

from taper.errors import UnsupportedError

INT, FLOAT, BOOL, NONE = "!torch.int", "!torch.float", "!torch.bool", "!torch.none"
#: The key, in a node's `meta`, of an order that overrides its traced strides.
OWN_ORDER = "taper_order"
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

#: Each dtype's text, and its code in `c10::ScalarType`.
_DTYPES = {
    torch.uint8: ("ui8", 0),
    torch.int8: ("si8", 1),
    torch.int16: ("si16", 2),
    torch.int32: ("si32", 3),
    torch.int64: ("si64", 4),
    torch.float16: ("f16", 5),
    torch.float32: ("f32", 6),
    torch.float64: ("f64", 7),
    torch.complex32: ("complex<f16>", 8),
    torch.complex64: ("complex<f32>", 9),
    torch.complex128: ("complex<f64>", 10),
    torch.bool: ("i1", 11),
    torch.bfloat16: ("bf16", 15),
    torch.float8_e5m2: ("f8E5M2", 23),
    torch.float8_e4m3fn: ("f8E4M3FN", 24),
    torch.float8_e5m2fnuz: ("f8E5M2FNUZ", 25),
    torch.float8_e4m3fnuz: ("f8E4M3FNUZ", 26),
    torch.uint16: ("ui16", 27),
    torch.uint32: ("ui32", 28),
    torch.uint64: ("ui64", 29),
}

#: The integers that stand for PyTorch's enumerations.
CODES: dict[object, int] = {
    **{dtype: code for dtype, (_, code) in _DTYPES.items()},
    torch.strided: 0,
    torch.contiguous_format: 0,
    torch.preserve_format: 1,
    torch.channels_last: 2,
    torch.channels_last_3d: 3,
}


def expression_of(size: int | torch.SymInt) -> sympy.Expr:
    """Comparing a `SymInt` itself would add a guard to the trace."""
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


def type_of(value: object) -> str:
    """The type of a value that a trace recorded."""
    if isinstance(value, torch.Tensor):
        if value.device.type not in ("cpu", "cuda", "taper"):
            raise UnsupportedError(
                f"unsupported device {value.device}; Taper takes tensors of cpu, cuda and taper"
            )
        if value.layout != torch.strided or value.is_nested:
            raise UnsupportedError("unsupported tensor that is sparse or nested")
        if value.dtype not in _DTYPES:
            raise UnsupportedError(f"unsupported dtype {value.dtype}")
        return tensor_type(value.shape, value.dtype)
    if value is None:
        return NONE
    if isinstance(value, bool | torch.SymBool):
        return BOOL
    if isinstance(value, int | torch.SymInt):
        return INT
    if isinstance(value, float | torch.SymFloat):
        return FLOAT
    raise UnsupportedError(f"unsupported value of type {type(value).__name__}")


def tensor_type(sizes: Sequence[int | torch.SymInt], dtype: torch.dtype) -> str:
    return f"!torch.vtensor<[{','.join(map(_size_text, sizes))}],{_DTYPES[dtype][0]}>"


def _size_text(size: int | torch.SymInt) -> str:
    if isinstance(size, int):
        return str(size)
    return str(size.node.expr) if size.node.expr.is_Integer else "?"


def storage_of(value: object) -> int | None:
    """Equal for tensors that share memory."""
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return None
    # The functions of flexible attention are traced under `vmap`.
    while torch._C._functorch.is_batchedtensor(value):
        value = torch._C._functorch.get_unwrapped(value)
    return int(value.untyped_storage()._cdata)


def lazy_bits(tensor: torch.Tensor) -> tuple[bool, bool]:
    """Whether a view conjugates, and whether it negates, what its memory holds."""
    return tensor.is_conj(), tensor.is_neg()


def dense_order(tensor: torch.Tensor) -> list[int] | None:
    """The axes from outermost to innermost, unless the elements have gaps or overlap."""
    sizes, strides = _expressions(tensor.shape), _expressions(tensor.stride())
    if 0 in sizes:
        return list(range(len(sizes)))
    # An axis of size 1 may have any stride. It stays behind the axis before it.
    left = [axis for axis, size in enumerate(sizes) if size != 1]
    order: list[int] = []
    step: Any = 1
    while left:
        axis = next((axis for axis in left if _same(strides[axis], step)), None)
        if axis is None:
            return None
        left.remove(axis)
        order.insert(0, axis)
        step *= sizes[axis]
    for axis, size in enumerate(sizes):
        if size == 1:
            order.insert(order.index(axis - 1) + 1 if axis else 0, axis)
    return order


def order_of_argument(node: Node) -> list[int] | None:
    """The `taper.order` of a node that is an argument."""
    return node.meta.get(OWN_ORDER) or order_of(node.meta["val"])


def order_of(value: object) -> list[int] | None:
    """The `taper.order` of an argument or a result, if it needs one."""
    order = dense_order(value) if isinstance(value, torch.Tensor) else None
    return None if order is None or order == sorted(order) else order


def _expressions(sizes: Sequence[int | torch.SymInt]) -> list[Any]:
    return [size if isinstance(size, int) else size.node.expr for size in sizes]


def _same(stride: Any, step: Any) -> bool:
    if isinstance(stride, int) or stride == step:
        return bool(stride == step)
    # PyTorch takes an empty axis as 1 when it computes strides.
    stride = stride.replace(
        lambda part: part.func.__name__ == "Max" and len(part.args) == 2 and 1 in part.args,
        lambda part: next(size for size in part.args if size != 1),
    )
    return bool(sympy.expand(stride - step) == 0)


def stretches_an_expression(graph: Graph) -> bool:
    """Whether a size that is computed from others was 1 in the trace, and may be broadcast. The
    tracer keeps such a size symbolic, and only guards that it is 1."""

    def is_one(size: int | torch.SymInt) -> bool:
        return bool((size.node.hint if isinstance(size, torch.SymInt) else size) == 1)

    def get_shape(node: Node) -> Sequence[Any]:
        traced = node.meta.get("val")
        return traced.shape if isinstance(traced, torch.Tensor) else ()

    return any(
        isinstance(given, torch.SymInt)
        and not expression_of(given).is_Atom
        and is_one(given)
        and not is_one(made)
        for node in graph.nodes
        for operand in node.all_input_nodes
        for given, made in zip(get_shape(operand)[::-1], get_shape(node)[::-1], strict=False)
    )
