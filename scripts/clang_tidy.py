"""Runs clang-tidy on a built tree, skipping files that it has already passed unchanged.

A pass is recorded under a digest of the tool, its configuration, the compile command and every
file that the source includes. The records lie in the user's cache folder, so they serve any clone.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
TOOL = "clang-tidy-22"
RECORDS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "taper-clang-tidy"


def read_output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@cache
def hash_file(name: str) -> str:
    return hashlib.sha256((BUILD / name).read_bytes()).hexdigest()


def read_includes() -> dict[str, list[str]]:
    """What the compiler read for each object that is up to date, the source among them."""
    includes = {}
    for block in read_output("ninja", "-C", BUILD, "-t", "deps").split("\n\n"):
        heading, *names = block.strip("\n").split("\n")
        if heading.endswith("(VALID)"):
            includes[heading.partition(": #deps")[0]] = [name.strip() for name in names]
    return includes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="files or folders")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    includes = read_includes()
    tool = [read_output(TOOL, "--version").partition("Host CPU")[0], hash_file("../.clang-tidy")]
    pending: dict[Path, Path | None] = {}
    skipped = 0
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if any(source.is_relative_to(folder) for folder in (BUILD, ROOT / ".venv")):
            continue
        if not any(source.is_relative_to(path.resolve()) for path in options.paths):
            continue
        record = None
        if names := includes.get(entry["command"].partition(" -o ")[2].partition(" -c ")[0]):
            parts = [*tool, entry["command"].replace(str(ROOT), ""), *map(hash_file, names)]
            record = RECORDS / hashlib.sha256("\n".join(parts).encode()).hexdigest()
        if record and record.exists():
            skipped += 1
        else:
            pending[source] = record

    def check(source: Path) -> bool:
        run = subprocess.run([TOOL, "-p", BUILD, "--quiet", source], capture_output=True, text=True)
        print(f"{'FAILED' if run.returncode else 'passed'} {source.relative_to(ROOT)}", flush=True)
        if run.returncode:
            print(run.stdout + run.stderr, flush=True)
        elif record := pending[source]:
            record.touch()
        return run.returncode == 0

    RECORDS.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        failures = list(pool.map(check, pending)).count(False)
    print(f"clang-tidy: checked {len(pending)}, unchanged {skipped}, with findings {failures}")
    return 1 if failures or not (pending or skipped) else 0


if __name__ == "__main__":
    sys.exit(main())
