"""Generated kernels stay inside their buffers, each of which lies between guard pages here."""

import pytest
import torch

import taper
from tests.core.paths import compare, parse, torch_dtype
from tests.core.random_graph import RandomGraph
from tests.cross.programs import GuardedProgram, prepare

nn = torch.nn


@pytest.mark.parametrize("seed", range(200, 260))
def test_random_graph(tmp_path, seed):
    graph = RandomGraph(seed).build()
    program = GuardedProgram(parse(graph.text()), tmp_path, [16, 32, 64][seed % 3])
    arguments = [torch.tensor(x.value).to(torch_dtype(x.element)) for x in graph.arguments]
    for actual, result in zip(program(*arguments), graph.results, strict=True):
        compare(actual, result)


#: Templates that only large shapes reach, at sizes that fill no vector or tile.
LAYERS = {
    "winograd": (lambda: nn.Conv2d(35, 37, 3, padding=1), (1, 35, 29, 31)),
    "strided": (lambda: nn.Conv2d(3, 21, 7, 2, 3), (2, 3, 45, 39)),
    "depthwise": (lambda: nn.Conv2d(19, 19, 5, padding=2, groups=19), (1, 19, 13, 23)),
    "deep": (lambda: nn.Linear(1031, 67), (29, 1031)),
    "one row": (lambda: nn.Linear(515, 1001), (1, 515)),
    "transformer": (
        lambda: nn.TransformerEncoderLayer(42, 2, 75, 0, batch_first=True),
        (2, 53, 42),
    ),
}


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("name", LAYERS)
def test_layer(tmp_path, name, vector_bytes):
    make, shape = LAYERS[name]
    model, x = make().eval(), torch.randn(shape)
    [y] = GuardedProgram(taper.lower(model, (x,), to="core"), tmp_path, vector_bytes)(x)
    torch.testing.assert_close(y, model(x), rtol=1e-4, atol=2e-5)


def test_one_element_too_many_is_caught(tmp_path):
    module = taper.lower(nn.Linear(7, 5, bias=False), (torch.ones(3, 7),), to="core")
    code, [weight], _ = module._native.cross_compile("guarded")
    with pytest.raises(AssertionError, match="status -11"):
        prepare(code, [weight[:-4]], tmp_path / "program.taper", GuardedProgram.RUNNERS[1])
