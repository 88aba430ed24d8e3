"""`torch.taper`, and what PyTorch does with any device."""

import copy
import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_there_is_one_device():
    assert torch.taper.is_available() and torch.taper.device_count() == 1
    torch.taper.synchronize("taper:0")
    with pytest.raises(RuntimeError, match="no device taper:1"):
        torch.ones(1, device="taper:1")


@pytest.mark.parametrize("dtype", [torch.bool, torch.bfloat16, torch.cdouble, torch.float8_e5m2])
def test_copies_convert_and_broadcast(dtype):
    x = torch.arange(6.0).view(2, 3).T
    assert x.to("taper", dtype).to("cpu", torch.cdouble).equal(x.to(dtype).to(torch.cdouble))
    wide = torch.empty(4, 3, 2, dtype=dtype, device="taper").copy_(x.to("taper"))
    assert wide.cpu().to(torch.cdouble).equal(x.to(dtype).to(torch.cdouble).expand(4, 3, 2))


def test_memory_is_counted_and_reused(target):
    torch.taper.empty_cache()
    torch.taper.reset_peak_memory_stats()
    before = torch.taper.memory_allocated()
    x = torch.ones(1 << 18, device="taper")
    y = x.cumsum(0)
    address = y.data_ptr()
    assert torch.taper.memory_allocated() == before + (2 << 20)
    del y
    assert torch.empty_like(x).data_ptr() == address
    assert torch.taper.memory_allocated() == before + (1 << 20)
    # On a GPU the scan's working memory counts too.
    working = 0 if target == "cpu" else 4096
    assert 0 <= torch.taper.max_memory_allocated() - before - (2 << 20) <= working
    assert torch.taper.memory_reserved() >= before + (2 << 20)
    torch.taper.empty_cache()
    assert torch.taper.memory_reserved() == before + (1 << 20)
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 58, device="taper")


def test_seeds():
    def draw(**options):
        return torch.randn(1000, device="taper", **options).cpu()

    host = torch.get_rng_state()
    torch.taper.manual_seed(5)
    first, state, second = draw(), torch.taper.get_rng_state(), draw()
    assert torch.get_rng_state().equal(host)
    assert abs(torch.corrcoef(torch.stack([first, second]))[0, 1]) < 0.15
    assert abs(first.mean()) < 0.15 and abs(first.std() - 1) < 0.15
    torch.taper.set_rng_state(state)
    assert draw().equal(second)
    torch.manual_seed(5)
    assert draw().equal(first)
    assert draw(generator=torch.Generator("taper").manual_seed(5)).equal(first)
    assert torch.randperm(9, device="taper").sort().values.tolist() == [*range(9)]
    with pytest.raises(RuntimeError, match="'taper' device type for generator"):
        draw(generator=torch.Generator())


def test_save_and_load():
    x = torch.arange(6.0, device="taper").view(2, 3)
    file = io.BytesIO()
    torch.save({"x": x, "column": x[:, 1]}, file)
    for place, device in ((None, "taper"), ("cpu", "cpu")):
        file.seek(0)
        loaded = torch.load(file, map_location=place)
        loaded["column"].zero_()
        assert loaded["x"].device.type == device
        assert loaded["x"].tolist() == [[0, 0, 2], [3, 0, 5]]
    assert copy.deepcopy(x).equal(x)
    assert repr(x[0]) == "tensor([0., 1., 2.], device='taper:0')"


def test_threads():
    def train(seed):
        w = torch.full((64, 64), float(seed), device="taper", requires_grad=True)
        for _ in range(50):
            (w @ torch.eye(64, device="taper")).square().sum().backward()
        return w.grad.unique().tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(train, range(8))) == [[100 * seed] for seed in range(8)]


def test_another_version_of_pytorch():
    run_python("""
import pytest, torch, taper
torch.__version__ = "2.99.0"
with pytest.raises(ImportError, match=r"built for PyTorch 2.14.*this is PyTorch 2.99.0"):
    import taper.device
assert taper.compile(torch.neg, (torch.ones(2),))(torch.ones(2)).tolist() == [-1, -1]
""")


def test_a_late_import_and_the_disk_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TAPER_CACHE_DIR", str(tmp_path))
    files = []
    for size in (3, 8):
        run_python(f"""
import torch
from concurrent.futures import ThreadPoolExecutor
torch.ones(1, requires_grad=True).sum().backward()
import taper.device
x = torch.ones({size}, device="taper", requires_grad=True)
(x * x).sum().backward()
assert x.grad.tolist() == [2] * {size}
y, one = (x * x).view(-1).view(1, -1), torch.ones(1, {size}, device="taper")
ThreadPoolExecutor().submit(y.backward, one).result()
assert x.grad.tolist() == [4] * {size}
""")
        files.append({each: each.stat().st_ino for each in tmp_path.rglob("*") if each.is_file()})
    assert files[0] and files[0] == files[1]
