"""Turns what `taper.compile` is given into an `ExportedProgram`."""

from __future__ import annotations

import inspect
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from traceback import StackSummary, extract_stack
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch._dynamo.convert_frame import compile_lock
from torch._subclasses import FakeTensor
from torch.export import ExportedProgram
from torch.fx.proxy import TracerBase
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from taper.errors import Error, UnsupportedError
from taper.importer import guards, kernels, seeds, state
from taper.importer.origins import Origin, is_users
from taper.importer.types import storage_of

#: A trace patches PyTorch for the whole process. The lock is Dynamo's, since a trace may call
#: Dynamo and Dynamo may call for a trace, so two locks could wait for each other.
TRACING = compile_lock

#: Takes the `args` and `kwargs` of the traced call, and gives those that the source receives.
Edit = Callable[[Any, Any], Any]


class _Function(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()

        # Export reads the signature and the code of `forward`, which a built-in function lacks.
        def forward(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        self.forward = function if hasattr(function, "__code__") else forward


class _Calls(TorchFunctionMode):
    """Restates or refuses the calls that export would drop or fail on."""

    def __init__(self) -> None:
        super().__init__()
        #: By a tensor's `id`, the last call that changed its sizes or strides.
        self._reshaped: dict[int, tuple[str, Origin]] = {}
        self._inputs: dict[int, str] = {}

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        data: Any = torch.Tensor.data
        if func is torch.Tensor.contiguous and len(args) == 1:
            # It leaves no node if it has nothing to do, yet it would copy another input.
            func = torch.ops.aten.contiguous.default
        elif func == data.__get__ and isinstance(args[0], FakeTensor):
            func = torch.ops.aten.detach.default
        elif func == data.__set__ and self._inputs:
            raise UnsupportedError(
                _find_caller().describe(
                    "unsupported assignment to .data, which gives a tensor other memory; "
                    "write the values with copy_(), or use the new tensor"
                )
            )
        name = getattr(func, "__name__", "").partition(".")[0]
        if not (args and id(args[0]) in self._inputs and name.endswith("_") and name[0] != "_"):
            return func(*args, **(kwargs or {}))
        before = _describe_layout(args[0])
        result = func(*args, **(kwargs or {}))
        if _describe_layout(args[0]) != before:
            self._reshaped[id(args[0])] = name, _find_caller()
        return result

    @contextmanager
    def watch_call(self, inputs: object) -> Iterator[None]:
        tensors = [each for each in pytree.tree_leaves(inputs) if isinstance(each, torch.Tensor)]
        self._inputs = {id(each): _describe_layout(each) for each in tensors}
        yield
        layouts, self._inputs = self._inputs, {}
        for each in tensors:
            if id(each) in self._reshaped and _describe_layout(each) != layouts[id(each)]:
                raise reshaped_input_error(*self._reshaped[id(each)])


def reshaped_input_error(operator: str, origin: Origin) -> UnsupportedError:
    return UnsupportedError(
        origin.describe(
            f"unsupported {operator} on an input: a program may change an input's values, but "
            "not its sizes or strides. Use an operator that returns a new tensor or a view"
        )
    )


def _describe_layout(tensor: torch.Tensor) -> str:
    """As text, since comparing dynamic sizes would constrain them."""
    return f"{tensor.shape}{tensor.stride()}" if tensor.layout == torch.strided else ""


def _find_caller() -> Origin:
    frames = [each for each in extract_stack() if is_users(each.filename)]
    return Origin(frames[-1].filename, frames[-1].lineno or 0) if frames else Origin()


@contextmanager
def _watching(
    module: torch.nn.Module,
    calls: _Calls,
    attributes: state.Attributes,
    seeding: seeds.Seeding,
    edit: Edit | None,
) -> Iterator[None]:
    """Watches the module's outermost call. Export hides its effects before it returns."""
    depth = 0
    # A trace records only the autocast that starts inside it.
    casts = {x: torch.get_autocast_dtype(x) for x in _devices() if torch.is_autocast_enabled(x)}

    def enter(_: object, args: object, kwargs: object) -> Any:
        nonlocal depth
        depth += 1
        if depth == 1:
            watchers.callback(attributes.restore)
            watchers.enter_context(calls.watch_call((args, kwargs)))
            watchers.enter_context(attributes.watch_call())
            watchers.enter_context(seeding.watch_call())
            for device, dtype in casts.items():
                watchers.enter_context(torch.autocast(device, dtype))
        return edit(args, kwargs) if edit and depth == 1 else None

    def leave(*_: object) -> None:
        nonlocal depth
        depth -= 1
        if depth == 0:
            watchers.close()

    with (
        without_autocast(),
        module.register_forward_pre_hook(enter, prepend=True, with_kwargs=True),
        module.register_forward_hook(leave),
        ExitStack() as watchers,
    ):
        yield


def _devices() -> list[str]:
    return ["cpu"] + ["cuda"] * torch.cuda.is_initialized() + ["taper"] * hasattr(torch, "taper")


@contextmanager
def without_autocast() -> Iterator[None]:
    with ExitStack() as regions:
        for device in _devices():
            regions.enter_context(torch.autocast(device, enabled=False))
        yield


@contextmanager
def tracing(is_dynamic: bool) -> Iterator[None]:
    """Keeps PyTorch from fixing sizes that Taper can leave open, and from misjudging others."""
    with TRACING, kernels.right_ranks(), ExitStack() as patches:
        if is_dynamic:
            # opt_einsum's search for an order would fix the sizes of an einsum's operands.
            patches.enter_context(mock.patch.object(torch.backends.opt_einsum, "enabled", False))
            patches.enter_context(kernels.open_lengths())
            patches.enter_context(guards.recording_minimums())
        yield


def _as_module(source: Callable[..., Any]) -> torch.nn.Module:
    return source if isinstance(source, torch.nn.Module) else _Function(source)


def export(
    source: object,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    dynamic_shapes: Any,
    strict: bool = False,
    edit: Edit | None = None,
) -> ExportedProgram:
    if isinstance(source, Path | ExportedProgram):
        if dynamic_shapes is not None:
            raise Error("an exported program's shapes are fixed, so it takes no `dynamic_shapes`")
        if strict:
            raise Error("an exported program is traced already, so it takes no `strict`")
        return source if isinstance(source, ExportedProgram) else _load(source)
    if not callable(source):
        raise Error(
            f"cannot compile a {type(source).__name__}; expected an nn.Module, a function, "
            "an ExportedProgram, an ONNX ModelProto, a taper.Module or a path"
        )
    if not isinstance(args, tuple | list):
        raise Error(f"`args` must be a tuple of example arguments, not a {type(args).__name__}")
    module, args, kwargs = _as_module(source), tuple(args), dict(kwargs or {})
    if isinstance(dynamic_shapes, torch.export.ShapesCollection):
        # It knows the examples by their identity.
        try:
            dynamic_shapes = dynamic_shapes.dynamic_shapes(module, args, kwargs)
        except Exception as error:
            raise _explain(error) from error
    args, kwargs = _separate((args, kwargs), module)
    if strict:
        # Dynamo would trace the watchers below as part of the model.
        try:
            with tracing(bool(dynamic_shapes)):
                return torch.export.export(
                    module, args, kwargs, dynamic_shapes=dynamic_shapes, strict=True
                )
        except Exception as error:
            raise _explain(error) from error
    calls, attributes, seeding = _Calls(), state.Attributes(source), seeds.Seeding()
    # By itself, export records only the frames of methods named `forward`.
    frames = mock.patch.object(TracerBase, "_filter_traceback_frames", _innermost_frame)
    with tracing(bool(dynamic_shapes)), frames, calls:
        try:
            with _watching(module, calls, attributes, seeding, edit):
                program = torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)
        except Error:
            raise
        except Exception as error:
            raise _explain(error) from error
        seeding.check(program.graph_module)
        carried = [name for call in attributes.carried for name in call]
        if carried and (
            attributes.holds_dynamic_size
            or not state.only_fills_caches(source, module, (args, kwargs))
        ):
            raise UnsupportedError(
                f"unsupported write to {', '.join(carried)}: the source reads an attribute and "
                "changes it for the next call, but a program carries only buffers that are "
                "updated in place. Call eval() on the model, use such a buffer, pass the state as "
                "an argument, or use torch.compile. If it is only a cache, call the model once "
                "first"
            )
    return program


def _explain(error: Exception) -> Error:
    if cache := re.search(r"transformers\.[\w.]*?(\w*Cache)\b.* in output", str(error)):
        return UnsupportedError(
            f"unsupported result of type {cache[1]}: a program returns only tensors, numbers and "
            "containers of them. Pass use_cache=False to the model, as in "
            "kwargs={'use_cache': False}"
        )
    symbolic = torch.fx.experimental.symbolic_shapes
    kind = UnsupportedError if isinstance(error, symbolic.GuardOnDataDependentSymNode) else Error
    return kind(f"torch.export cannot trace the source: {error}")


def signature_of(source: object) -> inspect.Signature | None:
    """None for a source that is traced already."""
    if isinstance(source, Path | ExportedProgram) or not callable(source):
        return None
    return inspect.signature(_as_module(source).forward)


def parameter_names(source: object) -> list[str] | None:
    """The parameters that a call may give either by position or by name, if known."""
    if (signature := signature_of(source)) is None:
        return None
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return [name for name, parameter in signature.parameters.items() if parameter.kind in kinds]


def _load(path: Path) -> ExportedProgram:
    if not path.is_file():
        raise Error(f"cannot read {path}: no such file")
    reasons: list[BaseException] = []

    def keep_reason(record: logging.LogRecord) -> bool:
        """PyTorch logs the real reason with a traceback, and raises one that refers to it."""
        if record.exc_info and record.exc_info[1]:
            reasons.append(record.exc_info[1])
        return not record.exc_info

    logger = logging.getLogger("torch.export")
    logger.addFilter(keep_reason)
    try:
        # PyTorch cannot open a path that is not UTF-8.
        with path.open("rb") as file:
            return torch.export.load(file)
    except OSError as error:
        if error.filename is None:
            raise _unreadable(path, error) from error
        raise Error(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:
        raise _unreadable(path, reasons[0] if reasons else error) from error
    finally:
        logger.removeFilter(keep_reason)


def _unreadable(path: Path, reason: BaseException) -> Error:
    summary = re.split(r"\n|\. ", str(reason))[0]
    return Error(
        f"{path} holds no exported program; expected a whole file from "
        f"torch.export.save(torch.export.export(model, args), path). PyTorch says: {summary}"
    )


def _separate(examples: Any, module: torch.nn.Module) -> Any:
    """Gives each example its own memory and identity. A trace would take a tensor that is also
    another example, a weight or a global for one argument, and read that in the other's place."""
    seen = set(map(storage_of, (*module.parameters(), *module.buffers())))

    def own(leaf: object) -> object:
        if isinstance(leaf, np.ndarray):
            return torch.from_numpy(leaf.copy(order="K"))
        if not isinstance(leaf, torch.Tensor) or storage_of(leaf) is None:
            return leaf
        if storage_of(leaf) in seen:
            return leaf.detach().clone()
        seen.add(storage_of(leaf))
        twin = leaf.detach()
        vars(twin).update(vars(leaf))
        wants_gradient = leaf.requires_grad and leaf.is_leaf and not leaf.is_inference()
        return twin.requires_grad_() if wants_gradient else twin

    return pytree.tree_map(own, examples)


def _innermost_frame(_: TracerBase, frames: StackSummary) -> StackSummary:
    return StackSummary.from_list([each for each in frames if is_users(each.filename)][-1:])
