"""Hugging Face's `generate()` on tiny models with random weights."""

import shutil
import subprocess
from pathlib import Path
from unittest import mock

import pytest
import torch
import transformers

from taper import _compiler, dynamo
from tests.generation import check_generation

TOOL = shutil.which("taper-opt", path=Path(__file__).parents[2] / "build" / "bin") or "taper-opt"
SHARED = {"vocab_size": 64, "initializer_range": 0.5, "bos_token_id": 1, "eos_token_id": 2}
CONFIGS = {
    "gpt2": transformers.GPT2Config(n_embd=16, n_layer=2, n_head=2, n_positions=32, **SHARED),
    "llama": transformers.LlamaConfig(
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        **SHARED,
    ),
}


def make_prompt(length):
    """The second row is padded."""
    mask = torch.ones(2, length, dtype=torch.long)
    mask[1, :2] = 0
    return {"input_ids": torch.randint(3, 64, mask.shape) * mask, "attention_mask": mask}


@pytest.mark.parametrize(("name", "freeze"), [("gpt2", False), ("llama", True)])
def test_greedy_tokens(name, freeze):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(CONFIGS[name]).eval()
    with mock.patch.object(dynamo, "_runner", wraps=dynamo._runner) as runner:
        activity = check_generation(model, [make_prompt(5), make_prompt(5)], 8, freeze=freeze)
    assert len(activity.compiled) == 2

    # The only kernels that write something of the cache's size are the scatters into it.
    text = runner.call_args.args[0].module.lower(_compiler.Stage.core, []).text(True, False)
    command = [TOOL, "--print-schedule", "-o", "/dev/null"]
    schedule = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    writes = [line for line in schedule.stdout.splitlines() if "x12x8xf32>" in line]
    assert [line.split()[1] for line in writes] == ["scatter"] * 2 * model.config.num_hidden_layers
