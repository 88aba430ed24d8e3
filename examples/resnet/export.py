"""Writes a pretrained ResNet-18 and an image for it, into the current folder.

The image is noise, unless the path of a picture is given.
"""

import sys

import timm
import torch
from PIL import Image
from timm.data.transforms_factory import create_transform

model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
if len(sys.argv) > 1:
    transform = create_transform(224)
    assert callable(transform)
    image = transform(Image.open(sys.argv[1]).convert("RGB"))[None]
else:
    image = torch.randn(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))

torch.export.save(torch.export.export(model, (image,)), "resnet.pt2")
image.numpy().tofile("image.bin")
with torch.no_grad():
    best = model(image)[0].topk(5)
for index, logit in zip(best.indices.tolist(), best.values.tolist(), strict=True):
    print(f"class {index}: {logit:.4f}")
