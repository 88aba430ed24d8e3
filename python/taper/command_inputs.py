"""The inputs of the `taper` command: read from files and words, or made up."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taper.api import require_onnx
from taper.errors import Error
from taper.program import TensorSpec


def read_inputs(
    specs: Sequence[TensorSpec], items: Sequence[str], by_name: Sequence[TensorSpec] = ()
) -> dict[int, Any]:
    """Maps inputs' indices to values. Items without a name go to the others, in order.

    The inputs in `by_name` come after `specs`, and take only items that name them.
    """
    every = [*specs, *by_name]
    indices = {spec.name: i for i, spec in enumerate(every)}
    expected = ", ".join(map(str, specs)) or "none"
    texts: dict[int, str] = {}
    unnamed = []
    for item in items:
        # A name may hold an equals sign too.
        fitting = (name for name in indices if item.startswith(f"{name}="))
        name = max(fitting, key=len, default=None)
        if name is None and ("=" not in item or os.path.exists(item)):
            unnamed.append(item)
        elif name is None:
            raise Error(f"there is no input '{item.partition('=')[0]}'; the inputs are {expected}")
        elif indices[name] in texts:
            raise Error(f"input '{name}' is given twice")
        else:
            texts[indices[name]] = item.removeprefix(f"{name}=")
    others = [i for i in range(len(specs)) if i not in texts]
    if len(unnamed) > len(others):
        raise Error(f"too many inputs: got {len(items)}, but the program takes {expected}")
    texts.update(zip(others, unnamed, strict=False))
    return {i: _read_input(every[i], text) for i, text in texts.items()}


def make_up(spec: TensorSpec) -> NDArray[Any] | None:
    if spec.is_optional:
        return None
    shape = [size for size in spec.shape if size is not None]
    if spec.is_scalar or spec.is_sequence or not spec.is_ranked or len(shape) < len(spec.shape):
        raise Error(f"give an input for {spec}, since the time may depend on its choice")
    # One is a valid token and divisor, and as a mask it hides nothing.
    if "float" not in spec.dtype:
        return np.ones(shape, _get_dtype(spec))
    return np.asarray(np.random.default_rng(0).standard_normal(shape), _get_dtype(spec))


def _get_dtype(spec: TensorSpec) -> np.dtype[Any]:
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, spec.dtype, spec.dtype))
    return dtype


def _read_input(spec: TensorSpec, text: str) -> Any:
    if text.lower().endswith(".pb"):
        return _read_proto(spec, text)
    if spec.is_sequence:
        member = replace(spec, is_sequence=False, is_optional=False)
        return [_read_input(member, each) for each in text.split(",") if each]
    if spec.is_scalar and not text.endswith(".npy"):
        try:
            if spec.dtype == "bool":
                return {"true": True, "false": False}[text.lower()]
            return int(text) if spec.dtype == "int64" else float(text)
        except (KeyError, ValueError):
            raise Error(f"cannot read '{text}' as {spec}") from None
    try:
        with open(text, "rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError, MemoryError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise Error(f"cannot read '{text}' as a .npy file for '{spec.name}': {reason}") from None
    # The format has no name for bfloat16 or float8, and NumPy saves them as raw bytes.
    if array.dtype.kind == "V" and not array.dtype.names:
        dtype = _get_dtype(spec)
        if dtype.isbuiltin != 1 and dtype.itemsize == array.itemsize:
            return array.view(dtype)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _read_proto(spec: TensorSpec, path: str) -> Any:
    """The file holds a TensorProto, SequenceProto or OptionalProto, and does not say which."""
    require_onnx("reading a .pb file")
    from onnx import OptionalProto, SequenceProto, TensorProto, numpy_helper

    folder = os.path.dirname(path)
    try:
        with open(path, "rb") as file:
            data = file.read()
        if spec.is_optional:
            return numpy_helper.to_optional(OptionalProto.FromString(data), folder)
        if spec.is_sequence:
            return numpy_helper.to_list(SequenceProto.FromString(data), folder)
        return numpy_helper.to_array(TensorProto.FromString(data), folder)
    except Exception as error:
        # Protobuf, ONNX's checker and NumPy each have their own exceptions for bad data.
        reason = error.strerror if isinstance(error, OSError) else error
        raise Error(f"cannot read '{path}' as a .pb file for '{spec.name}': {reason}") from None
