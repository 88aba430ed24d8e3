"""Puts a program and the runtime into a shared or static library, with a C compiler."""

from __future__ import annotations

import os
import platform
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from taper import _runtime
from taper.deploy.c_interface import BANNER, PROGRAM_FILE, STATE_FILE, CInterface
from taper.deploy.c_names import make_word
from taper.errors import Error, UnsupportedError
from taper.files import replacing
from taper.program import Program

_PACKAGE = Path(_runtime.__file__).parent
#: Code reaches its data by 32-bit offsets, and the application needs some room too.
_MOST_BYTES = 1900 << 20
#: ELF's numbers.
_MACHINES = {"x86_64": 62, "aarch64": 183}
_STATE_ALIGNMENT = 16


class Library:
    """One that is still to be written. Making it checks that the tools are there."""

    def __init__(self, path: Path, is_shared: bool, architecture: str) -> None:
        self._path, self._is_shared, self._architecture = path, is_shared, architecture
        stem = re.sub(r"\.(a|so(\.\d+)*)$", "", path.name)
        name = make_word(stem if stem == "library" else stem.removeprefix("lib")) or "model"
        self._prefix = f"taper_{name}"
        self.header = path.parent / f"{name}.h"
        if self.header.is_file() and not self.header.read_bytes().startswith(BANNER.encode()):
            raise Error(
                f"the header would replace '{self.header}', which Taper did not write; give the "
                "library another name"
            )
        self._runtime = _PACKAGE / "lib" / f"taper_runtime-{architecture}.o"
        if not self._runtime.exists():
            raise UnsupportedError(
                f"unsupported library for {architecture}: this Taper was built without that "
                "architecture's C++ library, so it has no runtime to put in"
            )
        self._compiler = _find_compiler(architecture)
        if not is_shared and not shutil.which("ar"):
            raise Error("a static library needs the command `ar`, from binutils")

    def write(self, program: Program, other_code: bytes, folder: Path) -> None:
        """`folder` is empty, for the pieces."""
        program._write(folder / PROGRAM_FILE, other_code, with_structure=False)
        specs, state = [], bytearray()
        for spec, value in program._list_state():
            state += bytes(-len(state) % _STATE_ALIGNMENT)
            specs.append((spec, len(state)))
            state += value
        size = (folder / PROGRAM_FILE).stat().st_size
        if size + len(state) > _MOST_BYTES:
            raise UnsupportedError(
                f"unsupported library of {size + len(state):,} bytes; the limit is "
                f"{_MOST_BYTES:,}. A program file has none, and the C API loads it"
            )
        interface = CInterface(self._prefix, program.inputs, program.outputs, specs)
        header = interface.header(f"{self._architecture} Linux")
        (folder / STATE_FILE).write_bytes(state)
        (folder / "interface.h").write_text(header)
        (folder / "model.c").write_text(interface.source(size, len(state)))
        shutil.copyfile(_PACKAGE / "include" / "taper.h", folder / "taper.h")
        shutil.copyfile(self._runtime, folder / "taper_runtime.o")

        _run([*self._compiler, "-std=gnu11", "-O1", "-fPIC", "-c", "model.c"], folder)
        self._check_machine(folder / "model.o")
        _run(self._link(folder), folder)
        with replacing(self.header) as text, replacing(self._path) as draft:
            text.write_text(header)
            shutil.copyfile(folder / "library", draft)

    def _check_machine(self, path: Path) -> None:
        with path.open("rb") as file:
            machine = int.from_bytes(file.read(20)[18:], "little")
        if machine != _MACHINES[self._architecture]:
            raise Error(
                f"`{shlex.join(self._compiler)}` does not compile for {self._architecture}; set CC "
                "to a compiler that does"
            )

    def _link(self, folder: Path) -> list[str]:
        objects = ["model.o", "taper_runtime.o"]
        if not self._is_shared:
            return ["ar", "rcsD", "library", *objects]
        functions = (f"{self._prefix}_{end};" for end in ("create", "destroy", "run", "last_error"))
        (folder / "exports").write_text(f"{{ global: {' '.join(functions)} local: *; }};")
        # The runtime's threads run its code until the process ends, so it stays loaded.
        options = ["--version-script=exports", "-znodelete", "-zdefs", f"-soname={self._path.name}"]
        flags = [word for option in options for word in ("-Xlinker", option)]
        if self._architecture != platform.machine() and "clang" in self._compiler[0]:
            flags.append("-fuse-ld=lld")
        libraries = ["-pthread", "-lm", "-ldl"]
        return [*self._compiler, "-shared", "-s", *objects, *flags, *libraries, "-o", "library"]


def _list_compilers(architecture: str) -> Iterator[list[str]]:
    if architecture == platform.machine():
        yield ["cc"]
    yield [f"{architecture}-linux-gnu-gcc"]
    for name in ("clang-22", "clang"):
        yield [name, f"--target={architecture}-linux-gnu"]


def _find_compiler(architecture: str) -> list[str]:
    try:
        chosen = shlex.split(os.environ.get("CC", ""))
    except ValueError as error:
        raise Error(f"cannot read CC={os.environ['CC']!r}: {error}") from None
    commands = [chosen] if chosen else list(_list_compilers(architecture))
    for name, *flags in commands:
        if found := shutil.which(name):
            return [os.path.abspath(found), *flags]
    tried = ", ".join(name for name, *_ in commands)
    raise Error(f"a library needs a C compiler for {architecture}, and there is no {tried}; set CC")


def _run(command: list[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Error(f"`{shlex.join(command)}` failed:\n{done.stderr.strip()}")
