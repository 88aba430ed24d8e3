"""Compares Taper with other ways to run a model: in speed, time to start and memory."""

from __future__ import annotations

import argparse
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import chart
from benchmarks.contenders import CONTENDERS, PEERS
from benchmarks.machine import Peak, measure_peak
from benchmarks.models import BENCHMARKS, TOLERANCE
from benchmarks.tables import Figures, print_rows, print_table


class WorkerError(Exception):
    """A contender has failed on a model."""


@dataclass
class Outcome:
    #: Seconds from a loaded model, or from its file, to the first result.
    start: float
    #: The process's most resident bytes until then.
    memory: float
    times: list[float] = field(default_factory=list)


class Worker:
    """A contender's process. It is stopped between turns, so that its pool cannot spin."""

    def __init__(self, contender: str, model: str, folder: Path, threads: int) -> None:
        self._log = folder / f"{contender}.log"
        environment = os.environ | {
            "OMP_NUM_THREADS": str(threads),
            "TAPER_CACHE_DIR": str(folder / contender),
            "TORCHINDUCTOR_CACHE_DIR": str(folder / contender),
        }
        command = [sys.executable, "-m", "benchmarks.worker", contender, model, str(folder)]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [*command, str(threads)],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )

    def wait_for_answer(self) -> Any:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            raise WorkerError("\n".join(self._log.read_text().splitlines()[-5:]))
        self._process.send_signal(signal.SIGSTOP)
        return json.loads(line)

    def take_turn(self) -> Any:
        assert self._process.stdin
        self._process.send_signal(signal.SIGCONT)
        self._process.stdin.write(b"\n")
        return self.wait_for_answer()

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def _prepare(model: str, folder: Path, contenders: list[str]) -> float:
    command = [sys.executable, "-m", "benchmarks.prepare", model, str(folder)]
    command += ["--onnx"] * bool({"onnxruntime", "openvino", "iree"} & set(contenders))
    command += ["--program"] * ("saved" in contenders)
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{done.stderr}\npreparing {model} failed")
    return float(done.stdout.splitlines()[-1])


def measure(
    model: str, contenders: list[str], threads: int, rounds: int
) -> tuple[float, dict[str, Outcome]]:
    """Gives a call's arithmetic operations too. A peer that fails or is wrong is left out."""
    workers, outcomes = {}, {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        operations = _prepare(model, folder, contenders)
        for name in contenders:
            worker = stack.enter_context(closing(Worker(name, model, folder, threads)))
            try:
                figures = worker.wait_for_answer()
                if not (error := figures.pop("error")) <= TOLERANCE:
                    raise WorkerError(f"it differs from eager by {error:.1e} of the largest output")
            except WorkerError as failure:
                print(f"{name} fails on {model}: {failure}", flush=True)
                if name not in PEERS:
                    raise SystemExit(1) from None
            else:
                workers[name], outcomes[name] = worker, Outcome(**figures)
        shuffler = random.Random(0)
        for _ in range(rounds):
            for name in shuffler.sample(list(workers), len(workers)):
                outcomes[name].times += workers[name].take_turn()
    return operations, outcomes


def _describe_times(outcome: Outcome | None) -> str:
    if outcome is None:
        return ""
    low, median, high = statistics.quantiles(outcome.times, n=4)
    return f"{median * 1e3:.1f} ±{(high - low) / 2 / median:.0%}"


def _print_speedups(medians: Figures, operations: dict[str, float], peak: Peak) -> None:
    rows, ratios = [], []
    for model, times in medians.items():
        best = min((name for name in PEERS if name in times), key=times.__getitem__)
        ratios.append([times[best] / times["taper"], times["eager"] / times["taper"]])
        share = operations[model] / times["taper"] / peak.operations
        cells = [f"{operations[model] / 1e9:.1f}", f"{share:.0%}", best]
        rows.append([model, *cells, *(f"{ratio:.2f}" for ratio in ratios[-1])])
    means = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
    rows.append(["geometric mean", "", "", "", *(f"{mean:.2f}" for mean in means)])
    header = ["model", "GFLOP", "share of peak", "fastest peer", "against it", "against eager"]
    print_rows(f"Taper's speed, where the peak is {peak}", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--skip-compile-time", action="store_true", help="do not print it")
    parser.add_argument("--chart", type=Path, help="where to draw the speeds, as SVG")
    options = parser.parse_args()
    has_both = {"eager", "taper"} <= set(options.contenders)
    if options.chart and not has_both:
        parser.error("--chart needs the contenders eager and taper")

    operations, outcomes, peaks = {}, {}, []
    for model in options.models:
        print(f"measuring {model}", file=sys.stderr, flush=True)
        peaks.append(measure_peak(options.threads))
        operations[model], outcomes[model] = measure(
            model, options.contenders, options.threads, options.rounds
        )

    def collect(read: Any) -> Figures:
        return {model: {k: read(x) for k, x in each.items()} for model, each in outcomes.items()}

    rows = [
        [model, *(_describe_times(each.get(name)) for name in options.contenders)]
        for model, each in outcomes.items()
    ]
    title = "Milliseconds a call: the median, and half the distance between the quartiles"
    print_rows(title, ["model", *options.contenders], rows)
    medians = collect(lambda each: statistics.median(each.times))
    if has_both:
        _print_speedups(medians, operations, Peak(*map(max, zip(*peaks, strict=True))))
    if not options.skip_compile_time:
        starts = collect(lambda each: each.start)
        print_table("Seconds to the first result, cold", starts, 1, [("taper", "inductor")])
    memory = collect(lambda each: each.memory)
    print_table("Peak megabytes of the process", memory, 1e-6, [("saved", "onnxruntime")])
    if options.chart:
        chart.draw(medians, options.chart)


if __name__ == "__main__":
    main()
