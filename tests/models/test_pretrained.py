"""Whole models, unmodified, against eager PyTorch."""

import subprocess

import pytest
import torch

import taper
from benchmarks import models


@pytest.fixture(scope="module", params=models.MODELS)
def case(request):
    return models.load(request.param)


@pytest.fixture(scope="module")
def expected(case):
    return case.call(case.model)


@pytest.fixture(scope="module")
def exported(case):
    return torch.export.export(case.model, case.args, case.kwargs)


def test_compile(case, expected):
    program = taper.compile(case.model, case.args, kwargs=case.kwargs)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        actual = case.call(program)
    assert models.relative_error(actual, expected) <= models.TOLERANCE
    # PyTorch may wrap the results, but computes nothing.
    operators = {event.name for event in profile.events() if event.name.startswith("aten::")}
    assert operators <= {"aten::empty", "aten::empty_strided"}


@pytest.mark.parametrize("freeze", [False, True])
def test_torch_compile(case, expected, freeze):
    torch.compiler.reset()
    compiled = torch.compile(
        case.model, backend="taper", fullgraph=True, options={"freeze": freeze}
    )
    assert models.relative_error(case.call(compiled), expected) <= models.TOLERANCE


def test_stock_mlir_reads_the_linalg_export(exported, tmp_path):
    path = tmp_path / "model.mlirbc"
    taper.lower(exported, to="linalg").save(path)
    command = ["mlir-opt-22", "--mlir-elide-resource-strings-if-larger=64", path]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "linalg.matmul" in text


def test_one_program_serves_any_batch_and_length():
    model = models.load("minilm").model

    def make_batch(size, length):
        lengths = torch.randint(1, length + 1, (size, 1))
        mask = (torch.arange(length) < lengths).long()
        return {"input_ids": torch.randint(1000, 30000, mask.shape) * mask, "attention_mask": mask}

    example = make_batch(2, 16)
    axes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=512)}
    program = taper.compile(model, kwargs=example, dynamic_shapes=dict.fromkeys(example, axes))
    for length in range(2, 257):
        batch = make_batch(1 + length % 3, length)
        with torch.no_grad():
            error = models.relative_error(program(**batch), model(**batch))
        assert error <= models.TOLERANCE, f"length {length}"
