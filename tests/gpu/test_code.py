"""What NVIDIA's assembler and Khronos's validator make of the generated code."""

import pytest
import torch
import torch.nn.functional as F

import taper
from taper import _compiler, hardware
from tests.gpu.support import assemble, generate, validate


def use_every_template(x, image, filters, heads, rows):
    attention = F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
    return (
        *(F.gelu(x @ x), (x[:100] @ x.T).tanh(), F.conv2d(image, filters, padding=1), attention),
        *(x.sin().pow(x).T.contiguous(), x.softmax(1), x.sum(), x.cumsum(1), x.sort()),
        *(x[rows], x.index_add(0, rows, x), (x > 0).amax(0) ^ (x[0] < x[1])),
    )


@pytest.fixture(scope="module", params=["float32", "float16", "bfloat16", "float64"])
def module(request):
    shapes = (2048, 2048), (1, 64, 28, 28), (64, 64, 3, 3), (1, 12, 128, 64)
    inputs = [torch.empty(shape, dtype=getattr(torch, request.param)) for shape in shapes]
    return taper.lower(use_every_template, (*inputs, torch.zeros(2048).long()), to="core")


@pytest.mark.parametrize("kind", ["sm_80", "sm_90"])
def test_the_ptx_assembles_without_spills(module, kind, tmp_path):
    assert assemble(generate(module, kind), kind, tmp_path) > 15


def test_the_spirv_is_valid_and_always_the_same(module):
    spirv = generate(module, "spirv")
    validate(spirv, has_halves="xf16" in str(module))
    assert generate(module, "spirv") == spirv


def test_only_some_programs_need_libdevice(tmp_path):
    modules = [taper.lower(f, (torch.ones(3),), to="core") for f in (torch.exp, torch.sin)]
    hardware.offer_libdevice()
    try:
        _compiler.set_libdevice(b"")
        assert b".entry" in generate(modules[0], "sm_80")
        with pytest.raises(taper.Error, match=r"__nv_sinf .* was not found; set CUDA_HOME"):
            generate(modules[1], "sm_80")
        _compiler.set_libdevice(bytes(tmp_path / "absent"))
        with pytest.raises(taper.Error, match=r"cannot read '.*absent'"):
            generate(modules[1], "sm_80")
    finally:
        hardware.offer_libdevice.cache_clear()
