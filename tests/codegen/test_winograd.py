"""3x3 convolutions, which take fewer multiplications, against float64."""

import pytest
import torch
import torch.nn.functional as F

import taper
from tests.codegen.support import compile_for, integers, launch, normal


def assert_close(actual, expected):
    """Within 1e-5 of the largest finite output, and equal where one is not finite."""
    largest = expected[expected.isfinite()].abs().max().item()
    torch.testing.assert_close(
        actual.double(), expected, rtol=0, atol=1e-5 * largest, equal_nan=True
    )


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize(
    ("shape", "features", "padding"),
    [
        ((1, 64, 16, 16), 64, 1),  # whole patches and vectors
        ((2, 35, 19, 23), 90, (0, 2)),  # overhangs on every axis
        ((1, 530, 14, 14), 33, 1),  # many chains, the last of them short
    ],
)
def test_values(shape, features, padding, vector_bytes):
    x, w, bias = normal(*shape), normal(features, shape[1], 3, 3), normal(features)

    def function(x):
        return F.conv2d(x, w.to(x.dtype), bias.to(x.dtype), padding=padding).relu()

    program = compile_for(vector_bytes, function, x)
    assert_close(launch(program, "winograd", x), function(x.double()))


def test_a_filter_that_is_not_frozen():
    x, w = normal(1, 70, 7, 7), normal(50, 70, 3, 3)
    program = taper.compile(lambda x, w: F.conv2d(x, w, padding=1), (x, w))
    for filter in (w, w.flip(0)):
        expected = F.conv2d(x.double(), filter.double(), padding=1)
        assert_close(launch(program, "winograd", x, filter), expected)


def test_one_program_serves_every_size():
    w, auto = normal(40, 32, 3, 3), torch.export.Dim.AUTO

    def function(x):
        return F.conv2d(x, w.to(x.dtype), padding=1)

    shapes = ({0: auto, 2: auto, 3: auto},)
    program = taper.compile(function, (normal(2, 32, 9, 9),), dynamic_shapes=shapes, threads=3)
    for batch, height, width in [(1, 2, 3), (3, 4, 8), (2, 37, 21)]:
        x = normal(batch, 32, height, width)
        assert_close(launch(program, "winograd", x), function(x.double()))


@pytest.mark.parametrize("place", ["input", "filter"])
def test_what_is_not_finite_reaches_only_its_own_windows(place):
    x, w = normal(1, 32, 18, 18), normal(40, 32, 3, 3)
    if place == "input":
        x[0, 3, 5, 6], x[0, 0, 17, 17], x[0, 9, 12, 0] = torch.nan, torch.inf, -torch.inf
    else:
        w[2, 3, 1, 1], w[39, 0, 0, 2] = torch.nan, torch.inf
    program = taper.compile(lambda x: F.conv2d(x, w), (x,))
    windows = F.unfold(x.double(), 3)[0]
    expected = (w.double().flatten(1)[..., None] * windows).sum(1).view(1, 40, 16, 16)
    assert_close(launch(program, "winograd", x), expected)


def test_an_output_that_no_input_reaches_is_zero():
    x, w = torch.zeros(1, 32, 16, 16), torch.ones(40, 32, 3, 3)
    x[0, :, 5, 6] = x[0, 3, 15, 0] = 1
    program = taper.compile(lambda x: F.conv2d(x, w, padding=1), (x,))
    assert torch.equal(launch(program, "winograd", x).sign(), F.conv2d(x, w, padding=1).sign())


def test_a_huge_input_does_not_drown_its_neighbours():
    x, w = normal(1, 32, 16, 16), normal(40, 32, 3, 3)
    x[0, 7, 5, 6] = -1e9
    program = taper.compile(lambda x: F.conv2d(x, w, padding=1), (x,))
    expected = F.conv2d(x.double(), w.double(), padding=1).float()
    torch.testing.assert_close(launch(program, "winograd", x), expected, rtol=1e-3, atol=1e-3)


def test_it_can_be_turned_off(monkeypatch):
    x, w = integers(1, 32, 16, 16), integers(40, 32, 3, 3)

    def build():
        return taper.compile(lambda x: F.conv2d(x, w), (x,))

    launch(build(), "winograd", x)
    monkeypatch.setenv("TAPER_WINOGRAD", "0")
    assert torch.equal(launch(build(), "convolution", x), F.conv2d(x, w))
    monkeypatch.setenv("TAPER_WINOGRAD", "no")
    with pytest.raises(taper.Error, match="TAPER_WINOGRAD must be 0 or 1, not 'no'"):
        build()
