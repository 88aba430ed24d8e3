"""The steps of an ONNX model, with ONNX Runtime as the reference, or else ONNX's evaluator."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, helper

from taper.checking.pieces import Piece, Step
from taper.errors import Error


class OnnxSteps:
    suffix = ".onnx"

    def __init__(self, path: Path, inputs: dict[str, Any], shapes: object) -> None:
        self._model = onnx.load(path)
        graph = self._model.graph
        inputs = {name: value for name, value in inputs.items() if value is not None}
        computed = [name for node in graph.node for name in node.output if name]
        everything = self._assemble(graph.node, inputs, computed)
        self.framework, results = _ask_reference(everything, inputs)
        self._values = inputs | dict(zip(computed, results, strict=True))

        self._nodes = [node for node in graph.node if not _is_random(node)]
        self.steps: Sequence[Step] = [
            Step(f"{node.domain or 'onnx'}.{node.op_type}", node.name or node.output[0], str(path))
            for node in self._nodes
        ]
        weights = {each.name: each for each in graph.initializer}
        expected = [
            self._values[x.name]
            if x.name in self._values
            else onnx.numpy_helper.to_array(weights[x.name])
            for x in graph.output
        ]
        # Taper draws other numbers, so such a model takes the reference's as inputs.
        is_random = len(self._nodes) < len(graph.node)
        self.whole = (
            self.cut(0, len(self.steps))
            if is_random
            else Piece(path, inputs, expected, shapes=shapes)
        )

    def _assemble(
        self, nodes: Sequence[NodeProto], inputs: dict[str, Any], outputs: Sequence[str]
    ) -> ModelProto:
        whole = self._model
        needed = {name for node in nodes for name in _list_reads(node)} - set(inputs)
        graph = helper.make_graph(
            nodes,
            "piece",
            [_declare(name, value) for name, value in inputs.items()],
            list(map(helper.make_empty_tensor_value_info, outputs)),
            [each for each in whole.graph.initializer if each.name in needed],
            sparse_initializer=[
                each for each in whole.graph.sparse_initializer if each.values.name in needed
            ],
        )
        # Before version 4, every initializer had to be an input too.
        return helper.make_model(
            graph,
            opset_imports=whole.opset_import,
            functions=whole.functions,
            ir_version=max(whole.ir_version, 4),
        )

    def cut(self, begin: int, end: int) -> Piece:
        nodes = self._nodes[begin:end]
        made = [name for node in nodes for name in node.output if name]
        outside = self._values.keys() - made
        reads = (name for node in nodes for name in _list_reads(node))
        inputs = {name: self._values[name] for name in reads if name in outside}
        later = {name for node in self._nodes[end:] for name in _list_reads(node)}
        later.update(each.name for each in self._model.graph.output)
        outputs = [name for name in made if name in later]
        expected = [self._values[name] for name in outputs]
        return Piece(self._assemble(nodes, inputs, outputs), inputs, expected)

    def save(self, piece: Piece, file: BinaryIO) -> None:
        file.write(piece.source.SerializeToString())


def _is_random(node: NodeProto) -> bool:
    graphs = (graph for each in node.attribute for graph in (each.g, *each.graphs))
    return (
        node.op_type.startswith(("Random", "Bernoulli", "Multinomial"))
        or (node.op_type == "Dropout" and len(node.input) > 2)
        or any(_is_random(inner) for graph in graphs for inner in graph.node)
    )


def _ask_reference(model: ModelProto, inputs: dict[str, Any]) -> tuple[str, list[Any]]:
    """ONNX Runtime lacks some operators and dtypes, so the evaluator comes after it."""
    references = {"ONNX Runtime": _run_onnx_runtime} if find_spec("onnxruntime") else {}
    references["ONNX's reference evaluator"] = _run_evaluator
    reasons = []
    for name, run in references.items():
        try:
            return name, run(model, inputs)
        except Exception as error:
            # Each has exceptions of its own.
            reasons.append(f"\n  {name}: {str(error).strip()}")
    raise Error(
        "no reference runs the model on these inputs, of which any that were not given are made up"
        + "".join(reasons)
    )


def _run_evaluator(model: ModelProto, inputs: dict[str, Any]) -> list[Any]:
    from onnx.reference import ReferenceEvaluator

    return list(ReferenceEvaluator(model).run(None, inputs))


def _run_onnx_runtime(model: ModelProto, inputs: dict[str, Any]) -> list[Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return list(session.run(None, inputs))


def _list_reads(node: NodeProto) -> Iterator[str]:
    """Also the names that its subgraphs read, some of which are their own."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        graph: GraphProto
        for graph in (attribute.g, *attribute.graphs):
            yield from (each.name for each in graph.output)
            for inner in graph.node:
                yield from _list_reads(inner)


def _declare(name: str, value: Any) -> ValueInfoProto:
    if isinstance(value, list):
        dtype = value[0].dtype if value else np.dtype("float32")
        element = helper.np_dtype_to_tensor_dtype(dtype)
        return helper.make_tensor_sequence_value_info(name, element, None)
    element = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(name, element, value.shape)
