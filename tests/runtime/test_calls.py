"""Calling a program from Python: kinds of argument, layouts, mutation, errors and threads."""

import copy
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import ml_dtypes
import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

import taper


@cache
def compile_doubling() -> taper.Program:
    sizes = {0: torch.export.Dim("rows"), 1: torch.export.Dim("columns")}
    return taper.compile(lambda x: x + x, (torch.ones(2, 3),), dynamic_shapes=(sizes,))


@cache
def compile_accumulation() -> taper.Program:
    def accumulate(total, step):
        total.add_(step)
        return total * 2

    return taper.compile(accumulate, (torch.ones(3), torch.ones(3)))


def raises(message: str):
    return pytest.raises(taper.Error, match=re.escape(message))


def test_describes_inputs_and_outputs():
    program = compile_doubling()
    assert program.inputs == (taper.TensorSpec("x", "float32", (None, None)),)
    assert [(spec.dtype, spec.shape) for spec in program.outputs] == [("float32", (None, None))]
    assert [spec.is_mutated for spec in compile_accumulation().inputs] == [True, False]
    assert len(compile_accumulation().outputs) == 1


@pytest.mark.parametrize(
    "name",
    [
        "bool",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "float16",
        "bfloat16",
        "float32",
        "float64",
    ],
)
def test_returns_the_kind_that_it_was_given(name):
    x = torch.arange(6).reshape(2, 3).to(getattr(torch, name))
    program = taper.compile(lambda x: x + x, (x,))
    torch.testing.assert_close(program(x), x + x, rtol=0, atol=0)

    array = x.double().numpy().astype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
    np.testing.assert_array_equal(program(array), array + array, strict=True)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[1::2, 3:],
        lambda x: x[:1].expand(4, -1),
        lambda x: x[:, :1],
        torch.nn.Parameter,
    ],
)
def test_takes_tensors_of_any_strides(view):
    x = view(torch.randn(50, 70))
    assert torch.equal(compile_doubling()(x), x + x)


def test_takes_reversed_unaligned_and_read_only_arrays():
    records = np.zeros((5, 7), dtype=[("pad", "u1"), ("value", "f4")])
    records["value"] = np.arange(35).reshape(5, 7)
    x = records["value"][::-1]
    x.flags.writeable = False
    np.testing.assert_array_equal(compile_doubling()(x), x + x, strict=True)


def test_results_outlive_later_calls_and_the_program():
    x = torch.randn(300, 400)
    program = taper.compile(lambda x: x + x, (x,))
    results = [program(x * scale) for scale in range(12)]
    del program
    for scale, result in enumerate(results):
        assert torch.equal(result, x * scale * 2)


@pytest.mark.parametrize(
    ("argument", "got"),
    [
        (torch.ones(2, 3, dtype=torch.float64), "float64[2, 3]"),
        (torch.ones(2, 3, dtype=torch.complex64), "complex64[2, 3]"),
        (torch.ones(6), "float32[6]"),
        (np.ones((2, 3), "int32"), "int32[2, 3]"),
        (np.ones((2, 3), ">f4"), ">f4[2, 3]"),
        (None, "None"),
        ([[1.0]], "a value of type list"),
        (torch.ones(2, 3).to_sparse(), "float32[2, 3] without plain CPU memory"),
        (torch.ones(2, 3, device="meta"), "float32[2, 3] without plain CPU memory"),
        (torch.ones(2, 3, dtype=torch.complex64).conj().imag, "a lazily negated view"),
        (FakeTensorMode().from_tensor(torch.ones(2, 3)), "a tensor of the subclass FakeTensor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_says_what_came_and_what_was_expected(argument, got):
    with raises(f"argument 'x': expected float32[?, ?], but got {got}"):
        compile_doubling()(argument)


def test_refuses_a_wrong_size_or_count():
    program, x = compile_accumulation(), torch.ones(3)
    with raises("argument 'step': expected float32[3], but got float32[4]"):
        program(x, torch.ones(4))
    with raises("expected 2 arguments (total, step), but argument 'step' is missing"):
        program(x)
    with raises("expected 2 arguments (total, step), but got 3 positional arguments"):
        program(x, x, x)
    with raises("expected 2 arguments (total: float32[3], step: float32[3]), but got 0"):
        program.call_flat([])


@pytest.mark.parametrize("kind", [torch.tensor, lambda items: np.array(items, "float32")])
def test_writes_back_a_mutated_input(kind):
    both = kind([1.0, 10.0, 2.0, 20.0, 3.0, 30.0])
    assert compile_accumulation()(both[::2], both[1::2]).tolist() == [22, 44, 66]
    assert both.tolist() == [11, 10, 22, 20, 33, 30]
    with raises("argument 'total' is modified in place, but it shares memory with argument 'step'"):
        compile_accumulation()(both[:3], both[2:5])


def test_tells_autograd_of_a_mutation():
    weight, total = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * total).sum()
    compile_accumulation()(total, torch.ones(3))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_can_be_part_of_what_is_copied():
    x = torch.randn(2, 3)
    assert torch.equal(copy.deepcopy([compile_doubling()])[0](x), x + x)


def test_serves_several_threads():
    program = compile_doubling()

    def check(seed: int) -> bool:
        x = np.random.default_rng(seed).random((2 + seed * 7, 300), "float32")
        return np.array_equal(program(x), x + x)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(check, range(100)))


@pytest.mark.parametrize("threads", [0, -1, 1.5, True, 10**6])
def test_refuses_a_bad_thread_count(threads):
    with raises(f"threads must be None or from 1 to 256, not {threads}"):
        taper.load("unread.taper", threads=threads)


@pytest.mark.parametrize(
    "limit",
    ["os.environ['OMP_NUM_THREADS'] = '1'", "os.sched_setaffinity(0, [min(allowed)])"],
)
def test_default_threads_respect_limits(limit):
    script = f"""
import os
allowed = os.sched_getaffinity(0)
os.environ.pop("OMP_NUM_THREADS", None)
{limit}
from taper import _runtime
print(_runtime.default_threads())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"


@pytest.mark.parametrize("parent_runs", [True, False])
def test_runs_in_a_child_forked_after_pytorch_used_its_threads(tmp_path, parent_runs):
    compile_doubling().save(tmp_path / "double.taper")
    script = f"""
import os, signal, numpy as np, torch
torch.set_num_threads(2)
torch.ones(1000, 1000).exp()
def run():
    import taper
    program = taper.load({str(tmp_path / "double.taper")!r}, threads=2)
    return int((program(np.ones((1000, 1000), "float32")) != 2).any())
if {parent_runs}:
    run()
if not os.fork():
    signal.alarm(300)
    os._exit(run())
print(os.wait()[1])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "0\n"
