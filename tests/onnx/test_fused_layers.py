"""The norms, activations and products that ONNX Runtime's optimisers fuse."""

import numpy as np
import pytest

import taper
from tests.onnx.fused import check_against, fused
from tests.onnx.harness import B, M, N, compare, floats, ints, weights

VECTORS = {"gamma": weights(6), "beta": weights(6)[::-1], "bias": weights(2, 6)[0]}
GEMM_ACTIVATIONS = {
    "Relu": "",
    "Tanh": "",
    "Sigmoid": "",
    "Softplus": "",
    "Softsign": "",
    "Elu": ", activation_alpha=0.7",
    "LeakyRelu": ", activation_alpha=0.3",
    "ThresholdedRelu": ", activation_alpha=0.4",
    "Selu": ", activation_alpha=0.7, activation_gamma=1.3",
    "HardSigmoid": ", activation_alpha=0.3, activation_beta=0.4",
    "ScaledTanh": ", activation_alpha=0.3, activation_beta=0.4",
    "ParametricSoftplus": ", activation_alpha=0.3, activation_beta=0.4",
}

CASES = {
    "norms": fused(
        """
        a, _mean, _scale, a_sum = ms.SkipLayerNormalization(x, skip, gamma, beta, bias)
        b, _zero, _rms, b_sum = ms.SkipSimplifiedLayerNormalization<epsilon=0.1>(x, x, gamma, bias)
        c, c_scale = SimplifiedLayerNormalization(x, gamma)
        d = SimplifiedLayerNormalization<axis=1>(x, gamma)
        mean = Identity(_mean)
        scale = Identity(_scale)
        rms = Identity(_rms)
        """,
        x=floats(B, N, 6),
        skip=floats(N, 6),
        **VECTORS,
    ),
    "embeddings": fused(
        """
        a, lengths, sum = ms.EmbedLayerNormalization(
            ids, segments, words, places, kinds, gamma, beta, segments)
        b, zeros = ms.EmbedLayerNormalization(ids, "", words, places, "", gamma, beta, "", at)
        """,
        ids=ints(B, N, low=0, high=11, dtype="int32"),
        segments=ints(B, N, low=0, high=3, dtype="int32"),
        at=ints(1, N, low=0, high=8, dtype="int32"),
        words=weights(11, 6),
        places=weights(8, 6),
        kinds=weights(3, 6),
        **VECTORS,
    ),
    "activations": fused(
        """
        a = ms.Gelu(x)
        b = ms.BiasGelu(x, bias)
        c = ms.FastGelu(x)
        d = ms.FastGelu(x, bias)
        e = ms.QuickGelu(x)
        f = ms.QuickGelu<alpha=1.0>(x)
        """,
        x=floats(N, 6),
        **VECTORS,
    ),
    "matmul": fused(
        """
        a = ms.FusedMatMul<alpha=0.5, transB=1>(x, x)
        b = ms.FusedMatMul<transBatchA=1, transBatchB=1, transA=1>(x, x)
        c = ms.FusedMatMul<transB=1>(x, bias)
        """,
        x=floats(3, 2, N, 6),
        **VECTORS,
    ),
    "gemm": fused(
        "".join(
            f'y{name} = ms.FusedGemm<transB=1, alpha=0.5, activation="{name}"{more}>(x, w, bias)\n'
            for name, more in GEMM_ACTIVATIONS.items()
        ),
        x=floats(3, 4),
        w=weights(6, 4),
        **VECTORS,
    ),
    "conv": fused(
        """
        a = ms.FusedConv<pads=[1, 1, 1, 1], activation="Relu">(x, w, "", x)
        b = ms.FusedConv<activation="Clip", activation_params=[-1.0, 2.0]>(x, w, bias)
        c = ms.FusedConv<activation="HardSigmoid", activation_params=[0.1, 0.4]>(x, w)
        """,
        x=floats(1, 6, N, 4),
        w=weights(6, 6, 3, 3) / 4,
        **VECTORS,
    ),
}

test_values = compare(CASES)


def test_operators_of_diffusion_models():
    check_against(
        """
        a = ms.BiasAdd(x, bias, x)
        b = ms.BiasSplitGelu(x, bias)
        c = ms.GemmFastGelu(x, w, bias)
        d = ms.GroupNorm<groups=2, activation=0, channels_last=0>(planes, gamma, beta)
        sum_norm, sum = ms.SkipGroupNorm<groups=3, activation=1>(image, gamma, beta, skip, bias)
        """,
        """
        _biased = Add(x, bias)
        a = Add(_biased, x)
        _left, _right = Split<axis=2, num_outputs=2>(_biased)
        _gate = Gelu(_right)
        b = Mul(_left, _gate)
        _product = MatMul(x, w)
        c = ms.FastGelu(_product, bias)
        d = GroupNormalization<num_groups=2>(planes, gamma, beta)
        _skip = Unsqueeze(skip, axes)
        _sum = Sum(image, _skip, bias)
        _planes = Transpose<perm=[0, 3, 1, 2]>(_sum)
        _norm = GroupNormalization<num_groups=3>(_planes, gamma, beta)
        _silu = ms.QuickGelu<alpha=1.0>(_norm)
        sum_norm = Transpose<perm=[0, 2, 3, 1]>(_silu)
        sum = Identity(_sum)
        """,
        x=floats(B, N, 6),
        planes=floats(B, 6, N, 2),
        image=floats(B, N, M, 6),
        skip=floats(B, 6),
        w=weights(6, 6),
        axes=[1, 2],
        **VECTORS,
    )


def test_half_precision_is_rounded_once():
    halves = {name: x.astype("float16") for name, x in VECTORS.items()}
    case = fused(
        "y = ms.SkipLayerNormalization(x, x, gamma, beta)", x=floats(1, 1, 6, dtype="f2"), **halves
    )
    # The sum overflows half precision.
    x = np.float16([[[6e4, -6e4, 6e4, -6e4, 6e4, -6e4]]])
    [y] = taper.compile(case.make_model()).call_flat([x], tensors=False)
    np.testing.assert_array_equal(y, np.sign(x) * halves["gamma"] + halves["beta"])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = ms.BiasGelu(x, x)", "`bias` must have the shape"),
        ("y = ms.SkipLayerNormalization(bias, x, gamma)", "cannot broadcast"),
        ("y = ms.GroupNorm<groups=2, activation=0>(x, gamma, beta)", "must have 4 dims"),
        ("y = ms.FusedMatMul<transBatchA=1>(x, x)", "no batch to transpose"),
        ('y = ms.FusedGemm<activation="Elu">(x, x)', "takes 1 parameters, but gets 0"),
        ('y = ms.FusedGemm<activation="Mish">(x, x)', "the activation 'Mish'"),
    ],
)
def test_invalid_nodes(body, message):
    with pytest.raises(taper.Error, match=message):
        taper.compile(fused(body, x=floats(6, 6), **VECTORS).make_model())
