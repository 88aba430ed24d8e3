"""Semantic search with a pretrained MiniLM, compiled once for any batch and length."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import torch
import transformers

import taper

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
QUESTION = "How can I make my neural network answer sooner?"
PASSAGES = [
    "Knead the dough for ten minutes, then leave it to rise somewhere warm.",
    "Compiling a deep learning model fuses its operators and cuts inference latency.",
    "The night train to Vienna leaves from platform four.",
    "Neurons in the brain pass signals to each other across synapses.",
]

Encoder = Callable[..., Any]


def embed(encoder: Encoder, batch: Mapping[str, torch.Tensor]) -> torch.Tensor:
    """The mean of each text's token vectors, at unit length."""
    tokens = encoder(**batch).last_hidden_state * batch["attention_mask"].unsqueeze(-1)
    return torch.nn.functional.normalize(tokens.sum(dim=1))


def time_in_turns(encoders: list[Encoder], batch: Mapping[str, torch.Tensor]) -> list[float]:
    """The median milliseconds of each encoder."""
    times: list[list[float]] = [[] for _ in encoders]
    for _ in range(30):
        for encoder, samples in zip(encoders, times, strict=True):
            start = time.perf_counter()
            encoder(**batch)
            samples.append((time.perf_counter() - start) * 1e3)
    return [statistics.median(samples) for samples in times]


@torch.no_grad()
def main() -> None:
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModel.from_pretrained(MODEL).eval()
    passages = dict(tokenizer(PASSAGES, padding=True, return_tensors="pt"))
    question = dict(tokenizer([QUESTION], return_tensors="pt"))

    axes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=512)}
    start = time.perf_counter()
    program = taper.compile(model, kwargs=passages, dynamic_shapes=dict.fromkeys(passages, axes))
    print(f"Compiled {MODEL} in {time.perf_counter() - start:.1f} s.\n")

    vectors = embed(program, passages)
    scores = vectors @ embed(program, question)[0]
    print(QUESTION)
    for score, passage in sorted(zip(scores.tolist(), PASSAGES, strict=True), reverse=True):
        print(f"  {score:5.2f}  {passage}")

    difference = (vectors - embed(model, passages)).abs().max()
    compiled, eager = time_in_turns([program, model], passages)
    print(f"\nTaper {compiled:.1f} ms, eager PyTorch {eager:.1f} ms: {eager / compiled:.2f}x.")
    print(f"The embeddings differ by at most {difference:.0e}.")


if __name__ == "__main__":
    main()
