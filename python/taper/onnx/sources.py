"""Keeps a model for the programs that later calls may need."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from onnx import ModelProto

from taper.errors import Error
from taper.onnx.files import Model, read_model

#: Weights of fewer bytes cost less than the process that holds them.
_LEAST_LARGE = 2**24


def is_large(model: Model) -> bool:
    return sum(each.nbytes for each in model.arrays.values()) >= _LEAST_LARGE


def remember(source: Path | ModelProto, model: Model) -> Callable[[], Model]:
    """Reads the model again when asked, instead of holding its weights a second time."""
    source = source.absolute() if isinstance(source, Path) else source
    checksum = _sum_up(model)

    def read_again() -> Model:
        cause = "this call needs another program, but the model"
        try:
            again = read_model(source)
        except Error as error:
            raise Error(f"{cause} cannot be read again: {error}") from None
        if _sum_up(again) != checksum:
            raise Error(f"{cause} has changed since it was compiled; compile it again")
        return again

    return read_again


def _sum_up(model: Model) -> int:
    checksum = zlib.crc32(model.proto.SerializeToString(deterministic=True))
    for array in model.arrays.values():
        checksum = zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum)
    return checksum
