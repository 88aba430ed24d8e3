"""Fourier transforms, windows and mel filters."""

import pytest

import taper
from tests.onnx.harness import B, Case, Symbol, check, compare, floats, given, run_on_cpu

LENGTH = Symbol("L", (20, 33))

CASES = {
    "transforms": Case(
        """
        a = DFT<onesided = 1>(x, five)  b = DFT<inverse = 1, axis = -2>(z, five)
        c = DFT<inverse = 1, onesided = 1>(z)
        """,
        x=floats(B, 8, 1),
        z=floats(B, 4, 3, 2),
        five=5,
        opset=17,
        reference=True,
    ),
    "short-time": Case(
        "a = STFT(x, step, window)  b = STFT<onesided = 0>(z, step, , frame)",
        x=floats(B, LENGTH, 1),
        z=floats(B, LENGTH, 2),
        window=floats(8),
        step=3,
        frame=6,
    ),
    "windows": Case(
        """
        a = HannWindow(one)  b = HammingWindow(one)  c = BlackmanWindow<periodic = 0>(n)
        d = HammingWindow<periodic = 0>(n)
        """,
        one=1,
        n=9,
    ),
}

test_values = compare(CASES)

MEL = "y = MelWeightMatrix(bands, length, rate, low, high)"


def test_mel_filters_for_speech():
    check(Case(MEL, bands=80, length=400, rate=16000, low=given(20.0), high=7600.0))


def test_a_signal_may_lack_the_last_axis():
    check(Case("y = STFT(x, step, , frame)", x=floats(2, 20), step=4, frame=8))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("y = DFT(x)", x=floats(2, 4, 3)), "one of size 1 or 2"),
        (Case("y = DFT(x, , axis)", x=floats(2, 4, 2), axis=-1), "not the last"),
        (Case("y = STFT(x, step)", x=floats(1, 4, 1), step=0), "a step of 0"),
        (
            Case(MEL, bands=4, length=16, rate=8000, low=0.0, high=given(9e3)),
            "outside the spectrum",
        ),
    ],
)
def test_errors(case, message):
    with pytest.raises(taper.Error, match=message):
        run_on_cpu(case)
