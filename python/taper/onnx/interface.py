"""What a model declares that it takes and gives, and how a call's values fit that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from onnx import GraphProto, TensorProto, TypeProto, ValueInfoProto

from taper.errors import Error, UnsupportedError
from taper.onnx.arguments import Input
from taper.onnx.types import Size, declared_sizes, numpy_dtype
from taper.program import TensorSpec
from taper.structure import Structure, describe_value

Sizes = tuple[Size, ...]


@dataclass(frozen=True)
class Declared:
    """An input or output of a graph. For a sequence, the element and sizes are its members'."""

    name: str
    #: Zero if it is not declared.
    element: int
    #: None if the rank is not declared.
    sizes: Sizes | None
    is_sequence: bool = False
    is_optional: bool = False
    #: True if the caller has chosen sizes.
    is_pinned: bool = False

    @staticmethod
    def read(value: ValueInfoProto) -> Declared:
        declared: TypeProto = value.type
        if is_optional := declared.HasField("optional_type"):
            declared = declared.optional_type.elem_type
        if is_sequence := declared.HasField("sequence_type"):
            declared = declared.sequence_type.elem_type
        element = declared.tensor_type.elem_type
        return Declared(value.name, element, declared_sizes(declared), is_sequence, is_optional)

    def to_spec(self) -> TensorSpec:
        try:
            dtype = numpy_dtype(self.element).name
        except UnsupportedError:
            dtype = "unknown"
        return TensorSpec(
            self.name,
            dtype,
            tuple(size if isinstance(size, int) else None for size in self.sizes or ()),
            is_ranked=self.sizes is not None,
            is_sequence=self.is_sequence,
            is_optional=self.is_optional,
        )

    def takes(self, shape: Sequence[int]) -> bool:
        if self.sizes is None or len(self.sizes) != len(shape):
            return self.sizes is None
        pairs = zip(self.sizes, shape, strict=True)
        return all(size == actual or not isinstance(size, int) for size, actual in pairs)


@dataclass(frozen=True)
class Call:
    #: All that a program fixes of these values, unless a definition asks for more.
    inputs: tuple[Input, ...]
    #: The tensors, with sequences flattened. None for a call that is only declared.
    tensors: Sequence[Any] | None = None


class Interface:
    def __init__(self, graph: GraphProto, dynamic_shapes: object = None) -> None:
        elements = {each.name: each.data_type for each in graph.initializer}
        elements |= {x.values.name: x.values.data_type for x in graph.sparse_initializer}
        #: Those that a call gives, by position or by name.
        self.inputs = _pin(
            [_read_input(x) for x in graph.input if x.name not in elements], dynamic_shapes
        )
        #: The initializers that are listed as inputs. A call may replace them by name.
        self.weights = {
            x.name: Declared(x.name, elements[x.name], declared_sizes(x.type))
            for x in graph.input
            if x.name in elements
        }
        self.outputs = [Declared.read(each) for each in graph.output]
        self._names = [each.name for each in self.inputs]
        if len(set(self._names)) < len(self._names):
            twice = next(name for name in self._names if self._names.count(name) > 1)
            raise Error(f"the graph has several inputs that are named '{twice}'")
        self._structure = Structure.flat(self._names, 0)
        self._dtypes: dict[tuple[int, object], bool] = {}

    @property
    def shares_sizes(self) -> bool:
        """True if two dims have one name."""
        names = [size for x in self.inputs for size in x.sizes or () if isinstance(size, str)]
        return len(set(names)) < len(names)

    def list_unknowns(self) -> list[str]:
        """What only a call can tell, and no program can leave open."""
        return [
            f"the {what} of '{each.name}'"
            for each in self.inputs
            for what, is_unknown in [
                ("presence", each.is_optional),
                ("length", each.is_sequence),
                ("rank", each.sizes is None and not each.is_sequence),
            ]
            if is_unknown
        ]

    def declare(self) -> Call:
        """The call that the model declares. It is a guess as far as there are unknowns."""
        return Call(
            tuple(
                Input(x.name, x.element, x.sizes or (), members=() if x.is_sequence else None)
                for x in self.inputs
            )
        )

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The values by name. An optional that is left out is None."""
        if len(args) == 1 and not kwargs and isinstance(args[0], Mapping):
            kwargs, args = args[0], ()
        named = {each.name: None for each in self.inputs[len(args) :] if each.is_optional}
        named.update(kwargs)
        weights = {name: named.pop(name) for name in self.weights if name in named}
        values = self._structure.flatten(args, named, len(self._names))
        return dict(zip(self._names, values, strict=True)) | weights

    def describe(self, values: Mapping[str, Any]) -> Call:
        """Checks the result of `bind` against the declared types."""
        declared = [*self.inputs, *(x for name, x in self.weights.items() if name in values)]
        inputs, tensors = [], []
        actual: defaultdict[str, set[int]] = defaultdict(set)
        for each in declared:
            value = values[each.name]
            if value is None and each.is_optional:
                inputs.append(Input(each.name, each.element, is_absent=True))
            elif each.is_sequence:
                inputs.append(self._describe_sequence(each, value))
                tensors += value
            else:
                shape = self._check(each, each.name, value, needs_sizes=True)
                sizes = (None,) * len(shape) if each.sizes is None else each.sizes
                inputs.append(Input(each.name, each.element, sizes))
                tensors.append(value)
                for size, number in zip(sizes, shape, strict=True):
                    if isinstance(size, str):
                        actual[size].add(number)
        # ONNX Runtime lets dims of one name differ, and exported models rely on it.
        if unequal := {name: None for name, numbers in actual.items() if len(numbers) > 1}:
            inputs = [replace(each, sizes=substitute(each.sizes, unequal)) for each in inputs]
        return Call(tuple(inputs), tensors)

    def _describe_sequence(self, declared: Declared, value: object) -> Input:
        if not isinstance(value, list | tuple):
            raise Error(
                f"argument '{declared.name}': expected a list of tensors, but got "
                f"{describe_value(value)}"
            )
        members = []
        for index, member in enumerate(value):
            name = f"{declared.name}[{index}]"
            # Files often declare the sizes of just one member.
            shape = self._check(declared, name, member, needs_sizes=declared.is_pinned)
            sizes: Sizes = (None,) * len(shape)
            if declared.sizes and declared.takes(shape):
                sizes = tuple(size if isinstance(size, int) else None for size in declared.sizes)
            members.append(Input(name, declared.element, sizes))
        return Input(declared.name, declared.element, members=tuple(members))

    def _check(self, declared: Declared, name: str, value: Any, needs_sizes: bool) -> Sequence[int]:
        """Gives the shape."""
        if hasattr(value, "dtype") and hasattr(value, "shape"):
            shape = tuple(value.shape)
            if self._has_dtype(value.dtype, declared.element) and (
                not needs_sizes or declared.takes(shape)
            ):
                return shape
            got = f"{_name_dtype(value.dtype)}{list(shape)}"
        else:
            got = "None" if value is None else f"a value of type {type(value).__name__}"
        spec = replace(declared.to_spec(), is_sequence=False, is_optional=False)
        raise Error(f"argument '{name}': expected {spec.type}, but got {got}")

    def _has_dtype(self, dtype: object, element: int) -> bool:
        # NumPy is slow to spell a dtype.
        if (element, dtype) not in self._dtypes:
            self._dtypes[element, dtype] = _name_dtype(dtype) == numpy_dtype(element).name
        return self._dtypes[element, dtype]


def substitute(sizes: Sizes, named: Mapping[str, Size]) -> Sizes:
    return tuple(named.get(size, size) if isinstance(size, str) else size for size in sizes)


def _name_dtype(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def _read_input(value: ValueInfoProto) -> Declared:
    declared = Declared.read(value)
    if declared.element == TensorProto.UNDEFINED:
        if value.type.WhichOneof("value") in (None, "tensor_type"):
            raise Error(f"the input '{value.name}' has no element type")
        raise UnsupportedError(
            f"unsupported input '{value.name}': Taper takes tensors, sequences of tensors and "
            "optionals of either"
        )
    try:
        numpy_dtype(declared.element)
    except UnsupportedError as error:
        raise UnsupportedError(f"{error} of the input '{value.name}'") from None
    return declared


def _pin(inputs: list[Declared], pins: object) -> list[Declared]:
    """Applies `dynamic_shapes`. An input's shape also pins the other dims of the same names."""
    if pins is None:
        return inputs
    if not isinstance(pins, Mapping):
        raise Error(
            "for an ONNX model, dynamic_shapes is a dict such as {'batch': 1, 'x': (1, 3)}, "
            f"not {describe_value(pins)}"
        )
    by_name = {each.name: each for each in inputs}
    dims = dict.fromkeys(size for x in inputs for size in x.sizes or () if isinstance(size, str))
    stated: dict[str, Size] = {}
    shapes = {}
    for name, pin in pins.items():
        if name in dims and (name not in by_name or isinstance(pin, Integral)):
            stated[name] = _read_size(name, pin)
        elif name in by_name:
            shapes[name] = _read_shape(by_name[name], pin)
        else:
            raise Error(
                f"cannot pin {name!r}: the model's inputs are {list(by_name)}, and their dims' "
                f"names are {list(dims)}"
            )

    implied: defaultdict[str, set[int]] = defaultdict(set)
    for name, shape in shapes.items():
        sizes = by_name[name].sizes or (None,) * len(shape)
        for axis, (size, pin) in enumerate(zip(sizes, shape, strict=True)):
            (fixed,) = substitute((size,), stated)
            if pin is not None and isinstance(fixed, int) and pin != fixed:
                cause = f"'{size}' is pinned to" if isinstance(size, str) else "the model has"
                raise Error(f"cannot pin dim {axis} of '{name}' to {pin}, since {cause} {fixed}")
            if pin is not None and isinstance(size, str):
                implied[size].add(pin)
        merged = tuple(size if pin is None else pin for size, pin in zip(sizes, shape, strict=True))
        by_name[name] = replace(by_name[name], sizes=merged, is_pinned=True)
    stated |= {name: min(numbers) for name, numbers in implied.items() if len(numbers) == 1}
    return [
        replace(each, sizes=substitute(each.sizes, stated), is_pinned=True)
        if each.sizes and stated.keys() & set(each.sizes)
        else each
        for each in by_name.values()
    ]


def _read_size(name: str, pin: object) -> int:
    if not isinstance(pin, Integral) or isinstance(pin, bool) or not 0 <= int(pin) < 2**63:
        raise Error(f"cannot pin a size of '{name}' to {pin!r}; a size is an int of at least 0")
    return int(pin)


def _read_shape(declared: Declared, pin: object) -> tuple[int | None, ...]:
    name, sizes = declared.name, declared.sizes
    shape = (pin,) if isinstance(pin, Integral) else pin
    if not isinstance(shape, tuple | list):
        raise Error(f"cannot pin '{name}' to {pin!r}; a shape is a tuple of ints and Nones")
    if sizes is not None and len(sizes) != len(shape):
        raise Error(f"cannot pin '{name}' to {pin!r}, since the model gives it {len(sizes)} dims")
    return tuple(None if size is None else _read_size(name, size) for size in shape)
