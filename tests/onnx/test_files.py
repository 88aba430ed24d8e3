"""Files as people have them, and files that are broken."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import taper
from taper.onnx import sources
from tests.onnx.harness import assert_same, run_onnxruntime, weights

X, W = weights(2, 40), weights(40, 64)
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 10240\n"


def parse(text, ir_version=10, opset=21):
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}, "my": 1]>'
    return onnx.parser.parse_model(f"{header} g {text}")


def make_model(inputs="float[N,40] x", **versions):
    model = parse(f"({inputs}) => (float[N,64] y) {{ p = MatMul(x, w) y = Relu(p) }}", **versions)
    model.graph.initializer.append(numpy_helper.from_array(W, "w"))
    return model


def check(source):
    assert_same([taper.compile(source)(X)], [np.maximum(X @ W, 0)])


def save(model, path):
    path.write_bytes(model.SerializeToString())
    return path


def save_outside(path, location="w.bin", **entries):
    model = make_model()
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        weight.external_data.add(key=key, value=str(value))
    return save(model, path)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "folder").mkdir()
    return tmp_path / "folder" / "model.onnx"


class TestValid:
    def test_raw_and_listed_data(self, path):
        model = make_model()
        check(save(model, path))
        model.graph.initializer[0].CopyFrom(helper.make_tensor("w", 1, W.shape, W.ravel()))
        check(save(model, path))
        check(model)

    def test_text(self, path):
        onnx.save(make_model(), path.with_suffix(".onnxtxt"))
        check(path.with_suffix(".onnxtxt"))

    def test_external_data(self, path):
        onnx.save(make_model(), path, save_as_external_data=True, location="all.data")
        check(path)
        with pytest.raises(taper.Error, match="external data is not loaded"):
            taper.compile(onnx.load(path, load_external_data=False))

    def test_external_data_beyond_4_gb_and_unaligned(self, path):
        offset = 2**32 + 3
        with path.with_name("w.bin").open("wb") as file:
            file.seek(offset)
            file.write(W.tobytes())
        check(save_outside(path, offset=offset))

    def test_links_as_in_a_download_cache(self, path, tmp_path):
        (blobs := tmp_path / "blobs").mkdir()
        W.tofile(blobs / "2")
        path.symlink_to(save_outside(blobs / "1"))
        path.with_name("w.bin").symlink_to(blobs / "2")
        check(path)

    def test_an_old_version_lists_weights_as_inputs(self):
        check(make_model("float[40,64] w, float[N,40] x", ir_version=3, opset=7))

    def test_wrong_value_info_and_order(self):
        model = make_model()
        model.graph.value_info.append(helper.make_tensor_value_info("p", TensorProto.INT8, [7]))
        model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 9
        model.graph.node.reverse()
        check(model)

    @pytest.mark.parametrize("name", ["", "a/b:0", '"\\\n', "größe", "__metadata__", "0"])
    def test_odd_names(self, name, path):
        model = make_model()
        model.graph.name = model.graph.node[0].name = name
        model.graph.initializer[0].name = model.graph.node[0].input[1] = name or "w"
        model.graph.input[0].name = model.graph.node[0].input[0] = f"{name} x"
        check(model)
        taper.lower(model, to="torch").save(path.with_suffix(".mlir"))
        check(path.with_suffix(".mlir"))

    def test_empty_optional_inputs_and_outputs(self):
        model = parse("""(float[2,40] x) => (y) <float top = {0.5}> {
            c = Clip(x, "", top) y, "" = Dropout(c, "", "") }""")
        assert_same([taper.compile(model)(X)], [np.minimum(X, np.float32(0.5))])

    def test_a_sparse_initializer(self):
        model = parse("() => (y) { y = Identity(s) }")
        values, indices = np.float32([1, 2]), np.int64([[0, 1], [1, 2]])
        parts = numpy_helper.from_array(values, "s"), numpy_helper.from_array(indices)
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
        assert taper.compile(model)().tolist() == [[0, 1, 0], [0, 0, 2]]

    def test_local_functions(self):
        model = parse("""(float[2,40] x) => (a, b) { a = my.Twice<slope = 0.3>(x) b = my.Leak(x) }
            <domain: "my", opset_import: ["": 21, "my": 1]>
            Twice <slope> (x) => (y) { h = my.Leak<alpha: float = @slope>(x) y = Add(h, h) }
            <domain: "my", opset_import: ["": 21]>
            Leak <alpha: float = 0.2> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }""")
        assert_same(taper.compile(model)(X), run_onnxruntime(model, {"x": X}))


class TestLargeModels:
    """Their weights are given up while they are compiled, and read again if need be."""

    @pytest.fixture(autouse=True)
    def _every_model_is_large(self, monkeypatch):
        monkeypatch.setattr(sources, "_LEAST_LARGE", 0)

    def test_a_replaced_initializer_reads_the_file_again(self, path):
        model = parse("""(float[N,40] x, float[1] b) => (y, t) <float[1] b = {1}> {
            p = MatMul(x, w) y = Add(p, b) t = Transpose(w) }""")
        model.graph.initializer.append(numpy_helper.from_array(W, "w"))
        for source in model, save(model, path):
            program = taper.compile(source)
            assert_same(program(X), [X @ W + 1, W.T])
            assert_same(program(X, b=np.float32([2])), [X @ W + 2, W.T])

    def test_the_callers_weights_stay(self, path):
        """Protobuf in pure Python shares its bytes."""
        script = f"""
import onnx, taper
model = onnx.load({str(save(make_model(), path))!r})
before = model.SerializeToString()
taper.compile(model)
assert model.SerializeToString() == before
"""
        environment = os.environ | {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}
        subprocess.run([sys.executable, "-c", script], env=environment, check=True)

    def test_a_changed_file_is_refused(self, path):
        model = make_model("float[N,40] x, float[N] other")
        program = taper.compile(save(model, path))
        model.graph.initializer[0].CopyFrom(numpy_helper.from_array(-W, "w"))
        save(model, path)
        with pytest.raises(taper.Error, match="has changed since it was compiled"):
            program(X, X[0])
        path.unlink()
        with pytest.raises(taper.Error, match="cannot be read again"):
            program(X, X[0])
        assert_same([program(X, X[:, 0])], [np.maximum(X @ W, 0)])


class TestBroken:
    def refuse(self, source, message):
        with pytest.raises(taper.Error, match=message):
            taper.compile(source)

    def test_every_truncation(self, path):
        data = make_model().SerializeToString()
        # The last bytes only import a domain that nothing uses.
        for length in [*range(1, 80), *range(80, len(data) - 8, 499), len(data) - 14]:
            path.write_bytes(data[:length])
            self.refuse(path, "model.onnx: .*truncated")

    @pytest.mark.parametrize(
        ("data", "message"),
        [(b"", "is empty"), (POINTER, "git lfs pull"), (b"<!DOCTYPE html>", "HTML")],
    )
    def test_other_contents(self, data, message, path):
        path.write_bytes(data)
        self.refuse(path, message)

    def test_no_file(self, path):
        self.refuse(path, "cannot read the file: No such file")

    def test_external_data(self, path):
        self.refuse(save_outside(path), "initializer 'w': its external data 'w.bin' is missing")
        path.with_name("w.bin").write_bytes(POINTER)
        self.refuse(path, "Git LFS pointer")
        W[1:].tofile(path.with_name("w.bin"))
        self.refuse(path, "too short: the file has 9,984 bytes")
        self.refuse(save_outside(path, length=8), "needs 10,240 bytes, but its data has 8")
        self.refuse(save_outside(path, offset=-1), "no count of bytes")

    def test_external_data_stays_in_the_folder(self, path, tmp_path):
        W.tofile(outside := tmp_path / "w.bin")
        path.with_name("link").symlink_to(outside)
        path.with_name("up").symlink_to(tmp_path)
        for location in ("../w.bin", "a/../../w.bin", outside, "link", "up/w.bin"):
            self.refuse(save_outside(path, location), "outside the model's folder")

    @pytest.mark.parametrize("dims", [[40, 65], [2**30, 2**20]])
    def test_a_size_that_disagrees(self, dims, path):
        model = make_model()
        model.graph.initializer[0].dims[:] = dims
        for source in model, save(model, path):
            self.refuse(source, r"'w': float32\[.*\] needs .* bytes, but its data has 10,240")

    @pytest.mark.parametrize(
        ("nodes", "message"),
        [
            ("a = Add(x, y) y = Neg(a)", "cycle: node 0 -> node 1 -> node 0"),
            ("y = Neg(z)", "nothing gives the value 'z'"),
            ("y = Neg(x) y = Abs(x)", "'y' is defined twice"),
            ("y = other.Neg(x)", "imports no opset of the domain 'other'"),
        ],
    )
    def test_graphs(self, nodes, message):
        self.refuse(parse(f"(float[2] x) => (y) {{ {nodes} }}"), message)

    def test_a_function_that_calls_itself(self):
        model = parse("""(float[2] x) => (y) { y = my.F(x) }
            <domain: "my", opset_import: ["my": 1]> F (x) => (y) { y = my.F(x) }""")
        self.refuse(model, "calls itself: 'F' -> 'F'")

    def test_unsupported_operators_are_listed_together(self):
        model = parse("""(float[2] x) => (y) {
            [first] a = my.One(x) [second] b = my.One(a) c = Neg(b) [third] y = Nothing(c) }""")
        listed = r"my\.One \(2 uses\).*'first'.*'second'.*\n.*onnx\.Nothing \(1 use\).*'third'"
        with pytest.raises(taper.UnsupportedError, match=listed):
            taper.compile(model)
