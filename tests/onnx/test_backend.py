"""ONNX's back-end interface, on a sample of its own tests. `make conformance-onnx` runs all."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import taper
from conformance.onnx_nodes import checks, report
from conformance.onnx_nodes.cases import load_cases
from taper import onnx_backend

ROWS = report.read_rows((Path(__file__).parents[2] / "docs" / "onnx-operators.md").read_text())
X = np.float32([[1, -2], [3, 4]])


@pytest.mark.parametrize(
    "operator", [name for name, row in ROWS.items() if row["Counted"] and not row["Taper lacks"]]
)
def test_one_case_of_each_operator(operator):
    cases = load_cases().values()
    name = min(x.name for x in cases if not x.folder and x.operator == operator)
    assert checks.check(name, checks.TAPER) == checks.Outcome("pass")


def test_the_page_lists_the_definitions():
    assert {name for name, row in ROWS.items() if row["Defined"]} == report.list_defined()


def test_a_wrong_result_is_noticed(monkeypatch):
    monkeypatch.setattr(onnx_backend.PreparedModel, "run", lambda self, inputs: inputs)
    assert checks.check("test_relu", checks.TAPER).status == "wrong"


def test_run_node():
    (y,) = onnx_backend.run_node(helper.make_node("Mul", ["x", "x"], ["y"]), [X])
    assert y.tolist() == (X * X).tolist()
    with pytest.raises(taper.Error, match="outputs_info"):
        onnx_backend.run_node(helper.make_node("Neg", ["x"], ["y"]), X, "CPU", [("int8", [2, 2])])


def test_devices_and_compatibility():
    def make(operator):
        header = '<ir_version: 10, opset_import: ["": 21]>'
        return onnx.parser.parse_model(f"{header} g (float[2,2] x) => (y) {{ y = {operator}(x) }}")

    assert onnx_backend.is_compatible(make("Neg")) and not onnx_backend.is_compatible(make("No"))
    assert onnx_backend.run_model(make("Neg"), {"x": X})["y"].tolist() == (-X).tolist()
    # The tests have a stand-in for CUDA's driver, with one device.
    assert onnx_backend.supports_device("CUDA") and not onnx_backend.supports_device("CUDA:7")
    with pytest.raises(taper.UnsupportedError, match="device 'TPU'"):
        onnx_backend.prepare(make("Neg"), "TPU")
