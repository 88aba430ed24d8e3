"""The `taper` command."""

import json
import logging
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import torch

import taper
from taper.cli import main

X, Y = np.arange(6, dtype="float32").reshape(2, 3), np.full(3, 0.5, "float32")


class Scale(torch.nn.Module):
    def forward(self, x, y):
        return x * y - y


@pytest.fixture(scope="module")
def folder(tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("commands")
    exported = torch.export.export(Scale(), (torch.tensor(X), torch.tensor(Y)))
    torch.export.save(exported, folder / "scale.pt2")
    np.save(folder / "x.npy", X)
    np.save(folder / "y.npy", Y)
    np.save(folder / "objects.npy", np.array([None]))
    assert main(["compile", str(folder / "scale.pt2"), "-o", str(folder / "scale.taper")]) == 0
    return folder


@pytest.fixture
def run(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def run(command: str, status: int = 0) -> str:
        capsys.readouterr()
        assert main(command.split()) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def load_only_result(folder: Path) -> np.ndarray:
    (path,) = folder.iterdir()
    return np.load(path)


@pytest.mark.parametrize(
    "arguments",
    ["scale.taper x.npy y.npy", "scale.taper --threads 2 y=y.npy x.npy", "scale.pt2 x.npy y.npy"],
)
def test_run_writes_and_summarises_results(run, tmp_path, arguments):
    printed = run(f"run {arguments} -o {tmp_path}")
    np.testing.assert_array_equal(load_only_result(tmp_path), X * Y - Y, strict=True)
    assert re.search(r"float32\[2, 3\] +-0.5 +0.75 +2 +-0.5 0 0.5 1 \.\.\.", printed)


def test_ops_lists_and_filters(run):
    everything, some = run("ops").split(), run("ops SoftMax").split()
    assert "aten.add.Tensor" in everything and "aten.softmax.int" in some
    assert some == [name for name in everything if "softmax" in name.lower()]


@pytest.mark.parametrize(
    ("text", "operator", "function"),
    [
        ("torch.fft.rfft", "aten.fft_rfft", "fft.rfft"),
        ("F.relu", "aten.relu", "nn.functional.relu"),
    ],
)
def test_ops_takes_pythons_names(run, text, operator, function):
    assert operator in run(f"ops {text}").split()
    assert run(f"ops --measured {text}").startswith(f"{function}: ")


def test_ops_searches_what_was_measured(run):
    assert run("ops --measured functional.GELU").startswith("nn.functional.gelu: float32 yes")


def test_paths_need_not_be_utf8(run, tmp_path):
    Path("b\udcff.pt2").write_bytes(Path("scale.pt2").read_bytes())
    run("lower b\udcff.pt2 --to core -o b\udcff.mlir")
    run("compile b\udcff.mlir")
    for index, suffix in enumerate(["mlir", "taper"]):
        run(f"run b\udcff.{suffix} x.npy y.npy -o {tmp_path}/\udcff{index}")
        np.testing.assert_array_equal(load_only_result(tmp_path / f"\udcff{index}"), X * Y - Y)
    assert "cannot read" in run("run absent\udcff.mlir", status=1)


def test_byte_order_mark_is_skipped(run, tmp_path):
    Path("marked.mlir").write_text(run("lower scale.pt2 --to core"), encoding="utf-8-sig")
    run(f"run marked.mlir x.npy y.npy -o {tmp_path}")
    np.testing.assert_array_equal(load_only_result(tmp_path), X * Y - Y)


def test_bad_pt2_gives_one_message(run, caplog):
    logging.getLogger("torch.export").addHandler(caplog.handler)
    torch.save({"weight": torch.ones(2)}, "weights.pt2")
    Path("cut.pt2").write_bytes(Path("scale.pt2").read_bytes()[:500])
    messages = [run(f"run {name}.pt2", status=1) for name in ("weights", "cut")]
    logging.getLogger("torch.export").removeHandler(caplog.handler)
    assert all("torch.export.save" in each and each.count("\n") == 1 for each in messages)
    assert not caplog.records


def test_lowered_text_compiles(run, tmp_path):
    assert "linalg.generic" in run("lower scale.pt2 --to linalg")
    assert not run("lower scale.pt2 --to core -o lowered.mlir")
    assert "input  x: float32[2, 3]" in run("compile lowered.mlir")
    run(f"run lowered.taper x.npy y.npy -o {tmp_path}")
    np.testing.assert_array_equal(load_only_result(tmp_path), X * Y - Y, strict=True)


def test_lower_takes_the_exports_options(run):
    target = run("lower scale.pt2 --to tosa --tosa-level none --tosa-extensions bf16,int16")
    assert "level = none" in target and "extensions = [bf16, int16]" in target
    Path("softmax.mlir").write_text("""
!T = !torch.vtensor<[3],f32>
func.func @main(%x: !T) -> !T {
  %dim = torch.constant.int 0
  %none = torch.constant.none
  %0 = torch.aten.softmax.int %x, %dim, %none : !T, !torch.int, !torch.none -> !T
  return %0 : !T
}""")
    assert "stablehlo.composite" in run("lower softmax.mlir --to stablehlo --composites")
    assert "--composites needs --to stablehlo" in run("lower scale.pt2 --to tosa --composites", 1)
    assert "--tosa-narrow-f64 needs --to tosa" in run(
        "lower scale.pt2 --to core --tosa-narrow-f64", 1
    )


def test_suffix_in_capitals_and_empty_file(run):
    run("lower scale.pt2 --to core -o CAPITALS.MLIRBC")
    assert "linalg.generic" in run("lower CAPITALS.MLIRBC --to linalg")
    Path("empty.mlir").touch()
    assert "empty.mlir holds no function" in run("lower empty.mlir --to linalg", 1)


def test_run_takes_scalars_and_keeps_names_in_the_folder(run, tmp_path):
    Path("scalars.mlir").write_text("""
func.func @main(%a: i64, %b: f64, %c: i1)
    -> (i64 {taper.name = "../a"}, f64 {taper.name = "[/]a"}, i1 {taper.name = "c"}) {
  return %a, %b, %c : i64, f64, i1
}""")
    run(f"run scalars.mlir -3 0.25 true -o {tmp_path}")
    written = {path.name: np.load(path).item() for path in tmp_path.iterdir()}
    assert written == {"___a.npy": -3, "___a_.npy": 0.25, "c.npy": True}
    assert "cannot read '1.5' as input0: int" in run("run scalars.mlir 1.5 1 true", status=1)
    assert "give an input for input0: int" in run("bench scalars.mlir", status=1)


def test_run_reads_bfloat16_and_shows_a_mutated_input(run, tmp_path):
    def double(x):
        x.add_(x)

    taper.compile(double, (torch.ones(3, dtype=torch.bfloat16),)).save("double.taper")
    np.save("half.npy", Y.astype(ml_dtypes.bfloat16))
    run(f"run double.taper half.npy -o {tmp_path}")
    assert np.load(tmp_path / "x.npy").view(ml_dtypes.bfloat16).tolist() == [1, 1, 1]


def test_bench_makes_up_missing_inputs(run):
    printed = run("bench scale.taper y=y.npy --runs 7 --threads 1")
    assert re.search(r"median +\S+ ms\n.*\n.*\nruns +7\nthreads +1\n", printed)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run scale.taper x.npy", "missing input for y: float32[3]"),
        ("run scale.taper x.npy y.npy y.npy", "too many inputs: got 3"),
        ("run scale.taper y.npy x.npy", "'x': expected float32[2, 3], but got float32[3]"),
        ("run scale.taper z=x.npy", "there is no input 'z'"),
        ("run scale.taper x=x.npy x=x.npy", "input 'x' is given twice"),
        ("run scale.taper absent.npy y.npy", "No such file or directory"),
        ("run scale.taper scale.pt2 y.npy", "cannot read 'scale.pt2' as a .npy file for 'x'"),
        ("run scale.taper objects.npy y.npy", "cannot read 'objects.npy'"),
        ("run x.npy", "the file is not a Taper program"),
        ("run x.npy", "torch.export.save"),
        ("compile weights.pt", "torch.export.save"),
        ("run absent.taper -o x.npy", "-o names a folder for the results, but 'x.npy' is a file"),
        ("run absent.taper -o x.npy/inner", "'x.npy' is a file"),
        ("ops nonesuch", "no operator's name contains 'nonesuch'"),
        ("compile absent.pt2", "absent.pt2"),
        ("compile scale.pt2 -o scale.pt2", "is the source"),
        ("lower scale.pt2 --to nowhere", "nowhere"),
    ],
)
def test_reports_errors_in_a_line(run, command, message):
    assert message in run(command, status=1)


def test_wrong_usage_exits_with_2():
    command = [sys.executable, "-m", "taper", "run", "a.taper", "--fast"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 2
    assert "unrecognized arguments: --fast" in finished.stderr


@pytest.mark.parametrize(
    "inputs", ["both.npz", "both.safetensors", "bare.npz", "y=both.npz x.npy", "x=one.npz y.npy"]
)
def test_archives_give_inputs(run, inputs):
    np.savez_compressed("both.npz", y=Y, x=X)
    np.savez("bare.npz", X, Y)
    np.savez("one.npz", other=X)
    safetensors.numpy.save_file({"x": X, "y": Y}, "both.safetensors", {"note": "any"})
    (result,) = json.loads(run(f"run scale.taper {inputs} --json"))["results"]
    assert (result["shape"], result["first"]) == ([2, 3], list((X * Y - Y).flat[:4]))


def test_faulty_archives_are_refused(run):
    np.savez("stray.npz", z=X)
    assert "there is no input 'z'" in run("run scale.taper stray.npz", 1)
    np.savez("pickled.npz", x=np.array([None]))
    safetensors.numpy.save_file({"x": X}, "cut.safetensors")
    Path("cut.safetensors").write_bytes(Path("cut.safetensors").read_bytes()[:-1])
    for name in ("empty.npz", "empty.safetensors"):
        Path(name).touch()
    for name in ("pickled.npz", "cut.safetensors", "empty.npz", "empty.safetensors", "absent.npz"):
        assert f"cannot read '{name}'" in run(f"run scale.taper {name}", 1)


def test_every_report_can_be_json(run):
    def read(command):
        return json.loads(run(f"{command} --json"), parse_constant=pytest.fail)

    assert read("compile scale.pt2 -o other.taper")["inputs"][0]["shape"] == [2, 3]
    timing = read("bench scale.taper --runs 3 --profile")
    assert (timing["runs"], timing["kernels"][0]["kernel"]) == (3, "map 2x3")
    assert "aten.xlogy.Tensor" in read("ops xlogy")
    assert read("ops xlogy --measured")["xlogy"]["float32"] == "yes"
    assert read("targets")[0]["name"] == "cpu"
    np.save("lost.npy", Y * np.nan)
    assert read("run scale.taper x.npy lost.npy")["results"][0]["max"] == "nan"
