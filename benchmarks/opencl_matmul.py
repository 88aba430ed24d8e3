"""Compares Taper's matrix products on OpenCL with CLBlast's, on the same device."""

from __future__ import annotations

import argparse
import ctypes
import statistics
from collections.abc import Callable
from ctypes import byref, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import torch

import taper
import taper.device
from benchmarks.tables import print_rows
from benchmarks.turns import median_ratio, take_turns, timed

#: Rows, depth and columns.
_SHAPES = [
    (256, 256, 256),
    (512, 512, 512),
    (1024, 1024, 1024),
    (2048, 2048, 2048),
    (128, 384, 1536),
    (128, 768, 3072),
    (128, 3072, 768),
    (3136, 64, 256),
    (49, 512, 2048),
    (1, 768, 3072),
    (1023, 1025, 1021),
    (127, 4099, 251),
]
_ROW_MAJOR, _PLAIN, _TRANSPOSED = 101, 111, 112


def _check(result: int) -> None:
    if result:
        raise RuntimeError(f"OpenCL or CLBlast gave error {result}")


class ClBlast:
    """It has a context of its own, on the device that is named `model`."""

    def __init__(self, library: str, model: str) -> None:
        self._cl, self._blas = ctypes.CDLL("libOpenCL.so.1"), ctypes.CDLL(library)
        device = self._find_device(model)
        self._context = self._create("clCreateContext", None, 1, byref(device), None, None)
        self._queue = self._create("clCreateCommandQueue", self._context, device, c_uint64(0))

    def _find_device(self, model: str) -> c_void_p:
        platforms, devices, count = (c_void_p * 16)(), (c_void_p * 16)(), c_uint()
        _check(self._cl.clGetPlatformIDs(16, platforms, byref(count)))
        for platform in platforms[: count.value]:
            every_type, device_name = c_uint64(0xFFFFFFFF), 0x102B
            self._cl.clGetDeviceIDs(c_void_p(platform), every_type, 16, devices, byref(count))
            for device in map(c_void_p, devices[: count.value]):
                name = ctypes.create_string_buffer(256)
                self._cl.clGetDeviceInfo(device, device_name, c_size_t(256), name, None)
                if name.value.decode().strip() == model:
                    return device
        raise RuntimeError(f"no OpenCL device is named {model}")

    def _create(self, name: str, *arguments: Any) -> c_void_p:
        function, result = getattr(self._cl, name), c_int()
        function.restype = c_void_p
        handle = c_void_p(function(*arguments, byref(result)))
        _check(result.value)
        return handle

    def _upload(self, x: torch.Tensor) -> c_void_p:
        copies = c_uint64(1 << 5)
        size, data = c_size_t(x.nbytes), c_void_p(x.data_ptr())
        return self._create("clCreateBuffer", self._context, copies, size, data)

    def prepare(self, x: torch.Tensor, w: torch.Tensor) -> tuple[Callable[[], None], torch.Tensor]:
        """Gives a call of SGEMM that waits, and its result. `w` may be a transpose."""
        result = torch.zeros(len(x), w.shape[1])
        a, b, c = (
            (self._upload(each), c_size_t(0), c_size_t(max(each.stride())))
            for each in (x, w, result)
        )
        layout = _ROW_MAJOR, _PLAIN, _PLAIN if w.is_contiguous() else _TRANSPOSED
        sizes = list(map(c_size_t, (*result.shape, len(w))))
        arguments = (*layout, *sizes, c_float(1), *a, *b, c_float(0), *c, byref(self._queue), None)

        def call() -> None:
            _check(self._blas.CLBlastSgemm(*arguments))
            _check(self._cl.clFinish(self._queue))

        call()
        where = c_size_t(0), c_size_t(result.nbytes), c_void_p(result.data_ptr())
        _check(self._cl.clEnqueueReadBuffer(self._queue, c[0], 1, *where, 0, None, None))
        return call, result


def measure(blas: ClBlast, shape: tuple[int, int, int], target: str, rounds: int) -> list[str]:
    rows, depth, columns = shape
    x, plain = torch.randn(rows, depth), torch.randn(depth, columns)
    cells = []
    for w in (plain, plain.T.contiguous().T):
        # Both operands are arguments that lie on the device, as CLBlast's do.
        operands = x.to("taper"), w.to("taper")
        program = taper.compile(lambda x, w: x @ w, (x, w), target=target)
        theirs, their_result = blas.prepare(x, w)
        for result in (program(*operands).cpu(), their_result):
            torch.testing.assert_close(result, x @ w, rtol=0, atol=1e-4 * depth**0.5)

        def ours(program: taper.Program = program, operands: Any = operands) -> None:
            program(*operands)
            taper.device.synchronize()

        times = take_turns({"taper": timed(ours), "clblast": timed(theirs)}, rounds)
        rates = (2e-9 * rows * depth * columns / statistics.median(t) for t in times.values())
        cells += [f"{rate:.1f}" for rate in rates]
        cells.append(f"{median_ratio(times['clblast'], times['taper']):.2f}")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="opencl")
    parser.add_argument("--clblast", default="libclblast.so.1", help="the library's path")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    # PyTorch's spinning threads would take cores from a processor's driver.
    torch.set_num_threads(1)
    taper.device.set_target(options.target)
    target = next(each for each in taper.targets() if each.name == taper.device.get_target())
    blas = ClBlast(options.clblast, target.model)
    print_rows(
        f"GFLOP/s on {target.model}, for x @ w and then x @ w.T",
        ["shape", *["Taper", "CLBlast", "ratio"] * 2],
        [
            ["x".join(map(str, shape)), *measure(blas, shape, target.name, options.rounds)]
            for shape in _SHAPES
        ],
    )


if __name__ == "__main__":
    main()
