"""Stands in for `torch_mlir.fx`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from taper import api, ir
from taper.compiler_utils import OutputType, as_compiler_error, printing_passes
from taper.errors import Error, UnsupportedError
from taper.module import Module

__all__ = ["OutputType", "export_and_import", "stateless_fx_import"]

_STAGES = {
    OutputType.TORCH: "torch",
    OutputType.LINALG_ON_TENSORS: "linalg",
    OutputType.TOSA: "tosa",
    OutputType.STABLEHLO: "stablehlo",
}


def export_and_import(
    f: object,
    *args: Any,
    output_type: str | OutputType = OutputType.RAW,
    fx_importer: None = None,
    dynamic_shapes: Any = None,
    strict: bool = False,
    experimental_support_mutation: bool = False,
    import_symbolic_shape_expressions: bool = False,
    hooks: None = None,
    decomposition_table: Mapping[Any, Callable[..., Any]] | None = None,
    func_name: str = "main",
    enable_graph_printing: bool = False,
    verbose: bool = False,
    enable_ir_printing: bool = False,
    backend_legal_ops: Iterable[object] | None = None,
    allow_non_finites: bool = True,
    **kwargs: Any,
) -> ir.Module:
    """Traces `f` on `args` and `kwargs`, unless it is an `ExportedProgram`, and lowers it."""
    from taper.importer import exported, tracing

    output_type = OutputType.get(output_type)
    _refuse_importer(fx_importer, hooks)
    program = tracing.export(f, args, kwargs, dynamic_shapes, strict=strict)
    if decomposition_table:
        program = program.run_decompositions(dict(decomposition_table))
    if enable_graph_printing:
        program.graph_module.print_readable()
    module = exported.import_program(program, tracing.parameter_names(f), copy_weights=True)
    if experimental_support_mutation and _updates_arguments(module):
        raise UnsupportedError(
            "unsupported experimental_support_mutation=True for a program that writes to an "
            "input; without it, the input's new value is a last result marked taper.updates"
        )
    return _lower(
        module,
        output_type,
        func_name,
        backend_legal_ops,
        binds_shapes=import_symbolic_shape_expressions,
        allow_non_finites=allow_non_finites,
        verbose=verbose,
        enable_ir_printing=enable_ir_printing,
    )


def stateless_fx_import(
    gm: Any,
    output_type: str | OutputType = OutputType.RAW,
    fx_importer: None = None,
    hooks: None = None,
    model_name: str = "main",
    enable_graph_printing: bool = False,
    verbose: bool = False,
    enable_ir_printing: bool = False,
    backend_legal_ops: Iterable[object] | None = None,
    allow_non_finites: bool = True,
) -> ir.Module:
    """Lowers a `GraphModule` of ATen operators. Each placeholder becomes an argument."""
    from taper.importer import stateless

    output_type = OutputType.get(output_type)
    _refuse_importer(fx_importer, hooks)
    module = stateless.import_graph(gm)
    if enable_graph_printing:
        gm.print_readable()
    return _lower(
        module,
        output_type,
        model_name,
        backend_legal_ops,
        binds_shapes=False,
        allow_non_finites=allow_non_finites,
        verbose=verbose,
        enable_ir_printing=enable_ir_printing,
    )


def _refuse_importer(fx_importer: object, hooks: object) -> None:
    for keyword, value in (("fx_importer", fx_importer), ("hooks", hooks)):
        if value is not None:
            raise UnsupportedError(
                f"unsupported {keyword}=: Taper's importer cannot be replaced or extended. "
                "To keep weights outside the module, use its split_weights()"
            )


def _updates_arguments(module: Module) -> bool:
    (function,) = ir.Module(module._native).body
    return "taper.updates =" in function.attributes.get("res_attrs", "")


def _lower(
    module: Module,
    output_type: OutputType,
    name: str,
    legal_ops: Iterable[object] | None,
    *,
    binds_shapes: bool,
    allow_non_finites: bool,
    verbose: bool,
    enable_ir_printing: bool,
) -> ir.Module:
    from taper import _compiler

    if not isinstance(name, str) or not name:
        raise Error(f"a function's name must be a string that is not empty, but got {name!r}")
    if not allow_non_finites:
        raise UnsupportedError(
            "unsupported allow_non_finites=False: Taper keeps the infinities of PyTorch"
        )
    is_torch = output_type in (OutputType.RAW, OutputType.TORCH)
    native = _compiler.rename_function(module._native, name)
    # An export always profits from knowing which sizes are equal.
    if is_torch and not binds_shapes:
        native = _compiler.drop_shape_bindings(native)
    module = Module(native, module._structure)
    if verbose:
        print(f"// Imported\n{module.text(weights=False)}")
    if output_type is not OutputType.RAW:
        try:
            with printing_passes(module, enable_ir_printing):
                module = api.lower(module, to=_STAGES[output_type], keep=legal_ops or ())
        except Error as error:
            raise as_compiler_error(error, str(error)) from None
        if verbose:
            print(f"// Lowered to {output_type.value}\n{module.text(weights=False)}")
    return ir.Module(module._native, module._structure)
