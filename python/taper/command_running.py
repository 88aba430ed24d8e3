"""`taper run` and `taper bench`."""

from __future__ import annotations

import argparse
import dataclasses
import math
import os
import re
import statistics
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.table import Table

import taper
from taper.api import find_onnx
from taper.command_inputs import read_inputs
from taper.command_output import as_text, print_json, print_table, show_progress
from taper.command_sources import (
    SOURCES,
    Fill,
    choose_target,
    make_up_rest,
    read_onnx_inputs,
    read_shapes,
    require_all,
    spare_sources,
)
from taper.errors import Error
from taper.files import replacing
from taper.profiling import Launch
from taper.program import Program

_SOURCE_SUFFIXES = (".pt2", ".mlir", ".mlirbc")


def run(options: argparse.Namespace) -> None:
    if options.output:
        for path in (Path(options.output), *Path(options.output).parents):
            if path.exists() and not path.is_dir():
                raise Error(f"-o names a folder for the results, but '{path}' is a file")
    program, inputs = _open_program(options, require_all)
    results = list(zip(program.outputs, program.call_flat(inputs, tensors=False), strict=True))
    results += [(spec, inputs[i]) for i, spec in enumerate(program.inputs) if spec.is_mutated]

    summaries = [{"name": spec.name} | _summarise(np.asarray(value)) for spec, value in results]

    if options.output:
        folder = Path(options.output)
        folder.mkdir(parents=True, exist_ok=True)
        stems = _name_files([spec.name for spec, _ in results])
        for (_, value), summary, stem in zip(results, summaries, stems, strict=True):
            with replacing(folder / f"{stem}.npy") as draft, draft.open("wb") as file:
                np.save(file, value)
            summary["file"] = f"{folder / stem}.npy"
    if options.json:
        return print_json({"results": summaries})
    _print_summaries(summaries)


def _summarise(array: NDArray[Any]) -> dict[str, Any]:
    summary: dict[str, Any] = {"dtype": str(array.dtype), "shape": list(array.shape)}
    if array.size == 0:
        return summary
    with np.errstate(all="ignore"):
        figures = {"min": array.min(), "mean": array.astype(np.float64).mean(), "max": array.max()}
    first = [item.item() for item in array.flat[:4]]
    return summary | {name: figure.item() for name, figure in figures.items()} | {"first": first}


def _print_summaries(summaries: Sequence[Mapping[str, Any]]) -> None:
    def show(number: float) -> str:
        return f"{number:.6g}" if isinstance(number, float) else str(number)

    table = Table("result", "type", "min", "mean", "max", "first values", box=None, pad_edge=False)
    for each in summaries:
        cells = [as_text(each["name"]), f"{each['dtype']}{each['shape']}"]
        if "first" in each:
            cells += (show(each[name]) for name in ("min", "mean", "max"))
            cells.append(
                " ".join(map(show, each["first"])) + " ..." * (math.prod(each["shape"]) > 4)
            )
        table.add_row(*cells)
    print_table(table)
    for each in summaries:
        if "file" in each:
            print(f"wrote {each['file']}")


def _name_files(names: Sequence[str]) -> list[str]:
    """A name that can be a file's keeps it, before another is respelled."""
    stems = [re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:200] for name in names]
    used: set[str] = set()
    for index in sorted(range(len(names)), key=lambda index: stems[index] != names[index]):
        while stems[index] in used:
            stems[index] += "_"
        used.add(stems[index])
    return stems


def bench(options: argparse.Namespace) -> None:
    if options.trace is not None:
        spare_sources(options, options.trace)
    program, inputs = _open_program(options, make_up_rest)

    def time_call() -> float:
        # Every call starts from the same values.
        fresh = [
            value.copy(order="K") if spec.is_mutated and isinstance(value, np.ndarray) else value
            for spec, value in zip(program.inputs, inputs, strict=True)
        ]
        start = time.perf_counter()
        program.call_flat(fresh, tensors=False)
        return 1e3 * (time.perf_counter() - start)

    first = time_call()
    times: list[float] = []
    deadline = time.perf_counter() + 2
    while len(times) < (options.runs or 5) or (not options.runs and time.perf_counter() < deadline):
        times.append(time_call())
    low, high = np.percentile(times, [10, 90])
    launches: list[Launch] = []
    if options.profile:
        calls = min(len(times), 20)
        with taper.profile() as profile:
            for _ in range(calls):
                time_call()
        launches = profile.summarise(calls)
    if options.trace is not None:
        with taper.profile() as profile:
            time_call()
        profile.save_trace(options.trace)

    median = statistics.median(times)
    if options.json:
        figures = {"median_ms": median, "p10_ms": low, "p90_ms": high, "first_ms": first}
        settings = {"runs": len(times), "threads": program.threads, "target": program.target}
        return print_json(figures | settings | {"kernels": list(map(dataclasses.asdict, launches))})
    print(f"median      {median:.4g} ms")
    print(f"10% to 90%  {low:.4g} to {high:.4g} ms")
    print(f"first call  {first:.4g} ms")
    print(f"runs        {len(times)}")
    is_cpu = program.target == "cpu"
    print(f"threads     {program.threads}" if is_cpu else f"target      {program.target}")
    if options.profile:
        _print_launches(launches)
    if options.trace is not None:
        print(f"wrote {options.trace}")


def _print_launches(launches: Sequence[Launch]) -> None:
    if not launches:
        print("no kernel was recorded; a Linalg or TOSA module, or an older file, names none")
        return
    table = Table(box=None, pad_edge=False)
    for title in ("ms", "%", "GFLOP/s", "MB", "GB/s"):
        table.add_column(title, justify="right", no_wrap=True)
    for title in ("kernel", "operator", "module", "source"):
        table.add_column(title, overflow="fold")
    total = sum(each.seconds for each in launches) or 1
    for each in launches:
        nanoseconds = max(each.seconds * 1e9, 1)
        table.add_row(
            f"{each.seconds * 1e3:.3f}",
            f"{each.seconds / total * 100:.1f}",
            f"{each.operations / nanoseconds:.1f}" if each.operations else "",
            f"{each.bytes / 1e6:.2f}",
            f"{each.bytes / nanoseconds:.1f}",
            *map(as_text, (each.kernel, each.operator, each.module)),
            as_text(os.path.basename(each.position)),
        )
    print()
    print_table(table)


def _open_program(options: argparse.Namespace, fill: Fill) -> tuple[Program, Sequence[Any]]:
    """Gives the program and its flat inputs."""
    with show_progress(f"opening {options.source}"):
        return _load_or_compile(options, fill)


def _load_or_compile(options: argparse.Namespace, fill: Fill) -> tuple[Program, Sequence[Any]]:
    source, threads, shapes = options.source, options.threads, read_shapes(options)
    is_source = find_onnx(source) is not None or Path(source).suffix.lower() in _SOURCE_SUFFIXES
    if options.verify and is_source:
        raise Error(f"--verify checks a file from `taper compile`, and '{source}' is none")
    if find_onnx(source) is not None:
        from taper.onnx.program import OnnxProgram

        values = read_onnx_inputs(options, fill)
        return OnnxProgram(
            Path(source), (), values, shapes, threads, choose_target(options)
        ).resolve(values)
    if is_source:
        program = taper.compile(source, target=choose_target(options), threads=threads)
    else:
        try:
            program = taper.load(
                source, threads=threads, verify=options.verify, target=options.target
            )
        except Error as error:
            if not str(error).endswith("not a Taper program"):
                raise
            raise Error(f"{error}; expected a file from `taper compile`, or {SOURCES}") from None
    return program, fill(program.inputs, read_inputs(program.inputs, options.inputs))
