"""Compiles and lowers ONNX models."""

from __future__ import annotations

import math
import os
import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnx import ModelProto

from taper.errors import Error
from taper.onnx.arguments import list_tensors
from taper.onnx.files import Model, read_model
from taper.onnx.interface import Call, Interface
from taper.onnx.sources import is_large, remember
from taper.onnx.specialisation import ExamplesNeededError, Needs, Variant, make_key, specialise
from taper.program import Program, TensorSpec, check_threads
from taper.structure import Container, Result

_MOST_VARIANTS = 64
#: Each variant has its own copy of the weights, so a large model keeps fewer.
_MOST_WEIGHTS = 2**29


class OnnxProgram(Program):
    """An ONNX model, as the program for its examples and those that other calls need.

    A call needs another if it differs in what decides the model's structure, if dims of one name
    differ, or if it replaces an initializer. `inputs` and `outputs` are the graph's own, so a
    sequence is one of them, and a list in `call_flat` too.
    """

    def __init__(
        self,
        source: Path | ModelProto,
        args: Any,
        kwargs: Mapping[str, Any] | None,
        dynamic_shapes: object,
        threads: int | None,
        target: str = "cpu",
    ) -> None:
        self.target = target
        model = read_model(source)
        self._interface = interface = Interface(model.proto.graph, dynamic_shapes)
        self._threads, self._state = check_threads(threads), None
        self.inputs = tuple(each.to_spec() for each in interface.inputs)
        self.outputs = tuple(each.to_spec() for each in interface.outputs)

        #: The program that `save` writes. It is never dropped.
        self._first: Program | None = None
        #: The shapes and values that it is specialised to.
        self._fixed: list[str] = []
        #: Why there is none yet.
        self._waits_because = ""
        #: The first, unless it is specialised to a shape or a value.
        self._general: Program | None = None
        self._variants: OrderedDict[Hashable, Program] = OrderedDict()
        self._first_key: Hashable = None
        #: Each `Needs` that a variant has had.
        self._needs: tuple[Needs, ...] = ()
        weights = sum(math.prod(each.dims) for each in model.proto.graph.initializer)
        self._capacity = min(max(_MOST_WEIGHTS // max(weights, 1), 2), _MOST_VARIANTS)
        # Calls whose programs exist need not wait for one that is being compiled.
        self._lock, self._compiling = threading.Lock(), threading.Lock()

        #: None if the first program serves every call.
        self._read_again: Callable[[], Model] | None = lambda: model

        call = _read_examples(interface, args, kwargs)
        try:
            variant = specialise(model, interface, call)
        except ExamplesNeededError as error:
            self._waits_because = error.reason
            return
        # A model that other calls are likely to need stays in memory.
        is_kept = any(variant.needs) or bool(interface.list_unknowns())
        if not is_kept and not interface.shares_sizes and not interface.weights:
            self._read_again = None
        elif not is_kept and is_large(model):
            self._read_again = remember(source, model)
        else:
            is_kept = True
        self._compile(variant, call, consumes_weights=not is_kept)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._general is None:
            values = self._interface.bind(args, kwargs)
            return self._find(self._interface.describe(values))(values)
        # A program checks its arguments first and has no effects, so it may simply be tried.
        try:
            return self._general(*args, **kwargs)
        except Error as error:
            if self._read_again is None:
                raise
            refusal = error
        values = self._interface.bind(args, kwargs)
        program = self._find(self._interface.describe(values))
        if program is self._general:
            raise refusal
        return program(values)

    def call_flat(self, inputs: Sequence[Any], *, tensors: bool | None = True) -> list[Any]:
        if len(inputs) != len(self.inputs):
            raise Error(f"expected {len(self.inputs)} inputs, but got {len(inputs)}")
        program, flat = self.resolve(self._interface.bind(inputs, {}))
        outputs = program._structure.result.build(flat, program.call_flat(flat, tensors=tensors))
        return [outputs] if len(self.outputs) == 1 else list(outputs)

    def resolve(self, values: Mapping[str, Any]) -> tuple[Program, Sequence[Any]]:
        """The plain program that serves these values, and its flat inputs."""
        call = self._interface.describe(self._interface.bind((), values))
        return self._find(call), call.tensors or ()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the program for the examples, or else for the first call that needed one.

        It refuses the calls that need another.
        """
        if self._first is None:
            raise Error(
                f"cannot save the program without example inputs or a call: {self._waits_because}"
            )
        self._first.save(path)
        warn_of_fixed(self._fixed)

    def _find(self, call: Call) -> Program:
        if program := self._look_up(call):
            return program
        with self._compiling:
            assert self._read_again is not None
            return self._look_up(call) or self._compile(
                specialise(self._read_again(), self._interface, call), call
            )

    def _look_up(self, call: Call) -> Program | None:
        for needs in self._needs:
            key = call.inputs, needs, make_key(call, needs)
            if key == self._first_key:
                return self._first
            with self._lock:
                if program := self._variants.get(key):
                    self._variants.move_to_end(key)
                    return program
        return None

    def _compile(self, variant: Variant, call: Call, consumes_weights: bool = False) -> Program:
        compiled = variant.core._native.compile(
            self._threads, consumes_weights=consumes_weights, target=self.target
        )
        program = Program(compiled, variant.core._structure, self._threads or None)
        key = call.inputs, variant.needs, make_key(call, variant.needs)
        with self._lock:
            if self._first is None:
                self._first, self._first_key = program, key
                self._fixed = list_fixed(variant)
                self._general = None if self._fixed else program
                self.outputs = self._describe_outputs(program)
            else:
                self._variants[key] = program
                if len(self._variants) > self._capacity:
                    self._variants.popitem(last=False)
            if variant.needs not in self._needs:
                self._needs += (variant.needs,)
        return program

    def _describe_outputs(self, program: Program) -> tuple[TensorSpec, ...]:
        """What was computed is more often right than what is declared, if it holds for all."""
        result = program._structure.result
        nodes = result.children if isinstance(result, Container) else ()
        holds = self._general is not None and not self._interface.list_unknowns()
        specs = []
        for spec, node in zip(
            self.outputs, nodes if len(self.outputs) != 1 else [result], strict=True
        ):
            if isinstance(node, Result):
                computed = program.outputs[node.index]
                spec = replace(spec, dtype=computed.dtype, is_sequence=False)
                if holds:
                    spec = replace(spec, shape=computed.shape, is_ranked=True)
            elif isinstance(node, Container):
                spec = replace(spec, is_sequence=True)
            else:
                spec = replace(spec, is_optional=True)
            specs.append(spec)
        return tuple(specs)


def list_fixed(variant: Variant) -> list[str]:
    """The shapes and values that it is specialised to."""
    pairs = zip(list_tensors(variant.inputs), variant.needs, strict=True)
    return [f"the {need.name.lower()} of '{x.name}'" for x, need in pairs if need]


def warn_of_fixed(fixed: Sequence[str]) -> None:
    if fixed:
        warnings.warn(
            f"the saved program takes only {' and '.join(fixed)} that it was compiled for, since "
            "the model's structure depends on that",
            stacklevel=3,
        )


def import_model(
    source: Path | ModelProto,
    args: Any,
    kwargs: Mapping[str, Any] | None,
    dynamic_shapes: object,
    has_checks: bool,
) -> Variant:
    """For a module, which owns its weights."""
    model = read_model(source)
    interface = Interface(model.proto.graph, dynamic_shapes)
    return specialise(model, interface, _read_examples(interface, args, kwargs), has_checks)


def _read_examples(interface: Interface, args: Any, kwargs: Mapping[str, Any] | None) -> Call:
    args = args if isinstance(args, tuple | list) else (args,)
    if not args and not kwargs:
        return interface.declare()
    return interface.describe(interface.bind(args, kwargs or {}))
