"""The generated table of schemas."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_table_is_that_of_the_installed_pytorch():
    # In this process, other tests have registered operators of their own.
    script = "from scripts.generate_schemas import generate; print(generate(), end='')"
    generated = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert generated == (ROOT / "compiler" / "Torch" / "Schemas.def").read_text()
