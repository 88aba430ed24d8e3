"""What only torch-dialect text can say: sizes that may be 1, run-time numbers and mutation."""

import itertools

import pytest
import torch

import taper
from tests.ops.harness import PATHS, assert_same, build, call_export

OPEN = "!torch.vtensor<[?,?],f32>"


@pytest.fixture
def text(tmp_path):
    def write(source):
        path = tmp_path / "function.mlir"
        path.write_text(source.replace("$T", OPEN))
        return path

    return write


BROADCAST = """
func.func @f(%a: $T, %b: $T, %w: !torch.vtensor<[?],f32>) -> ($T, $T) {
  %0 = torch.aten.lerp.Tensor %a, %b, %w : $T, $T, !torch.vtensor<[?],f32> -> $T
  %1 = torch.aten.expand_as %a, %0 : $T, $T -> $T
  return %0, %1 : $T, $T
}"""


@pytest.mark.parametrize("path", PATHS)
def test_sizes_that_may_be_one_broadcast_at_run_time(text, path):
    run = build(text(BROADCAST), path)
    for rows, columns in (2, 3), (0, 3):
        shapes = list(itertools.product((1, rows), (1, columns)))
        for a, b, w in itertools.product(shapes, shapes, [(1,), (columns,)]):
            inputs = [torch.randn(shape) for shape in (a, b, w)]
            blend = torch.lerp(*inputs)
            assert_same(run(*inputs), [blend, inputs[0].expand_as(blend)])


def test_tosa_cannot_broadcast_at_run_time(text):
    with pytest.raises(taper.UnsupportedError, match=r"aten\.lerp.*dynamic size"):
        build(text(BROADCAST), "tosa")


def test_sizes_that_do_not_broadcast_raise(text):
    program = taper.compile(text(BROADCAST))
    with pytest.raises(
        taper.Error, match=r"aten.lerp.Tensor: the sizes \d and \d do not broadcast"
    ):
        program(torch.ones(2, 3), torch.ones(4, 3), torch.ones(3))


NUMBERS = """
func.func @f(%x: $T, %start: !torch.int, %end: !torch.int, %alpha: !torch.float)
    -> ($T, $T, !torch.int, !torch.int, !torch.bool) {
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %0 = torch.aten.slice.Tensor %x, %int1, %start, %end, %int2
      : $T, !torch.int, !torch.int, !torch.int, !torch.int -> $T
  %1 = torch.aten.add.Scalar %x, %start, %alpha : $T, !torch.int, !torch.float -> $T
  %2 = torch.aten.floordiv.int %start, %end : !torch.int, !torch.int -> !torch.int
  %3 = torch.aten.remainder.int %start, %end : !torch.int, !torch.int -> !torch.int
  %4 = torch.aten.gt.float_int %alpha, %end : !torch.float, !torch.int -> !torch.bool
  return %0, %1, %2, %3, %4 : $T, $T, !torch.int, !torch.int, !torch.bool
}"""


def test_numbers_that_are_known_only_at_run_time(text):
    program = taper.compile(text(NUMBERS))
    x = torch.randn(2, 6)
    for start, end in itertools.product((-9, -2, 0, 1, 7), (-9, -2, 3, 99, 2**63 - 1)):
        expected = [x[:, start:end:2], x + start * 0.5, start // end, start % end, end < 0.5]
        assert_same(program(x, start, end, 0.5), expected)
    with pytest.raises(taper.Error, match="division by zero"):
        program(x, 1, 0, 0.5)


@pytest.mark.parametrize(
    ("path", "options"),
    [("stablehlo", {}), ("tosa", {"narrow_f64": True})],
    ids=["stablehlo", "tosa"],
)
def test_exports_compute_with_run_time_numbers(text, path, options):
    # Neither runs a slice whose length depends on an argument's value.
    source = NUMBERS.replace("return %0", "return %x").replace("$T", "!torch.vtensor<[2,6],f32>")
    run, x = build(text(source), path, **options), torch.randn(2, 6)
    for start, end in itertools.product((-9, 0, 7), (-2, 3, 99)):
        expected = [x, x + start * 0.5, start // end, start % end, end < 0.5]
        assert_same(run(x, start, end, 0.5), expected)


MUTATION = """
!M = !torch.tensor<[3],f32>
!V = !torch.vtensor<[3],f32>
func.func @f(%x: !M, %y: !V) -> (!V, !V) {
  %before = torch.copy.to_vtensor %x : !V
  %scratch = torch.copy.to_tensor %y : !M
  %0 = torch.aten.xlogy_.Tensor %x, %y : !M, !V -> !M
  %1 = torch.aten.trunc_ %0 : !M -> !M
  %2 = torch.aten.xlogy.OutTensor %x, %y, %scratch : !M, !V, !M -> !M
  %after = torch.copy.to_vtensor %scratch : !V
  return %before, %after : !V, !V
}"""


@pytest.mark.parametrize("path", ["cpu", "tosa", "stablehlo"])
def test_writes_reach_mutable_tensors(text, path):
    start, y = torch.tensor([0.0, 2.5, -7.0]), torch.tensor([0.0, 3.0, 9.0])
    x, written = start.clone(), start.xlogy(y).trunc()
    assert_same([*call_export(text(MUTATION), path, [x, y]), x], [start, written.xlogy(y), written])


@pytest.mark.parametrize("path", ["cpu", "tosa", "stablehlo"])
def test_kept_operator_still_computes(path):
    x = torch.randn(3, 4)
    module = taper.lower(lambda x: x.softmax(-1) + 1, (x,), to="core", keep=["aten.softmax"])
    assert 'core.composite "aten.softmax.int"' in str(module)
    assert_same(build(module, path)(x), [x.softmax(-1) + 1])
