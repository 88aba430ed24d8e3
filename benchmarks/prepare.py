"""Writes what a model's contenders read, and prints the arithmetic operations of a call."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import taper
from benchmarks import models, onnx_export


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=models.BENCHMARKS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--onnx", action="store_true")
    parser.add_argument("--program", action="store_true")
    options = parser.parse_args()

    case = models.load(options.model)
    flat = onnx_export.Flat(case)
    np.savez(options.folder / "inputs.npz", *(x.numpy() for x in flat.inputs))
    with torch.no_grad():
        np.savez(options.folder / "expected.npz", *(x.numpy() for x in flat(*flat.inputs)))
        # The counter does not know the fused kernel for attention on the CPU.
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            flat(*flat.inputs)
    if options.onnx:
        onnx_export.export(case, options.folder / "model.onnx")
    if options.program:
        taper.compile(flat, flat.inputs).save(options.folder / "model.taper")
    print(counter.get_total_flops())


if __name__ == "__main__":
    main()
