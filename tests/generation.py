"""Hugging Face's `generate()` with a compiled `forward`, checked against eager."""

from unittest import mock

import torch

from taper import dynamo
from tests.activity import watch_programs


def check_generation(model, prompts, count, **options):
    """Generates `count` greedy tokens from each prompt, a dictionary of ids and mask."""

    def generate(prompt):
        return model.generate(
            **prompt,
            do_sample=False,
            min_new_tokens=count,
            max_new_tokens=count,
            cache_implementation="static",
            output_logits=True,
            return_dict_in_generate=True,
            pad_token_id=0,
        )

    expected = list(map(generate, prompts))
    forward = torch.compile(
        model.forward,
        backend=dynamo.backend,
        fullgraph=True,
        options={"fallback": False, **options},
    )
    with watch_programs() as activity, mock.patch.object(model, "forward", forward):
        for prompt, wanted in zip(prompts, expected, strict=True):
            activity.calls.clear()
            actual = generate(prompt)
            assert actual.sequences.tolist() == wanted.sequences.tolist()
            logits = torch.stack(wanted.logits)
            assert (torch.stack(actual.logits) - logits).abs().max() <= 1e-4 * logits.abs().max()

            # One program reads the prompt, and one other makes every later token.
            _, *steps = activity.calls
            assert len(steps) == count - 1 and len(set(steps)) == 1
            # It updates each layer's keys and values, and returns only the logits.
            caches = [each for each in steps[0].inputs if each.is_mutated and len(each.shape) == 4]
            assert len(caches) == 2 * model.config.num_hidden_layers
            assert len([each for each in steps[0].outputs if not each.is_scalar]) == 1
    return activity
