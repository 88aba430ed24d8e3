"""The TOSA export's contract: its targets, its boundary, its layout and its refusals."""

import re
import shutil
import subprocess
import warnings
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import taper
from tests.ops.harness import assert_same

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*.mlir"))


def validate(module):
    tool = shutil.which("mlir-opt-22") or "mlir-opt"
    [target] = re.findall(r'taper.tosa_target = "(.*?)"', str(module))
    run = subprocess.run(
        [tool, f"--tosa-attach-target={target}", "--tosa-validate=strict-op-spec-alignment"],
        input=str(module),
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stderr


def export(function, *inputs, **options):
    """Checks the module with the stock validator, and its numbers against PyTorch."""
    module = taper.lower(function, inputs, to="tosa", options=options)
    validate(module)
    with torch.no_grad():
        assert_same([taper.compile(module)(*inputs)], [function(*inputs)])
    return str(module)


@pytest.mark.parametrize("file", CASES, ids=lambda file: file.stem)
def test_the_stock_validator_accepts(file):
    validate(taper.lower(file, to="tosa"))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 7, 2, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        )
        self.block = nn.Sequential(
            nn.Conv2d(8, 16, 3, 1, 1, groups=8), nn.ReLU6(), nn.Conv2d(16, 8, 1, groups=2)
        )
        self.head = nn.Sequential(
            nn.Conv2d(8, 4, 1, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 5)
        )

    def forward(self, x):
        x = self.stem(x)
        return self.head(x + self.block(x))


def test_only_the_input_and_the_weights_are_transposed():
    text = export(Residual().eval(), torch.randn(2, 3, 32, 32))
    lines = [line for line in text.splitlines() if "tosa.transpose" in line]
    assert len([line for line in lines if "(tensor<2x" in line]) == 1
    assert "tosa.depthwise_conv2d" in text
    assert "dense_resource" in text


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(11, 8), nn.Embedding(100, 8)
        self.register_buffer("positions", torch.arange(100)[None])
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)

    def forward(self, ids):
        x = self.words(ids) + self.places(self.positions[:, : ids.shape[1]])
        x = self.layer(x)[:, None]
        return F.scaled_dot_product_attention(x, x, x, is_causal=True).argmax(-1)


def test_token_ids_are_narrowed_with_one_warning(tmp_path):
    torch.manual_seed(0)
    model, ids = Encoder().eval(), torch.randint(11, (2, 5))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        module = taper.lower(model, (ids,), to="tosa")
    [message] = [str(each.message) for each in caught if "TOSA" in str(each.message)]
    assert "argument 'ids' from i64 to i32, result 0 from i64 to i32" in message
    validate(module)
    module.save(tmp_path / "encoder.mlir")
    program = taper.compile(tmp_path / "encoder.mlir")
    assert_same(program.call_flat([ids]), [model(ids)])
    with pytest.raises(taper.Error, match="'ids' holds a value outside TOSA's 32-bit integers"):
        program(ids + 2**32)


def test_f64_is_narrowed_only_on_request():
    x = torch.tensor([0.5, 3.0], dtype=torch.float64)
    with pytest.raises(taper.UnsupportedError, match="argument 'x': TOSA has no f64"):
        taper.lower(lambda x: x + 1, (x,), to="tosa")
    with pytest.warns(UserWarning, match="'x' from f64 to f32"):
        export(lambda x: x + 1, x, narrow_f64=True)


def test_a_grid_computed_in_f64_needs_no_narrowing():
    export(lambda x: x + torch.linspace(0, 1, 100), torch.randn(100))


def test_exact_quotients_round_to_themselves():
    x = torch.arange(1.0, 200.0)
    export(lambda x, y: torch.div(x, y, rounding_mode="trunc"), 3 * x, x)


def test_a_dynamic_size_is_named():
    shapes = {"x": {1: torch.export.Dim("n")}}
    with pytest.raises(taper.UnsupportedError, match="argument 'x': axis 1 has a dynamic size"):
        taper.lower(lambda x: x.sum(0), (torch.ones(2, 3),), to="tosa", dynamic_shapes=shapes)


def test_every_obstacle_is_in_one_message():
    def function(x, n):
        wide = x.double().exp()
        return wide, n + 2**40

    with pytest.raises(taper.UnsupportedError) as raised:
        taper.lower(function, (torch.ones(3), torch.ones(3).long()), to="tosa")
    _, first, second = str(raised.value).splitlines()
    assert "test_export.py" in first + second
    assert "has no f64" in first + second
    assert "does not fit" in first + second


@pytest.mark.parametrize(
    ("x", "refusing", "accepting", "reason"),
    [
        (torch.ones(3).bfloat16(), {}, {"extensions": ["bf16"]}, "bf16"),
        (torch.ones([2] * 7), {}, {"level": "none"}, "MAX_RANK"),
        (torch.ones(3), {"profiles": "pro_int"}, {"version": "1.1.draft"}, "pro_fp"),
    ],
)
def test_the_target_decides(x, refusing, accepting, reason):
    with pytest.raises(taper.UnsupportedError, match=reason):
        taper.lower(torch.exp, (x,), to="tosa", options=refusing)
    export(torch.exp, x, **accepting)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": "4k"}, "unknown TOSA level '4k'; TOSA has"),
        ({"profiles": ["float"]}, "unknown TOSA profile 'float'"),
        ({"version": 1.0}, "version takes a string"),
        ({"profile": "pro_fp"}, "unknown option='profile'"),
        ({"extensions": ["int64"]}, "int64"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(taper.Error, match=message):
        taper.lower(CASES[0], to="tosa", options=options)


def test_a_kept_operator_is_a_custom_op():
    x = torch.ones(3)
    module = taper.lower(lambda x: F.gelu(x) + 1, (x,), to="tosa", keep=["aten.gelu"])
    validate(module)
    assert 'operator_name = "aten.gelu"' in str(module)
    with pytest.raises(taper.UnsupportedError, match=r"call to aten\.gelu"):
        taper.compile(module)
