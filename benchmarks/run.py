"""Compares Taper with other ways to run a model: in speed, time to start and memory."""

from __future__ import annotations

import argparse
import json
import math
import os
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
from benchmarks.contenders import CONTENDERS, PEERS, WITH_ONNX
from benchmarks.machine import Machine
from benchmarks.models import BENCHMARKS, TOLERANCE
from benchmarks.tables import Figures, print_rows, print_table
from benchmarks.turns import Turn, median_ratio, take_turns

_FIRST_ROUNDS, _FAR_BEHIND = 3, 3


class WorkerError(Exception):
    """A contender has failed on a model."""


@dataclass
class Outcome:
    #: Seconds from a loaded model, or from its file, to the first result.
    start: float
    #: The process's most resident bytes until then.
    memory: float
    #: Of a call, in each round.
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
    command += ["--onnx"] * bool(set(WITH_ONNX) & set(contenders))
    command += ["--program"] * bool({"saved", "copied"} & set(contenders))
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{done.stderr}\npreparing {model} failed")
    return float(done.stdout.splitlines()[-1])


def measure(
    model: str, contenders: list[str], threads: int, rounds: int, machine: Machine
) -> tuple[float, dict[str, Outcome], list[float]]:
    """Gives a call's arithmetic operations too, and how long they take at the peak in each round.
    A peer that fails or is wrong is left out."""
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
        turns: dict[str, Turn] = {name: each.take_turn for name, each in workers.items()}
        turns["peak"] = lambda: operations / machine.measure_operations()
        times = take_turns(turns, _FIRST_ROUNDS)
        # Those far behind cannot be the fastest, and would only slow the rounds down.
        limit = _FAR_BEHIND * min(statistics.median(times[name]) for name in workers)
        for name in workers:
            if name not in ("eager", "eager+", "taper") and min(times[name]) > limit:
                del turns[name]
        for name, later in take_turns(turns, rounds - _FIRST_ROUNDS).items():
            times[name] += later
    for name, outcome in outcomes.items():
        outcome.times = times[name]
    return operations, outcomes, times["peak"]


def _describe_times(outcome: Outcome | None) -> str:
    if outcome is None:
        return ""
    low, median, high = statistics.quantiles(outcome.times, n=4)
    return f"{median * 1e3:.1f} ±{(high - low) / 2 / median:.0%}"


def _print_speedups(
    outcomes: dict[str, dict[str, Outcome]],
    operations: dict[str, float],
    ideals: dict[str, list[float]],
    contenders: list[str],
) -> None:
    rows, ratios = [], []
    for model, each in outcomes.items():
        own = each["taper"].times
        over = {name: median_ratio(each[name].times, own) for name in PEERS if name in each}
        best = min(over, key=over.__getitem__)
        ratios.append([over[best], min(over["eager"], over.get("eager+", math.inf))])
        cells = [f"{operations[model] / 1e9:.1f}", f"{median_ratio(ideals[model], own):.0%}", best]
        failed = ", ".join(name for name in contenders if name not in each)
        rows.append([model, *cells, *(f"{ratio:.2f}" for ratio in ratios[-1]), failed])
    means = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
    rows.append(["geometric mean", "", "", "", *(f"{mean:.2f}" for mean in means), ""])
    header = ["model", "GFLOP", "of peak", "fastest peer", "against it", "against eager", "failed"]
    title = "Taper's speed: the median ratio within a round. Operations that it saves count too"
    print_rows(title, header, rows)


def _take_best(outcomes: dict[str, Outcome]) -> dict[str, float]:
    """Each contender's time over Taper's, with tuning if that helps."""
    best: dict[str, float] = {}
    for name, outcome in outcomes.items():
        time, plain = median_ratio(outcome.times, outcomes["taper"].times), name.removesuffix("+")
        best[plain] = min(time, best.get(plain, time))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--skip-compile-time", action="store_true", help="do not print it")
    parser.add_argument("--chart", type=Path, help="where to draw the speeds, as SVG")
    options = parser.parse_args()
    has_both = {"eager", "taper"} <= set(options.contenders)
    if options.chart and not has_both:
        parser.error("--chart needs the contenders eager and taper")

    machine = Machine(options.threads)
    operations, outcomes, ideals = {}, {}, {}
    for model in options.models:
        print(f"measuring {model}", file=sys.stderr, flush=True)
        operations[model], outcomes[model], ideals[model] = measure(
            model, options.contenders, options.threads, options.rounds, machine
        )

    def collect(read: Any) -> Figures:
        return {model: {k: read(x) for k, x in each.items()} for model, each in outcomes.items()}

    rows = [
        [model, *(_describe_times(each.get(name)) for name in options.contenders)]
        for model, each in outcomes.items()
    ]
    title = "Milliseconds a call: the median, and half the distance between the quartiles"
    print_rows(title, ["model", *options.contenders], rows)
    peak = max(operations[model] / min(times) for model, times in ideals.items())
    bandwidth = max(machine.measure_bandwidth() for _ in range(10))
    print(f"\nAt best the machine gave {peak / 1e9:.0f} GFLOP/s and {bandwidth / 1e9:.0f} GB/s.")
    if has_both:
        _print_speedups(outcomes, operations, ideals, options.contenders)
    if not options.skip_compile_time:
        starts = collect(lambda each: each.start)
        print_table("Seconds to the first result, cold", starts, 1, [("taper", "inductor")])
    memory = collect(lambda each: each.memory)
    pairs = [(own, peer) for own in ("saved", "copied") for peer in ("onnxruntime", "onnxruntime+")]
    print_table("Peak megabytes of the process", memory, 1e-6, pairs)
    if options.chart:
        chart.draw({model: _take_best(each) for model, each in outcomes.items()}, options.chart)


if __name__ == "__main__":
    main()
