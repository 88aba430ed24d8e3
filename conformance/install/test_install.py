"""Installs Taper into clean environments outside the checkout, and uses it there."""

import itertools
import os
import re
import subprocess
import sys
import zipfile

import pytest

from tests.docs.blocks import ROOT, read_blocks

UV = os.environ.get("UV", "uv")
#: Nothing of the checkout's environment reaches the new ones.
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
NO_SYSTEM_MLIR = f"""
import re, taper
assert not taper.__file__.startswith({str(ROOT)!r})
assert not re.search(r"/(usr|lib)/.*lib(MLIR|LLVM)", open("/proc/self/maps").read())
"""
CHECK_RESULT = """
with torch.no_grad():
    torch.testing.assert_close(logits.cpu(), model.cpu()(image), rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(program(image), model(image), rtol=1e-4, atol=1e-4)
"""


def run(*command, cwd, **variables):
    return subprocess.check_output(command, cwd=cwd, env=CLEAN | variables, text=True)


def find_wheel():
    [wheel] = (ROOT / "dist").glob("*.whl")
    return wheel


def make_environment(folder, *packages):
    run(UV, "venv", "--quiet", "--seed", "--python", sys.executable, folder / "env", cwd=ROOT)
    python = folder / "env/bin/python"
    pins = ["--constraints", "constraints.txt"]
    run(UV, "pip", "install", "--quiet", "--python", python, *pins, *packages, cwd=ROOT)
    return python


@pytest.fixture(scope="module", params=["wheel", "git"])
def python(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    packages = ["torch", "torchvision", "onnxscript", "jax", "mypy"]
    if request.param == "wheel":
        return make_environment(folder, *packages, f"{find_wheel()}[onnx]")
    python = make_environment(folder, *packages)
    run(python, "-m", "pip", "install", "--quiet", f"git+file://{ROOT}", cwd=folder)
    return python


def test_the_wheel_is_small_and_holds_no_path_of_this_machine():
    assert find_wheel().stat().st_size < 100e6
    with zipfile.ZipFile(find_wheel()) as wheel:
        assert {"taper/py.typed", "taper/_compiler.pyi", "taper/include/taper.h"} <= {
            *wheel.namelist()
        }
        assert not [name for name in wheel.namelist() if bytes(ROOT) in wheel.read(name)]


def test_needs_only_the_basic_libraries(python):
    environment = python.parents[1]
    files = [*environment.glob("lib/*/site-packages/taper/*.so"), python.with_name("taper-opt")]
    assert len(files) == 5
    text = run("readelf", "-d", *files, cwd=environment)
    allowed = {"libc", "libm", "libz", "libstdc++", "libgcc_s", "ld-linux-x86-64"}
    allowed |= {"libtaper_runtime", "libc10", "libtorch_cpu"}
    assert {"libc"} <= set(re.findall(r"NEEDED.*\[(.*?)\.so", text)) <= allowed
    assert set(re.findall(r"RUNPATH.*\[(.*)\]", text)) == {"$ORIGIN"}


def test_runs_the_readme_example(python, tmp_path):
    [example] = [block.text for block in read_blocks("README.md") if block.language == "python"]
    run(python, "-c", example + CHECK_RESULT + NO_SYSTEM_MLIR, cwd=tmp_path)
    assert {"resnet.taper", "libresnet.so", "resnet.h"} <= {
        each.name for each in tmp_path.iterdir()
    }
    assert "median" in run(python.with_name("taper"), "bench", "resnet.taper", cwd=tmp_path)
    case, flag = ROOT / "tests/cases/where.mlir", "--torch-backend-to-tosa-backend-pipeline"
    assert "tosa.select" in run(python.with_name("taper-opt"), case, flag, cwd=tmp_path)


def test_has_types(python, tmp_path):
    (tmp_path / "user.py").write_text("import taper\nreveal_type(taper.load('x').inputs[0].shape)")
    shown = run(python, "-m", "mypy", "--follow-imports=silent", "user.py", cwd=tmp_path)
    assert re.search(r"tuple\[(builtins\.)?int \| None, \.\.\.\]", shown)


#: Each sets its own LLVM or MLIR to work.
USERS = {
    "taper": """
import taper, torch
x = torch.ones(9)
torch.testing.assert_close(taper.compile(torch.tanh, (x,))(x), x.tanh())
""",
    "triton": """
import triton
from triton.backends.compiler import GPUTarget
open("kernel.ttir", "w").write('''tt.func public @k(%p: !tt.ptr<f32>) {
  %one = arith.constant 1.0 : f32
  tt.store %p, %one : !tt.ptr<f32>
  tt.return
}''')
assert ".entry k" in triton.compile("kernel.ttir", target=GPUTarget("cuda", 80, 32)).asm["ptx"]
""",
    "jax": """
import jax
assert jax.jit(lambda x: x * 3)(2.0) == 6
""",
    "torch_mlir": """
import torch, torch_mlir.fx
lowered = torch_mlir.fx.export_and_import(torch.nn.Tanh(), torch.ones(3), output_type="tosa")
assert "tosa.tanh" in str(lowered)
""",
}


@pytest.mark.parametrize("first", range(len(USERS)))
def test_shares_a_process_with_other_compilers(python, tmp_path, first):
    """Each comes first once, and then all work again."""
    scripts = itertools.islice(itertools.cycle(USERS.values()), first, first + 2 * len(USERS))
    peers = {"PYTHONPATH": str(ROOT / ".cache/peers"), "JAX_PLATFORMS": "cpu"}
    caches = {"TAPER_CACHE_DIR": os.devnull, "TRITON_CACHE_DIR": str(tmp_path)}
    run(python, "-c", "".join(scripts) + NO_SYSTEM_MLIR, cwd=tmp_path, **peers, **caches)


def test_runs_onnx_models_without_pytorch(tmp_path):
    python = make_environment(tmp_path, f"{find_wheel()}[onnx]")
    (tmp_path / "model.onnxtxt").write_text(
        '<ir_version: 10, opset_import: ["" : 20]> g (float[2] x) => (float[2] y) { y = Neg(x) }'
    )
    script = "import numpy, taper; print(taper.compile('model.onnxtxt')(numpy.ones(2, 'f')))"
    assert run(python, "-c", script, cwd=tmp_path) == "[-1. -1.]\n"
