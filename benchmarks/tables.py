"""Prints the benchmarks' figures as Markdown."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

#: By model, then by contender.
Figures = dict[str, dict[str, float]]


def print_rows(title: str, header: Sequence[str], body: Sequence[Sequence[str]]) -> None:
    rows = [header, ["---"] + ["--:"] * (len(header) - 1), *body]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"\n{title}\n")
    for row in rows:
        print("|", " | ".join(map(str.rjust, row, widths)), "|")


def print_table(
    title: str, figures: Figures, scale: float, ratios: Sequence[tuple[str, str]]
) -> None:
    """Has a column for each contender, and for each ratio that was measured for all models."""
    names = list(dict.fromkeys(name for each in figures.values() for name in each))
    ratios = [pair for pair in ratios if all(set(pair) <= set(x) for x in figures.values())]
    rows = [
        [
            model,
            *(f"{times[name] * scale:.1f}" if name in times else "" for name in names),
            *(f"{times[over] / times[under]:.2f}" for over, under in ratios),
        ]
        for model, times in figures.items()
    ]
    means = [
        statistics.geometric_mean(times[over] / times[under] for times in figures.values())
        for over, under in ratios
    ]
    if means:
        rows.append(["geometric mean", *[""] * len(names), *(f"{mean:.2f}" for mean in means)])
    print_rows(title, ["model", *names, *(f"{over} / {under}" for over, under in ratios)], rows)
