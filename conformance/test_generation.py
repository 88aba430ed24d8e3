"""Pretrained language models generate eager's greedy tokens."""

import pytest
import torch
import transformers

from tests.generation import check_generation

PROMPTS = [
    "The capital of France is",
    "A compiler is a program that reads source code and",
    "Once upon a time, in a small village by the sea, there lived",
]


@pytest.mark.parametrize(
    ("name", "freeze"),
    [("openai-community/gpt2", True), ("HuggingFaceTB/SmolLM2-135M-Instruct", False)],
)
def test_greedy_tokens(name, freeze):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompts = [tokenizer(each, return_tensors="pt") for each in PROMPTS]
    activity = check_generation(model, prompts, 20, freeze=freeze)
    # Two programs for the first length, and two for all others.
    assert len(activity.compiled) <= 4
