"""What only the StableHLO export has. Its values are tested with every other path's."""

import pytest
import torch

import taper
from tests import stablehlo_runner
from tests.core.paths import parse
from tests.core.test_programs import CONTROL_FLOW
from tests.stablehlo_runner import load, run


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(80, 80)
        self.register_buffer("mask", torch.rand(80) < 0.5)
        self.register_buffer("order", torch.randperm(80))

    def forward(self, x):
        y = self.linear(x).softmax(-1)[:, self.order]
        return torch.where(self.mask, y, x).softmax(-1)


def lower_block(dynamic=False, **options):
    torch.manual_seed(0)
    model = Block().eval()
    shapes = ({0: torch.export.Dim("rows", max=8)},) if dynamic else None
    arguments = (torch.randn(3, 80),)
    return model, taper.lower(model, arguments, to="stablehlo", dynamic_shapes=shapes, **options)


@pytest.mark.parametrize("suffix", [".mlir", ".mlirbc"])
def test_a_saved_module_keeps_its_weights(suffix, tmp_path):
    model, module = lower_block()
    assert "dense_resource" in module.text(weights=False)
    module.save(path := tmp_path / f"block{suffix}")
    x = torch.randn(3, 80)
    torch.testing.assert_close(run(taper.lower(path, to="stablehlo"), x), [model(x)])


@pytest.mark.parametrize("dynamic", [False, True])
def test_composites_share_their_expansion(dynamic):
    model, module = lower_block(dynamic, composites=True)
    text = module.text(weights=False)
    assert text.count('name = "taper.softmax"') == 2
    assert text.count("func.func private") == 1
    x = torch.randn(5 if dynamic else 3, 80)
    torch.testing.assert_close(run(module, x), [model(x)])


def test_checks_on_sizes_are_kept():
    text = """
    func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
      %n = core.dim %x, 0 : tensor<?xf32>
      %limit = arith.constant 4 : index
      %fits = arith.cmpi slt, %n, %limit : index
      core.assert %fits, "{0} is not in {0, ..., 3}"(%n : index) loc("model.py":3:1)
      return %x : tensor<?xf32>
    }"""
    exported = load(taper.lower(parse(text), to="stablehlo"))
    assert exported(torch.ones(3))[0].tolist() == [1, 1, 1]
    with pytest.raises(Exception, match=r"model.py:3.*7 is not in {0, ..., 3}"):
        exported(torch.ones(7))


@pytest.mark.parametrize(("count", "flag"), [(0, False), (3, False), (2, True)])
def test_control_flow(count, flag):
    """XLA has no loops whose shapes change, so this one adds where the original joins."""
    lines = [line for line in CONTROL_FLOW.splitlines() if "core.dim" not in line]
    lines = [line for line in lines if "%twice =" not in line]
    lines = ["%1 = core.sub %0, %x : tensor<?xui8>" if "concat" in x else x for x in lines]
    module = taper.lower(parse("\n".join(lines).replace("?", "3")), to="stablehlo")
    x = changed = doubled = torch.tensor([1, 20, 200], dtype=torch.uint8)
    for _ in range(count):
        changed, doubled = ~changed - x, doubled + doubled
    expected = [changed, torch.maximum(doubled, x) if flag else doubled]
    torch.testing.assert_close(run(module, x, count, flag), expected)


def test_everything_unsupported_is_in_one_message():
    text = """
    func.func @main(%n: i64) -> (i64, i64) {
      %0 = math.ctpop %n : i64 loc(fused<"aten.first">["model.py":3:1])
      %1 = math.ctlz %n : i64 loc(fused<"aten.second">["model.py":4:1])
      return %0, %1 : i64, i64
    }"""
    message = r"(?s)model.py:3:1: aten.first.*ctpop.*model.py:4:1: aten.second.*ctlz"
    with pytest.raises(taper.UnsupportedError, match=message):
        taper.lower(parse(text), to="stablehlo")


def test_the_export_is_a_last_stage():
    module = taper.lower(parse(CONTROL_FLOW), to="stablehlo")
    assert parse(str(module)).stage == "stablehlo"
    with pytest.raises(taper.UnsupportedError, match="cannot compile"):
        taper.compile(module)
    with pytest.raises(taper.Error, match="stage 'stablehlo'"):
        taper.lower(module, to="linalg")
    with pytest.raises(taper.Error, match="stage 'linalg'"):
        taper.lower(taper.lower(parse(CONTROL_FLOW), to="linalg"), to="stablehlo")


def test_a_kept_operator_is_a_custom_call():
    module = taper.lower(
        lambda x: torch.lerp(x, -x, 0.25), (torch.ones(3),), to="stablehlo", keep=["aten.lerp"]
    )
    text = str(stablehlo_runner.parse(module))
    assert "stablehlo.custom_call @aten.lerp.Scalar(" in text
    assert "2.500000e-01" in text
    assert "private" not in text
