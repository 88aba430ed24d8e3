"""Compares Taper with torch-mlir, from an `ExportedProgram` to Linalg and TOSA text."""

from __future__ import annotations

import argparse
import importlib
import json
import subprocess
import sys
import time
from collections.abc import Callable

from benchmarks import models
from benchmarks.memory import read_status, reset_peak
from benchmarks.tables import Figures, print_table

TOOLS = ("torch-mlir", "taper")
#: Taper's names for the targets, and torch-mlir's.
TARGETS = {"linalg": "linalg-on-tensors", "tosa": "tosa"}


def load_exporter(tool: str, target: str) -> Callable[[object], object]:
    """Imports are paid for here, before the clock starts."""
    if tool == "torch-mlir":
        fx = importlib.import_module("torch_mlir.fx")
        return lambda program: fx.export_and_import(program, output_type=TARGETS[target])
    taper = importlib.import_module("taper")
    importlib.import_module("taper._compiler")
    return lambda program: taper.lower(program, to=target)


def measure(model: str, tool: str, target: str) -> dict[str, float]:
    export = load_exporter(tool, target)
    case = models.load(model)
    # The weights may be mapped from a file; a call brings them into memory.
    case.call(case.model)
    program = models.export(case)
    reset_peak()
    before, start = read_status("VmRSS"), time.perf_counter()
    str(export(program))
    return {"seconds": time.perf_counter() - start, "bytes": read_status("VmHWM") - before}


def measure_apart(model: str, tool: str, target: str) -> dict[str, float] | None:
    command = [sys.executable, "-m", "benchmarks.exports", "--one", model, tool, target]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"{tool} fails on {model} to {target}:\n{done.stderr[-600:]}", file=sys.stderr)
        return None
    figures: dict[str, float] = json.loads(done.stdout.splitlines()[-1])
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=models.MODELS, default=list(models.MODELS))
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(measure(*options.one)))
        return

    for target in options.targets:
        seconds: Figures = {}
        peaks: Figures = {}
        for model in options.models:
            runs = {tool: run for tool in TOOLS if (run := measure_apart(model, tool, target))}
            if len(runs) == len(TOOLS):
                seconds[model] = {tool: run["seconds"] for tool, run in runs.items()}
                peaks[model] = {tool: run["bytes"] for tool, run in runs.items()}
        if seconds:
            ratios = [("taper", "torch-mlir")]
            print_table(f"Seconds to {target} text", seconds, 1, ratios)
            print_table(f"Peak MiB added on the way to {target} text", peaks, 2**-20, ratios)


if __name__ == "__main__":
    main()
