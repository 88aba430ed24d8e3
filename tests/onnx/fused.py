"""Cases for com.microsoft, whose operators ONNX Runtime does not all have on the CPU."""

import re

import taper
from tests.onnx.harness import Case, assert_same, run_onnxruntime


def fused(body, **values):
    """A case in which `ms.` stands for the domain."""
    return Case(re.sub(r"\bms\.", "com.microsoft.", body), **values)


def check_against(body, spelt, **values):
    """Compares `body`, with its sizes open, with ONNX Runtime on the equivalent `spelt`."""
    case, other = fused(body, **values), fused(spelt, **values)
    program = taper.compile(case.make_model("dynamic"))
    for sizes in (False, True):
        inputs = case.make_inputs(sizes)
        expected = run_onnxruntime(other.make_model("dynamic"), inputs)
        assert_same(program.call_flat(list(inputs.values()), tensors=False), expected)
