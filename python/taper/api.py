"""`taper.compile` and `taper.lower`."""

from __future__ import annotations

import importlib.util
import os
import sys
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from taper import ir
from taper.errors import Error, UnsupportedError
from taper.files import encode_path
from taper.hardware import prepare_to_compile
from taper.module import Module
from taper.program import Program, check_threads

if TYPE_CHECKING:
    from onnx import ModelProto

    from taper import _compiler

ONNX_SUFFIXES = (".onnx", ".onnxtxt")
_STAGES = ("torch", "core", "linalg", "tosa", "stablehlo")
#: These drop the checks on data.
_UNCHECKED_STAGES = ("tosa", "stablehlo")
_TOSA_OPTIONS = {
    "version": "a string",
    "profiles": "a list of strings",
    "extensions": "a list of strings",
    "level": "a string",
    "narrow_f64": "a bool",
}


def compile(
    source: object,
    args: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    target: str = "cpu",
    dynamic_shapes: Any = None,
    threads: int | None = None,
    output_type: None = None,
    use_tracing: None = None,
) -> Program:
    """Compiles `source` to a program that owns a copy of its weights and its state.

    `source` is an `nn.Module`, a function, an `ExportedProgram`, an ONNX `ModelProto`, a
    `taper.Module`, or the path of a `.pt2`, `.onnx`, `.onnxtxt`, `.mlir` or `.mlirbc` file. The
    first two are traced on the example `args` and `kwargs`, with the sizes that `dynamic_shapes`
    names left open as in `torch.export.export`.

    `target` is `"cpu"`, `"opencl"` or `"cuda"`, or the name of one of `taper.targets()`.

    An ONNX model keeps its symbolic dims, but for those that `dynamic_shapes` pins by a dim's or
    an input's name: `{"batch": 1, "image": (1, 3, 224, 224)}`. If an input decides a rank or an
    axis, the model is compiled for the examples now, and for other values when they come.
    """
    if (output_type, use_tracing) != (None, None):
        raise Error(
            "taper.compile makes a program that runs, and takes no output_type or use_tracing; "
            "for those, use taper.fx.export_and_import(model, *args, output_type=...)"
        )
    target = prepare_to_compile(target)
    count = check_threads(threads)
    if (model := find_onnx(source)) is not None:
        from taper.onnx.program import OnnxProgram

        return OnnxProgram(model, args, kwargs, dynamic_shapes, threads, target)
    module = import_to_compile(source, args, kwargs, dynamic_shapes)
    return Program(module._native.compile(count, target=target), module._structure, threads)


def import_to_compile(
    source: object, args: Sequence[Any], kwargs: Mapping[str, Any] | None, dynamic_shapes: Any
) -> Module:
    # The program copies the weights, so the module may borrow them.
    module = _import(source, args, kwargs, dynamic_shapes, copy_weights=False, owns_state=True)
    if module.stage == "stablehlo":
        raise UnsupportedError("unsupported source: Taper writes StableHLO, but cannot compile it")
    return module


def lower(
    source: object,
    args: Sequence[Any] = (),
    *,
    to: str,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    keep: Iterable[object] = (),
    options: Mapping[str, object] | None = None,
    composites: bool = False,
) -> Module:
    """Lowers `source`, which is as for `compile`, to `"torch"`, `"core"` or an export.

    The exports are `"linalg"`, `"tosa"` and `"stablehlo"`. In StableHLO, `composites` keeps
    patterns such as softmax as `stablehlo.composite`.

    `keep` lists ATen operators to leave whole, as `"aten.lerp"` for every overload or
    `"aten.lerp.Tensor"` for one. In an export, they and custom operators are calls to declared
    functions. `options` choose a TOSA target: `version`, `profiles`, `extensions`, `level` and
    `narrow_f64`. StableHLO's are `shape_assertions` and `data_dependent_sizes`.
    """
    from taper import _compiler

    check_choice("to", to, _STAGES)
    if composites and to != "stablehlo":
        raise Error(f"`composites` needs to='stablehlo', not to={to!r}")
    kept = operator_names(keep)
    options = options or {}
    if options and to not in ("tosa", "stablehlo"):
        raise Error(f"only to='tosa' and to='stablehlo' have options, not to={to!r}")
    tosa = _tosa_options(options if to == "tosa" else {})
    flags = _stablehlo_flags(options if to == "stablehlo" else {})
    if (model := find_onnx(source)) is not None:
        from taper.onnx.program import import_model

        variant = import_model(model, args, kwargs, dynamic_shapes, to not in _UNCHECKED_STAGES)
        module = variant.imported if kept or to == "torch" else variant.core
    else:
        module = _import(source, args, kwargs, dynamic_shapes, copy_weights=True, keep=kept)
    if kept and module.stage != "torch":
        raise Error(
            f"`keep` needs the operators, which a module at stage {module.stage!r} has lost"
        )
    if options and module.stage == "tosa":
        raise Error("a TOSA module has its target already, so it takes no `options`")
    if (options or composites) and module.stage == "stablehlo":
        raise Error(
            "a StableHLO module is lowered already, so it takes no `options` or `composites`"
        )
    if module.stage not in ("torch", to) and (module.stage != "core" or to == "torch"):
        raise Error(f"the module is at stage {module.stage!r}, and cannot go back to {to!r}")
    if module._checked and to in _UNCHECKED_STAGES:
        warnings.warn(
            f"the module is specialised to the values of {list(module._checked)}, which {to!r} "
            "cannot check; lower the ONNX model itself, and they are no arguments",
            stacklevel=2,
        )
    if to == "stablehlo":
        return Module(
            module._native.lower_to_stablehlo(kept, composites, **flags), module._structure
        )
    lowered = module._native.lower(_compiler.Stage[to], kept, tosa)
    return Module(lowered, module._structure, () if to in _UNCHECKED_STAGES else module._checked)


def _tosa_options(options: Mapping[str, object]) -> _compiler.TosaOptions:
    """A list may also be a string, with commas between its names."""
    from taper import _compiler

    tosa = _compiler.TosaOptions()
    for name, value in options.items():
        check_choice("option", name, _TOSA_OPTIONS)
        is_list = isinstance(getattr(tosa, name), list)
        if is_list and isinstance(value, str):
            value = value.replace(",", " ").split()
        try:
            setattr(tosa, name, value)
        except TypeError:
            raise Error(f"the option {name} takes {_TOSA_OPTIONS[name]}, not {value!r}") from None
    return tosa


def _stablehlo_flags(options: Mapping[str, object]) -> dict[str, bool]:
    flags = {}
    for name, value in options.items():
        check_choice("option", name, ["shape_assertions", "data_dependent_sizes"])
        if not isinstance(value, bool):
            raise Error(f"the option {name} takes a bool, not {value!r}")
        flags[name] = value
    return flags


def check_choice(parameter: str, value: object, choices: Collection[str]) -> None:
    listed = ", ".join(map(repr, choices))
    if value not in choices:
        raise Error(f"unknown {parameter}={value!r}; Taper has {listed}")


def operator_names(operators: Iterable[object]) -> list[str]:
    """Also takes `torch.ops.aten.lerp`, `"torch.aten.lerp"` and `"aten::lerp"`."""
    return [
        str(each).removeprefix("torch.").removesuffix(".default").replace("::", ".")
        for each in ([operators] if isinstance(operators, str) else operators)
    ]


def require_onnx(purpose: str) -> None:
    try:
        importlib.import_module("onnx")
    except ImportError as error:
        raise Error(f"{purpose} needs onnx: pip install 'torch-taper[onnx]' ({error})") from None


def find_onnx(source: object) -> Path | ModelProto | None:
    if isinstance(source, str | os.PathLike):
        if Path(source).suffix.lower() not in ONNX_SUFFIXES:
            return None
        require_onnx("reading an ONNX model")
        return Path(source)
    onnx = sys.modules.get("onnx")
    return cast("ModelProto", source) if onnx and isinstance(source, onnx.ModelProto) else None


def _import(
    source: object,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    dynamic_shapes: Any,
    copy_weights: bool,
    keep: Collection[str] = (),
    owns_state: bool = False,
) -> Module:
    from taper import _compiler

    if isinstance(source, str | os.PathLike):
        source = Path(source)
        suffix = source.suffix.lower()
        if suffix not in (".pt2", ".mlir", ".mlirbc"):
            raise Error(
                f"cannot tell what {source} holds; expected .pt2, .onnx, .onnxtxt, .mlir or "
                ".mlirbc. A .pt2 file comes from torch.export.save"
            )
        if suffix != ".pt2":
            path, source = source, Module(_compiler.Module.read(encode_path(source)))
            if not ir.Module(source._native).body.operations:
                raise Error(f"{path} holds no function")
    if isinstance(source, Module):
        if dynamic_shapes is not None:
            raise Error("a module's types fix its shapes, so it takes no `dynamic_shapes`")
        return source
    if importlib.util.find_spec("torch") is None:
        raise Error("importing a PyTorch program needs PyTorch: pip install 'torch-taper[torch]'")
    from taper.importer import calls, exported, tracing

    trace = partial(tracing.export, source, args, kwargs, dynamic_shapes)
    program, names = trace(), tracing.parameter_names(source)
    module = exported.import_program(program, names, copy_weights, keep, owns_state)
    if (signature := tracing.signature_of(source)) is not None and module._structure:
        module._structure = calls.restrict(module._structure, signature, program, trace)
    return module
