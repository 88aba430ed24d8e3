"""PT2E's operators and fake quantisation."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed  # Registers PT2E's operators.

import taper
from tests.ops.harness import Case, Input, compare, floats, given

pt2e = torch.ops.quantized_decomposed
SIGNED, UNSIGNED = (-128, 127, torch.int8), (0, 255, torch.uint8)
#: Multiples of half a step, so that many are ties, and some are out of range.
TIES = Input((5, 3, 40), lambda sizes: torch.randint(-400, 400, sizes) * 0.05)


def round_trips(x, scales, zeros):
    scale, zero = scales[:1], zeros[:1]
    low, high = zeros[1], zeros[2]
    whole = pt2e.quantize_per_tensor(x, 0.1, 120, *UNSIGNED)
    channels = pt2e.quantize_per_channel(x, scales, zeros, 1, *SIGNED)
    return [
        whole,
        channels,
        pt2e.quantize_per_tensor(x.half(), 0.001, 0, -(2**20), 2**20, torch.int32),
        pt2e.quantize_per_tensor.tensor(x, scale, zero, *SIGNED),
        pt2e.quantize_per_tensor.tensor2(x, scale, zero, low, high, torch.int8),
        pt2e.dequantize_per_tensor(whole, 0.1, 120, *UNSIGNED),
        pt2e.dequantize_per_tensor(whole, 0.1, 120, *UNSIGNED, out_dtype=torch.float16),
        pt2e.dequantize_per_tensor.tensor(whole, scale, zero, *UNSIGNED),
        pt2e.dequantize_per_tensor.tensor2(channels, scale, zero, low, high, torch.int8),
        pt2e.dequantize_per_channel(channels, scales, zeros, 1, *SIGNED),
        pt2e.dequantize_per_channel(channels, scales, None, 1, *SIGNED),
        *fake_round_trips(x, scales, zeros),
    ]


def fake_round_trips(x, scales, zeros):
    scale, zero = scales[:1], zeros[:1]
    return [
        torch.fake_quantize_per_tensor_affine(x, 0.1, 3, 0, 255),
        torch.fake_quantize_per_tensor_affine(x, scale, zero.int(), -128, 127),
        torch.fake_quantize_per_channel_affine(x, scales, zeros.int(), 1, -128, 127),
        torch.fake_quantize_per_channel_affine(x, scales, zeros + 0.25, 1, -128, 127),
        torch.ops.aten.fake_quantize_per_tensor_affine_cachemask(x, 0.1, 3, 0, 255),
    ]


def chosen_parameters(x):
    scale, zero = pt2e.choose_qparams.tensor(x, 0, 255, 1e-7, torch.uint8)
    return [
        scale,
        zero,
        pt2e.quantize_per_tensor.tensor(x, scale, zero, *UNSIGNED),
        pt2e.choose_qparams.tensor(x.abs(), -128, 127, 0.5, torch.int8),
        pt2e.choose_qparams_symmetric.tensor(x, 0, 255, 1e-7, torch.uint8),
    ]


CASES = {
    "round_trips": Case(round_trips, TIES, given([0.1, 0.3, 0.02]), given([3, -20, 50])),
    "chosen_parameters": Case(chosen_parameters, floats(4, 8)),
}

test_values = compare(CASES)


def test_bounds_must_fit_the_dtype():
    with pytest.raises(taper.Error, match="the bounds 0 and 255 must fit int8"):
        taper.compile(
            lambda x: pt2e.quantize_per_tensor(x, 0.1, 0, 0, 255, torch.int8), (torch.ones(2),)
        )
