"""Paths that users give, and writing to them."""

from __future__ import annotations

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from taper.errors import Error


def encode_path(path: str | os.PathLike[str]) -> bytes:
    try:
        encoded = os.fsencode(path)
    except TypeError:
        raise Error(f"expected the path of a file, but got a {type(path).__name__}") from None
    except UnicodeError:
        raise Error(f"the file system cannot spell the path {os.fspath(path)!r}") from None
    if b"\0" in encoded:
        raise Error(f"the path {os.fspath(path)!r} holds a null character")
    return encoded


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a new file to write, which then takes the place of `path`. A failure leaves any old
    file whole. A pipe or a device is given as it is."""
    given = Path(os.fsdecode(encode_path(path)))
    try:
        if given.is_dir():
            raise Error(f"cannot write '{given}': Is a directory")
        if given.exists() and not given.is_file():
            yield given
            return
        # A rename would replace a link, rather than write through it.
        target = Path(os.path.realpath(given))
        draft = target.with_name(f".taper-{secrets.token_hex(8)}.tmp")
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        draft.touch(0o666 if mode is None else mode | stat.S_IRUSR | stat.S_IWUSR, exist_ok=False)
        try:
            yield draft
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            if mode is not None:
                draft.chmod(mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot write '{given}': {error.strerror or error}") from None
