"""Taper compiles PyTorch models to fast CPU code."""

# None of these imports PyTorch or the compiler, which a saved program does not need.
from taper.api import compile, lower
from taper.errors import Error, UnsupportedError
from taper.module import Module
from taper.program import Program, TensorSpec, load

__all__ = [
    "Error",
    "Module",
    "Program",
    "TensorSpec",
    "UnsupportedError",
    "compile",
    "load",
    "lower",
]
