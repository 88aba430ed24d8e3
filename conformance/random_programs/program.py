"""A program that grows one line at a time, and how far each of its values may be off.

Each line is run in eager mode as it is added, for every set of sizes. It is also run on a shadow,
whose inexact values are disturbed by about one rounding each. How far the shadow drifts sets the
tolerance, before Taper has seen the program. Only exact values reach an operator with steps in it.
"""

import enum
import math
import random
import re
from dataclasses import dataclass, field

import torch
from torch.nn import functional

#: Of the largest magnitude that an operator reads or writes.
NOISE = {torch.float64: 1e-12, torch.float32: 2e-6, torch.float16: 1e-3, torch.bfloat16: 8e-3}
#: A result may be off by this many times its shadow's drift.
SLACK = 8
#: A value that drifts further, in proportion, would test little.
MOST_DRIFT = 0.03
FLOATS = [torch.float32] * 7 + [torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.int64] * 3 + [torch.int32, torch.int16, torch.int8, torch.uint8]
LAYOUTS = ["dense"] * 4 + ["permuted", "permuted", "stepped", "offset"]


class Kind(enum.Enum):
    #: It only moves or picks elements.
    MOVE = enum.auto()
    #: Sums and products, which are exact in any order on small multiples of a power of two.
    RING = enum.auto()
    #: Continuous, and rounded in its own way.
    SMOOTH = enum.auto()
    #: A rounding of its operands could change it by much.
    STEP = enum.auto()


class UnsuitableError(Exception):
    """The line that was tried cannot be added."""


@dataclass
class Value:
    name: str
    #: One for each set of sizes.
    tensors: list
    shadows: list
    drift: float = 0.0
    uses: int = 0
    #: No line may read it, as its shape depends on data.
    is_final: bool = False

    def __str__(self):
        return self.name

    @property
    def dtype(self):
        return self.tensors[0].dtype

    @property
    def rank(self):
        return self.tensors[0].dim()

    @property
    def sizes(self):
        """For each axis, its size in each set."""
        return list(zip(*(each.shape for each in self.tensors), strict=True))


def put(tensor, index, value):
    tensor[index] = value
    return tensor


NAMES = {"torch": torch, "F": functional, "put": put}


def measure(tensor):
    return tensor.double().abs().max().item() if tensor.numel() else 0.0


def is_on_grid(tensor):
    scale, most = (4, 16) if tensor.element_size() == 2 else (64, 1024)
    return measure(tensor) <= most and bool(((tensor * scale) % 1 == 0).all())


def lay_out(tensor, layout, rng):
    """A copy with other strides."""
    if layout == "dense" or not tensor.dim():
        return tensor.clone(memory_format=torch.contiguous_format)
    if layout == "permuted":
        order = rng.sample(range(tensor.dim()), tensor.dim())
        return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)
    axis = rng.randrange(tensor.dim())
    doubled = tensor.repeat_interleave(2, axis)
    if layout == "stepped":
        return doubled[(slice(None),) * axis + (slice(1, None, 2),)]
    return doubled.narrow(axis, tensor.shape[axis] // 2, tensor.shape[axis]).copy_(tensor)


@dataclass
class Program:
    seed: int
    inputs: list = field(default_factory=list)
    weights: list = field(default_factory=list)
    values: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    results: list = field(default_factory=list)
    #: An input, and the value that the program copies into it at the end.
    update: tuple | None = None

    def __post_init__(self):
        self.rng = random.Random(self.seed)
        self.generator = torch.Generator().manual_seed(self.seed)
        self.sets = 2 if self.rng.random() < 0.35 else 1
        # Large tensors take several tiles and threads.
        self.is_large = self.rng.random() < 0.12
        self.most_elements = 40_000 if self.is_large else 2500

    def fixed(self, size):
        return (size,) * self.sets

    def draw(self, shape, dtype, low=-4, high=5):
        numbers = torch.randint(low, high, shape, generator=self.generator)
        if dtype == torch.bool:
            return numbers > 0
        if dtype.is_floating_point:
            return (numbers / 4).to(dtype)
        return (numbers.abs() if dtype == torch.uint8 else numbers).to(dtype)

    def fresh(self, sizes, dtype, low=-4, high=5, may_be_weight=True):
        """A new input or weight. `sizes` are as a value's."""
        shapes = [[size[i] for size in sizes] for i in range(self.sets)]
        if max(map(math.prod, shapes)) > self.most_elements:
            raise UnsuitableError
        is_weight = may_be_weight and shapes[0] == shapes[-1] and self.rng.random() < 0.5
        tensors = [self.draw(shape, dtype, low, high) for shape in shapes]
        group = self.weights if is_weight else self.inputs
        tensors = tensors[:1] * self.sets if is_weight else tensors
        group.append(Value(f"{'w' if is_weight else 'x'}{len(group)}", tensors, tensors))
        return group[-1]

    def add(self, expression, kind, is_final=False):
        mentioned = set(re.findall(r"\b[vwx]\d+\b", expression))
        known = (*self.inputs, *self.weights, *self.values)
        operands = [each for each in known if each.name in mentioned]
        drift = max((each.drift for each in operands), default=0.0)
        if kind == Kind.STEP and drift:
            raise UnsuitableError
        code = compile(expression, "<line>", "eval")

        def run(choice):
            return [
                eval(code, NAMES | {x.name: getattr(x, choice)[i] for x in operands})
                for i in range(self.sets)
            ]

        try:
            tensors = run("tensors")
            shadows = run("shadows") if drift else tensors
        except (RuntimeError, IndexError, ValueError, TypeError):
            raise UnsuitableError from None
        dtype, magnitude = tensors[0].dtype, max(map(measure, tensors))
        if (
            any(x.numel() > self.most_elements or x.dim() != tensors[0].dim() for x in tensors)
            or tensors[0].dim() > 6
            or not all(measure(x) <= (1000 if dtype.is_floating_point else 2**20) for x in tensors)
        ):
            raise UnsuitableError

        if dtype.is_floating_point:
            rounds = kind in (Kind.RING, Kind.STEP) and not all(map(is_on_grid, tensors))
            if kind == Kind.SMOOTH or rounds or (kind == Kind.RING and drift):
                read = (measure(tensor) for each in operands for tensor in each.tensors)
                noise = NOISE[dtype] * max(magnitude, *read, 0.25)
                shadows = [self._disturb(each, noise) for each in shadows]
                drift = max(drift, noise)
            moved = [
                measure(a.double() - b.double()) for a, b in zip(shadows, tensors, strict=True)
            ]
            if not all(each <= MOST_DRIFT * max(magnitude, 1) for each in (drift, *moved)):
                raise UnsuitableError
            drift = max(drift, *moved)
        elif drift or kind == Kind.SMOOTH:
            raise UnsuitableError

        for each in operands:
            each.uses += 1
        self.values.append(Value(f"v{len(self.values)}", tensors, shadows, drift, 0, is_final))
        self.lines.append(f"{self.values[-1]} = {expression}")
        return self.values[-1]

    def _disturb(self, tensor, noise):
        signs = torch.randint(2, tensor.shape, generator=self.generator) * 2 - 1
        return (tensor.double() + signs.double() * noise).to(tensor.dtype)

    def source(self):
        ending = [f"{self.update[0]}.copy_({self.update[1]})"] if self.update else []
        body = [f"{each} = self.{each}" for each in self.weights] + self.lines + ending
        body.append(f"return [{', '.join(map(str, self.results))}]")
        head = f"def forward(self, {', '.join(map(str, self.inputs))}):"
        return "\n    ".join([head, *body])

    def describe(self):
        def spell(value):
            sizes = ", ".join("|".join(map(str, dict.fromkeys(size))) for size in value.sizes)
            return f"# {value}: {value.dtype}[{sizes}]"

        return "\n".join([*map(spell, self.inputs + self.weights), self.source()])

    def make_module(self):
        scope = dict(NAMES)
        exec(compile(self.source(), f"<program {self.seed}>", "exec"), scope)
        module = type("Random", (torch.nn.Module,), {"forward": scope["forward"]})()
        for each in self.weights:
            module.register_buffer(each.name, each.tensors[0])
        return module

    def make_inputs(self, sizes, salt):
        """Those of one set of sizes, in layouts that `salt` chooses."""
        rng = random.Random(f"{self.seed} {salt}")
        return [lay_out(each.tensors[sizes], rng.choice(LAYOUTS), rng) for each in self.inputs]
