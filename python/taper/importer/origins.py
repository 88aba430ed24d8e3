"""Where in the user's program a node comes from."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

import torch
from torch.fx import Node

_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_LIBRARIES = (
    os.path.dirname(torch.__file__) + os.sep,
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    "torch/",
    "<eval_with_key>",
    "<string>",
)
#: Dynamo names a module by an expression, such as `L['self']._modules['encoder'].layers[0]`.
_ROOT = re.compile(r"^[LG]\['\w+'\]|^_empty_nn_module_stack.*")
_SUBSCRIPT = re.compile(r"(?:\._modules)?\['?(\w+)'?\]")


class Origin(NamedTuple):
    """Each field is empty, or 0, where the trace does not give it."""

    file: str = ""
    line: int = 0
    module_path: str = ""

    def describe(self, message: str) -> str:
        position = f"{self.file}:{self.line}: " if self.file else ""
        return position + (f"in {self.module_path}: " if self.module_path else "") + message


def is_users(file: str) -> bool:
    return not file.startswith(_LIBRARIES)


def origin_of(node: Node) -> Origin:
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    file, line = next((frame for frame in reversed(frames) if is_users(frame[0])), ("", 0))
    path = ""
    if modules := node.meta.get("nn_module_stack"):
        path = next(reversed(modules.values()))[0]
        path = _SUBSCRIPT.sub(r".\1", _ROOT.sub("", path)).lstrip(".")
    # The compiler takes only UTF-8, which a file's name need not be.
    return Origin(file.encode(errors="backslashreplace").decode(), int(line), path)
