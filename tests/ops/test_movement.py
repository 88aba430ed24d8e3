"""Creation, shapes, slicing, padding and indexing."""

import math

import torch
import torch.nn.functional as F

from tests.ops.harness import INF, NAN, B, Case, M, N, Symbol, bools, compare, floats, given, ints

aten = torch.ops.aten


def filled(x):
    n = x.shape[0]
    return [
        torch.zeros(n, 2),
        torch.ones(3, dtype=torch.bool),
        torch.full((n,), 7),
        torch.full((2,), 2.5, dtype=torch.int32),
        torch.full((2,), n),
        torch.full_like(x, -INF),
        torch.zeros_like(x, dtype=torch.int8),
        torch.ones_like(x),
        x.new_zeros(2),
        x.new_ones(n, dtype=torch.uint8),
        x.new_full((), 3),
        torch.empty(n, 2).fill_(4),
        torch.empty_like(x).zero_(),
        x.new_empty(2, n).copy_(x.long()),
        x.clone().fill_(x[1]),
        torch.scalar_tensor(2),
        torch.eye(n),
        torch.eye(2, n, dtype=torch.int64),
    ]


def ranges(x):
    n = x.shape[0]
    return [
        torch.arange(n),
        torch.arange(2, 2 * n, 3),
        torch.arange(n, -1, -2),
        torch.arange(n, dtype=torch.float32),
        torch.arange(0.1, 1.0, 0.3),
        torch.arange(0, n, 0.75),
        torch.arange(3, 3),
        torch.linspace(-1, 2, 7),
        torch.linspace(0, 10, 4, dtype=torch.int64),
        torch.linspace(3, 9, 1),
    ]


def size_arithmetic(x):
    rows, columns = x.shape
    return [
        x * (rows * columns - 1) / columns,
        x / math.sqrt(3) * columns**-0.5,
        x + (rows - columns) // 2 + (rows - columns) % 4 + columns // (rows - 4),
        x * torch.sym_max(rows, 6) + torch.sym_min(rows, columns),
        x + x.numel() + math.ceil(rows / 2) + math.floor(rows * 1.5) + rows**2,
        torch.full((), rows + 1),
        torch.full((), rows / 2),
    ]


def reshapes(x):
    b, n, _ = x.shape
    return [
        x.view(-1),
        x.view(b, n, 2, 3),
        x.reshape(-1, 3, 2),
        x.transpose(0, 1).reshape(n, -1),
        aten._unsafe_view(x, [b * n, 6]),
        x.flatten(1),
        x.flatten(0, -2),
        x.ravel(),
        x.unflatten(-1, (-1, 2)),
        x.unsqueeze(-1).unsqueeze(1),
        x[:, None].squeeze(1),
        x[None, :, :, :1].squeeze((0, 3)),
        x.squeeze(2),
        x.flatten().view_as(x),
    ]


def permutations(x):
    return [
        x.permute(2, 0, -2),
        x.transpose(-1, 0),
        x[0].t(),
        x[0].T,
        x.mT,
        x.movedim(0, -1),
        x.movedim((2, 0), (0, 1)),
        x.swapaxes(0, 1),
        x.flip(1),
        x.flip(0, -1),
        x.roll(2, 1),
        x.roll((-1, 7), (1, 2)),
        x.roll(3),
    ]


def repetitions(x, y):
    return [
        x.expand(2, -1, 4),
        x.expand(-1, y.shape[0]),
        torch.broadcast_to(y, (x.shape[0], -1)),
        torch.broadcast_tensors(x, y),
        x.expand_as(x + y),
        x.repeat(2, 1, 3),
        x.tile(2),
        y.repeat(x.shape[0]),
        y.repeat_interleave(2),
        x.repeat_interleave(3, 0),
        torch.meshgrid(x[:, 0], y, indexing="ij"),
        torch.meshgrid(x[:, 0], y, indexing="xy"),
    ]


def slices(x):
    n = x.shape[0]
    return [
        x[1:],
        x[:-1, ::2],
        x[-3:, 1:99:3],
        x[2:1],
        x[: n // 2],
        x[-1],
        x[n - 2, 3],
        x.narrow(1, -3, 2),
        x.unfold(1, 3, 2),
        x.diagonal(1),
        x.diagonal(-1, 1, 0),
        x.tril(),
        x.triu(2),
        x.diff(),
        x.diff(2, 0, prepend=x[:1]),
    ]


def splits(x):
    return [
        x.split(4, 1),
        x.split([1, 0, 5], -1),
        x.split([1, x.shape[0] - 1]),
        x.chunk(4, 1),
        x.tensor_split(4, 1),
        x.tensor_split([1, 3], 0),
        x.unbind(1),
    ]


def replacements(x):
    y = x.clone()
    y[1:, 2] = 5
    y[0].mul_(2)
    return [
        y,
        x.slice_scatter(-x[:, 1:3], 1, 2, 4),
        x.slice_scatter(-x[::2], 0, step=2),
        x.select_scatter(-x[0], 0, -2),
    ]


def paddings(x):
    modes = ("reflect", "replicate", "circular")
    return [
        F.pad(x, (1, 2)),
        F.pad(x, (0, 1, 2, 0, 1, 1), value=-1.5),
        F.pad(x, (2, -1, -2, 1)),
        F.pad(x, (0, -x.shape[-1] % 4)),
        [F.pad(x, (4, 1, 0, 3), mode) for mode in modes],
        [F.pad(x[0], (2, 3), mode) for mode in modes],
        [F.pad(x, (1, 2, 1, 0, 2, 1), mode) for mode in modes],
        [F.pad(x, (-1, 3, 1, -2), mode) for mode in modes],
    ]


def subscripts(x, i, j):
    return [
        x[i],
        x[:, i],
        x[i[:, None], j],
        x[i[:, None], :, j],
        x[:, i[:, None], j],
        x[..., j.int()],
        x.take(j),
        x.index_put((i[:1], j), x[0, :3]),
        x.index_put((i,), x[0], accumulate=True),
        x.index_fill(1, i, 9),
    ]


def masked_writes(x, mask):
    y = x.clone()
    y[mask] = 2.5
    return [y, x.index_put((mask,), x[0], accumulate=True)]


def lookups(table, i):
    rows = table.shape[0]
    return [
        F.embedding(i, table),
        F.embedding(i.int(), table, padding_idx=0),
        F.one_hot(i, 4),
        table.index_select(0, i[0]),
        table.index_select(-1, i[0, 0]),
        table.gather(0, i),
        table.gather(1, i),
        table[:3].take_along_dim(i[:1], 1),
        table.index_add(0, i[0], table[:3], alpha=2),
        table.index_copy(0, torch.arange(2) * (rows - 1), -table[:2]),
    ]


def scatters(x, i, source):
    reductions = ("sum", "prod", "mean", "amax", "amin")
    return [
        x.scatter(0, i[:1], source),
        x.scatter(1, i, 7),
        x.scatter_add(0, i, source),
        [x.scatter_reduce(1, i, source, how) for how in reductions],
        [x.scatter_reduce(0, i, source, how, include_self=False) for how in reductions],
    ]


CASES = {
    "filled": Case(filled, floats(N)),
    "ranges": Case(ranges, floats(N)),
    "casts": Case(
        lambda x, n: (
            x.to(torch.int32),
            x.bool(),
            x.half(),
            x.double(),
            n.to(torch.uint8),
            n.float(),
            n.type_as(x),
            x.to(n),
            x.to("cpu", torch.float64),
            aten._to_copy(x, dtype=torch.int16),
            x.detach().contiguous(),
        ),
        given([-2.7, 0.0, 0.4, 300.5]),
        given([-1, 256, 2**40 + 1]),
    ),
    "size_arithmetic": Case(size_arithmetic, floats(N, M)),
    "reshapes": Case(reshapes, floats(B, N, 6)),
    "permutations": Case(permutations, ints(B, N, 4)),
    "shuffles": Case(
        lambda x: (F.pixel_shuffle(x, 2), F.pixel_unshuffle(x, 2), F.channel_shuffle(x, 4)),
        floats(B, 8, 4, 6),
    ),
    "repetitions": Case(repetitions, floats(N, 1), floats(M)),
    "joins": Case(
        lambda x, y, n: (
            torch.cat([x, y]),
            torch.cat([x, x[:, :0], x], -1),
            torch.cat([n, x]),
            torch.concat([x]),
            torch.stack([x, -x], -1),
            torch.stack([x[0, 0], y[0, 0]]),
        ),
        floats(N, 3),
        floats(M, 3),
        ints(1, 3),
    ),
    "zero_dim": Case(
        lambda x: (x.flatten(), x.t(), x.transpose(0, -1), x.squeeze(0), x.flip(0), x.expand(2)),
        floats(),
    ),
    "empty": Case(
        lambda x: (x.view(0, 6), x.flatten(1), x[:, 1:], x.roll(1, 0), x.repeat(2, 1, 1), x.mT + 1),
        floats(0, 2, 3),
    ),
    "slices": Case(slices, floats(Symbol(6, 9), Symbol(9, 12))),
    "triangles_hide_nan": Case(lambda x: (x.tril(), x.triu(1)), given([[NAN, INF], [NAN, 1.0]])),
    "splits": Case(splits, floats(N, 6)),
    "open_chunks": Case(lambda x: (x.chunk(2), x.split(x.shape[0] // 2)[:2]), floats(Symbol(6, 8))),
    "replacements": Case(replacements, floats(N, 4)),
    "paddings": Case(paddings, floats(B, 3, N, M)),
    "subscripts": Case(subscripts, floats(N, 4, 3), ints(M, low=-4, high=4), given([2, -3, 1])),
    "masked_writes": Case(masked_writes, floats(N, 3), bools(N)),
    "lookups": Case(lookups, floats(N, 4), ints(2, 3, low=0, high=4)),
    "scatters": Case(scatters, floats(N, 4), ints(3, 3, low=0, high=4), floats(4, 4)),
}

test_values = compare(CASES)
