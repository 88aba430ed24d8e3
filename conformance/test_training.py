"""Training through `torch.compile` follows eager's loss for 50 steps."""

import pytest

from examples import train
from tests import training


@pytest.mark.parametrize("optimizer", train.OPTIMIZERS)
@pytest.mark.parametrize("name", train.MODELS)
def test_one_process(name, optimizer):
    training.check_training(name, optimizer, steps=50, depth=2)


@pytest.mark.parametrize(("name", "optimizer"), [("resnet", "sgd"), ("transformer", "adamw")])
def test_two_processes(name, optimizer):
    training.check_distributed_training(name, optimizer, steps=50, depth=2)
