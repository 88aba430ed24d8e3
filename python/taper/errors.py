"""The exceptions that Taper raises."""

import re

#: For each thing that is unsupported.
_MOST_PLACES = 3


class Error(Exception):
    """Taper was given a program, a file or an argument that it cannot accept."""

    @property
    def whole_message(self) -> str:
        """The message, with every place that it would only count."""
        return super().__str__()


class UnsupportedError(Error):
    """The program is valid, but uses something that Taper does not implement."""

    def __str__(self) -> str:
        return re.sub(r"(?m)^(  .* \(\d+ uses\): )(.*)", _shorten, self.whole_message)


def _shorten(line: re.Match[str]) -> str:
    places = line[2].split("; ")
    if (others := len(places) - _MOST_PLACES) > 0 and not re.fullmatch(r"and \d+ more", places[-1]):
        places[_MOST_PLACES:] = [f"and {others} more"]
    return line[1] + "; ".join(places)
