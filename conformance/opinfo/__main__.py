"""Runs OpInfo's entries through Taper: python -m conformance.opinfo --help."""

import argparse
import fnmatch
import functools
import hashlib
import json
import logging
import os
from pathlib import Path

import torch

import taper
from conformance import workers
from conformance.opinfo import checks, report, samples, standards


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m conformance.opinfo", description=__doc__)
    parser.add_argument("patterns", nargs="*", help="entries, with * as in a shell")
    parser.add_argument("--dtypes", nargs="+", default=["float32"])
    parser.add_argument("--paths", nargs="+", choices=checks.PATHS, default=["cpu"])
    parser.add_argument("--matrix", action="store_true", help="run every column of the table")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--samples", type=int, default=samples.COUNT, help="the most for an entry")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--resume", type=Path, help="a folder that keeps this build's outcomes")
    parser.add_argument("--table", type=Path, help="where to write the table, in Markdown")
    parser.add_argument("--verbose", action="store_true", help="show the samples of a failure")
    options = parser.parse_args()
    if options.samples < 1:
        parser.error(f"--samples must be positive, but is {options.samples}")
    if options.table and options.samples != samples.COUNT:
        parser.error(f"--table reports on {samples.COUNT} samples, not {options.samples}")
    return options


def identify_build():
    digest = hashlib.sha256(torch.__version__.encode())
    for folder in (Path(taper.__file__).parent, Path(__file__).parent):
        for path in sorted([*folder.rglob("*.py"), *folder.glob("*.so")]):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def open_journal(folder, count):
    """The outcomes so far, and the file for more."""
    if folder is None:
        return {}, Path(os.devnull)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{identify_build()}-{count}.jsonl"
    lines = path.read_text().splitlines() if path.exists() else []
    return {tuple(job): checks.Outcome(*outcome) for job, outcome in map(json.loads, lines)}, path


def show(job, outcome, verbose, count):
    name, dtype, seed, path = job
    detail = " ".join(outcome.detail.split())
    print(f"{outcome.status:11} {name} {dtype} {path}: {detail if verbose else detail[:240]}")
    if verbose and outcome.status != "uncounted" and path != "errors":
        for sample in samples.draw(name, getattr(torch, dtype), seed, count=count).samples:
            print("   ", sample.summary())


def main():
    options = parse_arguments()
    # The processes fork, which threads would not survive. Nor should a run fill the cache.
    torch.set_num_threads(1)
    os.environ["TAPER_CACHE_DIR"] = os.devnull
    # PyTorch logs a traceback for each error input.
    logging.getLogger("torch._subclasses.fake_tensor").disabled = True
    patterns = options.patterns or ["*"]
    names = [*samples.entries(), *samples.foreach_entries()]
    names = [n for n in names if any(fnmatch.fnmatchcase(n, p) for p in patterns)]
    columns = [(dtype, path) for dtype in options.dtypes for path in options.paths]
    columns = report.COLUMNS if options.matrix else columns
    groups = [
        [
            (name, dtype, options.seed, path)
            for dtype, path in columns
            if samples.has_dtype(name, getattr(torch, dtype))
            and (path == "device" or name in samples.entries())
        ]
        for name in names
    ]

    outcomes, journal = open_journal(options.resume, options.samples)
    check = functools.partial(checks.check, count=options.samples)
    left = ([job for job in group if job not in outcomes] for group in groups)
    with journal.open("a", buffering=1) as file:
        for job, outcome in workers.run(
            check, left, options.jobs, lambda cause: checks.Outcome("crash", cause)
        ):
            outcomes[job] = outcome
            print(json.dumps([job, outcome]), file=file)
            if outcome.status != "pass":
                show(job, outcome, options.verbose, options.samples)

    outcomes = {job: outcomes[job] for group in groups for job in group}
    statuses = {(name, dtype, path): o.status for (name, dtype, _, path), o in outcomes.items()}
    for column, counts in standards.count_columns(statuses).items():
        print(*column, report.summarise(counts), dict(counts))
    if options.table:
        options.table.write_text(report.make_table(outcomes, columns, options.seed))
    shortfalls = list(standards.find_shortfalls(statuses, is_whole=not options.patterns))
    for each in shortfalls:
        print("failed:", each)
    return bool(shortfalls)


if __name__ == "__main__":
    raise SystemExit(main())
