"""The disk cache, on a machine where things go wrong."""

import os
import signal
import subprocess
import sys

import pytest

import taper
from tests.runtime.test_files import Model, X, check

#: It needs no PyTorch, so a process starts quickly.
SCRIPT = """
import os, resource, signal, sys
import numpy as np, taper
from taper import _compiler
{prologue}
for size in range(3, 9):
    t = f"tensor<{{size}}xf32>"
    body = f"%0 = core.exp %x : {{t}} return %0 : {{t}}"
    text = f"func.func @f(%x: {{t}}) -> {{t}} {{{{ {{body}} }}}}"
    x = np.arange(size, dtype="float32")
    program = taper.compile(taper.Module(_compiler.Module.parse(text.encode())))
    np.testing.assert_allclose(program(x), np.exp(x), rtol=1e-6)
"""


def start(prologue=""):
    return subprocess.Popen([sys.executable, "-B", "-c", SCRIPT.format(prologue=prologue)])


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


def test_processes_share_a_cache(list_entries):
    assert [each.wait() for each in [start() for _ in range(4)]] == [0] * 4
    entries = list_entries()
    assert {path.suffix for path in entries} == {".taper-cache"}
    assert start().wait() == 0
    assert list_entries() == entries


def test_a_kill_during_a_write_leaves_no_entry(list_entries):
    # The signal for a file that is too large ends the process in the middle of writing it.
    dying = "resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))\n"
    dying += "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
    dying += "signal.signal(signal.SIGXFSZ, signal.SIG_DFL)"
    assert start(dying).wait() == -signal.SIGXFSZ
    [partial] = list_entries()
    assert ".tmp" in partial.name
    assert partial.stat().st_size == 200
    assert start().wait() == 0
    assert len(list_entries()) > 1


def test_a_full_disk_leaves_nothing_behind(list_entries):
    assert start("resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))").wait() == 0
    assert not list_entries()


def test_a_cache_that_is_read_only_stays_as_it_is(list_entries, tmp_path):
    compile_and_check(Model())
    entries = list_entries()
    for folder in [tmp_path, *tmp_path.iterdir()]:
        folder.chmod(0o555)
    # Root writes anywhere, so it becomes another user once all is imported.
    demotion = "import numpy.testing; os.setuid(65534)" if os.getuid() == 0 else ""
    assert start(demotion).wait() == 0
    assert list_entries() == entries


def test_each_processor_has_its_own_entries(list_entries, tmp_path_factory):
    model, path, seen = Model(), tmp_path_factory.mktemp("programs") / "model.taper", []
    for cpu in ("x86-64", "x86-64-v2", "cortex-a53"):
        taper.build(model, (X,), output=path, cpu=cpu)
        seen.append(len(list_entries()))
    assert 0 < seen[0] < seen[1] < seen[2]
