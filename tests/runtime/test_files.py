"""Saved programs, and the C API's documented example."""

import functools
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import taper

ROOT = Path(__file__).resolve().parents[2]


class Model(torch.nn.Module):
    def __init__(self, width: int = 3):
        super().__init__()
        self.linear = torch.nn.Linear(4, width)

    def forward(self, x):
        return {"scores": self.linear(x).relu(), "version": 2}


X = torch.arange(4.0).reshape(1, 4)


def check(program: taper.Program, model: Model) -> None:
    torch.testing.assert_close(program(X), model(X))


@pytest.fixture(scope="module")
def saved(tmp_path_factory) -> tuple[Path, Model]:
    path, model = tmp_path_factory.mktemp("saved") / "model.taper", Model()
    with torch.no_grad():
        model.linear.weight.abs_()
    taper.compile(model, (X,)).save(path)
    return path, model


def test_loads_what_was_saved(saved, tmp_path):
    path, model = saved
    program = taper.load(path, threads=3)
    check(program, model)
    assert program.threads == 3
    program.save(tmp_path / "again.taper")
    assert (tmp_path / "again.taper").read_bytes() == path.read_bytes()


def test_a_mapped_program_outlives_its_path(tmp_path):
    path, model = tmp_path / "model.taper", Model(width=100_003)
    taper.compile(model, (X,)).save(path)
    program = taper.load(path)
    assert str(path) in Path("/proc/self/maps").read_text()
    program.save(path)
    check(taper.load(path), model)
    taper.compile(Model(), (X,)).save(path)
    path.unlink()
    check(program, model)
    del program
    assert str(path) not in Path("/proc/self/maps").read_text()


def test_large_weights_are_checked_on_request(tmp_path):
    path = tmp_path / "model.taper"
    taper.compile(Model(width=100_003), (X,)).save(path)
    for flag in ("mmap", "verify"):
        with pytest.raises(taper.Error, match=f"{flag} must be True or False, not 'no'"):
            taper.load(path, **{flag: "no"})
    whole = path.read_bytes()
    for at in (len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        for options in ({"verify": True}, {"mmap": False}):
            with pytest.raises(taper.Error, match="the checksum of its weights is wrong"):
                taper.load(path, **options)
        with pytest.raises(taper.Error, match="are damaged"):
            taper.load(path).save(tmp_path / "laundered.taper")
    path.write_bytes(whole[:300] + bytes([whole[300] ^ 1]) + whole[301:])
    with pytest.raises(taper.Error, match="the checksum of its code is wrong"):
        taper.load(path)


@pytest.mark.parametrize("width", [100_003, 3])
def test_a_file_that_is_overwritten_never_gives_other_numbers(tmp_path, width):
    path, other, model = tmp_path / "model.taper", tmp_path / "other.taper", Model(100_003)
    taper.compile(model, (X,)).save(path)
    taper.compile(Model(width), (X,)).save(other)
    mapped, copied, whole = taper.load(path), taper.load(path, mmap=False), path.read_bytes()
    os.utime(path, (1, 1))
    check(mapped, model)
    path.write_bytes(other.read_bytes())
    os.utime(path, (1, 1))
    with pytest.raises(taper.Error, match="overwritten after the program was loaded"):
        mapped(X)
    check(copied, model)
    path.write_bytes(whole)
    check(mapped, model)


def test_runs_without_pytorch_or_llvm(saved):
    path, model = saved
    script = f"""
import sys, numpy as np, taper
result = taper.load({str(path)!r})(np.arange(4, dtype="float32").reshape(1, 4))
assert "torch" not in sys.modules and "libLLVM" not in open("/proc/self/maps").read()
print(*result["scores"][0])
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert list(map(float, printed.split())) == pytest.approx(model(X)["scores"][0].tolist())


@pytest.mark.parametrize("load", ["taper_load", "taper_load_mapped"])
def test_runs_from_the_documented_c_program(saved, tmp_path, load):
    path, model = saved
    source = re.search(r"```c\n(.*?)```", (ROOT / "docs/programs.md").read_text(), re.DOTALL)[1]
    (tmp_path / "main.c").write_text(source.replace("taper_load(", f"{load}("))
    library = ROOT / "build/runtime"
    flags = ["-std=c99", "-Wall", "-Werror", f"-I{ROOT}/runtime/include", f"-L{library}"]
    flags += ["-ltaper_runtime", f"-Wl,-rpath,{library}"]
    subprocess.run(["clang-22", "main.c", "-o", "main", *flags], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "main"], cwd=path.parent, text=True)
    assert float(printed) == pytest.approx(model(X)["scores"][0, 0].item(), abs=1e-5)


def test_bad_files_and_paths_are_errors(saved, tmp_path):
    cut = tmp_path / "cut.taper"
    cut.write_bytes(saved[0].read_bytes()[:-1])
    for path, message in [
        (cut, "the file is truncated"),
        (__file__, "the file is not a Taper program"),
        (tmp_path / "absent\udcff", "No such file or directory"),
        (f"{saved[0]}\0x", "holds a null character"),
    ]:
        with pytest.raises(taper.Error, match=message):
            taper.load(path)
    with pytest.raises(taper.Error, match=r"cannot write .*: No such file or directory"):
        taper.load(saved[0]).save(tmp_path / "absent" / "model.taper")


def save_program(path):
    taper.compile(Model(width=10_000), (X,)).save(path)


def save_module(path, **options):
    taper.lower(Model(width=10_000), (X,), to="linalg").save(path, **options)


def save_trace(path):
    program = taper.compile(Model(), (X,))
    with taper.profile() as profile:
        for _ in range(200):
            program(X)
    profile.save_trace(path)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("model.taper", save_program),
        ("model.mlir", save_module),
        ("model.mlirbc", save_module),
        ("model.mlir", functools.partial(save_module, weights="arguments")),
        ("trace.json", save_trace),
    ],
)
def test_a_save_to_a_full_disk_leaves_the_old_file_whole(tmp_path, name, save):
    save(tmp_path / name)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(taper.Error, match=f"cannot write '{tmp_path}.*': File too large"):
            save(tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
