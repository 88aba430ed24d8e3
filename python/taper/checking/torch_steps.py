"""The steps of an exported PyTorch program, with eager mode as the reference."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Sequence
from typing import Any, BinaryIO

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule, Interpreter, Node
from torch.utils import _pytree as pytree

from taper.checking.pieces import Piece, Step
from taper.dynamo.parts import with_members
from taper.errors import Error
from taper.importer.origins import origin_of


class TorchSteps:
    framework, suffix = "eager PyTorch", ".pt2"

    def __init__(self, program: ExportedProgram, inputs: dict[str, Any]) -> None:
        """`inputs` are those of Taper's program: the tensors and the numbers that may vary."""
        given = iter(inputs.values())
        arguments = [
            spec.arg.value if _is_fixed(spec) else next(given)
            for spec in program.graph_signature.input_specs
            if spec.kind.name == "USER_INPUT"
        ]
        # A piece can take a value only if no other step writes to it.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            functional = program.run_decompositions({})
        self._module = functional.graph_module
        state, flat = {**functional.state_dict, **functional.constants}, iter(arguments)
        specs = functional.graph_signature.input_specs
        values = [next(flat) if x.target is None else state[x.target] for x in specs]
        placeholders = self._module.graph.find_nodes(op="placeholder")
        self._weights = {
            n for n, x in zip(placeholders, specs, strict=True) if x.target is not None
        }

        interpreter = Interpreter(self._module, garbage_collect_values=False)
        try:
            with torch.no_grad():
                results = interpreter.run(*values)
        except Exception as error:
            raise Error(f"PyTorch refuses these inputs: {str(error).splitlines()[0]}") from None
        self._values = interpreter.env

        nodes = self._module.graph.nodes
        self._is_random = any(map(_is_random, nodes))
        self._nodes = [node for node in nodes if _is_step(node)]
        self.steps: Sequence[Step] = list(map(_describe, self._nodes))
        returned, updated = [], {}
        varying = (x for x in specs if x.target is None and not _is_fixed(x))
        names = {spec.arg.name: name for spec, name in zip(varying, inputs, strict=True)}
        for value, spec in zip(results, functional.graph_signature.output_specs, strict=True):
            if spec.kind.name == "USER_INPUT_MUTATION":
                updated[names[str(spec.target)]] = value
            elif spec.kind.name == "BUFFER_MUTATION":
                updated[str(spec.target)] = value
            elif spec.kind.name == "USER_OUTPUT" and not _is_fixed(spec):
                returned.append(value)
        # Taper draws other numbers, so such a model takes PyTorch's as inputs.
        given_whole = Piece(program, inputs, returned, updated)
        self.whole = self.cut(0, len(self.steps)) if self._is_random else given_whole

    def cut(self, begin: int, end: int) -> Piece:
        inside = [each for node in self._nodes[begin:end] for each in with_members(node)]
        members = set(inside)
        graph, holder = Graph(), torch.nn.Module()
        copies: dict[Node, Any] = {}
        inputs = {}
        for node in dict.fromkeys(x for each in inside for x in each.all_input_nodes):
            if node in members:
                continue
            value = self._values[node]
            if node in self._weights:
                holder.register_buffer(node.name, value.detach().clone())
                copies[node] = graph.get_attr(node.name)
            elif isinstance(value, torch.nn.Module):
                holder.add_module(node.name, value)
                copies[node] = graph.get_attr(node.name)
            elif isinstance(value, torch.Tensor):
                inputs[node.name] = value.detach().clone()
                with graph.inserting_after(
                    next(reversed(graph.find_nodes(op="placeholder")), None)
                ):
                    copies[node] = graph.placeholder(node.name)
            else:
                copies[node] = value
        for node in inside:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].meta = {"stack_trace": node.meta.get("stack_trace")}
        outputs = [
            node
            for node in inside
            if isinstance(self._values[node], torch.Tensor) and not members.issuperset(node.users)
        ]
        graph.output(tuple(copies[node] for node in outputs))
        source = torch.export.export(GraphModule(holder, graph), tuple(inputs.values()))
        return Piece(source, inputs, [self._values[node] for node in outputs])

    def save(self, piece: Piece, file: BinaryIO) -> None:
        torch.export.save(piece.source, file)


def list_examples(program: ExportedProgram) -> list[Any] | None:
    """The inputs that it was exported with, as Taper's program takes them."""
    if program.example_inputs is None:
        return None
    specs = (x for x in program.graph_signature.input_specs if x.kind.name == "USER_INPUT")
    pairs = zip(pytree.tree_leaves(program.example_inputs), specs, strict=True)
    return [value for value, spec in pairs if not _is_fixed(spec)]


def _is_fixed(spec: Any) -> bool:
    return isinstance(spec.arg, torch.export.graph_signature.ConstantArgument)


def _is_random(node: Node) -> bool:
    """Attention and dropout carry the tag even where they draw nothing."""
    target = node.target
    if not isinstance(target, torch._ops.OpOverload):
        return False
    names = (each.name for each in target._schema.arguments)
    given = dict(zip(names, node.args, strict=False)) | dict(node.kwargs)
    is_idle = given.get("train") is False or (
        "attention" in target.__name__ and not given.get("dropout_p")
    )
    return torch.Tag.nondeterministic_seeded in target.tags and not is_idle


def _is_step(node: Node) -> bool:
    is_call = node.op == "call_function" and node.target is not operator.getitem
    return is_call and not _is_random(node)


def _describe(node: Node) -> Step:
    file, line, module = origin_of(node)
    return Step(str(node.target).removesuffix(".default"), module, f"{file}:{line}" if file else "")
