"""Each export passes its outside checker, and gives PyTorch's answer on code that is not ours."""

import subprocess

import taper
from tests import stablehlo_runner


def check_with_stock_mlir(module, folder, *passes):
    path = folder / "model.mlirbc"
    module.save(path)
    command = ["mlir-opt-22", path, *passes, "--emit-bytecode", "-o", "/dev/null"]
    subprocess.run(command, check=True)


def test_linalg(traced, tmp_path):
    module = taper.lower(traced.exported, to="linalg")
    check_with_stock_mlir(module, tmp_path)
    traced.check(taper.compile(module).call_flat(traced.inputs))


def test_tosa(traced, tmp_path):
    module = taper.lower(traced.exported, to="tosa")
    check_with_stock_mlir(
        module,
        tmp_path,
        "--tosa-attach-target=specification_version=1.0 profiles=pro_int,pro_fp level=8k",
        "--tosa-validate=strict-op-spec-alignment",
    )
    traced.check(taper.compile(module).call_flat(traced.inputs))


def test_stablehlo(traced):
    module = taper.lower(traced.exported, to="stablehlo")
    traced.check(stablehlo_runner.run(module, *traced.inputs))
