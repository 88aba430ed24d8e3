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

#: ONNX Runtime's names for the families whose attention it fuses.
_FAMILIES = {"bert": "bert", "gpt2": "gpt2", "vit": "vit", "whisper": "bart"}


def _tune(case: models.Case, folder: Path) -> None:
    """Runs ONNX Runtime's optimiser for transformers, and then all that it would do at load."""
    import onnxruntime
    from onnxruntime.transformers.optimizer import optimize_model

    source, config = str(folder / "model.onnx"), getattr(case.model, "config", None)
    if family := _FAMILIES.get(getattr(config, "model_type", "")):
        fused = optimize_model(source, family, opt_level=0)
        fused.save_model_to_file(source := str(folder / "fused.onnx"))
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "tuned.onnx")
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "tuned.data"
    )
    onnxruntime.InferenceSession(source, options)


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
        _tune(case, options.folder)
    if options.program:
        taper.compile(flat, flat.inputs).save(options.folder / "model.taper")
    print(counter.get_total_flops())


if __name__ == "__main__":
    main()
