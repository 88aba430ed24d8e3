"""Stands in for `torch_mlir.compiler_utils`."""

from __future__ import annotations

import enum
import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from taper import ir
from taper.errors import Error, UnsupportedError
from taper.module import Module


class TorchMlirCompilerError(Error):
    """A lowering or a pipeline failed."""


class _UnsupportedCompilerError(TorchMlirCompilerError, UnsupportedError):
    pass


class OutputType(enum.Enum):
    """How far a program is lowered. `RAW` is the importer's own output."""

    TORCH = "torch"
    LINALG_ON_TENSORS = "linalg-on-tensors"
    TOSA = "tosa"
    STABLEHLO = "stablehlo"
    RAW = "raw"

    @staticmethod
    def get(spec: str | OutputType) -> OutputType:
        """Takes a name in any case, with hyphens or underscores."""
        if isinstance(spec, OutputType):
            return spec
        name = spec.upper().replace("-", "_") if isinstance(spec, str) else None
        if name not in OutputType.__members__:
            listed = ", ".join(OutputType.__members__)
            raise ValueError(f"unknown output type {spec!r}; expected one of {listed}")
        return OutputType[name]


#: The pipeline from the torch dialect to each export.
EXPORT_PIPELINES = {
    each: f"torch-backend-to-{each.value}-backend-pipeline"
    for each in (OutputType.LINALG_ON_TENSORS, OutputType.TOSA, OutputType.STABLEHLO)
}


def lower_mlir_module(verbose: bool, output_type: str | OutputType, module: ir.Module) -> ir.Module:
    """Lowers a module of the torch dialect to an export, in place, and returns it."""
    output_type = OutputType.get(output_type)
    if output_type in EXPORT_PIPELINES:
        description = f"Lowering to {output_type.value}"
        run_pipeline_with_repro_report(module, EXPORT_PIPELINES[output_type], description)
    if verbose:
        print(module.text(weights=False))
    return module


def run_pipeline_with_repro_report(
    module: ir.Module, pipeline: str, description: str, enable_ir_printing: bool = False
) -> None:
    """Runs a textual pass pipeline on `module`, in place.

    A failure leaves the module as it was, and the error has a command that repeats it.
    """
    from taper import _compiler

    if not isinstance(module, ir.Module):
        raise Error(
            f"cannot change a {type(module).__name__} in place; expected a module from "
            "fx.export_and_import, fx.stateless_fx_import or ir.Module.parse"
        )
    try:
        with printing_passes(module, enable_ir_printing):
            changed = _compiler.run_pipeline(module._native, pipeline)
    except Error as error:
        raise as_compiler_error(
            error, f"{description} failed:\n{error}\n\n{_write_reproducer(module, pipeline)}"
        ) from None
    module._native = changed


def as_compiler_error(error: Error, message: str) -> TorchMlirCompilerError:
    """It is an `UnsupportedError` too if `error` is."""
    unsupported = isinstance(error, UnsupportedError)
    return (_UnsupportedCompilerError if unsupported else TorchMlirCompilerError)(message)


@contextmanager
def printing_passes(module: Module, enabled: bool) -> Iterator[None]:
    """Prints the IR after each pass that runs on `module` or on what is lowered from it."""
    from taper import _compiler

    log = _compiler.PassLog(module._native) if enabled else None
    try:
        yield
    finally:
        if log is not None:
            sys.stderr.write(log.finish())


def _write_reproducer(module: Module, pipeline: str) -> str:
    try:
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", prefix="taper-", suffix=".mlir", delete=False
        ) as file:
            file.write(module.text(weights=False, locations=True))
    except OSError as error:
        return f"No reproducer could be written: {error}"
    command = shlex.join(["taper-opt", f"-pass-pipeline={pipeline}", file.name])
    return f"To repeat this on the module without its weights, run:\n$ {command}"
