"""Checks Taper's packed programs against PyTorch, and times them beside eager and Inductor."""

from __future__ import annotations

import argparse
import copy
import ctypes
import fnmatch
import functools
import json
import multiprocessing
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from benchmarks.pack import cases
else:
    import cases

HERE = Path(__file__).resolve().parent
#: In the order of `TaperDType`, with gaps for those that no case has.
DTYPES = {torch.bool: 0, torch.int64: 4, torch.uint8: 5}
DTYPES |= {torch.float16: 9, torch.bfloat16: 10, torch.float32: 11}
#: Of the largest error, over the largest element of PyTorch's float32 result on the CPU.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 2e-2}


class TaperError(Exception):
    pass


class TaperTensor(ctypes.Structure):
    _fields_ = (
        *(("data", c_void_p), ("dtype", c_int), ("rank", c_size_t)),
        *(("sizes", POINTER(c_int64)), ("strides", POINTER(c_int64))),
    )


def describe(tensors: Sequence[torch.Tensor]) -> Any:
    def describe_one(x: torch.Tensor) -> TaperTensor:
        axes = c_int64 * x.dim()
        strides = axes(*(stride * x.element_size() for stride in x.stride()))
        return TaperTensor(x.data_ptr(), DTYPES[x.dtype], x.dim(), axes(*x.shape), strides)

    return (TaperTensor * len(tensors))(*map(describe_one, tensors))


class Runtime:
    def __init__(self, api: str) -> None:
        self._library = ctypes.CDLL(str(HERE / "libtaper_pack.so"))
        name, capability = c_char_p(), c_int64()
        self.call("describe", api.encode(), byref(name), byref(capability))
        self.device_name = (name.value or b"").decode()
        kinds = [f"sm_{each}" for each in (90, 80, 60) if each <= capability.value]
        self.kind = "spirv" if api == "opencl" else (*kinds, "sm_60")[0]

    def call(self, name: str, *arguments: Any) -> None:
        function = getattr(self._library, f"taper_pack_{name}")
        function.restype = c_char_p
        if error := function(*arguments):
            raise TaperError(error.decode(errors="replace"))

    def load(self, name: str, model: torch.nn.Module) -> c_void_p:
        state = model.state_dict()
        weights = [
            state[each] if isinstance(each, str) else torch.tensor(each, dtype=torch.uint8)
            for each in json.loads((HERE / f"programs/{name}.json").read_text())
        ]
        code, program = (HERE / f"programs/{name}.{self.kind}").read_bytes(), c_void_p()
        sizes = c_size_t(len(code)), c_size_t(len(weights))
        self.call("load", code, sizes[0], describe(weights), sizes[1], byref(program))
        return program

    def bind(self, program: c_void_p, inputs: Sequence[torch.Tensor]) -> Callable[[], None]:
        """The inputs must outlive the call."""
        is_cuda = inputs[0].is_cuda
        stream = c_void_p(torch.cuda.current_stream().cuda_stream if is_cuda else 0)
        arguments = program, describe(inputs), c_size_t(len(inputs)), c_bool(is_cuda), stream
        return lambda: self.call("run", *arguments)


def find_error(runtime: Runtime, program: c_void_p, case: cases.Case) -> float:
    """Of the last call, as a share of the tolerance."""
    narrow = [x for x in (*case.inputs, *case.model.parameters()) if x.is_floating_point()]
    inputs = [x.float() if x.is_floating_point() else x for x in case.inputs]
    results = copy.deepcopy(case.model).float()(*inputs)
    worst = 0.0
    for index, expected in enumerate(results if isinstance(results, tuple) else [results]):
        dtype = narrow[0].dtype if expected.is_floating_point() else expected.dtype
        actual = torch.empty(expected.shape, dtype=dtype)
        runtime.call("read", program, c_size_t(index), describe([actual]))
        error = float((actual.double() - expected).abs().max() / expected.abs().max())
        # Integers must be equal, and NaN is wrong.
        share = error / TOLERANCES.get(dtype, 1e-300)
        worst = max(worst, share if share == share else float("inf"))
    return worst


def time_in_turns(
    calls: dict[str, Callable[[], object]], wait: Callable[[], None], rounds: int
) -> dict[str, float]:
    """The median milliseconds from a call to the end of its work."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            for repeat in range(6):
                start = time.perf_counter()
                call()
                wait()
                # The first finds the caches full of another's data.
                times[name] += [1e3 * (time.perf_counter() - start)] * (repeat > 0)
    return {name: statistics.median(each) for name, each in times.items() if each}


def add_peers(
    calls: dict[str, Callable[[], object]],
    model: torch.nn.Module,
    inputs: Sequence[torch.Tensor],
    outcome: dict[str, Any],
) -> None:
    """One that fails, as bfloat16 does on an old GPU, leaves a note instead."""
    for name in ("eager", "inductor"):
        try:
            peer = model.cuda() if name == "eager" else torch.compile(model)
            call = functools.partial(peer, *inputs)
            call()
            calls[name] = call
        except Exception as error:
            outcome["note"] = f"{name} fails: {error!r:.200}"


@torch.no_grad()
def measure(name: str, device: str, options: argparse.Namespace) -> Any:
    # Taper computes float32 as float32, so its peers must too.
    torch.backends.cudnn.allow_tf32 = False
    torch.compiler.reset()
    runtime = Runtime(options.target)
    case = cases.make(name, options.seed)
    program = runtime.load(name, case.model)
    try:
        if case.refused:
            faulty = [x.to(device) for x in case.refused[0]]
            try:
                runtime.bind(program, faulty)()
            except TaperError as error:
                if case.refused[1] not in str(error):
                    raise
            else:
                raise TaperError("it takes inputs that it should refuse")
        inputs = [x.to(device) for x in case.inputs]
        calls: dict[str, Callable[[], object]] = {"taper": runtime.bind(program, inputs)}
        calls["taper"]()
        outcome: dict[str, Any] = {"error": find_error(runtime, program, case)}
        if device == "cuda" and options.rounds:
            add_peers(calls, case.model, inputs, outcome)
        # All contenders share the GPU's primary context.
        return outcome | time_in_turns(calls, lambda: runtime.call("wait", program), options.rounds)
    finally:
        runtime.call("free", program)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="*", help="cases, with * as in a shell")
    parser.add_argument("--target", choices=["cuda", "opencl"], default="cuda")
    parser.add_argument("--seed", type=int, default=1, help="for the weights and the inputs")
    parser.add_argument("--rounds", type=int, default=20, help="0 only checks")
    parser.add_argument("--json", type=Path, help="also write the outcomes there")
    options = parser.parse_args()
    names = [x for x in cases.NAMES if (HERE / f"programs/{x}.json").exists()]
    if not (names := fnmatch.filter(names, options.only)):
        parser.error(f"no packed case matches {options.only!r}")
    try:
        runtime = Runtime(options.target)
    except TaperError as error:
        parser.exit(1, f"{error}\n")
    # Otherwise the inputs are copied on each call, and there is no peer to time.
    device = "cuda" if options.target == "cuda" and torch.cuda.is_available() else "cpu"
    print(
        f"{runtime.device_name}, code for {runtime.kind}, PyTorch {torch.__version__} on {device}"
    )
    print(f"{'case':20}{'result':8}{'of limit':>9}{'Taper ms':>10}{'eager':>10}{'Inductor':>10}")
    outcomes = {}
    pool = None
    for name in names:
        # A fault in a kernel spoils its process, so a failure brings a new one.
        pool = pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            outcome = pool.submit(measure, name, device, options).result()
        except (TaperError, RuntimeError) as error:
            outcome = {"error": float("inf"), "note": str(error)}
            pool.shutdown()
            pool = None
        outcomes[name] = outcome | {"passes": outcome["error"] <= 1}
        cells = (f"{outcome[x]:10.3f}" for x in ("taper", "eager", "inductor") if x in outcome)
        verdict = "right" if outcomes[name]["passes"] else "WRONG"
        line = f"{name:20}{verdict:8}{outcome['error']:9.2g}{''.join(cells)}"
        print(line, outcome.get("note", ""), flush=True)
    if options.json:
        options.json.write_text(json.dumps(outcomes, indent=1))
    return 0 if all(each["passes"] for each in outcomes.values()) else 1


if __name__ == "__main__":
    raise SystemExit(main())
