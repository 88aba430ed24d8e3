"""Programs whose course or sizes depend on their data."""

import math

import pytest
import torch
from torch._higher_order_ops import associative_scan, scan, while_loop
from torch._higher_order_ops import map as map_rows
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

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
    "function", [branches, branches_in_a_region, branches_under_autocast, loops, scans]
)
def test_control_flow(function):
    with torch.enable_grad():
        program = taper.compile(function, (X,), dynamic_shapes=ROWS)
    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        for x in (X.abs(), -X.abs(), -X[:2].abs(), X * 100):
            torch.testing.assert_close(program(x), eager(function, x))


def eager(function, x):
    """Without the tracing that PyTorch's control flow starts by default."""
    with torch.compiler.set_stance("force_eager"):
        return function(x)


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
            list(program(*inputs)), tree_leaves(f(*inputs)), rtol=1e-12, atol=0
        )
    with pytest.raises(taper.Error, match="math domain"):
        program(torch.tensor(1), torch.tensor(0.0))
