"""Programs whose course or sizes depend on their data."""

import collections
import math

import pytest
import torch
from torch._higher_order_ops import associative_scan, scan, while_loop
from torch._higher_order_ops import map as map_rows
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

import taper
from taper import dynamo, fx

X = torch.randn(4, 3)
ROWS = ({0: Dim.DYNAMIC},)


def branches(x):
    def write_through_view(x):
        y = x.sin()
        y[0].add_(1)
        return y, x[:, :2].clone()

    def nested(x):
        return torch.cond(x.shape[0] > 3, torch.cos, torch.exp, (x,)), x[:, :1] + torch.ones(1)

    return torch.cond(x.sum() > 0, write_through_view, nested, (x,))


def branches_in_a_region(x):
    x = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
    with torch.no_grad():
        return torch.cond(x[0, 0] > 0, torch.exp, torch.neg, (x,))


def branches_under_autocast(x):
    with torch.autocast("cpu", torch.bfloat16):
        y = torch.cond(x.sum() > 0, lambda x: x @ x.T, lambda x: x @ x.T * 2, (x,))
        with torch.autocast("cpu", enabled=False):
            return {"narrow": [y, None], "wide": (x @ x.T,)}


def composites_under_autocast(x):
    with torch.autocast("cpu", torch.bfloat16):
        y = torch.einsum("ij,kj->ik", x, x)
        return y, torch.tensordot(x, x.T, 1), torch.einsum("ij,jk->ik", y, x)


def mapped(x):
    sums = associative_scan(torch.add, x[0], 0, combine_mode="generic")
    return torch.vmap(lambda row: row @ sums)(x)


def loops(x):
    def double(count, y):
        return count + 1, y * 2 + x

    return while_loop(lambda count, y: y.abs().sum() < 50, double, (0, x.clone()))


def scans(x):
    def step(state, row):
        state = torch.tanh(state + row)
        return state, state.sum()

    return (
        scan(step, torch.zeros(3), x, reverse=True),
        map_rows(lambda row, bias: row.flip(0) + bias, x, x[0].clone()),
        associative_scan(lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (x.sin(), x.cos()), 0),
    )


@pytest.mark.parametrize(
    "function",
    [
        branches,
        branches_in_a_region,
        branches_under_autocast,
        composites_under_autocast,
        loops,
        scans,
    ],
)
def test_control_flow(function):
    with torch.enable_grad():
        program = taper.compile(function, (X,), dynamic_shapes=ROWS)
    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        for x in (X.abs(), -X.abs(), -X[:2].abs(), X.abs() * 100):
            torch.testing.assert_close(program(x), eager(function, x))


def eager(function, x):
    """Without the tracing that PyTorch's control flow starts by default."""
    with torch.compiler.set_stance("force_eager"):
        return function(x)


def test_vmap():
    torch.testing.assert_close(taper.compile(mapped, (X,))(X), eager(mapped, X))


def test_autocast_around_the_compilation():
    model = torch.nn.Linear(3, 2)
    with torch.autocast("cpu", torch.bfloat16):
        program, expected = taper.compile(model, (X,)), model(X)
        assert torch.is_autocast_enabled("cpu")
    torch.testing.assert_close(program(X), expected)


def test_control_flow_under_torch_compile():
    def f(x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        (y,) = while_loop(lambda y: y.abs().sum() < 50, lambda y: (y * 2,), (y,))
        return scan(lambda total, row: (total + row, total * row), torch.zeros(3), y)

    torch._dynamo.reset()
    run = torch.compile(f, backend=dynamo.backend, fullgraph=True, options={"fallback": False})
    with torch.no_grad():
        for x in (X.abs(), -X.abs()):
            torch.testing.assert_close(run(x), eager(f, x))


def test_gradient_of_a_loop_stacks_every_round():
    def f(x, rounds):
        def step(count, y):
            return count + 1, y.sin() + x

        return while_loop(lambda count, y: count < rounds, step, (rounds * 0, x.cos()))[1]

    torch._dynamo.reset()
    run = torch.compile(f, backend=dynamo.backend, fullgraph=True, options={"fallback": False})
    # PyTorch's own gradient is wrong after no rounds.
    torch.testing.assert_close(run(X.clone().requires_grad_(), torch.tensor(0)), X.cos())
    for rounds in (1, 2, 3, 8, 11):
        x = X.clone().requires_grad_()
        expected = x.cos()
        for _ in range(rounds):
            expected = expected.sin() + x
        results = run(x, torch.tensor(rounds)), expected
        torch.testing.assert_close(*((y, torch.autograd.grad(y.sum(), x)) for y in results))


def test_sizes_from_data():
    def f(x, count):
        n = count.item()
        torch._check(n >= 0)
        torch._check(n <= x.shape[0])
        torch._assert_async(x.isfinite().all(), "x must be finite")
        head = x[:n]
        return head * 2, head.sum(0), torch.arange(n + 1), torch.ones(2 * n, 2).flatten(), n

    program = taper.compile(f, (X, torch.tensor(2)))
    for count in map(torch.tensor, (0, 1, 4)):
        torch.testing.assert_close(program(X, count), f(X, count))
    with pytest.raises(taper.Error, match="<= 4"):
        program(X, torch.tensor(5))
    with pytest.raises(taper.Error, match="x must be finite"):
        program(X / 0, torch.tensor(1))


def test_positions_of_either_sign_from_data():
    def f(x, position):
        n = position.item()
        return x[n:] * 2, x.select(0, n) + 1

    program = taper.compile(f, (X, torch.tensor(1)))
    for position in map(torch.tensor, (0, 3, -1)):
        torch.testing.assert_close(program(X, position), f(X, position))
    with pytest.raises(taper.Error, match="out of range"):
        program(X, torch.tensor(4))


def test_arithmetic_on_items():
    def f(whole, real):
        n, r = whole.item(), real.item()
        return (
            (torch.sym_max(n, 3), torch.sym_min(r, 0.5), torch.sym_ite(n > 2, n, -n), abs(n), +n),
            (torch.sym_float(n) / 3, math.trunc(r), math.floor(r), math.ceil(r), round(r)),
            (n // 2, n % 3, r // 0.75, n**2, abs(r) ** 1.5, 2.0**r, n & 6, n | 1, n ^ 5),
            (torch._sym_sin(r), torch._sym_log2(abs(r)), torch.sym_sqrt(abs(r)), n > 0),
        )

    # torch.export refuses some of these, but torch.compile's graphs have them.
    graph = make_fx(f, tracing_mode="symbolic")(torch.tensor(1), torch.tensor(1.0))
    program = taper.compile(fx.stateless_fx_import(graph))
    for n, r in ((5, 2.5), (-7, -3.5), (0, 0.3)):
        inputs = torch.tensor(n), torch.tensor(r)
        torch.testing.assert_close(
            list(program(*inputs)), pytree.tree_leaves(f(*inputs)), rtol=1e-12, atol=0
        )
    with pytest.raises(taper.Error, match="math domain"):
        program(torch.tensor(1), torch.tensor(0.0))


class Routed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.expert = torch.nn.Linear(3, 3)

    def forward(self, x):
        x = torch.cond(x.sum() > 0, self.expert, lambda x: x * 2, (x,))
        chosen, y = x[:, 0] > 0, x.clone()
        y[chosen] = self.expert(x[chosen])
        values, inverse = x.sign().unique(return_inverse=True)
        steps = scan(lambda state, row: (self.expert(state + row), state * 2), torch.zeros(3), y)
        return x[chosen].softmax(1), (x > 0).nonzero(), values, values[inverse], steps


def test_a_saved_program_follows_its_data(tmp_path):
    model = Routed().requires_grad_(False)
    torch.export.save(torch.export.export(model, (X,), dynamic_shapes=ROWS), tmp_path / "a.pt2")
    program = taper.compile(tmp_path / "a.pt2")
    for x in (X.abs(), -X.abs(), torch.randn(7, 3)):
        torch.testing.assert_close(program(x), eager(model, x))


Pair = collections.namedtuple("Pair", ["left", "right"])
pytree._register_namedtuple(Pair, serialized_type_name="test_control_flow.Pair")


def test_a_saved_program_checks_the_guards_of_any_parameter(tmp_path):
    class Halves(torch.nn.Module):
        def forward(self, pair, *others, **named):
            parts = pair.right, others[0], named["last"]
            assert all(each.shape[0] % 2 == 0 for each in parts)
            return torch.cat([pair.left, *parts])

    def make(right, other, last):
        args = Pair(torch.randn(1), torch.randn(right)), torch.randn(other)
        return args, {"last": torch.randn(last)}

    args, kwargs = make(4, 6, 8)
    shapes = torch.export.ShapesCollection()
    for each in args[0].right, args[1], kwargs["last"]:
        shapes[each] = ROWS[0]
    exported = torch.export.export(Halves(), args, kwargs, dynamic_shapes=shapes)
    exported.example_inputs = None  # PyTorch would not unpickle a `Pair`.
    torch.export.save(exported, tmp_path / "a.pt2")
    program = taper.compile(tmp_path / "a.pt2")
    args, kwargs = make(2, 4, 6)
    torch.testing.assert_close(program(*args, **kwargs), Halves()(*args, **kwargs))
    for args, kwargs in make(3, 4, 6), make(2, 5, 6), make(2, 4, 7):
        with pytest.raises(taper.Error, match="% 2 == 0"):
            program(*args, **kwargs)


class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = torch.nn.LSTM(3, 4, batch_first=True, bidirectional=True)
        self.gru = torch.nn.GRU(8, 2, num_layers=2)

    def forward(self, x):
        y, state = self.lstm(x)
        z, last = self.gru(y.transpose(0, 1))
        # A write through a view has the program traced twice.
        z[..., 0].zero_()
        return y, state, z, last


def test_recurrent_networks_take_any_batch_and_length():
    model = Recurrent()
    shapes = ({0: Dim("batch"), 1: Dim("length")},)
    program = taper.compile(model, (torch.randn(2, 5, 3),), dynamic_shapes=shapes)
    for x in torch.randn(3, 9, 3), torch.randn(1, 1, 3):
        torch.testing.assert_close(program(x), model(x))


def test_an_empty_batch_leaves_the_running_statistics():
    model = torch.nn.BatchNorm1d(3)
    program = taper.compile(model, (X,), dynamic_shapes=({0: Dim("batch")},))
    for x in X, X[:0]:
        torch.testing.assert_close(program(x), model(x))
        state = {name: torch.from_numpy(each) for name, each in program.state.items()}
        torch.testing.assert_close(state, dict(model.named_buffers()))
