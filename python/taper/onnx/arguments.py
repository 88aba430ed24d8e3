"""Turns the inputs of a graph into the arguments of its function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray
from onnx import helper

from taper import _compiler
from taper.onnx.constants import add_constant, encode_array
from taper.onnx.types import UNKNOWN, Size, tensor_type

#: PyTorch's codes for the signed integers, by their bytes.
_SIGNED_DTYPES = {1: 1, 2: 2, 4: 3, 8: 4}


@dataclass(frozen=True)
class Input:
    """An input of the graph, as the function takes it."""

    name: str
    element: int
    sizes: tuple[Size, ...] = ()
    #: The value that the function is specialised to, if any.
    value: NDArray[Any] | None = None
    #: False if that value stands in for the argument, which then needs no check.
    is_argument: bool = True
    #: The tensors of a sequence, each of which is an argument.
    members: tuple[Input, ...] | None = None
    #: True for an optional that holds nothing.
    is_absent: bool = False


def list_tensors(inputs: Sequence[Input]) -> Iterator[Input]:
    """In the order of the arguments."""
    for each in inputs:
        if each.members is not None:
            yield from each.members
        elif not each.is_absent:
            yield each


def add_arguments(builder: _compiler.FunctionBuilder, inputs: Sequence[Input]) -> dict[str, int]:
    """Gives the value that the graph's nodes see under each input's name."""
    symbols: dict[object, int] = {}
    return {each.name: _add_input(builder, each, symbols) for each in inputs}


def _add_input(builder: _compiler.FunctionBuilder, given: Input, symbols: dict[object, int]) -> int:
    if given.is_absent:
        return builder.constant(None)
    if given.members is not None:
        members = [_add_input(builder, each, symbols) for each in given.members]
        spelt = f"!torch.list<{UNKNOWN.removeprefix('!torch.')}>"
        return builder.operation("torch.prim.ListConstruct", members, [spelt], 0)[0]
    if given.is_argument:
        spelt = tensor_type(given.element, given.sizes)
        argument = builder.argument(spelt, given.name, None, False)
        if given.value is None:
            _bind_sizes(builder, argument, given, symbols)
            return argument
        _check_value(builder, argument, given.name, given.value)
    assert given.value is not None
    return add_constant(builder, encode_array(given.value))


def _bind_sizes(
    builder: _compiler.FunctionBuilder, argument: int, given: Input, symbols: dict[object, int]
) -> None:
    used = []
    for axis, size in enumerate(given.sizes):
        if not isinstance(size, int):
            key = size or (argument, axis)
            if key not in symbols:
                symbols[key] = builder.symbol(size or f"{given.name}[{axis}]", 0, 2**63 - 1)
            used.append(symbols[key])
    if not used:
        return
    position = iter(range(len(used)))
    terms = [[0] * (len(used) + 1) for _ in given.sizes]
    for row, size in zip(terms, given.sizes, strict=True):
        if isinstance(size, int):
            row[-1] = size
        else:
            row[next(position)] = 1
    builder.bind_shape(argument, used, terms)


def _check_value(
    builder: _compiler.FunctionBuilder, argument: int, name: str, value: NDArray[Any]
) -> None:
    if not value.size:
        return
    message = (
        f"argument '{name}' must be {value.tolist()}: the model's structure depends on it, and "
        "the program was compiled for that value"
    )
    if value.dtype.kind not in "biu":
        # Bits tell 0.0 from -0.0, and let NaN equal itself.
        value = value.view(f"i{value.itemsize}")
        spelt = tensor_type(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        operands = [argument, builder.constant(_SIGNED_DTYPES[value.itemsize])]
        (argument,) = builder.operation("torch.aten.view.dtype", operands, [spelt], 0)
    operands = [argument, add_constant(builder, encode_array(value))]
    is_equal = builder.operation("torch.aten.equal", operands, ["!torch.bool"], 0)
    builder.operation("torch.runtime.assert", is_equal, [], 0, {"message": message.encode()})
