"""Runs a program from its TOSA export, which may refuse only what TOSA lacks."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import pytest
import torch

import taper

#: Each refusal, and what the program's core must hold to deserve it.
REFUSALS = {
    "TOSA has no f64": r"f64>",
    "TOSA has no tensors without elements": r"[<x]0x",
    "TOSA has no unsigned integers of 32 or 64 bits": r"ui(32|64)>",
    "TOSA has no remainder of floats": r"core\.rem .*f\d\d>",
    "a constant does not fit in TOSA's 32-bit integers": r"dense<.*\d{10}.*si64>",
}


def load(source: object) -> Callable[..., Sequence[Any]]:
    core = taper.lower(source, to="core")
    # Level 8k ends at rank 6.
    level = "none" if re.search(r"<(\d+x){7}", str(core)) else "8k"
    options = {"extensions": ["bf16"], "level": level}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*the TOSA export narrows")
            module = taper.lower(core, to="tosa", options=options)
    except taper.UnsupportedError as error:
        due = [reason for reason, cause in REFUSALS.items() if re.search(cause, str(core))]
        lines = str(error).splitlines()[1:]
        if lines and all(any(reason in line for reason in due) for line in lines):
            pytest.xfail(lines[0].rpartition(": ")[2])
        raise
    program = taper.compile(module)

    def run(*inputs: torch.Tensor) -> Sequence[Any]:
        if any(x.dtype == torch.int64 and not torch.equal(x, x.int().long()) for x in inputs):
            with pytest.raises(taper.Error, match="outside TOSA's 32-bit integers"):
                program.call_flat(inputs)
            pytest.xfail("an input does not fit in TOSA's 32-bit integers")
        return program.call_flat(inputs)

    return run
