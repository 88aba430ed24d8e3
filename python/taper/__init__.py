"""Taper compiles PyTorch and ONNX models to fast code for CPUs and GPUs."""

import importlib
from typing import TYPE_CHECKING

# None of these imports PyTorch or the compiler, which a saved program does not need.
from taper import compiler_utils, fx, ir
from taper.api import compile, lower
from taper.compiler_utils import OutputType
from taper.deploy import build
from taper.errors import Error, UnsupportedError
from taper.hardware import Target, targets
from taper.module import Module
from taper.profiling import profile
from taper.program import Program, TensorSpec, load

__all__ = [
    "Error",
    "Module",
    "OutputType",
    "Program",
    "Target",
    "TensorSpec",
    "UnsupportedError",
    "build",
    "compile",
    "compiler_utils",
    "fx",
    "ir",
    "load",
    "lower",
    "profile",
    "targets",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("extras", "onnx_backend", "torchscript"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
