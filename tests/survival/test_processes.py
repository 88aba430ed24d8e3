"""Ctrl-C, forks, and what a process keeps of the programs that it drops."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import taper
from tests.core.paths import parse


def make_kernels(count):
    """A module of that many kernels, which all differ."""
    types = [f"tensor<{size}xf32>" for size in range(100, 100 + count)]
    arguments = ", ".join(f"%x{i}: {type}" for i, type in enumerate(types))
    body = "\n".join(f"%{i} = core.tanh %x{i} : {type}" for i, type in enumerate(types))
    results, listed = ", ".join(f"%{i}" for i in range(count)), ", ".join(types)
    return parse(
        f"func.func @f({arguments}) -> ({listed}) {{\n{body}\nreturn {results} : {listed}}}"
    )


def interrupt_when(condition):
    def watch():
        while not condition():
            time.sleep(0.005)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()


def compile_until_interrupted(folder):
    def count_entries():
        return len(list(folder.glob("*/*")))

    os.environ["TAPER_CACHE_DIR"] = str(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    module = make_kernels(1000)
    interrupt_when(count_entries)
    with pytest.raises(KeyboardInterrupt):
        taper.compile(module)
    # It stopped among the kernels, not after them.
    assert count_entries() < 500
    # It is also seen in a loop that would never end.
    endless = parse("""func.func @f() {
        %true = arith.constant true
        scf.while : () -> () { scf.condition(%true) } do { scf.yield }
        return }""")
    start = time.process_time()
    interrupt_when(lambda: time.process_time() > start + 0.2)
    with pytest.raises(KeyboardInterrupt):
        endless.interpret()
    x = np.ones(100, "float32")
    np.testing.assert_allclose(taper.compile(make_kernels(1))(x), np.tanh(x), rtol=1e-6)


def run_in_process(method, function, *arguments):
    process = multiprocessing.get_context(method).Process(target=function, args=arguments)
    process.start()
    process.join(120)
    process.kill()
    assert process.exitcode == 0


def test_ctrl_c_stops_a_compile(tmp_path):
    run_in_process("fork", compile_until_interrupted, tmp_path)


def test_a_forked_worker_runs_loads_and_compiles(tmp_path):
    model, x = torch.nn.Linear(600, 600), torch.randn(64, 600)
    expected, program = model(x).detach().numpy(), taper.compile(model, (x,), threads=2)
    program.save(tmp_path / "model.taper")
    mapped, module = taper.load(tmp_path / "model.taper", 2), taper.lower(model, (x,), to="core")
    x, stop = x.numpy(), threading.Event()

    def work():
        made = [taper.load(tmp_path / "model.taper", 2), taper.compile(module, threads=2)]
        for each in (program, mapped, *made):
            np.testing.assert_allclose(each(x), expected, atol=1e-4)

    def keep_busy():
        while not stop.is_set():
            program(x)

    # The forks catch the parent's threads in the middle of calls.
    busy = threading.Thread(target=keep_busy)
    busy.start()
    try:
        for _ in range(3):
            run_in_process("fork", work)
    finally:
        stop.set()
        busy.join()


def test_dropped_programs_leave_no_thread_file_or_code(tmp_path):
    model, x = torch.nn.Linear(600, 600), torch.randn(2, 600)
    exported = torch.export.export(model, (x,))

    def count_after(cycles):
        for _ in range(cycles):
            taper.compile(exported).save(tmp_path / "model.taper")
            taper.load(tmp_path / "model.taper")(x)
        gc.collect()
        maps = Path("/proc/self/maps").read_text()
        code = [line for line in maps.splitlines() if " r-xp " in line or ".taper" in line]
        return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd")), len(code)

    before = count_after(2)
    assert all(late <= early for late, early in zip(count_after(20), before, strict=True))
