"""Exchanges whole models with PyPI's torch-mlir and IREE. `make conformance` installs them."""

import subprocess
import sys

from iree import compiler as iree_compiler
from iree import runtime as iree_runtime
from torch.utils import _pytree as pytree
from torch_mlir import fx

import taper


def test_taper_runs_the_text_of_torch_mlir(traced, tmp_path):
    path = tmp_path / "model.mlir"
    path.write_text(str(fx.export_and_import(traced.exported, output_type="torch")))
    # torch-mlir keeps an argument even where the trace fixed its value.
    traced.check(taper.compile(path).call_flat(traced.arguments))


def test_torch_mlir_parses_the_text_of_taper(traced, tmp_path):
    path = tmp_path / "model.mlir"
    path.write_text(taper.lower(traced.exported, to="torch").text(weights=False))
    command = [sys.executable, "-m", "torch_mlir.tools.opt", path, "-o", tmp_path / "again.mlir"]
    subprocess.run(command, check=True)


def test_iree_runs_the_linalg_of_taper(traced, tmp_path):
    # IREE has a later MLIR, and only text carries over between versions.
    path = tmp_path / "model.mlir"
    taper.lower(traced.exported, to="linalg").save(path)
    binary = iree_compiler.compile_file(
        str(path), target_backends=["llvm-cpu"], extra_args=["--iree-llvmcpu-target-cpu=host"]
    )
    module = iree_runtime.load_vm_flatbuffer(binary, driver="local-task")
    results = module.main(*(x.numpy() for x in traced.inputs))
    traced.check(each.to_host() for each in pytree.tree_leaves(results))
