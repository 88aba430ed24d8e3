"""Runs ONNX's back-end tests through Taper: python -m conformance.onnx_nodes --help."""

import argparse
import collections
import fnmatch
import os
import tempfile
from pathlib import Path

from conformance import workers
from conformance.onnx_nodes import checks, report
from conformance.onnx_nodes.cases import COUNTED, GROUPS, list_operators, load_cases
from conformance.onnx_nodes.checks import PEER, PEER_LOWERED, TAPER, Outcome


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m conformance.onnx_nodes", description=__doc__)
    parser.add_argument("patterns", nargs="*", help="operators, or tests with * as in a shell")
    parser.add_argument("--expanded", action="store_true", help="also an operator's uses in bodies")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--peer", action="store_true", help="run ONNX Runtime too, as --table does")
    parser.add_argument("--table", type=Path, help="where to write the page, in Markdown")
    parser.add_argument("--verbose", action="store_true", help="show failures whole")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error(f"--jobs must be positive, but is {options.jobs}")
    if options.table and options.patterns:
        parser.error("--table reports on every test, so it takes no patterns")
    return options


def select(patterns, expanded):
    def matches(case):
        has_operators = expanded or "_expanded" not in case.name
        operators = list_operators(case.model.graph) if has_operators else ()
        return any(each in operators or fnmatch.fnmatchcase(case.name, each) for each in patterns)

    return [case for case in load_cases().values() if not patterns or matches(case)]


def run(runner, names, jobs):
    def describe_crash(cause):
        return Outcome("crash", f"no end in {workers.TIMEOUT} s" if cause == "SIGALRM" else cause)

    groups = [[(name, runner)] for name in names]
    for (name, _), outcome in workers.run(checks.check, groups, jobs, describe_crash):
        yield name, outcome


def main():
    options = parse_arguments()
    cases = select(options.patterns, options.expanded)
    if not cases:
        print("no test matches")
        return 1
    names = [case.name for case in cases]
    outcomes = {TAPER: {}}
    # The tests share kernels, but should not fill the user's cache.
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TAPER_CACHE_DIR"] = cache
        for name, outcome in run(TAPER, names, options.jobs):
            outcomes[TAPER][name] = outcome
            if outcome.status != "pass":
                detail = (
                    outcome.detail if options.verbose else " ".join(outcome.detail.split())[:400]
                )
                print(f"{name}: {outcome.status}: {detail}", flush=True)
    if options.peer or options.table:
        outcomes[PEER] = dict(run(PEER, names, options.jobs))
        newer = [name for name in names if outcomes[PEER][name].status == "version"]
        outcomes[PEER_LOWERED] = outcomes[PEER] | dict(run(PEER_LOWERED, newer, options.jobs))

    groups = {group: [] for group in GROUPS}
    for case in cases:
        groups[case.group].append(case.name)
    for runner, found in outcomes.items():
        for group, members in groups.items():
            if members := [found[name] for name in members]:
                counts = dict(collections.Counter(each.status for each in members))
                print(f"{runner}, {group}: {report.summarise(members)} {counts}")
    if options.table:
        options.table.write_text(report.make_page(outcomes))
    counted = [] if options.patterns else groups[COUNTED]
    shortfalls = list(checks.find_shortfalls(outcomes[TAPER], counted))
    for each in shortfalls:
        print("failed:", each)
    return bool(shortfalls)


if __name__ == "__main__":
    raise SystemExit(main())
