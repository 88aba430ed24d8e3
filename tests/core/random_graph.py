"""Grows seeded random graphs of core ops."""

import numpy as np

from tests.core.graph import FLOATS, PAD_MODES, Graph, Size, Window, shape_of

ELEMENTS = ["f32", "f32", "si32", "f32", "ui8", "f64", "f32", "f16", "si64"]
BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.maximum}


class RandomGraph:
    """Grows a graph one step at a time, from any earlier value.

    A step gives None if it does not suit its operand. Floats stay small, and every step is
    continuous in them, so rounding cannot grow into a visible difference.
    """

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.graph = Graph(dynamic=seed % 2 == 1)
        self.element = ELEMENTS[seed % len(ELEMENTS)]
        # Large tensors take several tiles and threads.
        large = seed % 5 == 0
        self.most_elements = 60_000 if large else 6000
        self.widths = [33, 64, 100] if large else [1, 7, 16, 35]
        shape = [self.pick([1, 2, 3]), self.pick([16, 24, 40] if large else [1, 3, 4, 8, 16, 18])]
        spatial = [7, 12, 20] if large else [1, 2, 5, 8, 9, 17]
        shape += [self.pick(spatial) for _ in range(self.pick([0, 1, 2, 2]))]
        self.values = []
        self.values.append(self.fresh([self.size(n) for n in shape]))

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability=0.5):
        return self.rng.random() < probability

    def axes(self, x):
        return [axis for axis in range(len(x.sizes)) if self.chance(0.4)]

    def size(self, value):
        return self.graph.size(value) if self.chance() else Size(value)

    def fresh(self, sizes):
        if sizes and self.chance(0.3):
            return self.derived(sizes)
        values = self.rng.integers(-4, 5, shape_of(sizes))
        if self.element in FLOATS:
            values = values / 4
        if not any(size.name for size in sizes) and values.size and self.chance():
            constant = self.graph.literal if values.size < 50 else self.graph.weight
            return constant(values, self.element)
        order = self.rng.permutation(len(sizes)).tolist() if self.chance(0.2) else None
        return self.graph.input(values, self.element, sizes, order)

    def derived(self, sizes):
        """A new value with a history, as a weight that is transposed or scaled has."""
        graph, axis = self.graph, self.pick(range(len(sizes)))

        def resized(size):
            return self.fresh([*sizes[:axis], size, *sizes[axis + 1 :]])

        match self.pick(["transpose", "reshape", "slice", "concat", "combine"]):
            case "transpose":
                order = self.rng.permutation(len(sizes))
                x = self.fresh([sizes[index] for index in order])
                return graph.transpose(x, np.argsort(order).tolist())
            case "reshape":
                return graph.reshape(self.fresh([graph.product(sizes)]), sizes)
            case "slice":
                starts = [2 * (index == axis) for index in range(len(sizes))]
                x = resized(graph.arith("addi", sizes[axis], 3))
                return graph.slice(x, starts, [1] * len(sizes), sizes)
            case "concat" if sizes[axis].value:
                parts = [resized(Size(1)), resized(graph.arith("subi", sizes[axis], 1))]
                return graph.refine(graph.concat(parts, axis), sizes)
        return self.step_binary(self.fresh(sizes))

    def partner(self, x):
        """An earlier value of the same sizes, or a new one that is broadcast to them."""
        if self.chance():
            return self.pick([y for y in self.values if y.sizes == x.sizes] or [x])
        axes = [axis for axis in range(len(x.sizes)) if self.chance(0.6)]
        sizes = [x.sizes[axis] if self.chance(0.8) else Size(1) for axis in axes]
        return self.graph.broadcast(self.fresh(sizes), axes, x.sizes)

    def window(self, x):
        spatial = shape_of(x.sizes[2:])
        extents = [self.pick([1, 2, 3, 3])] * len(spatial)
        plain = self.chance()
        strides, dilations = (
            [1 if plain else self.pick([1, 2]) for _ in spatial] for _ in range(2)
        )
        low = [extent // 2 if plain else self.pick(range(extent)) for extent in extents]
        high = [
            max(extent // 2, (extent - 1) * dilation + 1 - size - before)
            for extent, dilation, size, before in zip(extents, dilations, spatial, low, strict=True)
        ]
        return extents, Window(strides, dilations, low, high)

    def step_unary(self, x):
        third = ("tanh", np.tanh) if x.element in FLOATS else ("not", np.invert)
        op, reference = self.pick([("neg", np.negative), ("abs", np.abs), third])
        return self.graph.apply(op, reference(x.wide), x)

    def step_binary(self, x):
        op = self.pick(list(BINARY))
        x, y = (x, self.partner(x))[:: self.pick([1, -1])]
        return self.graph.apply(op, BINARY[op](x.wide, y.wide), x, y)

    def step_mask(self, x):
        if not x.sizes:
            return None
        axis = self.pick(range(len(x.sizes)))
        position = self.graph.broadcast(self.graph.iota(x.sizes[axis]), [axis], x.sizes)
        limit = self.graph.full(self.pick(range(4)), "si64", x.sizes)
        mask = self.graph.apply("le", position.value <= limit.value, position, limit)
        return self.graph.select(mask, x, self.partner(x))

    def step_widen(self, x):
        wide = self.graph.cast(x, "f64" if x.element in FLOATS else "si64")
        return self.graph.cast(self.graph.apply("add", wide.value * 2, wide, wide), x.element)

    def step_transpose(self, x):
        return self.graph.transpose(x, self.rng.permutation(len(x.sizes)).tolist())

    def step_reshape(self, x):
        begin = self.pick(range(len(x.sizes) + 1))
        end = min(begin + self.pick([1, 2, 2, 3]), len(x.sizes))
        group = x.sizes[begin:end]
        total = self.graph.product(group)
        options = [[total], group[::-1]]
        for factor in (1, 2, 3):
            if total.value % factor == 0:
                rest = self.graph.arith("floordivsi", total, factor)
                options += [[rest, Size(factor)], [Size(factor), rest]]
        return self.graph.reshape(x, x.sizes[:begin] + self.pick(options) + x.sizes[end:])

    def step_broadcast(self, x):
        at = self.pick(range(len(x.sizes) + 1))
        axes = [axis + (axis >= at) for axis in range(len(x.sizes))]
        size = self.size(self.pick([2, 9]))
        return self.graph.broadcast(x, axes, [*x.sizes[:at], size, *x.sizes[at:]])

    def step_slice(self, x):
        starts, steps, sizes = [Size(0)] * len(x.sizes), [1] * len(x.sizes), list(x.sizes)
        for axis in self.axes(x):
            starts[axis] = self.size(self.pick(range((sizes[axis].value + 1) // 2)))
            steps[axis] = self.pick([1, 1, 2, 3])
            left = self.graph.arith("subi", sizes[axis], starts[axis])
            if left.value > 1 and self.chance():
                left = self.graph.arith("subi", left, 1)
            rounded_up = self.graph.arith("addi", left, steps[axis] - 1)
            sizes[axis] = self.graph.arith("floordivsi", rounded_up, steps[axis])
        return self.graph.slice(x, starts, steps, sizes)

    def step_empty(self, x):
        if not x.sizes or self.chance(0.7):
            return None
        sizes = list(x.sizes)
        sizes[self.pick(range(len(sizes)))] = self.size(0)
        return self.graph.slice(x, [0] * len(sizes), [1] * len(sizes), sizes)

    def step_reverse(self, x):
        return self.graph.reverse(x, self.axes(x))

    def step_pad(self, x):
        if not x.sizes:
            return None
        low, high = [0] * len(x.sizes), [0] * len(x.sizes)
        for axis in self.axes(x):
            choices = range(min(x.sizes[axis].value, 4))
            low[axis], high[axis] = self.size(self.pick(choices)), self.pick(choices)
        fill = self.pick(list(PAD_MODES)) if self.chance() else self.fresh([])
        return self.graph.pad(x, low, high, fill)

    def step_concat(self, x):
        if not x.sizes:
            return None
        axis = self.pick(range(len(x.sizes)))
        sizes = [*x.sizes[:axis], self.size(self.pick([1, 5, 8])), *x.sizes[axis + 1 :]]
        parts = [x, self.partner(x), self.fresh(sizes)]
        order = self.rng.permutation(self.pick([2, 3]))
        return self.graph.concat([parts[index] for index in order], axis)

    def step_look_up(self, x):
        axes = self.axes(x)
        if not axes:
            return None
        sizes = [self.size(self.pick([1, 3, 10])) for _ in range(self.pick([0, 1, 1, 2]))]
        indices = [
            self.graph.input(self.rng.integers(-1, n + 1, shape_of(sizes)), "si64", sizes)
            for n in (x.sizes[axis].value for axis in axes)
        ]
        position = self.pick(range(len(x.sizes) - len(axes) + 1))
        found = self.graph.gather(x, indices, axes, position)
        if self.chance(0.7):
            return found
        combiner = self.pick(["", "sum", "max"])
        return self.graph.scatter(x, self.partner(found), indices, axes, position, combiner)

    def step_reduce(self, x):
        axes = self.axes(x)
        if not axes:
            return None
        combiner = self.pick(["sum", "sum", "max", "min"])
        if self.chance(0.2):
            return self.graph.scan(combiner, x, axes[0])
        total = self.graph.reduce(combiner, x, axes)
        if self.chance(0.3):
            return total
        kept = [axis for axis in range(len(x.sizes)) if axis not in axes]
        spread = self.graph.broadcast(total, kept, x.sizes)
        return self.graph.apply("sub", x.wide - spread.wide, x, spread)

    def step_matmul(self, x):
        if len(x.sizes) < 2:
            return None
        *batch, rows, depth = x.sizes
        axes = list(range(len(x.sizes)))
        if self.chance(0.3):
            turned = self.graph.transpose(self.partner(x), [*axes[:-2], axes[-1], axes[-2]])
            return self.graph.matmul(x, turned)
        size = self.size(self.pick(self.widths))
        on_left = self.chance(0.3)
        matrix = [size, rows] if on_left else [depth, size]
        if self.chance():
            other = self.graph.broadcast(self.fresh(matrix), axes[-2:], batch + matrix)
        else:
            other = self.fresh(batch + matrix)
        return self.graph.matmul(other, x) if on_left else self.graph.matmul(x, other)

    def step_convolution(self, x):
        if not 3 <= len(x.sizes) <= 5 or x.sizes[1].value > 40:
            return None
        channels = x.sizes[1].value
        x = self.graph.refine(x, [x.sizes[0], channels, *x.sizes[2:]])
        groups = self.pick([1, 1, channels, 2 - channels % 2])
        features = groups * self.pick([1, 1, 2] if groups > 2 else [5, *self.widths])
        extents, window = self.window(x)
        taps = self.fresh([Size(n) for n in (features, channels // groups, *extents)])
        return self.graph.convolution(x, taps, window, groups)

    def step_pool(self, x):
        if not 3 <= len(x.sizes) <= 5:
            return None
        return self.graph.window_reduce(self.pick(["sum", "max", "min"]), x, *self.window(x))

    def build(self, count=12):
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        steps += [self.step_binary] * 3 + [self.step_matmul, self.step_convolution]
        need_elements = [self.step_slice, self.step_pad, self.step_look_up, self.step_convolution]
        while len(self.values) <= count:
            x = self.values[-1] if self.chance(0.75) else self.pick(self.values)
            step = self.pick(steps)
            y = step(x) if x.value.size or step not in need_elements else None
            if y is None or y.value.size > self.most_elements or len(y.sizes) > 5:
                continue
            largest = np.abs(y.wide).max(initial=0) if y.element in FLOATS else 0
            if not np.isfinite(largest):
                continue
            if largest > 4:
                scale = self.graph.full(
                    2.0 ** -min(np.ceil(np.log2(largest)), 12), y.element, y.sizes
                )
                y = self.graph.apply("mul", y.wide * scale.wide, y, scale)
            self.values.append(y)
        for x in [*(x for x in self.values[1:-1] if self.chance(0.2)), self.values[-1]]:
            order = self.rng.permutation(len(x.sizes)).tolist() if self.chance(0.2) else None
            self.graph.output(x, atol=0.05 if x.element == "f16" else 1e-4, order=order)
        return self.graph
