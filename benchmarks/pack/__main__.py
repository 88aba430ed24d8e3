"""Packs compiled programs and the runtime, to be checked and timed on any NVIDIA GPU."""

from __future__ import annotations

import argparse
import fnmatch
import hashlib
import io
import json
import tarfile
from pathlib import Path

import torch

import taper
from benchmarks.pack import cases
from taper import hardware

_HERE = Path(__file__).parent
_RUNTIME = _HERE.parents[1] / "build/benchmarks/pack/libtaper_pack.so"
_KINDS = ("sm_60", "sm_80", "sm_90", "spirv")


def _digest(data: bytes) -> bytes:
    return hashlib.sha1(data).digest()


def compile_case(name: str) -> dict[str, bytes]:
    """Its files. Code does not depend on the weights' values, so only their names are kept."""
    case = cases.make(name, seed=0)
    open_axis = {0: torch.export.Dim("rows")}
    shapes = [(open_axis,) * len(case.inputs)] if case.is_dynamic else None
    with torch.no_grad():
        module = taper.lower(case.model, case.inputs, to="core", dynamic_shapes=shapes)
    names = {
        _digest(weight.reshape(-1).view(torch.uint8).numpy().tobytes()): key
        for key, weight in case.model.state_dict().items()
    }
    files = {}
    for kind in _KINDS:
        files[f"programs/{name}.{kind}"], weights, _ = module._native.cross_compile(kind)
    # The others are constants of the operators' definitions.
    listed = [names.get(_digest(data)) or list(data) for data in weights]
    return files | {f"programs/{name}.json": json.dumps(listed).encode()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pack", description=__doc__)
    parser.add_argument("output", type=Path, help="the .tar.gz file to write")
    parser.add_argument("--only", default="*", help="cases, with * as in a shell")
    options = parser.parse_args()
    if not (names := fnmatch.filter(cases.NAMES, options.only)):
        parser.error(f"no case matches {options.only!r}; there are {', '.join(cases.NAMES)}")
    hardware.offer_libdevice()
    files = {x.name: x.read_bytes() for x in (_HERE / "cases.py", _HERE / "run.py", _RUNTIME)}
    for name in names:
        files |= compile_case(name)
    with tarfile.open(options.output, "w:gz") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(f"taper-pack/{name}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    sizes = (options.output.stat().st_size, sum(map(len, files.values())))
    print(
        "wrote {}: {:.1f} MiB, {:.1f} unpacked".format(options.output, *(x / 2**20 for x in sizes))
    )


if __name__ == "__main__":
    main()
