"""How the `taper` command's options describe a source."""

from __future__ import annotations

import argparse
import mmap
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from taper.api import find_onnx
from taper.command_inputs import make_up, read_inputs
from taper.errors import Error
from taper.hardware import prepare_to_compile
from taper.program import TensorSpec

SOURCES = "a .pt2 file from torch.export.save, or a .onnx, .onnxtxt, .mlir or .mlirbc file"

#: Makes a value for each input from those that are given, by index.
Fill = Callable[[Sequence[TensorSpec], Mapping[int, Any]], list[Any]]


def choose_target(options: argparse.Namespace) -> str:
    return prepare_to_compile("cpu" if options.target is None else options.target)


def read_shapes(options: argparse.Namespace) -> dict[str, object] | None:
    if not options.shape:
        return None
    if find_onnx(options.source) is None:
        raise Error(f"--shape pins the dims of an ONNX model, and '{options.source}' is none")
    names = [name for name, _ in options.shape]
    if twice := [name for name in names if names.count(name) > 1]:
        raise Error(f"--shape gives '{twice[0]}' twice")
    return dict(options.shape)


def read_onnx_inputs(options: argparse.Namespace, fill: Fill) -> dict[str, Any]:
    """By name, with any initializers that they replace."""
    from taper.onnx.files import read_model
    from taper.onnx.interface import Interface

    interface = Interface(read_model(Path(options.source)).proto.graph, read_shapes(options))
    specs = [each.to_spec() for each in interface.inputs]
    weights = [each.to_spec() for each in interface.weights.values()]
    given = read_inputs(specs, options.inputs, weights)
    values = {spec.name: given[i] for i, spec in enumerate(weights, len(specs)) if i in given}
    return values | dict(zip((spec.name for spec in specs), fill(specs, given), strict=True))


def read_examples(options: argparse.Namespace) -> dict[str, Any] | None:
    if not options.inputs:
        return None
    if find_onnx(options.source) is None:
        raise Error(f"only an ONNX model takes example inputs, and '{options.source}' is none")
    return read_onnx_inputs(options, require_all)


def require_all(specs: Sequence[TensorSpec], given: Mapping[int, Any]) -> list[Any]:
    needed = (spec for i, spec in enumerate(specs) if i not in given and not spec.is_optional)
    if missing := ", ".join(map(str, needed)):
        raise Error(f"missing input for {missing}")
    return [given.get(i) for i in range(len(specs))]


def make_up_rest(specs: Sequence[TensorSpec], given: Mapping[int, Any]) -> list[Any]:
    return [given[i] if i in given else make_up(spec) for i, spec in enumerate(specs)]


def read_export_options(options: argparse.Namespace) -> dict[str, object]:
    """As `taper.lower` takes them."""
    tosa = {
        name.removeprefix("tosa_"): value
        for name, value in vars(options).items()
        if name.startswith("tosa_") and value is not None
    }
    if tosa and options.to != "tosa":
        raise Error(f"--tosa-{next(iter(tosa)).replace('_', '-')} needs --to tosa")
    for flag in ("composites", "data_dependent_sizes"):
        if getattr(options, flag, False) and options.to != "stablehlo":
            raise Error(f"--{flag.replace('_', '-')} needs --to stablehlo")
    return {"data_dependent_sizes": True} if options.data_dependent_sizes else tosa


def spare_sources(options: argparse.Namespace, output: str | Path) -> None:
    """Refuses an output that would replace the model, its external data or an input."""
    if not os.path.isfile(output):
        return
    if os.path.exists(options.source) and os.path.samefile(output, options.source):
        raise Error(f"'{output}' is the source; choose another output")
    inputs = (each for item in options.inputs for each in (item, item.partition("=")[2]))
    for path in (*inputs, *_list_external_data(options.source, os.path.basename(output))):
        if os.path.exists(path) and os.path.samefile(output, path):
            raise Error(f"'{output}' is read as an input or as weights; choose another output")


def _list_external_data(source: str, name: str) -> list[str]:
    """Those of an ONNX model's initializers, unless it never mentions `name`."""
    if not source.lower().endswith(".onnx") or find_onnx(source) is None:
        return []
    import onnx
    from google.protobuf.message import DecodeError

    from taper.onnx.order import walk_graphs

    try:
        with open(source, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            if data.find(os.fsencode(name)) < 0:
                return []
        model = onnx.load(source, load_external_data=False)
    except (OSError, ValueError, DecodeError):
        # Reading the model says what is wrong.
        return []
    tensors = (each for graph in walk_graphs(model.graph) for each in graph.initializer)
    places = (x.value for each in tensors for x in each.external_data if x.key == "location")
    return [os.path.join(os.path.dirname(source), each) for each in places]
