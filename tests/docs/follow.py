"""Follows one page in the current folder: `python -m tests.docs.follow docs/python.md`.

Its Python blocks share one namespace, and its commands run in a shell. The things that the text
takes as given, such as `model`, come from here.
"""

import os
import re
import shlex
import subprocess
import sys

import numpy as np
import torch

import taper
from tests.docs.blocks import ROOT, read_blocks

nn = torch.nn
#: These would build, install or test the project, which other tests and targets do.
NOT_RUN = ("make", "ninja", "pytest", "pip", "sudo", "tar")


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 3)

    def forward(self, x, mask=None):
        return self.linear(x if mask is None else x * mask)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("position", torch.tensor(0))

    def forward(self, token):
        return token + self.position.add_(1)


def give_language_model():
    import transformers

    sizes = {"n_layer": 1, "n_embd": 16, "n_head": 2, "vocab_size": 50}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, use_cache=False)
    ids = torch.arange(10).reshape(2, 5)
    model, mask = transformers.GPT2LMHeadModel(config).eval(), torch.ones_like(ids)
    return {"model": model, "ids": ids, "mask": mask}


def give_generator():
    given = give_language_model()
    given["model"].generation_config.use_cache = True
    return given | {"prompt": {"input_ids": given["ids"], "attention_mask": given["mask"]}}


def give_minilm():
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    os.symlink(path, "minilm.onnx")
    return {}


def give_onnx_model():
    import onnx

    text = '<ir_version: 10, opset_import: ["" : 20]> g (float[2] x) => (float[2] y) { y = Neg(x) }'
    return {"model": onnx.parser.parse_model(text), "x": np.ones(2, "float32")}


def give_on_device():
    return {"x": torch.eye(3, device="taper")}


#: What a block needs beyond the usual, by something that it says.
GIVEN = {
    "decoder": lambda: {"decoder": Decoder(), "token": torch.tensor([3])},
    '"input_ids": ids': give_language_model,
    "model.generate": give_generator,
    "in batches": lambda: {
        "batches": [(torch.randn(2, 4), torch.tensor([0, 2]))] * 2,
        "loss_function": nn.CrossEntropyLoss(),
    },
    "minilm.onnx": give_minilm,
    "onnx_backend": give_onnx_model,
    "linalg.eig": give_on_device,
    "with dropout": lambda: {"model": nn.Dropout(), "x": torch.ones(100)},
}


def write_files():
    x, mask = torch.randn(1, 4), torch.ones(1, 4, dtype=torch.bool)
    exported = torch.export.export(Scorer(), (x, mask))
    torch.export.save(exported, "model.pt2")
    np.save("x.npy", x.numpy())
    np.save("mask.npy", mask.numpy())
    taper.lower(exported, to="core").save("core.mlir")
    for folder in ("build", "compiler", "examples", "runtime", "tests"):
        os.symlink(ROOT / folder, folder)
    os.makedirs(".local/bin")


def run_commands(text):
    for command in filter(None, text.replace("\\\n", " ").splitlines()):
        words = shlex.split(command, comments=True)
        if not words:
            continue
        if words[0] == "make":
            assert re.search(rf"(?m)^{words[1]}:", (ROOT / "Makefile").read_text()), command
        for word in words[1:] if words[0] == "pytest" else ():
            assert not word.startswith("tests/") or (ROOT / word).exists(), command
        if words[0] not in NOT_RUN:
            # Only a link may go to the home folder; downloads keep their cache.
            home = {"HOME": os.getcwd()} if words[0] == "ln" else {}
            subprocess.run(command, shell=True, check=True, env=os.environ | home)


def follow(page):
    blocks, scope = read_blocks(page), {"taper": taper, "torch": torch}
    write_files()
    for language, text, line in blocks:
        # The guide to operators shows an entry of a table, which is no statement.
        if language == "python" and not text.startswith('"'):
            scope |= {"model": Scorer(), "x": torch.randn(1, 4), "image": torch.randn(1, 4)}
            for give in (give for words, give in GIVEN.items() if words in text):
                scope |= give()
            exec(compile("\n" * line + text, page, "exec"), scope)
        elif language == "c":
            with open("main.c", "w") as file:
                file.write(text)
        elif language == "mlir" and text.startswith("func.func") and "return" in text:
            subprocess.run(["taper-opt"], input=text, text=True, check=True)
        elif language == "sh":
            run_commands(text)


if __name__ == "__main__":
    follow(sys.argv[1])
