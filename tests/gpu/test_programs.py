"""Calling, saving and failing, on a GPU."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import taper
from taper import cli
from tests.gpu.support import check, count_simulated, integers


def test_targets_are_listed_and_chosen(capsys):
    assert [each.name for each in taper.targets()][:4] == ["cpu", "cuda:0", "cuda:1", "opencl:0"]
    assert check("cuda:1", torch.neg, torch.ones(3)).target == "cuda:1"
    with pytest.raises(taper.UnsupportedError, match=r"no device 'cuda:2'; there is 'cuda:0' \("):
        taper.compile(torch.neg, (torch.ones(3),), target="cuda:2")
    for name in ("gpu", "cuda:", "cuda:-1", "opencl:0:0", "cpu:0", "cuda\0", None):
        with pytest.raises(taper.Error, match="unknown target"):
            taper.compile(torch.neg, (torch.ones(3),), target=name)
    assert cli.main(["targets"]) == 0
    assert "opencl:0" in capsys.readouterr().out


def test_arguments_of_any_layout(gpu):
    def function(x, z, count):
        x.add_(count)
        return x.sum(0), z * 2, count + 1

    x, z = integers(6, 10), torch.randn(4, dtype=torch.complex64)
    shapes = None, None, torch.export.Dim.DYNAMIC
    program = taper.compile(function, (x[:, ::2].clone(), z, 3), target=gpu, dynamic_shapes=shapes)
    expected = x.clone()
    torch.testing.assert_close(
        program(x[:, ::2], z.conj(), 5), function(expected[:, ::2], z.conj(), 5)
    )
    assert torch.equal(x, expected)
    array = np.ones((6, 5), "float32")
    assert program(array[::-1], z.numpy(), 2)[0].tolist() == [18] * 5


def test_a_failed_check_reaches_the_caller_and_undoes_writes(gpu):
    def function(cache, rows, table, ids):
        cache.index_copy_(0, rows, table[:1].expand(len(rows), -1))
        return (cache.sum() + table)[ids]

    inputs = [torch.zeros(8, 4), torch.tensor([2]), torch.ones(10, 4), torch.tensor([1, 77])]
    programs = [taper.compile(function, tuple(inputs), target=each) for each in ("cpu", gpu)]
    messages = []
    for program in programs:
        with pytest.raises(taper.Error, match=r"test_programs.py:\d+.* 77 ") as error:
            program(*inputs)
        messages.append(str(error.value))
    assert messages[0] == messages[1]
    assert not inputs[0].any()
    assert programs[1](*inputs[:3], torch.tensor([1, 7])).tolist() == [[5] * 4] * 2
    assert inputs[0].sum() == 4


def test_an_update_that_is_overwritten_is_still_checked(gpu):
    places, table, rows = torch.zeros(40).long(), torch.ones(5), torch.zeros(40).long()
    program = check(gpu, lambda i, t, j: t.index_put((i,), t[j]), places, table, rows)
    rows[3] = 99
    with pytest.raises(taper.Error, match="99"):
        program(places, table, rows)


def test_constants_are_ready_for_any_stream_even_without_weights():
    x = torch.ones(100)
    program = taper.compile(lambda x: x + torch.arange(100).cumsum(0), (x,), target="cuda")
    assert count_simulated("queued") == 0
    assert program(x)[-1] == 4951


def test_a_message_shows_a_float(gpu):
    program = taper.compile(torch.bernoulli, (torch.rand(4),), target=gpu)
    with pytest.raises(taper.Error, match=r"1\.5"):
        program(torch.tensor([0.5, 1.5, 0, 1]))


def test_random_numbers_are_those_of_the_cpu(gpu):
    results = []
    for target in ("cpu", gpu):
        program = taper.compile(torch.rand_like, (torch.ones(1000),), target=target)
        torch.manual_seed(3)
        results.append(program(torch.ones(1000)))
    assert torch.equal(*results)


@pytest.mark.parametrize("mmap", [False, True])
def test_saving(gpu, tmp_path, mmap):
    model, x = nn.Sequential(nn.Linear(20, 30), nn.Linear(30, 5)), torch.randn(9, 20)
    program = check(gpu, model, x, atol=1e-5)
    program.save(tmp_path / "model")
    loaded = taper.load(tmp_path / "model", mmap=mmap)
    assert loaded.target == f"{gpu}:0"
    assert torch.equal(loaded(x), program(x))
    for other in {"cpu", "opencl", "cuda"} - {gpu}:
        with pytest.raises(taper.Error, match=f"is for {gpu}, and cannot run on"):
            taper.load(tmp_path / "model", target=other)


def test_weights_memory_and_binaries_are_kept(tmp_path):
    model, x = nn.Sequential(nn.Linear(64, 64), nn.Softmax(1)), torch.randn(8, 64)
    program = check("cuda", model, x, atol=1e-5)
    kinds = ("uploads", "downloads", "allocations", "links")
    before = list(map(count_simulated, kinds))
    program(x)
    changes = [count_simulated(kind) - start for kind, start in zip(kinds, before, strict=True)]
    assert changes == [x.nbytes, x.nbytes, 0, 0]

    program.save(tmp_path / "model")
    assert torch.equal(taper.load(tmp_path / "model", target="cuda:1")(x), program(x))
    check("cuda", model, x, atol=1e-5)
    assert count_simulated("links") == before[-1]


def test_threads_share_a_program(gpu):
    program = taper.compile(lambda x: (x @ x).sum(0), (torch.ones(20, 20),), target=gpu)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: program(torch.full((20, 20), float(n))), range(100)))
    assert [set(each.tolist()) for each in results] == [{400 * n * n} for n in range(100)]


def test_a_forked_process_is_told_to_spawn(gpu):
    program = check(gpu, torch.neg, torch.ones(3))
    if not (child := os.fork()):
        try:
            program(np.ones(3, "float32"))
        except taper.Error as error:
            del program
            os._exit(0 if "spawn" in str(error) else 1)
        os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_other_sources(gpu, tmp_path, capsys):
    text = """<ir_version: 9, opset_import: ["" : 20]>
        g (float[2] x) => (float[2] y) { y = Relu(x) }"""
    model, x = onnx.parser.parse_model(text), np.array([-1, 2], "float32")
    prepared = taper.onnx_backend.prepare(model, gpu.upper())
    assert prepared.program.target == f"{gpu}:0"
    assert prepared.run([x])[0].tolist() == [0, 2]

    onnx.save(model, tmp_path / "model.onnx")
    output = str(tmp_path / "model.taper")
    assert cli.main(["compile", str(tmp_path / "model.onnx"), "-o", output, "--target", gpu]) == 0
    assert cli.main(["bench", output, "--runs", "1"]) == 0
    assert f"target      {gpu}:0" in capsys.readouterr().out

    with pytest.raises(taper.UnsupportedError, match="only on the CPU"):
        taper.compile(taper.lower(model, to="linalg"), target=gpu)


def test_torch_compile():
    model, x = nn.Linear(8, 8), torch.randn(4, 8)
    before = count_simulated("launches")
    torch.compile(model, backend="taper", options={"target": "cuda"})(x).sum().backward()
    assert count_simulated("launches") > before
    torch.testing.assert_close(model.weight.grad, x.sum(0).expand(8, 8))
