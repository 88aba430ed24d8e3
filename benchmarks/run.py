"""Compares Taper with eager PyTorch and Inductor, in speed and in cold compile time."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence

from benchmarks.contenders import CONTENDERS
from benchmarks.models import MODELS

Figures = dict[str, dict[str, float]]


def measure(arguments: Sequence[str], caches: str, threads: int) -> dict[str, float]:
    """Runs `benchmarks.measure` in a process of its own."""
    environment = os.environ | {
        "OMP_NUM_THREADS": str(threads),
        "TAPER_CACHE_DIR": os.path.join(caches, "taper"),
        "TORCHINDUCTOR_CACHE_DIR": os.path.join(caches, "inductor"),
    }
    command = [sys.executable, "-m", "benchmarks.measure", *arguments, f"--threads={threads}"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{done.stderr}\nmeasuring {' '.join(arguments)} failed")
    figures: dict[str, float] = json.loads(done.stdout.splitlines()[-1])
    return figures


def print_table(
    title: str, figures: Figures, scale: float, ratios: Sequence[tuple[str, str]]
) -> None:
    """Prints Markdown, with a column for each contender and each ratio that was measured."""
    names = list(next(iter(figures.values())))
    ratios = [pair for pair in ratios if set(pair) <= set(names)]
    rows = [["model", *names, *(f"{over} / {under}" for over, under in ratios)]]
    rows.append(["---"] + ["--:"] * (len(rows[0]) - 1))
    for model, times in figures.items():
        rows.append([model, *(f"{times[name] * scale:.1f}" for name in names)])
        rows[-1] += [f"{times[over] / times[under]:.2f}" for over, under in ratios]
    means = [
        statistics.geometric_mean(times[over] / times[under] for times in figures.values())
        for over, under in ratios
    ]
    if means:
        rows.append(["geometric mean", *[""] * len(names), *(f"{mean:.2f}" for mean in means)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"\n{title}\n")
    for row in rows:
        print("|", " | ".join(map(str.rjust, row, widths)), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--skip-compile-time", action="store_true")
    options = parser.parse_args()

    calls: Figures = {}
    compiles: Figures = {}
    compilers = [name for name in ("inductor", "taper") if name in options.contenders]
    for model in options.models:
        print(f"measuring {model}", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory() as caches:
            for name in [] if options.skip_compile_time else compilers:
                seconds = measure([model, name, "--compile-time"], caches, options.threads)
                compiles.setdefault(model, {}).update(seconds)
            arguments = [model, *options.contenders, f"--rounds={options.rounds}"]
            calls[model] = measure(arguments, caches, options.threads)

    speedups = [("eager", "taper"), ("inductor", "taper"), ("eager", "unfrozen")]
    print_table("Milliseconds a call", calls, 1e3, speedups)
    if compiles:
        print_table("Seconds to the first result, cold", compiles, 1, [("taper", "inductor")])


if __name__ == "__main__":
    main()
