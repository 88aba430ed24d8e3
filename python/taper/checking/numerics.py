"""Finds the first step whose numbers leave the source framework's, and the stage at fault."""

from __future__ import annotations

import bisect
import copy
import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import taper
from taper.checking.pieces import Piece, Step, Steps
from taper.command_inputs import to_array
from taper.errors import Error, UnsupportedError
from taper.files import replacing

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
    #: The export's.
    options: Mapping[str, object] = field(default_factory=dict)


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
        self._usual = _TOLERANCES[min(widths, default=4)]
        self.tolerance = self._usual if route.tolerance is None else route.tolerance

    def measure(self, piece: Piece, route: Route | None = None, least_scale: float = 0) -> float:
        """The worst error of any result, and of anything that the piece writes to."""
        route = route or self._route
        if not piece.expected and not piece.updated:
            return 0
        inputs = copy.deepcopy(piece.inputs)
        source, examples = piece.source, {} if _is_exported(piece) else piece.inputs
        if route.to != "core":
            source = taper.lower(
                source,
                kwargs=examples,
                to=route.to,
                options=route.options,
                dynamic_shapes=piece.shapes,
            )
            examples = {}
        program = taper.compile(source, kwargs=examples or None, target=route.target)
        names = inputs if _is_exported(piece) else [each.name for each in program.inputs]
        results = program.call_flat([inputs[name] for name in names], tensors=False)
        after = {**inputs, **program.state}
        results += [after[name] for name in piece.updated]
        return _compare(results, [*piece.expected, *piece.updated.values()], least_scale)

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
        read = [x for x in _flatten(list(piece.inputs.values())) if _is_inexact(x)]
        scale = max((_find_scale(np.abs(_widen(x))) for x in read), default=0)
        # A hundredth of the usual tolerance is a few roundings of the inputs.
        if self.measure(piece, least_scale=scale) <= self._usual / 100:
            return "rounding: the difference is a few ulps of the inputs or the result"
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


def write_reproducer(model: Steps, piece: Piece, source: Path, inputs: Path) -> None:
    """Writes the two files that `taper check --numerics` takes."""
    with replacing(source) as draft, draft.open("wb") as file:
        model.save(piece, file)
    # `np.savez` would take some names for its own parameters.
    with replacing(inputs) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, value in piece.inputs.items():
            if not isinstance(value, list):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, to_array(value))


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


def _widen(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype("complex128" if array.dtype.kind == "c" else "float64")


def _find_scale(magnitudes: NDArray[Any]) -> float:
    """The largest, but for those of a mask such as -1e9, which would hide every other error."""
    usable = magnitudes[np.isfinite(magnitudes) & (magnitudes > 0)]
    if not usable.size:
        return 0
    return float(usable[usable <= 1e3 * max(np.quantile(usable, 0.25), 1)].max())


def _compare(results: Any, references: Any, least_scale: float = 0) -> float:
    """The largest difference, in proportion. Infinite where they must be equal."""
    actual, expected = list(_flatten(results)), list(_flatten(references))
    if [x.shape for x in actual] != [x.shape for x in expected]:
        return math.inf
    worst = 0.0
    for got, wanted in zip(actual, expected, strict=True):
        is_near = np.zeros(wanted.shape, bool)
        if _is_inexact(wanted):
            got, wanted = _widen(got), _widen(wanted)
            is_near = np.isfinite(got) & np.isfinite(wanted)
        if not np.array_equal(got[~is_near], wanted[~is_near], equal_nan=_is_inexact(wanted)):
            return math.inf
        if (differs := is_near & (got != wanted)).any():
            scale = max(_find_scale(np.abs(wanted)), least_scale)
            if not scale:
                return math.inf
            errors = np.abs(got[differs] - wanted[differs])
            worst = max(worst, float((errors / np.abs(wanted[differs]).clip(scale)).max()))
    return worst
