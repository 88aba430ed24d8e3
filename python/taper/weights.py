"""Tensors outside a module, as arrays and as a safetensors file."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taper.errors import Error, UnsupportedError

#: MLIR's name, NumPy's and the file format's.
_TYPES = [
    ("i1", "bool", "BOOL"),
    ("bf16", "bfloat16", "BF16"),
    *((f"f{bits}", f"float{bits}", f"F{bits}") for bits in (16, 32, 64)),
    *(
        (f"{sign}{bits}", f"int{bits}", f"I{bits}")
        for sign in ("i", "si")
        for bits in (8, 16, 32, 64)
    ),
    *((f"ui{bits}", f"uint{bits}", f"U{bits}") for bits in (8, 16, 32, 64)),
]
_DTYPES = {element: dtype for element, dtype, _ in _TYPES}
_CODES = {dtype: code for _, dtype, code in _TYPES}


def view_as_array(
    name: str, element: str, shape: Sequence[int], data: NDArray[np.uint8]
) -> NDArray[Any]:
    import ml_dtypes

    if element not in _DTYPES:
        raise UnsupportedError(f"unsupported weight '{name}' of {element} outside a module")
    dtype = ml_dtypes.bfloat16 if element == "bf16" else _DTYPES[element]
    try:
        return data.view(dtype).reshape(shape)
    except ValueError:
        raise Error(
            f"the weight '{name}' of {element}{list(shape)} cannot have {data.size} bytes"
        ) from None


def write_safetensors(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    """The file is the length of a JSON header, the header, and the data without gaps."""
    # With the widest elements first, every array is aligned.
    ordered = sorted(arrays.items(), key=lambda item: -item[1].itemsize)
    entries, offset = {}, 0
    for name, array in ordered:
        entries[name] = {
            "dtype": _CODES[array.dtype.name],
            "shape": array.shape,
            "data_offsets": [offset, offset := offset + array.nbytes],
        }
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for _, array in ordered:
            file.write(array.reshape(-1).view(np.uint8).data)


def read_safetensors(path: str) -> dict[str, NDArray[Any]]:
    import ml_dtypes

    dtypes = {code: getattr(ml_dtypes, dtype, dtype) for dtype, code in _CODES.items()}
    try:
        data = np.fromfile(path, np.uint8)
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        entries = json.loads(data[8:start].tobytes())
        entries.pop("__metadata__", None)
        arrays = {}
        for name, entry in entries.items():
            if entry["dtype"] not in dtypes:
                raise ValueError(f"'{name}' has the unsupported dtype {entry['dtype']}")
            begin, end = entry["data_offsets"]
            if not 0 <= begin <= end <= data.size - start or min(entry["shape"], default=0) < 0:
                raise ValueError(f"'{name}' lies outside the file")
            elements = data[start + begin : start + end].copy().view(dtypes[entry["dtype"]])
            arrays[name] = elements.reshape(entry["shape"])
        return arrays
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise Error(f"cannot read '{path}' as a .safetensors file: {reason}") from None
