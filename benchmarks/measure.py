"""Measures one model in this process, and prints the figures as JSON."""

from __future__ import annotations

import argparse
import json
import statistics
import time

import torch

from benchmarks import models
from benchmarks.contenders import CONTENDERS, Function


def time_compilation(case: models.Case, contender: str) -> float:
    """Seconds from the model to its first result."""
    start = time.perf_counter()
    CONTENDERS[contender](case)
    return time.perf_counter() - start


def _time_call(case: models.Case, function: Function) -> float:
    start = time.perf_counter()
    case.call(function)
    return time.perf_counter() - start


def time_calls(case: models.Case, contenders: list[str], rounds: int) -> dict[str, float]:
    """The median seconds of a call. The contenders take turns, so noise reaches them alike."""
    functions = {name: CONTENDERS[name](case) for name in contenders}
    expected = case.call(case.model)
    for name, function in functions.items():
        error = models.relative_error(case.call(function), expected)
        if not error <= models.TOLERANCE:
            raise SystemExit(f"{name} differs from eager by {error:.1e} of the largest output")

    times: dict[str, list[float]] = {name: [] for name in contenders}
    with torch.compiler.set_stance("fail_on_recompile"):
        for turn in range(rounds):
            shift = turn % len(contenders)
            for name in contenders[shift:] + contenders[:shift]:
                # The first call finds the caches full of the previous contender's data.
                case.call(functions[name])
                times[name] += [_time_call(case, functions[name]) for _ in range(2)]
    return {name: statistics.median(samples) for name, samples in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=models.MODELS)
    parser.add_argument("contenders", nargs="+", choices=CONTENDERS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--compile-time", action="store_true", help="time compiling, not calls")
    options = parser.parse_args()

    torch.set_num_threads(options.threads)
    case = models.load(options.model)
    if options.compile_time:
        figures = {name: time_compilation(case, name) for name in options.contenders}
    else:
        figures = time_calls(case, options.contenders, options.rounds)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
