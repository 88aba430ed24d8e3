"""A slice of `make conformance-random`."""

import pytest

from conformance.random_programs import checks
from conformance.random_programs.steps import generate


@pytest.mark.parametrize("seed", range(120))
def test_every_path_agrees_with_eager_mode(seed):
    outcomes = checks.check(seed, checks.LOADERS)
    for path, (status, detail) in outcomes.items():
        is_allowed = status == "unsupported" and path in ("tosa", "stablehlo")
        assert status == "pass" or is_allowed, f"{path}: {detail}\n{generate(seed).describe()}"


def test_a_seed_gives_one_program():
    assert generate(7).describe() == generate(7).describe() != generate(8).describe()


def test_a_small_error_is_a_difference():
    values = [each for seed in range(40) for each in generate(seed).results]
    floats = [x for x in values if x.tensors[0].numel() and x.tensors[0].element_size() >= 4]
    floats = [x for x in floats if x.dtype.is_floating_point]
    noticed = [checks.find_difference(x.tensors[0] + 0.01, x, 0) for x in floats]
    assert sum(map(bool, noticed)) > 0.9 * len(floats) > 20
