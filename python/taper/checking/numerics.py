"""Finds the first step whose numbers leave the source framework's, and the stage at fault."""

from __future__ import annotations

import bisect
import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import taper
from taper.checking.pieces import Piece, Step, Steps
from taper.command_inputs import to_array
from taper.errors import Error, UnsupportedError

#: Of a result's largest magnitude, by the bytes of the narrowest float that the model has.
_TOLERANCES = {1: 1e-1, 2: 2e-2, 4: 1e-4, 8: 1e-9}
#: Beyond this many elements, the interpreter would take minutes.
_MOST_INTERPRETED = 200_000


@dataclass(frozen=True)
class Route:
    """How the model is run: by generated code on `target`, or through the export `to`."""

    to: str = "core"
    target: str = "cpu"
    #: None chooses by the dtypes.
    tolerance: float | None = None


@dataclass(frozen=True)
class Divergence:
    #: The last of the fewest steps that go wrong together. None if only the whole model does.
    step: Step | None
    #: How many those are, and how far their results are off.
    count: int
    error: float
    stage: str
    piece: Piece


class Comparison:
    def __init__(self, model: Steps, route: Route, report: Callable[[str], None]) -> None:
        """`report` hears of the progress."""
        self._model, self._route, self._report = model, route, report
        arrays = _flatten([*model.whole.inputs.values(), *model.whole.expected])
        widths = [x.real.itemsize for x in arrays if _is_inexact(x)]
        default = _TOLERANCES[min(widths, default=4)]
        self.tolerance = default if route.tolerance is None else route.tolerance

    def measure(self, piece: Piece, route: Route | None = None) -> float:
        """The worst error of any result."""
        route = route or self._route
        if not piece.expected:
            return 0
        inputs = copy.deepcopy(list(piece.inputs.values()))
        source, examples = piece.source, {} if _is_exported(piece) else piece.inputs
        if route.to != "core":
            source, examples = taper.lower(source, kwargs=examples, to=route.to), {}
        program = taper.compile(source, kwargs=examples or None, target=route.target)
        if not _is_exported(piece):
            inputs = [inputs[list(piece.inputs).index(x.name)] for x in program.inputs]
        return _compare(program.call_flat(inputs, tensors=False), piece.expected)

    def _is_wrong(self, begin: int, end: int) -> bool:
        self._report(f"comparing steps {begin + 1} to {end} of {len(self._model.steps)}")
        try:
            return self.measure(self._model.cut(begin, end)) > self.tolerance
        except UnsupportedError:
            # A value that was a constant of the whole may be an input of the piece.
            return False

    def find_divergence(self, error: float) -> Divergence:
        """`error` is that of the whole model, and too large."""
        count = len(self._model.steps)
        if not self._is_wrong(0, count):
            return Divergence(None, count, error, "the importer", self._model.whole)
        end = bisect.bisect_left(range(count), True, 1, key=lambda end: self._is_wrong(0, end))
        # A fault may need its neighbours, as one in a fused kernel does.
        length = 1
        while length < end and not self._is_wrong(end - length, end):
            length = min(2 * length, end)
        length = bisect.bisect_left(
            range(length), True, length // 2 + 1, key=lambda n: self._is_wrong(end - n, end)
        )
        piece = self._model.cut(end - length, end)
        error = self.measure(piece)
        return Divergence(self._model.steps[end - 1], length, error, self._blame(piece), piece)

    def _blame(self, piece: Piece) -> str:
        """Everything shares the definitions, so they are at fault if a second route is wrong."""
        self._report("finding the stage")
        route = self._route
        if self._ask_another_route(piece) > self.tolerance:
            return "the operators' definitions"
        return (
            f"code generation for {route.target}"
            if route.to == "core"
            else f"the {route.to} export"
        )

    def _ask_another_route(self, piece: Piece) -> float:
        arrays = list(_flatten(list(piece.inputs.values())))
        if sum(x.size for x in (*arrays, *_flatten(piece.expected))) <= _MOST_INTERPRETED:
            examples = None if _is_exported(piece) else piece.inputs
            module = taper.lower(piece.source, kwargs=examples, to="core")
            try:
                return _compare(module.interpret(*arrays), piece.expected)
            except Error:
                # NumPy lacks some dtypes.
                pass
        return self.measure(piece, Route("linalg" if self._route.to == "core" else "core"))


def write_reproducer(model: Steps, piece: Piece, folder: Path) -> list[Path]:
    """Gives the files that `taper check --numerics` takes."""
    folder.mkdir(parents=True, exist_ok=True)
    arrays: dict[str, Any] = {
        name: to_array(x) for name, x in piece.inputs.items() if not isinstance(x, list)
    }
    np.savez(folder / "inputs.npz", **arrays)
    return [model.save(piece, folder), folder / "inputs.npz"]


def _is_exported(piece: Piece) -> bool:
    return hasattr(piece.source, "graph_signature")


def _is_inexact(array: NDArray[Any]) -> bool:
    return "float" in array.dtype.name or array.dtype.kind == "c"


def _flatten(values: Any) -> Iterator[NDArray[Any]]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _flatten(value)
        elif value is not None:
            yield to_array(value)


def _compare(results: Any, references: Any) -> float:
    """The largest difference over the largest magnitude. Infinite where they must be equal."""
    actual, expected = list(_flatten(results)), list(_flatten(references))
    if [x.shape for x in actual] != [x.shape for x in expected]:
        return math.inf
    worst = 0.0
    for got, wanted in zip(actual, expected, strict=True):
        is_near = np.zeros(wanted.shape, bool)
        if _is_inexact(wanted):
            wide = "complex128" if wanted.dtype.kind == "c" else "float64"
            got, wanted = got.astype(wide), wanted.astype(wide)
            is_near = np.isfinite(got) & np.isfinite(wanted)
        if not np.array_equal(got[~is_near], wanted[~is_near], equal_nan=_is_inexact(wanted)):
            return math.inf
        if is_near.any() and (difference := np.abs(got[is_near] - wanted[is_near]).max()):
            scale = np.abs(wanted[is_near]).max()
            worst = max(worst, float(difference / scale) if scale else math.inf)
    return worst
