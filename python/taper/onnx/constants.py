"""Turns arrays into `onnx.Constant` ops."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from taper import _compiler
from taper.onnx.types import tensor_type

#: A tensor as the builder takes it: the type, the name of a resource if it is one, and the bytes.
Encoded = tuple[str, str | None, NDArray[np.uint8]]


def encode_array(array: NDArray[Any], name: str | None = None) -> Encoded:
    """With a name the elements become a resource, and without one they stand in the text."""
    spelt = tensor_type(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
    return spelt, name, np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def add_constant(builder: _compiler.FunctionBuilder, encoded: Encoded) -> int:
    attributes: dict[str, object] = {"torch.onnx.value": encoded}
    return builder.operation("onnx.Constant", [], [encoded[0]], 0, attributes)[0]
