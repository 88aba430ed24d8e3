"""Losses for classification."""

import pytest

import taper
from tests.onnx.harness import Case, N, compare, floats, given, ints, positive, run_on_cpu

CASES = {
    "losses": Case(
        """
        a = NegativeLogLikelihoodLoss<reduction = "none">(x, labels)
        b = NegativeLogLikelihoodLoss<ignore_index = 1>(x, labels, w)
        c, d = SoftmaxCrossEntropyLoss<reduction = "sum">(x, labels, w)
        """,
        x=floats(N, 4, 3),
        labels=ints(N, 3, low=0, high=4),
        w=positive(4),
    ),
}

test_values = compare(CASES)


def test_no_label_is_ignored_by_default():
    with pytest.raises(taper.Error, match="target -100 is out of range for 3 classes"):
        run_on_cpu(
            Case("y = SoftmaxCrossEntropyLoss(x, labels)", x=floats(1, 3), labels=given([-100]))
        )
