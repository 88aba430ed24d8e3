"""The ways to run a model. Each returns a function that is compiled and has run once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

import taper
from benchmarks.models import Case

Function = Callable[..., Any]


def _warmed(case: Case, function: Function) -> Function:
    case.call(function)
    return function


def eager(case: Case) -> Function:
    return _warmed(case, case.model)


def inductor(case: Case) -> Function:
    from torch._inductor import config

    # Dynamo reads the setting too, so the back end's own option is not enough.
    with config.patch(freezing=True):
        return _warmed(case, torch.compile(case.model))


def program(case: Case) -> Function:
    threads = torch.get_num_threads()
    return _warmed(case, taper.compile(case.model, case.args, kwargs=case.kwargs, threads=threads))


def unfrozen(case: Case) -> Function:
    return _warmed(case, torch.compile(case.model, backend="taper"))


def frozen(case: Case) -> Function:
    return _warmed(case, torch.compile(case.model, backend="taper", options={"freeze": True}))


CONTENDERS: dict[str, Callable[[Case], Function]] = {
    "eager": eager,
    "inductor": inductor,
    "taper": program,
    "unfrozen": unfrozen,
    "frozen": frozen,
}
