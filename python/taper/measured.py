"""The table of how each of PyTorch's operators fares, as the documentation has it."""

from __future__ import annotations

from importlib import resources


def read_page() -> str:
    return resources.files("taper").joinpath("operators.md").read_text("utf-8")


def read_rows(page: str) -> list[list[str]]:
    """The columns' titles, and then the cells of each entry."""
    lines = page[page.index("| Entry |") :].splitlines()
    del lines[1]
    return [[cell.strip(" `*") for cell in line.split("|")[1:-1]] for line in lines]
