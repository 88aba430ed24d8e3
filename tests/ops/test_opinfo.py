"""A seeded slice of OpInfo, which must fare as docs/operators.md says."""

import multiprocessing
import random
import re
from concurrent.futures import ProcessPoolExecutor

import pytest

from conformance.opinfo import checks, report
from taper import measured

PAGE = measured.read_page()
SEED = int(re.search(r"with seed (\d+)", PAGE)[1])
STATUSES = report.read_table(PAGE)


@pytest.fixture(scope="module")
def process():
    """Importing OpInfo changes PyTorch's global settings, which other tests must not see."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize("cell", random.Random(0).sample(sorted(STATUSES), 40), ids="-".join)
def test_the_table_is_true(cell, process):
    name, dtype, path = cell
    outcome = process.submit(checks.check, name, dtype, SEED, path).result()
    assert outcome.status == STATUSES[cell], outcome.detail
