import pytest
import torch


@pytest.fixture(autouse=True)
def _device():
    """Not at collection, since it makes Taper the accelerator of the whole process."""
    import taper.device

    torch.manual_seed(0)
    yield
    taper.device.set_cpu_fallback(False)
