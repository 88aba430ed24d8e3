"""Measures what Taper costs beside its kernels: a call, a warm start, and a deep model."""

from __future__ import annotations

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import torch

import taper
from benchmarks import models
from benchmarks.tables import print_rows
from benchmarks.turns import take_turns, timed

_DEPTHS = (12, 120)


def _measure_calls() -> None:
    x = torch.ones(4)
    array = x.numpy()
    program = taper.compile(lambda x, y: x * y + 1, (x, x))
    turns = {
        "taper, tensors": timed(lambda: program(x, x)),
        "taper, arrays": timed(lambda: program(array, array)),
        "eager": timed(lambda: x * x + 1),
    }
    rows = [
        [name, f"{statistics.median(x) * 1e6:.1f}"] for name, x in take_turns(turns, 30).items()
    ]
    print_rows("A call of x * y + 1 on four elements", ["contender", "microseconds"], rows)


def _stack_layers(kind: str, depth: int) -> models.Case:
    nn = torch.nn
    if kind == "transformer":
        layers = [nn.TransformerEncoderLayer(64, 4, 256, batch_first=True) for _ in range(depth)]
        return models.Case(nn.Sequential(*layers).eval(), (torch.randn(1, 32, 64),), {})
    # Each shrinks the image, so no two of these share a kernel.
    blocks = [
        nn.Sequential(nn.Conv2d(16, 16, 3), nn.BatchNorm2d(16), nn.ReLU()) for _ in range(depth)
    ]
    return models.Case(nn.Sequential(*blocks).eval(), (torch.randn(1, 16, 300, 300),), {})


def _time_start(load: Callable[[], models.Case], cache: str) -> tuple[float, float]:
    """The seconds of tracing, and then those until the program is ready."""
    os.environ["TAPER_CACHE_DIR"] = cache
    case = load()
    start = time.perf_counter()
    exported = torch.export.export(case.model, case.args, case.kwargs)
    traced = time.perf_counter()
    taper.compile(exported)
    return traced - start, time.perf_counter() - traced


def _in_new_process(*arguments: Any) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_time_start, *arguments).result()


def _measure_warm_starts(names: list[str]) -> None:
    rows = []
    for name in names:
        with tempfile.TemporaryDirectory() as cache:
            starts = [_in_new_process(partial(models.load, name), cache) for _ in range(2)]
        rows.append([name, *(f"{each:.2f}" for each in (*starts[0], starts[1][1]))])
    header = ["model", "tracing", "then, cold", "then, from the cache"]
    print_rows("Seconds until a program is ready, in a new process", header, rows)


def _measure_depths() -> None:
    rows = []
    for kind in ("transformer", "convolutions"):
        times = []
        for depth in _DEPTHS:
            with tempfile.TemporaryDirectory() as cache:
                times.append(_in_new_process(partial(_stack_layers, kind, depth), cache))
        for part, first in [("with tracing", 0), ("without", 1)]:
            few, many = (sum(each[first:]) for each in times)
            rows.append([f"{kind}, {part}", f"{few:.1f}", f"{many:.1f}", f"{many / few:.1f}"])
    print_rows("Seconds of a cold compile", ["layers", *map(str, _DEPTHS), "ratio"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [name for name in models.BENCHMARKS if not name.endswith("_x8")]
    parser.add_argument("--models", nargs="*", choices=models.BENCHMARKS, default=names)
    options = parser.parse_args()
    _measure_calls()
    _measure_warm_starts(options.models)
    _measure_depths()


if __name__ == "__main__":
    main()
