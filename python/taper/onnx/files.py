"""Reads a model, and the data of its tensors."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, numpy_helper


@dataclass(frozen=True)
class Model:
    proto: ModelProto
    #: The file, as messages name it. It is empty for a model that was given in memory.
    path: str = ""

    def read_tensor(self, tensor: TensorProto) -> NDArray[Any]:
        """The elements, which the caller must not change."""
        return numpy_helper.to_array(tensor)


def read_model(source: Path | ModelProto) -> Model:
    if isinstance(source, ModelProto):
        return Model(source)
    return Model(onnx.load(source), str(source))
