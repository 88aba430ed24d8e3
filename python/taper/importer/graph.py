"""Transcribes the nodes of an FX graph of ATen operators."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import sympy
import torch
from torch._ops import OpOverload
from torch._prims_common import is_contiguous_or_false
from torch.fx import Graph, Node
from torch.fx.node import map_arg
from torch.utils import _pytree as pytree

from taper import _compiler
from taper.errors import UnsupportedError
from taper.importer import aliases, control, decompositions, defaults, layouts, schemas
from taper.importer.emitter import Emitter, Value
from taper.importer.origins import Origin, origin_of
from taper.importer.symbols import Symbols
from taper.importer.types import (
    BOOL,
    FLOAT,
    INT,
    NONE,
    SYMBOLIC,
    dense_order,
    expression_of,
    order_of,
    order_of_argument,
    stretches_an_expression,
    type_of,
)

aten = torch.ops.aten

#: These also return the factors of their input, or of its transpose if it is contiguous.
_DETERMINANTS = (aten._linalg_det.default, aten._linalg_slogdet.default)
#: These keep the order that their operand has in memory.
_RESIZES = (aten.resize, aten.resize_, aten.resize_as, aten.resize_as_)

#: By the name of a type in a schema.
_SCALAR_TYPES = {"int": INT, "SymInt": INT, "float": FLOAT, "bool": BOOL, "SymBool": BOOL}
_ELEMENT_TYPES = {
    "Tensor": "vtensor",
    "Optional[Tensor]": "optional<vtensor>",
    "SymInt": "int",
    **{name: name for name in ("int", "float", "bool", "number", "str")},
}
_ENUMERATIONS = (torch.dtype, torch.layout, torch.memory_format)


class GraphImporter:
    """Builds one function. Call `add_arguments`, `transcribe`, `add_result` and `finish`.

    The graph writes to no tensor that has a live alias, so a write just gives the written node
    a new value.
    """

    def __init__(
        self,
        graph: Graph,
        weights: Mapping[Node, tuple[str, torch.Tensor]],
        bounds: Callable[[sympy.Symbol], tuple[int, int]],
        copy_weights: bool,
        keep: Collection[str] | None = (),
        checks_guards: bool = False,
    ) -> None:
        """An undefined operator is decomposed unless `keep` names it or is None. If that holds
        only for some sizes, it is refused, or checked at run time with `checks_guards`."""
        self.emitter = Emitter(copy_weights)
        if stretches_an_expression(graph):
            # This drops the promise that no symbolic size stretches.
            self.emitter.builder.describe_function("main", {})
        self.symbols = Symbols(self.emitter, bounds)
        self._graph = graph
        self._keep = keep
        #: Of the operator that calls the graph.
        self._caller = Origin()
        self._checks_guards = checks_guards
        self._weights = weights
        self._values: dict[Node, Any] = {}
        #: The node that first made the tensor which an in-place operator returns.
        self._written: dict[Node, Node] = {}
        self._arguments: list[tuple[Node, str, Value]] = []

    def add_arguments(
        self, placeholders: Sequence[tuple[Node, str]], keep_layout: Collection[Node] = ()
    ) -> None:
        """Other placeholders are weights, constants, or sizes that these determine. A call must
        give those in `keep_layout` the layout that they were traced with."""
        for node, name in placeholders:
            traced = node.meta["val"]
            with _reporting(Origin(module_path=f"argument {name}")):
                type = type_of(traced)
                if node in keep_layout and dense_order(traced) is None:
                    raise UnsupportedError(
                        "unsupported example whose elements have gaps or overlap, since the "
                        "source depends on its layout; pass a contiguous one"
                    )
            id = self.emitter.builder.argument(
                type, name, order_of_argument(node), node in keep_layout
            )
            value = Value(id, type)
            self._values[node] = value
            self._arguments.append((node, name, value))
        arguments = [(value, node.meta["val"]) for node, _, value in self._arguments]
        self.symbols.bind([each for each in arguments if isinstance(each[1], torch.Tensor)])
        for value, traced in arguments:
            if isinstance(traced, torch.SymInt):
                self.symbols.values.setdefault(traced.node.expr, value)

    def transcribe(self) -> None:
        skipped = layouts.offset_checks(self._graph)
        for node in self._graph.nodes:
            if node.op != "call_function" or node in skipped:
                continue
            origin = origin_of(node)
            origin = origin if origin.file or not self._caller.file else self._caller
            self.emitter.builder.set_location(*origin)
            with _reporting(origin):
                keep = self._keep
                self._transcribe(node, None if keep is None else decompositions.expand(node, keep))
        self.emitter.builder.set_location(*self._caller)

    def add_result(self, value: Value, name: str = "", order: Sequence[int] | None = None) -> None:
        self.emitter.builder.result(value.id, name, order, None)

    def update(self, placeholder: Node, value: Value) -> None:
        self._values[placeholder] = value

    def finish(self) -> _compiler.Module:
        for index, (node, name, value) in enumerate(self._arguments):
            if self._values[node] != value:
                order = order_of(node.meta["val"])
                self.emitter.builder.result(self._values[node].id, name, order, index)
        return self.emitter.builder.finish()

    def __getitem__(self, node: Node) -> Any:
        """A `Value`, a constant, or a sequence of those. Unused weights are never read."""
        node = self._written.get(node, node)
        if node not in self._values:
            self._values[node] = self._fetch(node)
        return self._values[node]

    def _fetch(self, node: Node) -> object:
        if node in self._weights:
            return self.emitter.weight(*self._weights[node])
        if node.op == "get_attr":
            name = str(node.target)
            value = operator.attrgetter(name)(self._graph.owning_module)
            # A subgraph stands only in an operator that is reported as missing.
            return self.emitter.weight(name, value) if isinstance(value, torch.Tensor) else name
        traced = node.meta["val"]
        return self.symbols.evaluate(traced.node.expr) if isinstance(traced, SYMBOLIC) else traced

    def _transcribe(self, node: Node, expansion: decompositions.Expansion | None) -> None:
        op = node.target
        if control.is_control_flow(op):
            value = self._call_control(node)
        elif not isinstance(op, OpOverload):
            value = self._inline(node, expansion) if expansion else self._call_function(node)
        elif op in aliases.NO_OPS:
            value = None
        else:
            value = self._inline(node, expansion) if expansion else self._call_operator(node, op)
        self._values[node] = value
        self.symbols.learn(value, node.meta.get("val"))
        if isinstance(op, OpOverload) and aliases.writes_first_argument(op):
            first = schemas.arguments_of(node)[0]
            self._written[node] = self._written.get(first, first)
            if op not in aliases.NO_OPS:
                self._values[self._written[node]] = value

    def _enter(self, graph: Graph, symbols: Symbols, operands: Sequence[object]) -> GraphImporter:
        """An importer that adds another graph to the same function."""
        inner = copy.copy(self)
        inner._graph, inner.symbols, inner._written = graph, symbols, {}
        inner._values = dict(zip(graph.find_nodes(op="placeholder"), operands, strict=True))
        for node, value in inner._values.items():
            symbols.learn(value, node.meta.get("val"))
        return inner

    def _returned(self) -> Any:
        return map_arg(self._graph.output_node().args[0], self.__getitem__)

    def _inline(self, node: Node, expansion: decompositions.Expansion) -> object:
        name = expansion.name
        guards = [guard.xreplace(expansion.symbols) for guard in expansion.guards]
        if not self._checks_guards:
            guards = [guard for guard in guards if not self.symbols.is_implied(guard)]
        fixes_size = any(
            isinstance(each, sympy.Eq) and each.lhs.is_Symbol and each.rhs.is_Integer
            for each in guards
        )
        if fixes_size or (guards and not self._checks_guards):
            raise UnsupportedError(
                f"unsupported {name} with dynamic sizes: PyTorch's decomposition of it holds only "
                f"where {' and '.join(map(str, guards))}"
            )
        for guard in guards:
            message = f"{name} was decomposed for sizes where {guard}"
            self.emitter.require(self.symbols.evaluate(guard), message)
        symbols = Symbols(self.emitter, lambda own: self.symbols.bounds(expansion.symbols.get(own)))
        for own, outer in expansion.symbols.items():
            symbols.deferred[own] = partial(self.symbols.evaluate, outer)
        operands = [self[each] for each in decompositions.operands_of(node)]
        inner = self._enter(expansion.graph, symbols, operands)
        for each in expansion.graph.nodes:
            if each.op == "call_function":
                inner._transcribe(each, expansion.inner.get(each))
        for check in expansion.checks:
            self.emitter.require(symbols.evaluate(check), f"{name} needs {check}")
        return inner._returned()[0]

    def _call_control(self, node: Node) -> object:
        assert callable(node.target)
        name = node.target.__name__

        def call(graph: Graph, *operands: object) -> list[Any]:
            if node.kwargs.get("mutated_arg_indices") or aliases.writes_to_an_input(graph):
                raise UnsupportedError(f"unsupported {name} whose body writes to its operands")
            inner = self._enter(graph, self.symbols.nested(), operands)
            inner._caller = origin_of(node)
            inner.transcribe()
            return pytree.tree_leaves(inner._returned())

        def operand(each: Node) -> Any:
            graph = aliases.subgraph_of(each)
            return partial(call, graph) if graph else self[each]

        traced = node.meta["val"]
        flow = control.ControlFlow(self.emitter, self.symbols, pytree.tree_leaves(traced))
        results = getattr(flow, name)(*map_arg(node.args, operand))
        return results if isinstance(traced, Sequence) else results[0]

    def _call_function(self, node: Node) -> object:
        target = node.target
        assert callable(target)
        args: Any = map_arg(node.args, self.__getitem__)
        if target is operator.getitem:
            return args[0][args[1]]
        if not node.kwargs and (result := self.emitter.compute(target, *args)):
            return result
        space = "higher_order" if isinstance(target, torch._ops.HigherOrderOperator) else "python"
        inputs = [self[each] for each in node.all_input_nodes]
        operands = [each for each in inputs if isinstance(each, Value)]
        traced = node.meta.get("val")
        returned = traced if isinstance(traced, Sequence) else [traced]
        types = list(map(type_of, returned))
        results = self.emitter.operation(f"{space}.{target.__name__}", operands, types)
        return results if isinstance(traced, Sequence) else results[0]

    def _call_operator(self, node: Node, op: OpOverload[..., Any]) -> object:
        if op in decompositions.FROM_TRACE:
            return self.symbols.evaluate(expression_of(node.meta["val"]))
        given = schemas.arguments_of(node)
        args = list(map_arg(given, self.__getitem__))
        if op.overloadpacket in _RESIZES and not is_contiguous_or_false(given[0].meta["val"]):
            name = schemas.name_of(op)
            raise UnsupportedError(f"unsupported {name} on a tensor that is not contiguous")
        if op.overloadpacket in aliases.STRIDED:
            self._address_memory(given[0], op, args)
        if op in _DETERMINANTS and not is_contiguous_or_false(matrix := given[0].meta["val"]):
            args[0] = self._emit(aten.transpose.int, [args[0], -2, -1], matrix)
        if self._keep is not None:
            defaults.spell_out(self.emitter, node, op, args)
        return self._emit(schemas.choose_overload(node), args, node.meta.get("val"))

    def _emit(self, op: OpOverload[..., Any], args: Sequence[Any], traced: Any) -> object:
        operands = list(map(self._operand, schemas.parameters_of(op), args))
        name, returns = schemas.name_of(op), op._schema.returns
        returned = [traced] if len(returns) == 1 else traced or [None] * len(returns)
        types = [
            f"!torch.list<{_ELEMENT_TYPES[str(result.type)[5:-1]]}>"
            if isinstance(value, Sequence)
            else type_of(value)
            for result, value in zip(returns, returned, strict=True)
        ]
        results = [
            self.emitter.operation("prim.ListUnpack", [result], list(map(type_of, value)))
            if isinstance(value, Sequence)
            else result
            for result, value in zip(
                self.emitter.operation(name, operands, types), returned, strict=True
            )
        ]
        return results[0] if len(returns) == 1 else results

    def _operand(self, parameter: schemas.Parameter, argument: Any) -> Value:
        def element(value: object) -> Value:
            if parameter.type in _SCALAR_TYPES and not isinstance(value, _ENUMERATIONS):
                return self.emitter.convert(value, _SCALAR_TYPES[parameter.type])
            return self.emitter.value(value)

        if argument is None or (isinstance(argument, Value) and argument.type == NONE):
            return self.emitter.value(None)
        if not parameter.is_list:
            return element(argument)
        if not isinstance(argument, Sequence):
            argument = [argument] * parameter.repeats
        element_type = _ELEMENT_TYPES.get(parameter.type, "any")
        if parameter.type == "Tensor" and None in argument:
            element_type = "optional<vtensor>"
        return self.emitter.sequence(list(map(element, argument)), element_type)

    def _address_memory(self, node: Node, op: OpOverload[..., Any], args: list[Any]) -> None:
        """Restates an `as_strided`, which indexes the traced memory, over a row-major tensor."""
        traced = node.meta["val"]
        base = aliases.base_of(node) if op is not aten.as_strided_scatter.default else node
        whole = base.meta["val"]
        order = dense_order(whole)
        if order is None or (order != sorted(order) and op is aten.as_strided_scatter.default):
            raise UnsupportedError(
                f"unsupported {schemas.name_of(op)} on a tensor that is not contiguous"
            )
        args[0] = self[base]
        if order != sorted(order):
            permuted = whole.new_empty([whole.shape[axis] for axis in order])
            args[0] = self._emit(aten.permute.default, [args[0], order], permuted)
        if args[-1] is None:
            args[-1] = self.symbols.evaluate(expression_of(traced.storage_offset()))
        if (start := expression_of(whole.storage_offset())) != 0:
            args[-1] = self.emitter.compute(operator.sub, args[-1], self.symbols.evaluate(start))


@contextmanager
def _reporting(origin: Origin) -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        raise UnsupportedError(origin.describe(str(error))) from None
