"""Nested arguments and results, as compiled and as read back from a program file."""

import re
from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

import pytest
import torch
from torch.utils import _pytree as pytree
from transformers.modeling_outputs import BaseModelOutputWithPooling

import taper
from taper.structure import Argument, Result, Structure

A, B = torch.zeros(2), torch.ones(2)


class Pair(NamedTuple):
    left: object
    right: object


@dataclass
class Boxes:
    corners: object
    scores: object


pytree.register_dataclass(Boxes)


def describe(args=(), kwargs=None, result=None, names=()) -> Structure:
    def flatten(tree, kind):
        leaves, spec = pytree.tree_flatten(tree)
        indices = iter(range(len(leaves)))
        return spec, [kind(next(indices)) if torch.is_tensor(x) else x for x in leaves]

    inputs = flatten((args, kwargs or {}), Argument)
    return Structure.from_pytrees(*inputs, *flatten(result, Result), names)


def reload(structure: Structure) -> Structure:
    return Structure.from_json(structure.to_json())


@pytest.mark.parametrize(
    ("value", "saved"),
    [
        (A, None),
        ((A, [B, None], {"n": 3, (1, 2): 0.5}), None),
        (Pair(A, B), None),
        (BaseModelOutputWithPooling(last_hidden_state=A, pooler_output=B), None),
        (OrderedDict(b=A, a=B), {"b": A, "a": B}),
        (Boxes(A, B), {"corners": A, "scores": B}),
    ],
)
def test_rebuilds_results_and_unpacks_arguments(value, saved):
    structure = describe((value,), result=value)
    tensors = [leaf for leaf in pytree.tree_leaves(value) if torch.is_tensor(leaf)]
    for form, expected in [(structure, value), (reload(structure), saved or value)]:
        assert repr(form.result.build([], tensors)) == repr(expected)
        assert form.flatten((value,), {}, len(tensors)) == tensors


def test_keeps_the_fields_of_pytorchs_named_results():
    structure = describe(result=torch.max(A, 0))
    assert type(structure.result.build([], [A, B])) is torch.return_types.max
    loaded = reload(structure).result.build([], [A, B])
    assert loaded.values is A
    assert loaded.indices is B


def test_binds_arguments_as_the_source_did():
    structure = reload(describe((A,), {"scale": 2, "axes": (0, 1), "mask": B}, names=("x", "mask")))
    assert structure.flatten((A, B), {}, 2) == [A, B]
    assert structure.flatten((), {"mask": B, "x": A, "scale": 2}, 2) == [A, B]


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((), {}, "expected 2 arguments (x, *, scale), but argument 'x' is missing"),
        (({"a": [A]}, 2), {}, "but got 2 positional arguments"),
        (({"a": [A]},), {"x": A}, "got argument 'x' both by position and by name"),
        (({"a": [A]},), {"y": A}, "got an unknown argument 'y'"),
        (({"b": A},), {}, "'x': expected a dict with the keys ['a'], but got a dict with the keys"),
        (({"a": [A, B]},), {}, "'x['a']': expected a list of length 1, but got a list of length 2"),
        (({"a": [A]},), {"scale": 3}, "'scale': expected 2, which was fixed when"),
        (({"a": [A]},), {"scale": 2.0}, "was compiled, but got 2.0"),
    ],
)
def test_says_what_does_not_fit(args, kwargs, message):
    structure = describe(({"a": [A]},), {"scale": 2}, names=("x",))
    with pytest.raises(taper.Error, match=re.escape(message)):
        structure.flatten(args, kwargs, 1)


def test_refuses_to_save_an_arbitrary_constant():
    with pytest.raises(taper.UnsupportedError, match=r"unsupported constant or key torch\.int8"):
        describe((A, torch.int8)).to_json()
