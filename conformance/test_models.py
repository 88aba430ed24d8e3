"""Models of many kinds, unmodified, through `taper.compile` against eager PyTorch."""

import inspect

import pytest
import torch
import torchvision
import transformers
from torch import nn

import taper
from benchmarks import models


def draw_text():
    mask = torch.tensor([[1] * 12, [1] * 7 + [0] * 5])
    return {
        "input_ids": torch.randint(3, 30000, mask.shape) * mask,
        "attention_mask": mask,
        **draw_decoder_input(2),
    }


def draw_decoder_input(rows):
    return {"decoder_input_ids": torch.randint(3, 30000, (rows, 6)), "use_cache": False}


#: Each model's class, and what draws its arguments.
PRETRAINED = {
    "google-t5/t5-small": ("AutoModelForSeq2SeqLM", draw_text),
    "openai/whisper-tiny": (
        "AutoModelForSpeechSeq2Seq",
        lambda: {"input_features": torch.randn(1, 80, 3000) / 2, **draw_decoder_input(1)},
    ),
    "facebook/wav2vec2-base-960h": (
        "AutoModelForCTC",
        lambda: {"input_values": torch.randn(1, 16000)},
    ),
    "facebook/dinov2-small": ("AutoModel", lambda: {"pixel_values": torch.randn(models.IMAGE)}),
    "facebook/detr-resnet-50": (
        "AutoModelForObjectDetection",
        lambda: {"pixel_values": torch.randn(1, 3, 160, 224)},
    ),
}

NO_AUXILIARY = {"aux_logits": False, "init_weights": True}
#: The smallest of each family, with the side of its image and its options.
TORCHVISION = {
    "alexnet": (96, {}),
    "convnext_tiny": (64, {}),
    "densenet121": (64, {}),
    "efficientnet_b0": (96, {}),
    "efficientnet_v2_s": (96, {}),
    "googlenet": (96, NO_AUXILIARY),
    "inception_v3": (139, NO_AUXILIARY),
    "maxvit_t": (224, {}),
    "mnasnet0_5": (96, {}),
    "mobilenet_v2": (96, {}),
    "mobilenet_v3_small": (96, {}),
    "regnet_y_400mf": (96, {}),
    "resnet18": (64, {}),
    "resnext50_32x4d": (96, {}),
    "shufflenet_v2_x0_5": (96, {}),
    "squeezenet1_1": (96, {}),
    "swin_t": (96, {}),
    "swin_v2_t": (96, {}),
    "vgg11": (64, {}),
    "vit_b_32": (96, {"image_size": 96}),
    "wide_resnet50_2": (96, {}),
    "deeplabv3_mobilenet_v3_large": (96, {"weights_backbone": None}),
    "fcn_resnet50": (64, {"weights_backbone": None}),
    "lraspp_mobilenet_v3_large": (96, {"weights_backbone": None}),
}


@pytest.fixture(autouse=True)
def inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def check(model, draw):
    """The program runs on other arguments than it was compiled for."""
    examples, arguments = draw(), draw()
    expected = model(**arguments)
    # A result that hardly depends on the input would hide most faults.
    assert models.relative_error(model(**examples), expected) > 50 * models.TOLERANCE
    program = taper.compile(model, kwargs=examples)
    assert models.relative_error(program(**arguments), expected) <= models.TOLERANCE


@pytest.mark.parametrize("name", PRETRAINED)
def test_pretrained(name):
    kind, draw = PRETRAINED[name]
    check(getattr(transformers, kind).from_pretrained(name).eval(), draw)


@pytest.mark.parametrize("name", TORCHVISION)
def test_torchvision(name):
    side, options = TORCHVISION[name]
    model = torchvision.models.get_model(name, **options)
    for key, parameter in model.named_parameters():
        # ViT's head starts at zero, and ConvNeXt's blocks are scaled to nearly that.
        if not key.endswith("bias") and parameter.abs().max() < 1e-5:
            nn.init.normal_(parameter, std=0.1)
    models.calibrate(model, torch.randn(4, 3, side, side))
    (argument,) = inspect.signature(model.forward).parameters
    check(model, lambda: {argument: torch.randn(1, 3, side, side)})
