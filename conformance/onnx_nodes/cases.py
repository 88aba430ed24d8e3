"""ONNX's node tests, and what becomes of one."""

import functools
import pickle
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import taper

CACHE = Path.home() / ".cache" / "taper-onnx-nodes"


@functools.cache
def load_cases():
    """By name. ONNX computes them on import, which takes seconds."""
    file = CACHE / f"{onnx.__version__}.pickle"
    if not file.exists():
        from onnx.backend.test.loader import load_model_tests

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            cases = {case.name: case for case in load_model_tests(kind="node")}
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = file.with_suffix(f".{id(cases)}")
        partial.write_bytes(pickle.dumps(cases))
        partial.replace(file)
    return pickle.loads(file.read_bytes())


def list_operators(graph):
    names = set()
    for node in graph.node:
        names.add(node.op_type)
        for attribute in node.attribute:
            names |= list_operators(attribute.g)
    return names


def to_value(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def run_case(case):
    """Gives the status, and what went wrong."""
    from onnx.backend.test.runner import Runner

    try:
        program = taper.compile(case.model, threads=1)
        for inputs, expected in case.data_sets:
            actual = program(*map(to_value, inputs))
            actual = [actual] if len(case.model.graph.output) == 1 else list(actual)
            wanted = [to_value(each) for each in expected]
            Runner.assert_similar_outputs(wanted, actual, case.rtol, case.atol)
    except taper.UnsupportedError as error:
        return "unsupported", str(error)
    except AssertionError as error:
        return "wrong", str(error)
    except Exception as error:
        return "error", f"{type(error).__name__}: {error}"
    return "pass", ""
