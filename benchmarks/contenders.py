"""The ways to run a model, one call at a time in float32.

Tuning does not help every model, so a peer runs as it comes, and tuned under its name with a "+".
A contender imports only what it needs, so that its process's memory is its own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from benchmarks.models import Case

#: Runs the model once, and gives its outputs in any nesting.
Call = Callable[[], Any]


@dataclass
class Job:
    model: str
    #: Where `benchmarks.prepare` has written the model's files.
    folder: Path
    threads: int

    @cached_property
    def case(self) -> Case:
        import torch

        from benchmarks import models

        torch.set_num_threads(self.threads)
        return models.load(self.model)

    @property
    def onnx(self) -> str:
        return str(self.folder / "model.onnx")

    def read(self, name: str) -> Sequence[NDArray[Any]]:
        with np.load(self.folder / f"{name}.npz") as arrays:
            return list(arrays.values())


def _bind(job: Job, function: Callable[..., Any]) -> Call:
    return lambda: job.case.call(function)


def eager(job: Job) -> Call:
    return _bind(job, job.case.model)


def tuned_eager(job: Job) -> Call:
    import torch

    from benchmarks.models import to_channels_last

    case = to_channels_last(job.case)
    return torch.inference_mode()(lambda: case.call(case.model))


def inductor(job: Job, mode: str | None = None) -> Call:
    import torch
    from torch._inductor import config

    # Dynamo reads the setting too, so the back end's own option is not enough.
    config.freezing = True
    return _bind(job, torch.compile(job.case.model, mode=mode))


def tuned_inductor(job: Job) -> Call:
    from torch._inductor import config

    config.cpp_wrapper = True
    return inductor(job, "max-autotune")


def onnxruntime(job: Job, is_tuned: bool = False) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = job.threads, 3
    if is_tuned:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    path = str(job.folder / "tuned.onnx") if is_tuned else job.onnx
    session = onnxruntime.InferenceSession(path, options)
    feed = dict(zip((x.name for x in session.get_inputs()), job.read("inputs"), strict=True))
    return lambda: session.run(None, feed)


def openvino(job: Job) -> Call:
    import openvino

    # It would choose bfloat16 on a processor that has that.
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
    }
    request = openvino.Core().compile_model(job.onnx, "CPU", settings).create_infer_request()
    inputs = job.read("inputs")
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()


def iree(job: Job) -> Call:
    from iree import compiler, runtime
    from iree.compiler.tools.import_onnx import __main__ as importer

    text = str(job.folder / "iree.mlir")
    importer.main(importer.parse_arguments([job.onnx, "-o", text]))
    flags = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3", "--iree-opt-data-tiling"]
    # Its layer norms exceed the default.
    flags.append(f"--iree-llvmcpu-stack-allocation-limit={1 << 20}")
    binary = compiler.compile_file(text, target_backends=["llvm-cpu"], extra_args=flags)
    runtime.flags.parse_flags(f"--task_topology_group_count={job.threads}")
    function = runtime.load_vm_flatbuffer(binary, driver="local-task").main_graph
    inputs = job.read("inputs")
    return lambda: function(*inputs)


def program(job: Job) -> Call:
    import taper

    case = job.case
    compiled = taper.compile(case.model, case.args, kwargs=case.kwargs, threads=job.threads)
    return _bind(job, compiled)


def saved(job: Job, mmap: bool = True) -> Call:
    import taper

    loaded = taper.load(job.folder / "model.taper", job.threads, mmap=mmap)
    inputs = job.read("inputs")
    return lambda: loaded(*inputs)


def unfrozen(job: Job) -> Call:
    import torch

    return _bind(job, torch.compile(job.case.model, backend="taper"))


def frozen(job: Job) -> Call:
    import torch

    return _bind(job, torch.compile(job.case.model, backend="taper", options={"freeze": True}))


CONTENDERS: dict[str, Callable[[Job], Call]] = {
    "eager": eager,
    "eager+": tuned_eager,
    "inductor": inductor,
    "inductor+": tuned_inductor,
    "onnxruntime": onnxruntime,
    "onnxruntime+": partial(onnxruntime, is_tuned=True),
    "openvino": openvino,
    "iree": iree,
    "taper": program,
    "saved": saved,
    "copied": partial(saved, mmap=False),
    "unfrozen": unfrozen,
    "frozen": frozen,
}
#: These start from the PyTorch model, and those from its ONNX file.
WITH_TORCH = ("eager", "eager+", "inductor", "inductor+", "taper", "unfrozen", "frozen")
WITH_ONNX = ("onnxruntime", "onnxruntime+", "openvino", "iree")
PEERS = ("eager", "eager+", "inductor", "inductor+", *WITH_ONNX)
