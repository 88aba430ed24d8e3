"""A model as a row of steps, any stretch of which can run alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Protocol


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
    #: The new values of the inputs and the buffers that it writes to, by name.
    updated: dict[str, Any] = field(default_factory=dict)
    #: The sizes that the user pinned, as `dynamic_shapes`.
    shapes: object = None


class Steps(Protocol):
    #: The reference, for messages.
    framework: str
    #: That of a file with a piece's source.
    suffix: str
    steps: Sequence[Step]
    #: The model as it was given.
    whole: Piece

    def cut(self, begin: int, end: int) -> Piece:
        """It takes the framework's values, and gives those that later steps read."""

    def save(self, piece: Piece, file: BinaryIO) -> None:
        """Writes its source."""
