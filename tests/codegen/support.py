"""Operands for the templates, and ways to see that one has run."""

import torch

import taper


def integers(*shape):
    return torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(sum(shape))).float()


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape) + seed))


def compile_for(vector_bytes, function, *inputs):
    """With the tiles of a processor whose vectors have that size."""
    module = taper.lower(function, inputs, to="core")
    return taper.Program(module._native.compile(3, vector_bytes), module._structure, threads=3)


def launch(program, kernel, *inputs):
    with taper.profile() as profile:
        result = program(*inputs)
    kernels = [each.kernel for each in profile.launches]
    assert not kernel or any(each.startswith(kernel) for each in kernels), kernels
    return result
