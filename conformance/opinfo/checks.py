"""Checks one entry, for one dtype, on each path."""

import functools
import traceback
import warnings
from typing import NamedTuple

import torch

import taper
from conformance.opinfo import device, dynamic, errors, gradients, samples, traces
from conformance.opinfo.compare import find_difference
from tests import stablehlo_runner


class Outcome(NamedTuple):
    #: "pass", "unsupported", "uncounted", "wrong", "error" or "crash".
    status: str
    detail: str = ""


def _run_program(source, inputs, target="cpu"):
    return taper.compile(source, target=target, threads=1)(*inputs)


def _run_stablehlo(program, inputs):
    text = str(taper.lower(program, to="stablehlo"))
    if "taper.arguments" in text:
        raise taper.UnsupportedError("a custom operator is left to the export's consumer")
    seeds = [torch.zeros(2, dtype=torch.int32)] if "taper.random" in text else []
    computed = iter(stablehlo_runner.run(text, *inputs, *seeds))
    leaves = program.graph.output_node().args[0]
    return [next(computed) if isinstance(each, torch.fx.Node) else each for each in leaves]


#: From an exported program and its inputs to its flat results.
RUNNERS = {
    "cpu": _run_program,
    "opencl": functools.partial(_run_program, target="opencl"),
    "linalg": lambda program, inputs: _run_program(taper.lower(program, to="linalg"), inputs),
    "stablehlo": _run_stablehlo,
    "tosa": lambda program, inputs: _run_program(taper.lower(program, to="tosa"), inputs),
}
PATHS = [*RUNNERS, "dynamic", "errors", "gradient", "device"]


def judge(find_fault):
    """Runs a function that describes a wrong answer, or returns None."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            fault = find_fault()
    except traces.UncountedError as error:
        return Outcome("uncounted", str(error))
    except taper.UnsupportedError as error:
        return Outcome("unsupported", str(error))
    except taper.Error as error:
        return Outcome("error", str(error))
    except Exception:
        return Outcome("error", traceback.format_exc(-2))
    return Outcome("wrong", fault) if fault else Outcome("pass")


@functools.lru_cache(maxsize=1)
def _prepare(name, dtype, seed, count):
    calls = samples.draw(name, getattr(torch, dtype), seed, count=count)
    if calls is None:
        raise traces.UncountedError("no dense, deterministic sample")
    suffix = "" if count == samples.COUNT else f"-{count}"
    return calls, traces.trace(calls, f"{name}-{dtype}-{seed}{suffix}")


def _find_fault(name, dtype, seed, path, count):
    calls, program = _prepare(name, dtype, seed, count)

    def run(function, inputs):
        # StableHLO gives the new value of an argument as a result.
        return [*function(inputs), *(() if path == "stablehlo" else inputs)]

    @functools.cache
    def get_exact():
        try:
            return run(lambda inputs: calls(*inputs), calls.make_inputs(widen=True))
        except Exception:
            return None

    actual = run(functools.partial(RUNNERS[path], program), calls.make_inputs())
    expected = run(lambda inputs: calls(*inputs), calls.make_inputs())
    return find_difference(actual, expected, get_exact)


def check(name, dtype, seed, path, count=samples.COUNT):
    if path == "gradient":
        return judge(functools.partial(gradients.find_fault, name, dtype, seed, count))
    if path == "device":
        return judge(functools.partial(device.find_fault, name, dtype, seed, count))
    if path == "dynamic":
        return judge(functools.partial(dynamic.find_fault, name, dtype, seed))
    if path == "errors":
        return judge(functools.partial(errors.find_accepted, name))
    return judge(functools.partial(_find_fault, name, dtype, seed, path, count))
