"""Whole models, after nothing but `.to("taper")`."""

import copy
import warnings

import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import taper
import taper.dynamo


def make_cnn():
    layers = [nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU(inplace=True)]
    layers += [nn.MaxPool2d(2), nn.Conv2d(8, 8, 3, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(8, 4)), torch.randn(6, 3, 12, 12)


def make_transformer():
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True)
    model = nn.Sequential(nn.Embedding(20, 16), layer, nn.Flatten(), nn.Linear(80, 4))
    return model, torch.randint(20, (6, 5))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(3, 5), nn.GRU(5, 4)

    def forward(self, x):
        return self.gru(self.lstm(x)[0])[1][0]


def train(model, x, device, steps=12, wrap=lambda model: model):
    model, x = copy.deepcopy(model).to(device), x.to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    forward, losses = wrap(model), []
    for _ in range(steps):
        loss = F.cross_entropy(forward(x), torch.arange(6, device=device) % 4)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.detach().cpu())
    assert losses[-1] < losses[0]
    with torch.no_grad():
        return torch.stack(losses), model.eval()(x).cpu()


@pytest.mark.parametrize(
    "make", [make_cnn, make_transformer, lambda: (Recurrent(), torch.randn(3, 6, 3))]
)
def test_training_follows_the_cpu(make):
    model, x = make()
    torch.testing.assert_close(
        train(model, x, "taper"), train(model, x, "cpu"), rtol=1e-4, atol=1e-4
    )


def test_a_move_keeps_each_parameter():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    weight = model[1].weight = model[0].weight
    model(torch.ones(2)).sum().backward()
    for device in ("taper", "cpu"):
        model.to(device)
        assert model[0].weight is weight and model[1].weight is weight
        assert weight.device.type == weight.grad.device.type == device
        model(torch.ones(2, device=device)).sum().backward()


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_draws_the_same_mask_again(reentrant):
    x = torch.ones(64, device="taper", requires_grad=True)
    y = checkpoint(F.dropout, x, use_reentrant=reentrant)
    y.sum().backward()
    assert x.grad.equal(y)


@torch.no_grad()
def test_an_encoder_with_padding():
    layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    model, x = nn.TransformerEncoder(layer, 1).eval(), torch.randn(2, 3, 8)
    mask = torch.tensor([[0, 0, 1], [0, 1, 1]]).bool()
    with warnings.catch_warnings(action="ignore"):
        expected = model(x, src_key_padding_mask=mask)
    actual = model.to("taper")(x.to("taper"), src_key_padding_mask=mask.to("taper"))
    torch.testing.assert_close(actual.cpu()[~mask], expected[~mask])


def test_generation():
    config = transformers.GPT2Config(n_layer=1, n_embd=16, n_head=2, vocab_size=50)
    config.initializer_range = 1.0
    model, prompt = transformers.GPT2LMHeadModel(config).eval(), torch.tensor([[1, 2, 3]])
    expected = model.generate(prompt, max_new_tokens=8, pad_token_id=0)
    actual = model.to("taper").generate(prompt.to("taper"), max_new_tokens=8, pad_token_id=0)
    assert actual.is_taper and actual.tolist() == expected.tolist()


def test_autocast_and_the_scaler():
    def run(device):
        w = torch.full((2, 2), 0.5, device=device, requires_grad=True)
        optimizer = torch.optim.SGD([w], lr=0.125)
        scaler, history = torch.amp.GradScaler(device, 2.0**17, growth_interval=2), []
        for _ in range(8):
            with torch.autocast(device, torch.float16):
                y = w @ torch.eye(2, device=device)
                loss = F.mse_loss(y, torch.full_like(w, 4))
            assert (y.dtype, loss.dtype) == (torch.float16, torch.float32)
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            history.append((scaler.get_scale(), w[0, 0].item()))
        return history

    expected = run("cpu")
    assert len({scale for scale, _ in expected}) > 1
    torch.testing.assert_close(run("taper"), expected)


def compile_whole(function):
    torch.compiler.reset()
    return torch.compile(function, backend="taper", fullgraph=True, options={"fallback": False})


def test_compiled_training():
    model, x = make_cnn()
    actual = train(model, x, "taper", wrap=compile_whole)
    torch.testing.assert_close(actual, train(model, x, "cpu"), rtol=1e-4, atol=1e-4)


def test_a_compiled_graph_copies_nothing():
    class Calls(TorchDispatchMode):
        names = ()

        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            self.names += (op.name(),)
            return op(*args, **(kwargs or {}))

    graphs = []
    x = torch.ones(1000, device="taper")

    def backend(graph, inputs):
        graphs.append(taper.dynamo.backend(graph, inputs))
        return graphs[-1]

    torch.compile(lambda x: x.mul_(2).sin(), backend=backend)(x)
    with Calls() as calls:
        [y] = graphs[0](x)
    assert calls.names == ()
    assert y.is_taper and x[0].item() == 4
    torch.testing.assert_close(y.cpu(), torch.full((1000,), 4.0).sin())


def test_a_compiled_graph_may_use_both_devices():
    x, scale = compile_whole(lambda x, y: (x * y, y + 1))(torch.ones(2).taper(), torch.tensor(3.0))
    assert (x.device.type, x.tolist(), scale.device.type, scale.item()) == (
        "taper",
        [3, 3],
        "cpu",
        4,
    )


def test_a_compiled_graph_draws_from_the_device():
    draw, samples = compile_whole(lambda: torch.randn(9, device="taper")), []
    for _ in range(2):
        torch.taper.manual_seed(1)
        samples.append(draw())
    assert samples[0].is_taper and samples[0].equal(samples[1]) and not samples[0].equal(draw())


def test_a_program_takes_and_gives_device_tensors():
    model, x = make_cnn()
    expected = model.eval()(x).detach()
    actual = taper.compile(model.to("taper"), (x.to("taper"),))(x.to("taper"))
    assert actual.is_taper
    torch.testing.assert_close(actual.cpu(), expected)


@torch.no_grad()
def test_a_program_keeps_the_autocast_that_it_was_compiled_under():
    model, x = nn.Linear(4, 4).to("taper"), torch.randn(2, 4, device="taper")
    with torch.autocast("taper", torch.bfloat16):
        program, expected = taper.compile(model, (x,)), model(x)
    assert expected.dtype == torch.bfloat16
    torch.testing.assert_close(program(x).cpu(), expected.cpu())
