"""Compares definitions with eager PyTorch on every path that can run them.

A table maps names to cases. A case is a function and the specs of its inputs:

    CASES = {"flip": Case(lambda x: (x.flip(0), x.flip(0, -1)), floats(N, 3))}
    test_values = compare(CASES)

A case with a symbol in a shape also runs with that size left open, at two sizes. Tracing and
compiling cost far more than running, so let one function return many related results.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pytest
import torch
from torch.utils import _pytree as pytree

import taper
from tests import stablehlo_runner
from tests.tosa import runner as tosa_runner

# JAX brings opt_einsum, whose search for an order fixes the sizes of a traced einsum.
torch.backends.opt_einsum.enabled = False

NAN, INF = math.nan, math.inf
#: "decomposed" interprets what `--torch-decompose-complex-ops` leaves.
PATHS = ("interpreter", "decomposed", "cpu", "linalg", "stablehlo")

#: (rtol, atol). Half precision may differ by one rounding of the result.
TOLERANCES = {
    torch.float64: (1e-9, 1e-10),
    torch.float32: (1e-4, 1e-5),
    torch.complex128: (1e-9, 1e-10),
    torch.complex64: (1e-4, 1e-5),
    torch.float16: (1e-3, 1e-5),
    torch.bfloat16: (8e-3, 1e-5),
}


@dataclass(frozen=True)
class Symbol:
    """A size that is traced as `traced`, and also run as `other`."""

    traced: int
    other: int


B, N, M = Symbol(2, 1), Symbol(5, 7), Symbol(6, 9)


@dataclass(frozen=True)
class Input:
    shape: tuple[int | Symbol, ...]
    fill: Callable[[list[int]], torch.Tensor]

    def make(self, other: bool = False) -> torch.Tensor:
        def pick(size: int | Symbol) -> int:
            return size if isinstance(size, int) else size.other if other else size.traced

        return self.fill([pick(size) for size in self.shape])

    def open_axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.shape) if isinstance(size, Symbol)]


def floats(*shape: int | Symbol, dtype: torch.dtype = torch.float32) -> Input:
    return Input(shape, lambda sizes: torch.randn(sizes).to(dtype))


def complexes(*shape: int | Symbol, dtype: torch.dtype = torch.complex64) -> Input:
    return Input(shape, lambda sizes: torch.randn(sizes, dtype=dtype))


def positive(*shape: int | Symbol, dtype: torch.dtype = torch.float32) -> Input:
    return Input(shape, lambda sizes: (torch.rand(sizes) + 0.5).to(dtype))


def ints(
    *shape: int | Symbol, low: int = -9, high: int = 10, dtype: torch.dtype = torch.int64
) -> Input:
    return Input(shape, lambda sizes: torch.randint(low, high, sizes).to(dtype))


def bools(*shape: int | Symbol) -> Input:
    return Input(shape, lambda sizes: torch.rand(sizes) < 0.5)


def given(values: Any, dtype: torch.dtype | None = None) -> Input:
    return Input((), lambda _: torch.tensor(values, dtype=dtype))


#: Where formulas tend to go wrong: signed zeros, ties, both ends of the range, and NaN.
SPECIAL = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, -2.5, 3.0, 1e-6, 20.5, -95.0, 1e30, INF, -INF, NAN]
#: Together these broadcast to every pair of special values.
SPECIAL_ROW, SPECIAL_COLUMN = given(SPECIAL), given([[value] for value in SPECIAL])


class Case:
    def __init__(self, function: Callable[..., Any], *inputs: Input) -> None:
        self.function, self.inputs = function, inputs

    def make_inputs(self, other: bool = False) -> tuple[torch.Tensor, ...]:
        torch.manual_seed(other)
        return tuple(each.make(other) for each in self.inputs)

    def modes(self) -> list[str]:
        is_open = any(each.open_axes() for each in self.inputs)
        return ["static", "dynamic"] if is_open else ["static"]


class _Wrapper(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: torch.Tensor) -> Any:
        return pytree.tree_leaves(self.function(*inputs))


# A case's paths run one after another, so one trace serves them all.
@lru_cache(maxsize=1)
def export(case: Case, mode: str) -> torch.export.ExportedProgram:
    shapes = None
    if mode == "dynamic":
        axes = (dict.fromkeys(each.open_axes(), torch.export.Dim.DYNAMIC) for each in case.inputs)
        shapes = (tuple(axes),)
    return torch.export.export(_Wrapper(case.function), case.make_inputs(), dynamic_shapes=shapes)


def build(source: object, path: str, **tosa_options: Any) -> Callable[..., Sequence[Any]]:
    """Makes a function from tensors to the flat results."""
    if path == "tosa":
        return tosa_runner.load(source, **tosa_options)
    if path in ("cpu", "linalg"):
        program = taper.compile(taper.lower(source, to="linalg") if path == "linalg" else source)
        return lambda *inputs: program.call_flat(inputs)
    if path == "stablehlo":
        return stablehlo_runner.load(taper.lower(source, to="stablehlo"))
    module = taper.lower(source, to="torch" if path == "decomposed" else "core")
    return lambda *inputs: [
        torch.from_numpy(each) for each in module.interpret(*(x.numpy() for x in inputs))
    ]


def call_export(source: object, path: str, inputs: Sequence[Any], **tosa_options: Any) -> list[Any]:
    """The flat results of an export, after the writes to its inputs."""
    core = taper.lower(source, to="core")
    results = list(build(core, path, **tosa_options)(*inputs))
    if path == "stablehlo":
        # Unlike a `Program`, XLA leaves the writes to its caller. They come last.
        for argument in re.findall(r"taper\.updates = (\d+)", str(core))[::-1]:
            inputs[int(argument)].copy_(results.pop())
    return results


def assert_same(actual: Sequence[Any], expected: Sequence[Any]) -> None:
    """Equal dtypes and shapes, equal integers, and floats within tolerance."""
    assert len(actual) == len(expected)
    problems = []
    for index, pair in enumerate(zip(actual, expected, strict=True)):
        got, wanted = (
            torch.tensor(each, dtype=torch.float64) if isinstance(each, float) else each
            for each in pair
        )
        got, wanted = torch.as_tensor(got), torch.as_tensor(wanted)
        rtol, atol = TOLERANCES.get(wanted.dtype, (0, 0))
        try:
            torch.testing.assert_close(got, wanted, rtol=rtol, atol=atol, equal_nan=True)
        except AssertionError as error:
            problems.append(f"result {index}: {error}")
    assert not problems, "\n".join(problems)


def check(case: Case, mode: str, path: str, **tosa_options: Any) -> None:
    run = build(export(case, mode), path, **tosa_options)
    for other in (False, True) if mode == "dynamic" else (False,):
        expected = pytree.tree_leaves(case.function(*case.make_inputs(other)))
        assert_same(run(*case.make_inputs(other)), expected)


def compare(cases: Mapping[str, Case]) -> Callable[..., None]:
    """The test that checks every case of a table."""

    def variants() -> Iterator[Any]:
        for name, case in cases.items():
            for mode in case.modes():
                # TOSA can state few operators with dynamic sizes.
                for path in (*PATHS, "tosa") if mode == "static" else PATHS:
                    yield pytest.param(case, mode, path, id=f"{name}-{mode}-{path}")

    @pytest.mark.parametrize(("case", "mode", "path"), list(variants()))
    def test(case: Case, mode: str, path: str, request: pytest.FixtureRequest) -> None:
        name = next(name for name, each in cases.items() if each is case)
        with tosa_runner.limits(path, f"{request.path.stem}: {name}") as options:
            check(case, mode, path, **options)

    return test
