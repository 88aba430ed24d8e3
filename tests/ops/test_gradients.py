"""Backward operators and the lists of optimisers. OpInfo's gradient column has their options."""

from functools import partial

import torch
import torch.nn.functional as F

from tests.ops.harness import (
    NAN,
    SPECIAL,
    B,
    Case,
    N,
    Symbol,
    assert_same,
    bools,
    build,
    compare,
    floats,
    given,
    ints,
    positive,
)

aten = torch.ops.aten
H, W = Symbol(9, 12), Symbol(10, 15)
ALL = [True] * 3


def activations(x):
    grad = x.cos().nan_to_num() + 2
    return [
        aten.threshold_backward(grad, x, 0.5),
        aten.sigmoid_backward(grad, x),
        aten.tanh_backward(grad, x),
        aten.hardtanh_backward(grad, x, -1, 1.5),
        aten.hardsigmoid_backward(grad, x),
        aten.hardswish_backward(grad, x),
        aten.gelu_backward(grad, x),
        aten.gelu_backward(grad, x, approximate="tanh"),
        aten.silu_backward(grad, x),
        aten.mish_backward(grad, x),
        aten.elu_backward(grad, 2, 1.5, 0.5, False, x),
        aten.elu_backward(grad, 2, 1.5, 0.5, True, x),
        aten.leaky_relu_backward(grad, x, 0.1, False),
        aten.softplus_backward(grad, x, 2, 5),
        aten.softshrink_backward(grad, x, 0.5),
        aten.log_sigmoid_backward(grad, x, aten.log_sigmoid_forward(x)[1]),
        aten.logit_backward(grad, x),
        aten.logit_backward(grad, x, 0.1),
        aten.native_dropout_backward(grad, x > 0, 1.25),
    ]


def convolution(x, weight, stride=1, padding=0, dilation=1, extra=None, groups=1):
    lists = ([each] * (x.ndim - 2) for each in (stride, padding, dilation, extra or 0))
    stride, padding, dilation, output_padding = lists
    options = stride, padding, dilation, extra is not None, output_padding, groups
    y = aten.convolution(x, weight, None, *options)
    return aten.convolution_backward(y.sin(), x, weight, [y.shape[1]], *options, ALL)


def convolutions(x, weight):
    x, weight = x / 4, weight / 4
    return [
        convolution(x, weight, padding=1),
        convolution(x, weight, stride=2, padding=1),
        convolution(x, weight[..., :1, :1], stride=2),
        convolution(x, weight[:, :1, :2, :2], stride=2, padding=3, groups=4),
        convolution(x[:, :, 0], weight[:, :2, 0], stride=3, dilation=2, groups=2),
        convolution(x, weight[:, :3], stride=2, padding=1, extra=1, groups=2),
    ]


def norms(x, weight, variance):
    grad, rows = x.sin(), x.transpose(1, 3)
    _, mean, rstd = aten.native_layer_norm(rows, [4], weight, weight, 1e-5)
    layer = aten.native_layer_norm_backward(rows.sin(), rows, [4], mean, rstd, weight, weight, ALL)
    sizes = x.shape[0], 4, x.shape[2] * x.shape[3], 2
    _, mean, rstd = aten.native_group_norm(x, weight, weight, *sizes, 1e-5)
    group = aten.native_group_norm_backward(grad, x, mean, rstd, weight, *sizes, ALL)
    y, mean, rstd, _, *running = aten._batch_norm_with_update_functional(
        x, weight, weight, weight, variance, 0.1, 1e-5
    )
    batch = partial(aten.native_batch_norm_backward, grad, x, weight, weight, variance, mean, rstd)
    return layer, group, y, running, batch(True, 1e-5, ALL), batch(False, 1e-5, ALL)


def windows(x):
    def average(*options):
        return aten.avg_pool2d_backward(aten.avg_pool2d(x, *options), x, *options)

    options = [3, 3], [2, 2], [1, 1], [1, 1], False
    maxima, indices = aten.max_pool2d_with_indices(x, *options)
    return [
        aten.max_pool2d_with_indices_backward(maxima, x, *options, indices),
        average([4, 3], [3, 2], [1, 1], True, False, None),
        average([2, 2], [3, 3], [0, 0], False, True, 3),
        aten._adaptive_avg_pool2d_backward(x[..., :4, :1], x),
        aten._adaptive_avg_pool2d_backward(x, x[..., :4, :7]),
    ]


def movement(x):
    shape, corner = x.shape, x[:1, :, :6, :7]
    return [
        aten.slice_backward(x[..., 1:-1:2], shape, 3, 1, -1, 2),
        aten.select_backward(x[:, :, 0], shape, 2, -2),
        aten.unfold_backward(x.unfold(2, 3, 2), shape, 2, 3, 2),
        aten.reflection_pad2d_backward(F.pad(x, [2, 1, -1, 3]), x, [2, 1, -1, 3]),
        aten.replication_pad1d_backward(F.pad(x[0], [3, 1]), x[0], [3, 1]),
        aten.upsample_nearest2d_backward(x, shape[2:], [*shape[:2], 4, 17]),
        # PyTorch traces these only with static sizes.
        aten.upsample_bilinear2d_backward(corner, [6, 7], [1, 3, 4, 17], False),
        aten.upsample_bicubic2d_backward(corner, [6, 7], [1, 3, 4, 17], True),
    ]


def classification(x, labels, weight):
    scores = x.log_softmax(1)
    loss, total = aten.nll_loss_forward(scores, labels, weight, 1, 2)
    grad = aten.nll_loss_backward(loss, scores, labels, weight, 1, 2, total)
    return [
        aten._log_softmax_backward_data(grad, scores, 1, x.dtype),
        aten._softmax_backward_data(x, scores.exp(), 1, x.dtype),
        aten.mse_loss_backward(loss, x, scores, 1),
        aten.embedding_dense_backward(x, labels, 6, 1, True),
    ]


def attention(query, key, value):
    inputs = query, key, value
    y, total = aten._scaled_dot_product_flash_attention_for_cpu(*inputs, is_causal=True)
    backward = aten._scaled_dot_product_flash_attention_for_cpu_backward
    # Ring attention passes some of the keys, with the output for them all.
    part = query, key[:, :, :3].contiguous(), value[:, :, :3].contiguous()
    return [backward(y.sin(), *each, y, total, 0.0, True) for each in (inputs, part)]


def lstm(x, wx, wh, bias, state):
    """PyTorch's backward needs the workspace, which its forward fills only for training."""
    weights = wx, wh, bias, bias
    with torch.enable_grad():
        y, *last, workspace = aten.mkldnn_rnn_layer(
            x, *weights, state, state, True, [], 2, 3, 1, True, False, False, True
        )
    grads = y.sin(), last[0].cos(), state
    options = True, 2, 3, 1, True, True, False, [], False, workspace
    return aten.mkldnn_rnn_layer_backward(x, *weights, state, state, y, *last, *grads, *options)


def grids(x, grid):
    def backward(*options):
        grad = aten.grid_sampler_2d(x, grid, *options)
        return aten.grid_sampler_2d_backward(grad, x, grid, *options, ALL[:2])

    return backward(0, 2, False), backward(0, 1, True), backward(1, 0, False)


def bags(table, indices, offsets):
    def backward(mode):
        y, *saved = aten._embedding_bag(table, indices, offsets, True, mode, False, None, False, 1)
        return aten._embedding_bag_backward(
            y + 1, indices, offsets, *saved, 5, mode < 2, mode, False, None, 1
        )

    return list(map(backward, range(3)))


def segments(x, lengths, mask):
    """The data has ties, zeros and NaN."""

    def backward(how, initial=None, **bounds):
        y = torch.segment_reduce(x, how, initial=initial, **bounds)
        grad = torch.linspace(-2, 3, y.numel()).view_as(y)
        return aten._segment_reduce_backward(grad, y, x, how, initial=initial, **bounds)

    return [
        *(backward(how, lengths=lengths) for how in ("sum", "mean", "max", "prod")),
        *(backward(how, 2.0, offsets=lengths.cumsum(0) - 1) for how in ("min", "prod")),
        aten.masked_scatter_backward(x, mask, [4, 5]),
    ]


def lists(a, b):
    xs, ys = [a, b], [a.exp(), b.exp()]
    written = [a + 1, b + 1]
    torch._foreach_copy_(written, ys)
    torch._foreach_maximum_(written, 1.0)
    torch._foreach_addcdiv_(written, xs, ys, [0.5, 2.0])
    return [
        written,
        torch._foreach_minimum(xs, [0.0, 0.5]),
        torch._foreach_norm(xs),
        torch._foreach_norm(xs, torch.inf),
        aten._foreach_powsum(xs, 3),
        torch._foreach_pow(0.9, xs),
        torch._foreach_max(xs),
    ]


CASES = {
    # At NaN, PyTorch's vector and scalar kernels differ.
    "activations": Case(activations, given([*SPECIAL[:-4], -3.0])),
    "convolutions": Case(convolutions, floats(B, 4, H, W), floats(4, 4, 3, 3)),
    "norms": Case(norms, floats(B, 4, N, 3), floats(4), positive(4)),
    "windows": Case(windows, floats(B, 3, H, W)),
    "movement": Case(movement, floats(B, 3, H, W)),
    "classification": Case(classification, floats(N, 4), ints(N, low=0, high=4), positive(4)),
    "attention": Case(attention, floats(2, 4, N, 8), floats(2, 2, N, 8), floats(2, 2, N, 8)),
    "lstm": Case(lstm, floats(5, 2, 4), floats(12, 4), floats(12, 3), floats(12), floats(2, 3)),
    "grids": Case(grids, floats(1, 3, 4, 5), floats(1, 4, 6, 2)),
    "bags": Case(bags, floats(5, 3), given([0, 4, 0, 2, 1, 0, 3, 4]), given([0, 3, 3, 5])),
    "segments": Case(
        segments,
        given([[1, 0], [2, 3], [2, 0], [0, 3], [-1, NAN], [4, 2], [4, 5.0]]),
        given([1, 3, 0, 2, 1]),
        bools(7, 2),
    ),
    "lists": Case(lists, floats(5, 3), floats(4)),
}

test_values = compare(CASES)


def test_bags_give_no_gradient_beyond_the_last_offset():
    """Eager's gradient is uninitialised there, so it is given only the indices that count."""

    def f(table, scales, indices):
        ends = torch.tensor([0, 2, 4])
        bag = partial(F.embedding_bag, indices, table, ends, include_last_offset=True)
        return bag(mode="sum", per_sample_weights=scales[: len(indices)]) * bag(mode="sum")

    weights = torch.randn(5, 3, requires_grad=True), torch.randn(5, requires_grad=True)
    compiled = torch.compile(f, backend="taper", options={"fallback": False})
    results = compiled(*weights, torch.arange(5)), f(*weights, torch.arange(4))
    torch.testing.assert_close(*((y, torch.autograd.grad(y.sum(), weights)) for y in results))


def test_factors_in_a_tensor(tmp_path):
    """PyTorch cannot trace this overload, so it arrives only as text."""
    vector, vectors = "!torch.vtensor<[2],f32>", "!torch.list<vtensor>"
    path = tmp_path / "lists.mlir"
    path.write_text(f"""
func.func @main(%x: {vector}, %y: {vector}) -> ({vector}, {vector}) {{
  %list = torch.prim.ListConstruct %x, %y : ({vector}, {vector}) -> {vectors}
  %sums = torch.aten._foreach_addcmul.Tensor %list, %list, %list, %y
      : {vectors}, {vectors}, {vectors}, {vector} -> {vectors}
  %each:2 = torch.prim.ListUnpack %sums : {vectors} -> {vector}, {vector}
  return %each#0, %each#1 : {vector}, {vector}
}}""")
    xs = [torch.tensor([1.0, 2.0]), torch.tensor([0.5, -3.0])]
    assert_same(build(path, "interpreter")(*xs), torch._foreach_addcmul(xs, xs, xs, xs[1]))


def test_ctc_loss(tmp_path):
    """PyTorch cannot trace it either. The last sequence is too short for its labels."""
    torch.manual_seed(0)
    scores, labels = torch.randn(6, 4, 3).log_softmax(2), torch.randint(1, 3, (4, 3))
    given = scores, labels, torch.tensor([6, 4, 5, 1]), torch.tensor([3, 2, 0, 2])
    inputs = torch.randn(4), *given, *aten._ctc_loss.Tensor(*given, 0, True)
    types = [
        f"!torch.vtensor<{list(x.shape)},{'f32' if x.is_floating_point() else 'si64'}>"
        for x in inputs
    ]
    names = [f"%x{i}" for i in range(len(inputs))]
    path = tmp_path / "ctc.mlir"
    path.write_text(f"""
func.func @main({", ".join(map("{}: {}".format, names, types))}) -> {types[1]} {{
  %blank = torch.constant.int 0
  %true = torch.constant.bool true
  %grad = torch.aten._ctc_loss_backward.Tensor {", ".join(names)}, %blank, %true
      : {", ".join(types)}, !torch.int, !torch.bool -> {types[1]}
  return %grad : {types[1]}
}}""")
    assert_same(build(path, "cpu")(*inputs), [aten._ctc_loss_backward.Tensor(*inputs, 0, True)])
