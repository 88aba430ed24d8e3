"""How compiled graphs are called."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import torch

from taper.errors import Error

#: AOTAutograd passes one list, and expects it to be emptied.
Boxed = Callable[[list[Any]], Sequence[Any]]
#: The values of the inputs, by position, that become constants.
Constants = Mapping[int, torch.Tensor]


class SharedMemoryError(Error):
    """A graph failed, and wrote nothing, on an input that it updates and that has an alias."""


def selector(positions: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """Picks from hundreds of inputs without a loop in Python."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return lambda inputs: [inputs[position] for position in positions]
