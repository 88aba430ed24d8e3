"""python -m conformance.onnx_nodes [OPERATOR or test_NAME*]..."""

import argparse
import collections
import fnmatch

from conformance.onnx_nodes.cases import list_operators, load_cases, run_case

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("patterns", nargs="*", help="operators, or patterns of tests' names")
parser.add_argument("--expanded", action="store_true", help="also an operator's uses in bodies")
options = parser.parse_args()

counts = collections.Counter()
for name, case in load_cases().items():
    operators = (
        list_operators(case.model.graph) if options.expanded or "_expanded" not in name else []
    )
    if not options.patterns or any(
        each in operators or fnmatch.fnmatch(name, each) for each in options.patterns
    ):
        status, detail = run_case(case)
        counts[status] += 1
        if status != "pass":
            print(f"{name}: {status}: {' '.join(detail.split())[:400]}", flush=True)
print(dict(counts))
