"""What Taper has of `torch_mlir.extras`."""

import importlib


def __getattr__(name: str) -> object:
    if name in ("fx_decomp_util", "fx_importer", "onnx_importer"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
