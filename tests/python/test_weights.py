"""Weights that are embedded, elided or made arguments."""

import gc
import re
import subprocess

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import taper
from taper.cli import main
from tests import stablehlo_runner


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 3)
        self.register_buffer("mask", torch.tensor([True, False, True]))
        self.register_buffer("order", torch.tensor([2, 0, 1]))
        self.register_buffer("gain", torch.tensor([0.5, 2, 4], dtype=torch.bfloat16))
        self.register_buffer("single", torch.tensor(3.0))

    def forward(self, x):
        y = self.linear(self.linear(x))[:, self.order]
        return torch.where(self.mask, y * self.gain, self.single)


MODEL, X = Model().requires_grad_(False), torch.arange(6.0).reshape(2, 3)


@pytest.fixture(scope="module")
def exported():
    return torch.export.export(MODEL, (X,))


def run_with_file(path):
    weights = load_file(path.with_suffix(".safetensors"))
    text = str(taper.ir.Module.parse(path.read_bytes()))
    assert "dense_resource" not in text
    names = re.findall(r'taper\.weight = "(.*?)"', text)
    assert sorted(names) == sorted(weights)
    return taper.compile(path)(X, *(weights[name] for name in names))


@pytest.mark.parametrize(
    ("to", "suffix"), [("torch", "mlir"), ("core", "mlirbc"), ("linalg", "mlir")]
)
def test_arguments(exported, tmp_path, to, suffix):
    path = tmp_path / f"model.{suffix}"
    taper.lower(exported, to=to).save(path, weights="arguments")
    expected = {name: value for name, value in MODEL.state_dict().items() if name != "single"}
    torch.testing.assert_close(load_file(tmp_path / "model.safetensors"), expected, atol=0, rtol=0)
    torch.testing.assert_close(run_with_file(path), MODEL(X))


def test_arguments_of_stablehlo(exported):
    module, weights = taper.lower(exported, to="stablehlo").split_weights()
    state = MODEL.state_dict()
    assert weights.keys() == state.keys() - {"single"}
    actual = stablehlo_runner.run(module, X, *(state[name] for name in weights))
    torch.testing.assert_close(actual, [MODEL(X)])


def test_split_weights_outlive_their_module(exported):
    module, weights = taper.lower(exported, to="core").split_weights()
    program = taper.compile(module)
    del module
    gc.collect()
    assert not weights["linear.weight"].flags.writeable
    torch.testing.assert_close(torch.tensor(program(X.numpy(), *weights.values())), MODEL(X))


def test_arguments_of_tosa(tmp_path):
    model = nn.Sequential(nn.Conv1d(2, 4, 2), nn.Linear(2, 3)).requires_grad_(False)
    taper.lower(model, (X,), to="tosa").save(tmp_path / "model.mlir", weights="arguments")
    assert len(load_file(tmp_path / "model.safetensors")) == 4
    torch.testing.assert_close(run_with_file(tmp_path / "model.mlir"), model(X))


def test_module_without_weights(tmp_path):
    taper.lower(torch.relu, (X,), to="core").save(tmp_path / "relu.mlir", weights="arguments")
    torch.testing.assert_close(run_with_file(tmp_path / "relu.mlir"), X)


@pytest.mark.parametrize("name", ["model.mlir", "model.mlirbc"])
def test_elided_weights_load_but_do_not_run(exported, tmp_path, name):
    path = tmp_path / name
    taper.lower(exported, to="core").save(path, weights="elide")
    module = taper.lower(path, to="linalg")
    assert "dense_resource<linear.weight>" in str(module)
    for use in (lambda: taper.compile(module), module.split_weights):
        with pytest.raises(taper.Error, match="has no values"):
            use()


def test_wrong_requests(exported, tmp_path):
    module = taper.lower(exported, to="core")
    with pytest.raises(taper.Error, match="unknown weights='none'"):
        module.save(tmp_path / "model.mlir", weights="none")
    with pytest.raises(taper.Error, match="another suffix"):
        module.save(tmp_path / "model.safetensors", weights="arguments")
    (tmp_path / "model.safetensors").mkdir()
    with pytest.raises(taper.Error, match=r"cannot write .*model\.safetensors"):
        module.save(tmp_path / "model.mlir", weights="arguments")


def test_command(exported, tmp_path, capsys):
    torch.export.save(exported, tmp_path / "model.pt2")
    command = ["lower", str(tmp_path / "model.pt2"), "--to", "linalg", "--weights"]
    for mode in ("embed", "elide"):
        assert main([*command, mode]) == 0
        assert ('linear.weight: "0x' in capsys.readouterr().out) == (mode == "embed")
    assert main([*command, "arguments"]) == 1
    assert "needs -o FILE" in capsys.readouterr().err
    assert main([*command, "arguments", "-o", str(tmp_path / "out.mlir")]) == 0
    torch.testing.assert_close(run_with_file(tmp_path / "out.mlir"), MODEL(X))


def test_the_text_of_weights_is_what_mlir_prints(tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(200, 90), torch.nn.Linear(90, 2))
    module = taper.lower(model, (torch.ones(1, 200),), to="linalg")
    module.save(tmp_path / "model.mlirbc")
    module.save(tmp_path / "model.mlir")
    stock = subprocess.check_output(["mlir-opt-22", tmp_path / "model.mlirbc"], text=True)
    assert str(module) == (tmp_path / "model.mlir").read_text() == stock[:-1]


def test_stablehlo_that_was_read_back_still_has_weights(tmp_path):
    model = torch.nn.Linear(3, 2)
    taper.lower(model, (torch.ones(1, 3),), to="stablehlo").save(tmp_path / "model.mlir")
    module = taper.lower(tmp_path / "model.mlir", to="stablehlo")
    values = [each.tolist() for each in module.split_weights()[1].values()]
    assert sorted(values, key=str) == sorted([model.weight.tolist(), model.bias.tolist()], key=str)
    assert str(module) == (tmp_path / "model.mlir").read_text()
    assert module.text(weights=False).count("dense_resource") == 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_weights_that_start_at_an_odd_byte(dtype):
    """As those of a mapped checkpoint may."""
    values = (torch.arange(40 * 33) % 7).to(dtype).view(40, 33)
    memory = bytearray(b"\0" + values.view(torch.uint8).numpy().tobytes())
    weight = torch.frombuffer(memory, dtype=dtype, offset=1).view(40, 33)
    assert weight.data_ptr() % 2

    def function(x, w=weight):
        return x @ w, x[:, :33] @ w.T, w.sum(0) + w[3, 4]

    x = torch.eye(5, 40, dtype=dtype)
    for source, inputs in [
        (lambda x: function(x), (x,)),
        (taper.lower(lambda x: function(x), (x,), to="linalg"), ()),
    ]:
        assert all(map(torch.equal, taper.compile(source, inputs)(x), function(x, values)))
