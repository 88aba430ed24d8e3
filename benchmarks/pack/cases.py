"""What the pack runs. It needs nothing but PyTorch, so it spells its models out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass(frozen=True)
class Case:
    model: nn.Module
    inputs: tuple[Tensor, ...]
    #: The program is compiled for any size of each input's first axis.
    is_dynamic: bool = False
    #: Inputs that the program must refuse with a message that has this text.
    refused: tuple[tuple[Tensor, ...], str] | None = None


def _convolve(inputs: int, outputs: int, side: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = _convolve(inputs, outputs, 3, stride)
        self.second = _convolve(outputs, outputs, 3, 1)
        self.shortcut = _convolve(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.second(F.relu(self.first(x))) + self.shortcut(x))


def _resnet18(dtype: torch.dtype) -> Case:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    model = nn.Sequential(
        *(_convolve(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
        *map(_Residual, widths, widths[1:]),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)),
    )
    return Case(model.to(dtype), (torch.randn(1, 3, 224, 224).to(dtype),))


class _Layer(nn.Module):
    """GPT-2's if it is causal, and otherwise BERT's."""

    def __init__(self, width: int, is_causal: bool) -> None:
        super().__init__()
        self.is_causal = is_causal
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        activation = nn.GELU("tanh" if is_causal else "none")
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), activation, nn.Linear(4 * width, width)
        )

    def attend(self, x: Tensor) -> Any:
        query, key, value = self.project(x).unflatten(-1, (3, 12, -1)).permute(2, 0, 3, 1, 4)
        heads = F.scaled_dot_product_attention(query, key, value, is_causal=self.is_causal)
        return self.merge(heads.transpose(1, 2).flatten(2))

    def forward(self, x: Tensor) -> Tensor:
        parts: tuple[Callable[[Tensor], Tensor], ...] = self.attend, self.mlp
        for norm, part in zip(self.norms, parts, strict=True):
            x = x + part(norm(x)) if self.is_causal else norm(x + part(x))
        return x


class _Transformer(nn.Module):
    def __init__(self, words: int, width: int, depth: int, is_causal: bool) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(words, width), nn.Embedding(512, width)
        self.layers = nn.Sequential(*(_Layer(width, is_causal) for _ in range(depth)))
        self.norm, self.is_causal = nn.LayerNorm(width), is_causal

    def forward(self, ids: Tensor) -> Any:
        x = self.words(ids) + self.positions.weight[: ids.shape[1]]
        if self.is_causal:
            return F.linear(self.norm(self.layers(x)), self.words.weight)
        return self.layers(self.norm(x))


def _transformer(words: int, width: int, depth: int, is_causal: bool, dtype: torch.dtype) -> Case:
    model = _Transformer(words, width, depth, is_causal).to(dtype)
    return Case(model, (torch.randint(words, (1, 128)),))


class _Function(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


def _product(rows: int, depth: int, columns: int, dtype: torch.dtype) -> Case:
    inputs = torch.randn(rows, depth).to(dtype), torch.randn(depth, columns).to(dtype)
    return Case(_Function(torch.mm), inputs)


def _of(function: Callable[..., Any], *shapes: tuple[int, ...], is_dynamic: bool = False) -> Case:
    return Case(_Function(function), tuple(map(torch.randn, shapes)), is_dynamic)


def _lookups() -> Case:
    def look_up(table: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        return table[rows], table.index_add(0, rows, table[rows].sin())

    table, rows = torch.randn(100, 33), torch.randint(100, (700,))
    return Case(_Function(look_up), (table, rows), refused=((table, rows * 0 + 123), "123"))


_DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
_attend = partial(F.scaled_dot_product_attention, is_causal=True)

#: Those that start with "op-" are small.
_CASES: dict[str, Callable[[], Case]] = {
    "op-functions": partial(_of, lambda x: (x.cos(), x.erf(), x.abs().pow(x).mT + 1), (70, 300)),
    "op-reductions": partial(_of, lambda x: (x.sum(), x.amax(0), x.softmax(1)), (300, 1000)),
    "op-scans": partial(_of, lambda x: (x.cumsum(0), x.cumsum(1)), (3, 9000)),
    "op-sort": partial(_of, lambda x: tuple(x.sort(stable=True)), (3, 1500)),
    "op-lookups": _lookups,
    "op-selection": partial(_of, lambda x: x[x > 0], (5000,)),
    "op-attention": partial(_of, _attend, *[(1, 2, 100, 40)] * 3),
    "op-dynamic": partial(_of, lambda x: (x.mT @ x).log_softmax(1), (300, 50), is_dynamic=True),
    **{f"op-product-{k}": partial(_product, 130, 75, 67, v) for k, v in _DTYPES.items()},
    **{f"product-2048-{k}": partial(_product, 2048, 2048, 2048, v) for k, v in _DTYPES.items()},
    **{
        f"{name}-{key}": partial(make, _DTYPES[key])
        for name, make in (
            ("resnet18", _resnet18),
            ("minilm", partial(_transformer, 30522, 384, 6, False)),
            ("gpt2", partial(_transformer, 50257, 768, 12, True)),
        )
        for key in ("f32", "f16")
    },
}
NAMES = list(_CASES)


def make(name: str, seed: int) -> Case:
    torch.manual_seed(seed)
    case = _CASES[name]()
    # No weight may be like another, or leave its input as it is.
    for weight in case.model.eval().state_dict().values():
        if weight.is_floating_point() and weight.dim() == 1:
            weight += torch.rand_like(weight) / 4
    return case
