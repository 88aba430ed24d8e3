"""The table of docs/operators.md."""

import collections

import torch

from conformance.opinfo import standards
from taper.measured import read_rows

_DTYPES = ("float64", "float16", "bfloat16", "int64", "int32", "uint8", "bool", "complex64")
_PATHS = {
    "cpu": "CPU",
    "opencl": "OpenCL",
    "linalg": "Linalg",
    "stablehlo": "StableHLO",
    "tosa": "TOSA",
    "dynamic": "Dynamic",
    "errors": "Errors",
    "gradient": "Gradient",
    "device": "Device",
}
#: (dtype, path).
COLUMNS = [*(("float32", path) for path in _PATHS), *((dtype, "cpu") for dtype in _DTYPES)]
_MARKS = {"pass": "yes", "unsupported": "no", "uncounted": ""}

_HEAD = """# Operators

How Taper fares on the OpInfo database of PyTorch {version}. `make conformance` writes this page,
here with seed {seed}.

An entry counts if `torch.export` reproduces eager on five of its dense, deterministic samples,
drawn by the seed. It passes if Taper does too, without a fallback. Integers must be equal. float32
must match to rtol 1e-4 and atol 1e-5, and other floats to the defaults of `torch.testing`, or lie
as close to a float64 run as eager's worst element does, in both absolute and relative terms. TOSA
has its default target.

"OpenCL" runs on Intel's driver for CPUs, as [the page on GPUs](gpu.md#where-it-has-run) says.

An entry passes under "Errors" if `taper.compile` or the program raises for all its error inputs.
Nearly all of those errors are `torch.export`'s, so the column says little of the definitions' own
checks.

"Dynamic" exports at most two samples with `Dim.AUTO` on every axis, and counts an entry if a size
stays symbolic. The one program runs on the CPU at the traced sizes, and at smaller ones wherever
the export allows them and still reproduces eager. At size 1, which is below the export's range, it
may raise but must not be wrong.

"Gradient" compares the gradients that `torch.compile` gives with eager's, for random gradients of
the results. There an entry counts if it is differentiable and `aot_eager` reproduces eager.

"Device" runs the samples on the [eager device](device.md), without its fallback and without a
trace, so every entry with such samples counts. It passes if it matches the CPU in its gradients
and in each form that the CPU accepts: plain, in place, with non-contiguous operands, and with an
empty or a non-contiguous `out`. PyTorch's `foreach` database has only this column.

"""


def summarise(counts):
    counted = counts.total() - counts["uncounted"]
    return f"{counts['pass']} of {counted} ({counts['pass'] / max(counted, 1):.1%})"


def _title(dtype, path):
    if path == "cpu":
        return dtype
    return _PATHS.get(path, path) + ("" if dtype == "float32" else f" {dtype}")


def _format(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def make_table(outcomes, columns, seed):
    statuses = collections.defaultdict(dict)
    for (name, dtype, _, path), outcome in outcomes.items():
        statuses[name][dtype, path] = outcome.status
    totals = []
    tallies = standards.count_columns(
        {(name, *column): each for name, row in statuses.items() for column, each in row.items()}
    )
    for dtype, path in [*columns, *(each for each in tallies if each not in columns)]:
        counts = tallies[dtype, path]
        faults = sum(counts[each] for each in standards.FAULTS)
        cells = [summarise(counts), str(counts["unsupported"]), str(faults)]
        totals.append([_PATHS.get(path, "Device, `foreach`"), dtype, *cells])
    rows = []
    for name, row in sorted(statuses.items()):
        cells = [row.get(column, "uncounted") for column in columns]
        if set(cells) != {"uncounted"}:
            rows.append([f"`{name}`", *(_MARKS.get(each, f"**{each}**") for each in cells)])
    left = [_title(*column) for column in COLUMNS if column not in columns]
    gap = f"\nThis run left out: {', '.join(left)}.\n" if left else ""
    reasons = [
        f"- `{name}`, {_title(dtype, path)}: {reason}.\n"
        for (name, dtype, path), reason in standards.KNOWN_DIFFERENCES.items()
        if statuses.get(name, {}).get((dtype, path)) == "wrong"
    ]
    if reasons:
        gap += "\nThese count as wrong, and their causes are known:\n\n" + "".join(reasons)
    return (
        _HEAD.format(version=torch.__version__.partition("+")[0], seed=seed)
        + _format(["Path", "Dtype", "Pass", "Refused", "Wrong, error or crash"], totals)
        + gap
        + '\nBelow, "no" is an `UnsupportedError`, and an empty cell does not count. A column that'
        + " is named for\na dtype is the CPU's, and the others are float32.\n\n"
        + _format(["Entry", *(_title(*column) for column in columns)], rows)
    )


def read_table(text):
    """The status of each (entry, dtype, path) that a table shows."""
    columns = {_title(*column): column for column in COLUMNS}
    statuses = {mark: status for status, mark in _MARKS.items()}
    header, *rows = read_rows(text)
    return {
        (name, *columns[title]): statuses.get(cell, cell)
        for name, *cells in rows
        for title, cell in zip(header[1:], cells, strict=True)
        if cell
    }
