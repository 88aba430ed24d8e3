"""Settings for every test."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

import taper

SIMULATED_CUDA = str(Path(__file__).parents[1] / "build/tests/gpu/simulator/libsimulated_cuda.so")


def pytest_addoption(parser):
    parser.addoption(
        "--target", help="run the tests of the path 'cpu' and of the device on this GPU instead"
    )


def pytest_collection_modifyitems(config, items):
    def compiles(item):
        params = item.callspec.params if hasattr(item, "callspec") else {}
        return params.get("path") == "cpu" or item.path.parent.name == "device"

    if config.getoption("target", None):
        config.hook.pytest_deselected(items=[item for item in items if not compiles(item)])
        items[:] = filter(compiles, items)


@pytest.fixture(autouse=True, scope="session")
def target(request) -> Iterator[str]:
    chosen = request.config.getoption("target", None) or "cpu"
    with pytest.MonkeyPatch.context() as patch:
        # Naming the real driver here runs the tests on a GPU.
        patch.setenv("TAPER_CUDA_LIBRARY", os.environ.get("TAPER_CUDA_LIBRARY", SIMULATED_CUDA))
        patch.setitem(taper.compile.__kwdefaults__, "target", chosen)
        yield chosen


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Each run compiles afresh, and leaves the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TAPER_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
