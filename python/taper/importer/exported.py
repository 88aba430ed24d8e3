"""Imports an `ExportedProgram`, with its weights as constants."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Graph, Node
from torch.utils import _pytree as pytree

from taper.errors import UnsupportedError
from taper.importer import aliases
from taper.importer.emitter import Value
from taper.importer.graph import GraphImporter
from taper.importer.symbols import UNBOUNDED, to_bounds
from taper.importer.types import SYMBOLIC, expression_of, order_of
from taper.module import Module
from taper.structure import Argument, Result, Structure

_WEIGHTS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


def import_program(
    original: ExportedProgram, parameter_names: Sequence[str] | None, copy_weights: bool
) -> Module:
    program, graph = _make_transcribable(original)
    weights, inputs = _sort_placeholders(program, graph)
    in_spec, out_spec = program.call_spec
    assert in_spec is not None and out_spec is not None
    if parameter_names is None:
        parameter_names = _recorded_parameter_names(original)
    paths = _input_paths(in_spec, parameter_names)

    def bounds(symbol: sympy.Symbol) -> tuple[int, int]:
        limits = program.range_constraints.get(symbol)
        lower, upper = (0, UNBOUNDED) if limits is None else to_bounds(limits)
        # A trace assumes that sizes are at least 2, yet PyTorch itself runs it on 1.
        return (1 if lower <= 2 else lower), upper

    importer = GraphImporter(graph, weights, bounds, copy_weights)
    arguments: list[tuple[Node, str]] = []
    in_leaves: list[object] = []
    for node, (name, path) in zip(inputs, paths, strict=True):
        traced = node.meta["val"]
        is_argument = isinstance(traced, (torch.Tensor, *SYMBOLIC))
        in_leaves.append(Argument(len(arguments)) if is_argument else traced)
        if is_argument:
            arguments.append((node, name + path))
    importer.add_arguments(arguments)
    _check_assumptions(importer, original, inputs, paths, program.range_constraints)
    importer.transcribe()

    out_leaves: list[object] = []
    placeholders = {node.name: node for node in inputs}
    returned: Any = graph.output_node().args[0]
    out_paths = iter(_leaf_paths(out_spec))
    updates = []
    results = 0
    for spec, output in zip(program.graph_signature.output_specs, returned, strict=True):
        if spec.kind == OutputKind.USER_INPUT_MUTATION:
            updates.append((placeholders[str(spec.target)], importer[output]))
        elif spec.kind != OutputKind.USER_OUTPUT:
            raise _state_error(spec.target)
        else:
            value, name = importer[output] if isinstance(output, Node) else output, next(out_paths)
            if isinstance(value, Value):
                importer.add_result(value, _result_name(name), order_of(output.meta["val"]))
                value, results = Result(results), results + 1
            out_leaves.append(value)
    for placeholder, value in updates:
        importer.update(placeholder, value)
    structure = Structure.from_pytrees(in_spec, in_leaves, out_spec, out_leaves, parameter_names)
    return Module(importer.finish(), structure)


def _make_transcribable(program: ExportedProgram) -> tuple[ExportedProgram, Graph]:
    """Traces the program again only if it must, since that takes longer than exporting it."""
    graph = _inline_regions(program.graph)
    if graph is None or aliases.needs_functionalisation(graph):
        try:
            program = program.run_decompositions({})
        except Exception as error:
            raise UnsupportedError(f"unsupported writes to tensors: {error}") from error
        graph = program.graph
    return program, graph


def _inline_regions(graph: Graph) -> Graph | None:
    """Dissolves the regions that change nothing about inference. None if one casts."""
    higher_order = torch.ops.higher_order
    regions = (higher_order.wrap_with_set_grad_enabled, higher_order.wrap_with_autocast)
    if not any(node.target in regions for node in graph.nodes):
        return graph
    flat = Graph(graph.owning_module)

    def copy(source: Graph, copies: dict[Node, Any]) -> Sequence[Any] | None:
        for node in source.nodes:
            args: Any = node.args
            if node in copies or (node.op == "get_attr" and node.users.keys() <= inlined(node)):
                continue
            if node.op == "output":
                return tuple(torch.fx.map_arg(args[0], copies.__getitem__))
            if node.target in regions:
                is_autocast = node.target is higher_order.wrap_with_autocast
                if is_autocast and args[2]:
                    return None
                body, *operands = args[4 if is_autocast else 1 :]
                inner = getattr(source.owning_module, body.target).graph
                values = torch.fx.map_arg(operands, copies.__getitem__)
                bound = zip(inner.find_nodes(op="placeholder"), values, strict=True)
                copies[node] = copy(inner, dict(bound))
                if copies[node] is None:
                    return None
            elif node.target is operator.getitem and isinstance(copies[args[0]], tuple):
                copies[node] = copies[args[0]][args[1]]
            else:
                copies[node] = flat.node_copy(node, copies.__getitem__)
        return None

    def inlined(node: Node) -> set[Node]:
        return {user for user in node.users if user.target in regions}

    results = copy(graph, {})
    if results is None:
        return None
    flat.output(tuple(results))
    return flat


def _sort_placeholders(
    program: ExportedProgram, graph: Graph
) -> tuple[dict[Node, tuple[str, torch.Tensor]], list[Node]]:
    """The weights, each with its name, and the user's inputs."""
    weights, inputs = {}, []
    state: dict[str, Any] = {**program.state_dict, **program.constants}
    placeholders = graph.find_nodes(op="placeholder")
    for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
        if spec.kind == InputKind.USER_INPUT:
            inputs.append(node)
        elif spec.kind not in _WEIGHTS or spec.target is None:
            raise UnsupportedError(f"unsupported input {node.name}, a {spec.kind.name.lower()}")
        elif any(aliases.writes_to(user, node) for user in node.users):
            raise _state_error(spec.target)
        else:
            weights[node] = spec.target, state[spec.target]
    return weights, inputs


def _state_error(name: str | None) -> UnsupportedError:
    return UnsupportedError(
        f"unsupported write to {name}: a compiled program's weights are frozen. Call eval() on "
        "the model, pass the state as an argument, or use torch.compile"
    )


def _recorded_parameter_names(program: ExportedProgram) -> list[str]:
    signature = program.module_call_graph[0].signature
    assert signature is not None
    return (signature.forward_arg_names or [])[: signature.in_spec.child(0).num_children]


def _leaf_paths(spec: pytree.TreeSpec) -> list[str]:
    """Such as `['logits']` or `[0]['mask']`."""
    if spec.is_leaf():
        return [""]
    keys: Sequence[object] = spec.context if isinstance(spec.context, list) else ()
    if len(keys) != spec.num_children or not all(isinstance(key, str | int) for key in keys):
        keys = range(spec.num_children)
    children = zip(keys, spec.children(), strict=True)
    return [f"[{key!r}]{path}" for key, child in children for path in _leaf_paths(child)]


def _result_name(path: str) -> str:
    """A field goes by its own name, as `logits`, and anything else as `output[0]`."""
    return re.sub(r"^output\['(\w+)'\]", r"\1", f"output{path}")


def _input_paths(in_spec: pytree.TreeSpec, names: Sequence[str]) -> list[tuple[str, str]]:
    """For each input, the name of its parameter and its path inside that."""
    args, kwargs = in_spec.children()
    names = [*names, *(f"args[{index}]" for index in range(len(names), args.num_children))]
    parameters = [
        *zip(names, args.children(), strict=False),
        *zip(kwargs.context, kwargs.children(), strict=True),
    ]
    return [(name, path) for name, spec in parameters for path in _leaf_paths(spec)]


def _check_assumptions(
    importer: GraphImporter,
    program: ExportedProgram,
    inputs: Sequence[Node],
    paths: Sequence[tuple[str, str]],
    ranges: dict[sympy.Symbol, Any],
) -> None:
    """Checks what the trace assumed of its inputs beyond their shapes' ranges."""
    emitter = importer.emitter
    sources: dict[str, sympy.Expr] = {}
    originals = [
        node
        for node, spec in zip(
            program.graph.find_nodes(op="placeholder"),
            program.graph_signature.input_specs,
            strict=True,
        )
        if spec.kind == InputKind.USER_INPUT
    ]
    for node, original, (name, path) in zip(inputs, originals, paths, strict=True):
        traced, source = node.meta["val"], f"L[{name!r}]{path}"
        if isinstance(traced, torch.Tensor):
            pairs = zip(traced.shape, original.meta["val"].shape, strict=True)
            sizes = {f"{source}.size()[{axis}]": pair for axis, pair in enumerate(pairs)}
        elif isinstance(traced, torch.SymInt):
            sizes = {source: (traced, original.meta["val"])}
            value, symbol = importer[node], traced.node.expr
            if (size := importer.symbols.evaluate(symbol)) != value:
                same = emitter.compute(operator.eq, value, size)
                emitter.require(same, f"{name}{path} must equal the size that it was traced as")
            lower, upper = to_bounds(ranges[symbol]) if symbol in ranges else (0, UNBOUNDED)
            for compare, limit, word in (operator.ge, lower, "least"), (operator.le, upper, "most"):
                within = emitter.compute(compare, value, limit)
                emitter.require(within, f"{name}{path} must be at {word} {limit}")
        else:
            continue
        for text, (size, first) in sizes.items():
            sources[text] = expression_of(size)
            # A live trace knows better than the signature how its guards spell a size.
            if isinstance(first, torch.SymInt):
                for each in first.node.shape_env.var_to_sources.get(first.node._expr, ()):
                    sources.setdefault(each.name, expression_of(size))
    for guard in program._guards_code:
        # A program takes tensors of any strides.
        if ".stride()" not in guard and ".storage_offset()" not in guard:
            importer.symbols.check_guard(guard, sources)
