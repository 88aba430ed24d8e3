"""Pretrained models on OpenCL, and their code for CUDA. It needs an OpenCL driver."""

import pytest

import taper
from benchmarks import models
from tests.gpu.support import assemble, generate, validate


@pytest.fixture(scope="module", params=["resnet18", "minilm", "gpt2"])
def case(request):
    return models.load(request.param)


@pytest.fixture(scope="module")
def module(case):
    return taper.lower(case.model, case.args, kwargs=case.kwargs, to="core")


def test_opencl_matches_eager(case, module):
    program = taper.compile(module, target="opencl")
    error = models.relative_error(case.call(program), case.call(case.model))
    print(f"error {error:.1e}")
    assert error <= models.TOLERANCE


def test_the_spirv_is_valid(module):
    validate(generate(module, "spirv"))


@pytest.mark.parametrize("kind", ["sm_80", "sm_90"])
def test_every_kernel_assembles_without_spills(module, kind, tmp_path):
    print(assemble(generate(module, kind), kind, tmp_path), "kernels")
