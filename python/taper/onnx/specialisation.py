"""Finds what a model must know of its inputs, and imports it for given ones.

An input whose rank is not declared, or whose shape or value decides a rank or an axis, is fixed
as far as that. All others stay as they are declared.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from onnx import ValueInfoProto

from taper.errors import Error, UnsupportedError
from taper.module import Module
from taper.onnx.files import Model
from taper.onnx.graph import Input, import_graph
from taper.onnx.types import declared_sizes, element_type, numpy_dtype
from taper.structure import Structure

T = TypeVar("T")

#: A larger input is data, and would be compiled anew on every call.
_MOST_ELEMENTS = 64


class Need(enum.IntEnum):
    NOTHING = 0
    RANK = 1
    SHAPE = 2
    VALUE = 3


class ValuesNeededError(UnsupportedError):
    """The model can be compiled only for given inputs."""


class Specialiser:
    def __init__(self, model: Model) -> None:
        self._model = model
        graph = model.proto.graph
        weights = {each.name for each in graph.initializer}
        self.declared = [each for each in graph.input if each.name not in weights]
        self.structure = Structure.flat([x.name for x in self.declared], len(graph.output))
        for each in self.declared:
            if not each.type.HasField("tensor_type"):
                raise UnsupportedError(f"unsupported input '{each.name}', which is not a tensor")
            element_type(each.type.tensor_type.elem_type)
        #: These only grow, as definitions ask for more.
        self._needs = [
            Need.RANK if declared_sizes(each.type) is None else Need.NOTHING
            for each in self.declared
        ]

    def key(self, values: Sequence[Any]) -> Hashable:
        """Inputs with equal keys share a program."""
        return tuple(
            (index, need, *self._describe(np.asarray(values[index]), need))
            for index, need in enumerate(self._needs)
            if need
        )

    def build(self, values: Sequence[Any] | None, finish: Callable[[Module], T]) -> T:
        """Runs `finish` on the model, specialised to `values` no further than it asks."""
        while True:
            module = self._import(values)
            try:
                return finish(module)
            except UnsupportedError:
                if not self._learn(module._native.find_deciding_arguments(), values):
                    raise

    def _learn(self, asked: Sequence[str], values: Sequence[Any] | None) -> bool:
        """False if specialising further cannot help."""
        before = list(self._needs)
        for index, need in enumerate(asked[: len(before)]):
            sizes = declared_sizes(self.declared[index].type) or ()
            if values is not None:
                sizes = np.shape(values[index])
            count = np.prod([size for size in sizes if isinstance(size, int)])
            if need:
                is_value = need == "value" and count <= _MOST_ELEMENTS
                self._needs[index] = max(before[index], Need.VALUE if is_value else Need.SHAPE)
        return self._needs != before

    def _import(self, values: Sequence[Any] | None) -> Module:
        if values is None and any(self._needs):
            needed = ", ".join(
                f"the {need.name.lower()} of '{each.name}'"
                for each, need in zip(self.declared, self._needs, strict=True)
                if need
            )
            raise ValuesNeededError(
                f"unsupported without example inputs: the model's structure depends on {needed}"
            )
        inputs = [
            self._fix(each, need, values[index] if values else None)
            for index, (each, need) in enumerate(zip(self.declared, self._needs, strict=True))
        ]
        return Module(import_graph(self._model, inputs), self.structure)

    @staticmethod
    def _describe(array: np.ndarray[Any, Any], need: Need) -> tuple[Hashable, ...]:
        if need == Need.VALUE:
            return array.dtype, array.shape, array.tobytes()
        return (array.shape if need == Need.SHAPE else array.ndim,)

    @staticmethod
    def _fix(declared: ValueInfoProto, need: Need, value: Any) -> Input:
        element, sizes = declared.type.tensor_type.elem_type, declared_sizes(declared.type)
        given = Input(declared.name, element, sizes or ())
        if not need:
            return given
        array = np.array(value)
        fits = sizes is None or (
            len(sizes) == array.ndim
            and all(
                not isinstance(size, int) or size == actual
                for size, actual in zip(sizes, array.shape, strict=True)
            )
        )
        if array.dtype != numpy_dtype(element) or not fits:
            shape = "" if sizes is None else list(sizes)
            raise Error(
                f"argument '{declared.name}': expected {numpy_dtype(element)}{shape}, but got "
                f"{array.dtype}{list(array.shape)}"
            )
        if need == Need.RANK:
            return replace(given, sizes=(None,) * array.ndim)
        return replace(given, sizes=array.shape, value=array if need == Need.VALUE else None)
