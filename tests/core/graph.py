"""Writes a core function as text, and computes its values in NumPy and PyTorch as it goes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

FLOATS = ["f16", "bf16", "f32", "f64"]
SIGNED = ["si8", "si16", "si32", "si64"]
UNSIGNED = ["ui8", "ui16", "ui32", "ui64"]
INTEGERS = SIGNED + UNSIGNED
NUMBERS = FLOATS + INTEGERS
ELEMENTS = [*NUMBERS, "i1"]

COMBINERS = {"sum": np.add, "product": np.multiply, "max": np.maximum, "min": np.minimum}
PAD_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def numpy_dtype(element: str) -> np.dtype:
    """NumPy has no bf16, so its values are held in float32."""
    if element in ("i1", "bf16"):
        return np.dtype(bool if element == "i1" else "float32")
    prefix = element.rstrip("0123456789")
    return np.dtype({"f": "float", "si": "int", "ui": "uint"}[prefix] + element[len(prefix) :])


def convert(values: object, element: str) -> np.ndarray:
    with np.errstate(all="ignore"):
        array = np.asarray(values).astype(numpy_dtype(element), order="C")
    return torch.from_numpy(array).bfloat16().float().numpy() if element == "bf16" else array


def identity(combiner: str, element: str) -> np.ndarray:
    if combiner in ("sum", "product"):
        return convert(combiner == "product", element)
    if element in INTEGERS:
        limits = np.iinfo(numpy_dtype(element))
        return convert(limits.min if combiner == "max" else limits.max, element)
    if element == "i1":
        return convert(combiner == "min", element)
    return convert(-math.inf if combiner == "max" else math.inf, element)


@dataclass(frozen=True)
class Size:
    value: int
    name: str | None = None
    """The `index` value that holds it, or None if it is static."""


@dataclass
class Tensor:
    name: str
    element: str
    sizes: list[Size]
    value: np.ndarray

    @property
    def type(self) -> str:
        shape = "".join("?x" if size.name else f"{size.value}x" for size in self.sizes)
        return f"tensor<{shape}{self.element}>"

    @property
    def wide(self) -> np.ndarray:
        """The value in the type that references compute in."""
        return self.value.astype("float64") if self.element in FLOATS else self.value


@dataclass
class Result:
    tensor: Tensor
    label: str
    rtol: float = 0
    atol: float = 0
    signed_zeros: bool = False
    order: Sequence[int] | None = None


@dataclass
class Window:
    strides: Sequence[int]
    dilations: Sequence[int]
    low: Sequence[int]
    high: Sequence[int]

    def __str__(self) -> str:
        return " ".join(f"{name} {list(entries)}" for name, entries in vars(self).items())

    def taps(self, x: np.ndarray, extents: Sequence[int], fill: object) -> np.ndarray:
        """The windows of `x`, as (batch, channels, positions..., taps...)."""
        padding = [(0, 0), (0, 0), *zip(self.low, self.high, strict=True)]
        padded = np.pad(x, padding, constant_values=fill)
        spans = [(n - 1) * step + 1 for n, step in zip(extents, self.dilations, strict=True)]
        views = np.lib.stride_tricks.sliding_window_view(padded, spans, tuple(range(2, x.ndim)))
        return views[(..., *(slice(None, None, n) for n in (*self.strides, *self.dilations)))]


def as_size(size: Size | int) -> Size:
    return size if isinstance(size, Size) else Size(int(size))


def shape_of(sizes: Sequence[Size | int]) -> list[int]:
    return [as_size(size).value for size in sizes]


def order_attribute(order: Sequence[int] | None) -> str:
    return f" {{taper.order = array<i64: {', '.join(map(str, order))}>}}" if order else ""


@dataclass
class Graph:
    """With `dynamic`, the text does not depend on the sizes that `size` is given."""

    dynamic: bool = False
    lines: list[str] = field(default_factory=list)
    parameters: list[str] = field(default_factory=list)
    arguments: list[Tensor] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    resources: list[str] = field(default_factory=list)

    def text(self) -> str:
        types = [result.tensor.type + order_attribute(result.order) for result in self.results]
        names = ", ".join(result.tensor.name for result in self.results)
        returned = ", ".join(result.tensor.type for result in self.results)
        body = "".join(f"  {line}\n" for line in [*self.lines, f"return {names} : {returned}"])
        text = (
            f"func.func @main({', '.join(self.parameters)}) -> ({', '.join(types)}) {{\n{body}}}\n"
        )
        if self.resources:
            text += f"{{-# dialect_resources: {{builtin: {{{', '.join(self.resources)}}}}} #-}}\n"
        return text

    def emit(self, op: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {op}")
        return f"%v{len(self.lines) - 1}"

    def op(self, text: str, element: str, sizes: Sequence[Size | int], value: object) -> Tensor:
        """In `text`, $sizes stands for the `sizes` operands and $type for the result's type."""
        result = Tensor("", element, list(map(as_size, sizes)), convert(value, element))
        assert list(result.value.shape) == shape_of(sizes), text
        names = ", ".join(size.name for size in result.sizes if size.name)
        text = text.replace("$sizes", f"sizes({names})" if names else "")
        result.name = self.emit(text.replace("$type", result.type))
        return result

    def output(self, tensor: Tensor, label: str = "", **how) -> None:
        line = next((line for line in self.lines if line.startswith(f"{tensor.name} ")), "")
        self.results.append(Result(tensor, label or line, **how))

    # Sizes

    def size(self, value: int) -> Size:
        """A size that an argument gives at run time, if the graph is dynamic."""
        if not self.dynamic:
            return Size(value)
        name = f"%a{len(self.arguments)}"
        self.parameters.append(f"{name}: tensor<?xi1>")
        self.arguments.append(Tensor(name, "i1", [Size(value)], np.zeros(value, bool)))
        return Size(value, self.emit(f"core.dim {name}, 0 : tensor<?xi1>"))

    def sizes(self, *shape: int) -> list[Size]:
        return [self.size(value) for value in shape]

    def index(self, size: Size) -> str:
        return size.name or self.emit(f"arith.constant {size.value} : index")

    def arith(self, op: str, lhs: Size | int, rhs: Size | int) -> Size:
        x, y = as_size(lhs), as_size(rhs)
        compute = {"addi": int.__add__, "subi": int.__sub__, "muli": int.__mul__}
        value = compute.get(op, int.__floordiv__)(x.value, y.value)
        if not x.name and not y.name:
            return Size(value)
        if y == Size(op in ("muli", "floordivsi")):
            return x
        return Size(value, self.emit(f"arith.{op} {self.index(x)}, {self.index(y)} : index"))

    def product(self, sizes: Sequence[Size]) -> Size:
        total = sizes[0] if sizes else Size(1)
        for size in sizes[1:]:
            total = self.arith("muli", total, size)
        return total

    # Sources

    def input(
        self,
        values: object,
        element: str,
        sizes: Sequence[Size | int] | None = None,
        order: Sequence[int] | None = None,
    ) -> Tensor:
        value = convert(values, element)
        sizes = self.sizes(*value.shape) if sizes is None else list(map(as_size, sizes))
        argument = Tensor(f"%a{len(self.arguments)}", element, sizes, value)
        self.parameters.append(f"{argument.name}: {argument.type}{order_attribute(order)}")
        self.arguments.append(argument)
        return self.refine(argument, sizes) if "?" in argument.type else argument

    def weight(self, values: object, element: str) -> Tensor:
        value = convert(values, element)
        stored = (value.view("uint32") >> 16).astype("uint16") if element == "bf16" else value
        name = f"weight{len(self.resources)}"
        self.resources.append(f'{name}: "0x08000000{stored.tobytes().hex()}"')
        return self.op(f"core.constant dense_resource<{name}> : $type", element, value.shape, value)

    def literal(self, values: object, element: str) -> Tensor:
        value = convert(values, element)
        text = str(value.tolist()).lower()
        return self.op(f"core.constant dense<{text}> : $type", element, value.shape, value)

    def full(self, scalar: float, element: str, sizes: Sequence[Size | int]) -> Tensor:
        return self.broadcast(self.literal(scalar, element), [], sizes)

    def iota(self, size: Size) -> Tensor:
        return self.op("core.iota $sizes : $type", "si64", [size], np.arange(size.value))

    # Elementwise ops

    def apply(self, op: str, value: object, *operands: Tensor) -> Tensor:
        """The elementwise `op`, whose reference the caller computes."""
        last = operands[-1]
        element = "i1" if op in ("eq", "ne", "lt", "le") else last.element
        names = ", ".join(operand.name for operand in operands)
        return self.op(f"core.{op} {names} : {last.type}", element, last.sizes, value)

    def select(self, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return self.apply("select", np.where(condition.value, x.value, y.value), condition, x, y)

    def cast(self, x: Tensor, element: str) -> Tensor:
        value = x.value
        if x.element in FLOATS and element in INTEGERS:
            value = np.array([int(n) % 2**64 for n in value.flat], "uint64").reshape(value.shape)
        return self.op(f"core.cast {x.name} : {x.type} -> $type", element, x.sizes, value)

    def bitcast(self, x: Tensor, element: str) -> Tensor:
        bits = (x.value.view("uint32") >> 16).astype("uint16") if x.element == "bf16" else x.value
        if element == "bf16":
            bits = bits.view("uint16").astype("uint32") << 16
        value = bits.view(numpy_dtype(element))
        return self.op(f"core.bitcast {x.name} : {x.type} -> $type", element, x.sizes, value)

    # Data movement

    def move(self, head: str, x: Tensor, sizes: Sequence[Size | int], value: object) -> Tensor:
        return self.op(f"core.{head} : {x.type} -> $type", x.element, sizes, value)

    def refine(self, x: Tensor, sizes: Sequence[Size | int]) -> Tensor:
        return self.move(f"refine {x.name} $sizes", x, sizes, x.value)

    def reshape(self, x: Tensor, sizes: Sequence[Size | int]) -> Tensor:
        return self.move(f"reshape {x.name} $sizes", x, sizes, x.value.reshape(shape_of(sizes)))

    def transpose(self, x: Tensor, order: list[int]) -> Tensor:
        sizes = [x.sizes[axis] for axis in order]
        return self.move(f"transpose {x.name} {order}", x, sizes, x.value.transpose(order))

    def broadcast(self, x: Tensor, axes: list[int], sizes: Sequence[Size | int]) -> Tensor:
        added = [axis for axis in range(len(sizes)) if axis not in axes]
        value = np.broadcast_to(np.expand_dims(x.value, added), shape_of(sizes))
        return self.move(f"broadcast {x.name} {axes} $sizes", x, sizes, value)

    @staticmethod
    def offsets(offsets: Sequence[Size | int]) -> str:
        return ", ".join(size.name or str(size.value) for size in map(as_size, offsets))

    def slice(
        self, x: Tensor, starts: Sequence[Size | int], steps: list[int], sizes: Sequence[Size | int]
    ) -> Tensor:
        spans = zip(shape_of(starts), steps, shape_of(sizes), strict=True)
        value = x.value[tuple(slice(start, start + n * step, step) for start, step, n in spans)]
        head = f"slice {x.name}[{self.offsets(starts)}] steps {steps} $sizes"
        return self.move(head, x, sizes, value)

    def reverse(self, x: Tensor, axes: list[int]) -> Tensor:
        text = f"core.reverse {x.name} {axes} : $type"
        return self.op(text, x.element, x.sizes, np.flip(x.value, axes))

    def pad(
        self, x: Tensor, low: Sequence[Size | int], high: Sequence[Size | int], fill: str | Tensor
    ) -> Tensor:
        """`fill` is a mode, or the constant mode's value."""
        padding = list(zip(shape_of(low), shape_of(high), strict=True))
        sizes = [
            self.arith("addi", self.arith("addi", size, before), after)
            for size, before, after in zip(x.sizes, low, high, strict=True)
        ]
        place = f"{x.name}[{self.offsets(low)}]"
        if isinstance(fill, str):
            value = np.pad(x.value, padding, PAD_MODES[fill])
            return self.move(f"pad {fill} {place} $sizes", x, sizes, value)
        value = np.pad(x.value, padding, constant_values=fill.value)
        head = f"pad constant {place} with({fill.name} : {fill.type}) $sizes"
        return self.move(head, x, sizes, value)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        sizes = list(parts[0].sizes)
        for part in parts[1:]:
            sizes[axis] = self.arith("addi", sizes[axis], part.sizes[axis])
        names, types = (", ".join(getattr(x, key) for x in parts) for key in ("name", "type"))
        value = np.concatenate([part.value for part in parts], axis)
        text = f"core.concat {names} axis {axis} $sizes : {types} -> $type"
        return self.op(text, parts[0].element, sizes, value)

    @staticmethod
    def look_up(
        x: Tensor, indices: Sequence[Tensor], axes: list[int], position: int
    ) -> tuple[str, list[Size], np.ndarray]:
        """A gather's text, its result's sizes, and the flat positions that it reads."""
        rest = [axis for axis in range(len(x.sizes)) if axis not in axes]
        places = np.arange(x.value.size).reshape(x.value.shape).transpose(axes + rest)
        clamped = [
            np.clip(index.value, 0, x.sizes[axis].value - 1)
            for index, axis in zip(indices, axes, strict=True)
        ]
        count = len(indices[0].sizes)
        places = np.moveaxis(
            places[tuple(clamped)], range(count), range(position, position + count)
        )
        sizes = [x.sizes[axis] for axis in rest]
        sizes[position:position] = indices[0].sizes
        names = ", ".join(index.name for index in indices)
        return f"{x.name}[{names}] axes {axes} at {position}", sizes, places

    def gather(
        self, x: Tensor, indices: Sequence[Tensor], axes: list[int], position: int
    ) -> Tensor:
        head, sizes, places = self.look_up(x, indices, axes, position)
        types = ", ".join(operand.type for operand in [x, *indices])
        text = f"core.gather {head} : {types} -> $type"
        return self.op(text, x.element, sizes, x.value.reshape(-1)[places])

    def scatter(
        self,
        x: Tensor,
        updates: Tensor,
        indices: Sequence[Tensor],
        axes: list[int],
        position: int,
        combiner: str = "",
    ) -> Tensor:
        head, _, places = self.look_up(x, indices, axes, position)
        value = x.wide.flatten()
        if combiner:
            with np.errstate(all="ignore"):
                COMBINERS[combiner].at(value, places.flatten(), updates.wide.flatten())
        else:
            for place, update in zip(places.flat, updates.wide.flat, strict=True):
                value[place] = update
        types = ", ".join(operand.type for operand in [x, *indices])
        text = f"core.scatter {combiner} {updates.name} into {head} : {updates.type} into {types}"
        return self.op(text, x.element, x.sizes, value.reshape(x.value.shape))

    # Reductions and contractions

    def reduce(self, combiner: str, x: Tensor, axes: list[int]) -> Tensor:
        initial = identity(combiner, x.element)[()]
        with np.errstate(all="ignore"):
            value = COMBINERS[combiner].reduce(x.wide, tuple(axes), initial=initial)
        sizes = [size for axis, size in enumerate(x.sizes) if axis not in axes]
        return self.move(f"reduce {combiner} {x.name} {axes}", x, sizes, value)

    def scan(self, combiner: str, x: Tensor, axis: int) -> Tensor:
        with np.errstate(all="ignore"):
            value = COMBINERS[combiner].accumulate(x.wide, axis)
        text = f"core.scan {combiner} {x.name} axis {axis} : $type"
        return self.op(text, x.element, x.sizes, value)

    def argsort(self, x: Tensor, axis: int, descending: bool = False) -> Tensor:
        # Each value's rank among the distinct ones, where NaN is the last.
        ranks = np.unique(x.value, return_inverse=True)[1].reshape(x.value.shape)
        value = np.argsort(-ranks if descending else ranks, axis, kind="stable")
        head = f"core.argsort {'descending ' * descending}{x.name} axis {axis}"
        return self.op(f"{head} : {x.type} -> $type", "si64", x.sizes, value)

    def window_positions(self, x: Tensor, extents: Sequence[int], window: Window) -> list[Size]:
        sizes = []
        for axis, extent in enumerate(extents):
            stride = window.strides[axis]
            spare = window.low[axis] + window.high[axis] - window.dilations[axis] * (extent - 1) - 1
            padded = self.arith("addi", x.sizes[axis + 2], spare + stride)
            sizes.append(self.arith("floordivsi", padded, stride))
        return sizes

    def window_reduce(self, combiner: str, x: Tensor, extents: list[int], window: Window) -> Tensor:
        taps = window.taps(x.wide, extents, identity(combiner, x.element))
        with np.errstate(all="ignore"):
            value = COMBINERS[combiner].reduce(taps, tuple(range(-len(extents), 0)))
        sizes = [*x.sizes[:2], *self.window_positions(x, extents, window)]
        head = f"window_reduce {combiner} {x.name} window {extents} {window} $sizes"
        return self.move(head, x, sizes, value)

    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        text = f"core.matmul {x.name}, {y.name} : {x.type}, {y.type} -> $type"
        return self.op(text, x.element, [*x.sizes[:-1], y.sizes[-1]], x.wide @ y.wide)

    def convolution(self, x: Tensor, w: Tensor, window: Window, groups: int = 1) -> Tensor:
        extents = w.value.shape[2:]
        kind = "float64" if x.element in FLOATS else "int64"
        padding = [(0, 0), (0, 0), *zip(window.low, window.high, strict=True)]
        padded = torch.from_numpy(np.pad(x.value.astype(kind), padding))
        taps = torch.from_numpy(w.value.astype(kind))
        # PyTorch convolves integers only without dilation, so the filter gets the gaps.
        spans = [(n - 1) * step + 1 for n, step in zip(extents, window.dilations, strict=True)]
        spread = taps.new_zeros(*taps.shape[:2], *spans)
        spread[(..., *(slice(None, None, step) for step in window.dilations))] = taps
        convolve = getattr(torch, f"conv{len(extents)}d")
        value = convolve(padded, spread, stride=list(window.strides), groups=groups).numpy()
        sizes = [x.sizes[0], w.sizes[0], *self.window_positions(x, extents, window)]
        head = f"{x.name}, {w.name} {window} groups {groups} $sizes"
        return self.op(
            f"core.convolution {head} : {x.type}, {w.type} -> $type", x.element, sizes, value
        )


def subsets(count: int) -> list[list[int]]:
    """Every increasing list of axes, but the empty one."""
    return [list(c) for n in range(count) for c in itertools.combinations(range(count), n + 1)]
