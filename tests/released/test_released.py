"""Files that each release wrote, which every later one must load. Never write them again.

`python -m tests.released.test_released` adds a folder for the installed version.
"""

from importlib import metadata
from pathlib import Path

import pytest
import torch

import taper
from tests.cross.programs import find_neon_runner, run_saved

HERE = Path(__file__).parent
RELEASES = sorted(path.name for path in HERE.glob("[0-9]*"))
# A program records where its lines are, so these have no place on any machine.
SOURCE = """
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.arange(-20.0, 20).reshape(8, 5) / 8)
        self.register_buffer("calls", torch.tensor(40))

    def forward(self, x, rows, total):
        self.calls += 1
        total += x.sum(0)
        scores = (x @ self.weight).sin().softmax(-1)[rows]
        return {"scores": scores.half(), "calls": self.calls * 1, "noise": torch.rand(3)}
"""


def make_model():
    scope = {"torch": torch}
    exec(compile(SOURCE, "model.py", "exec"), scope)
    return scope["Model"]()


def make_inputs(batch):
    return torch.arange(8.0 * batch).reshape(batch, 8) / 16, torch.tensor([1, 0]), torch.ones(8)


@pytest.mark.parametrize("release", RELEASES)
def test_a_program_for_x86_64_runs(release):
    program, model = taper.load(HERE / release / "x86_64.taper", verify=True), make_model()
    for batch in (2, 7):
        inputs, same = make_inputs(batch), make_inputs(batch)
        actual, expected = program(*inputs), model(*same)
        assert all(0 <= each < 1 for each in actual.pop("noise"))
        del expected["noise"]
        torch.testing.assert_close((actual, inputs), (expected, same))
    with pytest.raises(taper.Error, match=r"model\.py:11.* 9 "):
        program(inputs[0], torch.tensor([9, 0]), inputs[2])


@pytest.mark.parametrize("release", RELEASES)
def test_a_program_for_aarch64_runs(release, tmp_path):
    (tmp_path / "model.taper").symlink_to(HERE / release / "aarch64.taper")
    inputs = [*make_inputs(3), torch.tensor(40)]
    (scores, calls, *_), _ = run_saved(find_neon_runner(), tmp_path / "model.taper", inputs)
    expected = make_model()(*make_inputs(3))
    torch.testing.assert_close((scores, calls), (expected["scores"], expected["calls"]))


def test_this_version_has_its_files():
    assert metadata.version("torch-taper") in RELEASES


if __name__ == "__main__":
    folder = HERE / metadata.version("torch-taper")
    folder.mkdir()
    for architecture, cpu in (("x86_64", "x86-64"), ("aarch64", "cortex-a53")):
        shapes = ({0: torch.export.Dim("batch")}, None, None)
        path = folder / f"{architecture}.taper"
        taper.build(make_model(), make_inputs(2), dynamic_shapes=shapes, output=path, cpu=cpu)
