"""Prints an ONNX model in the torch dialect, as torch-mlir-import-onnx does."""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from taper.errors import Error
from taper.module import Module

if TYPE_CHECKING:
    from onnx import ModelProto

_NAME = "taper-import-onnx"
#: The text is written in pieces of this length, since a longer write may be cut short.
_PIECE = 1 << 24


def parse_arguments(argv: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=_NAME, description=__doc__)
    add, switch = parser.add_argument, argparse.BooleanOptionalAction
    add("input_file", type=Path, help="the model")
    add("-o", dest="output_file", help="where to write; a name in .mlirbc gets bytecode")
    add("--opset-version", type=int, help="convert the model to this opset first")
    add("--data-prop", action=switch, default=True, help="let shape inference follow values")
    add("--clear-domain", action=switch, default=False, help="take nodes to be standard operators")
    add("--data-dir", type=Path, help="where external data lies, if not beside the model")
    add(
        "--disable-function-expansion-allowlist",
        action="store_true",
        help="replace every operator that has a function body with it",
    )
    add("--no-verify", action="store_true", help="no effect: the module is always verified")
    add("--temp-dir", type=Path, help="no effect: there are no temporary files")
    add("--keep-temps", action="store_true", help="no effect")
    return parser.parse_args(argv)


def _import(options: argparse.Namespace) -> Module:
    if importlib.util.find_spec("onnx") is None:
        raise Error("reading an ONNX model needs onnx: pip install 'torch-taper[onnx]'")
    from taper.extras.onnx_importer import Config
    from taper.onnx.files import read_model
    from taper.onnx.graph import TextOptions, import_typed
    from taper.onnx.messages import naming

    model = read_model(options.input_file, options.data_dir)
    if options.clear_domain:
        calls = {(each.domain, each.name) for each in model.proto.functions}
        for node in model.proto.graph.node:
            if (node.domain, node.op_type) not in calls:
                node.ClearField("domain")
    if options.opset_version:
        with naming(model.path):
            model.proto = _convert(model.proto, options.opset_version)
    config = Config()
    if options.disable_function_expansion_allowlist:
        config.function_expansion_allowlists_by_domain = None
    return Module(import_typed(model, TextOptions(options.data_prop, config.expands)))


def _convert(proto: ModelProto, version: int) -> ModelProto:
    from onnx import checker, inliner, shape_inference, version_converter

    from taper.onnx.order import walk_nodes

    failures = (
        version_converter.ConvertError,
        shape_inference.InferenceError,
        checker.ValidationError,
    )
    try:
        # The converter does not look into functions.
        inlined = inliner.inline_local_functions(proto, convert_version=True)
        converted = version_converter.convert_version(inlined, version)
    except (*failures, RuntimeError, ValueError, TypeError) as error:
        raise Error(f"cannot convert the model to opset {version}: {error}") from None
    for node in walk_nodes(converted.graph):
        node.name = node.name or f"a node for opset {version}"
    return converted


def main(options: argparse.Namespace | None = None) -> int:
    options = options or parse_arguments()
    try:
        module = _import(options)
        if options.output_file not in (None, "-"):
            module.save(options.output_file)
            return 0
        text = str(module)
        for start in range(0, len(text), _PIECE):
            sys.stdout.write(text[start : start + _PIECE])
        sys.stdout.flush()
    except Error as error:
        print(f"{_NAME}: error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:
        # The reader has seen enough. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


if __name__ == "__main__":
    sys.exit(main())
