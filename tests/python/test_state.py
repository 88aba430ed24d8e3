"""Buffers that a model updates, which its program owns."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import taper

X = torch.randn(3, 2)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("steps", torch.tensor(0))
        self.register_buffer("cache", torch.zeros(200, 2, dtype=torch.bfloat16), persistent=False)

    def forward(self, x):
        self.cache.index_copy_(0, self.steps[None], x[:1].bfloat16())
        self.steps += 1
        return {"steps": self.steps.clone(), "sum": x + self.cache.float().sum(0)}


def test_state_is_carried_saved_and_copied(tmp_path):
    model = Counter()
    program = taper.compile(model, (X,))
    assert [spec.name for spec in program.inputs] == ["x"]
    torch.testing.assert_close(program(X), model(X))
    program.save(tmp_path / "counter.taper")
    twins = [program, taper.load(tmp_path / "counter.taper"), copy.deepcopy(program)]
    for x in (X * 2, X * 3):
        expected = model(x)
        for each in twins:
            torch.testing.assert_close(each(x), expected)

    for array in program.state.values():
        array[...] = 0
    assert isinstance(result := program(X.numpy())["steps"], np.ndarray) and result == 1

    with ThreadPoolExecutor(4) as pool:
        steps = list(pool.map(lambda _: int(program(X)["steps"]), range(199)))
    assert sorted(steps) == list(range(2, 201))
    with pytest.raises(taper.Error, match="index"):
        program(X)
    assert program.state["steps"] == 200


def test_batch_norm_trains():
    model = nn.BatchNorm1d(2)
    program = taper.compile(model, (X,))
    for x in (X, X * 2 + 1):
        torch.testing.assert_close(program(x), model(x))
    state = {name: torch.from_numpy(each) for name, each in program.state.items()}
    torch.testing.assert_close(state, dict(model.named_buffers()))


def test_state_that_shares_memory_is_refused():
    class Shared(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("whole", torch.zeros(4))
            self.register_buffer("part", self.whole[:2])

        def forward(self, x):
            self.whole.add_(1)
            return x + self.part

    with pytest.raises(taper.UnsupportedError, match=r"unsupported write"):
        taper.compile(Shared(), (X,))
