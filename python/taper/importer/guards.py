"""What an export assumed about its inputs' sizes, beyond their ranges."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

import sympy
import torch
from torch._export.non_strict_utils import _flatten_dynamic_shapes
from torch.export import ExportedProgram, _trace
from torch.fx import Graph, GraphModule, Node
from torch.utils import _pytree as pytree

from taper.importer import schemas
from taper.importer.emitter import Emitter
from taper.importer.origins import origin_of
from taper.importer.symbols import Symbols
from taper.importer.types import expression_of

#: In a placeholder's `meta`: by axis, the least size that the user asked for.
_MINIMUMS = "taper_minimums"


def check_guards(
    symbols: Symbols, program: ExportedProgram, names: Sequence[str], inputs: Sequence[Node]
) -> None:
    """Checks them on each call. `names` has the parameter that each input is part of."""
    # A program checks layouts only where they decide its values.
    guards = [
        each
        for each in program._guards_code
        if ".stride()" not in each and ".storage_offset()" not in each
    ]
    assert program.call_spec.in_spec is not None
    args, kwargs = program.call_spec.in_spec.children()
    paths = [path for spec in (*args.children(), *kwargs.children()) for path in _spell(spec)]
    roots = set(re.findall(r"\bL\['(\w+)'\]", " ".join(guards))) - set(names)
    sizes: dict[str, Any] = {}
    for index, (name, spellings, node) in enumerate(zip(names, paths, inputs, strict=True)):
        # The signature has `xs_0` for the first of `*xs`, and no name for `**options`.
        if name in kwargs.context:
            heads = [f"L[{root!r}][{name!r}]" for root in roots]
        else:
            root, _, number = name.rpartition("_")
            heads = [f"L[{root!r}][{number}]"] if root in roots else []
        sources = [head + path for head in (f"L[{name!r}]", *heads) for path in spellings]
        if "flat_args" in roots:
            sources.append(f"L['flat_args'][{index}]")
        traced = node.meta["val"]
        for source in sources:
            if isinstance(traced, torch.Tensor):
                sizes |= {f"{source}.size()[{at}]": size for at, size in enumerate(traced.shape)}
            elif isinstance(traced, int | torch.SymInt):
                sizes[source] = traced
    # A live trace also knows the spellings that a container's own keys lead to.
    for size in [each for each in sizes.values() if not isinstance(each, int)]:
        for source in size.node.shape_env.var_to_sources.get(size.node._expr, ()):
            sizes.setdefault(source.name, size)
    expressions = {text: expression_of(size) for text, size in sizes.items()}
    known_bases = [text for text in sizes if "._base" in text]
    for guard in guards:
        # An example that is a view brings guards on the tensor beneath it, which are layout too.
        if guard.count("._base") <= sum(map(guard.count, known_bases)):
            symbols.check_guard(guard, expressions)


@contextmanager
def without_bases(program: ExportedProgram) -> Iterator[None]:
    """A second trace's inputs are no views, so a guard on what lies beneath one would fail."""
    kept = [each for each in program._guards_code if "._base" not in each]
    with mock.patch.object(program, "_guards_code", kept):
        yield


@contextmanager
def recording_minimums() -> Iterator[None]:
    """An exported program does not tell a `min=2` from its tracer's own bound of 2."""
    make_constraints = _trace.make_constraints  # type: ignore[attr-defined]

    def record(mode: Any, module: GraphModule, examples: Any, shapes: Any, lifted: int) -> Any:
        ranges = make_constraints(mode, module, examples, shapes, lifted)
        inputs = module.graph.find_nodes(op="placeholder")[lifted:]
        flat = _flatten_dynamic_shapes(_like(shapes, examples), shapes) if shapes else []
        for node, shape in zip(inputs, flat, strict=False):
            dims = dict(enumerate(shape)) if isinstance(shape, list | tuple) else shape
            if isinstance(dims, dict):
                node.meta[_MINIMUMS] = {
                    axis: dim.min
                    for axis, dim in dims.items()
                    if getattr(getattr(dim, "root", dim), "min", None) == 2
                }
        return ranges

    with mock.patch.object(_trace, "make_constraints", record):
        yield


def _like(shapes: Any, examples: dict[str, Any]) -> Any:
    return examples if isinstance(shapes, dict) else type(shapes)(examples.values())


def check_minimums(
    emitter: Emitter,
    symbols: Symbols,
    program: ExportedProgram,
    graph: Graph,
    inputs: Sequence[Node],
) -> None:
    """A range that starts at 2 serves size 1 too, unless the user or a slice rules that out."""

    def require(size: sympy.Expr, least: int, reason: str) -> None:
        holds = emitter.compute(operator.ge, symbols.evaluate(size), least)
        emitter.require(holds, f"{reason} a size of at least {least}")

    # The user's inputs are the last placeholders.
    originals = program.graph.find_nodes(op="placeholder")[::-1]
    for node, original in zip(reversed(inputs), originals, strict=False):
        for axis, least in original.meta.get(_MINIMUMS, {}).items():
            require(expression_of(node.meta["val"].shape[axis]), least, "dynamic_shapes asks for")
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.slice.Tensor):
        whole, axis, *ends = schemas.arguments_of(node)
        size, length = (expression_of(each.meta["val"].shape[axis]) for each in (whole, node))
        is_plain = length.is_Integer and not any(isinstance(each, Node) for each in ends)
        if not (is_plain and size in symbols.values):
            continue
        # The trace has no guard for what follows from its bound of 2.
        lower, _ = symbols.bounds(size) if size.is_Symbol else (0, 0)
        served = [n for n in (1, 0) if n >= lower or (n, lower) == (1, 2)]
        if short := [n for n in served if len(range(n)[slice(*ends)]) != length]:
            require(size, short[0] + 1, origin_of(node).describe("a slice was traced for"))


def _spell(spec: pytree.TreeSpec) -> Iterator[list[str]]:
    """For each leaf, the paths that may lead to it, such as `[0].mask`."""
    if spec.is_leaf():
        yield [""]
        return
    keys = getattr(spec.context, "_fields", spec.context)
    if spec.type not in (dict, list, tuple) and isinstance(keys, list) and keys:
        # A dataclass lists its fields, and then those that are None.
        keys = keys[0] if isinstance(keys[0], list) else keys
    if not isinstance(keys, list | tuple) or len(keys) != spec.num_children:
        keys = range(spec.num_children)
    for key, child in zip(keys, spec.children(), strict=True):
        for paths in _spell(child):
            yield [step + path for step in (f"[{key!r}]", f".{key}") for path in paths]
