"""Trains a small model with Taper, beside a copy that eager PyTorch trains.

    python examples/train.py resnet --optimizer sgd
    torchrun --nproc-per-node 2 examples/train.py transformer

The forward pass, the backward pass and the optimizer's step are all compiled.
"""

from __future__ import annotations

import argparse
import copy
import os
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

CLASSES, BATCH, LENGTH, WIDTH = 10, 16, 12, 32
Batch = tuple[Tensor, Tensor]

compile_with_taper = partial(torch.compile, backend="taper", options={"fallback": False})


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *convolve(inputs, outputs, 3, stride), nn.ReLU(True), *convolve(outputs, outputs, 3, 1)
        )
        self.shortcut = nn.Sequential(*convolve(inputs, outputs, 1, stride) if stride > 1 else ())

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.body(x) + self.shortcut(x))


def convolve(inputs: int, outputs: int, size: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


def make_resnet(depth: int) -> nn.Module:
    return nn.Sequential(
        *convolve(3, 8, 3, 1),
        nn.ReLU(True),
        nn.MaxPool2d(3, 2, 1),
        Residual(8, 16, 2),
        *(Residual(16, 16, 1) for _ in range(depth - 1)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(16, CLASSES),
    )


def draw_images(generator: torch.Generator) -> Batch:
    """Noisy copies of one pattern for each class."""
    patterns = torch.randn(CLASSES, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    labels = torch.randint(CLASSES, (BATCH,), generator=generator)
    return patterns[labels] + 0.5 * torch.randn(BATCH, 3, 16, 16, generator=generator), labels


class Transformer(nn.Module):
    def __init__(self, depth: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(CLASSES, WIDTH)
        self.positions = nn.Parameter(torch.randn(LENGTH, WIDTH))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, 0.0, "gelu", batch_first=True)
            for _ in range(depth)
        )
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.tokens(ids) + self.positions
        mask = torch.ones(LENGTH, LENGTH, dtype=torch.bool).triu(1)
        for layer in self.layers:
            x = layer(x, mask, is_causal=True)
        logits: Tensor = self.head(x)
        return logits.flatten(0, 1)


def draw_sequences(generator: torch.Generator) -> Batch:
    """Arithmetic progressions, and the next term at each position."""
    start, step = torch.randint(CLASSES, (2, BATCH, 1), generator=generator)
    terms = (start + step % 3 * torch.arange(LENGTH + 1)) % CLASSES
    return terms[:, :-1], terms[:, 1:].flatten()


class WithLoss(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.model(inputs), labels)


MODELS: dict[str, tuple[Callable[[int], nn.Module], Callable[[torch.Generator], Batch]]] = {
    "resnet": (make_resnet, draw_images),
    "transformer": (Transformer, draw_sequences),
}
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": partial(torch.optim.AdamW, lr=3e-3, foreach=True),
    "sgd": partial(torch.optim.SGD, lr=0.02, momentum=0.9, weight_decay=1e-4, foreach=True),
}


def make_trainer(model: nn.Module, optimizer_name: str, compiled: bool) -> Callable[[Batch], float]:
    """Returns a function that takes one step, and gives the loss over all processes."""
    optimizer = OPTIMIZERS[optimizer_name](model.parameters())
    update: Callable[[], object] = optimizer.step
    if compiled:
        model.compile(backend="taper", fullgraph=True, options={"fallback": False})
        update = compile_with_taper(update)
    if distributed.is_initialized():
        model = nn.parallel.DistributedDataParallel(model)

    def step(batch: Batch) -> float:
        optimizer.zero_grad()
        loss = model(*batch)
        loss.backward()
        update()
        mean = loss.detach().clone()
        if distributed.is_initialized():
            distributed.all_reduce(mean)
            mean /= distributed.get_world_size()
        return float(mean)

    return step


def train(name: str, optimizer: str, steps: int, depth: int) -> Iterator[tuple[float, float]]:
    """Yields Taper's loss and eager's at each step."""
    make_model, draw = MODELS[name]
    torch.manual_seed(0)
    model = WithLoss(make_model(depth))
    eager = make_trainer(copy.deepcopy(model), optimizer, compiled=False)
    compiled = make_trainer(model, optimizer, compiled=True)
    # Each process has its own data.
    generator = torch.Generator().manual_seed(1 + int(os.environ.get("RANK", 0)))
    for _ in range(steps):
        batch = draw(generator)
        yield compiled(batch), eager(batch)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--optimizer", choices=OPTIMIZERS, default="adamw")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--depth", type=int, default=2, help="the number of blocks")
    options = parser.parse_args()

    if "RANK" in os.environ:
        distributed.init_process_group("gloo")
    losses = train(options.model, options.optimizer, options.steps, options.depth)
    for step, (compiled, eager) in enumerate(losses, 1):
        if os.environ.get("RANK", "0") == "0":
            print(f"step {step:3}  Taper {compiled:.6f}  eager {eager:.6f}")
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
