"""Where the commands write, and what they leave alone."""

import numpy as np
import onnx
import pytest

from taper.cli import main


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (
        '<ir_version: 9, opset_import: ["" : 20]> g (float[900] x) => (float[900] y, float[900] z)'
    )
    model = onnx.parser.parse_model(text + "{ y = Add(x, w) z = Neg(x) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(900, "float32"), "w"))
    for node, output, name in zip(
        model.graph.node, model.graph.output, ["a/b", "a_b"], strict=True
    ):
        node.output[0] = output.name = name
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data")
    np.save("x.npy", np.ones(900, "float32"))
    (tmp_path / "folder").mkdir()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("lower m.onnx --to linalg -o m.onnx", "is the source"),
        ("lower m.onnx --to linalg -o m.data", "as weights"),
        ("compile m.onnx -o m.data", "as weights"),
        ("compile m.onnx x=x.npy -o x.npy", "as an input"),
        ("bench m.onnx --trace m.onnx", "is the source"),
        ("compile m.onnx --emit shared -o folder", "names a folder"),
        ("compile m.onnx -o absent/", "names a folder"),
        ("run m.onnx x.npy --verify", "is none"),
    ],
)
def test_is_refused_and_changes_nothing(tmp_path, capsys, command, message):
    def read_all():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = read_all()
    assert main(command.split()) == 1
    assert message in capsys.readouterr().err
    assert read_all() == before


def test_a_suffix_that_misleads_is_a_warning(capsys):
    assert main(["compile", "m.onnx", "-o", "libm.so"]) == 0
    assert "named like a shared library" in capsys.readouterr().err


def test_a_result_keeps_a_name_that_another_is_respelled_to():
    assert main(["run", "m.onnx", "x.npy", "-o", "."]) == 0
    assert (np.load("a_b.npy")[0], np.load("a_b_.npy")[0]) == (-1, 2)
