"""A seeded slice of OpInfo, which must fare as docs/operators.md says."""

import multiprocessing
import random
import re
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch

from conformance.opinfo import checks, report, standards
from conformance.opinfo.compare import find_difference
from taper import measured

PAGE = measured.read_page()
SEED = int(re.search(r"with seed (\d+)", PAGE)[1])
STATUSES = report.read_table(PAGE)


@pytest.fixture(scope="module")
def process():
    """Importing OpInfo changes PyTorch's global settings, which other tests must not see."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


def draw_cells(count, on_gpu):
    cells = [cell for cell in sorted(STATUSES) if (cell[2] == "opencl") == on_gpu]
    return pytest.mark.parametrize("cell", random.Random(0).sample(cells, count), ids="-".join)


def check_cell(cell, process):
    name, dtype, path = cell
    outcome = process.submit(checks.check, name, dtype, SEED, path).result()
    assert outcome.status == STATUSES[cell], outcome.detail


@draw_cells(40, on_gpu=False)
def test_the_table_is_true(cell, process):
    check_cell(cell, process)


def test_the_table_meets_the_standards():
    assert {cell[1:] for cell in STATUSES} == set(report.COLUMNS)
    assert not list(standards.find_shortfalls(STATUSES, is_whole=True))


def test_a_run_that_refuses_everything_falls_short():
    refused = {("abs", "float32", "cpu"): "unsupported"}
    assert list(standards.find_shortfalls(refused, is_whole=True))


def test_a_huge_element_excuses_no_other():
    x = torch.tensor([60.0, 0, 1])
    wrong = torch.stack([x[0].exp(), torch.tensor(12345.0), x[2].exp()])
    assert "1 of 3 differ" in find_difference([wrong], [x.exp()], lambda: [x.double().exp()])
