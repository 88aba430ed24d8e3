"""Compares the decoding of one token after another with the machine's memory bandwidth."""

from __future__ import annotations

import argparse
import statistics

import torch
import transformers
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

import taper
from benchmarks import models
from benchmarks.machine import Machine
from benchmarks.tables import print_rows
from benchmarks.turns import median_ratio, take_turns, timed

_MODELS = {"gpt2": "openai-community/gpt2", "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct"}
_CACHE_LENGTH, _CHECKED_TOKENS = 128, 8


def load(name: str) -> torch.nn.Module:
    """It takes a token and its position, keeps its own cache, and gives the logits."""
    model = transformers.AutoModelForCausalLM.from_pretrained(_MODELS[name], dtype=torch.float32)
    model.generation_config.update(use_cache=True, cache_implementation="static")
    return TorchExportableModuleWithStaticCache(model.eval(), 1, _CACHE_LENGTH)


def _count_bytes(step: torch.nn.Module) -> int:
    """The matrices and the cache. Of a table that is only looked up, a token reads one row."""
    tensors = {id(x): x for x in [*step.parameters(), *step.buffers()] if x.is_floating_point()}
    tables = [x.weight for x in step.modules() if isinstance(x, torch.nn.Embedding)]
    tensors |= {id(x): x[0] for x in tables}
    tensors |= {id(x.weight): x.weight for x in step.modules() if isinstance(x, torch.nn.Linear)}
    return sum(each.nbytes for each in tensors.values())


@torch.no_grad()
def measure(name: str, machine: Machine, threads: int, rounds: int) -> list[str]:
    step = load(name)
    inputs = {"input_ids": torch.tensor([[464]]), "cache_position": torch.tensor([0])}
    program = taper.compile(torch.export.export(step, (), inputs, strict=True), threads=threads)
    for position in range(_CHECKED_TOKENS):
        inputs["cache_position"] = torch.tensor([position])
        logits = step(**inputs)
        models.check_error(name, program(**inputs), logits)
        inputs["input_ids"] = logits.argmax(-1)

    size = _count_bytes(step)
    turns = {
        "eager": timed(lambda: step(**inputs)),
        "taper": timed(lambda: program(**inputs)),
        "memory": lambda: size / machine.measure_bandwidth(),
    }
    times = take_turns(turns, rounds)
    return [
        f"{size / 1e6:.0f}",
        *(f"{statistics.median(each) * 1e3:.1f}" for each in times.values()),
        f"{median_ratio(times['memory'], times['taper']):.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=_MODELS, default=list(_MODELS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    machine = Machine(options.threads)
    rows = [[x, *measure(x, machine, options.threads, options.rounds)] for x in options.models]
    header = ["model", "MB read", "eager", "taper", "reading alone", "share of bandwidth"]
    print_rows("Milliseconds a token", header, rows)


if __name__ == "__main__":
    main()
