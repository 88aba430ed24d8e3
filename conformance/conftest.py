"""Whole models, too slow for every change: each is traced once, and checked against eager."""

import pytest
import torch
from torch.utils import _pytree as pytree

from benchmarks import models


class Traced:
    def __init__(self, name):
        case = models.load(name)
        self.exported = models.export(case)
        self.arguments = pytree.tree_leaves((case.args, case.kwargs))
        self.inputs = list(filter(torch.is_tensor, self.arguments))
        self.expected = pytree.tree_leaves(case.call(case.model))

    def check(self, results):
        results = [torch.as_tensor(each) for each in results]
        assert models.relative_error(results, self.expected) <= models.TOLERANCE


@pytest.fixture(scope="session", params=models.MODELS)
def traced(request):
    return Traced(request.param)
