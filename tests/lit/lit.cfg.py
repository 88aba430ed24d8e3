"""Runs the .mlir files of this folder: `lit tests/lit [--param build=DIR]`."""

import os
import re
from pathlib import Path

import lit.formats

HERE = Path(__file__).resolve().parent
BUILD = Path(lit_config.params.get("build", HERE.parents[1] / "build")).resolve()


def find_llvm_tools() -> Path:
    """The tools of the LLVM that the build uses, FileCheck and stock mlir-opt among them."""
    cache = BUILD / "CMakeCache.txt"
    found = cache.exists() and re.search(r"^MLIR_DIR:\w+=(.*)$", cache.read_text(), re.MULTILINE)
    if not found:
        lit_config.fatal(f"{BUILD} holds no build of Taper")
    return Path(found[1]).parents[2] / "bin"


config.name = "Taper"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(HERE)
config.test_exec_root = str(BUILD / "lit")
config.substitutions.append(("%{cases}", str(HERE.parent / "cases")))
config.environment["PATH"] = os.pathsep.join(
    [str(BUILD / "bin"), str(find_llvm_tools()), os.environ["PATH"]]
)
