"""The kinds of fault that random programs have found, each in its smallest form."""

import re

import pytest
import torch
from torch.nn import functional as F

import taper
from tests.ops.harness import PATHS, Case, M, N, assert_same, build, check, floats

MASK = torch.arange(300) % 7 < 3

CASES = {
    "a long mask": Case(lambda x: x.masked_fill(MASK, 2), floats(300)),
    "padding an empty tensor": Case(lambda x: F.pad(x, [0, 2, 1, 0], value=1.5), floats(2, 0, 1)),
    "a transposed convolution that leaves nothing": Case(
        lambda x, w, b: F.conv_transpose2d(x, w, b, padding=[0, 2]),
        floats(3, 1, 4, 2),
        floats(1, 5, 1, 3),
        floats(5),
    ),
}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("name", CASES)
def test_matches_eager_mode(name, path):
    check(CASES[name], "static", path)


def test_a_long_literal_of_bools_is_never_hexadecimal(tmp_path):
    literal, type = str(MASK.tolist()).lower(), "tensor<300xi1>"
    body = f"%0 = arith.constant dense<{literal}> : {type}\nreturn %0 : {type}"
    (tmp_path / "mask.mlir").write_text(f"func.func @main() -> {type} {{ {body} }}")
    assert re.search(r"dense<\[true, true", str(taper.lower(tmp_path / "mask.mlir", to="linalg")))


def test_stablehlo_refuses_a_size_that_depends_on_a_weight():
    with pytest.raises(taper.UnsupportedError, match="has a size that depends on data"):
        taper.lower(lambda x: x[MASK], (torch.ones(300),), to="stablehlo")


def test_tosa_broadcasts_beside_two_dynamic_sizes():
    check(Case(lambda x: x.expand(-1, -1, 3).clone(), floats(N, M, 1)), "dynamic", "tosa")


@pytest.mark.parametrize("path", ["interpreter", "cpu", "linalg"])
def test_a_computed_size_of_1_stretches(path):
    class Model(torch.nn.Module):
        def forward(self, x, y):
            return F.avg_pool1d(x, 4, 4) + y

    inputs, shapes = (torch.randn(2, 5), torch.randn(2, 3)), ({1: torch.export.Dim.AUTO}, None)
    run = build(torch.export.export(Model(), inputs, dynamic_shapes=shapes), path)
    for x in (inputs[0], torch.randn(2, 7)):
        assert_same(run(x, inputs[1]), [Model()(x, inputs[1])])


class Product(torch.nn.Module):
    def __init__(self, writes):
        super().__init__()
        self.writes = writes

    def forward(self, x):
        y = x @ x.mT
        if self.writes:
            y[0] = 1
        return y


@pytest.mark.parametrize("writes", [False, True])
def test_an_example_may_be_a_view(writes):
    # The trace compares the sizes of the tensor beneath with the example's.
    example, model = torch.randn(4, 8)[:, 2:6], Product(writes)
    shapes = (dict.fromkeys([0, 1], torch.export.Dim.AUTO),)
    exported = torch.export.export(model, (example,), dynamic_shapes=shapes)
    assert any("._base" in guard for guard in exported._guards_code)
    x = torch.randn(5, 3)
    assert_same(build(exported, "cpu")(x), [model(x)])
