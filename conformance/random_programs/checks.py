"""Runs one random program on each path."""

import re
import tempfile
from pathlib import Path

import torch
from torch.fx.experimental.symbolic_shapes import is_concrete_int

import taper
from conformance.opinfo.checks import Outcome, judge
from conformance.random_programs.program import SLACK
from conformance.random_programs.steps import generate
from tests import stablehlo_runner
from tests.core.paths import interpret
from tests.cross.programs import GuardedProgram
from tests.tosa import runner as tosa_runner


def _call_program(program):
    return lambda inputs: program.call_flat(inputs)


def _write_back(core, call):
    """For paths that give an input's new value as their last result."""
    updated = re.findall(r"taper\.updates = (\d+)", core.text(weights=False))

    def run(inputs):
        results = list(call(inputs))
        for argument in updated[::-1]:
            inputs[int(argument)].copy_(results.pop())
        return results

    return run


def _load_cpu(core, seed, folder):
    """Half are compiled for this processor, and the others with each width of vector."""
    width = [0, 16, 0, 32, 0, 64][seed % 6]
    return _call_program(taper.Program(core._native.compile(0, vector_bytes=width), threads=2))


def _load_guarded(core, seed, folder):
    program = GuardedProgram(core, folder)
    return _write_back(core, lambda inputs: program(*inputs))


def _load_stablehlo(core, seed, folder):
    call = stablehlo_runner.load(taper.lower(core, to="stablehlo"))
    return _write_back(core, lambda inputs: call(*inputs))


#: From a core module to a function of the flat inputs.
LOADERS = {
    "interpreter": lambda core, *_: _write_back(core, lambda inputs: interpret(core, inputs)),
    "cpu": _load_cpu,
    "linalg": lambda core, *_: _call_program(taper.compile(taper.lower(core, to="linalg"))),
    "tosa": lambda core, *_: _call_program(taper.compile(tosa_runner.lower(core))),
    "stablehlo": _load_stablehlo,
    "guarded": _load_guarded,
}
PATHS = ("interpreter", "cpu", "linalg", "tosa", "stablehlo")


def find_difference(actual, value, sizes):
    expected = value.tensors[sizes]
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    is_right = (actual.double() - expected.double()).abs() <= SLACK * value.drift
    if is_right.all():
        return None
    at = tuple((~is_right).nonzero()[0].tolist())
    return (
        f"{int((~is_right).sum())} of {is_right.numel()} differ; at {list(at)} {actual[at].item()},"
        f" not {expected[at].item()} ± {SLACK * value.drift:.2g}"
    )


def export(program):
    open_axes = [
        {axis: torch.export.Dim.AUTO for axis, size in enumerate(each.sizes) if size[0] != size[-1]}
        for each in program.inputs
    ]
    return torch.export.export(
        program.make_module(),
        tuple(program.make_inputs(0, "trace")),
        dynamic_shapes=tuple(open_axes) if any(open_axes) else None,
    )


def _holds_for(exported, inputs):
    """Whether the trace's conditions allow these sizes, and the sizes that it fixed are right."""
    try:
        interpreter = torch.fx.Interpreter(exported.module(), garbage_collect_values=False)
        interpreter.run(*inputs)
    except (AssertionError, RuntimeError, ZeroDivisionError):
        return False
    arguments = exported.graph.find_nodes(op="placeholder")[-len(inputs) :]
    return all(
        not is_concrete_int(traced) or int(traced) == size
        for node, value in [*zip(arguments, inputs, strict=True), *interpreter.env.items()]
        if torch.is_tensor(value) and torch.is_tensor(node.meta.get("val"))
        for traced, size in zip(node.meta["val"].shape, value.shape, strict=True)
    )


def _find_fault(program, run, calls):
    for sizes, salt in calls:
        inputs = program.make_inputs(sizes, salt)
        results = run(inputs)
        if len(results) != len(program.results):
            return f"{len(results)} results, not {len(program.results)}"
        finals = [
            program.update[1] if program.update and each is program.update[0] else each
            for each in program.inputs
        ]
        for actual, value in zip([*results, *inputs], program.results + finals, strict=True):
            if difference := find_difference(actual, value, sizes):
                return f"{value} with sizes {sizes}: {difference}"
    return None


def check(seed, paths=PATHS):
    """An outcome for each path."""
    program = generate(seed)
    try:
        exported = export(program)
    except Exception as error:
        return dict.fromkeys(paths, Outcome("uncounted", f"{type(error).__name__}: {error}"))
    calls = [(0, "trace"), (0, "other")]
    if program.sets == 2 and _holds_for(exported, program.make_inputs(1, "trace")):
        calls[1] = 1, "other"

    lowered = []
    outcome = judge(lambda: lowered.append(taper.lower(exported, to="core")))
    if not lowered:
        return dict.fromkeys(paths, outcome)

    def find_fault(path):
        with tempfile.TemporaryDirectory() as folder:
            run = LOADERS[path](lowered[0], seed, Path(folder))
            try:
                return _find_fault(program, run, calls)
            except taper.Error as error:
                # Such a program takes only the strides that it was traced with.
                if "the source depends on its layout" in str(error):
                    raise taper.UnsupportedError(str(error)) from None
                raise

    return {path: judge(lambda path=path: find_fault(path)) for path in paths}
