"""Turns the inputs of a graph into the arguments of its function."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from taper import _compiler
from taper.onnx.constants import add_constant, encode_array
from taper.onnx.types import Size, tensor_type


@dataclass(frozen=True)
class Input:
    """An input of the graph, as the function takes it."""

    name: str
    element: int
    sizes: tuple[Size, ...]
    #: The value that the function is specialised to, if any.
    value: NDArray[Any] | None = None


def add_arguments(builder: _compiler.FunctionBuilder, inputs: Sequence[Input]) -> dict[str, int]:
    """Gives the value that the graph's nodes see under each input's name."""
    symbols: dict[str, int] = {}
    return {each.name: _add_argument(builder, each, symbols) for each in inputs}


def _add_argument(builder: _compiler.FunctionBuilder, given: Input, symbols: dict[str, int]) -> int:
    argument = builder.argument(tensor_type(given.element, given.sizes), given.name, None, False)
    if given.value is not None:
        return add_constant(builder, encode_array(given.value))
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
