"""The inputs of the `taper` command: read from files and words, or made up."""

from __future__ import annotations

import os
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taper.api import require_onnx
from taper.errors import Error
from taper.program import TensorSpec
from taper.weights import read_safetensors

_ARCHIVES = (".npz", ".safetensors")


def read_inputs(
    specs: Sequence[TensorSpec], items: Sequence[str], by_name: Sequence[TensorSpec] = ()
) -> dict[int, Any]:
    """Maps inputs' indices to values. Items without a name go to the others, in order.

    A .npz or .safetensors file gives each input that it names.

    The inputs in `by_name` come after `specs`, and take only items that name them.
    """
    every = [*specs, *by_name]
    indices = {spec.name: i for i, spec in enumerate(every)}
    expected = ", ".join(map(str, specs)) or "none"
    texts: dict[int, str | NDArray[Any]] = {}
    unnamed: list[str | NDArray[Any]] = []
    for item in items:
        # A name may hold an equals sign too.
        fitting = (name for name in indices if item.startswith(f"{name}="))
        name = max(fitting, key=len, default=None)
        named: Mapping[str, str | NDArray[Any]]
        if name is not None:
            named = {name: item.removeprefix(f"{name}=")}
        elif "=" in item and not os.path.exists(item):
            named = {item.partition("=")[0]: ""}
        elif item.lower().endswith(_ARCHIVES):
            named = _read_archive(item)
        else:
            unnamed.append(item)
            continue
        for name, value in named.items():
            # `np.savez` gives these names to arrays that have none.
            if name not in indices and re.fullmatch("arr_[0-9]+", name):
                unnamed.append(value)
            elif name not in indices:
                raise Error(f"there is no input '{name}'; the inputs are {expected}")
            elif indices[name] in texts:
                raise Error(f"input '{name}' is given twice")
            else:
                texts[indices[name]] = value
    others = [i for i in range(len(specs)) if i not in texts]
    if len(unnamed) > len(others):
        raise Error(
            f"too many inputs: got {len(texts) + len(unnamed)}, but the program takes {expected}"
        )
    texts.update(zip(others, unnamed, strict=False))
    return {i: _read_input(every[i], text) for i, text in texts.items()}


def make_up(spec: TensorSpec) -> NDArray[Any] | None:
    if spec.is_optional:
        return None
    shape = [size for size in spec.shape if size is not None]
    if spec.is_scalar or spec.is_sequence or not spec.is_ranked or len(shape) < len(spec.shape):
        raise Error(f"give an input for {spec}, since the outcome may depend on its choice")
    # One is a valid token and divisor, and as a mask it hides nothing.
    if "float" not in spec.dtype:
        return np.ones(shape, _get_dtype(spec))
    return np.asarray(np.random.default_rng(0).standard_normal(shape), _get_dtype(spec))


def _get_dtype(spec: TensorSpec) -> np.dtype[Any]:
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, spec.dtype, spec.dtype))
    return dtype


def to_array(value: Any) -> NDArray[Any]:
    """Of a number, an array or a torch tensor."""
    if not hasattr(value, "detach"):
        return np.asarray(value)
    import ml_dtypes
    import torch

    tensor = value.detach().resolve_conj().resolve_neg()
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16))
    return np.asarray(tensor)


def to_tensor(array: Any) -> Any:
    import torch

    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view("int16").copy()).view(torch.bfloat16)
    return torch.from_numpy(array.copy())


def _read_archive(path: str) -> dict[str, NDArray[Any]]:
    if path.lower().endswith(".safetensors"):
        return read_safetensors(path)
    try:
        with zipfile.ZipFile(path) as archive:
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                for name in archive.namelist()
            }
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise Error(f"cannot read '{path}' as a .npz file: {reason}") from None


def _read_input(spec: TensorSpec, text: str | NDArray[Any]) -> Any:
    if not isinstance(text, str):
        return _name_dtype(spec, text)
    if text.lower().endswith(_ARCHIVES):
        arrays = _read_archive(text)
        if spec.name not in arrays and len(arrays) != 1:
            raise Error(f"'{text}' has no array '{spec.name}', but {', '.join(arrays) or 'none'}")
        return _name_dtype(spec, arrays.get(spec.name, next(iter(arrays.values()))))
    if text.lower().endswith(".pb"):
        return _read_proto(spec, text)
    if spec.is_sequence:
        member = replace(spec, is_sequence=False, is_optional=False)
        return [_read_input(member, each) for each in text.split(",") if each]
    has_rank_0 = spec.is_ranked and not spec.shape
    if not text.endswith(".npy") and (spec.is_scalar or (has_rank_0 and not os.path.exists(text))):
        try:
            number = _read_number(spec.dtype, text)
            return number if spec.is_scalar else np.array(number, _get_dtype(spec))
        except (KeyError, ValueError, OverflowError):
            raise Error(f"cannot read '{text}' as {spec}") from None
    try:
        with open(text, "rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError, MemoryError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise Error(f"cannot read '{text}' as a .npy file for '{spec.name}': {reason}") from None
    return _name_dtype(spec, array)


def _read_number(dtype: str, text: str) -> bool | int | float:
    if dtype == "bool":
        return {"true": True, "false": False}[text.lower()]
    return int(text) if "int" in dtype else float(text)


def _name_dtype(spec: TensorSpec, array: NDArray[Any]) -> NDArray[Any]:
    """NumPy's files have no name for bfloat16 or float8, and hold them as raw bytes."""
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
