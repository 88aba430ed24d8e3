"""Whole ONNX models, unmodified, against ONNX Runtime."""

import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from torch import nn

import taper
from benchmarks import models, onnx_export

LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"


def open_session(source, optimise=True):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    is_proto = isinstance(source, onnx.ModelProto)
    return onnxruntime.InferenceSession(source.SerializeToString() if is_proto else source, options)


def measure_error(actual, expected):
    return models.relative_error(*([torch.tensor(x) for x in each] for each in (actual, expected)))


def check(source, feeds, **options):
    """One program serves every feed."""
    program, session = taper.compile(source), open_session(source, **options)
    assert len({id(program.resolve(feed)[0]) for feed in feeds}) == 1
    for feed in feeds:
        actual = program.call_flat([feed[each.name] for each in program.inputs], tensors=False)
        error = measure_error(actual, session.run(None, feed))
        print(f"{next(iter(feed.values())).shape}: {error:.1e}")
        assert error <= models.TOLERANCE


def list_composites(source):
    text = taper.lower(source, to="core").text(weights=False)
    return re.findall(r'core\.composite "(\w+)"', text)


def draw_text(batch, length):
    rng = np.random.default_rng(length)
    mask = np.arange(length) < length - np.arange(batch)[:, None] * (length // 4)
    ids = rng.integers(1000, 30000, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask.astype("int64"), "token_type_ids": ids * 0}


LENGTHS = [(1, 1), (1, 7), (3, 33), (2, 128), (1, 512)]


def test_minilm():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    check(path, [draw_text(*each) for each in LENGTHS])
    found = list_composites(path)
    assert [found.count(name) for name in ("attention", "gelu", "layer_norm")] == [6, 6, 13]


def test_quantised_minilm():
    """A last bit can tip a quantiser's rounding, and the layers after it magnify that.

    So the graph is cut before each quantiser, and every piece gets ONNX Runtime's own values. The
    whole model is held to how far ONNX Runtime's optimised results lie from its plain ones.
    """
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    feeds = [draw_text(*each) for each in LENGTHS]
    program, optimised = taper.compile(path), open_session(path)
    model = onnx.load(path)
    quantisers = [node for node in model.graph.node if node.op_type == "DynamicQuantizeLinear"]
    model.graph.output.extend(onnx.ValueInfoProto(name=node.input[0]) for node in quantisers)
    plain = open_session(model, optimise=False)
    results = [plain.run(None, feed) for feed in feeds]
    errors, spreads = [], []
    for feed, (expected, *_) in zip(feeds, results, strict=True):
        errors.append(measure_error([program(feed)], [expected]))
        spreads.append(measure_error(optimised.run(None, feed), [expected]))
    print(f"whole: {max(errors):.1e}, and ONNX Runtime against itself: {max(spreads):.1e}")
    assert max(errors) <= max(spreads)

    for i, node in enumerate(quantisers):
        node.input[0] = f"cut{i}"
        sizes = ["batch_size", "sequence_length", results[0][i + 1].shape[-1]]
        model.graph.input.append(onnx.helper.make_tensor_value_info(f"cut{i}", 1, sizes))
    for feed, (_, *values) in zip(feeds, results, strict=True):
        feed.update({f"cut{i}": value for i, value in enumerate(values)})
    check(model, feeds, optimise=False)


def test_piper():
    path = hf_hub_download(
        "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    )
    rng = np.random.default_rng(0)
    feeds = [
        {
            "input": rng.integers(1, 100, (1, length)),
            "input_lengths": np.array([length]),
            # The first and the last scale the noise.
            "scales": np.array([0, speed, 0], "float32"),
        }
        for length, speed in [(3, 1), (21, 1), (60, 1.3)]
    ]
    check(path, feeds)


def put_weights_in(model):
    """The files make every weight with ConstantOfShape. These keep activations near 1."""
    rng, graph = np.random.default_rng(0), model.graph
    shapes = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    roles = {name: (node.op_type, i) for node in graph.node for i, name in enumerate(node.input)}
    for node in [each for each in graph.node if each.op_type == "ConstantOfShape"]:
        name, shape = node.output[0], shapes[node.input[0]]
        if len(shape) > 1:
            fan_in = np.prod(shape[1:]) if roles[name][0] != "Reshape" else shape[-1]
            values = rng.standard_normal(shape, "float32") * np.float32(fan_in**-0.5)
        elif roles[name] in [("BatchNormalization", 1), ("BatchNormalization", 4)]:
            values = rng.uniform(0.8, 1.2, shape)
        else:
            values = (
                rng.uniform(0.8, 1.2, shape)
                if name.endswith("_w_0")
                else rng.normal(0, 0.01, shape)
            )
        graph.initializer.append(numpy_helper.from_array(values.astype("float32"), name))
        graph.input.append(onnx.helper.make_tensor_value_info(name, 1, shape.tolist()))
        graph.node.remove(node)
    # Probabilities hide most of what the logits would show.
    if graph.node[-1].op_type == "Softmax":
        graph.output.append(onnx.helper.make_empty_tensor_value_info(graph.node[-1].input[0]))
    return model


@pytest.mark.parametrize("path", sorted(LIGHT.glob("*.onnx")), ids=lambda path: path.stem)
def test_zoo(path):
    model = put_weights_in(onnx.load(path))
    session = open_session(model)
    (argument,) = session.get_inputs()
    images = np.random.default_rng(1).standard_normal((2, *argument.shape), "float32")
    feeds = [{argument.name: images[0]}, {argument.name: images[1] * 2 + 1}]
    # A result that hardly depends on the input would hide most faults.
    assert measure_error(*(session.run(None, each) for each in feeds)) > 50 * models.TOLERANCE
    del session
    check(model, feeds)


def layer(inputs, outputs, size, stride=1):
    padding, convolution = nn.ReflectionPad2d(size // 2), nn.Conv2d(inputs, outputs, size, stride)
    return nn.Sequential(padding, convolution, nn.InstanceNorm2d(outputs, affine=True))


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


@pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "opset14"])
def test_style_transfer(dynamo, tmp_path):
    """The network of Johnson, Alahi and Fei-Fei, with instance norm and upsampling."""
    torch.manual_seed(0)
    relu, double = nn.ReLU(), nn.Upsample(scale_factor=2)
    network = nn.Sequential(
        *(layer(3, 32, 9), relu, layer(32, 64, 3, 2), relu, layer(64, 128, 3, 2), relu),
        *(Residual(layer(128, 128, 3), relu, layer(128, 128, 3)) for _ in range(5)),
        *(double, layer(128, 64, 3), relu, double, layer(64, 32, 3), relu, layer(32, 3, 9)[:2]),
    ).eval()
    path, axes = tmp_path / "style.onnx", {2: "height", 3: "width"}
    options = (
        {"dynamic_shapes": (axes,)}
        if dynamo
        else {"dynamic_axes": {"x": axes}, "opset_version": 14}
    )
    example = (torch.randn(1, 3, 64, 48),)
    torch.onnx.export(network, example, path, input_names=["x"], dynamo=dynamo, **options)
    check(path, [{"x": torch.randn(1, 3, *size).numpy()} for size in [(224, 224), (45, 70)]])


@pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "opset14"])
@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v2", "vit", "bert", "gpt2"])
def test_exported(name, dynamo, tmp_path):
    path = onnx_export.export(models.load(name), tmp_path / "a.onnx", dynamo=dynamo, dynamic=True)
    if name in ("bert", "gpt2"):
        texts = draw_text(1, 128), draw_text(2, 19)
        feeds = [{"input0": x["input_ids"], "input1": x["attention_mask"]} for x in texts]
    else:
        feeds = [{"input0": torch.randn(batch, *models.IMAGE[1:]).numpy()} for batch in (1, 2)]
    check(path, feeds)
    if name in ("vit", "bert", "gpt2"):
        found = list_composites(path)
        assert [found.count(each) for each in ("attention", "gelu", "layer_norm")] == [12, 12, 25]
    for file in tmp_path.iterdir():
        file.unlink()
