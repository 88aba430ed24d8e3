"""Drivers that are missing, or offer less."""

import pytest
import torch

import taper
from tests.gpu.support import LIMITED_OPENCL, run_apart

REFUSE = """
    import taper
    assert all(each.name != "{0}:0" for each in taper.targets())
    try:
        taper.compile("unread.mlir", target="{0}")
    except taper.UnsupportedError as error:
        print(error)
"""


@pytest.mark.parametrize(
    ("target", "environment", "message"),
    [
        ("cuda", {"TAPER_CUDA_LIBRARY": "absent.so"}, "no CUDA driver was found: absent.so"),
        ("cuda", {"TAPER_CUDA_LIBRARY": "libm.so.6"}, "too old to have cuInit"),
        ("cuda", {"SIMULATED_CUDA_DEVICES": 0}, "the CUDA driver finds no device"),
        ("opencl", {"TAPER_OPENCL_LIBRARY": "absent.so"}, "no OpenCL driver was found: absent.so"),
        ("opencl", {"OCL_ICD_VENDORS": "absent.icd"}, "the loader lists no platform"),
        (
            "opencl",
            {"TAPER_OPENCL_LIBRARY": LIMITED_OPENCL, "LIMITED_IL_VERSION": ""},
            "takes no SPIR-V",
        ),
    ],
)
def test_a_missing_driver(target, environment, message):
    assert message in run_apart(REFUSE.format(target), **environment)


def test_a_small_gpu(tmp_path):
    taper.compile(torch.neg, (torch.ones(3).double(),), target="opencl").save(tmp_path / "double")
    taper.compile(torch.neg, (torch.ones(999),), target="opencl").save(tmp_path / "wide")
    code = f"""
        import pytest, torch, taper, taper.device
        from tests.gpu import test_templates as templates
        from tests.gpu.support import check, integers

        assert not (taper.targets()[-1].has_float16 or taper.targets()[-1].has_float64)
        for dtype in ("float16", "float64"):
            x = torch.ones(3, dtype=getattr(torch, dtype))
            with pytest.raises(taper.UnsupportedError, match=f"in {{dtype}}, which .* lacks"):
                taper.compile(torch.neg, (x,), target="opencl")
        for name, lack in (("double", "float64"), ("wide", "workgroups of 256 threads")):
            with pytest.raises(taper.Error, match=f"needs {{lack}}.* compile it for that device"):
                taper.load("{tmp_path}/" + name)

        templates.test_products("opencl", torch.bfloat16, (70, 45, 131))
        templates.test_the_largest_tiles("opencl", torch.float32)
        templates.test_attention("opencl", (33, 130, 80, 70), True)
        templates.test_reductions("opencl", (300, 257))
        templates.test_scans("opencl")
        templates.test_colliding_updates_apply_in_order("opencl", 700)
        # Fused whole, it would take more arguments than a kernel may.
        check("opencl", lambda *terms: sum(terms), *(integers(5) for _ in range(40)))

        taper.device.set_target("opencl")
        x = torch.arange(4, device="taper").float()
        assert (x * 0.25 + 2.5).clamp(max=3.0).tolist() == [2.5, 2.75, 3, 3]
        assert str(x).startswith("tensor([0., 1., 2., 3.]")
        for dtype in (torch.long, torch.bool, torch.int8):
            assert x.to(dtype).fill_(-2.5).tolist() == [torch.tensor(-2.5).to(dtype).item()] * 4
        scale = torch.compile(lambda x, factor: x * factor, backend="taper")
        assert [scale(x, factor)[3].item() for factor in (0.5, 1.5, 2.5)] == [1.5, 4.5, 7.5]
        with pytest.raises(NotImplementedError, match="float64"):
            x.double() + 1
        with pytest.raises(torch.OutOfMemoryError, match="allows 4194304 in one piece"):
            torch.empty(2 << 20, device="taper")
        with pytest.raises(torch.OutOfMemoryError, match="it has 16777216"):
            [torch.empty(1 << 20, device="taper") for _ in range(5)]
        assert torch.ones(1 << 20, device="taper").sum().item() == 1 << 20
    """
    limits = {
        "TYPE": 4,
        "EXTENSIONS": "",
        "MAX_WORK_GROUP_SIZE": 100,
        "LOCAL_MEM_SIZE": 8 << 10,
        "MAX_PARAMETER_SIZE": 256,
        "MAX_MEM_ALLOC_SIZE": 4 << 20,
        "GLOBAL_MEM_SIZE": 16 << 20,
    }
    environment = {f"LIMITED_{name}": value for name, value in limits.items()}
    run_apart(code, TAPER_OPENCL_LIBRARY=LIMITED_OPENCL, **environment)


def test_an_old_and_small_cuda_device(tmp_path):
    taper.compile(torch.neg, (torch.ones(3),), target="cuda").save(tmp_path / "new")
    code = f"""
        import pytest, torch, taper
        from tests.gpu import test_templates as templates
        from tests.gpu.support import check, count_simulated

        with pytest.raises(taper.Error, match="needs compute capability 8.0"):
            taper.load("{tmp_path}/new")
        templates.test_products("cuda", torch.float16, (70, 45, 131))
        templates.test_sorts("cuda", 1100)
        assert count_simulated("mma") == 0

        x, shapes = torch.ones(4), [{{0: torch.export.Dim("n")}}]
        program = taper.compile(lambda x: x.outer(x), (x,), target="cuda", dynamic_shapes=shapes)
        for size in (1000, 1020):
            with pytest.raises(taper.Error, match="out of memory on cuda:0 .* cannot allocate"):
                program(torch.ones(size * 2))
        assert program(x).sum() == 16
    """
    settings = {"CAPABILITY": 75, "MEMORY": 8 << 20, "GRID": 3}
    run_apart(code, **{f"SIMULATED_CUDA_{name}": value for name, value in settings.items()})


def test_the_eager_device_on_cuda():
    code = """
        import pytest, torch, taper, taper.device
        from tests.device.support import check
        from tests.gpu.support import count_simulated

        torch.taper.set_target("opencl")
        torch.taper.set_target("cuda:1")
        assert torch.taper.get_target() == "cuda:1"
        assert torch.taper.get_device_name() == f"Taper on {torch.taper.targets()[2].model}"
        x = torch.randn(6, 5, 4)
        check(lambda x: x[1:, ::2].xlogy_(x[:-1, ::2].abs().clone()).trunc(), x)
        check(lambda x: x.view(2, 3, 5, 2, 2, 1).expand(3, 2, -1, -1, -1, -1, -1, 2).mT + 1, x)
        with pytest.raises(RuntimeError, match="has been used on cuda:1, and cannot move to cpu"):
            torch.taper.set_target("cpu")

        y = x.to("taper")
        compiled = torch.compile(lambda x: x.cos().sum(1), backend="taper")
        compiled(y)
        before = count_simulated("uploads"), count_simulated("downloads")
        result = compiled(y * 2.5)
        assert (count_simulated("uploads"), count_simulated("downloads")) == before
        assert count_simulated("queued") > 0
        torch.testing.assert_close(result.cpu(), (x * 2.5).cos().sum(1))

        for target in ("cpu", "cuda:0"):
            with pytest.raises(taper.Error, match="sits on cuda:1, but the program runs on"):
                taper.compile(torch.neg, (x,), target=target)(y)
    """
    run_apart(code)
