"""Prepares and runs programs in another process: under qemu-user, or between guard pages."""

from __future__ import annotations

import platform
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import pytest
import torch

import taper

BUILD = Path(__file__).parents[2] / "build/tests/cross"
THREADS = 3
# The first 64-bit Arm core has no extension that would hide a stray instruction.
QEMU = ["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"]


def find_neon_runner() -> list[str | Path]:
    if platform.machine() == "aarch64":
        return [BUILD / "runner"]
    if not shutil.which("qemu-aarch64") or not (BUILD / "runner-aarch64").exists():
        pytest.fail("run scripts/install_packages.sh, and then configure and build again")
    return [*QEMU, BUILD / "runner-aarch64"]


def call_runner(runner: Sequence[str | Path], command: str, *paths: Path) -> str:
    arguments = [*runner, command, str(THREADS), *paths]
    run = subprocess.run(arguments, capture_output=True, text=True, timeout=300)
    if run.returncode == 1:
        raise taper.Error(run.stderr.strip())
    assert run.returncode == 0, f"status {run.returncode}: {run.stderr}"
    return run.stdout


def encode(tensor: torch.Tensor) -> bytes:
    line = " ".join([str(tensor.dtype).removeprefix("torch."), *map(str, tensor.shape)])
    elements = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.flatten())
    return f"{line}\n".encode() + elements.view(torch.uint8).numpy().tobytes()


def decode(data: bytes) -> torch.Tensor:
    line, _, elements = data.partition(b"\n")
    name, *sizes = line.decode().split()
    dtype, shape = getattr(torch, name), list(map(int, sizes))
    if not elements:
        return torch.empty(shape, dtype=dtype)
    return torch.frombuffer(bytearray(elements), dtype=dtype).reshape(shape)


def write_files(stem: Path, contents: Sequence[bytes]) -> list[Path]:
    paths = [stem.with_name(f"{stem.name}{i}") for i in range(len(contents))]
    for path, data in zip(paths, contents, strict=True):
        path.write_bytes(data)
    return paths


def prepare(
    code: bytes, weights: Sequence[bytes], path: Path, runner: Sequence[str | Path] = ()
) -> None:
    parts = write_files(path.with_name("part"), [code, *weights])
    call_runner(runner or find_neon_runner(), "prepare", path, *parts)


def run_saved(
    runner: Sequence[str | Path], path: Path, inputs: Sequence[torch.Tensor]
) -> tuple[list[torch.Tensor], list[str]]:
    """The results, and the kernels that were launched."""
    folder = path.parent
    files = write_files(folder / "input", list(map(encode, inputs)))
    kernels = call_runner(runner, "run", path, folder / "result", *files).splitlines()
    count = len(list(folder.glob("result*")))
    return [decode((folder / f"result{i}").read_bytes()) for i in range(count)], kernels


class NeonProgram:
    """A program that an AArch64 process has prepared and saved in `folder`."""

    def __init__(self, module: taper.Module, folder: Path) -> None:
        self.path = folder / "program.taper"
        #: What the last call launched, as a profile names it.
        self.kernels: list[str] = []
        code, weights, _ = module._native.cross_compile("neon")
        prepare(code, weights, self.path)

    def __call__(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        results, self.kernels = run_saved(find_neon_runner(), self.path, inputs)
        return results


class GuardedProgram:
    """Runs with a guard page before each buffer, and again with one after each."""

    RUNNERS = tuple(("env", f"GUARD={side}", BUILD / "runner-guarded") for side in ("start", "end"))

    def __init__(self, module: taper.Module, folder: Path, vector_bytes: int = 0) -> None:
        self.path = folder / "program.taper"
        code, weights, _ = module._native.cross_compile("guarded", vector_bytes)
        for runner in self.RUNNERS:
            prepare(code, weights, self.path, runner)

    def __call__(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        first, second = (run_saved(runner, self.path, inputs)[0] for runner in self.RUNNERS)
        assert list(map(encode, first)) == list(map(encode, second))
        return first
