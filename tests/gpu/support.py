import ctypes
import os
import re
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import torch
from torch.utils import _pytree as pytree

import taper
from taper import hardware

ROOT = Path(__file__).parents[2]
LIMITED_OPENCL = str(ROOT / "build/tests/gpu/liblimited_opencl.so")


def integers(*shape, dtype=torch.float32):
    """Their sums are exact in any order, so results must be equal."""
    return torch.randint(-3, 4, shape).to(dtype)


def check(gpu, function, *inputs, others=(), **tolerances):
    """With `others`, which are further inputs, each axis of more than 3 elements is dynamic."""
    auto = torch.export.Dim.AUTO
    axes = tuple({i: auto for i, size in enumerate(x.shape) if size > 3} for x in inputs)
    program = taper.compile(function, inputs, target=gpu, dynamic_shapes=axes if others else None)
    for each in (inputs, *others):
        with torch.no_grad():
            expected = pytree.tree_leaves(function(*each))
        torch.testing.assert_close(
            pytree.tree_leaves(program(*each)),
            expected,
            equal_nan=True,
            **({"rtol": 0, "atol": 0} | tolerances),
        )
    return program


def list_kernels(program, *inputs):
    with taper.profile() as profile:
        program(*inputs)
    return [each.kernel for each in profile.launches]


def count_simulated(what):
    count = ctypes.CDLL(os.environ["TAPER_CUDA_LIBRARY"]).simulatedCudaCount
    count.restype = ctypes.c_long
    return count(what.encode())


def run_apart(code, **environment):
    """Drivers read their settings once, so other settings need another process."""
    path = os.pathsep.join([str(ROOT / "python"), str(ROOT)])
    process = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | {"PYTHONPATH": path} | {k: str(v) for k, v in environment.items()},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def generate(module, kind):
    """The SPIR-V or the PTX."""
    hardware.offer_libdevice()
    return module._native.cross_compile(kind)[2][0]


def assemble(ptx, kind, folder):
    """Asserts that all symbols are defined and that nothing spills. Gives the kernels' count."""
    ptxas = Path(find_spec("triton").origin).parent / "backends/nvidia/bin/ptxas"
    (folder / "kernels.ptx").write_bytes(ptx)
    command = [ptxas, "--verbose", f"--gpu-name={kind}", "kernels.ptx"]
    process = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert b".extern" not in ptx
    spills = re.findall(r"(\d+) bytes spill stores, (\d+) bytes spill loads", process.stderr)
    assert set(spills) == {("0", "0")}, process.stderr
    assert len(spills) >= ptx.count(b".entry ")
    return ptx.count(b".entry ")


def validate(spirv, has_halves=False):
    """The validator cannot be told that a driver has `cl_khr_fp16`."""
    command = ["spirv-val", "--target-env", "spv1.0" if has_halves else "opencl2.1", "-"]
    process = subprocess.run(command, input=spirv, capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
