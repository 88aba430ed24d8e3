"""The `taper` command."""

from __future__ import annotations

import argparse
import dataclasses
import io
import os
import re
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

from rich.table import Table

import taper
from taper import command_running, deploy, measured
from taper.checking.command import check, find_misuse
from taper.command_output import as_text, print_json, print_table, show_progress
from taper.command_sources import (
    SOURCES,
    choose_target,
    read_examples,
    read_export_options,
    read_shapes,
    spare_sources,
)
from taper.errors import Error
from taper.hardware import open_target
from taper.module import WEIGHT_MODES


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status. Wrong usage exits with 2."""
    for stream in (sys.stdout, sys.stderr):
        # A path that is printed need not be UTF-8.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    parser = _make_parser()
    options, rest = parser.parse_known_args(argv)
    # argparse leaves over any inputs that follow an option.
    if rest and ("inputs" not in options or any(item.startswith("--") for item in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        options.inputs += rest
    if options.action is check and (misuse := find_misuse(options)):
        parser.error(misuse)
    status = 0
    try:
        status = options.action(options) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        # As in `taper lower ... | head`. Python flushes once more on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Error, OSError) as error:
        print(f"taper: {error}", file=sys.stderr)
        if getattr(options, "json", False):
            print_json({"refused": str(error)})
        return 1
    except KeyboardInterrupt:
        return 130
    return status


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="taper",
        description="Compiles and runs PyTorch and ONNX models.",
        epilog="exit status: 0 success; 1 a model, file or input was refused; 2 wrong usage; "
        "3 `check` found a fault; 130 interrupted",
    )
    parser.add_argument("--version", action="version", version=f"taper {_get_version()}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, action: object, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(action=action)
        if name != "lower":
            command.add_argument("--json", action="store_true", help="print JSON, for programs")
        return command

    lower = add("lower", _lower, "convert a model to MLIR")
    lower.add_argument("source", help=SOURCES)
    lower.add_argument(
        "--to", required=True, metavar="DIALECT", help="torch, core, linalg, tosa or stablehlo"
    )
    lower.add_argument(
        "--keep", action="append", default=[], metavar="OP", help="an ATen op to leave whole"
    )
    lower.add_argument(
        "--weights",
        choices=WEIGHT_MODES,
        default="embed",
        help="default: embed; arguments also writes their values beside FILE, as NAME.safetensors",
    )
    lower.add_argument("-o", "--output", metavar="FILE", help="default: print the text")
    lower.add_argument(
        "--composites", action="store_true", help="keep patterns as stablehlo.composite"
    )
    _add_export_options(lower)

    build = add("compile", _compile, "compile a model to a program file or a C library")
    build.add_argument("source", help=SOURCES)
    build.add_argument(
        "-o", "--output", metavar="FILE", help="default: ./NAME.taper, libNAME.so or libNAME.a"
    )
    build.add_argument(
        "--emit",
        choices=deploy.KINDS,
        default="program",
        help="default: program; a library gets a header NAME.h beside it",
    )
    build.add_argument("--cpu", help="a processor by LLVM's name, as x86-64-v3; default: this one")
    build.add_argument("--triple", help="x86_64-linux-gnu or aarch64-linux-gnu")

    checks = add("check", check, "list what a model needs and Taper lacks, or compare its numbers")
    checks.add_argument("source", help=SOURCES)
    checks.add_argument(
        "--to",
        choices=["core", "linalg", "tosa", "stablehlo"],
        default="core",
        help="an export to check; default: core, which is all that compiling needs",
    )
    checks.add_argument(
        "--numerics",
        action="store_true",
        help="compare with PyTorch or ONNX Runtime, and find the first operator that differs",
    )
    checks.add_argument(
        "--tolerance",
        type=_parse_tolerance,
        metavar="X",
        help="of a result's largest magnitude; default: 1e-4 for float32",
    )
    checks.add_argument(
        "-o", "--output", metavar="FOLDER", help="for the reproducer; default: ./NAME-reproducer"
    )

    _add_export_options(checks)

    run = add("run", command_running.run, "run a program and summarise its results")
    bench = add(
        "bench", command_running.bench, "time a program; inputs that are not given are made up"
    )
    for command in (run, bench):
        command.add_argument("source", metavar="program", help=f"a program file, or {SOURCES}")
        command.add_argument(
            "inputs",
            nargs="*",
            default=[],
            metavar="[NAME=]INPUT",
            help="a .npy or .pb file, or for a scalar a number, true or false; or a .npz or "
            ".safetensors file of inputs by name",
        )
        command.add_argument(
            "--verify", action="store_true", help="check a program file's weights for damage"
        )
        command.add_argument("--threads", type=int, metavar="N", help="default: all it may use")
    for command in (lower, build, checks):
        command.add_argument(
            "inputs",
            nargs="*",
            default=[],
            metavar="[NAME=]INPUT",
            help="files as for `run`: examples for an ONNX model whose structure depends on them"
            + ", or what --numerics runs on" * (command is checks),
        )
    for command in (lower, build, checks, run, bench):
        command.add_argument(
            "--shape",
            action="append",
            default=[],
            type=_parse_shape,
            metavar="NAME=SIZES",
            help="pin an ONNX model's dim, as batch=1, or input, as image=?,3,224,224",
        )
    for command in (build, checks, run, bench):
        command.add_argument(
            "--target", help="cpu, opencl, cuda, or a name from `taper targets`; default: cpu"
        )
    run.add_argument("-o", "--output", metavar="FOLDER", help="write each result as NAME.npy")
    bench.add_argument("--runs", type=_parse_count, metavar="N", help="default: two seconds' worth")

    bench.add_argument("--profile", action="store_true", help="also list each kernel's time")
    bench.add_argument("--trace", metavar="FILE", help="write one call as a Chrome trace")

    ops = add("ops", _list_operators, "list the operators that Taper defines")
    ops.add_argument("text", nargs="?", default="", help="list only names that contain this")
    ops.add_argument(
        "--measured", action="store_true", help="list PyTorch's functions, and where each passes"
    )
    add("targets", _list_targets, "list the processors and GPUs that programs can run on")
    return parser


def _add_export_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--data-dependent-sizes",
        action="store_true",
        help="in StableHLO, take sizes that depend on data, which XLA cannot compile",
    )
    tosa = command.add_argument_group("TOSA's target")
    tosa.add_argument("--tosa-version", metavar="VERSION", help="default: 1.0")
    tosa.add_argument("--tosa-profiles", metavar="A,B", help="default: pro_int,pro_fp")
    tosa.add_argument("--tosa-extensions", metavar="A,B", help="default: none")
    tosa.add_argument("--tosa-level", metavar="LEVEL", help="8k, the default, or none")
    tosa.add_argument(
        "--tosa-narrow-f64", action="store_true", default=None, help="compute f64 in f32"
    )


def _get_version() -> str:
    try:
        return metadata.version("torch-taper")
    except metadata.PackageNotFoundError:
        return "(not installed)"


def _parse_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, but got '{text}'")
    return int(text)


def _parse_tolerance(text: str) -> float:
    if not re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", text):
        raise argparse.ArgumentTypeError(f"expected a number from 0 up, but got '{text}'")
    return float(text)


def _parse_shape(text: str) -> tuple[str, object]:
    name, _, sizes = text.rpartition("=")
    if not name or not re.fullmatch(r"(([0-9]+|\?)(,([0-9]+|\?))*,?)?", sizes):
        raise argparse.ArgumentTypeError(f"expected NAME=SIZE or NAME=SIZE,..., but got '{text}'")
    if sizes.isdecimal():
        return name, int(sizes)
    return name, tuple(None if size == "?" else int(size) for size in sizes.split(",") if size)


def _strip_module(name: str) -> str:
    return re.sub(r"^(torch\.)?(ops\.|Tensor\.)?", "", name)


def _list_measured(text: str, as_json: bool) -> None:
    # The table spells a function as `nn.functional.relu` or `fft.rfft`.
    part = re.sub(r"^F\.", "nn.functional.", _strip_module(text)).lower()
    (_, *titles), *rows = measured.read_rows(measured.read_page())
    found = [row for row in rows if part in row[0].lower()]
    if not found:
        raise Error(f"no measured function's name contains '{text}'")
    if as_json:
        return print_json({name: dict(zip(titles, row, strict=True)) for name, *row in found})
    for name, *cells in found:
        outcomes = (f"{title} {cell}" for title, cell in zip(titles, cells, strict=True) if cell)
        print(f"{name}: {', '.join(outcomes)}")


def _list_operators(options: argparse.Namespace) -> None:
    if options.measured:
        return _list_measured(options.text, options.json)
    from taper import _compiler

    part = re.sub(r"^(F|(nn\.)?functional)\.", "", _strip_module(options.text)).lower()
    part = re.sub(r"^(fft|linalg|special)\.", r"\1_", part)
    onnx = [x if "." in x else f"onnx.{x}" for x in _compiler.defined_onnx_operators()]
    names = [
        name for name in [*_compiler.defined_operators(), *sorted(onnx)] if part in name.lower()
    ]
    if not names:
        raise Error(f"no operator's name contains '{options.text}'")
    if options.json:
        return print_json(names)
    print(*names, sep="\n")


def _list_targets(options: argparse.Namespace) -> None:
    if options.json:
        return print_json(list(map(dataclasses.asdict, taper.targets())))
    table = Table("target", "model", "memory", "lacks", box=None, pad_edge=False)
    for each in taper.targets():
        lacks = ["float16"] * (not each.has_float16) + ["float64"] * (not each.has_float64)
        table.add_row(
            each.name, each.model, f"{each.memory_bytes / 2**30:.1f} GiB", " ".join(lacks)
        )
    print_table(table)
    for kind in ("opencl", "cuda"):
        try:
            open_target(kind)
        except Error as error:
            print(f"{kind}: {str(error).partition(': ')[2]}")


@contextmanager
def _plain_warnings() -> Iterator[None]:
    """Python's own form would quote a line of this file."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda text, *_: print(f"taper: warning: {text}", file=sys.stderr)
        yield


def _lower(options: argparse.Namespace) -> None:
    if options.weights == "arguments" and not options.output:
        raise Error("--weights arguments writes a file beside the module, so it needs -o FILE")
    # A module may be lowered in its own place.
    if options.output and Path(options.source).suffix.lower() not in (".mlir", ".mlirbc"):
        spare_sources(options, options.output)
    with _plain_warnings(), show_progress(f"lowering {options.source}"):
        module = taper.lower(
            options.source,
            to=options.to,
            kwargs=read_examples(options),
            dynamic_shapes=read_shapes(options),
            keep=options.keep,
            options=read_export_options(options),
            composites=options.composites,
        )
    if options.output:
        module.save(options.output, weights=options.weights)
    else:
        print(module.text(weights=options.weights == "embed"))


def _compile(options: argparse.Namespace) -> None:
    usual = deploy.KINDS[options.emit].format(Path(options.source).stem)
    output = Path(options.output or usual)
    spare_sources(options, output)
    start = time.perf_counter()
    with _plain_warnings(), show_progress(f"compiling {options.source}"):
        built = taper.build(
            options.source,
            kwargs=read_examples(options),
            output=options.output or usual,
            emit=options.emit,
            target=choose_target(options),
            cpu=options.cpu,
            triple=options.triple,
            dynamic_shapes=read_shapes(options),
        )
    seconds, size = time.perf_counter() - start, output.stat().st_size
    if options.json:
        files = {"file": str(output), "header": built.header and str(built.header)}
        signature = {
            "inputs": list(map(dataclasses.asdict, built.inputs)),
            "outputs": list(map(dataclasses.asdict, built.outputs)),
        }
        return print_json({**files, "bytes": size, "seconds": seconds, **signature})
    header = f" and {built.header}" if built.header else ""
    print(f"wrote {output} ({size:,} bytes){header} in {seconds:.1f} s")
    for role, specs in (("input ", built.inputs), ("output", built.outputs)):
        for spec in specs:
            print(f"  {role} {as_text(spec)}")
