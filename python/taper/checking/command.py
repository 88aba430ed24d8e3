"""The command line of `taper check`."""

from __future__ import annotations

import argparse
import dataclasses
import shlex
from pathlib import Path
from typing import Any

from rich.table import Table

import taper
from taper.api import find_onnx
from taper.checking import numerics
from taper.checking.pieces import Steps
from taper.checking.support import Obstacle, find_obstacles, read_obstacles
from taper.command_inputs import make_up, read_inputs, to_tensor
from taper.command_output import as_text, print_json, print_table, show_progress
from taper.command_sources import (
    choose_target,
    make_up_rest,
    read_examples,
    read_export_options,
    read_onnx_inputs,
    read_shapes,
    spare_sources,
)
from taper.errors import Error, UnsupportedError

#: The exit status if the model was read, and something is wrong with it.
FOUND_FAULTS = 3


def find_misuse(options: argparse.Namespace) -> str | None:
    for flag in ("tolerance", "target", "output"):
        if getattr(options, flag) is not None and not options.numerics:
            return f"--{flag} needs --numerics"
    if options.numerics and options.to == "stablehlo":
        return "Taper cannot run StableHLO, so --numerics takes --to linalg or tosa"
    return None


def check(options: argparse.Namespace) -> int:
    if not options.numerics:
        return _check_support(options)
    try:
        return _check_numerics(options)
    except UnsupportedError as error:
        return _report(read_obstacles(error.whole_message), options.json)


def _check_support(options: argparse.Namespace) -> int:
    examples, shapes = read_examples(options), read_shapes(options)
    settings = read_export_options(options)

    def lower(to: str, keep: list[str]) -> taper.Module:
        return taper.lower(
            options.source,
            to=to,
            kwargs=examples,
            dynamic_shapes=shapes,
            keep=keep,
            options=settings,
        )

    with show_progress(f"checking {options.source}"):
        obstacles = find_obstacles(lower, options.to)
    return _report(obstacles, options.json)


def _report(obstacles: list[Obstacle], as_json: bool) -> int:
    if as_json:
        print_json({"unsupported": list(map(dataclasses.asdict, obstacles))})
    elif obstacles:
        table = Table("operator", "module", "source", "reason", box=None, pad_edge=False)
        for each in obstacles:
            table.add_row(*map(as_text, dataclasses.astuple(each)))
        print_table(table)
    else:
        print("everything is supported")
    return FOUND_FAULTS if obstacles else 0


def _read_steps(options: argparse.Namespace) -> Steps:
    path = Path(options.source)
    if find_onnx(path) is not None:
        from taper.checking.onnx_steps import OnnxSteps

        return OnnxSteps(path, read_onnx_inputs(options, make_up_rest), read_shapes(options))
    if path.suffix.lower() != ".pt2":
        raise Error(f"--numerics compares with PyTorch or ONNX, so '{path}' must be .pt2 or .onnx")
    read_shapes(options)
    specs = taper.compile(path).inputs
    from taper.checking.torch_steps import TorchSteps, list_examples
    from taper.importer import tracing

    program = tracing.export(path, (), None, None)
    given, examples = read_inputs(specs, options.inputs), list_examples(program)
    inputs = {}
    for index, spec in enumerate(specs):
        if index in given or examples is None:
            value = given[index] if index in given else make_up(spec)
            inputs[spec.name] = value if spec.is_scalar else to_tensor(value)
        else:
            inputs[spec.name] = examples[index]
    return TorchSteps(program, inputs)


def _check_numerics(options: argparse.Namespace) -> int:
    route = numerics.Route(
        options.to, choose_target(options), options.tolerance, read_export_options(options)
    )
    with show_progress(f"running {options.source}") as report:
        model = _read_steps(options)
        comparison = numerics.Comparison(model, route, report)
        error, limit = comparison.measure(model.whole), comparison.tolerance
        found = comparison.find_divergence(error) if error > limit else None

    outcome: dict[str, Any] = {"reference": model.framework, "error": error, "tolerance": limit}
    verdict = "differs from" if found else "agrees with"
    lines = [
        f"Taper {verdict} {model.framework}: the error is {error:.3g}, and {limit:g} is allowed"
    ]
    if found:
        outcome |= {"stage": found.stage, "first": found.step and dataclasses.asdict(found.step)}
        if found.step:
            folder = Path(options.output or f"{Path(options.source).stem}-reproducer")
            files = [folder / f"model{model.suffix}", folder / "inputs.npz"]
            for each in files:
                spare_sources(options, each)
            folder.mkdir(parents=True, exist_ok=True)
            numerics.write_reproducer(model, found.piece, *files)
            words = ["taper", "check", "--numerics", *map(str, files), f"--tolerance={limit:g}"]
            words += [f"--to={route.to}"] * (route.to != "core")
            for name, value in route.options.items():
                words.append(f"--tosa-{name.replace('_', '-')}" + f"={value}" * (value is not True))
            words += [f"--target={route.target}"] * (route.target != "cpu")
            outcome |= {"steps": found.count, "reproducer": words}
            operator, module, position = dataclasses.astuple(found.step)
            place = f" in {module}" * bool(module) + f" at {position}" * bool(position)
            company = f"with the {found.count - 1} before it" if found.count > 1 else "alone"
            lines.append(
                f"first at    {operator}{place}, which is off by {found.error:.3g} {company}"
            )
            lines.append(f"reproducer  {shlex.join(words)}")
        lines.insert(2, f"stage       {found.stage}")
    if options.json:
        print_json(outcome)
    else:
        print(*map(as_text, lines), sep="\n")
    return FOUND_FAULTS if found else 0
