"""Imports an `ExportedProgram`, with its weights as constants."""

from __future__ import annotations

import dataclasses
import itertools
import operator
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import sympy
import torch
from torch._C import DispatchKey
from torch._ops import OpOverload
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Graph, Node
from torch.utils import _pytree as pytree

from taper.errors import UnsupportedError
from taper.importer import aliases, kernels, layouts, views
from taper.importer.destinations import check_destinations
from taper.importer.emitter import Value, bytes_of
from taper.importer.graph import GraphImporter
from taper.importer.guards import check_guards, check_minimums, without_bases
from taper.importer.origins import origin_of
from taper.importer.symbols import UNBOUNDED, to_bounds
from taper.importer.tracing import reshaped_input_error, tracing, without_autocast
from taper.importer.types import SYMBOLIC, order_of, storage_of
from taper.module import Module
from taper.structure import Argument, Result, Structure

_WEIGHTS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)
_WEIGHT_UPDATES = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)


def import_program(
    original: ExportedProgram,
    parameter_names: Sequence[str] | None,
    copy_weights: bool,
    keep: Collection[str] | None = (),
    owns_state: bool = False,
) -> Module:
    """Operators without a definition are decomposed, unless `keep` names them or is None.
    With `owns_state`, the weights that the program writes to become its last arguments."""
    _refuse_derivatives(original)
    flat, casts = _inline_regions(original.graph)
    # A second trace settles every choice between a view and a copy, so look at the first.
    dependent = layouts.layout_dependent_inputs(flat)
    keeps_layout = [node in dependent for node in _user_inputs(original, flat)]
    program, graph = original, flat
    if casts or aliases.needs_functionalisation(flat) or kernels.has_wrong_ranks(flat):
        check_destinations(flat)
        program = _functionalise(original)
        graph = program.graph
    weights, inputs = _weights(program, graph), _user_inputs(program, graph)
    state = _find_state(program, weights, owns_state)
    in_spec, out_spec = program.call_spec
    assert in_spec is not None and out_spec is not None
    if parameter_names is None:
        parameter_names = _recorded_parameter_names(original)
    paths = _input_paths(in_spec, parameter_names)

    def bounds(symbol: sympy.Symbol) -> tuple[int, int]:
        limits = program.range_constraints.get(symbol)
        return (0, UNBOUNDED) if limits is None else to_bounds(limits)

    importer = GraphImporter(graph, weights, bounds, copy_weights, keep, checks_guards=True)
    arguments: list[tuple[Node, str]] = []
    in_leaves: list[object] = []
    for node, (name, path) in zip(inputs, paths, strict=True):
        traced = node.meta["val"]
        is_argument = isinstance(traced, (torch.Tensor, *SYMBOLIC))
        in_leaves.append(Argument(len(arguments)) if is_argument else traced)
        if is_argument:
            arguments.append((node, name + path))
    buffers = [(node, weights[node][0]) for node in state]
    importer.add_arguments(arguments + buffers, set(itertools.compress(inputs, keeps_layout)))
    for node, name in arguments:
        if isinstance(node.meta["val"], torch.SymInt):
            _check_integer(importer, node, name, program.range_constraints)
    recorded = _input_paths(in_spec, _recorded_parameter_names(original))
    check_guards(importer.symbols, original, [name for name, _ in recorded], inputs)
    check_minimums(importer.emitter, importer.symbols, original, graph, inputs)
    importer.transcribe()
    out_leaves = _add_results(importer, program, graph)
    structure = Structure.from_pytrees(in_spec, in_leaves, out_spec, out_leaves, parameter_names)
    values = tuple(bytes_of(weights[node][1]).tobytes() for node in state)
    return Module(importer.finish(), dataclasses.replace(structure, state=values))


def _refuse_derivatives(program: ExportedProgram) -> None:
    """Export takes the tensors that these transforms differentiate by for constants."""
    constants = filter(torch.is_tensor, program.constants.values())
    if any(map(torch._C._functorch.is_gradtrackingtensor, constants)):
        raise UnsupportedError(
            "unsupported derivative from torch.func, such as grad, vjp or jacrev: torch.export "
            "cannot trace it. Use torch.compile"
        )


def _add_results(importer: GraphImporter, program: ExportedProgram, graph: Graph) -> list[object]:
    """Returns the leaves of the source's result."""
    assert program.call_spec.out_spec is not None
    names = map(_result_name, leaf_paths(program.call_spec.out_spec))
    placeholders = {node.name: node for node in graph.find_nodes(op="placeholder")}
    targets = (spec.target for spec in program.graph_signature.input_specs)
    weights = dict(zip(targets, placeholders.values(), strict=True))
    outputs: Any = graph.output_node().args[0]
    # An output that is a placeholder means its old value, so read all before any update.
    values = [importer[each] if isinstance(each, Node) else each for each in outputs]
    leaves: list[object] = []
    indices = itertools.count()
    for spec, output, value in zip(
        program.graph_signature.output_specs, outputs, values, strict=True
    ):
        if spec.kind == OutputKind.USER_INPUT_MUTATION:
            importer.update(placeholders[str(spec.target)], value)
            continue
        if spec.kind in _WEIGHT_UPDATES:
            importer.update(weights[spec.target], value)
            continue
        if spec.kind != OutputKind.USER_OUTPUT:
            raise UnsupportedError(f"unsupported result of kind {spec.kind.name.lower()}")
        name = next(names)
        if isinstance(value, Value):
            importer.add_result(value, name, order_of(output.meta["val"]))
        leaves.append(Result(next(indices)) if isinstance(value, Value) else value)
    return leaves


def _functionalise(program: ExportedProgram) -> ExportedProgram:
    """Traces the program again, which takes longer than exporting it."""
    composites = _find_composites(program) | views.hidden_views(program)
    defaults = torch.export.default_decompositions() if composites else {}
    table = {op: defaults[op] for op in composites if op in defaults}
    restated = views.restate_writes(program)
    try:
        with ExitStack() as patches:
            patches.enter_context(without_autocast())
            patches.enter_context(without_bases(restated))
            patches.enter_context(tracing(bool(program.range_constraints)))
            # By itself, PyTorch decomposes them only after autocast has had its turn.
            for op, parts in table.items():
                keys = DispatchKey.AutogradCPU, DispatchKey.AutogradPrivateUse1
                patches.enter_context(kernels.replaced(op, dict.fromkeys(keys, parts)))
            functional: ExportedProgram = restated.run_decompositions(table)
    except Exception as error:
        inputs, sharing = _user_inputs(program, program.graph), aliases.Sharing(program.graph)
        for node in reversed(program.graph.nodes):
            reshapes = torch.Tag.inplace_view in getattr(node.target, "tags", ())
            if reshapes and node.target not in aliases.NO_OPS and sharing.tensor_of[node] in inputs:
                name = node.target.overloadpacket.__name__
                raise reshaped_input_error(name, origin_of(node)) from error
        raise UnsupportedError(f"unsupported writes to tensors: {error}") from error
    return functional


def _find_composites(program: ExportedProgram) -> set[OpOverload[..., Any]]:
    """The operators that a second trace must not keep whole, since their parts do what their
    schemas do not say."""
    graphs = (each.graph for each in program.graph_module.modules() if hasattr(each, "graph"))
    nodes = [node for graph in graphs for node in graph.nodes]
    casts = any(node.target in aliases.AUTOCASTS for node in nodes)

    def hides_effects(node: Node, op: OpOverload[..., Any]) -> bool:
        if op is torch.ops.aten.instance_norm.default and aliases.updates_statistics(node):
            return True
        # Autocast reaches the products inside an operator, such as einsum, that has no rule.
        if not casts or not op._can_decompose():
            return False
        values = pytree.tree_leaves(
            [each.meta.get("val") for each in (node, *node.all_input_nodes)]
        )
        dtypes = {x.dtype for x in values if torch.is_tensor(x) and x.is_floating_point()}
        return len(dtypes) > 1 and not op.has_kernel_for_dispatch_key(DispatchKey.AutocastCPU)

    calls = ((node, node.target) for node in nodes if isinstance(node.target, OpOverload))
    return {op for node, op in calls if hides_effects(node, op)}


def _inline_regions(graph: Graph) -> tuple[Graph, bool]:
    """Dissolves the regions, and tells whether one casts, which the result then leaves out."""
    higher_order = torch.ops.higher_order
    regions = aliases.REGIONS
    if not any(node.target in regions for node in graph.nodes):
        return graph, False
    flat = Graph(graph.owning_module)
    casts = False

    def copy(source: Graph, copies: dict[Node, Any], path: str) -> Sequence[Any]:
        nonlocal casts
        for node in source.nodes:
            args: Any = node.args
            if node in copies or (node.op == "get_attr" and node.users.keys() <= inlined(node)):
                continue
            if node.op == "output":
                break
            if node.target in regions:
                is_autocast = node.target is higher_order.wrap_with_autocast
                casts |= is_autocast and bool(args[2])
                body, *operands = args[4 if is_autocast else 1 :]
                inner = getattr(source.owning_module, body.target).graph
                values = torch.fx.map_arg(operands, copies.__getitem__)
                bound = zip(inner.find_nodes(op="placeholder"), values, strict=True)
                copies[node] = copy(inner, dict(bound), f"{path}{body.target}.")
            elif node.target is operator.getitem and isinstance(copies[args[0]], tuple):
                copies[node] = copies[args[0]][args[1]]
            else:
                copies[node] = flat.node_copy(node, copies.__getitem__)
                if node.op == "get_attr":
                    copies[node].target = f"{path}{node.target}"
        returned: Any = source.output_node().args[0]
        return tuple(torch.fx.map_arg(returned, copies.__getitem__))

    def inlined(node: Node) -> set[Node]:
        return {user for user in node.users if user.target in regions}

    flat.output(copy(graph, {}, ""))
    return flat, casts


def _user_inputs(program: ExportedProgram, graph: Graph) -> list[Node]:
    pairs = zip(
        graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True
    )
    return [node for node, spec in pairs if spec.kind == InputKind.USER_INPUT]


def _weights(program: ExportedProgram, graph: Graph) -> dict[Node, tuple[str, torch.Tensor]]:
    """Each weight's name and value."""
    weights = {}
    state: dict[str, Any] = {**program.state_dict, **program.constants}
    placeholders = graph.find_nodes(op="placeholder")
    for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
        if spec.kind == InputKind.USER_INPUT:
            continue
        if isinstance(state.get(spec.target or ""), torch.Generator):
            raise UnsupportedError("unsupported generator; leave it out, and use torch.manual_seed")
        if spec.kind not in _WEIGHTS or spec.target is None:
            raise UnsupportedError(f"unsupported input {node.name}, a {spec.kind.name.lower()}")
        weights[node] = spec.target, state[spec.target]
    return weights


def _find_state(
    program: ExportedProgram, weights: Mapping[Node, tuple[str, torch.Tensor]], owns_state: bool
) -> list[Node]:
    """The weights that the program writes to."""
    signature = program.graph_signature
    updated = {spec.target for spec in signature.output_specs if spec.kind in _WEIGHT_UPDATES}
    state = [
        node
        for node, (name, _) in weights.items()
        if name in updated or any(aliases.writes_to(user, node) for user in node.users)
    ]
    used = [node for node in weights if node.users or node in state]
    for node in state:
        name, value = weights[node]
        sharers = [each for each in used if storage_of(weights[each][1]) == storage_of(value)]
        if not owns_state:
            problem = (
                "a lowered module keeps no state. Call eval() on the model, pass the state as an "
                "argument, or use taper.compile on the model"
            )
        elif name not in (*signature.buffers, *signature.parameters):
            problem = "a program carries only buffers from call to call. Use register_buffer"
        elif len(sharers) > 1:
            other = next(weights[each][0] for each in sharers if each is not node)
            problem = f"it shares memory with {other}"
        else:
            continue
        raise UnsupportedError(f"unsupported write to {name}: {problem}")
    return state


def _recorded_parameter_names(program: ExportedProgram) -> list[str]:
    signature = program.module_call_graph[0].signature
    assert signature is not None
    return (signature.forward_arg_names or [])[: signature.in_spec.child(0).num_children]


def leaf_paths(spec: pytree.TreeSpec) -> list[str]:
    """Such as `['logits']` or `[0]['mask']`."""
    if spec.is_leaf():
        return [""]
    keys: Sequence[object] = spec.context if isinstance(spec.context, list) else ()
    if len(keys) != spec.num_children or not all(isinstance(key, str | int) for key in keys):
        keys = range(spec.num_children)
    children = zip(keys, spec.children(), strict=True)
    return [f"[{key!r}]{path}" for key, child in children for path in leaf_paths(child)]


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
    return [(name, path) for name, spec in parameters for path in leaf_paths(spec)]


def _check_integer(
    importer: GraphImporter, node: Node, name: str, ranges: Mapping[Any, Any]
) -> None:
    """Checks a dynamic `int` argument, as binding a shape does for a size."""
    emitter, value, symbol = importer.emitter, importer[node], node.meta["val"].node.expr
    if (size := importer.symbols.evaluate(symbol)) != value:
        same = emitter.compute(operator.eq, value, size)
        emitter.require(same, f"{name} must equal the size that it was traced as")
    lower, upper = to_bounds(ranges[symbol]) if symbol in ranges else (0, UNBOUNDED)
    emitter.require(emitter.compute(operator.ge, value, lower), f"{name} must be at least {lower}")
    emitter.require(emitter.compute(operator.le, value, upper), f"{name} must be at most {upper}")
