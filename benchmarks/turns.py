"""Times contenders in interleaved rounds."""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from operator import truediv

#: Gives the seconds of one call, as the machine runs now.
Turn = Callable[[], float]


def time_calls(call: Callable[[], object], seconds: float = 0.02) -> list[float]:
    """Times calls for at least `seconds`."""
    # The first finds the caches full of the previous contender's data.
    call()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or not times:
        call()
        times.append(time.perf_counter() - start)
    return times


def timed(call: Callable[[], object]) -> Turn:
    return lambda: statistics.median(time_calls(call))


def take_turns(
    turns: Mapping[str, Turn], rounds: int, seconds: float = 0
) -> dict[str, list[float]]:
    """Each contender's time in each round, for at least `rounds` and `seconds`."""
    times: dict[str, list[float]] = {name: [] for name in turns}
    shuffler, end, done = random.Random(0), time.perf_counter() + seconds, 0
    while done < rounds or time.perf_counter() < end:
        for name in shuffler.sample(list(turns), len(turns)):
            times[name].append(turns[name]())
        done += 1
    return times


def median_ratio(over: Sequence[float], under: Sequence[float]) -> float:
    """The machine's speed jumps between levels, which cancel only within a round."""
    return float(statistics.median(map(truediv, over, under)))
