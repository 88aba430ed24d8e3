import pytest
import torch


@pytest.fixture(autouse=True)
def _device(target):
    """Not at collection, since it makes Taper the accelerator of the whole process."""
    import taper.device

    taper.device.set_target(target)
    torch.manual_seed(0)
    yield
    taper.device.set_cpu_fallback(False)
