"""Checks who gives and who reads each value, and puts nodes in an order that can run."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from taper.errors import Error

Body = GraphProto | FunctionProto

#: A message names no more nodes of a cycle.
_MOST_NAMED = 12


def list_bodies(model: ModelProto) -> list[Body]:
    return [model.graph, *model.functions]


def get_graphs(attributes: Iterable[AttributeProto]) -> Iterator[GraphProto]:
    for attribute in attributes:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def walk_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """This graph, and then all that lie in it."""
    yield graph
    for node in graph.node:
        for inner in get_graphs(node.attribute):
            yield from walk_graphs(inner)


def walk_nodes(body: Body) -> Iterator[NodeProto]:
    for node in body.node:
        yield node
        for inner in get_graphs(node.attribute):
            yield from walk_nodes(inner)


def list_read_names(graph: GraphProto) -> set[str]:
    """Every name that is read in `graph`, at any depth."""
    names = {name for node in walk_nodes(graph) for name in node.input if name}
    return names | {each.name for inner in walk_graphs(graph) for each in inner.output}


def find_sources(body: Body) -> dict[str, str]:
    """What gives each value of `body`, as messages call it."""
    if isinstance(body, FunctionProto):
        given = [(name, f"an input of the function '{body.name}'") for name in body.input]
    else:
        given = [(each.name, "an input") for each in body.input]
        # An initializer may be listed as an input too.
        inputs = {each.name for each in body.input}
        weights = {each.name for each in body.initializer} - inputs
        given += [(name, "an initializer") for name in weights]
    given += [(name, node.name) for node in body.node for name in node.output if name]
    sources: dict[str, str] = {}
    for name, source in given:
        if name in sources:
            raise Error(f"the value '{name}' is defined twice, by {sources[name]} and by {source}")
        sources[name] = source
    return sources


def arrange(body: Body, outer: ChainMap[str, str] | None = None) -> set[str]:
    """Sorts the nodes, and drops those that no output needs, in subgraphs too.

    Nodes keep their order where it is right. Gives the values that `body` takes from `outer`.
    """
    outer = ChainMap() if outer is None else outer
    sources = find_sources(body)
    visible = outer.new_child(sources)

    def check(names: Iterable[str], role: str) -> list[str]:
        listed = list(names)
        for name in listed:
            if name not in visible:
                raise Error(f"nothing gives the value '{name}', which is {role}")
        return listed

    nodes = list(body.node)
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    reads = []
    for index, node in enumerate(nodes):
        names = check(filter(None, node.input), f"an input of {node.name}")
        for graph in get_graphs(node.attribute):
            names += sorted(arrange(graph, visible))
        for name in names:
            # Here the order would decide which of the two is meant.
            if producers.get(name, -1) >= index and name in outer:
                raise Error(
                    f"the value '{name}' is defined twice, by {outer[name]} and by {sources[name]}"
                )
        reads.append(names)

    if isinstance(body, FunctionProto):
        needed = set(check(body.output, f"an output of the function '{body.name}'"))
    else:
        needed = set(check((each.name for each in body.output), "an output of the graph"))
    live = []
    for index in reversed(_sort(nodes, [[producers.get(x) for x in names] for names in reads])):
        if needed.intersection(filter(None, nodes[index].output)):
            needed.update(reads[index])
            live.append(nodes[index])
    places = {id(node): place for place, node in enumerate(reversed(live))}
    body.node.sort(key=lambda node: places.get(id(node), len(live)))
    del body.node[len(live) :]
    return needed - sources.keys()


def _sort(nodes: list[NodeProto], needs: list[list[int | None]]) -> list[int]:
    """A search in depth, without recursion, since a chain of nodes may be of any length."""
    done: dict[int, None] = {}
    for root in range(len(nodes)):
        path = {root: iter(needs[root])}
        stack = [root]
        while stack:
            step = next((x for x in path[stack[-1]] if x is not None and x not in done), None)
            if step is None:
                done[stack.pop()] = None
            elif step in path:
                cycle = [step, *reversed(stack[stack.index(step) :])]
                names = [nodes[index].name for index in cycle[:_MOST_NAMED]]
                names += ["..."] * (len(cycle) > _MOST_NAMED)
                raise Error(f"the graph has a cycle: {' -> '.join(names)}")
            else:
                path[step] = iter(needs[step])
                stack.append(step)
    return list(done)
