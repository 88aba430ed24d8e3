"""Loads the device's extension, which is tied to the PyTorch that it was built for."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

import torch
from torch.utils import backend_registration

from taper import _compiler

NAME = "taper"
_REBUILD = (
    "Install Taper again with this PyTorch present, as by `pip install --no-build-isolation`. "
    "The rest of Taper works without the device."
)


def _release(version: str) -> str:
    """The builds of one release, such as `+cpu`, have one C++ interface."""
    return version.partition("+")[0]


def _check_extension() -> None:
    spec = find_spec("taper._device")
    if spec is None or spec.origin is None:
        raise ImportError(f"Taper was built without PyTorch, so it has no device. {_REBUILD}")
    built = Path(spec.origin).with_name("_device_torch_version.txt").read_text().strip()
    if _release(built) != _release(torch.__version__):
        raise ImportError(
            f"Taper's device was built for PyTorch {built}, but this is PyTorch "
            f"{torch.__version__}. {_REBUILD}"
        )


def register() -> torch.Generator:
    """Makes the device known to PyTorch, and gives its default generator."""
    _check_extension()
    if (holder := torch._C._get_privateuse1_backend_name()) != "privateuseone":
        raise ImportError(f"PyTorch has room for one added device, and {holder!r} has taken it")
    from taper import _device

    backend_registration.rename_privateuse1_backend(NAME)
    _device.register(_compiler.EAGER_COMPILER)
    backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
    generator = torch.Generator(NAME)
    _device.set_default_generator(generator._cdata)  # type: ignore[attr-defined]
    # A seed that the program has set already holds for the device too.
    return generator.manual_seed(torch.initial_seed())
