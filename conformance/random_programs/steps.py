"""The lines that a random program is made of. Each step takes a value, and adds some."""

import contextlib

import torch

from conformance.random_programs.program import FLOATS, INTEGERS, Kind, Program, UnsuitableError

MOVE, RING, SMOOTH, STEP = Kind
STEPS = []


def step(weight):
    def register(function):
        STEPS.extend([function] * weight)
        return function

    return register


def require(condition):
    if not condition:
        raise UnsuitableError


def pick_axis(p, x):
    require(x.rank)
    return p.rng.randrange(x.rank) - p.rng.choice([0, 0, x.rank])


def pick_axes(p, x):
    require(x.rank)
    return sorted(p.rng.sample(range(x.rank), p.rng.randint(1, x.rank)))


def pick_dtype(p):
    return p.rng.choice([*FLOATS, *FLOATS, *INTEGERS, torch.bool])


def pick_width(p):
    return p.rng.choice([17, 32, 48, 65, 100] if p.is_large else [1, 2, 3, 5, 8, 16, 19])


def pick_number(p, x):
    return p.rng.choice([2, 3, -1, 1, 0] + [0.5, -0.25, 1.5] * x.dtype.is_floating_point)


def as_float(p, x):
    return x if x.dtype.is_floating_point else p.add(f"{x}.float()", RING)


def partner(p, x, dtype=None):
    """A value that broadcasts to `x`: an earlier one, or a new one."""
    fitting = [
        each
        for each in p.inputs + p.values
        if not each.is_final
        and each.rank <= x.rank
        and dtype in (None, each.dtype)
        and all(a in (b, p.fixed(1)) for a, b in zip(each.sizes[::-1], x.sizes[::-1], strict=False))
    ]
    if fitting and p.rng.random() < 0.6:
        return p.rng.choice(fitting)
    sizes = [p.fixed(1) if p.rng.random() < 0.25 else size for size in x.sizes]
    dtype = dtype or (x.dtype if p.rng.random() < 0.8 else pick_dtype(p))
    return p.fresh(sizes[p.rng.choice([0, 0, p.rng.randint(0, x.rank)]) :], dtype)


def resized(x, axis, size):
    sizes = x.sizes
    sizes[axis] = size
    return sizes


def indices(p, x, axis, sizes):
    require(min(x.sizes[axis]))
    return p.fresh(sizes, torch.int64, 0, min(x.sizes[axis]))


def choose(p, options, **fields):
    template, kind = p.rng.choice([(t, k) for k, texts in options.items() for t in texts])
    return p.add(template.format(**fields), kind)


@step(8)
def unary(p, x):
    functions = ["sin", "cos", "tanh", "sigmoid", "erf", "atan", "asinh"]
    activations = ["gelu", "silu", "softplus", "elu", "mish", "hardswish", "hardsigmoid", "selu"]
    options = {
        MOVE: ["{x}.abs()", "-{x}", "{x}.relu()", "{x}.clamp(-1, 2)", "F.hardtanh({x})"],
        RING: ["{x}.square()", "{x} * {n}", "{x} + {n}", "{n} - {x}", "{x} ** 3", "{x} / 4"],
        SMOOTH: [
            *(f"{{x}}.{name}()" for name in functions),
            *(f"F.{name}({{x}})" for name in activations),
            *["F.leaky_relu({x}, 0.1)", "F.gelu({x}, approximate='tanh')", "F.logsigmoid({x})"],
            *(f"({{x}}.abs() + 1).{name}()" for name in ("log", "sqrt", "rsqrt", "reciprocal")),
            *["{x}.clamp(-3, 3).exp()", "{x}.clamp(-3, 3).expm1()", "{x}.abs().log1p()", "{x} / 3"],
        ],
        STEP: [
            *(f"{{x}}.{name}()" for name in ("floor", "ceil", "round", "trunc", "sign", "frac")),
            *["{x} > {n}", "{x} == {n}", "~{x}", "{x}.logical_not()", "{x} % 3", "{x} // 2"],
            "{x}.fmod(2)",
            *["{x} << 2", "{x} >> 1"] * (x.dtype != torch.bool),
        ],
    }
    choose(p, options, x=x, n=pick_number(p, x))


@step(9)
def binary(p, x):
    y = partner(p, x)
    options = {
        RING: [
            *["{x} + {y}", "{x} - {y}", "{x} * {y}"] * 4,
            *["torch.add({x}, {y}, alpha=2)", "torch.addcmul({x}, {x}, {y})"],
            *["torch.maximum({x}, {y})", "torch.minimum({x}, {y})", "torch.lerp({x}, {y}, 0.25)"],
        ],
        SMOOTH: ["{x} / ({y}.abs() + 1)", "torch.logaddexp({x}, {y})", "torch.hypot({x}, {y})"],
        STEP: [
            *(f"{{x}} {sign} {{y}}" for sign in ("<", "<=", "!=", "==", "&", "|", "^")),
            *["torch.logical_xor({x}, {y})", "{x} % ({y}.abs().clamp(max=9) + 1)"],
            "torch.div({x}, {y}.abs().clamp(max=9) + 1, rounding_mode='trunc')",
        ],
    }
    first, second = p.rng.sample([x, y], 2)
    choose(p, options, x=first, y=second)


@step(2)
def select(p, x):
    mask = partner(p, x, torch.bool)
    if p.rng.random() < 0.5:
        p.add(f"torch.where({mask}, {x}, {partner(p, x)})", RING)
    else:
        p.add(f"{x}.masked_fill({mask}, {abs(pick_number(p, x))})", MOVE)


@step(3)
def cast(p, x):
    dtype = pick_dtype(p)
    if dtype.is_floating_point:
        p.add(f"{x}.to({dtype})", RING)
    else:
        # A float outside an integer's range converts to anything.
        bounded = f"{x}.clamp(0, 100)" if x.dtype.is_floating_point else x
        p.add(f"{bounded}.to({dtype})", STEP)


@step(9)
def rearrange(p, x):
    a, b, order = pick_axis(p, x), pick_axis(p, x), p.rng.sample(range(x.rank), x.rank)
    texts = [
        *[f"{x}.permute({order})", f"{x}.transpose({a}, {b})"] * 2,
        f"{x}.flatten({min(a % x.rank, b % x.rank)}, {max(a % x.rank, b % x.rank)})",
        f"{x}.unflatten({a}, ({p.rng.choice([1, 2, 3, 4])}, -1))",
        f"{x}.reshape(-1, {x}.shape[{a}])",
        f"{x}.reshape({x}.shape[::-1])",
        f"{x}.unsqueeze({a})",
        f"{x}.flip({pick_axes(p, x)})",
        f"{x}.roll({p.rng.randint(-5, 5)}, {a})",
        f"{x}.repeat({[p.rng.choice([1, 1, 2, 3]) for _ in order]})",
        f"{x}.repeat_interleave({p.rng.randint(1, 3)}, {a})",
        f"{x}.unsqueeze(0).expand({p.rng.randint(1, 4)}, *{x}.shape)",
        f"{x}.diagonal({p.rng.randint(-1, 1)}, {a}, {b})",
        f"{x}.{p.rng.choice(['tril', 'triu'])}({p.rng.randint(-2, 2)})",
        f"{x}.unfold({a}, {p.rng.randint(1, 3)}, {p.rng.randint(1, 3)})",
        f"{x}.contiguous()",
        f"F.pixel_shuffle({x}, 2)",
    ]
    p.add(p.rng.choice(texts), MOVE)


def pick_slice(p):
    ends = [None, None, None, 0, 1, 2, 5, -1, -2, -7, 100]
    start, stop = p.rng.choice(ends), p.rng.choice([None, None, *ends])
    return slice(start, stop, p.rng.choice([None, None, 2, 3]))


def pick_index(p, x):
    require(x.rank)
    parts = [slice(None)] * x.rank
    for axis in p.rng.sample(range(x.rank), min(x.rank, p.rng.randint(1, 2))):
        parts[axis] = p.rng.choice([0, -1, 1]) if p.rng.random() < 0.25 else pick_slice(p)
    return tuple(parts)


@step(4)
def take_part(p, x):
    if p.rng.random() < 0.25:
        p.add(f"{x}.chunk({p.rng.randint(2, 3)}, {pick_axis(p, x)})[{p.rng.randint(0, 1)}]", MOVE)
    else:
        p.add(f"{x}[{pick_index(p, x)}]", MOVE)


@step(1)
def write_part(p, x):
    index = pick_index(p, x)
    part = p.add(f"{x}[{index}]", MOVE)
    p.add(f"put({x}.clone(), {index}, {partner(p, part, x.dtype)})", MOVE)


@step(3)
def join(p, x):
    axis = pick_axis(p, x)
    if p.rng.random() < 0.3:
        p.add(f"torch.stack([{x}, {partner(p, x, x.dtype)}.expand_as({x})], {axis})", MOVE)
        return
    alike = [
        each
        for each in p.values
        if not each.is_final
        and each.rank == x.rank
        and resized(each, axis, None) == resized(x, axis, None)
    ]
    parts = [x, *p.rng.sample(alike, min(len(alike), p.rng.randint(0, 2)))]
    parts.append(p.fresh(resized(x, axis, p.fixed(p.rng.randint(0, 5))), x.dtype))
    p.rng.shuffle(parts)
    p.add(f"torch.cat([{', '.join(map(str, parts))}], {axis})", RING)


@step(2)
def pad(p, x):
    require(x.rank)
    mode = p.rng.choice(["constant", "constant", "reflect", "replicate", "circular"])
    count = p.rng.randint(1, x.rank) if mode == "constant" else x.rank - p.rng.randint(1, 2)
    amounts = [p.rng.randint(-(mode == "constant"), 3) for _ in range(2 * count)]
    value = f", {abs(pick_number(p, x))}" if mode == "constant" else ""
    p.add(f"F.pad({x}, {amounts}, '{mode}'{value})", MOVE)


@step(6)
def reduce(p, x):
    options = {
        MOVE: ["{x}.amax({axes}, {keep})", "{x}.amin({axes}, {keep})", "{x}.max()"],
        RING: ["{x}.sum({axes}, {keep})"] * 3 + ["{x}.sum()", "{x}.cumsum({axis})"],
        SMOOTH: [
            *["{x}.mean({axes}, {keep})"] * 2,
            "{x}.var({axes}, correction=0, keepdim={keep})",
            "{x}.logsumexp({axes}, {keep})",
            "torch.linalg.vector_norm({x}, 2, {axes}, {keep})",
            *["{x}.softmax({axis})", "{x}.log_softmax({axis})"],
            *["{x}.clamp(-1, 1).prod({axis}, {keep})", "{x}.clamp(-1, 1).cumprod({axis})"],
        ],
        STEP: [
            *(f"{{x}}.{name}({{axis}}, {{keep}})" for name in ("argmax", "argmin", "any", "all")),
            *["{x}.count_nonzero({axes})", "{x}.max({axis})[1]", "{x}.cummax({axis})[1]"],
        ],
    }
    keep = p.rng.random() < 0.5
    choose(p, options, x=x, axes=pick_axes(p, x), axis=pick_axis(p, x), keep=keep)


@step(1)
def order(p, x):
    options = {
        MOVE: ["{x}.sort({axis}, {down})[0]", "{x}.topk({k}, {axis}, {down})[0]"],
        STEP: ["{x}.argsort(dim={axis}, descending={down}, stable=True)", "{x}.median({axis})[0]"],
    }
    require(x.tensors[0].numel() < 3000)
    choose(p, options, x=x, axis=pick_axis(p, x), down=p.rng.random() < 0.5, k=p.rng.randint(1, 3))


@step(3)
def gather(p, x):
    axis, count = pick_axis(p, x), p.fixed(p.rng.randint(1, 6))
    form = p.rng.randrange(3)
    if form == 0:
        p.add(f"{x}.index_select({axis}, {indices(p, x, axis, [count])})", MOVE)
    elif form == 1:
        p.add(f"{x}.gather({axis}, {indices(p, x, axis, resized(x, axis, count))})", MOVE)
    else:
        chosen = p.rng.sample(range(x.rank), min(x.rank, p.rng.randint(1, 2)))
        shape = [count, p.fixed(2)][: p.rng.randint(1, 2)]
        parts = [indices(p, x, i, shape) if i in chosen else ":" for i in range(x.rank)]
        p.add(f"{x}[{', '.join(map(str, parts))}]", MOVE)


@step(2)
def scatter(p, x):
    axis, count = pick_axis(p, x), p.fixed(p.rng.randint(1, 6))
    sizes = resized(x, axis, count)
    updates = p.fresh(sizes, x.dtype)
    if p.rng.random() < 0.5:
        texts = {
            RING: ["{x}.index_add({axis}, {at}, {new})"],
            MOVE: ["{x}.index_fill({axis}, {at}, 1)"],
        }
        at = indices(p, x, axis, [count])
    else:
        texts = {
            RING: ["{x}.scatter_add({axis}, {at}, {new})"],
            MOVE: [
                "{x}.scatter({axis}, {at}, 1)",
                "{x}.scatter_reduce({axis}, {at}, {new}, 'amax')",
            ],
        }
        at = indices(p, x, axis, sizes)
    choose(p, texts, x=x, axis=axis, at=at, new=updates)


@step(6)
def multiply(p, x):
    require(x.rank and x.dtype != torch.bool)
    depth, width, form = x.sizes[-1], p.fixed(pick_width(p)), p.rng.randrange(5)
    if form < 2:
        bias = p.fresh([width], x.dtype) if form else None
        p.add(f"F.linear({x}, {p.fresh([width, depth], x.dtype)}, {bias})", RING)
    elif form == 2:
        sizes = p.rng.choice([[depth], [depth, width], [*x.sizes[:-2], depth, width]])
        p.add(f"{x} @ {p.fresh(sizes, x.dtype)}", RING)
    elif form == 3:
        p.add(f"{p.fresh([width, x.sizes[-min(x.rank, 2)]], x.dtype)} @ {x}", RING)
    else:
        p.add(p.rng.choice([f"{x} @ {x}.mT", f"{x}.mT @ {x}"]), RING)


@step(5)
def convolve(p, x):
    require(3 <= x.rank <= 5 and len(set(x.sizes[1])) == 1 and x.sizes[1][0])
    x, channels, axes = as_float(p, x), x.sizes[1][0], x.rank - 2
    groups = p.rng.choice([1, 1, 1, channels, 2 - channels % 2])
    features = groups * p.rng.choice([1, 2]) if groups > 1 else pick_width(p)
    is_plain = p.rng.random() < 0.4
    window = [p.fixed(3 if is_plain else p.rng.choice([1, 1, 2, 3, 5])) for _ in range(axes)]
    stride, dilation = ([1 if is_plain else p.rng.choice([1, 1, 2]) for _ in window] for _ in "ab")
    options = f"stride={stride}, dilation={dilation}, groups={groups}"
    options += f", padding={[p.rng.randint(0, 2) for _ in window]}"
    is_transposed = p.rng.random() < 0.2
    first = [channels, features // groups] if is_transposed else [features, channels // groups]
    weight = p.fresh([*map(p.fixed, first), *window], x.dtype)
    bias = p.fresh([p.fixed(features)], x.dtype) if p.rng.random() < 0.5 else None
    name = f"conv{'_transpose' * is_transposed}{axes}d"
    # Winograd's method rounds even on a grid.
    p.add(f"F.{name}({x}, {weight}, {bias}, {options})", SMOOTH if channels >= 32 else RING)


@step(3)
def pool(p, x):
    require(3 <= x.rank <= 5)
    x, axes, window = as_float(p, x), x.rank - 2, p.rng.randint(1, 3)
    common = f"{window}, {p.rng.randint(1, 3)}, {p.rng.randint(0, window // 2)}"
    ceil, sizes = p.rng.random() < 0.3, [p.rng.randint(1, 6) for _ in range(axes)]
    linear = ["linear", "bilinear", "trilinear"][axes - 1]
    options = {
        MOVE: [
            *[f"F.max_pool{axes}d({x}, {common}, ceil_mode={ceil})"] * 2,
            f"F.adaptive_max_pool{axes}d({x}, {sizes})",
            f"F.interpolate({x}, scale_factor=2)",
        ],
        SMOOTH: [
            f"F.avg_pool{axes}d({x}, {common}, {ceil}, {p.rng.random() < 0.5})",
            f"F.adaptive_avg_pool{axes}d({x}, {sizes})",
            f"F.interpolate({x}, {sizes}, mode='{linear}', align_corners={ceil})",
        ],
    }
    choose(p, options)


@step(2)
def normalise(p, x):
    require(x.rank >= 2)
    x = as_float(p, x)
    if p.rng.random() < 0.6:
        name, scale = p.rng.choice(["layer_norm", "rms_norm"]), p.fresh(x.sizes[-1:], x.dtype)
        p.add(f"F.{name}({x}, {x}.shape[-1:], {scale}, eps=0.01)", SMOOTH)
        return
    mean, scale = (p.fresh(x.sizes[1:2], x.dtype) for _ in range(2))
    variance = p.fresh(x.sizes[1:2], x.dtype, 1, 9)
    texts = [
        f"F.batch_norm({x}, {mean}, {variance}, {scale}, {mean})",
        f"F.group_norm({x}, {p.rng.randint(1, 2)}, {scale}, {mean}, 0.01)",
    ]
    p.add(p.rng.choice(texts), SMOOTH)


@step(1)
def attend(p, x):
    require(x.rank in (3, 4) and all(map(min, x.sizes)))
    x = as_float(p, x)
    length = p.rng.choice([x.sizes[-2], p.fixed(pick_width(p))])
    keys, values = (p.fresh(resized(x, -2, length), x.dtype) for _ in range(2))
    mask = p.rng.choice(["is_causal=True", "None", p.fresh([x.sizes[-2], length], x.dtype)])
    p.add(f"F.scaled_dot_product_attention({x}, {keys}, {values}, {mask})", SMOOTH)


@step(1)
def use_size(p, x):
    axis = pick_axis(p, x)
    texts = ["{x} + {x}.shape[{axis}]", "{x} * torch.arange({x}.shape[-1])"]
    texts += ["{x}.new_full(({x}.shape[{axis}] + 1, 2), 3)"]
    choose(p, {RING: texts}, x=x, axis=axis)


def generate(seed):
    p = Program(seed)
    rng = p.rng
    rank = rng.choice([2, 3, 4, 4] if p.is_large else [0, 1, 2, 2, 3, 3, 4, 4, 4, 5])
    choices = (
        [1, 2, 7, 12, 32, 33, 64] if p.is_large else [1, 1, 2, 3, 4, 5, 6, 8, 9, 16, 17] * 4 + [0]
    )
    while not p.inputs:
        sizes = [p.fixed(rng.choice(choices)) for _ in range(rank)]
        if p.sets == 2:
            # A trace takes a size of 0 or 1 as fixed, and never serves 0 in place of another.
            sizes = [
                (a, max(rng.choice(choices), 1)) if a > 1 and rng.random() < 0.5 else (a, a)
                for a, _ in sizes
            ]
        try:
            p.fresh(sizes, pick_dtype(p), may_be_weight=False)
        except UnsuitableError:
            continue

    wanted = rng.randint(2, 10)
    while len(p.values) < wanted:
        pool = p.inputs[:1] + p.values
        counts = len(p.inputs), len(p.weights), len(p.values)
        try:
            rng.choice(STEPS)(p, pool[-1] if rng.random() < 0.7 else rng.choice(pool))
        except UnsuitableError:
            # What the step made for itself goes too, unless a line of it reads that.
            if len(p.values) == counts[2]:
                del p.inputs[counts[0] :], p.weights[counts[1] :]

    last = p.values[-1]
    if rng.random() < 0.03 and not last.drift:
        # PyTorch cannot trace a mask of rank 0.
        texts = [f"{last}.nonzero()", f"{last}[{last} != 0]"][: 1 + bool(last.rank)]
        with contextlib.suppress(UnsuitableError):
            p.add(rng.choice(texts), MOVE, is_final=True)
    p.results = [each for each in p.values if not each.uses or rng.random() < 0.1]
    alike = [x for x in p.values if (x.sizes, x.dtype) == (p.inputs[0].sizes, p.inputs[0].dtype)]
    if alike and not alike[-1].is_final and rng.random() < 0.1:
        # A result that is a view of the input would change with it.
        p.results = [p.add(f"{each}.clone()", MOVE) for each in p.results]
        p.update = p.inputs[0], p.add(f"{alike[-1]}.clone()", MOVE)
    return p
