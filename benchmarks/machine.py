"""What the machine can do at best."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple


class Peak(NamedTuple):
    #: Of float32, in a second.
    operations: float
    #: Read from memory in a second.
    bytes: float

    def __str__(self) -> str:
        return f"{self.operations / 1e9:.0f} GFLOP/s and {self.bytes / 1e9:.1f} GB/s"


def measure_peak(threads: int) -> Peak:
    with tempfile.TemporaryDirectory() as folder:
        source, binary = Path(__file__).with_name("peak.c"), Path(folder, "peak")
        subprocess.run(["clang-22", "-O2", "-march=native", source, "-o", binary], check=True)
        copies = [subprocess.Popen([binary], stdout=subprocess.PIPE) for _ in range(threads)]
        rates = [map(float, each.communicate()[0].split()) for each in copies]
    return Peak(*map(sum, zip(*rates, strict=True)))
