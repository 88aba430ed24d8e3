"""ONNX's types, as the torch dialect and NumPy spell them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, TypeProto, helper

from taper.errors import UnsupportedError

#: A size is a number, a name or unknown.
Size = int | str | None

#: What a node's result is declared as when only its definition can tell.
UNKNOWN = "!torch.vtensor"

_ELEMENTS: dict[int, str] = {
    TensorProto.BOOL: "i1",
    **{getattr(TensorProto, f"INT{bits}"): f"si{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **{getattr(TensorProto, f"UINT{bits}"): f"ui{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    TensorProto.FLOAT16: "f16",
    TensorProto.BFLOAT16: "bf16",
    TensorProto.FLOAT: "f32",
    TensorProto.DOUBLE: "f64",
    TensorProto.COMPLEX64: "complex<f32>",
    TensorProto.COMPLEX128: "complex<f64>",
    TensorProto.FLOAT8E4M3FN: "f8E4M3FN",
    TensorProto.FLOAT8E4M3FNUZ: "f8E4M3FNUZ",
    TensorProto.FLOAT8E5M2: "f8E5M2",
    TensorProto.FLOAT8E5M2FNUZ: "f8E5M2FNUZ",
    TensorProto.FLOAT8E8M0: "f8E8M0FNU",
    TensorProto.FLOAT6E2M3: "f6E2M3FN",
    TensorProto.FLOAT6E3M2: "f6E3M2FN",
    TensorProto.FLOAT4E2M1: "f4E2M1FN",
}


def element_type(code: int) -> str:
    if code not in _ELEMENTS:
        is_known = code in TensorProto.DataType.values()
        name = TensorProto.DataType.Name(code).lower() if is_known else code
        raise UnsupportedError(f"unsupported element type {name}")
    return _ELEMENTS[code]


def numpy_dtype(code: int) -> np.dtype[Any]:
    element_type(code)
    return np.dtype(helper.tensor_dtype_to_np_dtype(code))


def tensor_type(code: int, sizes: Sequence[Size]) -> str:
    spelt = ",".join(str(size) if isinstance(size, int) else "?" for size in sizes)
    return f"!torch.vtensor<[{spelt}],{element_type(code)}>"


def declared_sizes(declared: TypeProto) -> tuple[Size, ...] | None:
    """None if the rank is unknown. Some exporters write an unknown size as -1 or '?'."""
    if not declared.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else (None if dim.dim_param in ("", "?") else dim.dim_param)
        for dim in declared.tensor_type.shape.dim
    )
