"""Compiles and lowers ONNX models."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

from onnx import ModelProto

from taper.module import Module
from taper.onnx.files import read_model
from taper.onnx.specialisation import Specialiser, ValuesNeededError
from taper.program import Program


class SpecialisingProgram(Program):
    """Compiles a program for each rank, shape or value that decides the model's structure."""

    def __init__(self, specialiser: Specialiser, finish: Callable[[Module], Program]) -> None:
        self._specialiser, self._finish = specialiser, finish
        self._programs: dict[Hashable, Program] = {}
        self._lock = threading.Lock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        specialiser = self._specialiser
        inputs = specialiser.structure.flatten(args, kwargs, len(specialiser.declared))
        return self._find(inputs)(*inputs)

    def call_flat(self, inputs: Sequence[Any], *, tensors: bool | None = True) -> list[Any]:
        return self._find(inputs).call_flat(inputs, tensors=tensors)

    def _find(self, inputs: Sequence[Any]) -> Program:
        with self._lock:
            program = self._programs.get(self._specialiser.key(inputs))
            if program is None:
                program = self._specialiser.build(inputs, self._finish)
                self._programs[self._specialiser.key(inputs)] = program
            return program


def compile_model(source: Path | ModelProto, finish: Callable[[Module], Program]) -> Program:
    specialiser = Specialiser(read_model(source))
    try:
        return specialiser.build(None, finish)
    except ValuesNeededError:
        return SpecialisingProgram(specialiser, finish)


def lower_model(
    source: Path | ModelProto,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    finish: Callable[[Module], Module],
) -> Module:
    specialiser = Specialiser(read_model(source))
    values = None
    if args or kwargs:
        values = specialiser.structure.flatten(args, kwargs or {}, len(specialiser.declared))
    return specialiser.build(values, finish)
