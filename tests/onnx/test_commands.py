"""ONNX models at the command line, and in torch-mlir's text."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import taper
from taper import cli
from taper.extras import onnx_importer
from taper.tools import import_onnx
from tests.onnx.harness import assert_same, weights

X, W = weights(2, 3), weights(3, 4)
Y = np.exp(X @ W) / np.exp(X @ W).sum(1, keepdims=True)


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        net (float[N,3] x) => (float[N,4] y) { p = MatMul(x, w) y = Softmax<axis = 1>(p) }""")
    model.graph.initializer.append(numpy_helper.from_array(W, "w"))
    onnx.save(model, "net.onnx")
    np.save("x.npy", X)
    return model


def test_run_and_compile(tmp_path):
    (tmp_path / "x.pb").write_bytes(numpy_helper.from_array(X).SerializeToString())
    assert cli.main(["compile", "net.onnx"]) == 0
    for i, words in enumerate([["net.onnx", "x=x.pb"], ["net.taper", "x.npy"]]):
        assert cli.main(["run", *words, "-o", f"out{i}"]) == 0
        assert_same([np.load(f"out{i}/y.npy")], [Y])


def test_pinned_shapes(capsys):
    assert cli.main(["lower", "net.onnx", "--to", "tosa", "--shape", "N=2"]) == 0
    assert "tensor<2x4xf32>" in capsys.readouterr().out
    assert cli.main(["bench", "net.onnx"]) == 1
    assert "give an input for x" in capsys.readouterr().err
    assert cli.main(["bench", "net.onnx", "--shape", "x=5,3", "--runs", "1"]) == 0


def test_without_pytorch():
    script = """
import sys
sys.modules["torch"] = None
import numpy as np, taper
for stage in ("torch", "linalg", "tosa", "stablehlo"):
    taper.lower("net.onnx", to=stage, dynamic_shapes={"N": 2})
np.save("y.npy", taper.onnx_backend.prepare("net.onnx").run([np.load("x.npy")])[0])
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert_same([np.load("y.npy")], [Y])


def import_text(capsys, *flags):
    assert import_onnx.main(import_onnx.parse_arguments(["net.onnx", *flags])) == 0
    return capsys.readouterr().out


def test_the_text_form(capsys, model):
    text = import_text(capsys)
    assert "func.func @net(%arg0: !torch.vtensor<[?,3],f32>) -> !torch.vtensor<[?,4],f32>" in text
    assert "torch.onnx_meta.opset_version = 17 : si64" in text
    assert 'torch.operator "onnx.Softmax"(%1) {torch.onnx.axis = 1 : si64}' in text
    assert "opset_version = 20 : si64" in import_text(capsys, "--opset-version", "20")
    assert "onnx.Softmax" not in import_text(capsys, "--disable-function-expansion-allowlist")

    info = onnx_importer.ModelInfo(model)
    root = info.create_module().operation
    onnx_importer.NodeImporter.define_function(info.main_graph, root).import_all()
    assert root.get_asm().strip() == text.strip()


@pytest.mark.parametrize(
    "flag", ["--convert-torch-onnx-to-torch", "--torch-onnx-to-torch-backend-pipeline"]
)
def test_conversion(flag, capsys, tmp_path):
    import_text(capsys, "-o", "net.mlir")
    subprocess.run(
        [Path(sys.executable).with_name("taper-opt"), flag, "net.mlir", "-o", "torch.mlir"],
        check=True,
    )
    text = (tmp_path / "torch.mlir").read_text()
    assert "torch.operator" not in text and "torch.aten." in text
    for name in ("net.mlir", "torch.mlir"):
        assert_same([taper.compile(name)(X)], [Y])


def test_keep():
    text = str(taper.lower("net.onnx", to="linalg", keep=["aten.softmax"]))
    assert "call @aten.softmax" in text
