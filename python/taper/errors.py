"""The exceptions that Taper raises."""


class Error(Exception):
    """Taper was given a program, a file or an argument that it cannot accept."""


class UnsupportedError(Error):
    """The program is valid, but uses something that Taper does not implement."""
