"""Imports a bare `GraphModule`, as `make_fx` and AOTAutograd give one."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import sympy
import torch
from torch._ops import OpOverload
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from taper.errors import Error, UnsupportedError
from taper.importer import aliases
from taper.importer.graph import GraphImporter
from taper.importer.symbols import UNBOUNDED
from taper.module import Module


def import_graph(module: object, keep: Collection[str] | None) -> Module:
    """Placeholders become arguments in their order, and the results are flattened."""
    if not isinstance(module, GraphModule):
        raise Error(f"expected a torch.fx.GraphModule, but got a {type(module).__name__}")
    graph = module.graph
    for node in graph.nodes:
        if not _is_traced(node):
            raise UnsupportedError(
                f"unsupported node '{node.name}': the graph must hold ATen operators and their "
                "traced values, as one from make_fx or aot_autograd does"
            )
    if aliases.needs_functionalisation(graph):
        raise UnsupportedError(
            "unsupported writes to tensors that have views; trace torch.func.functionalize(f)"
        )

    def bounds(_: sympy.Symbol) -> tuple[int, int]:
        return 0, UNBOUNDED

    importer = GraphImporter(graph, {}, bounds, copy_weights=True, keep=keep, checks_guards=True)
    importer.add_arguments([(node, node.name) for node in graph.find_nodes(op="placeholder")])
    importer.transcribe()
    returned: list[Any] = pytree.tree_leaves(graph.output_node().args[0])
    for each in returned:
        values = pytree.tree_leaves(importer[each] if isinstance(each, Node) else each)
        for value in values:
            if value is not None:
                importer.add_result(importer.emitter.value(value))
    return Module(importer.finish())


def _is_traced(node: Node) -> bool:
    if node.op in ("output", "get_attr"):
        return True
    if node.op == "placeholder":
        return "val" in node.meta
    if node.op != "call_function":
        return False
    if isinstance(node.target, OpOverload):
        return "val" in node.meta or not node.target._schema.returns
    # Dynamo's own graphs call functions of the Python interface, such as `torch.relu`.
    return not isinstance(node.meta.get("example_value"), torch.Tensor)
