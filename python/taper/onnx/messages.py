"""Words the errors that concern a whole model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from taper.errors import Error, UnsupportedError

#: For each thing that is unsupported.
_MOST_PLACES = 3


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Puts `subject` before the message of an error."""
    prefix = f"{subject}: " if subject else ""
    try:
        yield
    except Error as error:
        raise type(error)(f"{prefix}{error}") from None
    except MemoryError:
        raise Error(f"{prefix}there is too little memory to hold it") from None
    except RecursionError:
        raise Error(f"{prefix}its graphs and functions are nested too deeply") from None


def refuse(uses: Mapping[str, Sequence[str]], path: str) -> UnsupportedError:
    """Lists what is unsupported, and where, as lowering lists operators."""
    lines = ["unsupported operators:"]
    for what, places in sorted(uses.items()):
        shown = [f"{path} in {place}".lstrip() for place in places[:_MOST_PLACES]]
        if len(places) > _MOST_PLACES:
            shown.append(f"and {len(places) - _MOST_PLACES} more")
        count = f"{len(places)} use{'s' * (len(places) > 1)}"
        lines.append(f"  {what} ({count}): {'; '.join(shown)}")
    return UnsupportedError("\n".join(lines))
