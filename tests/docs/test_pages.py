"""The README and the docs: their examples run, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.blocks import PAGES, ROOT, read_blocks

WITH_EXAMPLES = [
    page for page in PAGES if any(block.language in ("python", "sh") for block in read_blocks(page))
]


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_examples_run(page, tmp_path):
    tools = [Path(sys.executable).parent, os.environ["PATH"], "/usr/lib/llvm-22/bin"]
    variables = {"PATH": ":".join(map(str, tools)), "PYTHONPATH": str(ROOT)}
    opencl = [ROOT / "scripts/with_opencl.sh"] * (page == "docs/gpu.md")
    command = [*opencl, sys.executable, "-m", "tests.docs.follow", page]
    subprocess.run(command, cwd=tmp_path, env=os.environ | variables, check=True)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    path = ROOT / page
    for target, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", path.read_text()):
        file = path.parent / target if target else path
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text())
            names = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in names, f"{target}#{anchor}"
