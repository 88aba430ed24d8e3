"""Runs one contender on one model. It answers each line of its input with a line of JSON."""

from __future__ import annotations

import json
import os
import statistics
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.contenders import CONTENDERS, WITH_TORCH, Job
from benchmarks.memory import read_status
from benchmarks.turns import time_calls

#: A turn times calls for this many seconds.
_TURN = 0.1


def _list_arrays(result: Any) -> Iterator[NDArray[Any]]:
    if isinstance(result, Mapping | list | tuple):
        for each in result.values() if isinstance(result, Mapping) else result:
            yield from _list_arrays(each)
    else:
        yield np.asarray(result)


def _measure_error(result: Any, job: Job) -> float:
    """The worst difference in any output, over that output's largest magnitude."""
    errors = [
        np.abs(got - wanted).max() / np.abs(wanted).max() if got.shape == wanted.shape else np.inf
        for got, wanted in zip(_list_arrays(result), job.read("expected"), strict=True)
    ]
    return float(np.max(errors))


def main() -> None:
    contender, model, folder, threads = sys.argv[1:]
    # Libraries print too.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    job = Job(model, Path(folder), int(threads))
    if contender in WITH_TORCH:
        # Loading the model is no part of compiling it.
        job.case.model.eval()
    start = time.perf_counter()
    call = CONTENDERS[contender](job)
    call()
    figures = {"start": time.perf_counter() - start}
    result = call()
    # Checking the result takes memory of its own.
    figures["memory"] = read_status("VmHWM")
    print(json.dumps(figures | {"error": _measure_error(result, job)}), file=answers)
    del result
    for _ in sys.stdin:
        print(json.dumps(statistics.median(time_calls(call, _TURN))), file=answers)


if __name__ == "__main__":
    main()
