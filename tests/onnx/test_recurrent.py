"""RNN, GRU and LSTM."""

import numpy as np
import pytest

import taper
from tests.onnx.harness import B, Case, N, compare, floats, given, weights


def layer(gates, directions):
    rows = 4 * gates
    return {
        "w": weights(directions, rows, 3),
        "r": weights(directions, rows, 4) / 2,
        "bias": weights(directions, 2 * rows),
    }


CASES = {
    "lstm": Case(
        """
        y, h, c = LSTM<hidden_size = 4, direction = "bidirectional", clip = 1.5>(
            x, w, r, bias, lengths, h0, c0, p)
        z = LSTM<hidden_size = 4, direction = "bidirectional", input_forget = 1,
                 activations = ["HardSigmoid", "Softsign", "ScaledTanh", "Sigmoid", "Elu", "Tanh"],
                 activation_alpha = [0.3, 0.9, 0.7], activation_beta = [0.4, 1.2]>(x, w, r)
        """,
        x=floats(N, 3, 3),
        lengths=given([5, 0, 2], "int32"),
        h0=floats(2, 3, 4),
        c0=floats(2, 3, 4),
        p=weights(2, 12),
        **layer(4, 2),
    ),
    "gru": Case(
        """
        a, b = GRU<hidden_size = 4, linear_before_reset = 1>(x, w, r, bias, "", h0)
        c, d = GRU<hidden_size = 4, direction = "reverse", clip = 1.0>(x, w, r, bias)
        """,
        opset=7,
        x=floats(N, B, 3),
        h0=floats(1, B, 4),
        **layer(3, 1),
    ),
    "rnn": Case(
        """
        y, h = RNN<hidden_size = 4, direction = "bidirectional", activations = ["Relu", "Tanh"]>(
            x, w, r, bias, lengths)
        """,
        x=floats(N, 2, 3),
        lengths=given([3, 5], "int32"),
        **layer(1, 2),
    ),
    "batch_first": Case(
        "y, h = GRU<hidden_size = 4, layout = 1>(x, w, r, bias)",
        reference=True,
        x=floats(B, N, 3),
        **layer(3, 1),
    ),
}

test_values = compare(CASES)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = GRU(x, w, r)", r"W must be float32 of shape \[1, 12, 3\]"),
        ("y = RNN<hidden_size = 5>(x, w, r)", "'hidden_size' is 5"),
        ('y = RNN<activations = ["Gelu"]>(x, w, r)', "no activation 'Gelu'"),
        ('y = RNN<direction = "up">(x, w, r)', "'direction' must be one of"),
    ],
)
def test_invalid_nodes(body, message):
    with pytest.raises(taper.Error, match=message):
        taper.compile(Case(body, x=floats(5, 2, 3), **layer(1, 1)).make_model())


def test_lengths_are_checked():
    lengths = given([3, 6], "int32")
    case = Case('y = RNN(x, w, r, "", n)', x=floats(5, 2, 3), n=lengths, **layer(1, 1))
    with pytest.raises(taper.Error, match="length 6 is out of range for 5 steps"):
        taper.compile(case.make_model())(*case.make_inputs().values())


def test_no_steps_keep_the_first_state():
    body = '_y, h = RNN(x, w, r, "", "", h0)'
    program = taper.compile(
        Case(body, x=floats(N, 2, 3), h0=weights(1, 2, 4), **layer(1, 1)).make_model("dynamic")
    )
    np.testing.assert_array_equal(program(np.zeros((0, 2, 3), "float32")), weights(1, 2, 4))
