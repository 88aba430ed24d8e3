"""Runs `examples/train.py`, and compares its losses with eager's."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from examples import train
from tests.activity import watch_programs


def check_losses(losses, steps):
    compiled, eager = zip(*losses, strict=True)
    assert len(compiled) == steps
    assert compiled == pytest.approx(eager, rel=1e-3)
    assert eager[-1] < eager[0]


def check_training(name, optimizer, steps, depth):
    losses = []
    with watch_programs() as activity:
        for pair in train.train(name, optimizer, steps, depth):
            losses.append(pair)
            # Forward, backward and the update, which writes to every parameter.
            assert len(activity.calls) == 3
            update = activity.calls.pop()
            activity.calls.clear()
    model = train.MODELS[name][0](depth)
    assert sum(each.is_mutated for each in update.inputs) >= 2 * len(list(model.parameters()))
    # SGD's first step makes its momentum, and so is a graph of its own.
    assert len(activity.compiled) <= 4
    check_losses(losses, steps)


def check_distributed_training(name, optimizer, steps, depth):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"),
        *("--master-addr=127.0.0.1", f"--master-port={port}", Path(train.__file__)),
        *(name, f"--optimizer={optimizer}", f"--steps={steps}", f"--depth={depth}"),
    ]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    run = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    pairs = re.findall(r"Taper (\S+)  eager (\S+)", run.stdout)
    check_losses([tuple(map(float, pair)) for pair in pairs], steps)
