"""`taper check`, with faults planted in each stage."""

import json
import re

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import taper
from taper import _compiler
from taper.cli import main
from tests.core.paths import parse


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def check(*words, status=0):
        capsys.readouterr()
        assert main(["check", "--json", *words]) == status
        return json.loads(capsys.readouterr().out)

    return check


class Eigenvalues(nn.Module):
    def forward(self, x):
        return torch.linalg.eigvals(x).real.diag()


class Lacking(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(Eigenvalues() for _ in range(5)))

    def forward(self, x):
        return self.layers(x), x.nonzero()


def test_every_place_is_listed(check, capsys):
    torch.export.save(torch.export.export(Lacking(), (torch.eye(3),)), "model.pt2")
    found = check("model.pt2", status=3)["unsupported"]
    assert [each["module"] for each in found] == [f"layers.{i}" for i in range(5)]
    assert all("eig" in each["operator"] for each in found)
    assert all(re.search(r"test_check.py:\d+", each["position"]) for each in found)
    with pytest.raises(taper.UnsupportedError, match=r"layers.2; and 2 more"):
        taper.compile("model.pt2")

    # What the export lacks is not hidden behind those.
    for_tosa = check("model.pt2", "--to", "tosa", status=3)["unsupported"]
    assert for_tosa[:5] == found
    assert any("nonzero" in each["operator"] and each["position"] for each in for_tosa[5:])
    assert check("model.pt2", "--numerics", status=3)["unsupported"] == found
    assert main(["check", "model.pt2"]) == 3
    assert "layers.4" in capsys.readouterr().out


def test_an_onnx_model_is_checked_too(check):
    nodes = "".join(f"y{i + 1} = acme.Twist(y{i}) " for i in range(4))
    header = '<ir_version: 9, opset_import: ["" : 20, "acme" : 1]>'
    onnx.save(
        onnx.parser.parse_model(f"{header} g (float[2] y0) => (float[2] y4) {{ {nodes} }}"),
        "a.onnx",
    )
    assert [x["operator"] for x in check("a.onnx", status=3)["unsupported"]] == ["acme.Twist"] * 4
    assert "no such file" in check("absent.pt2", status=1)["refused"]


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(6, 8), nn.Linear(8, 4)
        self.inner = nn.Sequential(nn.LayerNorm(8), nn.Tanh(), nn.Dropout())

    def forward(self, x, scale=2):
        y = self.inner(self.first(x).relu_())
        return self.last(y.sort().values.sin() * scale), y.argmax(1)


@pytest.fixture
def model(check, request):
    torch.manual_seed(0)
    network, x = Network().eval(), torch.randn(3, 6)
    if request.param == "onnx":
        torch.onnx.export(network, (x,), "model.onnx", verbose=False)
    else:
        torch.export.save(torch.export.export(network, (x, 2)), "model.pt2")
    return f"model.{request.param}"


def plant(monkeypatch, methods, is_afflicted=lambda text: True):
    """Those methods of a native module see `sin` for `tanh`."""
    lower = _compiler.Module.lower

    def spoil(native):
        text = lower(native, _compiler.Stage.core, []).text(True, False)
        return parse(text.replace("core.tanh", "core.sin") if is_afflicted(text) else text)._native

    def replace(name):
        real = getattr(_compiler.Module, name)

        def method(native, *args, **kwargs):
            is_spared = native.stage.name == "tosa" or (name == "lower" and args[0].name != "tosa")
            return real(native if is_spared else spoil(native), *args, **kwargs)

        monkeypatch.setattr(_compiler.Module, name, method)

    for name in methods:
        replace(name)


@pytest.mark.parametrize("model", ["pt2", "onnx"], indirect=True)
@pytest.mark.parametrize(
    ("methods", "options", "stage"),
    [
        (["compile"], [], "code generation for cpu"),
        (["compile", "interpret"], [], "the operators' definitions"),
        (["lower"], ["--to", "tosa"], "the tosa export"),
    ],
)
def test_a_planted_fault_is_found(check, model, monkeypatch, methods, options, stage):
    assert check(model, "--numerics", *options)["error"] < 1e-5
    with monkeypatch.context() as patch:
        plant(patch, methods)
        found = check(model, "--numerics", *options, status=3)
        assert found["first"]["operator"].lower().endswith(".tanh")
        assert (found["stage"], found["steps"]) == (stage, 1)
        assert model.endswith("onnx") or found["first"]["module"] == "inner.1"
        assert check(*found["reproducer"][2:], "-o", "again", status=3)["stage"] == stage
    check(*found["reproducer"][2:])


@pytest.mark.parametrize("model", ["pt2"], indirect=True)
def test_a_fault_that_needs_its_neighbours(check, model, monkeypatch):
    plant(monkeypatch, ["compile"], lambda text: "core.matmul" in text)
    found = check(model, "--numerics", status=3)
    assert (found["first"]["operator"], found["steps"]) == ("aten.tanh", 4)
    check(model, "--numerics", "--tolerance", "1e9", status=0 if found["error"] != "inf" else 3)


def test_random_numbers_are_taken_from_the_reference(check):
    class Noisy(nn.Module):
        def forward(self, x):
            return (x + torch.randn_like(x)).exp()

    torch.export.save(torch.export.export(Noisy(), (torch.ones(5),)), "model.pt2")
    np.savez("inputs.npz", x=np.arange(5, dtype="float32"))
    assert check("model.pt2", "inputs.npz", "--numerics")["error"] < 1e-6
    with pytest.raises(SystemExit, match="2"):
        check("model.pt2", "--tolerance", "1")


class Writing(nn.Module):
    def __init__(self, where):
        super().__init__()
        self.where = where
        self.register_buffer("kept", torch.zeros(4, 4))

    def forward(self, x, cache):
        if self.where == "masked":
            return x.tanh().masked_fill(torch.ones(4, 4, dtype=torch.bool).triu(), -1e9), 3
        (cache if self.where == "input" else self.kept).copy_(x.tanh())
        return x + 1, 3


@pytest.mark.parametrize("where", ["input", "buffer", "masked"])
def test_a_fault_hides_nowhere(check, monkeypatch, tmp_path, where):
    inputs = torch.arange(16.0).reshape(4, 4) / 4, torch.zeros(4, 4)
    torch.export.save(torch.export.export(Writing(where), inputs), "model.pt2")
    check("model.pt2", "--numerics")
    plant(monkeypatch, ["compile"])
    assert check("model.pt2", "--numerics", status=3)["first"]["operator"] == "aten.tanh"
    source = (tmp_path / "model.pt2").read_bytes()
    assert "is the source" in check("model.pt2", "--numerics", "-o", ".", status=1)["refused"]
    assert (tmp_path / "model.pt2").read_bytes() == source


@pytest.mark.parametrize("model", ["pt2"], indirect=True)
def test_a_fault_in_the_whole_alone_is_the_importers(check, model, monkeypatch):
    # A piece's weights have other names.
    plant(monkeypatch, ["compile"], lambda text: "first.weight" in text)
    assert check(model, "--numerics", status=3)["stage"] == "the importer"


def test_cancellation_is_not_blamed_on_a_stage(check):
    class Centred(nn.Module):
        def forward(self, x):
            return (x - x.mean(1, keepdim=True)).sum(1)

    torch.manual_seed(0)
    torch.export.save(torch.export.export(Centred(), (torch.randn(9, 21),)), "model.pt2")
    assert check("model.pt2", "--numerics", status=3)["stage"].startswith("rounding")


def test_takes_an_exports_options(check):
    torch.export.save(torch.export.export(nn.Tanh(), (torch.ones(2).double(),)), "model.pt2")
    check("model.pt2", "--to", "tosa", status=3)
    check("model.pt2", "--to", "tosa", "--tosa-narrow-f64")


def test_a_name_is_one_place_and_only_text(check):
    header = '<ir_version: 9, opset_import: ["" : 20, "acme" : 1]>'
    model = onnx.parser.parse_model(f"{header} g (float[2] x) => (float[2] y) {{ y = acme.A(x) }}")
    model.graph.node[0].name = "a\x1b[31mb; c\nd"
    onnx.save(model, "a.onnx")
    [found] = check("a.onnx", status=3)["unsupported"]
    assert found["module"] == r"node 'a\x1b[31mb\x3b c\x0ad'"


def test_pinned_shapes_numbers_and_narrow_types(check):
    signature = (
        '<ir_version: 9, opset_import: ["" : 20]> g (float[N] x, float k) => (bfloat16[N] y)'
    )
    onnx.save(onnx.parser.parse_model(signature + "{ z = Mul(x, k) y = Cast<to=16>(z) }"), "a.onnx")
    options = ["a.onnx", "k=-1.5", "--shape=N=3", "--numerics"]
    assert "evaluator" in check(*options)["reference"]
    check(*options, "--to=tosa", "--tosa-extensions=bf16")
