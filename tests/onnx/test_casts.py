"""Cast, CastLike and BitCast, and the narrow element types."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import taper
from tests.onnx.harness import Case, N, build, compare, floats, given, ints

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
FLOATS = [*FLOAT8, "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
POWERS = "float8_e8m0fnu"
NO_BITS = {"tosa": "cannot reach the bits of a float"}


def code_of(name):
    return helper.np_dtype_to_tensor_dtype(np.dtype(name))


def every(name):
    info = ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo
    return np.arange(2 ** info(name).bits, dtype="uint8").view(name)


def run(body, path="cpu", **arrays):
    case = Case(body, opset=28, **{name: given(x) for name, x in arrays.items()})
    inputs = list(arrays.values())
    return build(case.make_model(), path, inputs)(inputs)


def assert_bits(actual, expected):
    """NaNs may differ in their bits."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    is_number = ~np.isnan(expected.astype("float32"))
    np.testing.assert_array_equal(~np.isnan(actual.astype("float32")), is_number)
    bits = f"u{actual.itemsize}"
    np.testing.assert_array_equal(actual.view(bits)[is_number], expected.view(bits)[is_number])


CASES = {
    "ordinary": Case(
        """
        a = Cast<to = 6>(x)
        b = Cast<to = 9>(x)
        c = Cast<to = 10>(x)
        d = Cast<to = 3>(i)
        e = CastLike(i, x)
        f = Cast<to = 1>(b)
        _s = Shape(x)
        g = Cast<to = 1>(_s)
        """,
        x=floats(N, 3),
        i=ints(4, low=-300, high=300),
    ),
    "bits": Case(
        "a = BitCast<to = 6>(x)  b = BitCast<to = 1>(a)  c = BitCast<to = 2>(i)",
        opset=26,
        refused=NO_BITS,
        x=floats(N),
        i=ints(dtype="int8"),
    ),
    "through_float8": Case(
        """
        _a = Cast<to = 17>(x)
        _t = Transpose(_a)
        a = Cast<to = 1>(_t)
        _b = Cast<to = 20, saturate = 0>(x)
        b = CastLike(_b, x)
        _c = Cast<to = 24, round_mode = "nearest">(x)
        c = Cast<to = 1>(_c)
        _d = Cast<to = 22>(i)
        d = Cast<to = 6>(_d)
        s = Shape(_a)
        """,
        opset=25,
        refused=NO_BITS,
        reference=True,
        x=floats(N, 3),
        i=ints(20, low=-20, high=20),
    ),
}

test_values = compare(CASES)


def test_every_code_is_decoded():
    names = [*FLOATS, POWERS, *INTEGERS]
    body = " ".join(f"y{i} = Cast<to = 1>(x{i})" for i in range(len(names)))
    results = run(body, **{f"x{i}": every(name) for i, name in enumerate(names)})
    for name, result in zip(names, results, strict=True):
        assert_bits(result, every(name).astype("float32"))


def samples(dtype):
    """Every float16, which has all the formats' ties, and its neighbours in `dtype`."""
    halves = np.arange(2**16, dtype="uint16").view("float16")
    with np.errstate(all="ignore"):
        x = np.concatenate([halves.astype(dtype), np.array([1e30, -1e30, 1e-42], dtype)])
        return np.concatenate([x, np.nextafter(x, x * 2), np.nextafter(x, x * 0)])


def round_to_odd(x):
    """ml_dtypes goes from float64 through float32, which this keeps from making ties."""
    with np.errstate(all="ignore"):
        near = x.astype("float32")
        other = np.nextafter(near, np.where(x > near, np.inf, -np.inf).astype("float32"))
    return np.where((near != x) & np.isfinite(near) & (near.view("u4") % 2 == 0), other, near)


@pytest.mark.parametrize(
    ("dtype", "path"),
    [
        ("float16", "cpu"),
        ("float64", "cpu"),
        *(("float32", x) for x in ("cpu", "linalg", "stablehlo")),
    ],
)
def test_floats_are_rounded_once(dtype, path):
    x = samples(dtype)
    targets = [(name, 0) for name in FLOATS] + [(name, 1) for name in FLOAT8]
    body = " ".join(
        f"y{i} = Cast<to = {code_of(name)}, saturate = {saturate}>(x)"
        for i, (name, saturate) in enumerate(targets)
    )
    near = round_to_odd(x)
    for (name, saturate), result in zip(targets, run(body, path, x=x), strict=True):
        with np.errstate(all="ignore"):
            expected = numpy_helper.saturate_cast(near, name) if saturate else near.astype(name)
        assert_bits(result.view(name), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_powers_follow_their_rounding_mode(dtype):
    exact = np.outer(2.0 ** np.arange(-130, 128), [1, 1.25, 1.5, 1.75]).ravel().astype(dtype)
    x = np.concatenate([exact, np.nextafter(exact, 0), np.nextafter(exact, np.inf)])
    x = np.append(x, np.array([0, np.inf, np.nan], dtype))
    modes = [(mode, saturate) for mode in ("up", "down", "nearest") for saturate in (0, 1)]
    body = " ".join(
        f'y{i} = Cast<to = 24, round_mode = "{mode}", saturate = {saturate}>(x)'
        for i, (mode, saturate) in enumerate(modes)
    )
    for (mode, saturate), result in zip(modes, run(body, x=x), strict=True):
        # The reference departs from the specification's table outside the range.
        inside = np.clip(x, 2.0**-127, 2.0**127)
        given = inside if saturate else np.where(x == inside, x, np.nan)
        assert_bits(result, numpy_helper.to_float8e8m0(given, True, mode))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_integers_out_of_range(dtype):
    x = np.arange(-20, 20, 0.25).astype(dtype)
    body = " ".join(f"y{name} = Cast<to = {code_of(name)}>(x)" for name in INTEGERS)
    for name, result in zip(INTEGERS, run(body, x=x), strict=True):
        assert_bits(result, x.astype(name))


@pytest.mark.parametrize("name", ["float8_e5m2", "float4_e2m1fn", "int2"])
def test_movement_keeps_the_type(name, tmp_path):
    table = np.resize(every(name), (2, 3))
    case = Case(
        f"""
        a = Transpose(x)
        b = Concat<axis = 0>(x, w)
        c = Gather(w, index)
        d = Reshape(x, flat)
        e = Identity(one)
        f = If(flag) <
            then_branch = t () => (p) {{ p = Flatten<axis = 0>(x) }},
            else_branch = e () => (q) {{ q = Identity(w) }}>
        g = BitCast<to = {code_of(name)}>(w)
        h = ConstantOfShape(two)
        i = IsNaN(w)
        """,
        opset=26,
        x=given(table[::-1]),
        flag=given(True),
        w=table,
        one=table[0, 1],
        index=[1],
        flat=[-1],
        two=[2],
    )
    model = case.make_model()
    value = helper.make_attribute("value", numpy_helper.from_array(table[1, :1]))
    model.graph.node[7].attribute.append(value)
    if name in INTEGERS:
        del model.graph.node[8], model.graph.output[8]
    taper.compile(model).save(tmp_path / "program")
    program = taper.load(tmp_path / "program")
    assert program.inputs[0].dtype == program.outputs[0].dtype == name
    x = table[::-1]
    expected = [x.T, np.concatenate([x, table]), table[[1]], x.ravel(), np.asarray(table[0, 1])]
    expected += [x.reshape(1, -1), table, table[1, [0, 0]], np.isnan(table.astype("float32"))]
    for result, wanted in zip(program(x, np.array(True)), expected, strict=False):
        assert_bits(result, wanted)
    with pytest.raises(taper.Error, match=rf"expected {name}\[2, 3\], but got uint8"):
        program(x.view("uint8"), np.array(True))


def test_only_the_torch_dialect_has_the_types(tmp_path):
    values = np.array([-2, 1, 0], "int2")
    model = Case("y = Cast<to = 17>(x)  z = Identity(w)", x=given(values), w=values).make_model()
    core = str(taper.lower(model, to="core"))
    assert 'tensor<3xui8> {taper.name = "x", taper.narrow = "int2"}' in core
    assert "f8E" not in core
    text = """
    func.func @main(%x: !torch.vtensor<[3],si2>)
        -> (!torch.vtensor<[3],f8E4M3FN>, !torch.vtensor<[2],si4>)
        attributes {torch.onnx_meta.opset_version = 25 : si64} {
      %y = torch.operator "onnx.Cast"(%x) {torch.onnx.to = 17 : si64}
          : (!torch.vtensor<[3],si2>) -> !torch.vtensor<[3],f8E4M3FN>
      %z = torch.operator "onnx.Constant"() {torch.onnx.value = dense<[-3, 7]> : tensor<2xsi4>}
          : () -> !torch.vtensor<[2],si4>
      return %y, %z : !torch.vtensor<[3],f8E4M3FN>, !torch.vtensor<[2],si4>
    }"""
    (tmp_path / "cast.mlir").write_text(text)
    y, z = taper.compile(tmp_path / "cast.mlir")(values)
    assert_bits(y, np.array([-2, 1, 0], "float8_e4m3fn"))
    assert_bits(z, np.array([-3, 7], "int4"))


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("y = Add(x, x)", taper.UnsupportedError, "onnx.Add with tensors of int4"),
        (f"y = Cast<to = {TensorProto.STRING}>(x)", taper.UnsupportedError, "strings"),
        ("y = BitCast<to = 2>(x)", taper.Error, "int4 and uint8 must have one width"),
        ('y = Cast<to = 24, round_mode = "odd">(x)', taper.Error, "but is 'odd'"),
        ("_b = Cast<to = 2>(x)  y = Concat<axis = 0>(x, _b)", taper.Error, "int4 and uint8"),
        ("_b = Cast<to = 21>(x)  y = Concat<axis = 0>(x, _b)", taper.Error, "int4 and uint4"),
    ],
)
def test_errors(body, error, message):
    with pytest.raises(error, match=message):
        run(body, x=every("int4"))
