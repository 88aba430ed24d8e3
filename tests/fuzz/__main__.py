"""Runs the fuzzers. Their corpora grow under .cache/fuzz, where an input that crashes lands too."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import torch

import taper
from conformance.random_programs import checks
from conformance.random_programs.steps import generate

ROOT = Path(__file__).parents[2]
# MLIR itself is not instrumented, so its allocators would not unpoison what ours have poisoned.
ASAN = "allow_user_poisoning=0:allocator_may_return_null=1:detect_leaks=1"
# Whether a driver takes a file's kernels is for the driver's own tests.
NO_GPU = {"OCL_ICD_VENDORS": os.devnull, "TAPER_CUDA_LIBRARY": os.devnull}


def seed_programs(folder):
    x = torch.ones(3, 4)
    sources = [torch.nn.Linear(4, 2), lambda x: x.add_(torch.rand_like(x)).sin(), torch.nonzero]
    for number, source in enumerate(sources):
        taper.compile(source, (x.clone(),)).save(folder / f"seed{number}")
    return []


def seed_texts(folder):
    files = [path.read_text(errors="replace") for path in sorted(ROOT.glob("tests/**/*.mlir"))]
    texts = [part for text in files for part in re.split(r"// -----|\n(?=func\.func)", text)]
    texts += [
        taper.lower(checks.export(generate(seed)), to="torch").text(weights=False)
        for seed in range(30)
    ]
    words = set()
    for number, part in enumerate(texts):
        if "torch" in (text := re.sub(r"(?m)^\s*//.*\n", "", part)):
            (folder / f"seed{number}").write_text(text)
            words.update(re.findall(r"!?torch[\w.]+|\b[a-z][a-z_]{2,}\d*\b", text))
    dictionary = folder.with_suffix(".dict")
    dictionary.write_text("".join(f'"{word}"\n' for word in sorted(words) if len(word) < 60))
    return [f"-dict={dictionary}", "-max_len=2048"]


FUZZERS = {"program-file": seed_programs, "torch-text": seed_texts}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seconds", type=int, default=300, help="for each")
parser.add_argument("--only", choices=FUZZERS)
options = parser.parse_args()
for name in [options.only] if options.only else FUZZERS:
    corpus = ROOT / ".cache/fuzz" / name
    corpus.mkdir(parents=True, exist_ok=True)
    command = [ROOT / f"build/tests/fuzz/fuzz-{name}", corpus, *FUZZERS[name](corpus)]
    command += [f"-max_total_time={options.seconds}", f"-artifact_prefix={corpus}-"]
    command += ["-timeout=20", "-print_final_stats=1", "-verbosity=0", "-print_funcs=0"]
    if subprocess.call(command, env=os.environ | NO_GPU | {"ASAN_OPTIONS": ASAN}):
        sys.exit(f"fuzz-{name} found a fault")
