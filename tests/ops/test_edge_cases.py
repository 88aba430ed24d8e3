"""Runs the programs of tests/cases/edge_cases.py, whose answers are easy to get wrong."""

from functools import lru_cache

import pytest
import torch
from torch.utils import _pytree as pytree

import taper
from tests.cases.edge_cases import CASES
from tests.ops.harness import assert_same, call_export
from tests.tosa.runner import limits


def make(name):
    torch.manual_seed(0)
    return CASES[name]()


@lru_cache(maxsize=1)
def lower(name):
    return taper.lower(*make(name), to="core")


@pytest.mark.parametrize("path", ["cpu", "linalg"])
@pytest.mark.parametrize("name", CASES)
def test_edge_case(name, path):
    module = lower(name)
    program = taper.compile(taper.lower(module, to="linalg") if path == "linalg" else module)
    function, eager_inputs = make(name)
    _, inputs = make(name)
    assert_same(pytree.tree_leaves(program(*inputs)), pytree.tree_leaves(function(*eager_inputs)))
    assert_same(inputs, eager_inputs)


@pytest.mark.parametrize("path", ["tosa", "stablehlo"])
@pytest.mark.parametrize("name", CASES)
def test_edge_case_exported(name, path):
    function, eager_inputs = make(name)
    _, inputs = make(name)
    with limits(path, f"test_edge_cases: {name}") as options:
        results = call_export(lower(name), path, inputs, **options)
    assert_same(results, pytree.tree_leaves(function(*eager_inputs)))
    assert_same(inputs, eager_inputs)
