"""Compares single matrix products with `torch.mm` and with the machine's peak."""

from __future__ import annotations

import argparse
import statistics

import torch

import taper
from benchmarks.machine import Machine
from benchmarks.tables import print_rows
from benchmarks.turns import median_ratio, take_turns, timed

#: Rows, depth and columns.
_SHAPES = {
    "MiniLM": [(128, 384, 384), (128, 384, 1536), (128, 1536, 384), (1024, 384, 1536)],
    "BERT": [(128, 768, 768), (128, 768, 3072), (128, 3072, 768)],
    "GPT-2": [(128, 768, 2304), (128, 768, 50257), (1, 768, 3072), (1, 768, 50257)],
    "ViT": [(197, 768, 768), (197, 768, 3072), (197, 3072, 768)],
    "Whisper": [(1500, 384, 384), (1500, 1536, 384)],
    "ConvNeXt": [(3136, 96, 384), (784, 768, 192), (49, 3072, 768)],
    "ResNet-50": [(3136, 64, 256), (196, 1024, 256), (49, 512, 2048), (1, 2048, 1000)],
    "odd": [
        (1023, 1025, 1021),
        (511, 257, 769),
        (127, 4099, 251),
        (2001, 67, 333),
        (33, 1031, 2053),
        (5, 2049, 1027),
        (1001, 1003, 7),
        (4099, 515, 1),
        (61, 59, 67),
    ],
}


def measure(shape: tuple[int, int, int], machine: Machine, threads: int, rounds: int) -> list[str]:
    rows, depth, columns = shape
    x, weight = torch.randn(rows, depth), torch.randn(depth, columns)
    # As a linear layer holds it.
    transposed = weight.T.contiguous()
    frozen = taper.compile(lambda x: x @ weight, (x,), threads=threads)
    plain = taper.compile(lambda x, w: x @ w, (x, weight), threads=threads)
    linear = taper.compile(lambda x, w: x @ w.T, (x, transposed), threads=threads)
    for result in (frozen(x), plain(x, weight), linear(x, transposed)):
        torch.testing.assert_close(result, x @ weight, rtol=0, atol=1e-4 * depth**0.5)

    operations = 2 * rows * depth * columns
    size = 4 * (rows * depth + depth * columns + rows * columns)
    turns = {
        "frozen": timed(lambda: frozen(x)),
        "plain": timed(lambda: plain(x, weight)),
        "linear": timed(lambda: linear(x, transposed)),
        "torch plain": timed(lambda: torch.mm(x, weight)),
        "torch linear": timed(lambda: torch.mm(x, transposed.T)),
        "peak": lambda: operations / machine.measure_operations(),
    }
    times = take_turns(turns, rounds)
    best = list(map(min, times["torch plain"], times["torch linear"]))
    # The roofline, and ten times what a call and its threads' hand-over take.
    is_compute_bound = min(times["peak"]) >= max(size / machine.measure_bandwidth(), 20e-6)
    return [
        f"{operations / statistics.median(times['frozen']) / 1e9:.0f}",
        f"{median_ratio(times['peak'], times['frozen']):.0%}" + "*" * (not is_compute_bound),
        f"{median_ratio(best, times['frozen']):.2f}",
        *(f"{median_ratio(times[f'torch {x}'], times[x]):.2f}" for x in ("plain", "linear")),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=_SHAPES, default=list(_SHAPES))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    machine = Machine(options.threads)
    rows = [
        [
            group,
            "x".join(map(str, shape)),
            *measure(shape, machine, options.threads, options.rounds),
        ]
        for group in options.groups
        for shape in _SHAPES[group]
    ]
    print_rows(
        "A frozen right operand, and then speeds over torch.mm's; * is not bound by arithmetic",
        ["from", "shape", "GFLOP/s", "of peak", "frozen", "x @ w", "x @ w.T"],
        rows,
    )


if __name__ == "__main__":
    main()
