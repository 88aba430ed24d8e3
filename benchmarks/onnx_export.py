"""The measured models as ONNX files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from benchmarks.models import Case


class Flat(torch.nn.Module):
    """Takes a case's tensors by position, and returns a tuple of tensors, as ONNX does."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        self.model = case.model
        self.leaves, self.spec = pytree.tree_flatten((case.args, case.kwargs))
        self.inputs = tuple(filter(torch.is_tensor, self.leaves))
        self.eval()

    def forward(self, *tensors: torch.Tensor) -> tuple[Any, ...]:
        given = iter(tensors)
        leaves = [next(given) if torch.is_tensor(each) else each for each in self.leaves]
        args, kwargs = pytree.tree_unflatten(leaves, self.spec)
        return tuple(pytree.tree_leaves(self.model(*args, **kwargs)))


def export(case: Case, path: Path, *, dynamo: bool = True, dynamic: bool = False) -> Path:
    """Without `dynamo` it takes the older exporter, at an opset that spells out norms too.

    `dynamic` leaves the batch open, and the length of text.
    """
    flat = Flat(case)
    inputs, names = flat.inputs, [f"input{i}" for i in range(len(flat.inputs))]
    options: dict[str, Any] = {} if dynamo else {"opset_version": 14}
    if dynamic:
        # A trace takes a size of 1 as fixed.
        inputs = tuple(torch.cat([each, each]) for each in inputs)
        axes = {0: "batch"} if inputs[0].is_floating_point() else {0: "batch", 1: "length"}
        if dynamo:
            options["dynamic_shapes"] = ((axes,) * len(inputs),)
        else:
            options["dynamic_axes"] = dict.fromkeys(names, axes)
    with torch.no_grad():
        torch.onnx.export(
            flat, inputs, path, input_names=names, dynamo=dynamo, verbose=False, **options
        )
    return path
