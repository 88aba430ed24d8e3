"""Checks a tensor against its data, and makes an array of it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from taper.errors import Error, UnsupportedError

DATA_FIELDS = ("raw_data", "float_data", "double_data", "int32_data", "int64_data", "uint64_data")

#: The types whose elements share bytes. In an array each has its own.
_PACKED_BITS: dict[int, int] = {
    **dict.fromkeys([TensorProto.INT2, TensorProto.UINT2], 2),
    **dict.fromkeys([TensorProto.INT4, TensorProto.UINT4, TensorProto.FLOAT4E2M1], 4),
    **dict.fromkeys([TensorProto.FLOAT6E2M3, TensorProto.FLOAT6E3M2], 6),
}
_NUMERIC = set(helper.get_all_tensor_dtypes()) - {TensorProto.STRING}
#: NumPy's limits, with room for the widest element.
_MOST_RANK, _MOST_ELEMENTS = 64, 2**58


def is_numeric(tensor: TensorProto) -> bool:
    if tensor.data_type == TensorProto.UNDEFINED:
        raise Error("it has no element type")
    return tensor.data_type in _NUMERIC


def count_bytes(tensor: TensorProto) -> int:
    """How long the raw data must be."""
    bits = _PACKED_BITS.get(tensor.data_type) or 8 * _get_dtype(tensor).itemsize
    return -(-_count_elements(tensor.dims) * bits // 8)


def check_bytes(tensor: TensorProto, length: int) -> None:
    if length != (needed := count_bytes(tensor)):
        raise Error(f"{_describe(tensor)} needs {needed:,} bytes, but its data has {length:,}")


def read_raw(tensor: TensorProto, file: BinaryIO, offset: int) -> NDArray[Any]:
    """Reads straight into the array, which is aligned wherever the data lies."""
    data = np.empty(count_bytes(tensor), np.uint8)
    file.seek(offset)
    if file.readinto(data) != data.size:  # type: ignore[attr-defined]
        raise Error("the file became shorter while it was read")
    return _view(tensor, data)


def decode(tensor: TensorProto) -> NDArray[Any]:
    """For a tensor that holds its data. The array shares nothing with it."""
    if tensor.HasField("segment"):
        raise UnsupportedError("unsupported tensor in segments")
    if tensor.HasField("raw_data"):
        # Protobuf in pure Python hands out its own bytes.
        data = np.frombuffer(tensor.raw_data, np.uint8).copy()
        check_bytes(tensor, data.size)
        return _view(tensor, data)
    needed = _count_elements(tensor.dims) * (2 if _get_dtype(tensor).kind == "c" else 1)
    if _PACKED_BITS.get(tensor.data_type) in (2, 4):
        needed = count_bytes(tensor)
    field = helper.tensor_dtype_to_field(tensor.data_type)
    if (held := len(getattr(tensor, field))) != needed:
        raise Error(f"{_describe(tensor)} needs {needed:,} numbers in {field}, but has {held:,}")
    if tensor.data_type == TensorProto.BOOL:
        return np.array(tensor.int32_data, bool).reshape(tensor.dims)
    return numpy_helper.to_array(tensor)


def densify(values: NDArray[Any], indices: NDArray[Any], dims: Sequence[int]) -> NDArray[Any]:
    """`indices` holds an offset, or a row of coordinates, for each value."""
    count = _count_elements(dims)
    fits = values.ndim == 1 and indices.shape in (values.shape, (values.size, len(dims)))
    if not fits or indices.dtype.kind != "i":
        raise Error(
            f"values of shape {list(values.shape)} do not fit the indices "
            f"{indices.dtype}{list(indices.shape)} in a sparse tensor of shape {list(dims)}"
        )
    limits = np.array(dims if indices.ndim == 2 else count, np.int64)
    if np.any((indices < 0) | (indices >= limits)):
        raise Error(f"an index lies outside the sparse tensor's shape {list(dims)}")
    if indices.ndim == 2:
        indices = indices @ np.array([math.prod(dims[i + 1 :]) for i in range(len(dims))], np.int64)
    if np.unique(indices).size != indices.size:
        raise Error("an index of the sparse tensor is there twice")
    dense = np.zeros(count, values.dtype)
    dense[indices] = values
    return dense.reshape(dims)


def _view(tensor: TensorProto, data: NDArray[np.uint8]) -> NDArray[Any]:
    if tensor.data_type in _PACKED_BITS:
        packed = TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=data.tobytes())
        return numpy_helper.to_array(packed)
    if tensor.data_type == TensorProto.BOOL:
        # Generated code counts on 0 or 1.
        data = np.minimum(data, 1)
    return data.view(_get_dtype(tensor)).reshape(tensor.dims)


def _count_elements(dims: Sequence[int]) -> int:
    if len(dims) > _MOST_RANK:
        raise UnsupportedError(f"unsupported rank {len(dims)}")
    if any(size < 0 for size in dims):
        raise Error(f"its shape {list(dims)} has a negative size")
    if math.prod(filter(None, dims)) > _MOST_ELEMENTS:
        raise Error(f"its shape {list(dims)} has more elements than any data can have")
    return math.prod(dims)


def _get_dtype(tensor: TensorProto) -> np.dtype[Any]:
    return np.dtype(helper.tensor_dtype_to_np_dtype(tensor.data_type))


def _describe(tensor: TensorProto) -> str:
    return f"{_get_dtype(tensor)}{list(tensor.dims)}"
