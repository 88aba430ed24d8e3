"""`taper.compile` and `taper.lower`: their sources, results and errors."""

import os
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

import taper

CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture
def model():
    return nn.Sequential(nn.Linear(4, 3), nn.ReLU()).requires_grad_(False)


@pytest.fixture
def x():
    return torch.randn(2, 4)


class TestSources:
    def test_module_whose_weights_are_frozen(self, model, x):
        program, expected = taper.compile(model, (x,)), model(x)
        model[0].weight.add_(1)
        torch.testing.assert_close(program(x), expected)

    @pytest.mark.parametrize("function", [lambda x: x.sin(), torch.sin])
    def test_function(self, function, x):
        torch.testing.assert_close(taper.compile(function, (x,))(x), x.sin())

    @pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
    def test_transformer_layer_in_any_mode(self, mode):
        model = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
        with mode():
            x = torch.randn(2, 3, 8)
            torch.testing.assert_close(taper.compile(model, (x,))(x), model(x))

    def test_numpy_examples(self, model, x):
        actual = taper.compile(model, [x.numpy()])(x.numpy())
        assert isinstance(actual, np.ndarray)
        torch.testing.assert_close(torch.from_numpy(actual), model(x))

    def test_exported_program_and_its_file(self, model, x, tmp_path):
        exported = torch.export.export(model, (x,), dynamic_shapes=({0: Dim("batch")},))
        torch.export.save(exported, tmp_path / "model.pt2")
        for source in exported, tmp_path / "model.pt2", str(tmp_path / "model.pt2"):
            torch.testing.assert_close(taper.compile(source)(input=x[:1]), model(x[:1]))

    @pytest.mark.parametrize("stage", ["torch", "core", "linalg"])
    def test_lowered_module_and_its_files(self, model, x, stage, tmp_path):
        module = taper.lower(model, (x,), to=stage)
        assert module.stage == stage
        text = str(module)
        for name in "model.mlir", "model.mlirbc":
            module.save(tmp_path / name)
            torch.testing.assert_close(taper.compile(tmp_path / name)(x), model(x))
        torch.testing.assert_close(taper.compile(module)(x), model(x))
        assert str(module) == text == (tmp_path / "model.mlir").read_text()

    def test_module_outlives_its_file(self, model, x, tmp_path):
        taper.lower(model, (x,), to="torch").save(path := tmp_path / "model.mlirbc")
        module = taper.lower(path, to="core")
        path.write_bytes(b"")
        torch.testing.assert_close(taper.compile(module)(x), model(x))


class TestCalls:
    def test_nested_arguments_and_results(self, x):
        pair = namedtuple("Pair", "low high")

        def f(batch, *, scale):
            y = batch["a"] * scale + batch["b"][0]
            return {"range": pair(y - 1, y + 1), "rest": [None, 3, y.shape[0]]}

        program = taper.compile(f, ({"a": x, "b": [x + 1]},), kwargs={"scale": x * 2})
        batch = {"a": x * 3, "b": [x]}
        actual, expected = program(batch, scale=x), f(batch, scale=x)
        torch.testing.assert_close(actual, expected)
        assert type(actual["range"]) is pair
        assert [each.name for each in program.inputs] == ["batch['a']", "batch['b'][0]", "scale"]

    def test_hugging_face_output(self):
        transformers = pytest.importorskip("transformers")
        config = transformers.BertConfig(
            vocab_size=9,
            hidden_size=8,
            num_hidden_layers=1,
            num_attention_heads=2,
            intermediate_size=8,
        )
        model = transformers.BertModel(config).eval().requires_grad_(False)
        ids = torch.ones(2, 4, dtype=torch.long)
        sizes = {0: Dim("batch"), 1: Dim("length", max=16)}
        program = taper.compile(
            model,
            kwargs={"input_ids": ids, "attention_mask": ids},
            dynamic_shapes={"input_ids": sizes, "attention_mask": sizes},
        )
        ids, mask = torch.tensor([[3, 8, 5]]), torch.tensor([[1, 1, 0]])
        actual, expected = program(ids, attention_mask=mask), model(ids, attention_mask=mask)
        assert type(actual) is type(expected)
        torch.testing.assert_close(dict(actual), dict(expected))
        assert [each.name for each in program.outputs] == list(expected)

    def test_fixed_argument_is_checked(self, x):
        program = taper.compile(lambda x, power: x**power, (x, 2))
        torch.testing.assert_close(program(x, 2), x**2)
        with pytest.raises(taper.Error, match=r"'power': expected 2, .* but got 3"):
            program(x, 3)

    def test_written_input(self, x):
        program = taper.compile(lambda x: x.mul_(2).sum(), (x,))
        expected = x * 2
        torch.testing.assert_close((program(x), x), (expected.sum(), expected))

    def test_result_has_the_layout_of_eager(self):
        x = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
        program = taper.compile(torch.relu, (x,))
        torch.testing.assert_close(program(x), x.relu(), check_stride=True)
        torch.testing.assert_close(program(x.contiguous()), x.relu())

    def test_saved_program_needs_neither_pytorch_nor_the_compiler(self, tmp_path):
        taper.compile(lambda x: x * 2, (torch.ones(2),)).save(tmp_path / "double.taper")
        script = (
            "import sys, numpy, taper\n"
            "print(taper.load(sys.argv[1])(numpy.float32([1, 3])))\n"
            "print([name for name in ('torch', 'taper._compiler') if name in sys.modules])"
        )
        environment = {**os.environ, "PYTHONPATH": str(Path(taper.__file__).parents[1])}
        command = [sys.executable, "-c", script, tmp_path / "double.taper"]
        output = subprocess.check_output(command, env=environment, text=True)
        assert output.splitlines() == ["[2. 6.]", "[]"]


class TestLowering:
    @pytest.mark.parametrize("keep", ["aten.lerp", ["aten.lerp.Tensor"], [torch.ops.aten.lerp]])
    def test_keep(self, keep, x):
        def f(x):
            return torch.lerp(x, x + 1, x * 2)

        assert "torch.aten.lerp" not in str(taper.lower(f, (x,), to="torch"))
        assert "torch.aten.lerp.Tensor" in str(taper.lower(f, (x,), to="torch", keep=keep))
        assert 'core.composite "aten.lerp' in str(taper.lower(f, (x,), to="core", keep=keep))

    @pytest.mark.parametrize("stage", ["torch", "core", "linalg"])
    def test_function_without_operators(self, stage, x):
        module = taper.lower(lambda x: x, (x,), to=stage)
        assert module.stage == stage
        torch.testing.assert_close(taper.compile(module)(x), x)

    def test_text_with_locations_and_without_weights(self, model, x, tmp_path):
        text = taper.lower(model, (x,), to="core").text(weights=False, locations=True)
        assert "test_api.py" in text and "aten.linear" in text and '"0x' not in text
        (tmp_path / "bare.mlir").write_text(text)
        with pytest.raises(taper.Error, match="weight"):
            taper.compile(tmp_path / "bare.mlir")


class TestBadInput:
    @pytest.mark.parametrize(
        ("options", "error", "message"),
        [
            ({"target": "cuda:99"}, taper.UnsupportedError, "unsupported target='cuda:99': "),
            ({"target": "gpu"}, taper.Error, "unknown target='gpu'"),
            ({"threads": 0}, taper.Error, "threads must be"),
            ({"dynamic_shapes": ({5: Dim("n")}, None)}, taper.Error, "cannot trace"),
        ],
    )
    def test_options_of_compile(self, model, x, options, error, message):
        with pytest.raises(error, match=message):
            taper.compile(model, (x,), **options)

    @pytest.mark.parametrize(
        ("options", "error", "message"),
        [
            ({"to": "core", "options": {"level": "none"}}, taper.Error, "only to='tosa'"),
            ({"to": "llvm"}, taper.Error, "unknown to='llvm'"),
            ({"to": "core", "keep": ["aten.rleu"]}, taper.Error, "aten.rleu"),
            ({"to": "torch", "keep": ["aten.rleu"]}, taper.Error, "aten.rleu"),
        ],
    )
    def test_options_of_lower(self, model, x, options, error, message):
        with pytest.raises(error, match=message):
            taper.lower(model, (x,), **options)

    def test_sources_and_examples(self, model, x):
        with pytest.raises(taper.Error, match="cannot compile a dict"):
            taper.compile({})
        with pytest.raises(taper.Error, match="must be a tuple of example arguments, not a Tensor"):
            taper.compile(model, x)
        with pytest.raises(taper.Error, match="cannot trace"):
            taper.compile(model, (x.t(),))
        with pytest.raises(taper.UnsupportedError, match="cannot trace"):
            taper.compile(lambda x: x + 1 if x.sum() > 0 else x, (x,))
        with pytest.raises(taper.UnsupportedError, match="argument x: unsupported device meta"):
            taper.compile(lambda x: x + 1, (x.to("meta"),))

    @pytest.mark.parametrize(
        ("name", "content", "message"),
        [
            ("absent.mlir", None, "cannot read .*absent.mlir"),
            ("absent.pt2", None, "cannot read .*absent.pt2"),
            ("model.txt", b"", "expected .pt2, .onnx, .onnxtxt, .mlir or .mlirbc"),
            ("absent.onnx", None, "absent.onnx"),
            ("junk.pt2", b"junk", "holds no exported program"),
            ("junk.mlir", b"\n\n  junk \xff", "junk.mlir:3:8"),
            ("cut.mlirbc", b"ML\xefR\x0d", "cut.mlirbc"),
            ("empty.mlir", b"", "function"),
        ],
    )
    def test_files(self, name, content, message, tmp_path):
        if content is not None:
            (tmp_path / name).write_bytes(content)
        with pytest.raises(taper.Error, match=message):
            taper.compile(tmp_path / name)

    @pytest.mark.parametrize("resources", ["", 'w: "0x040000000000803F"'])
    def test_weight_without_all_its_data(self, resources, tmp_path):
        (path := tmp_path / "model.mlir").write_text(
            """func.func @main() -> !torch.vtensor<[99],f32> {
              %0 = torch.vtensor.literal(dense_resource<w> : tensor<99xf32>)
                  : !torch.vtensor<[99],f32>
              return %0 : !torch.vtensor<[99],f32>
            }
            {-# dialect_resources: {builtin: {RESOURCES}} #-}""".replace("RESOURCES", resources)
        )
        with pytest.raises(taper.Error, match="weight"):
            taper.compile(path)
        with pytest.raises(taper.Error, match="weight"):
            taper.lower(path, to="core").interpret()

    def test_module(self, tmp_path):
        module = taper.lower(CASES / "where.mlir", to="core")
        with pytest.raises(taper.Error, match="at stage 'core', and cannot go back to 'torch'"):
            taper.lower(module, to="torch")
        with pytest.raises(taper.Error, match="takes no `dynamic_shapes`"):
            taper.compile(module, dynamic_shapes=({0: Dim("n")},))
        with pytest.raises(taper.Error, match=r"cannot write .*absent"):
            module.save(tmp_path / "absent" / "where.mlir")


def test_dynamic_size_of_zero_follows_the_declared_range(model, x):
    def f(x):
        y = model(x)
        return y.softmax(0), y.mean(0), y.t() @ y, y.flatten(), torch.cat([y, y]).cumsum(0)

    program = taper.compile(f, (torch.randn(5, 4),), dynamic_shapes=({0: Dim.DYNAMIC},))
    with pytest.raises(taper.Error, match=r"has size 0.*at least"):
        program(x[:0])

    program = taper.compile(f, (x,), dynamic_shapes=({0: Dim("n", min=0)},))
    for rows in x[:0], x[:1], x:
        torch.testing.assert_close(program(rows), f(rows), equal_nan=True)


def test_argument_that_is_returned_comes_back_as_a_copy(x):
    y = x.clone()
    program, before = taper.compile(lambda x, y: (x.add_(1), y), (x.clone(), y)), x.clone()
    results = program(x, y)
    torch.testing.assert_close(results, (before + 1, before))
    for result in results:
        result.zero_()
    torch.testing.assert_close((x, y), (before + 1, before))
