"""Where the time of calls goes, kernel by kernel."""

from __future__ import annotations

import json
import os
import statistics
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from taper import _runtime
from taper.errors import Error
from taper.files import replacing


@dataclass(frozen=True)
class Launch:
    """One run of a kernel."""

    #: What it does, as "matmul 128x3072 over 768".
    kernel: str
    #: The operator, the module's path and the source line of its main op. Each may be empty.
    operator: str
    module: str
    position: str
    #: The multiplications and additions of its product or reduction, without what is fused in.
    operations: int
    #: The sizes of the tensors that it reads and writes, each counted once.
    bytes: int
    #: In seconds, since the profile's first launch.
    start: float
    seconds: float


@dataclass
class Profile:
    launches: list[Launch] = field(default_factory=list)
    _is_open: bool = field(default=False, repr=False)

    def _require_end(self) -> None:
        if self._is_open:
            raise Error("a profile is filled when its `with` block ends, so read it after that")

    def summarise(self, calls: int = 1) -> list[Launch]:
        """The launches of one of `calls` equal calls, with their median times, slowest first.

        Those that differ only in time, as in a loop, are added up.
        """
        self._require_end()
        groups: defaultdict[Launch, list[float]] = defaultdict(list)
        for each in self.launches:
            groups[replace(each, start=0, seconds=0)].append(each.seconds)
        totals = []
        for launch, times in groups.items():
            count = max(len(times) // calls, 1)
            sums = [sum(times[i : i + count]) for i in range(0, len(times), count)]
            operations, size = launch.operations * count, launch.bytes * count
            seconds = statistics.median(sums)
            totals.append(replace(launch, operations=operations, bytes=size, seconds=seconds))
        return sorted(totals, key=lambda each: -each.seconds)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a file in Chrome's trace format, which Perfetto opens too."""
        self._require_end()
        events = [
            {
                "name": each.module or each.kernel,
                "cat": each.kernel.partition(" ")[0],
                "ph": "X",
                "pid": 0,
                "tid": 0,
                "ts": each.start * 1e6,
                "dur": each.seconds * 1e6,
                "args": {k: v for k, v in vars(each).items() if k not in ("start", "seconds")},
            }
            for each in self.launches
        ]
        with replacing(path) as draft:
            draft.write_text(json.dumps({"traceEvents": events}))


@contextmanager
def profile() -> Iterator[Profile]:
    """Records the kernels that this thread's calls launch. The result is filled on leaving."""
    if not _runtime.start_profile():
        raise Error("this thread is being profiled already")
    result = Profile(_is_open=True)
    try:
        yield result
    finally:
        records, result._is_open = _runtime.stop_profile(), False
        for texts, operations, size, start, end in records:
            kernel, operator, module, position = (x.decode(errors="replace") for x in texts)
            times = (start - records[0][3]) / 1e9, (end - start) / 1e9
            result.launches.append(
                Launch(kernel, operator, module, position, operations, size, *times)
            )
