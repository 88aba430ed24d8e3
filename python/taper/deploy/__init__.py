"""`taper.build`: files for a machine without Python."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from taper import api
from taper.errors import Error
from taper.files import encode_path
from taper.hardware import prepare_to_compile
from taper.module import Module
from taper.program import Program, TensorSpec

#: What `emit` takes, and how such a file is usually named.
KINDS = {"program": "{}.taper", "shared": "lib{}.so", "static": "lib{}.a"}


@dataclass(frozen=True)
class Built:
    """What `taper.build` wrote."""

    file: Path
    #: A library's C header.
    header: Path | None
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]


def build(
    source: object,
    args: Sequence[Any] = (),
    *,
    output: str | os.PathLike[str],
    emit: str = "program",
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    target: str = "cpu",
    cpu: str | None = None,
    triple: str | None = None,
) -> Built:
    """Compiles `source` as `taper.compile` does, and writes it to `output`.

    `emit` is `"program"` for a file that `taper.load` and the C runtime read, or `"shared"` or
    `"static"` for a library, which gets a C header beside it. `cpu` and `triple` choose another
    processor than this one, by LLVM's names: `cpu="x86-64-v3"`, `triple="aarch64-linux-gnu"`.
    """
    from taper import _compiler
    from taper.deploy.library import Library

    api.check_choice("emit", emit, tuple(KINDS))
    for name, value in (("cpu", cpu), ("triple", triple)):
        if value is not None and not (isinstance(value, str) and value.isascii() and value):
            raise Error(f"{name} must be None or one of LLVM's names, not {value!r}")
    is_foreign = (cpu, triple) != (None, None)
    if is_foreign and target != "cpu":
        raise Error(f"cpu and triple choose a processor, and do not go with target={target!r}")
    path = Path(os.fsdecode(encode_path(output)))
    if path.is_dir() or os.fsdecode(output).endswith(os.sep):
        raise Error(f"cannot write '{os.fsdecode(output)}': it names a folder, not a file")
    if (named := {".so": "shared", ".a": "static"}.get(path.suffix, emit)) != emit:
        warnings.warn(
            f"'{path}' is named like a {named} library, but emit is '{emit}'", stacklevel=2
        )
    architecture = _compiler.choose_architecture(triple or "", cpu or "")
    # Whatever is missing shows before the long part.
    library = None if emit == "program" else Library(path, emit == "shared", architecture)
    target = prepare_to_compile(target)

    module = _import(source, args, kwargs, dynamic_shapes)
    if is_foreign:
        compiled, code = module._native.compile_for_other(triple or "", cpu or "")
    else:
        compiled, code = module._native.compile(0, target=target), b""
    program = Program(compiled, module._structure)
    if library is None:
        program._write(path, code)
    else:
        with tempfile.TemporaryDirectory(prefix="taper-") as folder:
            library.write(program, code, Path(folder))
    return Built(path, library.header if library else None, program.inputs, program.outputs)


def _import(
    source: object, args: Sequence[Any], kwargs: Mapping[str, Any] | None, dynamic_shapes: Any
) -> Module:
    if (model := api.find_onnx(source)) is None:
        return api.import_to_compile(source, args, kwargs, dynamic_shapes)
    from taper.onnx.program import import_model, list_fixed, warn_of_fixed

    variant = import_model(model, args, kwargs, dynamic_shapes, has_checks=True)
    warn_of_fixed(list_fixed(variant))
    return variant.core
