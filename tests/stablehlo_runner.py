"""Runs a StableHLO export on jaxlib, whose parser, verifier and compiler are not ours."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch

import taper

OPTIONS = {
    # Otherwise a half is not rounded after each op.
    "xla_allow_excess_precision": False,
    # These make compiling four times as fast.
    "xla_backend_optimization_level": 0,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_cpu_use_fusion_emitters": False,
    "xla_llvm_disable_expensive_passes": True,
}


@functools.cache
def _backend() -> Any:
    import jax
    from jax.extend.backend import get_backend

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    return get_backend()


def parse(module: taper.Module | str) -> Any:
    """The module as StableHLO's own parser reads it, verified."""
    from jax.interpreters import mlir

    parsed = mlir.ir.Module.parse(str(module), mlir.make_ir_context())
    parsed.operation.verify()
    return parsed


def _fold_float_sizes(function: Any, shapes: Sequence[tuple[int, ...]]) -> None:
    """Refinement evaluates only integers, so StableHLO's interpreter computes each integer that
    follows from the arguments' sizes by way of floats."""
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import func, stablehlo

    def holds_floats(value: Any) -> bool:
        return isinstance(value.type.element_type, ir.FloatType)

    shape_of = dict(zip(function.arguments, shapes, strict=True))
    scratch = ir.Module.create()
    main = func.FuncOp("main", ([], []), ip=ir.InsertionPoint(scratch.body))
    copies, integers = {}, []
    with ir.InsertionPoint(main.add_entry_block()):
        for op in (each.operation for each in function.entry_block):
            if len(op.results) != 1 or op.result.type.rank or op.name.endswith("call"):
                continue
            if op.name == "stablehlo.get_dimension_size" and op.operands[0] in shape_of:
                size = shape_of[op.operands[0]][op.attributes["dimension"].value]
                literal = ir.DenseElementsAttr.get(np.array(size, "int32"))
                copies[op.result] = stablehlo.constant(literal)
            elif not op.regions and all(each in copies for each in op.operands):
                copy = op.clone()
                for index, operand in enumerate(op.operands):
                    copy.operands[index] = copies[operand]
                copies[op.result] = copy.result
                if any(map(holds_floats, op.operands)) and not holds_floats(op.result):
                    integers.append(op.result)
        func.ReturnOp([copies[each] for each in integers])
    if not integers:
        return
    results = [each.type for each in integers]
    main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get([], results))
    for integer, literal in zip(integers, stablehlo.eval_module(scratch, []), strict=True):
        integer.replace_all_uses_with(
            stablehlo.constant(literal, ip=ir.InsertionPoint(integer.owner))
        )


def _specialise(text: str, shapes: Sequence[tuple[int, ...]]) -> Any:
    """A module without dynamic sizes, whose `main` calls the exported function."""
    from jax.interpreters import mlir
    from jaxlib import _jax
    from jaxlib.mlir import ir, passmanager
    from jaxlib.mlir.dialects import func, stablehlo

    module = parse(text)
    with module.context, ir.Location.unknown():
        exported = module.body.operations[0]
        exported.attributes["sym_name"] = ir.StringAttr.get("main")
        inputs, results = exported.type.inputs, exported.type.results
        if "?" not in text:
            return module
        _fold_float_sizes(exported, shapes)
        exported.attributes["sym_name"] = ir.StringAttr.get("exported")
        exported.attributes["sym_visibility"] = ir.StringAttr.get("private")
        static = [
            ir.RankedTensorType.get(shape, each.element_type)
            for shape, each in zip(shapes, inputs, strict=True)
        ]
        main = func.FuncOp("main", (static, results), ip=ir.InsertionPoint(module.body))
        with ir.InsertionPoint(main.add_entry_block()):
            arguments = list(map(stablehlo.convert, inputs, main.arguments))
            func.ReturnOp(func.CallOp(results, "exported", arguments).results)
        if "stablehlo.composite" in text:
            stablehlo.register_stablehlo_passes()
            calls = "builtin.module(func.func(stablehlo-legalize-composite-to-call))"
            passmanager.PassManager.parse(calls).run(module.operation)
        refined = _jax.mlir.refine_polymorphic_shapes(
            mlir.module_to_bytecode(module),
            enable_shape_assertions=True,
            validate_static_shapes=True,
        )
        return ir.Module.parse(refined)


def _to_numpy(value: object) -> np.ndarray:
    if isinstance(value, torch.Tensor) and value.is_complex():
        value = torch.view_as_real(value.resolve_conj())
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    if value.dtype == torch.bfloat16:
        return value.detach().view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return value.detach().numpy()


def _to_torch(value: object) -> torch.Tensor:
    array = np.array(value)
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _find_complex_results(text: str) -> list[int]:
    if "taper.complex" not in text:
        return []
    module = parse(text)
    attributes = module.body.operations[0].attributes
    results = attributes["res_attrs"] if "res_attrs" in attributes else []  # noqa: SIM401
    return [index for index, each in enumerate(results) if "taper.complex" in each]


def load(module: taper.Module | str) -> Callable[..., list[torch.Tensor]]:
    """A function from flat arguments to flat results. It compiles once for each set of shapes."""
    import jax
    from jaxlib import _jax

    backend, text = _backend(), str(module)
    complex_results = _find_complex_results(text)

    @functools.cache
    def compile_for(shapes: tuple[tuple[int, ...], ...]) -> Any:
        options = _jax.CompileOptions()
        options.env_option_overrides = list(OPTIONS.items())
        devices = _jax.DeviceList(tuple(backend.devices()[:1]))
        return backend.compile_and_load(_specialise(text, shapes), devices, options)

    def call(*inputs: object) -> list[torch.Tensor]:
        arrays = list(map(_to_numpy, inputs))
        executable = compile_for(tuple(each.shape for each in arrays))
        results = list(map(_to_torch, executable.execute(list(map(jax.device_put, arrays)))))
        for index in complex_results:
            results[index] = torch.view_as_complex(results[index])
        return results

    return call


def run(module: taper.Module | str, *inputs: object) -> list[torch.Tensor]:
    return load(module)(*inputs)
