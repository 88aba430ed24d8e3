"""The buffers that a program updates, and carries from one call to the next."""

from __future__ import annotations

import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from taper.errors import Error

if TYPE_CHECKING:
    from taper.program import TensorSpec


class State:
    """The values of a function's last arguments. Hold `lock` to use `arrays`."""

    def __init__(self, specs: Sequence[TensorSpec], values: Sequence[bytes]) -> None:
        self.specs, self.lock = specs, threading.Lock()
        if len(specs) != len(values):
            raise Error(f"the program has {len(specs)} buffers, but {len(values)} values for them")
        self.arrays = {spec.name: _to_array(spec, values[at]) for at, spec in enumerate(specs)}

    def snapshot(self) -> tuple[bytes, ...]:
        with self.lock:
            return tuple(each.tobytes() for each in self.arrays.values())


def wants_tensors(inputs: Sequence[object]) -> bool | None:
    """The state is no argument, so its arrays must not choose the kind of the results."""
    has_array = any(isinstance(each, np.ndarray) for each in inputs)
    return True if "torch" in sys.modules and not has_array else None


def _to_array(spec: TensorSpec, data: bytes) -> NDArray[Any]:
    dtype: Any = spec.dtype
    if dtype == "bfloat16":
        import ml_dtypes

        dtype = ml_dtypes.bfloat16
    shape: Any = spec.shape
    try:
        return np.frombuffer(data, dtype).reshape(shape).copy()
    except (TypeError, ValueError):
        raise Error(f"the buffer {spec} cannot have {len(data)} bytes") from None
