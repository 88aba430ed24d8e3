"""Words the errors that concern a whole model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from taper.errors import Error, UnsupportedError


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Puts `subject` before the message of an error."""
    prefix = f"{subject}: " if subject else ""
    try:
        yield
    except Error as error:
        raise type(error)(prefix + error.whole_message) from None
    except MemoryError:
        raise Error(f"{prefix}there is too little memory to hold it") from None
    except RecursionError:
        raise Error(f"{prefix}its graphs and functions are nested too deeply") from None


def refuse(uses: Mapping[str, Sequence[str]], path: str) -> UnsupportedError:
    """Lists what is unsupported, and where, as lowering lists operators."""
    lines = ["unsupported operators:"]
    for what, places in sorted(uses.items()):
        shown = [f"{path} in {place}".lstrip() for place in places]
        count = f"{len(places)} use{'s' * (len(places) > 1)}"
        lines.append(f"  {what} ({count}): {'; '.join(shown)}")
    return UnsupportedError("\n".join(lines))
