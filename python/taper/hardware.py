"""The targets that programs can run on."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import platform
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from taper import _runtime
from taper.errors import Error, UnsupportedError


@dataclass(frozen=True)
class Target:
    """A processor or a GPU of this machine."""

    #: What `target=` takes: "cpu", "opencl:0", "cuda:1".
    name: str
    #: The product, as its driver names it.
    model: str
    memory_bytes: int
    has_float16: bool = True
    has_float64: bool = True


def targets() -> list[Target]:
    """The CPU, and each device that an installed driver offers and Taper can use."""
    _load_compilers_first()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    gpus = (
        Target(name, model.decode(errors="replace").strip(), size, has_float16, has_float64)
        for name, model, size, has_float16, has_float64 in _runtime.list_gpus()
    )
    return [Target("cpu", platform.machine(), memory), *gpus]


def open_target(target: object) -> str:
    """Starts its driver, and gives its full name."""
    if not isinstance(target, str) or not re.fullmatch("cpu|(opencl|cuda)(:[0-9]{1,9})?", target):
        raise Error(
            f"unknown target={target!r}; Taper has 'cpu', 'opencl' and 'cuda', and numbers "
            "their devices as in 'cuda:1'"
        )
    if target == "cpu":
        return target
    name, reason = _runtime.open_target(target)
    if name is None:
        raise UnsupportedError(
            f"unsupported target={target!r}: {reason.decode(errors='backslashreplace')}"
        )
    return name


def prepare_to_compile(target: object) -> str:
    """As `open_target`, and shows the compiler what it needs for that."""
    if isinstance(target, str) and target.startswith("opencl"):
        _load_compilers_first()
    name = open_target(target)
    if name.startswith("cuda"):
        offer_libdevice()
    return name


def _load_compilers_first() -> None:
    """PoCL makes the symbols of its LLVM global, and another LLVM that loads later takes those
    for its own and crashes. PyTorch's tracer loads Triton's."""
    for name in ("taper._compiler", *["torch._dynamo"] * ("torch" in sys.modules)):
        with contextlib.suppress(ImportError):
            importlib.import_module(name)


@functools.cache
def offer_libdevice() -> None:
    """Finds CUDA's maths library, which only some programs need."""
    from taper import _compiler

    for folder in _list_libdevice_folders():
        if (path := folder / "libdevice.10.bc").is_file():
            return _compiler.set_libdevice(os.fsencode(path))


def _list_libdevice_folders() -> Iterator[Path]:
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if toolkit := os.environ.get(variable):
            yield Path(toolkit, "nvvm/libdevice")
    for package, pattern in (("nvidia", "*/nvvm/libdevice"), ("triton", "backends/nvidia/lib")):
        spec = find_spec(package)
        for root in (spec and spec.submodule_search_locations) or ():
            yield from sorted(Path(root).glob(pattern))
    if nvcc := shutil.which("nvcc"):
        yield Path(nvcc).resolve().parents[1] / "nvvm/libdevice"
    yield Path("/usr/local/cuda/nvvm/libdevice")
