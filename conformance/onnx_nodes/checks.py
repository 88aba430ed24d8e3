"""What becomes of a test, in Taper and in ONNX Runtime."""

import functools
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper
from onnx.backend.test.runner import Runner

import taper
from conformance.onnx_nodes.cases import RANDOM, load_cases
from taper import onnx_backend

#: The last is ONNX Runtime on a model whose versions are lowered to its newest, if they are newer.
TAPER, PEER, PEER_LOWERED = "Taper", "ONNX Runtime", "ONNX Runtime, versions lowered"
FAULTS = ("wrong", "error", "crash")
#: The share of the counted tests that must pass.
FLOOR = 0.92
#: Tests that expect the rounding errors of NumPy's own steps. They count as failing.
KNOWN_DIFFERENCES = {
    "test_attention_4d_causal_fp16_expanded": "NumPy rounds each step of the softmax to float16, "
    "and 2 of 192 results then differ by more than the tolerance",
    **dict.fromkeys(
        ["test_dft_inverse", "test_dft_inverse_opset19"],
        "Where the exact result is 0, NumPy's is 1.9e-7, and the tolerance 1e-7",
    ),
}


class Outcome(NamedTuple):
    #: "pass", "unsupported", "known" or one of `FAULTS`. ONNX Runtime may also refuse a "version".
    status: str
    detail: str = ""


class WrongError(Exception):
    """The outputs are not the expected ones."""


def check(name, runner):
    case = load_cases()[name]
    try:
        if runner == TAPER:
            run = onnx_backend.prepare(case.model, threads=1).run
        elif (model := _fit_versions(case.model, may_lower=runner == PEER_LOWERED)) is None:
            return Outcome("version")
        else:
            run = _prepare_peer(model)
        for inputs, expected in case.data_sets:
            _compare(expected, run(inputs), case)
    except taper.UnsupportedError as error:
        return Outcome("unsupported", str(error))
    except WrongError as error:
        is_known = runner == TAPER and name in KNOWN_DIFFERENCES
        return Outcome("known" if is_known else "wrong", str(error))
    except Exception as error:
        return Outcome("error", f"{type(error).__name__}: {error}")
    return Outcome("pass")


def find_shortfalls(outcomes, counted):
    """`outcomes` are Taper's, by test. `counted` names the tests that the floor is for, if any."""
    for status in FAULTS:
        if names := [name for name, outcome in outcomes.items() if outcome.status == status]:
            yield f"{len(names)} with the status '{status}'"
    for name in KNOWN_DIFFERENCES.keys() & outcomes.keys():
        if outcomes[name].status != "known":
            yield f"{name} no longer differs as KNOWN_DIFFERENCES says"
    passed = sum(outcomes[name].status == "pass" for name in counted)
    if passed < FLOOR * len(counted):
        yield f"{passed} of {len(counted)} counted tests pass, which is below {FLOOR:.0%}"


def _compare(expected, actual, case):
    """ONNX's comparison takes tensors. It would let a sequence be too short."""
    if isinstance(expected, list):
        if not isinstance(actual, list | tuple) or len(actual) != len(expected):
            raise WrongError(f"expected {len(expected)} values, but got {actual!r}")
        for pair in zip(expected, actual, strict=True):
            _compare(*pair, case)
    elif expected is None or not isinstance(actual, np.ndarray):
        if expected is not actual:
            raise WrongError(f"expected {expected!r}, but got {actual!r}")
    elif case.group == RANDOM:
        # No generator is specified, so only the type can be compared.
        if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
            raise WrongError(f"got {actual.dtype}{list(actual.shape)}")
    else:
        try:
            Runner.assert_similar_outputs([expected], [actual], case.rtol, case.atol)
        except AssertionError as error:
            raise WrongError(str(error)) from None


def _prepare_peer(model):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
    )
    weights = {each.name for each in model.graph.initializer}
    names = [each.name for each in model.graph.input if each.name not in weights]

    def run(inputs):
        arrays = (np.asarray(x) if isinstance(x, np.generic) else x for x in inputs)
        return session.run(None, dict(zip(names, arrays, strict=True)))

    return run


@functools.cache
def find_peer_versions():
    """The newest IR version and opset that ONNX Runtime loads."""

    def loads(ir_version, opset):
        x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, []) for name in "xy")
        graph = helper.make_graph([helper.make_node("Add", ["x", "x"], ["y"])], "g", [x], [y])
        opsets = [helper.make_opsetid("", opset)]
        try:
            _prepare_peer(helper.make_model(graph, ir_version=ir_version, opset_imports=opsets))
        except Exception as error:
            # It may know the version and lack the kernel.
            return "NOT_IMPLEMENTED" in str(error)
        return True

    ir_version = next(x for x in range(onnx.IR_VERSION, 0, -1) if loads(x, 13))
    opsets = range(onnx.defs.onnx_opset_version(), 0, -1)
    return ir_version, next(x for x in opsets if loads(ir_version, x))


def _fit_versions(model, may_lower):
    """None if ONNX Runtime refuses the versions, and no valid model has lower ones."""
    ir_version, opset = find_peer_versions()
    lowered = onnx.ModelProto()
    lowered.CopyFrom(model)
    lowered.ir_version = min(model.ir_version, ir_version)
    for holder in (lowered, *lowered.functions):
        for each in holder.opset_import:
            if each.domain in ("", "ai.onnx"):
                each.version = min(each.version, opset)
    if (lowered.ir_version, lowered.opset_import) == (model.ir_version, model.opset_import):
        return model
    if not may_lower:
        return None
    try:
        onnx.checker.check_model(lowered, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return None
    return lowered
