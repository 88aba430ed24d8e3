"""Expands the operators that Taper does not define, by PyTorch's own decompositions.

Each such node is traced alone, on dense stand-ins for its operands and with symbols of its own.
The user's graph stays as it is, with the strides, aliases and guards of its trace.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, TypeAlias

import sympy
import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._higher_order_ops.flex_attention import flex_attention, math_attention
from torch._ops import HigherOrderOperator, OpOverload
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental import _config as symbolic_config
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils import _pytree as pytree

from taper import _compiler
from taper.importer import aliases
from taper.importer.schemas import arguments_of, choose_overload, name_of, parameters_of
from taper.importer.tracing import TRACING, without_autocast
from taper.importer.types import SYMBOLIC, expression_of

aten = torch.ops.aten

_Operator: TypeAlias = "OpOverload[..., Any] | HigherOrderOperator"

#: The importer answers these from the trace.
FROM_TRACE = (aten.sym_stride.int, aten.sym_storage_offset.default, aten.sym_is_contiguous.default)
#: These read memory, which stand-ins do not have.
_READ_MEMORY = (*aliases.STRIDED, aten.resize, aten.resize_, aten.resize_as, aten.resize_as_)


@dataclass(frozen=True)
class Expansion:
    """A graph that computes a node's results from the nodes among its arguments."""

    #: The operator's, for messages.
    name: str
    graph: Graph
    #: The user's symbol for each of the graph's.
    symbols: dict[sympy.Expr, sympy.Expr]
    #: What the decomposition assumed about sizes, where another case needs another graph.
    guards: list[sympy.Expr]
    #: What it requires of any valid call.
    checks: list[sympy.Expr]
    #: For the graph's own undefined operators.
    inner: dict[Node, Expansion]


@dataclass(frozen=True)
class _Operand:
    """What a decomposition may know of a tensor, or of a number that is given at run time."""

    kind: torch.dtype | type
    sizes: tuple[sympy.Expr, ...]


@dataclass(frozen=True)
class _Call:
    """A node without its graph, so that equal calls are traced once."""

    op: _Operator
    arguments: tuple[Any, ...]
    #: Unlike ==, the text tells 1 from 1.0 and True.
    text: str
    #: Each symbol, with its range and its value in the examples if it has one.
    symbols: tuple[tuple[sympy.Symbol, Any, int | None], ...]
    default_dtype: torch.dtype
    #: The operators whose decompositions led here.
    outer: frozenset[object]


def is_undefined(node: Node) -> bool:
    """Whether the node calls an operator that has no definition in Taper."""
    op = node.target
    if not isinstance(op, OpOverload) or op in aliases.NO_OPS or op in FROM_TRACE:
        return False
    return name_of(choose_overload(node)) not in _defined()


def expand(
    node: Node, keep: Collection[str] = (), outer: frozenset[object] = frozenset()
) -> Expansion | None:
    """None if the node needs no expansion, or has none that ends in defined operators."""
    op = _choose_operator(node, keep)
    if op is None or op in outer:
        return None
    call = _describe(node, op, outer)
    expansion = call and _expand(call)
    return expansion if expansion and _gives_traced_types(expansion, node) else None


def operands_of(node: Node) -> list[Node]:
    """What the placeholders of the node's expansion stand for."""
    operands: list[Node] = []
    torch.fx.map_arg(_arguments(node), operands.append)
    return [each for each in operands if _is_operand(each.meta.get("val"))]


def _arguments(node: Node) -> Sequence[Any]:
    return arguments_of(node) if isinstance(node.target, OpOverload) else node.args


def _choose_operator(node: Node, keep: Collection[str]) -> _Operator | None:
    """The operator to expand, if any."""
    if node.target in (flex_attention,):
        return flex_attention
    if not is_undefined(node):
        return None
    op = choose_overload(node)
    if op.namespace not in ("aten", "prims") or op.overloadpacket in _READ_MEMORY:
        return None
    return None if _is_kept(op, keep) else op


@cache
def _defined() -> frozenset[str]:
    return frozenset(_compiler.defined_operators())


def _is_kept(op: OpOverload[..., Any], keep: Collection[str]) -> bool:
    base, overload = f"{op.namespace}.{op.overloadpacket.__name__}", op._overloadname
    bases = (base, base.removesuffix("_"))
    return any(each in keep or f"{each}.{overload}" in keep for each in bases)


def _is_operand(traced: object) -> bool:
    return isinstance(traced, (torch.Tensor, *SYMBOLIC))


def _describe(node: Node, op: _Operator, outer: frozenset[object]) -> _Call | None:
    symbols = {}

    def size(value: int | torch.SymInt) -> sympy.Expr:
        if isinstance(value, torch.SymInt):
            env: Any = value.node.shape_env
            for symbol in sorted(value.node.expr.free_symbols, key=str):
                hint = env.backed_var_to_val.get(symbol)
                symbols[symbol] = symbol, env.var_to_range.get(symbol), hint and int(hint)
        return expression_of(value)

    def describe(argument: Any) -> object:
        if isinstance(argument, list | tuple):
            return tuple(map(describe, argument))
        if isinstance(argument, dict):
            # Only options that tune a kernel come as one.
            return None
        if isinstance(argument, Node) and (graph := aliases.subgraph_of(argument)):
            return graph.owning_module
        traced = argument.meta.get("val") if isinstance(argument, Node) else argument
        if isinstance(traced, torch.Tensor):
            return _Operand(traced.dtype, tuple(map(size, traced.shape)))
        if isinstance(traced, torch.SymInt):
            return _Operand(torch.SymInt, (size(traced),))
        return _Operand(type(traced), ()) if isinstance(traced, SYMBOLIC) else traced

    inputs = [each for each in node.all_input_nodes if not aliases.subgraph_of(each)]
    if any("val" not in each.meta or isinstance(each.meta["val"], Sequence) for each in inputs):
        return None
    arguments = tuple(map(describe, _arguments(node)))
    dtype = torch.get_default_dtype()
    return _Call(op, arguments, repr(arguments), tuple(symbols.values()), dtype, outer)


@lru_cache(maxsize=512)
def _expand(call: _Call) -> Expansion | None:
    for function in _decompositions(call.op):
        try:
            with _isolated():
                expansion = _trace(call, function)
        except Exception:
            # Many decompositions read data, need constant sizes, or cover only some cases.
            continue
        for node in filter(is_undefined, expansion.graph.nodes):
            if not (inner := expand(node, outer=call.outer | {call.op})):
                break
            expansion.inner[node] = inner
        else:
            return expansion
    return None


def _decompositions(op: _Operator) -> Iterator[Callable[..., Any]]:
    """The best first: what eager PyTorch itself runs. None writes to its arguments."""
    if not isinstance(op, OpOverload):
        yield math_attention
        return
    if aliases.writes_first_argument(op):
        if functional := _functional_form(op):
            yield lambda x, *args, **kwargs: aten.copy.default(x, functional(x, *args, **kwargs))
    elif op._schema.is_mutable:
        return
    found = [
        op.decompose if op._can_decompose() else None,
        torch._decomp.decomposition_table.get(op),
        getattr(op, "impl_aten", None),
    ]
    for function in filter(None, found):
        yield partial(_on_copy, function) if op._schema.is_mutable else function


def _on_copy(function: Callable[..., Any], x: torch.Tensor, /, *args: Any, **kwargs: Any) -> Any:
    return function(x.clone(), *args, **kwargs)


def _functional_form(op: OpOverload[..., Any]) -> OpOverload[..., Any] | None:
    name = op.overloadpacket.__name__
    packet = getattr(aten, name.removesuffix("_"), None) if name.endswith("_") else None
    overloads = [getattr(packet, each) for each in packet.overloads()] if packet else []
    return next((each for each in overloads if parameters_of(each) == parameters_of(op)), None)


@contextmanager
def _isolated() -> Iterator[None]:
    """A back end is called inside another trace. `backed_size_oblivious` makes a size of 0 or 1
    a guard like any other, where PyTorch would silently assume that it does not occur."""
    with (
        TRACING,
        torch.utils._python_dispatch._disable_current_modes(),
        torch._guards.tracing(None),
        torch.no_grad(),
        without_autocast(),
        symbolic_config.patch(backed_size_oblivious=True),  # type: ignore[attr-defined]
        enable_python_dispatcher(),
    ):
        yield


def _trace(call: _Call, function: Callable[..., Any]) -> Expansion:
    env = ShapeEnv(duck_shape=False, specialize_zero_one=False)
    own = {symbol: _new_symbol(env, symbol, limits, hint) for symbol, limits, hint in call.symbols}
    hints = {symbol: hint for symbol, _, hint in call.symbols if hint is not None}

    def size(expression: sympy.Expr) -> Any:
        if expression.is_Integer:
            return int(expression)
        hint = expression.xreplace(hints)
        hint = int(hint) if isinstance(hint, int | sympy.Integer) else None
        return env.create_symintnode(expression.xreplace(own), hint=hint)

    def stand_in(operand: _Operand) -> Any:
        if isinstance(operand.kind, torch.dtype):
            return torch.empty(list(map(size, operand.sizes)), dtype=operand.kind)
        if operand.kind is torch.SymInt:
            return size(operand.sizes[0])
        is_float = operand.kind is torch.SymFloat
        return env.create_unbacked_symfloat() if is_float else env.create_unbacked_symbool()

    def run(*operands: Any) -> list[Any]:
        remaining = iter(operands)

        def fill(argument: object) -> object:
            if isinstance(argument, tuple):
                return list(map(fill, argument))
            return next(remaining) if isinstance(argument, _Operand) else argument

        if not isinstance(call.op, OpOverload):
            return [list(function(*map(fill, call.arguments)))]
        args, kwargs = [], {}
        declared: Any = call.op._schema.arguments
        for parameter, argument in zip(declared, call.arguments, strict=True):
            value = fill(argument)
            if not parameter.kwarg_only:
                args.append(value)
            elif not parameter.has_default_value() or repr(value) != repr(parameter.default_value):
                kwargs[parameter.name] = value
        results = function(*args, **kwargs)
        if results is NotImplemented:
            raise NotImplementedError
        return [list(results) if isinstance(results, tuple) else results]

    with FakeTensorMode(shape_env=env, allow_non_fake_inputs=True):
        with env.ignore_fresh_unbacked_symbols():
            leaves = pytree.tree_leaves(call.arguments)
            operands = [stand_in(each) for each in leaves if isinstance(each, _Operand)]
        module: GraphModule = make_fx(run, _undefined_prims())(*operands)
        if aliases.needs_functionalisation(module.graph):
            module = make_fx(torch.func.functionalize(module))(*operands)
    graph = module.graph
    if aliases.writes_to_an_input(graph):
        raise NotImplementedError
    graph.eliminate_dead_code(lambda node: node.is_impure() or _only_checks(node))
    checks = [each.expr for group in env.deferred_runtime_asserts.values() for each in group]
    guards = [each.expr for each in env.guards]
    name = name_of(call.op) if isinstance(call.op, OpOverload) else call.op.name()
    return Expansion(name, graph, {new: old for old, new in own.items()}, guards, checks, {})


def _only_checks(node: Node) -> bool:
    return isinstance(node.target, OpOverload) and not node.target._schema.returns


def _new_symbol(env: ShapeEnv, symbol: sympy.Symbol, limits: Any, hint: int | None) -> sympy.Expr:
    if not symbol.is_integer:
        with env.ignore_fresh_unbacked_symbols():
            return env.create_unbacked_symfloat().node.expr
    if hint is None:
        with env.ignore_fresh_unbacked_symbols():
            new = env.create_unbacked_symint().node.expr
    else:
        source = torch._dynamo.source.ConstantSource(str(symbol))
        new = env.create_unspecified_symbol(hint, source, DimDynamic.DYNAMIC)
    if limits is not None:
        # A range that starts at 2 may be PyTorch's assumption, and a program serves less.
        lower = 0 if hint is not None and limits.lower == 2 else limits.lower
        env.var_to_range[new] = type(limits)(lower, limits.upper)
    return new


@cache
def _undefined_prims() -> dict[Any, Callable[..., Any]]:
    """Each has an implementation in ATen, which the same trace can follow."""
    ops = (getattr(torch.ops.prims, name) for name in torch.ops.prims)
    return {
        packet.default: packet.default.impl_aten
        for packet in ops
        if hasattr(getattr(packet, "default", None), "impl_aten")
        and name_of(packet.default) not in _defined()
    }


def _gives_traced_types(expansion: Expansion, node: Node) -> bool:
    """PyTorch's kernels and decompositions may disagree about results that nobody reads."""

    def agree(result: Any, traced: Any) -> bool:
        if isinstance(traced, list | tuple):
            is_alike = isinstance(result, list | tuple) and len(result) == len(traced)
            return is_alike and all(map(agree, result, traced))
        value = result.meta.get("val") if isinstance(result, Node) else result
        if not isinstance(traced, torch.Tensor) or not isinstance(value, torch.Tensor):
            return isinstance(traced, torch.Tensor) == isinstance(value, torch.Tensor)
        sizes = zip(map(expression_of, value.shape), map(expression_of, traced.shape), strict=False)
        differs = any(a.is_Integer and b.is_Integer and a != b for a, b in sizes)
        return (value.dtype, value.dim()) == (traced.dtype, traced.dim()) and not differs

    returned: Any = expansion.graph.output_node().args[0]
    result, traced = returned[0], node.meta.get("val")
    is_unpacked = all(user.target is operator.getitem for user in node.users)
    if isinstance(traced, list | tuple) and isinstance(result, list | tuple) and is_unpacked:
        used: list[Any] = [user.args[1] for user in node.users if user.users]
        return len(result) == len(traced) and all(agree(result[at], traced[at]) for at in used)
    return agree(result, traced)
