"""Saved programs, the C API's documented example, and the disk cache."""

import re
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
    program = taper.load(path, mmap=True)
    assert str(path) in Path("/proc/self/maps").read_text()
    program.save(path)
    check(taper.load(path), model)
    taper.compile(Model(), (X,)).save(path)
    path.unlink()
    check(program, model)
    del program
    assert str(path) not in Path("/proc/self/maps").read_text()


def test_mapped_weights_are_checked(tmp_path):
    path = tmp_path / "model.taper"
    taper.compile(lambda x: x + x, (X,)).save(path)
    assert torch.equal(taper.load(path, mmap=True)(X), 2 * X)
    taper.compile(Model(width=100_003), (X,)).save(path)
    with pytest.raises(taper.Error, match="mmap must be True or False, not 'no'"):
        taper.load(path, mmap="no")
    whole = path.read_bytes()
    for at in (len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(taper.Error, match="the checksum of its weights is wrong"):
            taper.load(path, mmap=True)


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


@pytest.fixture
def list_entries(tmp_path, monkeypatch):
    """Maps each entry of a new cache to its inode, which changes when it is written again."""
    monkeypatch.setenv("TAPER_CACHE_DIR", str(tmp_path))
    return lambda: {path: path.stat().st_ino for path in tmp_path.glob("*/*")}


def compile_and_check(model: Model) -> None:
    check(taper.compile(model, (X,)), model)


def test_cache_serves_other_weights_but_not_other_shapes(list_entries):
    entries = []
    for width in (3, 3, 5):
        compile_and_check(Model(width))
        entries.append(list_entries())
    assert entries[0]
    assert entries[1] == entries[0]
    assert entries[2].items() > entries[0].items()


def test_cache_replaces_damaged_entries(list_entries):
    compile_and_check(Model())
    intact = {path: path.read_bytes() for path in list_entries()}
    for path, contents in intact.items():
        middle = len(contents) // 2
        path.write_bytes(contents[:middle] + b"damage" + contents[middle + 6 :])
    compile_and_check(Model())
    assert {path: path.read_bytes() for path in intact} == intact


def test_compiles_without_a_writable_cache(monkeypatch):
    monkeypatch.setenv("TAPER_CACHE_DIR", f"{__file__}/cache")
    compile_and_check(Model())
