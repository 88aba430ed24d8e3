"""These tests need an OpenCL driver, as `make test` gives them. CUDA's is simulated."""

import pytest
import torch


@pytest.fixture(params=["opencl", "cuda"])
def gpu(request):
    return request.param


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)
