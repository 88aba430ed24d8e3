"""Kept and custom operators, as calls to declared functions."""

import subprocess

import pytest
import torch
from torch.export import Dim

import taper
from taper import ir
from tests import stablehlo_runner


@torch.library.custom_op("taper_calls::blend", mutates_args=())
def blend(
    xs: list[torch.Tensor], mask: torch.Tensor | None, factor: float, mode: str, counts: list[int]
) -> tuple[torch.Tensor, torch.Tensor]:
    return xs[0] * factor, xs[1].to(torch.uint8)


@blend.register_fake
def _(xs, mask, factor, mode, counts):
    return torch.empty_like(xs[0]), torch.empty_like(xs[1], dtype=torch.uint8)


def blended(x):
    first, second = blend([x, x + 1], None, 2.5, "mean", [1, x.shape[0]])
    return first * second


X = torch.arange(6.0).reshape(2, 3)


def declarations(module):
    operations = ir.Module.parse(str(module)).body
    return [op.attributes for op in operations if "taper.operator" in op.attributes]


@pytest.mark.parametrize(
    "options", [{"to": "linalg"}, {"to": "core", "keep": "taper_calls::blend"}]
)
def test_custom_operator(options):
    (declared,) = declarations(taper.lower(blended, (X,), **options))
    assert declared["taper.operator"] == '"taper_calls.blend"'
    assert declared["taper.arguments"] == (
        '[[{operand = 0 : i64}, {operand = 1 : i64}], unit, 2.500000e+00, "mean", [1, 2]]'
    )


def test_stablehlo_has_custom_calls():
    module = taper.lower(lambda x: blended(x).relu(), (X,), to="stablehlo", keep="aten.relu")
    stablehlo_runner.parse(module)
    (function,) = ir.Module.parse(str(module)).body
    calls = [op for op in function.regions[0].blocks[0] if op.name == "stablehlo.custom_call"]
    names = [call.attributes["call_target_name"] for call in calls]
    assert names == ['"taper_calls.blend"', '"aten.relu"']
    assert calls[0].attributes["taper.arguments"].endswith('2.500000e+00, "mean", [1, 2]]')


def test_sizes_known_at_run_time_are_operands():
    module = taper.lower(blended, (X,), to="linalg", dynamic_shapes=({0: Dim("n")},))
    (declared,) = declarations(module)
    assert declared["taper.arguments"].endswith("[1, {operand = 2 : i64}]]")
    assert declared["function_type"] == (
        "(tensor<?x3xf32>, tensor<?x3xf32>, i64) -> (tensor<?x3xf32>, tensor<?x3xi8>)"
    )
    assert "taper.unsigned" in declared["res_attrs"]
    subprocess.run(["mlir-opt-22"], input=str(module), text=True, capture_output=True, check=True)


def test_tosa_has_custom_ops():
    module = taper.lower(lambda x: blended(x).relu(), (X,), to="tosa", keep="aten.relu")
    (function,) = ir.Module.parse(str(module)).body
    calls = [op for op in function.regions[0].blocks[0] if op.name == "tosa.custom"]
    names = [call.attributes["operator_name"] for call in calls]
    assert names == ['"taper_calls.blend"', '"aten.relu"']
    assert "unit, 2.500000e+00" in calls[0].attributes["implementation_attrs"]


def test_equal_calls_share_a_declaration():
    def f(x):
        return x.softmax(0).softmax(1).softmax(0)

    module = taper.lower(f, (X,), to="linalg", keep="aten.softmax")
    assert [each["taper.arguments"] for each in declarations(module)] == [
        f"[{{operand = 0 : i64}}, {axis}, unit]" for axis in (0, 1)
    ]
    assert str(module).count("call @aten.softmax.int") == 3


@pytest.mark.parametrize(
    ("function", "name", "results"),
    [
        (lambda x: torch.linalg.matrix_exp(x @ x.T), "aten.linalg_matrix_exp", "tensor<2x2xf32>"),
        (lambda x: x.split(2, 1), "aten.split.Tensor", "(tensor<2x2xf32>, tensor<2x1xf32>)"),
        (lambda x: x.max(1), "aten.max.dim", "(tensor<2xf32>, tensor<2xi64>)"),
        (lambda x: (x - 1).relu_(), "aten.relu", "tensor<2x3xf32>"),
    ],
)
def test_kept_operator(function, name, results):
    (declared,) = declarations(taper.lower(function, (X,), to="linalg", keep=name))
    assert declared["taper.operator"] == f'"{name}"'
    assert declared["function_type"].endswith(f"-> {results}")


def test_a_definition_put_in_for_the_call_gives_pytorchs_answer(tmp_path):
    def f(x):
        return torch.atan2(x + 1, x * x) - x

    text = str(taper.lower(f, (X,), to="linalg", keep="aten.atan2"))
    body = str(taper.lower(torch.atan2, (X, X), to="linalg"))
    start, end = text.index("func.func private"), text.rindex("}")
    definition = body[body.index("func.func") : body.rindex("}")]
    linked = text[:start] + definition.replace("@main", "private @aten.atan2") + text[end:]
    (tmp_path / "linked.mlir").write_text(linked)
    subprocess.run(
        ["mlir-opt-22", "--inline", "linked.mlir", "-o", "whole.mlir"], cwd=tmp_path, check=True
    )
    torch.testing.assert_close(taper.compile(tmp_path / "whole.mlir")(X), f(X))


@pytest.mark.parametrize("to", ["core", "linalg", "tosa"])
def test_calls_cannot_run(to):
    module = taper.lower(blended, (X,), to=to, keep="taper_calls.blend")
    message = r"test_calls\.py:\d+: .*unsupported call to taper_calls\.blend"
    with pytest.raises(taper.UnsupportedError, match=message):
        taper.compile(module)
    if to == "core":
        with pytest.raises(taper.UnsupportedError, match=message):
            module.interpret(X.numpy())


def test_refusals():
    with pytest.raises(taper.UnsupportedError, match=r"taper_calls\.blend \(1 use\)"):
        taper.compile(blended, (X,))
    with pytest.raises(taper.Error, match=r"no operator is named 'taper_calls\.blnd'"):
        taper.lower(blended, (X,), to="linalg", keep="taper_calls.blnd")
    with pytest.raises(taper.UnsupportedError, match="linalg_eigvals"):
        taper.lower(torch.linalg.eigvals, (torch.eye(2),), to="linalg")
    core = taper.lower(torch.relu, (X,), to="core")
    with pytest.raises(taper.Error, match="`keep` needs the operators"):
        taper.lower(core, to="linalg", keep="aten.relu")


@pytest.mark.parametrize(
    ("to", "call"),
    [("linalg", "call @"), ("tosa", "tosa.custom"), ("stablehlo", "stablehlo.custom_call")],
)
def test_two_draws_stay_two_calls(to, call):
    def difference(x):
        return torch.rand_like(x) - torch.rand_like(x)

    module = taper.lower(difference, (torch.ones(2),), to=to, keep=["aten.rand_like"])
    assert str(module).count(call) == 2
