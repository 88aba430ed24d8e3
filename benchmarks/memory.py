"""The memory of this process, as Linux counts it."""

from __future__ import annotations

import re
from pathlib import Path


def read_status(field: str) -> int:
    """The bytes that are resident now, for "VmRSS", or were at the peak, for "VmHWM"."""
    found = re.search(rf"^{field}:\s*(\d+) kB", Path("/proc/self/status").read_text(), re.M)
    assert found
    return int(found[1]) * 1024


def reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")
