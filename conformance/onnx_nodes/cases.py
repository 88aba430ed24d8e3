"""ONNX's back-end tests, and which of them count."""

import functools
import os
import pickle
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

CACHE = Path.home() / ".cache" / "taper-onnx-nodes"

COUNTED, RANDOM, OTHER_TYPES = "counted", "random", "other types"
#: The folders of small whole models. Each is a group, if the package has it.
FOLDERS = ("simple", "pytorch-converted", "pytorch-operator")
GROUPS = (COUNTED, OTHER_TYPES, RANDOM, *FOLDERS)


@dataclass(frozen=True)
class Case:
    name: str
    model: onnx.ModelProto
    #: Pairs of inputs and expected outputs.
    data_sets: list
    rtol: float
    atol: float
    #: One of `FOLDERS`, or None for a node test.
    folder: str | None = None

    @property
    def group(self):
        graph = self.model.graph
        if self.folder:
            return self.folder
        if any(_draws(node, self) for node in list_nodes(graph)):
            return RANDOM
        elements = {each.type.tensor_type.elem_type for each in [*graph.input, *graph.output]}
        return OTHER_TYPES if elements & {TensorProto.UNDEFINED, TensorProto.STRING} else COUNTED

    @property
    def operator(self):
        """What a node test is about. An expanded test is about the operator that it replaces."""
        original = load_cases().get(re.sub(r"_expanded(_ver\d+)?$", "", self.name), self)
        nodes = original.model.graph.node
        return name_operator(next((x for x in nodes if x.op_type != "Constant"), nodes[0]))


def name_operator(node):
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def list_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from list_nodes(attribute.g)


def list_operators(graph):
    return {name for node in list_nodes(graph) for name in (node.op_type, name_operator(node))}


def to_value(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


@functools.cache
def load_cases():
    """By name. ONNX computes the node tests on import, which takes seconds."""
    file = CACHE / f"{onnx.__version__}-{np.__version__}.pickle"
    if not file.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = file.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(list(_collect())))
        partial.replace(file)
    return {fields[0]: Case(*fields) for fields in pickle.loads(file.read_bytes())}


def _collect():
    """The fields of each case."""
    from onnx.backend.test import loader

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = loader.load_model_tests(kind="node")
    for case in cases:
        data = [[list(map(to_value, values)) for values in pair] for pair in case.data_sets]
        yield case.name, case.model, data, case.rtol, case.atol
    for folder in set(FOLDERS) & set(os.listdir(loader.DATA_DIR)):
        for case in sorted(loader.load_model_tests(kind=folder), key=lambda each: each.name):
            model = onnx.load(Path(case.model_dir, "model.onnx"))
            weights = {each.name for each in model.graph.initializer}
            inputs = [each for each in model.graph.input if each.name not in weights]
            data = [
                [
                    _read_values(path, "input", inputs),
                    _read_values(path, "output", model.graph.output),
                ]
                for path in sorted(Path(case.model_dir).glob("test_data_set*"))
            ]
            yield case.name, model, data, case.rtol, case.atol, folder


def _read_values(folder, role, declared):
    def read(index, value):
        data = (folder / f"{role}_{index}.pb").read_bytes()
        if value.type.HasField("sequence_type"):
            return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
        return numpy_helper.to_array(TensorProto.FromString(data))

    return [read(index, value) for index, value in enumerate(declared)]


@functools.cache
def _list_random_operators():
    return {each.name for each in onnx.defs.get_all_schemas() if "seed" in each.attributes}


def _draws(node, case):
    if node.op_type != "Dropout":
        return node.op_type in _list_random_operators()
    graph = case.model.graph
    _, ratio, training = [*node.input, "", ""][:3]
    for inputs, _ in case.data_sets:
        values = {each.name: to_value(each) for each in graph.initializer}
        values.update(zip((each.name for each in graph.input), inputs, strict=False))
        if training and values.get(training, True) and values.get(ratio, 0.5):
            return True
    return False
