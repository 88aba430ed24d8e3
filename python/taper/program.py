"""Compiled programs: calling, saving and loading them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from taper.structure import Structure


class Program:
    """A compiled function with its weights. `taper.compile` and `taper.load` make one."""

    def __init__(
        self, compiled: object, structure: Structure | None = None, threads: int | None = None
    ) -> None:
        """`compiled` is a capsule from the compiler. Without a `structure` the program takes
        its function's arguments and returns its result, or a tuple of them."""
        raise NotImplementedError

    def call_flat(self, inputs: Sequence[Any]) -> list[Any]:
        """Calls the function itself, and returns torch tensors and Python scalars."""
        raise NotImplementedError


def load(path: str | os.PathLike[str], threads: int | None = None) -> Program:
    """Loads a program that `Program.save` wrote."""
    raise NotImplementedError
