"""The models that are measured and tested."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch.utils import _pytree as pytree

IMAGE = (1, 3, 224, 224)
TOKENS = 128
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Case:
    """An unmodified model and one call of it."""

    model: torch.nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def call(self, function: Callable[..., Any]) -> Any:
        with torch.no_grad():
            return function(*self.args, **self.kwargs)


def _timm(name: str) -> Case:
    import timm

    return Case(timm.create_model(f"hf-hub:{name}", pretrained=True), (torch.randn(IMAGE),), {})


def _classifier(name: str) -> Case:
    from transformers import AutoModelForImageClassification

    return Case(AutoModelForImageClassification.from_pretrained(name), (torch.randn(IMAGE),), {})


def _text(model: Any, **options: Any) -> Case:
    ids = torch.randint(1000, model.config.vocab_size, (1, TOKENS))
    return Case(model, (), {"input_ids": ids, "attention_mask": torch.ones_like(ids), **options})


def _encoder(name: str) -> Case:
    from transformers import AutoModel

    return _text(AutoModel.from_pretrained(name))


def _language_model(name: str) -> Case:
    from transformers import AutoModelForCausalLM

    return _text(AutoModelForCausalLM.from_pretrained(name), use_cache=False)


def calibrate(model: torch.nn.Module, images: torch.Tensor) -> None:
    """Fits the batch norms' statistics. Without them, random weights' output fades to nothing."""
    model.eval()
    momenta = {x: x.momentum for x in model.modules() if isinstance(x, torch.nn.BatchNorm2d)}
    for norm in momenta:
        norm.train().momentum = None
    with torch.no_grad():
        model(images)
    for norm, momentum in momenta.items():
        norm.momentum = momentum
    model.eval()


def _torchvision(name: str) -> Case:
    import torchvision

    model = torchvision.models.get_model(name)
    calibrate(model, torch.randn(8, *IMAGE[1:]))
    return Case(model, (torch.randn(IMAGE),), {})


MODELS: dict[str, Callable[[], Case]] = {
    "resnet18": partial(_timm, "timm/resnet18.a1_in1k"),
    "resnet50": partial(_classifier, "microsoft/resnet-50"),
    "mobilenet_v2": partial(_torchvision, "mobilenet_v2"),
    "vit": partial(_classifier, "google/vit-base-patch16-224"),
    "minilm": partial(_encoder, "sentence-transformers/all-MiniLM-L6-v2"),
    "bert": partial(_encoder, "google-bert/bert-base-uncased"),
    "gpt2": partial(_language_model, "openai-community/gpt2"),
}


def _whisper_encoder(name: str) -> Case:
    from transformers import WhisperModel

    return Case(WhisperModel.from_pretrained(name).encoder, (torch.randn(1, 80, 3000),), {})


def in_batches(case: Case, batch: int) -> Case:
    def repeat(x: torch.Tensor) -> torch.Tensor:
        return torch.cat([x.roll(shift, -1) for shift in range(batch)])

    args, kwargs = pytree.tree_map_only(torch.Tensor, repeat, (case.args, case.kwargs))
    return replace(case, args=args, kwargs=kwargs)


def to_channels_last(case: Case) -> Case:
    """Converts the model in place."""

    def convert(x: torch.Tensor) -> torch.Tensor:
        return x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x

    for weight in case.model.parameters():
        weight.data = convert(weight.data)
    return replace(case, args=pytree.tree_map_only(torch.Tensor, convert, case.args))


#: Those of `make bench`. All but the last two have batch 1.
BENCHMARKS: dict[str, Callable[[], Case]] = MODELS | {
    "efficientnet_b0": partial(_torchvision, "efficientnet_b0"),
    "convnext_tiny": partial(_torchvision, "convnext_tiny"),
    "whisper_encoder": partial(_whisper_encoder, "openai/whisper-tiny"),
    "resnet50_x8": lambda: in_batches(MODELS["resnet50"](), 8),
    "minilm_x8": lambda: in_batches(MODELS["minilm"](), 8),
}


def load(name: str) -> Case:
    torch.manual_seed(0)
    case = BENCHMARKS[name]()
    case.model.eval()
    return case


def export(case: Case) -> torch.export.ExportedProgram:
    """torch-mlir finds only persistent buffers, so all are marked as such."""
    for module in case.model.modules():
        module._non_persistent_buffers_set.clear()
    return torch.export.export(case.model, case.args, case.kwargs)


def relative_error(actual: Any, expected: Any) -> float:
    """The worst difference in any output, over that output's largest magnitude."""
    actual_leaves, actual_structure = pytree.tree_flatten(actual)
    expected_leaves, expected_structure = pytree.tree_flatten(expected)
    if actual_structure != expected_structure:
        raise ValueError(f"got {actual_structure}, expected {expected_structure}")
    errors = []
    for got, wanted in zip(actual_leaves, expected_leaves, strict=True):
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            raise ValueError(f"got {got.dtype} {got.shape}, expected {wanted.dtype} {wanted.shape}")
        errors.append((got - wanted).abs().max() / wanted.abs().max())
    # Unlike Python's max, this keeps a NaN.
    return float(torch.stack(errors).max())


def check_error(contender: str, actual: Any, expected: Any) -> None:
    if not (error := relative_error(actual, expected)) <= TOLERANCE:
        raise SystemExit(f"{contender} differs from eager by {error:.1e} of the largest output")
