"""Builds values of the torch dialect: constants, weights and Python's arithmetic."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from taper import _compiler
from taper.errors import UnsupportedError
from taper.importer.types import (
    BOOL,
    CODES,
    FLOAT,
    INT,
    lazy_bits,
    storage_of,
    tensor_type,
    type_of,
)

_ARITHMETIC: dict[object, str] = {
    operator.add: "aten.add",
    operator.sub: "aten.sub",
    operator.mul: "aten.mul",
    operator.floordiv: "aten.floordiv",
    operator.mod: "aten.remainder",
    operator.neg: "aten.neg",
    operator.abs: "prim.abs",
    abs: "prim.abs",
    torch.sym_max: "prim.max",
    torch.sym_min: "prim.min",
}
_COMPARISONS: dict[object, str] = {
    getattr(operator, name): f"aten.{name}" for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
#: The operator, the type that its operands are converted to, and its result's.
_FIXED: dict[object, tuple[str, str, str]] = {
    operator.truediv: ("aten.div.float", FLOAT, FLOAT),
    operator.pow: ("aten.pow.float", FLOAT, FLOAT),
    math.pow: ("aten.pow.float", FLOAT, FLOAT),
    math.sqrt: ("aten.sqrt.float", FLOAT, FLOAT),
    torch.sym_sqrt: ("aten.sqrt.float", FLOAT, FLOAT),
    math.floor: ("aten.floor.float", FLOAT, INT),
    math.ceil: ("aten.ceil.float", FLOAT, INT),
    **{
        function: (f"aten.{name}.float", FLOAT, FLOAT)
        for name in ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")
        for function in (getattr(math, name), getattr(torch, f"_sym_{name}"))
    },
    operator.lshift: ("aten.__lshift__.int", INT, INT),
    operator.rshift: ("aten.__rshift__.int", INT, INT),
    operator.not_: ("aten.__not__", BOOL, BOOL),
    torch.sym_not: ("aten.__not__", BOOL, BOOL),
}
_BITWISE: dict[object, str] = {
    operator.and_: "aten.__and__",
    operator.or_: "aten.__or__",
    operator.xor: "aten.__xor__",
}
_CONVERSIONS: dict[object, str] = {torch.sym_float: FLOAT, torch.sym_int: INT, math.trunc: INT}


@dataclass(frozen=True, slots=True)
class Value:
    """A value of the function that is being built."""

    id: int
    type: str


class Emitter:
    """Wherever it takes an operand, a Python constant may stand for a `Value`."""

    def __init__(self, copy_weights: bool) -> None:
        self.builder = _compiler.FunctionBuilder()
        self._copy_weights = copy_weights
        self._constants: dict[str, Value] = {}
        # Holding a tensor keeps its storage's identity from being reused.
        self._weights: dict[object, tuple[torch.Tensor, Value]] = {}

    def operation(
        self, name: str, operands: Sequence[object], types: Sequence[str], regions: int = 0
    ) -> list[Value]:
        ids = [self.value(operand).id for operand in operands]
        return list(map(Value, self.builder.operation(f"torch.{name}", ids, types, regions), types))

    def call(self, name: str, operands: Sequence[object], result_type: str) -> Value:
        return self.operation(name, operands, [result_type])[0]

    def sequence(self, elements: Sequence[object], element_type: str) -> Value:
        return self.call("prim.ListConstruct", elements, f"!torch.list<{element_type}>")

    def scalar_tensor(self, number: object, dtype: torch.dtype) -> Value:
        operands = [number, dtype, None, None, None]
        return self.call("aten.scalar_tensor", operands, tensor_type([], dtype))

    def branch(
        self,
        condition: object,
        on_true: Callable[[], Sequence[object]],
        on_false: Callable[[], Sequence[object]],
        types: Sequence[str],
    ) -> list[Value]:
        for body in (on_true, on_false):
            self.builder.begin_region([])
            self.operation("prim.If.yield", self._as_types(body(), types), [])
            self.builder.end_region()
        return self.operation("prim.If", [condition], types, regions=2)

    def loop(
        self,
        most_rounds: object,
        starts: object,
        initial: Sequence[object],
        types: Sequence[str],
        body: Callable[[Value, list[Value]], tuple[object, Sequence[object]]],
    ) -> list[Value]:
        """`body` takes the round's number and the carried values. It returns whether to go on,
        and the next values."""
        operands = [most_rounds, starts, *self._as_types(initial, types)]
        index, *carried = map(Value, self.builder.begin_region([INT, *types]), [INT, *types])
        goes_on, results = body(index, carried)
        self.operation("prim.Loop.condition", [goes_on, *self._as_types(results, types)], [])
        self.builder.end_region()
        return self.operation("prim.Loop", operands, types, regions=1)

    def _as_types(self, operands: Sequence[object], types: Sequence[str]) -> list[Value]:
        """A size may be static on one path only."""
        return [
            each if each.type == type else self.call("tensor_static_info_cast", [each], type)
            for each, type in zip(map(self.value, operands), types, strict=True)
        ]

    def value(self, operand: object) -> Value:
        if isinstance(operand, Value):
            return operand
        # This is an op, which may stand in a region that later uses are outside of.
        if isinstance(operand, complex):
            parts = [operand.real, operand.imag]
            return self.call("aten.Complex.float_float", parts, "!torch.number")
        # Unlike ==, the text tells 1 from 1.0 and True, and 0.0 from -0.0.
        key = repr(operand)
        if key not in self._constants:
            self._constants[key] = self._constant(operand)
        return self._constants[key]

    def _constant(self, value: object) -> Value:
        if isinstance(value, torch.device):
            return Value(self.builder.device(str(value)), "!torch.Device")
        if isinstance(value, str):
            return Value(self.builder.constant(value), "!torch.str")
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            raise UnsupportedError(f"unsupported integer {value}, which does not fit in int64")
        if value is None or isinstance(value, int | float):
            return Value(self.builder.constant(value), type_of(value))
        if isinstance(value, torch.dtype | torch.layout | torch.memory_format) and value in CODES:
            return self.value(CODES[value])
        raise UnsupportedError(f"unsupported argument {value!r}")

    def weight(self, name: str, tensor: torch.Tensor) -> Value:
        """A constant tensor. Tied weights get one value."""
        type = type_of(tensor)
        key = (
            storage_of(tensor),
            tensor.storage_offset(),
            tensor.stride(),
            type,
            lazy_bits(tensor),
        )
        if key not in self._weights:
            array = bytes_of(tensor, self._copy_weights)
            self._weights[key] = tensor, Value(self.builder.literal(type, name, array), type)
        return self._weights[key][1]

    def convert(self, scalar: object, type: str) -> Value:
        """Converts an int, a float or a bool as Python does."""
        if isinstance(scalar, int | float):
            scalar = {INT: int, FLOAT: float, BOOL: bool}[type](scalar)
        value = self.value(scalar)
        if value.type == type:
            return value
        return self.call(f"aten.{_suffix(type).title()}.{_suffix(value.type)}", [value], type)

    def compute(self, function: Callable[..., Any], *scalars: object) -> Value | None:
        """Applies one of Python's functions to scalars, if the dialect has it."""
        if function is round and scalars[1:] == (None,):
            scalars = scalars[:1]
        if function is torch.sym_sum:
            terms = scalars[0] if isinstance(scalars[0], Sequence) else scalars
            return reduce(lambda a, b: self.call("aten.add.int", [a, b], INT), terms, self.value(0))
        if any(isinstance(scalar, Sequence) for scalar in scalars):
            return None
        types = {each.type if isinstance(each, Value) else type_of(each) for each in scalars}
        if not types <= {INT, FLOAT, BOOL}:
            return None
        common = FLOAT if FLOAT in types else INT
        if function is operator.pos:
            return self.convert(scalars[0], common)
        if function is torch.sym_ite:
            condition, a, b = scalars
            return self.branch(condition, lambda: [a], lambda: [b], [self.value(a).type])[0]
        if function is round and len(scalars) == 1:
            if common == INT:
                return self.convert(scalars[0], INT)
            return self.convert(self.call("aten.round.float", scalars, FLOAT), INT)
        if function in (math.log2, torch._sym_log2):  # type: ignore[attr-defined]
            return self.call("aten.log.float_int", [self.convert(scalars[0], FLOAT), 2], FLOAT)
        if function in _CONVERSIONS:
            return self.convert(scalars[0], _CONVERSIONS[function])
        if function in _ARITHMETIC:
            name, result = f"{_ARITHMETIC[function]}.{_suffix(common)}", common
        elif function in _COMPARISONS:
            name, result = f"{_COMPARISONS[function]}.{_suffix(common)}", BOOL
        elif function in _BITWISE:
            common = BOOL if types == {BOOL} else INT
            name, result = f"{_BITWISE[function]}.{_suffix(common)}", common
        elif function is operator.pow and common == INT:
            name, result = "aten.pow.int_to_int", INT
        elif function in _FIXED:
            name, common, result = _FIXED[function]
        else:
            return None
        return self.call(name, [self.convert(scalar, common) for scalar in scalars], result)

    def require(self, condition: object, message: str) -> None:
        self.operation("aten._assert_scalar", [condition, message], [])


def bytes_of(tensor: torch.Tensor, copies: bool = False) -> NDArray[np.uint8]:
    """The elements in row-major order. They may be the tensor's own, unless it `copies`."""
    # A back end is called with tracing modes on, which would make these tensors fake.
    with torch.utils._python_dispatch._disable_current_modes():
        data = tensor.detach().cpu().resolve_conj().resolve_neg()
        dense = data.contiguous()
        flat = dense.as_strided([dense.numel()], [1]).view(torch.uint8)
        if not copies or dense is not data:
            return flat.numpy()
        # Page faults take most of the time. NumPy asks for huge pages, and PyTorch uses threads.
        return torch.from_numpy(np.empty(len(flat), np.uint8)).copy_(flat).numpy()


def _suffix(type: str) -> str:
    return type.removeprefix("!torch.")
