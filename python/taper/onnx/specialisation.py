"""Finds what a model must know of its inputs, and imports it for given ones.

The model is lowered with its inputs as they are declared. A definition that needs a constant fails,
and marks the arguments that it would come from. Those are then fixed, first in shape and if need be
in value, until the lowering succeeds.
"""

from __future__ import annotations

import enum
import itertools
import json
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taper import _compiler
from taper.errors import UnsupportedError
from taper.module import Module
from taper.onnx.arguments import Input, list_tensors
from taper.onnx.files import Model
from taper.onnx.graph import import_graph
from taper.onnx.interface import Call, Interface, substitute
from taper.onnx.types import Size, numpy_dtype
from taper.structure import Argument, Constant, Container, FixedArray, Node, Result, Structure

#: A larger input is data, and would be compiled anew on every call.
_MOST_ELEMENTS = 64


class Need(enum.IntEnum):
    """What is fixed of a tensor."""

    NOTHING = 0
    SHAPE = 1
    VALUE = 2


#: One for each of a call's tensors.
Needs = tuple[Need, ...]


class ExamplesNeededError(UnsupportedError):
    """The model can be compiled only for given inputs."""

    def __init__(self, unknowns: Sequence[str], nodes: str = "") -> None:
        super().__init__(unknowns, nodes)
        self.reason = f"the model's structure depends on {', '.join(unknowns)}{nodes}"

    def __str__(self) -> str:
        return f"unsupported without example inputs: {self.reason}"


@dataclass(frozen=True)
class Variant:
    """The model for some of the calls that it takes."""

    needs: Needs
    inputs: tuple[Input, ...]
    imported: Module
    core: Module


def specialise(model: Model, interface: Interface, call: Call, has_checks: bool = True) -> Variant:
    """Fixes no more of `call` than the model asks for.

    For a target without run-time checks, an input with a fixed value is no argument.
    """
    needs = (Need.NOTHING,) * len(list(list_tensors(call.inputs)))
    while True:
        inputs = _fix(call, needs)
        imported = import_graph(model, inputs)
        if call.tensors is None and (unknowns := interface.list_unknowns()):
            imported.refuse_missing_operators()
            raise ExamplesNeededError(unknowns)
        try:
            core = imported.lower(_compiler.Stage.core, [])
            break
        except UnsupportedError as error:
            nodes = str(error).removeprefix("unsupported operators")
            asked = imported.find_deciding_arguments()
            learnt = _learn(inputs, needs, asked)
            if learnt == needs:
                raise
        imported.refuse_missing_operators()
        if call.tensors is None:
            pairs = zip(list_tensors(inputs), asked, strict=True)
            unknowns = [f"the {what} of '{x.name}'" for x, what in pairs if what]
            raise ExamplesNeededError(unknowns, nodes)
        needs = learnt
    if not has_checks and Need.VALUE in needs:
        inputs = _fix(call, needs, has_checks=False)
        imported = import_graph(model, inputs)
        core = imported.lower(_compiler.Stage.core, [])
    structure = _make_structure(interface, inputs, core.nesting())
    checked = [x.name for x in list_tensors(inputs) if x.value is not None and x.is_argument]
    return Variant(
        needs, inputs, Module(imported, structure, checked), Module(core, structure, checked)
    )


def make_key(call: Call, needs: Needs) -> Hashable:
    """Among calls with equal `inputs`, those with equal keys share the variant for `needs`."""
    tensors = zip(list_tensors(call.inputs), call.tensors or (), needs, strict=False)
    return tuple(
        (tuple(value.shape), _read(each, value).tobytes() if _is_fixed(need, value) else None)
        for each, value, need in tensors
        if need
    )


def _is_fixed(need: Need, value: Any) -> bool:
    return need == Need.VALUE and math.prod(value.shape) <= _MOST_ELEMENTS


def _read(given: Input, value: Any) -> NDArray[Any]:
    """A copy of an array or a tensor, which is small."""
    if isinstance(value, np.ndarray | np.generic):
        return np.array(value)
    return np.array(value.tolist(), numpy_dtype(given.element)).reshape(value.shape)


def _learn(inputs: Sequence[Input], needs: Needs, asked: Sequence[str]) -> Needs:
    """The next needs to try. They are the same if fixing more cannot help.

    Shapes come first, since a size that is computed from a tensor asks for its value too.
    """
    tensors = list(zip(list_tensors(inputs), needs, asked, strict=True))
    shapes = tuple(
        Need.SHAPE if what and not all(isinstance(size, int) for size in each.sizes) else need
        for each, need, what in tensors
    )
    if shapes != needs:
        return shapes
    return tuple(
        Need.VALUE if what == "value" and _can_fix(each) else need for each, need, what in tensors
    )


def _can_fix(given: Input) -> bool:
    dtype = numpy_dtype(given.element)
    can_check = dtype.kind in "biu" or (dtype.kind != "c" and dtype.itemsize > 1)
    return can_check and math.prod(int(size or 0) for size in given.sizes) <= _MOST_ELEMENTS


def _fix(call: Call, needs: Needs, has_checks: bool = True) -> tuple[Input, ...]:
    if call.tensors is None:
        return call.inputs
    tensors = list(zip(list_tensors(call.inputs), call.tensors, needs, strict=True))
    # The dims of one name are equal in this call, so they are fixed together.
    named: dict[str, Size] = {
        size: number
        for each, value, need in tensors
        if need
        for size, number in zip(each.sizes, value.shape, strict=True)
        if isinstance(size, str)
    }

    def fix(each: Input, value: Any, need: Need) -> Input:
        each = replace(each, sizes=tuple(value.shape) if need else substitute(each.sizes, named))
        if need == Need.VALUE:
            return replace(each, value=_read(each, value), is_argument=has_checks)
        return each

    fixed = itertools.starmap(fix, tensors)

    def take(each: Input) -> Input:
        if each.members is not None:
            return replace(each, members=tuple(map(take, each.members)))
        return each if each.is_absent else next(fixed)

    return tuple(map(take, call.inputs))


def _make_structure(interface: Interface, inputs: Sequence[Input], nesting: str) -> Structure:
    positions = itertools.count()
    parameters = tuple((each.name, _describe_input(each, positions)) for each in inputs)
    names = tuple(each.name for each in interface.outputs)
    outputs = tuple(map(_describe_output, json.loads(nesting) if nesting else range(len(names))))
    result = outputs[0] if len(outputs) == 1 else Container("outputs", outputs, names)
    return Structure(parameters, len(interface.inputs), result, is_graph=True)


def _describe_input(given: Input, positions: Iterator[int]) -> Node:
    if given.is_absent:
        return Constant(None)
    if given.members is not None:
        return Container("list", tuple(_describe_input(x, positions) for x in given.members))
    if given.value is not None and not given.is_argument:
        return FixedArray.of(given.value)
    return Argument(next(positions))


def _describe_output(nesting: object) -> Node:
    if isinstance(nesting, list):
        return Container("list", tuple(map(_describe_output, nesting)))
    return Result(nesting) if isinstance(nesting, int) else Constant(None)
