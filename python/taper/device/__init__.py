"""Importing this adds the device "taper" to PyTorch, and this module as `torch.taper`."""

from __future__ import annotations

import functools
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import torch
from torch import _tensor_str

from taper import hardware
from taper.device import loading

default_generator = loading.register()
default_generators = (default_generator,)

# It can be loaded only now that the version is known to fit.
from taper import _device  # noqa: E402

#: A device, its name or its index. None is the current one.
Device: TypeAlias = torch.device | str | int | None

Event = torch.Event
Stream = torch.Stream

#: `torch.utils.checkpoint` restores the generator only if this is set.
_initialized = True


def _index_of(device: Device) -> int:
    if isinstance(device, str | torch.device):
        given = torch.device(device)
        if given.type != loading.NAME:
            raise ValueError(f"expected a taper device, but got {given}")
        device = given.index
    if device is not None and device > 0:
        raise ValueError(f"there is no device taper:{device}; the only one is taper:0")
    return 0


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: Device) -> None:
    _index_of(device)


class device:
    """Selects a device inside a `with` block."""

    def __init__(self, device: Device) -> None:
        self.idx = _index_of(device)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        pass


def get_device_name(device: Device = None) -> str:
    _index_of(device)
    if (target := get_target()) == "cpu":
        return "Taper on the CPU"
    return f"Taper on {_describe(target).model}"


def _describe(target: str) -> hardware.Target:
    return next(each for each in targets() if each.name == target)


targets = hardware.targets


def get_target() -> str:
    return _device.get_target()


def set_target(target: str) -> None:
    """Puts the device on one of `targets()`. Call it before making a tensor there."""
    target = hardware.prepare_to_compile(target)
    if refusal := _device.set_target(target):
        raise RuntimeError(refusal)
    if target != "cpu" and not _describe(target).has_float64:
        _print_on_the_host()


@functools.cache
def _print_on_the_host() -> None:
    """PyTorch chooses a format in float64, on all but the devices that it knows to lack that."""
    widen: Any = _tensor_str.tensor_totype
    _tensor_str.tensor_totype = lambda t: widen(t.cpu() if t.device.type == loading.NAME else t)


def synchronize(device: Device = None) -> None:
    torch.accelerator.synchronize(_index_of(device))


def current_stream(device: Device = None) -> torch.Stream:
    return torch.accelerator.current_stream(_index_of(device))


default_stream = current_stream


def stream(stream: torch.Stream | None) -> AbstractContextManager[object]:
    """All streams are the same one."""
    return nullcontext()


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Its arithmetic runs in float32."""
    return including_emulation


def set_cpu_fallback(enabled: bool) -> None:
    """Lets the calls that Taper cannot run copy their tensors to the CPU, on every thread."""
    if not isinstance(enabled, bool):
        raise TypeError(f"set_cpu_fallback takes True or False, not {enabled!r}")
    _device.allow_fallback(enabled)


def is_cpu_fallback_enabled() -> bool:
    return _device.allows_fallback()


def kernel_count() -> int:
    """How many kernels this process has compiled for eager calls, or taken from the disk cache."""
    return _device.count_kernels()


def manual_seed(seed: int) -> None:
    default_generator.manual_seed(int(seed))


def seed() -> None:
    default_generator.seed()


manual_seed_all, seed_all = manual_seed, seed


def initial_seed() -> int:
    return default_generator.initial_seed()


def get_rng_state(device: Device = None) -> torch.Tensor:
    return default_generators[_index_of(device)].get_state()


def set_rng_state(new_state: torch.Tensor, device: Device = None) -> None:
    default_generators[_index_of(device)].set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state()]


def set_rng_state_all(new_states: list[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


def _is_in_bad_fork() -> bool:
    """`torch.manual_seed` asks. Its generator goes on working in a forked process."""
    return False


def memory_stats(device: Device = None) -> dict[str, Any]:
    """With the keys of `torch.cuda.memory_stats`. Only those for all pools are counted."""
    return torch.accelerator.memory_stats(_index_of(device))


def memory_allocated(device: Device = None) -> int:
    """The bytes of the tensors that are alive."""
    return torch.accelerator.memory_allocated(_index_of(device))


def max_memory_allocated(device: Device = None) -> int:
    return torch.accelerator.max_memory_allocated(_index_of(device))


def memory_reserved(device: Device = None) -> int:
    """Those, and the bytes that are kept for later tensors."""
    return torch.accelerator.memory_reserved(_index_of(device))


def max_memory_reserved(device: Device = None) -> int:
    return torch.accelerator.max_memory_reserved(_index_of(device))


def reset_peak_memory_stats(device: Device = None) -> None:
    torch.accelerator.reset_peak_memory_stats(_index_of(device))


def reset_accumulated_memory_stats(device: Device = None) -> None:
    torch.accelerator.reset_accumulated_memory_stats(_index_of(device))


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """The free and the total bytes of the target."""
    return torch.accelerator.get_memory_info(_index_of(device))


def empty_cache() -> None:
    torch.accelerator.empty_cache()


torch._register_device_module(loading.NAME, sys.modules[__name__])
