"""ONNX's standard back-end interface, `onnx.backend.base.Backend`, as a module.

outputs = taper.onnx_backend.prepare(model).run(inputs)
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from taper import api
from taper.errors import Error, UnsupportedError
from taper.hardware import prepare_to_compile, targets
from taper.program import Program
from taper.structure import Outputs

api.require_onnx("taper.onnx_backend")

from onnx import ModelProto, NodeProto, ValueInfoProto, defs, helper  # noqa: E402
from onnx.backend.base import BackendRep  # noqa: E402

__all__ = ["PreparedModel", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

Source = ModelProto | str | os.PathLike[str]

#: ONNX's test runner passes on the tolerances that it compares with.
_RUNNER_OPTIONS = ("rtol", "atol")


class PreparedModel(BackendRep):
    def __init__(self, program: Program) -> None:
        self.program = program

    def run(self, inputs: Any, **kwargs: Any) -> Outputs:
        """`inputs` is a list, a dict by name, or the one array. Even one output is in a tuple."""
        _refuse_options(kwargs, ())
        program = self.program
        results = program(*inputs) if isinstance(inputs, list | tuple) else program(inputs)
        if isinstance(results, Outputs):
            return results
        return Outputs([results], [program.outputs[0].name])


def supports_device(device: str) -> bool:
    return _find_target(device) is not None


def _find_target(device: str) -> str | None:
    """ONNX names a device "CPU" or "CUDA", perhaps with a number."""
    if device in ("CPU", "CPU:0"):
        return "cpu"
    if not isinstance(device, str) or not device.startswith(("CUDA", "OPENCL")):
        return None
    try:
        return prepare_to_compile(device.lower())
    except Error:
        return None


def is_compatible(model: Source, device: str = "CPU", **kwargs: Any) -> bool:
    """False if `prepare` would raise `UnsupportedError`. It generates no code."""
    from taper.onnx.specialisation import ExamplesNeededError

    _check_model(model)
    _refuse_options(kwargs, ("threads", "dynamic_shapes", *_RUNNER_OPTIONS))
    if not supports_device(device):
        return False
    try:
        api.lower(model, to="core", dynamic_shapes=kwargs.get("dynamic_shapes"))
    except UnsupportedError as error:
        return isinstance(error, ExamplesNeededError)
    return True


def prepare(model: Source, device: str = "CPU", **kwargs: Any) -> PreparedModel:
    """Compiles the model. The options `threads` and `dynamic_shapes` are `taper.compile`'s."""
    _check_model(model)
    _refuse_options(kwargs, ("threads", "dynamic_shapes", *_RUNNER_OPTIONS))
    if (target := _find_target(device)) is None:
        found = ", ".join(repr(each.name.upper()) for each in targets())
        raise UnsupportedError(f"unsupported device {device!r}; Taper has {found}")
    threads, shapes = kwargs.get("threads"), kwargs.get("dynamic_shapes")
    return PreparedModel(api.compile(model, target=target, threads=threads, dynamic_shapes=shapes))


def run_model(model: Source, inputs: Any, device: str = "CPU", **kwargs: Any) -> Outputs:
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: NodeProto,
    inputs: Any,
    device: str = "CPU",
    outputs_info: Sequence[tuple[Any, Sequence[int]]] | None = None,
    *,
    opset_version: int | None = None,
    **kwargs: Any,
) -> Outputs:
    """Runs one node, by default in the newest version of its domain.

    `inputs` has a value for each input that is not left empty, in order or by name. The outputs
    are checked against the dtypes and shapes in `outputs_info`.
    """
    values = _name_values([name for name in node.input if name], inputs)
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    declared = [_declare(name, value) for name, value in values.items()]
    domain = "" if node.domain == "ai.onnx" else node.domain
    versions = {"": defs.onnx_opset_version()}
    schemas = (x for x in defs.get_all_schemas() if x.domain == domain)
    versions[domain] = (
        opset_version or versions.get(domain) or max((x.since_version for x in schemas), default=1)
    )
    model = helper.make_model(
        helper.make_graph([node], node.op_type, declared, outputs),
        opset_imports=[helper.make_opsetid(*each) for each in versions.items()],
    )
    results = run_model(model, values, device, **kwargs)
    if outputs_info is not None:
        expected = [(np.dtype(dtype).name, tuple(shape)) for dtype, shape in outputs_info]
        actual = [(each.dtype.name, each.shape) for each in map(np.asarray, results)]
        if actual != expected:
            raise Error(f"outputs_info is {expected}, but the node gives {actual}")
    return results


def _name_values(names: Sequence[str], inputs: Any) -> dict[str, Any]:
    """A node may have one input twice, and then the value may come once or twice."""
    distinct = list(dict.fromkeys(names))
    if isinstance(inputs, Mapping):
        if set(inputs) != set(names):
            raise Error(f"expected the node's inputs {distinct}, but got {list(inputs)}")
        return dict(inputs)
    given = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(given) not in (len(names), len(distinct)):
        raise Error(f"expected the node's inputs {distinct}, but got {len(given)} values")
    values: dict[str, Any] = {}
    for name, value in zip(names if len(given) == len(names) else distinct, given, strict=True):
        first = values.setdefault(name, value)
        if first is not value and not np.array_equal(first, value):
            raise Error(f"the node's input '{name}' is given two different values")
    return values


def _declare(name: str, value: object) -> ValueInfoProto:
    is_sequence = isinstance(value, list | tuple)
    # Nothing tells the dtype of an empty sequence or an absent optional, and nothing reads it.
    members = value if isinstance(value, list | tuple) else [] if value is None else [value]
    sample = members[0] if members else np.float32(0)
    if not isinstance(sample, np.ndarray | np.generic):
        raise Error(f"input '{name}': expected a NumPy array, but got a {type(sample).__name__}")
    try:
        element = helper.np_dtype_to_tensor_dtype(sample.dtype)
    except (KeyError, ValueError):
        raise Error(f"input '{name}' holds {sample.dtype}, which is no type of ONNX's") from None
    declared = helper.make_tensor_type_proto(element, None if is_sequence else sample.shape)
    if is_sequence:
        declared = helper.make_sequence_type_proto(declared)
    if value is None:
        declared = helper.make_optional_type_proto(declared)
    return helper.make_value_info(name, declared)


def _check_model(model: object) -> None:
    if api.find_onnx(model) is None:
        raise Error(f"expected a ModelProto or the path of an ONNX model, but got {model!r:.80}")


def _refuse_options(options: Mapping[str, object], known: Sequence[str]) -> None:
    if unknown := [name for name in options if name not in known]:
        raise Error(f"unknown option {unknown[0]!r}")
