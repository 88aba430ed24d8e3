"""Runs core text on the interpreter, the exports and the CPU back end."""

from __future__ import annotations

import functools
import math
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

import taper
from taper import _compiler
from tests import stablehlo_runner
from tests.core.graph import ELEMENTS, FLOATS, INTEGERS, Graph, Result, convert, numpy_dtype
from tests.tosa import runner as tosa_runner

PATHS = ["interpreter", "linalg", "cpu", "stablehlo"]
#: XLA takes subnormal numbers as zero, has its own approximations of functions, and cannot fail.
EXACT_PATHS = [path for path in PATHS if path != "stablehlo"]


def torch_dtype(element: str) -> torch.dtype:
    return torch.bfloat16 if element == "bf16" else getattr(torch, numpy_dtype(element).name)


ELEMENT_OF = {torch_dtype(element): element for element in ELEMENTS}


def float_limits(element: str) -> torch.finfo:
    return torch.finfo(torch_dtype(element))


def distinct(*shape: int, element: str = "f32") -> np.ndarray:
    """Values that show where each element went, as far as the type can tell them apart."""
    if element == "i1":
        return small(*shape, element=element)
    return convert(np.arange(1, math.prod(shape) + 1).reshape(shape), element)


def small(*shape: int, element: str = "f32") -> np.ndarray:
    """Floats that add exactly, and integers of any size, since those wrap in any order."""
    rng = np.random.default_rng([len(shape), *shape])
    if element in INTEGERS:
        return convert(rng.integers(0, 2**64, shape, "uint64"), element)
    return convert(
        rng.integers(-2, 3, shape) if element in FLOATS else rng.random(shape) < 0.5, element
    )


def parse(text: str) -> taper.Module:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "graph.mlir")
        file.write_text(text)
        return taper.Module(_compiler.Module.read(bytes(file)))


def get_bytes(x: torch.Tensor) -> bytes:
    dense = torch.empty(x.numel(), dtype=x.dtype).copy_(x.flatten())
    return dense.view(torch.uint8).numpy().tobytes() if x.numel() else b""


def interpret(module: taper.Module, arguments: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """`Module.interpret` takes NumPy arrays, which cannot hold bf16."""
    encoded = [(ELEMENT_OF[x.dtype], x.shape, get_bytes(x)) for x in arguments]
    return [
        torch.frombuffer(bytearray(data), dtype=torch_dtype(element)).reshape(shape)
        if data
        else torch.empty(shape, dtype=torch_dtype(element))
        for element, shape, data in module._native.interpret(encoded)
    ]


@functools.lru_cache(maxsize=8)
def load(text: str, path: str) -> Callable[[Sequence[object]], list[torch.Tensor]]:
    module = parse(text)
    if path == "tosa":
        narrowed = tosa_runner.load(module)
        return lambda arguments: list(map(as_tensor, narrowed(*arguments)))
    if path == "interpreter":
        return lambda arguments: interpret(module, list(map(as_tensor, arguments)))
    if path == "stablehlo":
        exported = stablehlo_runner.load(taper.lower(module, to="stablehlo"))
        return lambda arguments: exported(*arguments)
    if path.startswith("cpu-"):
        program = taper.Program(module._native.compile(0, vector_bytes=int(path[4:])))
    else:
        program = taper.compile(taper.lower(module, to="linalg") if path == "linalg" else module)
    return lambda arguments: list(map(as_tensor, program.call_flat(arguments)))


def as_tensor(value: object) -> torch.Tensor:
    return torch.as_tensor(value, dtype=torch.float64 if isinstance(value, float) else None)


def run(text: str, path: str, *arguments: object) -> list[torch.Tensor]:
    return load(text, path)(arguments)


def compare(actual: torch.Tensor, result: Result, flushes: bool = False) -> None:
    element, expected = result.tensor.element, result.tensor.value
    assert actual.dtype == torch_dtype(element), result.label
    assert actual.shape == expected.shape, result.label
    if element not in FLOATS:
        np.testing.assert_array_equal(actual.numpy(), expected, result.label)
        return
    got, expected = actual.double().numpy(), expected.astype("float64")
    if flushes:
        is_flushed = (got == 0) & (np.abs(expected) < float_limits(element).tiny)
        expected = np.where(is_flushed, np.copysign(0, expected), expected)
    np.testing.assert_allclose(got, expected, result.rtol, result.atol, err_msg=result.label)
    if result.signed_zeros:
        zeros = (expected == 0) & (got == 0)
        np.testing.assert_array_equal(
            np.signbit(got[zeros]), np.signbit(expected[zeros]), result.label
        )


def check(graph: Graph, path: str, text: str | None = None) -> None:
    """Runs `graph`, or `text` that should mean the same, and compares every result."""
    arguments = [torch.tensor(x.value).to(torch_dtype(x.element)) for x in graph.arguments]
    results = run(text or graph.text(), path, *arguments)
    for actual, result in zip(results, graph.results, strict=True):
        compare(actual, result, flushes=path == "stablehlo")
    for argument, given in zip(arguments, graph.arguments, strict=True):
        compare(argument, Result(given, f"the argument {given.name} afterwards"))
