"""What the machine can do at best, at the moment of asking."""

from __future__ import annotations

import ctypes
import mmap
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

#: For each thread; far more than any cache holds.
_BYTES = 1 << 28


class Machine:
    def __init__(self, threads: int) -> None:
        with tempfile.TemporaryDirectory() as folder:
            source, library = Path(__file__).with_name("peak.c"), Path(folder, "peak.so")
            flags = ["-O2", "-march=native", "-shared", "-fPIC"]
            subprocess.run(["clang-22", *flags, source, "-o", library], check=True)
            self._library = ctypes.CDLL(str(library))
        self._pool = ThreadPoolExecutor(threads)
        self._data = []
        for _ in range(threads):
            pages = mmap.mmap(-1, _BYTES, mmap.MAP_PRIVATE)
            pages.madvise(mmap.MADV_HUGEPAGE)
            self._data.append((ctypes.c_char * _BYTES).from_buffer(pages))
            ctypes.memset(self._data[-1], 0x3E, _BYTES)

    def _measure(self, name: str, *arguments: object) -> float:
        function = getattr(self._library, name)
        function.restype = ctypes.c_double
        # A pool that still spins would lower the peak, and so would a thread that starts late.
        time.sleep(0.01)
        return float(
            max(
                sum(self._pool.map(lambda data: function(data, *arguments), self._data))
                for _ in range(2)
            )
        )

    def measure_operations(self) -> float:
        """Of float32, in a second."""
        return self._measure("multiply")

    def measure_bandwidth(self) -> float:
        """The bytes that are read from memory in a second."""
        return self._measure("stream", ctypes.c_size_t(_BYTES))
