"""Says what a file holds instead of a model."""

from __future__ import annotations

import re

#: How much of a file `recognise` needs.
HEAD_BYTES = 256

LFS_POINTER = "a Git LFS pointer; fetch the file itself with `git lfs pull`"
ONNX_TEXT = "ONNX's text syntax; name it .onnxtxt"
_TEXT = rb"(?:\xef\xbb\xbf)?\s*"
_HEADER_KEY = rb"(?:ir_version|opset_import|producer_\w+|domain|model_version|doc_string)"
_FORMATS = {
    rb"version https://(?:git-lfs|hawser)\.github\.com/": LFS_POINTER,
    _TEXT + rb"<\s*" + _HEADER_KEY + rb"\s*:": ONNX_TEXT,
    _TEXT + rb"ir_version\s*:": "protobuf's text format; convert it with onnx.load and onnx.save",
    _TEXT + rb"<[!?a-zA-Z]": "HTML or XML, as a failed download leaves",
    rb"PK\x03\x04": "a zip archive, as torch.save and torch.export.save write",
    rb"\x1f\x8b": "gzip data; unpack it",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x89HDF": "an HDF5 file",
    rb"\x93NUMPY": "a NumPy array",
    rb"GGUF": "a GGUF file",
    rb"ML\xefR": "MLIR bytecode; name it .mlirbc",
    rb".{4}ORTM": "in ONNX Runtime's own format, which cannot be turned back",
    rb".{4}TFL3": "a TensorFlow Lite model",
    rb'.{4}\0{4}\{"': "a safetensors file, which holds only weights",
    _TEXT + rb'\{\s*"': "JSON",
}


def recognise(head: bytes) -> str | None:
    """What follows "it is", for a file that starts with `head`."""
    return next((name for start, name in _FORMATS.items() if re.match(start, head, re.S)), None)
