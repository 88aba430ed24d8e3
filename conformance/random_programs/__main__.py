"""Compares seeded random programs with eager PyTorch, and fails on any fault."""

import argparse
import gc
import logging
import os
import sys
import tempfile
import warnings
from collections import Counter, defaultdict

import torch

from conformance import workers
from conformance.opinfo.checks import Outcome
from conformance.random_programs import checks
from conformance.random_programs.steps import generate

STATUSES = ("pass", "unsupported", "uncounted", "wrong", "error", "crash")
FAULTS = STATUSES[3:]
#: The least share of a long run that passes, where an export refuses some by design.
FLOORS = {"tosa": 0.7, "stablehlo": 0.96}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", help="run these, and print their sources")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--paths", nargs="+", choices=checks.LOADERS, default=checks.PATHS)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--reasons", action="store_true", help="also list why any is not run")
    options = parser.parse_args()
    seeds = options.seeds or range(options.first, options.first + options.count)

    torch.set_num_threads(1)
    logging.disable(logging.ERROR)
    warnings.simplefilter("ignore")
    # The workers inherit a tracer that has warmed up, and need not scan it for garbage.
    checks.export(generate(0))
    gc.freeze()

    def on_crash(cause):
        return dict.fromkeys(options.paths, Outcome("crash", cause))

    counts = defaultdict(Counter)

    def run_all():
        # PyTorch and XLA keep something of every program, so workers are replaced now and then.
        for start in range(0, len(seeds), 1000):
            jobs = ([(seed, options.paths)] for seed in seeds[start : start + 1000])
            yield from workers.run(checks.check, jobs, options.jobs, on_crash)

    for done, ((seed, _), outcomes) in enumerate(run_all(), 1):
        if options.seeds:
            print(generate(seed).describe())
        alike = defaultdict(list)
        for path, outcome in outcomes.items():
            counts[path][outcome.status] += 1
            if outcome.status in FAULTS or (options.reasons and outcome.status != "pass"):
                alike[outcome].append(path)
        for (status, detail), paths in alike.items():
            detail = detail if options.seeds else " ".join(detail.split("^\n")[-1].split())[:400]
            print(f"{seed} {status} on {','.join(paths)}: {detail}", flush=True)
        if done % 500 == 0:
            print(f"{done} of {len(seeds)}", file=sys.stderr, flush=True)

    print(f"{'':12}", *(f"{status:>12}" for status in STATUSES))
    for path, count in counts.items():
        print(f"{path:12}", *(f"{count[status]:12}" for status in STATUSES))
    has_faults = any(count[status] for count in counts.values() for status in FAULTS)
    is_short = len(seeds) >= 500 and any(
        count["pass"] < FLOORS.get(path, 0.99) * len(seeds) for path, count in counts.items()
    )
    return "too few programs pass" if is_short else has_faults


with tempfile.TemporaryDirectory() as cache:
    os.environ["TAPER_CACHE_DIR"] = cache
    sys.exit(main())
