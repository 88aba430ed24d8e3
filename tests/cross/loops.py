"""Finds the innermost loops of x86-64 and AArch64 objects, and their use of the stack."""

from __future__ import annotations

import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

VECTOR = re.compile(r"%[xyz]mm\d+|(?<![\w%])[vqds]\d+\b")
BRANCH = re.compile(r"j\w+|b|b\.\w+|[ct]bn?z")
STOPS = {"jmp", "jmpq", "b", "br", "ret", "retq"}
MULTIPLY_ADD = re.compile(r"vfn?madd\d+p[sd]|fmla")


@dataclass(frozen=True)
class Instruction:
    address: int
    name: str
    operands: str

    def __str__(self) -> str:
        return f"{self.address:x}: {self.name} {self.operands}"

    @property
    def target(self) -> int | None:
        found = BRANCH.fullmatch(self.name) and re.search(r"0x(\w+) <", self.operands)
        return int(found[1], 16) if found else None

    @property
    def base(self) -> str | None:
        """The register from which it addresses memory."""
        found = re.search(r"\(%(\w+)|(?<!\w)\[([a-z]\w+)", self.operands)
        return found and (found[1] or found[2])

    @property
    def stores(self) -> bool:
        return self.name.startswith("st") or bool(re.search(r"\)( \{%k\d\})?$", self.operands))


@dataclass
class Loop:
    instructions: list[Instruction]
    #: Those that move a vector or a float to or from the stack.
    spills: list[Instruction]
    #: Whether it writes a vector or a float anywhere else.
    writes: bool

    def __str__(self) -> str:
        return "\n".join(map(str, self.instructions))

    def count(self, pattern: re.Pattern[str]) -> int:
        return sum(bool(pattern.fullmatch(each.name)) for each in self.instructions)


def disassemble(path: Path) -> Iterator[list[Instruction]]:
    """Each function's instructions."""
    command = ["llvm-objdump-22", "--disassemble", "--no-show-raw-insn", str(path)]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    for function in re.split(r"^\w+ <.*>:$", text, flags=re.MULTILINE)[1:]:
        lines = re.findall(r"^ *(\w+):\s+(\S+)[ \t]*(.*?)(?:\s+(?:# |//).*)?$", function, re.M)
        yield [Instruction(int(address, 16), name, rest) for address, name, rest in lines]


def find_cycles(function: list[Instruction]) -> list[set[int]]:
    """The positions in each natural loop. A backward branch need not close one."""
    positions = {each.address: i for i, each in enumerate(function)}
    successors: list[list[int]] = []
    for i, each in enumerate(function):
        successors.append([] if each.name in STOPS or i + 1 == len(function) else [i + 1])
        if each.target in positions:
            successors[i].append(positions[each.target])

    # In a depth-first search, an edge to a position on the path closes a loop.
    predecessors, latches = defaultdict(list), defaultdict(list)
    path, seen = {0: iter(successors[0])}, {0}
    while path:
        last = next(reversed(path))
        if (following := next(path[last], None)) is None:
            del path[last]
            continue
        predecessors[following].append(last)
        if following in path:
            latches[following].append(last)
        elif following not in seen:
            seen.add(following)
            path[following] = iter(successors[following])

    cycles = []
    for header, pending in latches.items():
        body = {header}
        while pending:
            if (position := pending.pop()) not in body:
                body.add(position)
                pending += predecessors[position]
        cycles.append(body)
    return cycles


def describe(instructions: list[Instruction], frame: set[str]) -> Loop:
    loop, nearby = Loop(instructions, [], writes=False), set()
    for each in instructions:
        if each.base and VECTOR.search(each.operands):
            if each.base in frame | nearby:
                loop.spills.append(each)
            else:
                loop.writes |= each.stores
        elif not each.stores:
            # AArch64 reaches a distant slot through another register.
            result, _, rest = each.operands.partition(", ")
            if each.name in ("add", "sub", "mov") and rest.split(",")[0] in frame | nearby:
                nearby.add(result)
            else:
                nearby.discard(result)
    return loop


def find_innermost_loops(path: Path) -> Iterator[Loop]:
    for function in disassemble(path):
        frame = {"rsp", "sp"}
        for each in function:
            if each.operands == "%rsp, %rbp":
                frame.add("rbp")
            elif each.operands.startswith("x29, sp"):
                frame.add("x29")
        cycles = find_cycles(function)
        for cycle in cycles:
            if not any(other < cycle for other in cycles):
                yield describe([function[i] for i in sorted(cycle)], frame)
