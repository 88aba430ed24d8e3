"""Compares eager mode on the Taper device with eager mode on the CPU."""

from __future__ import annotations

import argparse
import copy
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import nn
from torch.utils import _pytree as pytree

import taper.device
from benchmarks import models
from benchmarks.memory import read_status
from benchmarks.tables import print_rows
from benchmarks.turns import median_ratio, take_turns, timed

_DEVICES = ("cpu", "taper")
_REPEATS = 200
#: Of two 8x8 matrices.
_SMALL: dict[str, Callable[[torch.Tensor, torch.Tensor], object]] = {
    "x + y": lambda x, y: x + y,
    "x * 2.5": lambda x, y: x * 2.5,
    "x + y[0]": lambda x, y: x + y[0],
    "x.copy_(y)": lambda x, y: x.copy_(y),
    "x.clamp_(-1, 1)": lambda x, y: x.clamp_(-1, 1),
    "x.relu()": lambda x, y: x.relu(),
    "x.sum()": lambda x, y: x.sum(),
    "x.softmax(1)": lambda x, y: x.softmax(1),
    "x @ y": lambda x, y: x @ y,
    "torch.cat([x, y])": lambda x, y: torch.cat([x, y]),
    "x.view(-1)": lambda x, y: x.view(-1),
}
_FIRST_CALL = """
import time, torch, taper.device
x = torch.randn(1000).to("taper")
start = time.perf_counter()
x + x
print(time.perf_counter() - start)
"""


def compare(work: dict[str, Callable[[], object]], rounds: int, scale: float) -> list[str]:
    times = take_turns({device: timed(each) for device, each in work.items()}, rounds)
    cells = [f"{statistics.median(times[device]) * scale:.1f}" for device in _DEVICES]
    return [*cells, f"{median_ratio(times['taper'], times['cpu']):.2f}"]


def measure_small(name: str, rounds: int) -> list[str]:
    def repeat_on(device: str) -> Callable[[], None]:
        x, y, function = torch.randn(8, 8).to(device), torch.randn(8, 8).to(device), _SMALL[name]

        def repeat() -> None:
            for _ in range(_REPEATS):
                function(x, y)

        return repeat

    return compare({device: repeat_on(device) for device in _DEVICES}, rounds, 1e6 / _REPEATS)


def measure_model(name: str, rounds: int) -> list[str]:
    case = models.load(name)

    def call_on(device: str) -> Callable[[], Any]:
        model: Any = copy.deepcopy(case.model).to(device)
        args, kwargs = pytree.tree_map_only(
            torch.Tensor, lambda x: x.to(device), (case.args, case.kwargs)
        )
        if not isinstance(model, transformers.GenerationMixin):
            return lambda: pytree.tree_leaves(model(*args, **kwargs))[0].cpu()
        prompt = pytree.tree_leaves((args, kwargs))[0][:, :16]
        options = {"max_new_tokens": 16, "min_new_tokens": 16, "use_cache": True, "pad_token_id": 0}
        generator: Any = model
        return lambda: generator.generate(prompt, do_sample=False, **options).cpu()

    work = {device: torch.no_grad()(call_on(device)) for device in _DEVICES}
    expected = work["cpu"]()
    tolerance = models.TOLERANCE * float(expected.abs().max()) * expected.is_floating_point()
    torch.testing.assert_close(work["taper"](), expected, rtol=0, atol=tolerance)
    return compare(work, rounds, 1e3)


def measure_first_call(runs: int) -> list[list[str]]:
    """In a new process, with an empty disk cache and then with what that left."""
    times: dict[str, list[float]] = {"empty": [], "warm": []}
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | {"TAPER_CACHE_DIR": folder}
            for each in times.values():
                command = [sys.executable, "-c", _FIRST_CALL]
                each.append(float(subprocess.check_output(command, env=environment)) * 1e3)
    return [[k, f"{statistics.median(v):.0f}", f"{max(v):.0f}"] for k, v in times.items()]


def measure_memory(steps: int) -> list[list[str]]:
    """Trains with a new batch size at each step."""
    model = nn.Sequential(nn.Linear(256, 256), nn.LayerNorm(256), nn.GELU(), nn.Linear(256, 10))
    optimizer = torch.optim.AdamW(model.to("taper").parameters())
    rows, start = [], time.perf_counter()
    for step in range(1, steps + 1):
        x = torch.randn(2 + step % 200, 256, device="taper")
        loss = nn.functional.cross_entropy(model(x), x[:, :10].argmax(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % (steps // 5) == 0 or step == steps // 10:
            sizes = read_status("VmRSS"), taper.device.memory_allocated()
            cells = [f"{each / 1e6:.2f}" for each in sizes]
            seconds = f"{time.perf_counter() - start:.0f}"
            rows.append([str(step), *cells, str(taper.device.kernel_count()), seconds])
    return rows


def main() -> None:
    parts = ["small", "models", "first", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--models", nargs="+", default=["resnet18", "minilm", "gpt2"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    # First, since the models of another part would be freed during it.
    if "memory" in options.parts:
        header = ["step", "resident MB", "tensors' MB", "kernels", "seconds"]
        print_rows("Memory in training", header, measure_memory(10_000))
    header = ["", *_DEVICES, "ratio"]
    if "small" in options.parts:
        rows = [[name, *measure_small(name, options.rounds)] for name in _SMALL]
        print_rows("Microseconds a call", header, rows)
    if "models" in options.parts:
        rows = [[name, *measure_model(name, options.rounds)] for name in options.models]
        print_rows("Milliseconds a call, or for 16 new tokens", header, rows)
    if "first" in options.parts:
        header = ["disk cache", "median", "longest"]
        print_rows("Milliseconds for a first `x + x`", header, measure_first_call(5))


if __name__ == "__main__":
    main()
