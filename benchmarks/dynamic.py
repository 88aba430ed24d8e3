"""Compares a program whose batch and length are dynamic with one for the very sizes."""

from __future__ import annotations

import argparse
import statistics

import torch

import taper
from benchmarks import models, onnx_export
from benchmarks.tables import print_rows
from benchmarks.turns import median_ratio, take_turns, timed

#: Short texts, with their tokens.
_SHORT = [("minilm", 19), ("bert", 7), ("gpt2", 1)]


def measure(name: str, threads: int, rounds: int, tokens: int | None = None) -> list[str]:
    flat = onnx_export.Flat(models.load(name))
    inputs = tuple(each[:, :tokens] for each in flat.inputs)
    # A trace takes a size of 1 as fixed.
    examples = tuple(torch.cat([each[:1], each[:1]]) for each in flat.inputs)
    axes = dict.fromkeys([0] if inputs[0].is_floating_point() else [0, 1], torch.export.Dim.DYNAMIC)
    static = taper.compile(flat, inputs, threads=threads)
    dynamic = taper.compile(
        flat, examples, dynamic_shapes=((axes,) * len(inputs),), threads=threads
    )
    with torch.no_grad():
        models.check_error(name, dynamic(*inputs), flat(*inputs))
    times = take_turns(
        {"static": timed(lambda: static(*inputs)), "dynamic": timed(lambda: dynamic(*inputs))},
        rounds,
        seconds=4,
    )
    return [
        *(f"{statistics.median(each) * 1e3:.1f}" for each in times.values()),
        f"{median_ratio(times['dynamic'], times['static']):.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = list(models.BENCHMARKS)
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    rows = [[name, *measure(name, options.threads, options.rounds)] for name in options.models]
    rows += [
        [f"{name}, length {tokens}", *measure(name, options.threads, options.rounds, tokens)]
        for name, tokens in _SHORT
        if name in options.models
    ]
    print_rows("Milliseconds a call", ["model", "static", "dynamic", "ratio"], rows)


if __name__ == "__main__":
    main()
