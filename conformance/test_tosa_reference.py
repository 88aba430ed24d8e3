"""Runs the export on TOSA's reference model, which `make conformance` puts on the path."""

import subprocess

import numpy as np
import pytest
import torch

import taper
from tests.ops.harness import assert_same
from tests.tosa import test_numbers as numbers
from tests.tosa.test_export import Encoder, Residual


class Remainder(torch.nn.Module):
    def forward(self, x):
        return (x * 1e20) % 0.3 + x // 0.1


class Cache(torch.nn.Module):
    def forward(self, x):
        return x.index_put(((x[:5, 0] > 0).int() * 7,), x[5:10], accumulate=True)


class Joined(torch.nn.Module):
    """A function's results as one tensor, so that one graph holds many probes."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return torch.cat([each.to(x.dtype).flatten() for each in self.function(x)])


MODELS = {
    "rounded": lambda: (Joined(numbers.rounded), numbers.rows_to_round()),
    "powers": lambda: (Joined(numbers.powers), numbers.hard_powers()),
    "wrapping": lambda: (Joined(numbers.wrapping), numbers.hard_integers()),
    "remainder": lambda: (Remainder(), torch.randn(500)),
    "cache": lambda: (Cache(), torch.randn(512, 3)),
    "residual": lambda: (Residual(), torch.randn(2, 3, 32, 32)),
    "encoder": lambda: (Encoder(), torch.randint(11, (2, 5), dtype=torch.int32)),
}


@pytest.mark.filterwarnings("ignore:.*the TOSA export narrows")
@pytest.mark.parametrize("name", MODELS)
def test_the_reference_model_agrees(name, tmp_path):
    torch.manual_seed(0)
    model, x = MODELS[name]()
    taper.lower(model.eval(), (x,), to="tosa").save(tmp_path / "model.mlir")
    np.save(tmp_path / "x.npy", x.numpy())
    for command in (
        # The tools' MLIR prints some ops in another way.
        "mlir-opt-22 --mlir-print-op-generic model.mlir -o generic.mlir",
        "tosa-translate --serialize generic.mlir -o model.tosa",
        "tosa_reference_model --flatbuffer_dir . --output_dir . --tosa_file model.tosa "
        "--ifm_name TosaInput_0 --ifm_file x.npy --ofm_name TosaOutput_0 --ofm_file y.npy",
    ):
        subprocess.run(command.split(), cwd=tmp_path, check=True)
    expected = model(x).detach()
    assert_same([torch.from_numpy(np.load(tmp_path / "y.npy")).to(expected.dtype)], [expected])
