"""Lists what Taper cannot lower, without generating code."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from taper.errors import UnsupportedError
from taper.module import Module

#: A line of the list of missing operators.
_USES = re.compile(r"  (?P<what>.*) \(\d+ uses?\)(: (?P<places>.*))?")
_PLACE = re.compile(r"(?P<position>.*?) ?(?:(?<![^ ])in (?P<module>.*))?")
#: How any other error starts, as far as it is known.
_LOCATED = re.compile(
    r"\s*((?P<position>[^:]+(:\d+){1,2}|[^:]+\.(onnx|onnxtxt|mlir|mlirbc)): )?"
    r"((?P<operator>\w+\.[\w.]+)?( ?in (?P<module>[^:]+))?: )?(?P<reason>.*)"
)


@dataclass(frozen=True)
class Obstacle:
    """Each field is empty where the model does not give it."""

    operator: str
    module: str
    #: "model.py:41".
    position: str
    reason: str


def find_obstacles(lower: Callable[[str, list[str]], Module], to: str) -> list[Obstacle]:
    """`lower` takes a stage, and the operators to keep whole."""
    try:
        lower(to, [])
    except UnsupportedError as error:
        obstacles = read_obstacles(error.whole_message)
    else:
        return []
    # The export has not been reached yet. With those operators left whole, it may be.
    missing = sorted({each.operator for each in obstacles if each.reason.startswith("no def")})
    if to != "core" and missing:
        try:
            lower(to, missing)
        except UnsupportedError as error:
            others = read_obstacles(error.whole_message)
            obstacles += [each for each in others if each.operator not in missing]
    return list(dict.fromkeys(obstacles))


def read_obstacles(message: str) -> list[Obstacle]:
    obstacles = []
    lines = message.splitlines()
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if uses := _USES.fullmatch(line):
            operator, _, feature = uses["what"].partition(" with ")
            reason = f"no definition with {feature}" if feature else "no definition"
            for text in (uses["places"] or "").split("; "):
                place = _PLACE.fullmatch(text)
                assert place
                obstacles.append(
                    Obstacle(operator, place["module"] or "", place["position"], reason)
                )
        elif not (line.endswith(":") and following.startswith("  ")):
            located = _LOCATED.fullmatch(line)
            assert located
            names = "operator", "module", "position", "reason"
            obstacles.append(Obstacle(*(located[name] or "" for name in names)))
    return obstacles
