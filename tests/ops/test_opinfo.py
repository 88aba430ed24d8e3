"""A seeded slice of OpInfo, which must fare as docs/operators.md says."""

import random
import re

import pytest

from conformance.opinfo import checks, report
from taper import measured

PAGE = measured.read_page()
SEED = int(re.search(r"with seed (\d+)", PAGE)[1])
STATUSES = report.read_table(PAGE)


@pytest.mark.parametrize("cell", random.Random(0).sample(sorted(STATUSES), 40), ids="-".join)
def test_the_table_is_true(cell):
    name, dtype, path = cell
    outcome = checks.check(name, dtype, SEED, path)
    assert outcome.status == STATUSES[cell], outcome.detail
