"""Turns what `taper.compile` is given into an `ExportedProgram`."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from traceback import StackSummary
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.fx.proxy import TracerBase
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from taper.errors import Error, UnsupportedError
from taper.importer.origins import is_users
from taper.importer.types import storage_of

#: A trace patches PyTorch for the whole process.
_TRACING = threading.RLock()


class _Function(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()

        # Export reads the signature and the code of `forward`, which a built-in function lacks.
        def forward(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        self.forward = function if hasattr(function, "__code__") else forward


class _RecordContiguous(TorchFunctionMode):
    """`contiguous()` leaves no node if it has nothing to do, yet it would copy another input."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is torch.Tensor.contiguous and len(args) == 1:
            func = torch.ops.aten.contiguous.default
        return func(*args, **(kwargs or {}))


def _as_module(source: Callable[..., Any]) -> torch.nn.Module:
    return source if isinstance(source, torch.nn.Module) else _Function(source)


def export(
    source: object, args: Sequence[Any], kwargs: Mapping[str, Any] | None, dynamic_shapes: Any
) -> ExportedProgram:
    if isinstance(source, Path | ExportedProgram):
        if dynamic_shapes is not None:
            raise Error("an exported program's shapes are fixed, so it takes no `dynamic_shapes`")
        return source if isinstance(source, ExportedProgram) else _load(source)
    if not callable(source):
        raise Error(
            f"cannot compile a {type(source).__name__}; expected an nn.Module, a function, "
            "an ExportedProgram, a taper.Module or a path"
        )
    if not isinstance(args, tuple | list):
        raise Error(f"`args` must be a tuple of example arguments, not a {type(args).__name__}")
    args, kwargs = _separate((tuple(args), dict(kwargs or {})))
    module = _as_module(source)
    try:
        # By itself, export records only the frames of methods named `forward`.
        frames = mock.patch.object(TracerBase, "_filter_traceback_frames", _innermost_frame)
        with _TRACING, frames, _RecordContiguous():
            return torch.export.export(module, tuple(args), kwargs, dynamic_shapes=dynamic_shapes)
    except Exception as error:
        symbolic = torch.fx.experimental.symbolic_shapes
        kind = (
            UnsupportedError if isinstance(error, symbolic.GuardOnDataDependentSymNode) else Error
        )
        raise kind(f"torch.export cannot trace the source: {error}") from error


def parameter_names(source: object) -> list[str] | None:
    """The parameters that a call may give either by position or by name, if known."""
    if isinstance(source, Path | ExportedProgram) or not callable(source):
        return None
    signature = inspect.signature(_as_module(source).forward)
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return [name for name, parameter in signature.parameters.items() if parameter.kind in kinds]


def _load(path: Path) -> ExportedProgram:
    if not path.is_file():
        raise Error(f"cannot read {path}: no such file")
    try:
        return torch.export.load(path)
    except Exception as error:
        raise Error(f"{path} holds no exported program: {error}") from error


def _separate(examples: Any) -> Any:
    """Gives each example its own memory. A trace would take one tensor that is passed twice
    for one argument, and ignore the other in every later call."""
    seen: set[int | None] = set()

    def own(leaf: object) -> object:
        if isinstance(leaf, np.ndarray):
            return torch.from_numpy(leaf.copy(order="K"))
        if not isinstance(leaf, torch.Tensor) or storage_of(leaf) is None:
            return leaf
        if storage_of(leaf) in seen:
            return leaf.detach().clone()
        seen.add(storage_of(leaf))
        return leaf

    return pytree.tree_map(own, examples)


def _innermost_frame(_: TracerBase, frames: StackSummary) -> StackSummary:
    return StackSummary.from_list([each for each in frames if is_users(each.filename)][-1:])
