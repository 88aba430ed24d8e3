"""What the `taper` command prints: tables, JSON and progress."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table


def as_text(name: object) -> str:
    """Escapes whatever in a model's name a terminal would act on."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(name))


def print_table(table: Table) -> None:
    # Names come from the model, and must not be read as markup or cut to fit.
    Console(markup=False, emoji=False, width=None if sys.stdout.isatty() else 1000).print(table)


def print_json(value: object) -> None:
    print(json.dumps(_spell_non_finite(value), indent=2, allow_nan=False))


def _spell_non_finite(value: Any) -> Any:
    """JSON has no such numbers, and no complex ones, so they become strings."""
    if isinstance(value, dict):
        return {key: _spell_non_finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_spell_non_finite, value))
    is_odd = isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value))
    return str(value) if is_odd else value


@contextmanager
def show_progress(text: str) -> Iterator[Callable[[str], None]]:
    """On a terminal's standard error, and gone afterwards. It gives what changes the text."""
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as progress:
        task = progress.add_task(text)
        yield lambda text: progress.update(task, description=text)
