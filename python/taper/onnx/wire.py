"""Parses a model's file without the data of its large tensors.

Protobuf would hold the file, a parsed copy and the bytes that it hands out, and stops at 2 GB. So
a scan of the wire format notes where each large tensor's data lies, and protobuf gets the rest.
"""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from google.protobuf.message import DecodeError
from onnx import AttributeProto, ModelProto, TensorProto

from taper.onnx.tensors import DATA_FIELDS

#: Protobuf gets a smaller message whole.
_LEAST_BYTES = 2048
#: Protobuf's own limit.
_MOST_DEPTH = 100
#: An attribute or a tensor with more fields is a list of single numbers.
_MOST_FIELDS = 256
#: Two numbers of 64 bits, at 7 bits a byte.
_MOST_HEADER_BYTES = 20
_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5

_TENSOR, _ATTRIBUTE = TensorProto.DESCRIPTOR, AttributeProto.DESCRIPTOR
_DATA_NUMBERS = {_TENSOR.fields_by_name[name].number: name for name in DATA_FIELDS}


class TruncatedError(DecodeError):
    def __init__(self, size: int, needed: int) -> None:
        super().__init__(f"it has {size:,} bytes, but needs at least {needed:,}")


@dataclass(frozen=True)
class Field:
    """Where a field lies in the file. Its value runs from `value` to `end`."""

    number: int
    is_sized: bool
    start: int
    value: int
    end: int

    @property
    def name(self) -> str:
        """Only for the data of a tensor."""
        return _DATA_NUMBERS[self.number]


def parse_model(file: BinaryIO) -> tuple[ModelProto, dict[str, Field]]:
    """A tensor whose `doc_string` is a key of the dictionary has left its data in that field."""
    scanner = _Scanner(file)
    data = scanner.strip(ModelProto.DESCRIPTOR, 0, scanner.size, 0)
    return ModelProto.FromString(data), scanner.left_out


def _decode_number(data: bytes, position: int) -> tuple[int, int]:
    number = 0
    for count in range(10):
        byte = data[position + count]
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, position + count + 1
    raise DecodeError("a number is too long")


def _encode_number(number: int) -> bytes:
    data = bytearray()
    while number >= 0x80:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*data, number])


def _encode_field(number: int, value: bytes) -> bytes:
    return _encode_number(number << 3 | _SIZED) + _encode_number(len(value)) + value


class _Scanner:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, os.SEEK_END)
        self.left_out: dict[str, Field] = {}

    def strip(self, message: Any, start: int, end: int, depth: int) -> bytes:
        """`message` is a descriptor, whose class depends on protobuf's implementation."""
        if depth > _MOST_DEPTH:
            raise DecodeError("its messages are nested too deeply")
        fields = []
        for field in self._split(start, end, is_outermost=depth == 0):
            fields.append(field)
            if len(fields) > _MOST_FIELDS and message in (_TENSOR, _ATTRIBUTE):
                return self._read(start, end)
        if message is _TENSOR:
            return self._strip_tensor(fields, start, end)
        pieces = []
        for field in fields:
            if not field.is_sized or field.end - field.value < _LEAST_BYTES:
                continue
            known = message.fields_by_number.get(field.number)
            if known and known.message_type:
                inner = self.strip(known.message_type, field.value, field.end, depth + 1)
                pieces += [self._read(start, field.start), _encode_field(field.number, inner)]
                start = field.end
        return b"".join([*pieces, self._read(start, end)])

    def _strip_tensor(self, fields: list[Field], start: int, end: int) -> bytes:
        data = [field for field in fields if field.number in _DATA_NUMBERS]
        if len(data) != 1 or not data[0].is_sized:
            return self._read(start, end)
        key = uuid.uuid4().hex
        self.left_out[key] = data[0]
        rest = self._read(start, data[0].start) + self._read(data[0].end, end)
        return rest + TensorProto(doc_string=key).SerializeToString()

    def _split(self, start: int, end: int, is_outermost: bool) -> Iterator[Field]:
        while start < end:
            # The zeros end a number that the file cuts short.
            header = self._read(start, start + _MOST_HEADER_BYTES).ljust(_MOST_HEADER_BYTES, b"\0")
            tag, value = _decode_number(header, 0)
            number, kind = tag >> 3, tag & 7
            if not number or kind not in (_VARINT, _FIXED64, _SIZED, _FIXED32):
                raise DecodeError(f"no field starts at byte {start:,}")
            if kind == _SIZED:
                length, value = _decode_number(header, value)
            elif kind == _VARINT:
                length = _decode_number(header, value)[1] - value
            else:
                length = 8 if kind == _FIXED64 else 4
            field = Field(number, kind == _SIZED, start, start + value, start + value + length)
            if field.end > end and is_outermost:
                raise TruncatedError(end, field.end)
            if field.end > end:
                raise DecodeError(f"the field at byte {start:,} is longer than what holds it")
            yield field
            start = field.end

    def _read(self, start: int, end: int) -> bytes:
        self._file.seek(start)
        return self._file.read(end - start)
