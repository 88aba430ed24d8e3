"""Reads the data that a model keeps in other files, which must lie in its folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from onnx import TensorProto

from taper.errors import Error
from taper.onnx import formats, tensors


def read_external(tensor: TensorProto, folder: Path, model: Path) -> NDArray[Any]:
    entries = {each.key: each.value for each in tensor.external_data}
    # A name that is not UTF-8 comes as bytes.
    location = os.fsdecode(entries.get("location", ""))
    offset, length = (_read_number(entries, key) for key in ("offset", "length"))
    # Without a length, which some writers give as 0, the shape decides.
    length = length or tensors.count_bytes(tensor)
    tensors.check_bytes(tensor, length)
    shown = f"its external data {location!r}"
    try:
        path = _resolve(location, folder, model)
        # Opening a pipe would wait for ever.
        if path.exists() and not path.is_file():
            raise Error(f"{shown} is not a regular file")
        with path.open("rb") as file:
            if formats.recognise(file.read(formats.HEAD_BYTES)) == formats.LFS_POINTER:
                raise Error(f"{shown} is {formats.LFS_POINTER}")
            if length and offset + length > (size := file.seek(0, os.SEEK_END)):
                raise Error(
                    f"{shown} is too short: the file has {size:,} bytes, but the tensor takes "
                    f"{length:,} from offset {offset:,}"
                )
            return tensors.read_raw(tensor, file, offset if length else 0)
    except FileNotFoundError:
        raise Error(f"{shown} is missing from {folder.absolute()}") from None
    except OSError as error:
        raise Error(f"cannot read {shown}: {error.strerror}") from None


def _read_number(entries: dict[str, str], key: str) -> int:
    text = entries.get(key) or "0"
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise Error(f"the {key} of its external data is {text[:40]!r}, which is no count of bytes")
    return int(text)


def _resolve(location: str, folder: Path, model: Path) -> Path:
    if not location or "\0" in location:
        raise Error(f"its external data has the location {location!r}, which names no file")
    refusal = f"its external data {location!r} lies outside the model's folder"
    if os.path.isabs(location):
        raise Error(f"{refusal}: a location must be a relative path")
    if os.path.normpath(location).split(os.sep)[0] == os.pardir:
        raise Error(refusal)
    path = _follow(folder / location)
    if not path.is_relative_to(_follow(folder)) and not _is_stored_with(path, model):
        raise Error(f"{refusal}: a symbolic link leads to {path}")
    return path


def _is_stored_with(path: Path, model: Path) -> bool:
    """Whether `model` is a link into the store that holds `path`.

    In Hugging Face's cache, every file is a link into its repository's `blobs`. A blob may in turn
    be a link into the `blobs` that all repositories share.
    """
    if not model.is_symlink():
        return False
    store = _follow((model.parent / model.readlink()).parent)
    shared = store.parent.parent / "blobs"
    return path.parent == store or (store.name == "blobs" and path.parent.parent == shared)


def _follow(path: Path) -> Path:
    # `Path.resolve` raises on a loop of links, where opening the file gives a better reason.
    return Path(os.path.realpath(path))
