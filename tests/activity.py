"""Watches what `torch.compile` has Taper compile and run."""

import contextlib
from dataclasses import dataclass, field
from unittest import mock

import torch

import taper
from taper import dynamo


@dataclass
class Activity:
    #: The programs that `torch.compile` made, and the one that each call ran.
    compiled: list[taper.Program] = field(default_factory=list)
    calls: list[taper.Program] = field(default_factory=list)


@contextlib.contextmanager
def watch_programs():
    activity = Activity()

    class Watched(taper.Program):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            activity.compiled.append(self)

        def call_flat(self, *args, **kwargs):
            activity.calls.append(self)
            return super().call_flat(*args, **kwargs)

    torch.compiler.reset()
    with mock.patch.object(dynamo, "Program", Watched):
        yield activity
