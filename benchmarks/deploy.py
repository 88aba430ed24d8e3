"""Measures what deploying costs: loading a file, the runtime in a library, and many compiles."""

from __future__ import annotations

import argparse
import ctypes
import gc
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

import taper
from benchmarks import models
from benchmarks.memory import read_status
from benchmarks.tables import print_rows

_IN_PYTHON = """
import sys, time, taper
start = time.perf_counter()
program = taper.load(sys.argv[1], verify=sys.argv[2] == "1")
print(time.perf_counter() - start)
"""
_IN_C = """
import ctypes, sys, time
runtime = ctypes.CDLL(sys.argv[3])
runtime.taper_load_with.restype = ctypes.c_void_p
start = time.perf_counter()
assert runtime.taper_load_with(sys.argv[1].encode(), int(sys.argv[2]))
print(time.perf_counter() - start)
"""
_RUNTIME = Path(__file__).parents[1] / "build/runtime/libtaper_runtime.so"


def _time_load(script: str, path: Path, verifies: bool = False, is_cold: bool = False) -> str:
    times = []
    for _ in range(5):
        if is_cold:
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        command = [sys.executable, "-c", script, str(path), str(int(verifies)), str(_RUNTIME)]
        times.append(float(subprocess.check_output(command)))
    return f"{statistics.median(times) * 1e3:.1f}"


def _measure_loads(names: list[str], folder: Path) -> None:
    rows, path = [], folder / "model.taper"
    for name in names:
        case = models.load(name)
        taper.build(case.model, case.args, kwargs=case.kwargs, output=path)
        times = [_time_load(_IN_PYTHON, path), _time_load(_IN_C, path)]
        times += [_time_load(_IN_PYTHON, path, True), _time_load(_IN_PYTHON, path, is_cold=True)]
        rows.append([name, f"{path.stat().st_size / 1e6:.0f}", *times])
    header = ["model", "MB", "taper.load", "taper_load", "verify=True", "out of the page cache"]
    print_rows("Milliseconds of a process's first load, the median of five", header, rows)


def _measure_libraries(folder: Path) -> None:
    case, rows = models.load("resnet18"), []
    exported = torch.export.export(case.model, case.args)
    for triple in ("x86_64-linux-gnu", "aarch64-linux-gnu"):
        sizes = [
            taper.build(exported, output=folder / emit, emit=emit, triple=triple)
            .file.stat()
            .st_size
            for emit in ("program", "shared", "static")
        ]
        rows.append([triple, *(f"{(size - sizes[0]) / 1e3:.0f}" for size in sizes[1:])])
    print_rows("KB that a library adds to ResNet-18's file", ["", "shared", "static"], rows)


class _MallocInfo(ctypes.Structure):
    _fields_ = tuple((f"field{i}", ctypes.c_size_t) for i in range(10))


def _read_heap() -> int:
    """The bytes that are allocated, in glibc's heaps and in mappings of their own."""
    read = ctypes.CDLL(None).mallinfo2
    read.restype = _MallocInfo
    info = read()
    return int(info.field7 + info.field4)


def _measure_cycles(count: int) -> None:
    nn = torch.nn
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.GELU(), nn.Flatten(), nn.Linear(288, 1000)).eval()
    x = torch.randn(1, 3, 8, 8)
    exported, rows = torch.export.export(model, (x,)), []
    # Without a cache, every cycle generates all its code.
    os.environ["TAPER_CACHE_DIR"] = os.devnull
    for cycle in range(1, count + 101):
        taper.compile(exported)(x)
        if cycle % (count // 4) == 100 % (count // 4) and cycle >= 100:
            gc.collect()
            kept = [len(os.listdir(f"/proc/self/{each}")) for each in ("task", "fd")]
            kept.append(Path("/proc/self/maps").read_text().count("\n"))
            sizes = (f"{each / 1e6:.2f}" for each in (read_status("VmRSS"), _read_heap()))
            rows.append([str(cycle), *sizes, *map(str, kept)])
    header = ["cycle", "resident MB", "heap MB", "threads", "files", "mappings"]
    print_rows("After cycles of compiling, calling and dropping a program", header, rows)
    # That is less than one small allocation for each cycle.
    if (growth := float(rows[-1][2]) - float(rows[0][2])) > count * 32 / 1e6:
        raise SystemExit(f"the heap grew by {growth:.2f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = ["resnet18", "efficientnet_b0", "bert", "gpt2"]
    parser.add_argument("--models", nargs="*", choices=models.BENCHMARKS, default=usual)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        _measure_loads(options.models, Path(folder))
        _measure_libraries(Path(folder))
    _measure_cycles(1000)


if __name__ == "__main__":
    main()
