"""Calls that PyTorch rejects must raise `taper.Error`, with the values and the rule."""

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

import taper
from tests.ops.harness import build

TABLE = torch.arange(12.0).view(4, 3)

#: Each takes TABLE and a vector of indices. Then come a bad index, and the message.
GUARDS = {
    "embedding": (lambda x, i: F.embedding(i, x), 4, "index 4 is out of range for dim 0 of size 4"),
    "negative_embedding": (lambda x, i: F.embedding(i, x), -1, "index -1 is out of range"),
    "huge_embedding": (lambda x, i: F.embedding(i, x).sum(), 2**62, f"index {2**62} is out"),
    "index": (lambda x, i: x[:, i], -4, "index -4 is out of range for dim 1 of size 3"),
    "index_select": (lambda x, i: x.index_select(1, i), 3, "index 3 is out of range"),
    "gather": (lambda x, i: x.gather(0, i[None]), -1, "index -1 is out of range"),
    "index_put": (lambda x, i: x.index_put((i,), x[0]), 9, "index 9 is out of range"),
    "scatter": (lambda x, i: x.scatter(1, i[None], 0), 3, "index 3 is out of range"),
    "one_hot": (lambda x, i: F.one_hot(i, 3), 3, "class 3 is out of range for 3 classes"),
    "nll_loss": (lambda x, i: F.nll_loss(x[:2], i), 3, "target 3 is out of range for 3 classes"),
    "floor_divide": (lambda x, i: x.long()[:, :2] // i, 0, "integer division by zero"),
    "remainder": (lambda x, i: x.long()[:, :2] % i, 0, "integer division by zero"),
}


@pytest.mark.parametrize("path", ["interpreter", "cpu"])
@pytest.mark.parametrize("name", GUARDS)
def test_bad_data_raises(name, path):
    function, bad, message = GUARDS[name]
    good, indices = torch.tensor([1, 2]), torch.tensor([1, bad])
    with pytest.raises((IndexError, RuntimeError)):
        function(TABLE, indices)
    run = build(taper.lower(function, (TABLE, good), to="core"), path)
    with pytest.raises(taper.Error, match=message):
        run(TABLE, indices)
    torch.testing.assert_close(run(TABLE, good)[0], function(TABLE, good))


def test_index_into_an_empty_axis_raises():
    inputs = (TABLE[:0], torch.tensor([0]))
    program = taper.compile(lambda x, i: F.embedding(i, x), inputs)
    with pytest.raises(taper.Error, match="index 0 is out of range for dim 0 of size 0"):
        program(*inputs)


@pytest.fixture(scope="module")
def sized():
    n = Dim("n", min=3, max=8)
    shapes = ({0: n}, {0: n}, {0: 2 * n + 1})
    inputs = (torch.ones(4), torch.ones(4), torch.ones(9))
    return taper.compile(lambda x, y, z: x + y + z.sum(), inputs, dynamic_shapes=shapes)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ((2, 2, 5), "dim 0 of argument 'x' has size 2, but must be at least 3"),
        ((9, 9, 19), "dim 0 of argument 'x' has size 9, but must be at most 8"),
        ((5, 1, 11), "argument 'y' has size 1, but must be 5, to agree with dim 0 of argument 'x'"),
        ((5, 5, 10), "dim 0 of argument 'z' has size 10, but must be 11"),
    ],
)
def test_argument_sizes_are_checked(sized, sizes, message):
    with pytest.raises(taper.Error, match=message):
        sized(*map(torch.ones, sizes))
    assert sized(*map(torch.ones, (8, 8, 17))).tolist() == [19.0] * 8


def test_derived_size_must_have_a_solution():
    shapes = ({0: 3 * Dim("n", min=1, max=9) + 1},)
    program = taper.compile(lambda x: x[1:].view(-1, 3), (torch.ones(7),), dynamic_shapes=shapes)
    assert program(torch.ones(13)).shape == (4, 3)
    with pytest.raises(taper.Error, match="has size 8, but must be 1 more than a multiple of 3"):
        program(torch.ones(8))


def test_size_that_would_change_the_rank_raises():
    program = taper.compile(lambda x: x.squeeze(), (TABLE,), dynamic_shapes=({0: Dim.DYNAMIC},))
    with pytest.raises(taper.Error, match="dim 0 has size 1, but the program was compiled to keep"):
        program(TABLE[:1])


def test_missing_features_join_missing_operators():
    def function(x):
        return torch._standard_gamma_grad(x, torch._standard_gamma_grad(x, x)), (x > 0) ** True

    with pytest.raises(taper.UnsupportedError) as error:
        taper.compile(function, (TABLE,))
    assert "aten._standard_gamma_grad (2 uses)" in str(error.value)
    assert "aten.pow.Tensor_Scalar with a bool base" in str(error.value)
