"""Lets the activations of convolutions go from the forward pass to the backward one channels-last.

Both passes compute them that way. Nothing else reads them, so they need not have traced strides.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

import torch
from torch._ops import OpOverload
from torch.fx import GraphModule, Node

from taper.importer import aliases
from taper.importer.types import OWN_ORDER, dense_order


def save_channels_last(forward: GraphModule, backward: GraphModule, result_count: int) -> None:
    """The forward graph's first `result_count` outputs are its results, and the rest are saved."""
    placeholders = {node.name: node for node in backward.graph.find_nodes(op="placeholder")}
    names = [getattr(each, "name", "") for each in _outputs(forward)[result_count:]]
    results = {each for each in _outputs(forward)[:result_count] if isinstance(each, Node)}
    _drop_detaches(forward, results)
    _drop_detaches(backward, _outputs(backward))
    twins: defaultdict[object, list[Node]] = defaultdict(list)
    for name, saved in zip(names, _outputs(forward)[result_count:], strict=True):
        if name in placeholders:
            twins[saved].append(placeholders[name])
    convolved: set[Node] = set()
    for node in forward.graph.nodes:
        sources = [each for each in node.all_input_nodes if each in convolved]
        if node.target is not torch.ops.aten.convolution.default and (
            not sources or any(aliases.aliased_inputs(node))
        ):
            continue
        traced = node.meta.get("val")
        if isinstance(traced, torch.Tensor) and traced.dim() < 3:
            continue
        convolved.add(node)
        if not isinstance(traced, torch.Tensor) or dense_order(traced) != [*range(traced.dim())]:
            continue
        if node in twins and node not in results:
            readers = [each for each in node.users if each.op != "output"]
            readers += (each for twin in twins[node] for each in twin.users)
            if all(map(_takes_any_strides, readers)):
                for each in (node, *twins[node]):
                    each.meta[OWN_ORDER] = [0, *range(2, traced.dim()), 1]


def _outputs(graph: GraphModule) -> Sequence[object]:
    return graph.graph.output_node().args[0]  # type: ignore[return-value]


def _drop_detaches(graph: GraphModule, results: Collection[object]) -> None:
    """Autograd saves an operator's result through these views, which would fix its strides.
    Those that the caller can see stay."""
    for node in graph.graph.find_nodes(op="call_function", target=torch.ops.aten.detach.default):
        [source] = node.all_input_nodes
        is_output = any(each.op == "output" for each in node.users)
        is_private = aliases.base_of(source).op != "placeholder" and source not in results
        if node not in results and (is_private or not is_output):
            node.replace_all_uses_with(source)
            graph.graph.erase_node(node)
    graph.recompile()


def _takes_any_strides(reader: Node) -> bool:
    op = reader.target
    return (
        isinstance(op, OpOverload)
        and op.namespace == "aten"
        and not op._schema.is_mutable
        and not any(aliases.aliased_inputs(reader))
    )
