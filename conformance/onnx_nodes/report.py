"""The page docs/onnx-operators.md."""

import collections
import re
from importlib import metadata

import onnx

from conformance.onnx_nodes import checks
from conformance.onnx_nodes.cases import COUNTED, FOLDERS, GROUPS, OTHER_TYPES, RANDOM, load_cases
from conformance.onnx_nodes.checks import PEER, PEER_LOWERED, TAPER
from taper import _compiler

RUNNERS = (TAPER, PEER, PEER_LOWERED)
_TITLES = {
    COUNTED: "**Counted node tests**",
    OTHER_TYPES: "Node tests with strings, sequences or optionals",
    RANDOM: "Random node tests",
    **{folder: f"`{folder}` models" for folder in FOLDERS},
}

_PAGE = """# ONNX operators

How Taper and ONNX Runtime {peer} fare on the back-end tests of onnx {onnx}, on the CPU.
`make conformance-onnx` writes this page.

{totals}
Of the counted tests, Taper refuses {refused} with an `UnsupportedError`, and misses the tolerance
of those below. Other wrong answers, errors and crashes come to {faults} in all groups.

{known}
## Method

A node test counts if its inputs and outputs are all numeric or bool tensors, and it draws no
random numbers. Dropout counts unless it is in training mode with a ratio above 0. Outputs go
through ONNX's own comparison, with each test's tolerances. For a random test only dtypes and
shapes are compared.

Taper runs through `taper.onnx_backend`. ONNX Runtime runs through `InferenceSession.run` on NumPy
arrays, with its default optimisations. That interface lacks bfloat16, float8, int4 and the other
narrow types, which {narrow} counted tests take or give.

ONNX Runtime loads models up to IR version {ir_version} and opset {opset}, and so refuses {newer}
counted tests for their versions alone. "Versions lowered" stamps those with its newest instead,
wherever ONNX's full checker accepts the result.

## Operators

A cell is the number of tests that pass. A test named `_expanded` belongs to the operator whose
function body it spells out. An operator without a definition runs if ONNX gives it such a body.

{rows}"""


def summarise(outcomes):
    passed = sum(each.status == "pass" for each in outcomes)
    return f"{passed} of {len(outcomes)} ({passed / max(len(outcomes), 1):.1%})"


def list_defined():
    return set(_compiler.defined_onnx_operators())


def make_page(outcomes):
    """`outcomes` has one for each runner and test."""
    cases = load_cases().values()
    groups, operators = collections.defaultdict(list), collections.defaultdict(list)
    for case in cases:
        groups[case.group].append(case)
        if not case.folder:
            operators[case.operator].append(case)

    def count(runner, among, statuses=("pass",)):
        return sum(outcomes[runner][case.name].status in statuses for case in among)

    totals = [
        [
            _TITLES[group],
            *(summarise([outcomes[x][c.name] for c in groups[group]]) for x in RUNNERS),
        ]
        for group in GROUPS
        if groups[group]
    ]
    rows, defined = [], list_defined()
    for name in sorted(operators.keys() | defined, key=lambda name: ("." in name, name)):
        counted = [case for case in operators[name] if case.group == COUNTED]
        others = [case for case in operators[name] if case.group != COUNTED]
        figures = [len(counted), *(count(runner, counted) for runner in RUNNERS)]
        reasons = {
            x for case in operators[name] for x in _explain(outcomes[TAPER][case.name], name)
        }
        rows.append(
            [
                f"`{name}`",
                "yes" if name in defined else "",
                *(str(figure) if counted else "" for figure in figures),
                f"{count(TAPER, others)} of {len(others)}" if others else "",
                "; ".join(sorted(reasons)[:3]) + "; and more" * (len(reasons) > 3),
            ]
        )
    ir_version, opset = checks.find_peer_versions()
    header = ["Operator", "Defined", "Counted", TAPER, PEER, "Versions lowered"]
    return _PAGE.format(
        peer=metadata.version("onnxruntime"),
        onnx=onnx.__version__,
        totals=_format(["Tests", *RUNNERS], totals),
        refused=count(TAPER, groups[COUNTED], ["unsupported"]),
        faults=count(TAPER, cases, checks.FAULTS),
        known=_format(
            ["Test", "Why"], [[f"`{x}`", why] for x, why in checks.KNOWN_DIFFERENCES.items()]
        ),
        narrow=sum(map(_has_narrow_type, groups[COUNTED])),
        ir_version=ir_version,
        opset=opset,
        newer=count(PEER, groups[COUNTED], ["version"]),
        rows=_format([*header, "Taper on the others", "Taper lacks"], rows),
    )


def read_rows(page):
    """For each operator, its cells by their columns' titles."""
    lines = page[page.index("| Operator |") :].splitlines()
    header, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines)
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def _has_narrow_type(case):
    values = (value for pair in case.data_sets for values in pair for value in values)
    return any(value.dtype.isbuiltin == 2 for value in values)


def _explain(outcome, operator):
    """What is missing, without the nodes and the values' names."""
    if outcome.status != "unsupported":
        words = {"pass": [], "known": ["NumPy's rounding"]}
        return words.get(outcome.status, [f"**{outcome.status}**"])
    reasons = re.findall(r"^  (?:onnx\.)?(.*) \(\d+ uses?\)", outcome.detail, re.MULTILINE)
    reasons = reasons or [re.sub(r"^.*?unsupported:? | of the input .*", "", outcome.detail)]
    return [
        "the operator"
        if x == operator
        else " ".join(x.removeprefix(f"{operator} with ").replace("|", "/").split())
        for x in reasons
    ]


def _format(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
