"""Scatters that write into an argument, or into what a loop carries."""

import pytest
import torch

import taper
from tests.codegen.support import integers
from tests.core.paths import run


def attend(cache, table, position, new, row):
    cache.index_copy_(1, position, new)
    return table[row] + cache.sum()


def make_inputs(row=1):
    cache = torch.arange(2 * 9 * 12.0).view(2, 9, 12)
    return cache, torch.ones(3), torch.tensor([4, 2]), -torch.ones(2, 2, 12), torch.tensor([row])


@pytest.fixture(scope="module")
def program():
    return taper.compile(attend, make_inputs())


@pytest.mark.parametrize("is_strided", [False, True])
def test_a_cache_is_updated(program, is_strided):
    (cache, *rest), (expected, *_) = make_inputs(), make_inputs()
    if is_strided:
        cache = cache.mT.contiguous().mT
    assert torch.equal(program(cache, *rest), attend(expected, *rest))
    assert torch.equal(cache, expected)


def test_a_later_failure_undoes_the_write(program):
    cache, *rest = make_inputs(row=3)
    with pytest.raises(taper.Error, match="index 3 is out of range"):
        program(cache, *rest)
    assert torch.equal(cache, make_inputs()[0])


# A small argument is kept whole, and a large one piece by piece.
@pytest.mark.parametrize("row", [(), (12,)])
def test_repeated_writes_to_one_place_are_undone(row):
    def count(totals, at):
        totals.index_put_((at,), torch.ones(()), accumulate=True)

    size = {0: torch.export.Dim.DYNAMIC}
    examples = torch.zeros(3, *row), torch.tensor([0, 0, 0, 0])
    counter = taper.compile(count, examples, dynamic_shapes=(size, size))
    for length, repeats in (3, 1), (1000, 1), (30000, 100):
        totals, expected = torch.zeros(2, length, *row).clone().unbind()
        at = torch.tensor([1, 2, 1, 1] * repeats)
        counter(totals, at)
        count(expected, at)
        with pytest.raises(taper.Error, match="index 77777"):
            counter(totals, torch.cat([at, torch.tensor([77777])]))
        assert torch.equal(totals, expected)


def test_the_old_values_stay_readable():
    def replace(x, at):
        old = x * 2
        x[at] = 5.0
        return old + x

    x, at = torch.arange(4.0), torch.tensor([1])
    expected = x.clone()
    assert torch.equal(taper.compile(replace, (x, at))(x, at), replace(expected, at))
    assert torch.equal(x, expected)


ROWS = """
func.func @main(%x: tensor<?x4xf32>, %row: tensor<4xf32>) -> (tensor<?x4xf32>, tensor<?x4xf32>) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %n = core.dim %x, 0 : tensor<?x4xf32>
  %0:3 = scf.for %i = %zero to %n step %one iter_args(%y = %x, %z = %x, %r = %row)
      -> (tensor<?x4xf32>, tensor<?x4xf32>, tensor<4xf32>) {
    %at = core.from_scalar %i : index -> tensor<si64>
    %next = core.add %r, %r : tensor<4xf32>
    %1 = core.scatter %next into %y[%at] axes [0] at 0
        : tensor<4xf32> into tensor<?x4xf32>, tensor<si64>
    scf.yield %1, %1, %next : tensor<?x4xf32>, tensor<?x4xf32>, tensor<4xf32>
  }
  return %0#0, %0#1 : tensor<?x4xf32>, tensor<?x4xf32>
}
"""


def test_a_loop_fills_rows():
    x, row = torch.zeros(5, 4), torch.arange(4.0)
    for result in run(ROWS, "cpu", x, row):
        assert torch.equal(result, 2 ** torch.arange(1, 6)[:, None] * row)
    assert not x.any()


def test_a_result_that_others_read_is_stored_once():
    def function(x, w):
        y = (x @ w).relu()
        return y, y @ w, y, y.T

    inputs = integers(30, 40), integers(40, 40)
    with taper.profile() as profile:
        results = taper.compile(lambda x, w: function(x, w)[:2], inputs)(*inputs)
    assert [each.kernel.split()[0] for each in profile.launches] == ["matmul"] * 2
    assert all(map(torch.equal, results, function(*inputs)))

    results = taper.compile(function, inputs)(*inputs)
    assert all(map(torch.equal, results, function(*inputs)))
    assert len({each.data_ptr() for each in results}) == 4
