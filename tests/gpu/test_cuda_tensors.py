"""PyTorch makes CUDA tensors only on a GPU, so these are stand-ins and fakes."""

import torch
from torch._subclasses import FakeTensorMode

import taper
from tests.gpu.support import run_apart


def test_they_pass_without_a_copy_on_the_callers_stream(tmp_path):
    weight = torch.arange(100.0)

    def function(x, total):
        total += x
        return (x * weight).cumsum(0)

    inputs = torch.ones(100), torch.ones(100)
    taper.compile(function, inputs, target="cuda").save(tmp_path / "program")
    run_apart(f"""
        import numpy as np, pytest, taper
        from tests.gpu.cuda_tensors import Tensor, call, driver, install

        install()
        count = driver.simulatedCudaCount
        program, ones = taper.load("{tmp_path}/program"), np.ones(200, "float32")
        x, total = Tensor.upload(ones[:100]), Tensor.upload(ones, step=2)
        copied = count(b"uploads"), count(b"downloads")
        result = program(x, total)
        assert (count(b"uploads"), count(b"downloads")) == copied
        assert count(b"queued") > 2
        assert (result.view.device_type, result.view.device_id) == (2, 0)
        # This waits for that stream alone, and the simulator runs no other.
        assert result.download().tolist() == np.arange(100).cumsum().tolist()
        assert total.download().tolist() == [2, 1] * 100

        with pytest.raises(taper.Error, match="is on cuda:0, but the program runs on cuda:1"):
            taper.load("{tmp_path}/program", target="cuda:1")(x, total)
        call("cuStreamBeginCapture_v2", Tensor.stream, 0)
        with pytest.raises(taper.Error, match="cannot be captured in a CUDA graph"):
            program(x, total)
    """)


def test_a_trace_may_have_them():
    def function(x):
        return (x + torch.arange(3, device=x.device)).softmax(0).cpu()

    with FakeTensorMode():
        example = torch.empty(3, device="cuda")
    program = taper.compile(function, (example,), target="cuda")
    torch.testing.assert_close(program(torch.ones(3)), function(torch.ones(3)))
