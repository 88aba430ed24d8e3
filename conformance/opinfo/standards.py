"""What a run must show."""

import collections

#: The least share of a whole column that must pass, by (dtype, path). It is 85% for the rest.
FLOORS = {("float32", "cpu"): 0.9, ("float32", "linalg"): 0.9, ("float32", "tosa"): 0.75}
#: The least share of the entries that pass on the CPU.
GPU_FLOOR = 0.95

#: The (entry, dtype, path) that differ at seed 0, and why.
KNOWN_DIFFERENCES = {
    (
        "matrix_exp",
        each,
        "cpu",
    ): "eager mode gives NaN for finite results, even for diag(0.01, 0.02)"
    for each in ("float16", "bfloat16")
}

FAULTS = ("wrong", "error", "crash")


def count_columns(statuses):
    """The statuses of each (dtype, path). The foreach database counts as a path of its own."""
    columns = collections.defaultdict(collections.Counter)
    for (name, dtype, path), status in statuses.items():
        columns[dtype, "foreach" if name.startswith("_foreach_") else path][status] += 1
    return columns


def find_shortfalls(statuses, is_whole):
    """A line for each, given the status of each (entry, dtype, path)."""
    for cell, status in statuses.items():
        if cell in KNOWN_DIFFERENCES and status != "wrong":
            yield f"{' '.join(cell)} is listed as a known difference, but is now '{status}'"
        elif cell not in KNOWN_DIFFERENCES and status in FAULTS:
            yield f"{' '.join(cell)} is '{status}'"
        name, dtype, path = cell
        if path == "linalg" and statuses.get((name, dtype, "cpu"), status) != status:
            yield f"{name} {dtype} fares otherwise through Linalg than on the CPU"
    for column, counts in count_columns(statuses).items() if is_whole else ():
        floor = FLOORS.get(column, 0.85)
        if counts["pass"] < floor * (counts.total() - counts["uncounted"]):
            yield f"less than {floor:.0%} of {' '.join(column)} passes"
    on_gpu = [
        status
        for (name, dtype, path), status in statuses.items()
        if path == "opencl" and statuses.get((name, dtype, "cpu")) == "pass"
    ]
    if is_whole and on_gpu.count("pass") < GPU_FLOOR * len(on_gpu):
        yield f"less than {GPU_FLOOR:.0%} of what passes on the CPU passes on OpenCL"
