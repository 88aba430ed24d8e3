"""Compares each model's ONNX export with the same model from PyTorch, and with ONNX Runtime."""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime
import torch

import taper
from benchmarks import models, onnx_export
from benchmarks.tables import print_table
from benchmarks.turns import median_ratio, take_turns, timed

_LEAST_SECONDS = 20
_RATIOS = [("onnx", "pytorch"), ("opset 14", "pytorch"), ("onnx", "onnxruntime")]


def _open_session(path: Path, threads: int) -> Callable[..., Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its threads would otherwise spin into the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options)
    names = [each.name for each in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def measure(name: str, threads: int, rounds: int) -> dict[str, list[float]]:
    """The seconds of a call in each round, for at least `rounds`. The contenders take turns."""
    case = models.load(name)
    flat = onnx_export.Flat(case)

    def build(source: object, *examples: torch.Tensor) -> Callable[..., Any]:
        return partial(taper.compile(source, examples, threads=threads).call_flat, tensors=False)

    functions = {"pytorch": build(flat, *flat.inputs)}
    with tempfile.TemporaryDirectory() as folder:
        path = onnx_export.export(case, Path(folder, "model.onnx"))
        functions["onnx"] = build(path)
        functions["opset 14"] = build(
            onnx_export.export(case, Path(folder, "old.onnx"), dynamo=False)
        )
        functions["onnxruntime"] = _open_session(path, threads)

    inputs = [each.numpy() for each in flat.inputs]
    with torch.no_grad():
        expected = list(flat(*flat.inputs))
    for contender, function in functions.items():
        models.check_error(contender, list(map(torch.as_tensor, function(inputs))), expected)
    turns = {name: timed(partial(function, inputs)) for name, function in functions.items()}
    return take_turns(turns, rounds, _LEAST_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=models.MODELS, default=list(models.MODELS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()

    calls, ratios = {}, {}
    for name in options.models:
        print(f"measuring {name}", file=sys.stderr, flush=True)
        times = measure(name, options.threads, options.rounds)
        calls[name] = {contender: statistics.median(each) for contender, each in times.items()}
        ratios[name] = {
            f"{over} / {under}": median_ratio(times[over], times[under]) for over, under in _RATIOS
        }
    print_table("Milliseconds a call", calls, 1e3, [])
    print_table("The median ratio within a round, in percent", ratios, 100, [])


if __name__ == "__main__":
    main()
