"""Compares a training step under `torch.compile` with eager's."""

from __future__ import annotations

import argparse
import copy
import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch.utils import _pytree as pytree

from benchmarks import models
from benchmarks.tables import print_rows
from benchmarks.turns import median_ratio, take_turns, timed

#: With their batches.
_MODELS = {"resnet18": 8, "resnet50": 4, "mobilenet_v2": 8, "minilm": 8, "gpt2": 2}


def make_step(case: models.Case, compiles: bool) -> Callable[[], list[torch.Tensor]]:
    """Forward, backward and PyTorch's fused AdamW. The step gives its loss and the gradients."""
    model = case.model
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def compute_loss(*args: Any, **kwargs: Any) -> torch.Tensor:
        scores = pytree.tree_leaves(model(*args, **kwargs))[0].flatten(0, -2)
        return torch.nn.functional.cross_entropy(scores, torch.arange(len(scores)) % 100)

    forward: Callable[..., torch.Tensor] = compute_loss
    if compiles:
        forward = torch.compile(forward, backend="taper", options={"fallback": False})

    def step() -> list[torch.Tensor]:
        optimizer.zero_grad()
        loss = forward(*case.args, **case.kwargs)
        loss.backward()
        optimizer.step()
        return [loss.detach(), *(x.grad for x in model.parameters() if x.grad is not None)]

    return step


def load(name: str) -> models.Case:
    """Without dropout, so that both contenders compute the same loss."""
    case = models.in_batches(models.load(name), _MODELS[name])
    for module in case.model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    return replace(case, model=case.model.train())


def check(actual: list[torch.Tensor], expected: list[torch.Tensor]) -> None:
    """Rounding tips some ReLUs, so single gradients of a deep network differ, but few."""
    torch.testing.assert_close(actual[0], expected[0], rtol=models.TOLERANCE, atol=0)
    got, wanted = (torch.cat([x.flatten() for x in each[1:]]) for each in (actual, expected))
    if not (error := (got - wanted).norm() / wanted.norm()) <= 0.05:
        raise SystemExit(f"the gradients differ from eager's by {error:.1e} of their norm")


def measure(name: str, rounds: int) -> list[str]:
    torch.compiler.reset()
    case = load(name)
    steps = {
        "eager": make_step(copy.deepcopy(case), compiles=False),
        "eager+": make_step(models.to_channels_last(copy.deepcopy(case)), compiles=False),
        "taper": make_step(case, compiles=True),
    }
    check(steps["taper"](), steps["eager"]())
    times = take_turns({name: timed(step) for name, step in steps.items()}, rounds)
    return [
        str(_MODELS[name]),
        *(f"{statistics.median(each) * 1e3:.0f}" for each in times.values()),
        f"{min(median_ratio(times[each], times['taper']) for each in ('eager', 'eager+')):.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=_MODELS, default=list(_MODELS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    rows = [[name, *measure(name, options.rounds)] for name in options.models]
    header = ["model", "batch", "eager", "channels-last", "taper", "against the faster"]
    print_rows("Milliseconds a step", header, rows)


if __name__ == "__main__":
    main()
