"""Cuts a functional graph into parts that are compiled apart.

Only whole buffers cross a cut. Views, constants and arithmetic on sizes cost nothing, so each part
repeats those that it needs, and every alias and stride stays as it was traced. The other nodes,
the steps, keep their order, and so the writes to inputs stay last.
"""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import sympy
import torch
from torch._ops import OpOverload
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_symbols

from taper.importer.types import SYMBOLIC, expression_of

aten = torch.ops.aten

_SIZES = (aten.sym_size, aten.sym_stride, aten.sym_numel, aten.sym_storage_offset)


@dataclass(frozen=True)
class Part:
    graph: GraphModule
    #: The nodes of the whole graph that its placeholders and its outputs stand for.
    inputs: list[Node]
    outputs: list[Node]


class Cutter:
    def __init__(self, whole: GraphModule) -> None:
        self._whole = whole
        self._position = {node: index for index, node in enumerate(whole.graph.nodes)}
        #: The nodes that compute or check something, and last the output.
        self.steps = [node for node in whole.graph.nodes if _is_step(node)]
        self._symbols: dict[sympy.Expr, Node] = {
            expression_of(traced): node
            for node in whole.graph.find_nodes(op="placeholder")
            if isinstance(traced := node.meta.get("val"), torch.SymInt)
        }

    def cut(self, steps: Sequence[Node]) -> Part:
        """`steps` are consecutive."""
        owned = [each for step in steps for each in with_members(step)]
        inside = self._gather(owned)
        inputs = {each for node in inside for each in node.all_input_nodes} - set(inside)
        # A size such as `a * b` does not tell what its symbols are.
        traced = [_sizes(each.meta.get("val")) for each in (*inputs, *inside)]
        inputs.update(filter(None, map(self._symbols.get, free_symbols(traced))))
        ordered = sorted(inputs, key=self._position.__getitem__)
        later = set(owned)
        outputs = [node for node in owned if not _has_members(node) and _is_read(node, later)]

        graph = Graph()
        copies = {node: graph.placeholder(node.name) for node in ordered}
        for node, placeholder in copies.items():
            placeholder.meta["val"] = node.meta.get("val")
        for node in inside:
            copies[node] = graph.node_copy(node, copies.__getitem__)
        if steps[-1].op != "output":
            graph.output([copies[node] for node in outputs])
        return Part(GraphModule(self._whole, graph), ordered, outputs)

    def _gather(self, owned: Sequence[Node]) -> list[Node]:
        """These nodes and the free ones that they read, in order."""
        found, pending = set(owned), list(owned)
        while pending:
            for each in pending.pop().all_input_nodes:
                if each not in found and is_free(each):
                    found.add(each)
                    pending.append(each)
        return sorted(found, key=self._position.__getitem__)


def is_free(node: Node) -> bool:
    if node.op != "call_function":
        return node.op == "get_attr"
    op = node.target
    if op is operator.getitem:
        return is_free(node.all_input_nodes[0])
    if isinstance(op, OpOverload):
        return op.is_view or op.overloadpacket in (aten._unsafe_view, *_SIZES)
    is_number = isinstance(node.meta.get("val"), (*SYMBOLIC, int, float))
    return is_number and not isinstance(op, torch._ops.HigherOrderOperator)


def with_members(node: Node) -> Iterator[Node]:
    """A node, and those that pick the members of its result."""
    yield node
    for user in node.users:
        if user.target is operator.getitem:
            yield from with_members(user)


def _has_members(node: Node) -> bool:
    return any(user.target is operator.getitem for user in node.users)


def _is_step(node: Node) -> bool:
    return node.op != "placeholder" and node.target is not operator.getitem and not is_free(node)


def _is_read(node: Node, owned: Collection[Node]) -> bool:
    """Whether a step that is not among `owned` reads the node, or a view of it."""
    return any(_is_read(user, owned) if is_free(user) else user not in owned for user in node.users)


def _sizes(traced: object) -> list[torch.SymInt]:
    if isinstance(traced, torch.Tensor) and traced.layout == torch.strided:
        sizes = [*traced.shape, *traced.stride(), traced.storage_offset()]
        return [each for each in sizes if isinstance(each, torch.SymInt)]
    return [traced] if isinstance(traced, torch.SymInt) else []
