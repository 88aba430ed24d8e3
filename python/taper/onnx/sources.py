"""Keeps a model for the programs that later calls may need."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from onnx import ModelProto

from taper.onnx.files import Model


def keep_model(source: Path | ModelProto, model: Model, is_sure: bool) -> Callable[[], Model]:
    return lambda: model
