"""Measures the memory that loading an ONNX model takes, against the size of its weights."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

import taper
from benchmarks.memory import read_status, reset_peak
from taper.onnx.files import read_model

MODELS = ("resnet50", "mobilenet_v2", "vit", "minilm", "bert", "gpt2")
_WIDTH, _LAYERS = 8192, 10


def measure(path: Path) -> dict[str, int]:
    """The resident bytes that compiling adds, to a process that has compiled before."""
    small = '<ir_version: 10, opset_import: ["": 21]> g (float[8,8] x) => (y) { y = MatMul(x, x) }'
    taper.compile(onnx.parser.parse_model(small))
    reset_peak()
    before = read_status("VmRSS")
    program = taper.compile(path)
    figures = {"peak": read_status("VmHWM") - before, "kept": read_status("VmRSS") - before}
    del program
    return {"weights": sum(each.nbytes for each in read_model(path).arrays.values())} | figures


def write_layers(path: Path) -> Path:
    """A chain of products with 2.5 GiB of external data, which no `ModelProto` can hold."""
    rng = np.random.default_rng(0)
    weights = []
    with path.with_suffix(".data").open("wb") as file:
        for i in range(_LAYERS):
            weight = TensorProto(name=f"w{i}", data_type=TensorProto.FLOAT, dims=[_WIDTH] * 2)
            weight.data_location = TensorProto.EXTERNAL
            weight.external_data.add(key="location", value=Path(file.name).name)
            weight.external_data.add(key="offset", value=str(file.tell()))
            weights.append(weight)
            (rng.standard_normal(weight.dims, np.float32) / np.float32(_WIDTH**0.5)).tofile(file)
    nodes = [helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(_LAYERS)]
    first, last = (
        helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, ["batch", _WIDTH])
        for i in (0, _LAYERS)
    )
    graph = helper.make_graph(nodes, "layers", [first], [last], weights)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    path.write_bytes(model.SerializeToString())
    return path


def _write(name: str, path: Path) -> Path:
    if name == "layers":
        return write_layers(path)
    # The process that is measured has no use for PyTorch.
    from benchmarks import models, onnx_export

    return onnx_export.export(models.load(name), path, dynamo=False, dynamic=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=[*MODELS, "layers"])
    parser.add_argument("--file", type=Path, help="measure this file, and print JSON")
    options = parser.parse_args()
    if options.file:
        print(json.dumps(measure(options.file)))
        return

    print("| model | weights, MB | peak, MB | afterwards, MB | peak / weights |")
    print("| --- | --: | --: | --: | --: |")
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            path = _write(name, Path(folder, "model.onnx"))
            command = [sys.executable, "-m", "benchmarks.onnx_memory", "--file", str(path)]
            environment = os.environ | {"TAPER_CACHE_DIR": folder}
            figures = json.loads(subprocess.check_output(command, env=environment))
        cells = [f"{each / 1e6:.0f}" for each in figures.values()]
        ratio = figures["peak"] / figures["weights"]
        print(f"| {name} | {' | '.join(cells)} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
