"""Calling, pinning and specialising ONNX models."""

import copy
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import taper
from taper.onnx import program as onnx_program

pytestmark = pytest.mark.filterwarnings("ignore:the saved program takes only")

X = np.arange(6, dtype="float32").reshape(2, 3)


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "my": 1]> g {graph}')


def ints(*values):
    return np.array(values, "int64")


PAIR = parse("(float[N,3] x, float[N,3] y) => (float[N,3] s, d) { s = Add(x, y) d = Sub(x, y) }")
UNSQUEEZE = parse("(float[N,3] x, int64[1] axes) => (y) { y = Unsqueeze(x, axes) }")
WEIGHTED = parse("(float[N,3] x, float[3] w) => (y) <float[3] w = {1, 2, 3}> { y = Mul(x, w) }")


@pytest.fixture
def compiled(monkeypatch):
    """Grows by one for each program that is compiled."""
    programs = []

    class Counted(taper.Program):
        def __init__(self, *args):
            super().__init__(*args)
            programs.append(self)

    monkeypatch.setattr(onnx_program, "Program", Counted)
    return programs


def reload(program, folder):
    program.save(folder / "saved.taper")
    return taper.load(folder / "saved.taper")


class TestCalls:
    def test_by_position_name_and_dict(self, tmp_path):
        model = parse(
            '(float[N,3] "in:0", float[3] self) => ("a/b", n) '
            '{ "a/b" = Add("in:0", self) n = Neg(self) }'
        )
        program = taper.compile(model, threads=1)
        named = {"self": X[0], "in:0": X}
        for each in (
            program,
            reload(program, tmp_path),
            taper.compile(taper.lower(model, to="linalg")),
        ):
            assert list(map(str, each.inputs)) == ["in:0: float32[?, 3]", "self: float32[3]"]
            assert list(map(str, each.outputs)) == ["a/b: float32[?, 3]", "n: float32[3]"]
            for results in (each(X, X[0]), each(X, self=X[0]), each(**named), each(named)):
                total, negated = results
                assert results["a/b"] is total and results[-1] is results["n"] is negated
                assert_array_equal(total, X + X[0], strict=True)
            with pytest.raises(taper.Error, match="unknown argument 'z'"):
                each(named | {"z": X})
        assert isinstance(results, tuple) and list(dict(results)) == ["a/b", "n"]
        assert_array_equal(pickle.loads(pickle.dumps(results))["n"], -X[0])
        with pytest.raises(KeyError, match="the outputs are"):
            results["z"]
        assert program.threads == 1 and not program.state and copy.deepcopy(program) is program
        assert repr(program).startswith("<taper.Program (in:0: float32[?, 3], ")

    def test_one_input_and_output(self, tmp_path):
        path = tmp_path / "model.onnxtxt"
        path.write_text(onnx.printer.to_text(parse("(float[2,3] x) => (y) { y = Neg(x) }")))
        program = taper.compile(path)
        for each in (program, reload(program, tmp_path)):
            assert_array_equal(each({"x": X}), -X, strict=True)

    def test_tensors_give_tensors(self):
        import torch

        result = taper.compile(UNSQUEEZE)(torch.from_numpy(X), torch.tensor([1]))
        assert torch.equal(result, torch.from_numpy(X[:, None]))
        constant = parse("() => (y) { y = Constant<value_ints = [1, 2]>() }")
        assert isinstance(taper.compile(constant)(), np.ndarray)

    @pytest.mark.parametrize("model", [PAIR, UNSQUEEZE], ids=["general", "specialised"])
    def test_wrong_arguments(self, model, compiled):
        other = X if model is PAIR else ints(0)
        program = taper.compile(model, (X, other))
        for value, got in [
            (X.astype("f8"), r"float64\[2, 3\]"),
            (X.T, r"float32\[3, 2\]"),
            ([1.0], "a value of type list"),
        ]:
            with pytest.raises(
                taper.Error, match=rf"'x': expected float32\[\?, 3\], but got {got}"
            ):
                program(value, other)
            with pytest.raises(taper.Error, match="'x': expected"):
                taper.compile(model, (value, other))
        with pytest.raises(taper.Error, match="is missing"):
            program(X)
        assert len(compiled) == 1

    def test_dims_of_one_name_may_differ(self, compiled, tmp_path):
        program = taper.compile(PAIR, (X, X))
        for x, y in [(X[:1], X[:1]), (X, X[1:]), (X[1:], X), (X, X)]:
            assert_array_equal(program(x, y)["d"], x - y, strict=True)
        assert len(compiled) == 2
        with pytest.raises(taper.Error):
            program(X, np.concatenate([X, X]))
        with pytest.raises(taper.Error, match="to agree with dim 0 of argument 'x'"):
            reload(program, tmp_path)(X, X[1:])

    def test_an_initializer_may_be_replaced(self, compiled, tmp_path):
        program = taper.compile(WEIGHTED)
        assert [each.name for each in program.inputs] == ["x"]
        for w in X:
            assert_array_equal(program(X, w=w), X * w)
            assert_array_equal(program(X), X * [1, 2, 3])
        assert len(compiled) == 2
        with pytest.raises(taper.Error, match="got 2 positional arguments"):
            program(X, X[0])
        with pytest.raises(taper.Error, match="unknown argument 'w'"):
            reload(program, tmp_path)(X, w=X[0])
        replaced = reload(taper.compile(WEIGHTED, kwargs={"x": X, "w": X[0]}), tmp_path)
        assert_array_equal(replaced(X, w=X[1]), X * X[1])

    def test_sequences_and_optionals(self, compiled, tmp_path):
        program = taper.compile(
            parse("""(seq(float[N]) s, float[2,3] x, optional(float[3]) o) => (t, y, p) {
                t = Identity(s) y = Neg(x) p = Identity(o) }""")
        )
        assert list(map(str, program.inputs))[::2] == [
            "s: list of float32[?]",
            "o: optional float32[3]",
        ]
        for members, optional in [([X[0], X], None), ([X[0, :1], X.T], None), ([], X[0])]:
            t, y, p = program(members, X, optional)
            assert [each.tolist() for each in t] == [each.tolist() for each in members]
            assert_array_equal(y, -X)
            assert p is None if optional is None else p.tolist() == optional.tolist()
        assert len(compiled) == 2 and program([], X)["p"] is None
        assert program.call_flat([[], X, None], tensors=False)[::2] == [[], None]
        with pytest.raises(taper.Error, match=r"'s\[1\]': expected float32"):
            program([X, ints(1)], X)
        saved = reload(program, tmp_path)
        assert [each.name for each in saved.outputs] == ["t[0]", "t[1]", "y"]
        assert_array_equal(saved(s=[X[1], X], x=X)["t"][1], X)
        with pytest.raises(taper.Error, match="expected a list of length 2"):
            saved([X[0]], X)
        with pytest.raises(taper.Error, match="'o': expected None"):
            saved([X[0], X], X, X[0])

    def test_inputs_of_other_kinds(self):
        with pytest.raises(taper.UnsupportedError, match="input 'x'"):
            taper.compile(parse("(map(int64, float) x) => (y) { y = Identity(x) }"))
        with pytest.raises(taper.UnsupportedError, match="string of the input 'x'"):
            taper.compile(parse("(string[1] x) => (y) { y = Identity(x) }"))


class TestPins:
    @pytest.mark.parametrize(
        ("pins", "shapes"),
        [
            ({"N": 2}, [(2, 3), (2, 3)]),
            ({"x": (2, None)}, [(2, 3), (2, 3)]),
            ({"x": [2, 3], "y": (1, 3)}, [(2, 3), (1, 3)]),
            ({}, [(None, 3), (None, 3)]),
        ],
    )
    def test_shapes(self, pins, shapes):
        assert [x.shape for x in taper.compile(PAIR, dynamic_shapes=pins).inputs] == shapes

    def test_tosa(self):
        assert "tensor<2x3xf32>" in str(taper.lower(PAIR, to="tosa", dynamic_shapes={"N": 2}))

    @pytest.mark.parametrize(
        ("pins", "message"),
        [
            ({"M": 1}, r"cannot pin 'M': .* \['x', 'y'\].* \['N'\]"),
            ({"N": -1}, "at least 0"),
            ({"N": True}, "at least 0"),
            ({"x": (1,)}, "gives it 2 dims"),
            ({"x": (1, 4)}, "dim 1 of 'x' to 4, since the model has 3"),
            ({"x": (1, 3), "N": 2}, "since 'N' is pinned to 2"),
            ({"x": {0: 1}}, "a shape is a tuple"),
            ([(1, 3)], "is a dict"),
            ({"N": 5}, r"expected float32\[5, 3\], but got float32\[2, 3\]"),
        ],
    )
    def test_errors(self, pins, message):
        with pytest.raises(taper.Error, match=message):
            taper.compile(PAIR, (X, X), dynamic_shapes=pins)


class TestSpecialisation:
    def test_each_value_compiles_once(self, compiled):
        program = taper.compile(UNSQUEEZE)
        assert not compiled and str(program.outputs[0]) == "y: unknown[...]"
        calls = [(X[:rows], axis) for rows in (1, 2) for axis in (0, 2)] * 4
        with ThreadPoolExecutor(4) as pool:
            results = pool.map(lambda call: program(call[0], ints(call[1])), calls)
        for result, (x, axis) in zip(results, calls, strict=True):
            assert_array_equal(result, np.expand_dims(x, axis), strict=True)
        assert len(compiled) == 2 and str(program.outputs[0]) == "y: float32[...]"

    def test_the_cache_is_bounded(self, compiled, monkeypatch):
        monkeypatch.setattr(onnx_program, "_MOST_VARIANTS", 2)
        program = taper.compile(UNSQUEEZE, (X, ints(0)))
        counts = []
        for axis in (0, 1, 2, 1, -1, 1, 0, 2):
            assert program(X, ints(axis)).shape == np.expand_dims(X, axis).shape
            counts.append(len(compiled))
        assert counts == [1, 2, 3, 3, 4, 4, 4, 5]

    def test_a_rank_fixes_no_size(self, compiled):
        program = taper.compile(parse("(float[] x) => (y) { y = Neg(x) }"))
        for x in (X, X.T, X[0], X[0, 0]):
            assert_array_equal(program(x), -x)
        assert len(compiled) == 3

    def test_a_shape_fixes_no_value(self, compiled):
        program = taper.compile(parse("(float[N,M] x) => (y) { n = Neg(x) y = Squeeze(n) }"))
        for x in (X[:1], X[1:], X):
            assert_array_equal(program(x), -x.squeeze(), strict=True)
        assert len(compiled) == 2

    def test_what_is_kept_checks_its_value(self, tmp_path):
        with pytest.raises(taper.Error, match=r"without example inputs or a call.*'axes'"):
            taper.compile(UNSQUEEZE).save(tmp_path / "early.taper")
        with pytest.raises(taper.UnsupportedError, match=r"example inputs.*'axes':\n.*node 0"):
            taper.lower(UNSQUEEZE, to="core")
        program = taper.compile(UNSQUEEZE, (X, ints(1)))
        program(X, ints(0))
        taper.lower(UNSQUEEZE, (X, ints(1)), to="linalg").save(tmp_path / "module.mlir")
        as_torch = taper.lower(UNSQUEEZE, (X, ints(1)), to="torch")
        with pytest.warns(UserWarning, match="takes only the value of 'axes'"):
            program.save(tmp_path / "warns.taper")
        for each in (
            reload(program, tmp_path),
            *map(taper.compile, [tmp_path / "module.mlir", as_torch]),
        ):
            assert each(X[:1], ints(1)).shape == (1, 1, 3)
            with pytest.raises(taper.Error, match=r"'axes' must be \[1\]"):
                each(X, ints(0))

    def test_a_float_is_checked_by_its_bits(self, tmp_path):
        model = parse("""(float[2,3] x, float[1] f) => (y, r) {
            axes = Cast<to = 7>(f) y = Unsqueeze(x, axes) r = Reciprocal(f) }""")
        zero = np.zeros(1, "float32")
        program = taper.compile(model, (X, zero))
        assert program(X, -zero)["r"] == -np.inf
        with pytest.raises(taper.Error, match=r"'f' must be \[0.0\]"):
            reload(program, tmp_path)(X, -zero)

    def test_an_export_without_checks_drops_the_argument(self, tmp_path):
        examples, pins = (X, ints(1)), {"N": 2}
        with warnings.catch_warnings(action="error"):
            assert '"axes"' not in str(taper.lower(UNSQUEEZE, examples, to="stablehlo"))
            module = taper.lower(UNSQUEEZE, examples, to="tosa", dynamic_shapes=pins)
        program = reload(taper.compile(module), tmp_path)
        assert len(program.inputs) == 1 and program(X).shape == program(*examples).shape
        with pytest.raises(taper.Error, match=r"'axes': expected int64\[1\] \[1\]"):
            program(X, ints(0))
        core = taper.lower(UNSQUEEZE, examples, to="core", dynamic_shapes=pins)
        with pytest.warns(UserWarning, match="'tosa' cannot check"):
            taper.lower(core, to="tosa")

    @pytest.mark.parametrize("x", ["float[2]", "float[]"])
    def test_missing_operators_are_listed_at_once(self, x):
        model = parse(
            f"({x} x, int64[1] a) => (y) {{ u = Unsqueeze(x, a) v = my.One(u) y = my.Two(v) }}"
        )
        with pytest.raises(taper.UnsupportedError, match=r"my.One .*\n.*my.Two") as caught:
            taper.compile(model)
        assert "Unsqueeze" not in str(caught.value)

    def test_later_changes_do_not_reach_the_program(self):
        model = copy.deepcopy(WEIGHTED)
        model.graph.input.append(onnx.helper.make_tensor_value_info("unused", 1, None))
        program = taper.compile(model)
        model.graph.initializer[0].float_data[0] = 9
        assert_array_equal(program(X, X), X * [1, 2, 3])
