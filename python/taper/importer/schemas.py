"""What the importer reads from an operator's schema."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import torch
from torch._ops import OpOverload
from torch.fx import Node

from taper.importer.types import SYMBOLIC


class Parameter(NamedTuple):
    name: str
    #: Of the argument, or of a list's elements.
    type: str
    is_list: bool
    #: How often a single value is repeated to make the list.
    repeats: int
    default: object


@cache
def name_of(op: OpOverload[..., Any]) -> str:
    """As `aten.add.Tensor`, or `aten.relu` for a default overload."""
    return f"{op._schema.name.replace('::', '.')}.{op._schema.overload_name}".rstrip(".")


@cache
def parameters_of(op: OpOverload[..., Any]) -> tuple[Parameter, ...]:
    parameters = []
    arguments: Any = op._schema.arguments
    for argument in arguments:
        type = str(argument.type)
        if type.startswith("Optional["):
            type = type.removeprefix("Optional[")[:-1]
        is_list = type.startswith("List[")
        if is_list:
            type = type.removeprefix("List[")[:-1]
        parameters.append(
            Parameter(argument.name, type, is_list, argument.N or 1, argument.default_value)
        )
    return tuple(parameters)


def arguments_of(node: Node) -> list[Any]:
    """One for each parameter of the node's operator."""
    assert isinstance(node.target, OpOverload)
    return [
        node.args[index] if index < len(node.args) else node.kwargs.get(each.name, each.default)
        for index, each in enumerate(parameters_of(node.target))
    ]


def choose_overload(node: Node) -> OpOverload[..., Any]:
    """The operator that says best what a traced one does to values."""
    op = node.target
    assert isinstance(op, OpOverload)
    packet, overload, parameters = op.overloadpacket, op._overloadname, parameters_of(op)
    if torch.Tag.inplace_view in op.tags:
        # `t_` and its like write no element.
        packet = getattr(torch.ops.aten, packet.__name__.removesuffix("_"), packet)
    elif overload in ("Tensor", "Tensor_mode", "default") and len(parameters) > 1:
        is_number = list(map(_is_number, arguments_of(node)[:2]))
        if is_number == [False, True] and parameters[1][1:3] == ("Tensor", False):
            overload = "Scalar_mode" if overload == "Tensor_mode" else "Scalar"
    chosen: OpOverload[..., Any] = getattr(packet, overload, op)
    return chosen


def _is_number(argument: object) -> bool:
    traced = argument.meta.get("val") if isinstance(argument, Node) else argument
    return isinstance(traced, (int, float, complex, *SYMBOLIC))
