"""Conv, ConvTranspose and Col2Im."""

import pytest

import taper
from tests.onnx.harness import B, Case, M, N, compare, floats, weights

CASES = {
    "conv": Case(
        """
        a = Conv<pads = [0, 2, 1, 0], strides = [2, 1], dilations = [1, 2], group = 2>(x, w, bias)
        b = Conv<auto_pad = "SAME_UPPER", strides = [2, 3], group = 2>(x, w)
        c = Conv<auto_pad = "SAME_LOWER", strides = [2, 1], group = 2>(x, w)
        d = Conv<auto_pad = "VALID", kernel_shape = [3, 2], group = 2>(x, w, "")
        """,
        x=floats(B, 4, N, M),
        w=weights(6, 2, 3, 2),
        bias=weights(6),
    ),
    "conv_transpose": Case(
        """
        a = ConvTranspose<pads = [2, 1], strides = [2], output_padding = [1], group = 2>(x, w, bias)
        b = ConvTranspose<pads = [3, 1], dilations = [2]>(x, w)
        c = ConvTranspose<auto_pad = "SAME_UPPER", strides = [2]>(x, w)
        d = ConvTranspose<auto_pad = "SAME_LOWER", strides = [2]>(x, w)
        e = ConvTranspose<output_shape = [10], strides = [2]>(x, w)
        """,
        x=floats(B, 4, N),
        w=weights(4, 3, 3),
        bias=weights(6),
    ),
    "col2im": Case(
        """
        y = Col2Im<pads = [0, 1, 2, 0], strides = [2, 1], dilations = [1, 2]>(x, image, block)
        """,
        x=floats(B, 12, 15),
        image=[5, 6],
        block=[3, 2],
    ),
}

test_values = compare(CASES)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Conv<strides = [1, 0]>(x, w)", "'strides' must be from 1"),
        ("y = Conv<pads = [1, 1]>(x, w)", "'pads' must have 4 values"),
        ("y = Conv<kernel_shape = [2, 2]>(x, w)", "'kernel_shape' is"),
        ("y = Conv<group = 0>(x, w)", "`groups` must be positive"),
        ("y = Conv<dilations = [3, 3]>(x, w)", "the window spans 7"),
        ('y = Conv<auto_pad = "SAME">(x, w)', "'auto_pad' must be"),
        ("y = ConvTranspose<output_shape = [4]>(x, w)", "'output_shape' must have 2"),
        ("y = ConvTranspose<pads = [4, 0, 4, 0]>(x, w)", "leaves nothing"),
    ],
)
def test_invalid_attributes(body, message):
    with pytest.raises(taper.Error, match=message):
        taper.compile(Case(body, x=floats(1, 2, 5, 5), w=weights(2, 2, 3, 3)).make_model())
