"""How a source's nested arguments and results map to a program's flat ones."""

from __future__ import annotations

import base64
import json
import math
import sys
import zlib
from collections import namedtuple
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from taper.errors import Error, UnsupportedError

if TYPE_CHECKING:
    from torch.utils._pytree import TreeSpec


@dataclass(frozen=True)
class Argument:
    """A leaf that is the function's argument `index`."""

    index: int

    def build(self, inputs: Sequence[Any], results: Sequence[Any]) -> Any:
        return inputs[self.index]


@dataclass(frozen=True)
class Result:
    """A leaf that is result `index`, counting only results that update no argument."""

    index: int

    def build(self, inputs: Sequence[Any], results: Sequence[Any]) -> Any:
        return results[self.index]


@dataclass(frozen=True)
class Constant:
    """A leaf that was fixed when the program was compiled."""

    value: object

    def build(self, inputs: Sequence[Any], results: Sequence[Any]) -> Any:
        return self.value


@dataclass(frozen=True)
class FixedArray:
    """A small tensor that was fixed when the program was compiled, and is no argument of it."""

    #: As `_spell_array` gives it.
    text: str

    @staticmethod
    def of(array: Any) -> FixedArray:
        return FixedArray(_spell_array(array))

    def build(self, inputs: Sequence[Any], results: Sequence[Any]) -> Any:
        return self.text


class Outputs(tuple[Any, ...]):
    """The outputs of an ONNX model, as a tuple that can also be indexed by their names."""

    _names: Sequence[str]

    def __new__(cls, values: Iterable[Any] = (), names: Sequence[str] = ()) -> Outputs:
        outputs = super().__new__(cls, values)
        outputs._names = names
        return outputs

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in self._names:
            raise KeyError(f"there is no output {key!r}; the outputs are {list(self._names)}")
        return super().__getitem__(self._names.index(key))

    def keys(self) -> tuple[str, ...]:
        """The names, in order. With them, `dict(outputs)` works."""
        return tuple(self._names)


@dataclass(frozen=True)
class Container:
    """A tuple, list, dict or `Outputs`, or a class that stands in for one."""

    base: str
    children: tuple[Node, ...]
    #: The keys of a dict, the fields of a named tuple or the names of outputs.
    keys: tuple[Any, ...] | None = None
    #: The module and qualified name of the class, unless it is `base` itself.
    class_name: tuple[str, str] | None = None
    #: The class, in the process that compiled the program.
    cls: type | None = field(default=None, compare=False)
    #: What PyTorch needs to rebuild a class that is registered with its pytrees.
    context: object = field(default=None, compare=False)

    def build(self, inputs: Sequence[Any], results: Sequence[Any]) -> Any:
        items = [child.build(inputs, results) for child in self.children]
        if self.base == "outputs":
            return Outputs(items, self.keys or ())
        if self.base == "namedtuple":
            return self._named_tuple(*items)
        if self.cls is not None:
            return _pytree_rules()[self.cls].unflatten_fn(items, self.context)
        if self.base == "dict":
            fields = dict(zip(self.keys or (), items, strict=True))
            cls = self._find_class()
            # The output classes of `transformers` are such dicts.
            if cls and issubclass(cls, dict) and hasattr(cls, "__dataclass_fields__"):
                return cls(**fields)
            return fields
        return tuple(items) if self.base == "tuple" else items

    def split(self, value: Any) -> Sequence[Any] | None:
        """The items of `value` that stand for the children, or None if it is another shape."""
        if self.base == "dict" and isinstance(value, Mapping):
            keys = self.keys or ()
            return [value[key] for key in keys] if set(value) == set(keys) else None
        if self.base != "dict" and isinstance(value, tuple | list):
            items = value
        elif self.class_name == _name_class(type(value)) and type(value) in _pytree_rules():
            items, context = _pytree_rules()[type(value)].flatten_fn(value)
            if self.cls is not None and context != self.context:
                return None
        else:
            return None
        return items if len(items) == len(self.children) else None

    def describe(self) -> str:
        kind = self.class_name[1] if self.class_name else self.base
        if self.base == "dict":
            return f"a {kind} with the keys {list(self.keys or ())}"
        return f"a {kind} of length {len(self.children)}"

    @cached_property
    def _named_tuple(self) -> Any:
        fields = self.keys or ()
        cls = self.cls or self._find_class()
        if cls and issubclass(cls, tuple) and getattr(cls, "_fields", None) == fields:
            return cls
        name = self.class_name[1].rpartition(".")[2] if self.class_name else "Result"
        return namedtuple(name, fields, rename=True)

    def _find_class(self) -> type | None:
        """Looks only in modules that are imported: loading a program imports nothing."""
        if self.class_name is None:
            return None
        found: object = sys.modules.get(self.class_name[0])
        for part in self.class_name[1].split("."):
            found = getattr(found, part, None)
        return found if isinstance(found, type) else None


Node = Argument | Result | Constant | FixedArray | Container


@dataclass(frozen=True)
class Structure:
    """The parameters and the result of the source that a program was compiled from."""

    #: Each parameter's name, where known, and what it holds. Positional ones come first.
    parameters: tuple[tuple[str | None, Node], ...]
    #: How many parameters may be given by position.
    positional: int
    result: Node
    #: The bytes of the buffers that the function takes last, and updates.
    state: tuple[bytes, ...] = field(default=(), repr=False)
    #: The fixed parameters that a call must give, since the source's default is another value.
    required: tuple[str, ...] = ()
    #: If the source depends on the order of a dict's keys, the keywords that go to its `**kwargs`.
    order: tuple[str, ...] | None = None
    #: True for an ONNX graph, whose arguments may also come as one dict.
    is_graph: bool = False

    @staticmethod
    def flat(names: Sequence[str], results: int) -> Structure:
        """Describes a function that returns its one result, or else a tuple of them."""
        parameters = tuple((name, Argument(i)) for i, name in enumerate(names))
        several = Container("tuple", tuple(Result(i) for i in range(results)))
        return Structure(parameters, len(names), Result(0) if results == 1 else several)

    @staticmethod
    def from_pytrees(
        in_spec: TreeSpec,
        in_leaves: Sequence[object],
        out_spec: TreeSpec,
        out_leaves: Sequence[object],
        parameter_names: Sequence[str] = (),
    ) -> Structure:
        """Describes an exported program, whose `in_spec` is that of `(args, kwargs)`.

        A leaf is an `Argument`, a `Result` or the constant itself. `parameter_names` are the
        source's parameters that may be given either by position or by name, in order.
        """
        leaves = iter(in_leaves)
        args_spec, kwargs_spec = in_spec.children()
        parameters: list[tuple[str | None, Node]] = [
            (parameter_names[i] if i < len(parameter_names) else None, _from_pytree(spec, leaves))
            for i, spec in enumerate(args_spec.children())
        ]
        keywords = {
            name: _from_pytree(spec, leaves)
            for name, spec in zip(kwargs_spec.context, kwargs_spec.children(), strict=True)
        }
        for name in parameter_names[len(parameters) :]:
            if name not in keywords:
                break
            parameters.append((name, keywords.pop(name)))
        result = _from_pytree(out_spec, iter(out_leaves))
        return Structure((*parameters, *keywords.items()), len(parameters), result)

    def with_defaults(self, defaults: Mapping[str, object]) -> Structure:
        """Lets a call leave out only the fixed arguments for which that changes nothing."""

        def is_default(node: Node, default: object) -> bool:
            # None commonly leaves a flag, such as `use_cache`, to a configuration.
            if default is None and isinstance(node, Constant) and node.value is False:
                return True
            try:
                _unpack(node, default, "", [], is_ordered=False)
            except Error:
                return False
            return True

        fixed = {name: node for name, node in self.parameters if name and _is_fixed(node)}
        names = (x for x in fixed if x in defaults and not is_default(fixed[x], defaults[x]))
        return replace(self, required=tuple(names))

    def takes_flat(self, inputs: int) -> bool:
        """True if the positional arguments are the function's own, with nothing to unpack."""
        nodes = [node for _, node in self.parameters]
        return self.positional == inputs and nodes == [Argument(i) for i in range(inputs)]

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any], inputs: int) -> list[Any]:
        """Returns the function's `inputs` arguments. A fixed argument may be left out."""
        if self.is_graph and len(args) == 1 and not kwargs and isinstance(args[0], Mapping):
            kwargs, args = args[0], ()
        if len(args) > self.positional:
            raise self._refuse(f"got {len(args)} positional arguments")
        flat: list[Any] = [None] * inputs
        unused = dict(kwargs)
        missing = []
        is_ordered = self.order is not None
        for i, (name, node) in enumerate(self.parameters):
            label = name or f"args[{i}]"
            if i < len(args):
                if name in unused:
                    raise self._refuse(f"got argument '{name}' both by position and by name")
                _unpack(node, args[i], label, flat, is_ordered)
            elif name in unused:
                _unpack(node, unused.pop(name), label, flat, is_ordered)
            elif not _is_fixed(node):
                missing.append(label)
            elif name in self.required:
                raise Error(
                    f"argument '{name}' is missing: the program was compiled for "
                    f"{name}={node.build((), ())!r}, which is not the source's default"
                )
        if unused:
            raise self._refuse(f"got an unknown argument '{next(iter(unused))}'")
        if missing:
            raise self._refuse(f"argument '{missing[0]}' is missing")
        if self.order:
            given = [name for name in kwargs if name in self.order]
            _check_order("keyword arguments", given, [x for x in self.order if x in kwargs])
        return flat

    def _refuse(self, problem: str) -> Error:
        names = [name or f"args[{i}]" for i, (name, _) in enumerate(self.parameters)]
        count = f"{len(names)} argument{'' if len(names) == 1 else 's'}"
        if self.positional < len(names):
            names.insert(self.positional, "*")
        return Error(f"expected {count} ({', '.join(names)}), but {problem}")

    def to_json(self) -> str:
        """The form that program files hold, so later versions must read it too."""
        parameters = [[name, _encode(node)] for name, node in self.parameters]
        fields = {"parameters": parameters, "positional": self.positional}
        if self.required:
            fields["required"] = self.required
        if self.order is not None:
            fields["order"] = self.order
        if self.is_graph:
            fields["graph"] = True
        if self.state:
            # A cache is mostly zeros.
            packed = (zlib.compress(each, level=1) for each in self.state)
            fields["state"] = [base64.b64encode(each).decode() for each in packed]
        return json.dumps({**fields, "result": _encode(self.result)})

    @staticmethod
    def from_json(text: str | bytes) -> Structure:
        fields = json.loads(text)
        parameters = tuple((name, _decode(node)) for name, node in fields["parameters"])
        try:
            state = tuple(zlib.decompress(base64.b64decode(x)) for x in fields.get("state", ()))
        except zlib.error as error:
            raise ValueError("the state is damaged") from error
        result = _decode(fields["result"])
        required, order = tuple(fields.get("required", ())), _decode_value(fields.get("order"))
        is_graph = bool(fields.get("graph"))
        return Structure(parameters, fields["positional"], result, state, required, order, is_graph)


def _pytree_rules() -> Mapping[type, Any]:
    pytree = sys.modules.get("torch.utils._pytree")
    return {} if pytree is None else pytree.SUPPORTED_NODES


def _name_class(cls: type) -> tuple[str, str]:
    return cls.__module__, cls.__qualname__


def _from_pytree(spec: TreeSpec, leaves: Iterator[object]) -> Node:
    if spec.is_leaf():
        leaf = next(leaves)
        return leaf if isinstance(leaf, Argument | Result) else Constant(leaf)
    children = tuple(_from_pytree(child, leaves) for child in spec.children())
    cls, context = spec.type, spec.context
    if cls in (tuple, list):
        return Container(cls.__name__, children)
    if cls is dict:
        return Container("dict", children, tuple(context))
    if cls is namedtuple:
        return Container("namedtuple", children, context._fields, _name_class(context), context)

    # Choose the built-in container that stands in for the class in a saved program.
    base, keys = "list" if issubclass(cls, list) else "tuple", None
    if issubclass(cls, Mapping) or hasattr(cls, "__dataclass_fields__"):
        keys = _find_keys(cls, context, len(children))
        base = base if keys is None else "dict"
    elif issubclass(cls, tuple) and hasattr(cls, "n_sequence_fields"):
        # What `torch.max(x, 0)` returns. A saved program makes it a named tuple.
        return Container("structseq", children, cls.__match_args__, _name_class(cls), cls, context)
    return Container(base, children, keys, _name_class(cls), cls, context)


def _find_keys(cls: type, context: object, count: int) -> tuple[Any, ...] | None:
    """PyTorch names a class's children only when given an instance, so this makes one."""
    rule = _pytree_rules()[cls]
    try:
        sample = rule.unflatten_fn([object() for _ in range(count)], context)
        entries = [entry for entry, _ in rule.flatten_with_keys_fn(sample)[0]]
        return tuple(entry.key if hasattr(entry, "key") else entry.name for entry in entries)
    except Exception:
        # The class checks its fields, or was registered without keys.
        return None


def _is_fixed(node: Node) -> bool:
    if isinstance(node, Container):
        return all(map(_is_fixed, node.children))
    return isinstance(node, Constant | FixedArray)


def _unpack(node: Node, value: Any, label: str, flat: list[Any], is_ordered: bool) -> None:
    if isinstance(node, Argument):
        flat[node.index] = value
    elif isinstance(node, Constant):
        # `repr` tells 0.0 from -0.0 and lets NaN equal itself.
        if type(value) is not type(node.value) or repr(value) != repr(node.value):
            raise Error(
                f"argument '{label}': expected {node.value!r}, which was fixed when the program "
                f"was compiled, but got {describe_value(value)}"
            )
    elif isinstance(node, FixedArray):
        if (given := _spell_array(value)) != node.text:
            raise Error(
                f"argument '{label}': expected {node.text}, which was fixed when the program "
                f"was compiled, but got {given}"
            )
    elif isinstance(node, Container):
        items = node.split(value)
        if items is None:
            raise Error(
                f"argument '{label}': expected {node.describe()}, but got {describe_value(value)}"
            )
        if is_ordered and isinstance(value, Mapping) and node.keys:
            _check_order(f"argument '{label}'", list(value), list(node.keys))
        for i, (child, item) in enumerate(zip(node.children, items, strict=True)):
            _unpack(child, item, f"{label}[{node.keys[i] if node.keys else i!r}]", flat, is_ordered)


def _check_order(label: str, given: Sequence[object], traced: Sequence[object]) -> None:
    if given != traced:
        raise Error(
            f"{label}: expected the order {traced}, but got {given}; the source depends on the "
            "order of its keys, which was fixed when the program was compiled"
        )


def describe_value(value: object) -> str:
    kind = type(value).__name__
    if isinstance(value, Mapping):
        return f"a {kind} with the keys {list(value)}"
    if isinstance(value, tuple | list):
        return f"a {kind} of length {len(value)}"
    return repr(value) if _is_plain(value) else f"a value of type {kind}"


def _spell_array(value: Any) -> str:
    """Small arrays and tensors with equal elements are spelt alike."""
    if not all(hasattr(value, name) for name in ("dtype", "shape", "tolist")):
        return describe_value(value)
    spelt = f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    return spelt if math.prod(value.shape) > 1024 else f"{spelt} {value.tolist()}"


def _is_plain(value: object) -> bool:
    return value is None or type(value) in (bool, int, float, str)


def _encode_value(value: object) -> object:
    if type(value) is tuple:
        return [_encode_value(item) for item in value]
    if not _is_plain(value):
        raise UnsupportedError(
            f"unsupported constant or key {value!r} among the program's arguments or results: "
            "a saved program holds only None, bools, ints, floats, strings and tuples of them"
        )
    return value


def _decode_value(value: Any) -> Any:
    return tuple(map(_decode_value, value)) if isinstance(value, list) else value


def _encode(node: Node) -> dict[str, object]:
    if isinstance(node, Argument):
        return {"argument": node.index}
    if isinstance(node, Result):
        return {"result": node.index}
    if isinstance(node, Constant):
        return {"constant": _encode_value(node.value)}
    if isinstance(node, FixedArray):
        return {"array": node.text}
    return {
        "base": "namedtuple" if node.base == "structseq" else node.base,
        "children": [_encode(child) for child in node.children],
        "keys": _encode_value(node.keys),
        "class": node.class_name,
    }


def _decode(fields: dict[str, Any]) -> Node:
    if "argument" in fields:
        return Argument(fields["argument"])
    if "result" in fields:
        return Result(fields["result"])
    if "constant" in fields:
        return Constant(_decode_value(fields["constant"]))
    if "array" in fields:
        return FixedArray(fields["array"])
    if fields["base"] not in ("tuple", "list", "dict", "namedtuple", "outputs"):
        raise ValueError(f"unknown container {fields['base']!r}")
    children = tuple(map(_decode, fields["children"]))
    keys, class_name = _decode_value(fields["keys"]), _decode_value(fields["class"])
    return Container(fields["base"], children, keys, class_name)
