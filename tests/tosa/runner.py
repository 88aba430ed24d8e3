"""Runs a program from its TOSA export."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pytest

import taper
from tests.tosa.limits import NEED_INT64, REFUSED

INT64 = {"version": "1.1.draft", "extensions": ["int64"]}


def lower(source: object, **options: Any) -> taper.Module:
    core = taper.lower(source, to="core")
    # Level 8k has no dynamic sizes, and ends at rank 6.
    level = "none" if re.search(r"<(\d+x){7}|\?x", str(core)) else "8k"
    extensions = ["bf16", *options.pop("extensions", [])]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(the TOSA export narrows|stands for)")
        return taper.lower(
            core, to="tosa", options={"level": level, "extensions": extensions, **options}
        )


def load(source: object, **options: Any) -> Callable[..., Sequence[Any]]:
    program = taper.compile(lower(source, **options))
    return lambda *inputs: program.call_flat(inputs)


@contextlib.contextmanager
def limits(path: str, name: str) -> Iterator[dict[str, Any]]:
    """Gives the options for a case, which TOSA must refuse if, and as, `REFUSED` says."""
    options = INT64 if name in NEED_INT64 else {}
    if path != "tosa" or name not in REFUSED:
        yield options
        return
    with pytest.raises(taper.UnsupportedError, match=REFUSED[name]):
        yield options
    pytest.xfail(REFUSED[name])
