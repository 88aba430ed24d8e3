"""The loops that multiply keep their sums in registers, on every kind of processor."""

import pytest
import torch
import torch.nn.functional as F

import taper
from tests.codegen.support import normal
from tests.cross.loops import MULTIPLY_ADD, find_innermost_loops

PROCESSORS = ["avx2", "avx512", "neon"]
BATCH = {0: torch.export.Dim("batch")}


def linear(rows, depth, columns, **options):
    weight = normal(columns, depth)
    inputs = (normal(rows, depth),)
    return taper.lower(lambda x: F.gelu(F.linear(x, weight)), inputs, to="core", **options)


def convolution(filter, stride=1, groups=1, **options):
    weight, inputs = normal(*filter), (normal(2, filter[1] * groups, 28, 28),)

    def function(x):
        return F.conv2d(x, weight, None, stride, filter[-1] // 2, groups=groups).relu()

    return taper.lower(function, inputs, to="core", **options)


def unfrozen(function, *shapes):
    return taper.lower(function, [normal(*each) for each in shapes], to="core")


MODULES = {
    "matmul": lambda: linear(197, 768, 3072),
    "odd matmul": lambda: linear(61, 259, 67),
    "one row": lambda: linear(1, 768, 1000),
    "dynamic matmul": lambda: linear(9, 768, 768, dynamic_shapes=(BATCH,)),
    "unfrozen matmul": lambda: unfrozen(lambda x, w: x @ w, (128, 384), (384, 1536)),
    "matrix by vector": lambda: unfrozen(lambda w, x: w @ x, (1000, 768), (768, 1)),
    "strided convolution": lambda: convolution((128, 64, 3, 3), stride=2),
    "dynamic convolution": lambda: convolution((128, 64, 3, 3), stride=2, dynamic_shapes=(BATCH,)),
    "winograd": lambda: convolution((128, 128, 3, 3)),
    "depthwise": lambda: convolution((96, 1, 7, 7), groups=96),
    "attention": lambda: unfrozen(
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v), *[(6, 200, 64)] * 3
    ),
}


def find_products(module, processor, folder, **options):
    """The innermost loops that do nothing but load, multiply and add."""
    for number, code in enumerate(module._native.cross_compile(processor, **options)[2]):
        (path := folder / f"{number}.o").write_bytes(code)
        for loop in find_innermost_loops(path):
            if loop.count(MULTIPLY_ADD) >= 4 and not loop.writes:
                yield loop


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("name", MODULES)
def test_no_vector_is_spilled(name, processor, tmp_path):
    loops = list(find_products(MODULES[name](), processor, tmp_path))
    assert loops
    for loop in loops:
        assert not loop.spills, str(loop)


@pytest.mark.parametrize("processor", ["avx2", "neon"])
def test_tiles_for_wider_vectors_do_spill(processor, tmp_path):
    loops = find_products(MODULES["matmul"](), processor, tmp_path, vector_bytes=64)
    assert any(loop.spills for loop in loops)
