"""examples/resnet, built as docs/deploying.md says, natively and for AArch64."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cross.programs import QEMU

EXAMPLE = Path(__file__).parents[2] / "examples/resnet"


def run(*command, cwd):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


def read_classes(text):
    found = re.findall(r"class (\d+): (\S+)", text)
    assert len(found) == 5
    return [int(index) for index, _ in found], [float(logit) for _, logit in found]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resnet")
    return folder, read_classes(run(sys.executable, EXAMPLE / "export.py", cwd=folder))


@pytest.mark.parametrize("machine", ["native", "aarch64"])
def test_classifies_as_pytorch_does(exported, machine):
    folder, (classes, logits) = exported
    toolchain = [] if machine == "native" else ["--toolchain", EXAMPLE / "aarch64.cmake"]
    run(
        "cmake",
        "-S",
        EXAMPLE,
        "-B",
        machine,
        f"-DMODEL={folder}/resnet.pt2",
        *toolchain,
        cwd=folder,
    )
    run("cmake", "--build", machine, cwd=folder)
    emulator = [] if machine == "native" else QEMU
    got = read_classes(run(*emulator, f"{machine}/classify", "image.bin", cwd=folder))
    assert got == (classes, pytest.approx(logits, abs=5e-4))
