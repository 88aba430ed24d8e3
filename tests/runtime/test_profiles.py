"""`taper.profile`, and `taper bench --profile`."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import taper
from taper.cli import main


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    model = torch.nn.Sequential(torch.nn.Linear(32, 64, bias=False), torch.nn.ReLU())
    shapes = ({0: torch.export.Dim("rows")},)
    path = tmp_path_factory.mktemp("profiles") / "model.taper"
    taper.compile(model, (torch.ones(4, 32),), dynamic_shapes=shapes).save(path)
    return path


def test_launches_have_their_origin_and_costs(path):
    program = taper.load(path)
    with taper.profile() as profile:
        for rows in (5, 7, 7):
            program(torch.ones(rows, 32))
    program(torch.ones(9, 32))
    first, second, _ = profile.launches
    assert (first.kernel, first.operator, first.module) == (
        "matmul ?x64 over 32",
        "aten.linear",
        "0",
    )
    assert (first.operations, second.operations) == (2 * 5 * 32 * 64, 2 * 7 * 32 * 64)
    assert first.bytes == 4 * (5 * 32 + 32 * 64 + 5 * 64)
    assert first.start == 0 < first.seconds <= second.start
    assert sorted(each.operations for each in profile.summarise()) == [
        first.operations,
        2 * second.operations,
    ]


def test_a_profile_belongs_to_one_thread(path):
    program = taper.load(path)
    with taper.profile() as profile, ThreadPoolExecutor(1) as pool:
        pool.submit(program, torch.ones(2, 32)).result()
        with pytest.raises(taper.Error, match="profiled already"), taper.profile():
            pass
        with pytest.raises(taper.Error, match="read it after that"):
            profile.summarise()
    assert not profile.launches
    with pytest.raises(taper.Error, match="expected the path of a file"):
        profile.save_trace(None)


def test_the_command(path, tmp_path, capsys):
    np.save(tmp_path / "x.npy", np.ones((3, 32), "float32"))
    command = ["bench", str(path), str(tmp_path / "x.npy"), "--runs", "3", "--profile", "--trace"]
    assert main([*command, str(tmp_path / "trace.json")]) == 0
    assert "matmul ?x64 over 32  aten.linear  0" in capsys.readouterr().out
    (event,) = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert (event["ph"], event["name"], event["args"]["operations"]) == ("X", "0", 2 * 3 * 32 * 64)
    assert main([*command, str(tmp_path / "absent" / "trace.json")]) == 1


def test_a_kernel_that_writes_a_result_has_its_operator():
    program = taper.compile(lambda x: (x.exp(), x.sin()), (torch.ones(2),))
    with taper.profile() as profile:
        program(torch.ones(2))
    assert sorted(each.operator for each in profile.launches) == ["aten.exp", "aten.sin"]
