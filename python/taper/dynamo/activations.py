"""Lets the activations of convolutions go from the forward pass to the backward one channels-last.

Both passes compute them that way. Nothing else reads them, so they need not have traced strides.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch._ops import OpOverload
from torch.fx import GraphModule, Node

from taper.importer import aliases
from taper.importer.types import OWN_ORDER, dense_order


def save_channels_last(forward: GraphModule, backward: GraphModule, result_count: int) -> None:
    """The forward graph's first `result_count` outputs are its results, and the rest are saved."""
    outputs: Sequence[object] = forward.graph.output_node().args[0]  # type: ignore[assignment]
    placeholders = {node.name: node for node in backward.graph.find_nodes(op="placeholder")}
    results = {each for each in outputs[:result_count] if isinstance(each, Node)}
    saved = {each for each in outputs[result_count:] if isinstance(each, Node)} - results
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
        if node in saved and (twin := placeholders.get(node.name)):
            readers = [*(each for each in node.users if each.op != "output"), *twin.users]
            if all(map(_takes_any_strides, readers)):
                node.meta[OWN_ORDER] = twin.meta[OWN_ORDER] = [0, *range(2, traced.dim()), 1]


def _takes_any_strides(reader: Node) -> bool:
    op = reader.target
    return (
        isinstance(op, OpOverload)
        and op.namespace == "aten"
        and not op._schema.is_mutable
        and not any(aliases.aliased_inputs(reader))
    )
