"""Includes point one way between Taper's layers."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
MLIR = ("mlir/", "llvm/")

#: What each folder may include, besides itself and the standard and system headers.
ALLOWED = {
    "runtime/": (),
    "compiler/Torch/": MLIR,
    "compiler/Core/": MLIR,
    "compiler/Ops/": (*MLIR, "compiler/Torch/", "compiler/Core/"),
    "compiler/Export/": (*MLIR, "compiler/Core/"),
    "compiler/Codegen/": (*MLIR, "compiler/Core/", "compiler/Export/Linalg/", "runtime/Abi.h"),
    "compiler/Driver/": (*MLIR, "compiler/", "runtime/"),
    "device/": (
        *("ATen/", "c10/", "torch/", "nanobind/", "runtime/"),
        *("compiler/Driver/Eager.h", "compiler/Ops/CallCode.h"),
    ),
    "python/native/": (*MLIR, "compiler/", "runtime/", "nanobind/"),
    "tools/": (*MLIR, "compiler/"),
}
LIBRARIES = re.compile(r"(mlir|llvm|nanobind|torch|ATen|c10|compiler|runtime)\b|Python\.h")


def list_includes(path: Path) -> list[str]:
    found = re.findall(r'^\s*#?\s*include\s*(["<])([^">]+)', path.read_text(), re.MULTILINE)
    return [name for bracket, name in found if bracket == '"' or LIBRARIES.match(name)]


def list_sources(folder: str) -> list[Path]:
    suffixes = (".h", ".cpp", ".td", ".def", ".inc")
    return sorted(path for path in (ROOT / folder).rglob("*") if path.suffix in suffixes)


@pytest.mark.parametrize("folder", ALLOWED)
def test_includes_point_one_way(folder: str) -> None:
    sources = list_sources(folder)
    assert sources
    wrong = [
        f"{path.relative_to(ROOT)} includes {name}"
        for path in sources
        for name in list_includes(path)
        if ".." in name or not name.startswith((folder, *ALLOWED[folder]))
    ]
    assert not wrong


def test_every_folder_of_the_compiler_has_a_rule() -> None:
    ruled = {path for folder in ALLOWED for path in list_sources(folder)}
    assert set(list_sources("compiler")) <= ruled


def test_the_builder_includes_no_mlir() -> None:
    """This is what lets a family of definitions compile in seconds."""
    pending, seen = ["compiler/Ops/Builder.h"], set()
    while pending:
        name = pending.pop()
        assert not name.startswith("mlir/")
        if name not in seen and (ROOT / name).exists():
            seen.add(name)
            pending += list_includes(ROOT / name)
    assert seen
