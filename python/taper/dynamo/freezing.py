"""Makes constants of a graph's parameters and buffers, and notices when they change."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from operator import attrgetter, is_not
from typing import Any

import torch
from torch._dynamo.source import is_from_unspecialized_param_buffer_source
from torch._functorch._aot_autograd.descriptors import PlainAOTInput
from torch.fx import GraphModule, Node
from torch.nn import Parameter

from taper.dynamo.boxed import Boxed, Constants, selector
from taper.importer import aliases

Builder = Callable[[Constants], Boxed]


def find_weights(graph: GraphModule, example_inputs: Sequence[Any]) -> set[int]:
    """Finds the parameters and buffers among the inputs, and cuts them off from autograd."""
    frozen = set()
    placeholders = graph.graph.find_nodes(op="placeholder")
    for index, (node, example) in enumerate(zip(placeholders, example_inputs, strict=True)):
        source = getattr(node, "_dynamo_source", None)
        in_module = source is not None and is_from_unspecialized_param_buffer_source(source)
        if not isinstance(example, Parameter if not in_module else torch.Tensor):
            continue
        frozen.add(index)
        if example.requires_grad and torch.is_grad_enabled():
            with graph.graph.inserting_after(placeholders[-1]):
                detached = graph.graph.call_method("detach", (node,))
            node.replace_all_uses_with(detached, partial(is_not, detached))
    graph.recompile()
    return frozen


def is_constant(node: Node, frozen: Collection[int]) -> bool:
    """A buffer that the graph writes to is state, and stays an input."""
    origin = node.meta.get("desc")
    return (
        isinstance(origin, PlainAOTInput)
        and origin.idx in frozen
        and not any(aliases.writes_to(user, node) for user in node.users)
    )


def freeze(build: Builder, positions: Sequence[int]) -> Boxed:
    """Dynamo reuses a graph for every instance of a module's class, so each set of parameters
    gets its own program when it first arrives, and loses it when one of them dies."""
    programs: dict[tuple[int, ...], tuple[_FrozenProgram, list[object]]] = {}
    select: Callable[[list[Any]], Sequence[Any]] | None = None

    def run(inputs: list[Any]) -> Sequence[Any]:
        nonlocal select
        if select is None:
            select = selector([at for at in positions if isinstance(inputs[at], Parameter)])
        parameters = select(inputs)
        key = tuple(map(id, parameters))
        if key not in programs:
            program = _FrozenProgram(build, positions, inputs)
            watches: list[object] = [
                weakref.ref(each, lambda _: programs.pop(key, None)) for each in parameters
            ]
            programs[key] = program, watches
        return programs[key][0].run(inputs)

    return run


class _FrozenProgram:
    """Is compiled again when a weight changes. New parameters mean a new checkpoint, which is
    frozen in turn. A buffer that changes without them is state, and becomes an input."""

    def __init__(self, build: Builder, positions: Sequence[int], inputs: list[Any]) -> None:
        self._build = build
        self._lock = threading.Lock()
        self._freeze(positions, inputs)

    def run(self, inputs: list[Any]) -> Sequence[Any]:
        with self._lock:
            if not self._stamps.match(inputs):
                changed = self._stamps.changed(inputs)
                is_checkpoint = any(isinstance(inputs[at], Parameter) for at in changed)
                kept = [at for at in self._stamps.positions if is_checkpoint or at not in changed]
                self._freeze(kept, inputs)
            run = self._run
        return run(inputs)

    def _freeze(self, positions: Sequence[int], inputs: list[Any]) -> None:
        # An inference tensor does not count its changes, so such a buffer is taken for state.
        weights = {
            at: each
            for at in positions
            if isinstance(each := inputs[at], Parameter) or not each.is_inference()
        }
        self._stamps, self._run = _Stamps(weights), self._build(weights)


class _Stamps:
    """Notices when a weight is replaced, given other memory or written in place."""

    def __init__(self, weights: Mapping[int, torch.Tensor]) -> None:
        self.positions = list(weights)
        self._counted = [at for at, each in weights.items() if not each.is_inference()]
        self._select_all, self._select_counted = selector(self.positions), selector(self._counted)
        # This keeps addresses from being reused. A parameter must be free to end its program.
        self._held: list[object] = [each.untyped_storage() for each in weights.values()]
        self._held += [each for each in weights.values() if not isinstance(each, Parameter)]
        self._ids = list(map(id, weights.values()))
        self._addresses = [each.data_ptr() for each in weights.values()]
        self._versions = [weights[at]._version for at in self._counted]

    def match(self, inputs: list[Any]) -> bool:
        """Runs on every call, so it has no loop in Python."""
        weights = self._select_all(inputs)
        return (
            list(map(id, weights)) == self._ids
            and list(map(torch.Tensor.data_ptr, weights)) == self._addresses
            and list(map(attrgetter("_version"), self._select_counted(inputs))) == self._versions
        )

    def changed(self, inputs: list[Any]) -> set[int]:
        versions = dict(zip(self._counted, self._versions, strict=True))
        return {
            at
            for at, identity, address in zip(
                self.positions, self._ids, self._addresses, strict=True
            )
            if (id(inputs[at]), inputs[at].data_ptr()) != (identity, address)
            or (at in versions and inputs[at]._version != versions[at])
        }
