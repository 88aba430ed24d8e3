"""A model as a row of steps, any stretch of which can run alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol


@dataclass(frozen=True)
class Step:
    operator: str
    module: str
    position: str


@dataclass(frozen=True)
class Piece:
    """What `taper.compile` takes, and what the source's framework makes of it."""

    source: Any
    #: Flat, by name and in order.
    inputs: dict[str, Any]
    expected: list[Any]


class Steps(Protocol):
    #: The reference, for messages.
    framework: str
    steps: Sequence[Step]
    #: The model as it was given.
    whole: Piece

    def cut(self, begin: int, end: int) -> Piece:
        """It takes the framework's values, and gives those that later steps read."""

    def save(self, piece: Piece, folder: Path) -> Path:
        """Writes its source, and gives that file."""
