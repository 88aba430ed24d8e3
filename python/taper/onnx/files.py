"""Reads a model, and the data of its tensors.

The result owns all that it needs, so no later change to a file or a `ModelProto` reaches it.
"""

from __future__ import annotations

import io
import os
import stat
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto

from taper.errors import Error
from taper.onnx import formats, tensors, wire
from taper.onnx.external import read_external
from taper.onnx.functions import check_size
from taper.onnx.loading import get_array, load_tensors
from taper.onnx.messages import naming
from taper.onnx.order import arrange, list_bodies
from taper.onnx.spelling import as_text, normalise


@dataclass
class Model:
    #: Normalised and arranged, with dense tensors only. Read their data with `read_tensor`.
    proto: ModelProto
    #: The file, as messages name it. It is empty for a model that was given in memory.
    path: str = ""
    #: The data of the large tensors, by the location that they state.
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)

    def read_tensor(self, tensor: TensorProto) -> NDArray[Any]:
        """The elements, which the caller must not change."""
        return get_array(tensor, self.arrays)


def read_model(source: Path | ModelProto, data_folder: Path | None = None) -> Model:
    """External data lies in `data_folder`, by default the file's own."""
    if isinstance(source, ModelProto):
        with naming(""):
            proto, originals = _copy(source)
            return _finish(proto, "", lambda x: _read_held(originals.get(x.doc_string, x)))

    path = as_text(os.fsencode(source))
    with naming(path), _open(source) as file:
        proto, left_out = _parse(file, is_text=source.suffix.lower() == ".onnxtxt")

        def read(tensor: TensorProto) -> NDArray[Any]:
            if tensor.data_location == TensorProto.EXTERNAL:
                return read_external(tensor, data_folder or source.parent, source)
            if place := left_out.get(tensor.doc_string):
                return _read_left_out(tensor, file, place)
            return tensors.decode(tensor)

        return _finish(proto, path, read)


def _finish(proto: ModelProto, path: str, read: Callable[[TensorProto], NDArray[Any]]) -> Model:
    normalise(proto)
    check_size(proto)
    arrays = load_tensors(proto, read)
    for body in list_bodies(proto):
        arrange(body)
    # Protobuf frees what was cleared only with the whole message.
    return Model(ModelProto.FromString(proto.SerializeToString()), path, arrays)


@contextmanager
def _open(path: Path) -> Iterator[BinaryIO]:
    try:
        if "\0" in str(path):
            raise Error("cannot read the file: its name holds a null character")
        with path.open("rb") as file:
            mode = os.fstat(file.fileno()).st_mode
            if not stat.S_ISREG(mode) and not stat.S_ISFIFO(mode):
                raise Error("cannot read the file: it is a device")
            yield file if file.seekable() else io.BytesIO(file.read())
    except OSError as error:
        raise Error(f"cannot read the file: {error.strerror}") from None


def _parse(file: BinaryIO, is_text: bool) -> tuple[ModelProto, Mapping[str, wire.Field]]:
    head = file.read(formats.HEAD_BYTES)
    if not head:
        raise Error("the file is empty")
    other = formats.recognise(head)
    # Every writer starts with the version of the format.
    starts_well = head.startswith(b"\x08")
    if is_text and not starts_well and other in (None, formats.ONNX_TEXT):
        return _parse_text(head + file.read()), {}
    try:
        proto, left_out = wire.parse_model(file)
        if proto.HasField("graph"):
            return proto, left_out
        reason = "holds no graph; it is truncated, or not an ONNX model"
    except wire.TruncatedError as error:
        reason = f"is truncated: {error}"
    except DecodeError as error:
        reason = f"is damaged, or not an ONNX model: {error}"
    if other or not starts_well:
        reason = "is not an ONNX model" + (f": it is {other}" if other else "")
    raise Error(f"the file {reason}")


def _parse_text(data: bytes) -> ModelProto:
    try:
        return onnx.parser.parse_model(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise Error("the file is not an ONNX model: it is not UTF-8 text") from None
    # The parser lets some of C++'s own errors through, as for a number that is too large.
    except (onnx.parser.ParseError, DecodeError, ValueError, IndexError, RuntimeError) as error:
        # It quotes the line, which may hold a whole tensor.
        lines = [line[:160] for line in as_text(error.args[0]).splitlines()]
        raise Error(f"cannot parse the text: {' '.join(lines)}") from None


def _read_left_out(tensor: TensorProto, file: BinaryIO, place: wire.Field) -> NDArray[Any]:
    # Packed floats are laid out as raw data is, and packed integers are not.
    is_raw = place.name == "raw_data" or (
        place.name in ("float_data", "double_data")
        and place.name == onnx.helper.tensor_dtype_to_field(tensor.data_type)
    )
    if is_raw and not tensor.HasField("segment"):
        tensors.check_bytes(tensor, place.end - place.value)
        return tensors.read_raw(tensor, file, place.value)
    file.seek(place.start)
    try:
        whole = TensorProto.FromString(file.read(place.end - place.start))
    except DecodeError:
        raise Error(f"its {place.name} is damaged") from None
    whole.MergeFrom(tensor)
    return tensors.decode(whole)


def _copy(source: ModelProto) -> tuple[ModelProto, dict[str, TensorProto]]:
    """Initializers are left without data. The dictionary has them whole, by `doc_string`."""
    if not source.HasField("graph"):
        raise Error("the model holds no graph")
    proto = ModelProto(
        ir_version=source.ir_version,
        producer_name=as_text(source.producer_name),
        producer_version=as_text(source.producer_version),
    )
    proto.graph.name = as_text(source.graph.name)
    try:
        proto.opset_import.extend(source.opset_import)
        proto.functions.extend(source.functions)
        for name in ("node", "input", "output", "value_info", "sparse_initializer"):
            getattr(proto.graph, name).extend(getattr(source.graph, name))
    except DecodeError as error:
        raise Error(f"cannot copy the model: {error}") from None
    originals = {uuid.uuid4().hex: tensor for tensor in source.graph.initializer}
    for key, tensor in originals.items():
        proto.graph.initializer.add(
            name=as_text(tensor.name), data_type=tensor.data_type, dims=tensor.dims, doc_string=key
        )
    return proto, originals


def _read_held(tensor: TensorProto) -> NDArray[Any]:
    if tensor.data_location == TensorProto.EXTERNAL and not tensor.HasField("raw_data"):
        raise Error(
            "its external data is not loaded, and a ModelProto does not say where it lies; "
            "give the path of the model instead, or call onnx.load_external_data_for_model"
        )
    return tensors.decode(tensor)
