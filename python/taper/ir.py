"""The part of MLIR's Python interface that users of torch-mlir apply to a module.

These are views. They print and describe ops, but cannot build or change them.
"""

from __future__ import annotations

import enum
import io
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, Any, Self

from taper import module
from taper.errors import Error
from taper.structure import Structure

if TYPE_CHECKING:
    from taper import _compiler


class Context:
    """Every module has its own, with all dialects loaded, so entering one selects nothing."""

    __slots__ = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        return None


class WalkOrder(enum.Enum):
    PRE_ORDER = 0
    POST_ORDER = 1


class WalkResult(enum.Enum):
    ADVANCE = 0
    INTERRUPT = 1
    SKIP = 2


@dataclass(frozen=True)
class Value:
    #: As MLIR prints it.
    type: str


@dataclass(frozen=True)
class Block:
    operations: list[Operation]
    arguments: list[Value] = field(default_factory=list)

    def __iter__(self) -> Iterator[Operation]:
        return iter(self.operations)

    def __str__(self) -> str:
        return "".join(f"{operation}\n" for operation in self.operations)


@dataclass(frozen=True)
class Region:
    blocks: list[Block]

    def __iter__(self) -> Iterator[Block]:
        return iter(self.blocks)


class Operation:
    """An op, as it was when this view was made."""

    def __init__(self, native: _compiler.Operation, context: Context) -> None:
        self._native = native
        self.context = context

    @property
    def operation(self) -> Operation:
        return self

    @property
    def name(self) -> str:
        return self._native.name()

    @property
    def location(self) -> str:
        return self._native.location()

    @property
    def attributes(self) -> dict[str, str]:
        """Each value is as MLIR prints it."""
        return dict(self._native.attributes())

    @property
    def operands(self) -> list[Value]:
        return list(map(Value, self._native.operand_types()))

    @property
    def results(self) -> list[Value]:
        return list(map(Value, self._native.result_types()))

    @property
    def regions(self) -> list[Region]:
        def view(types: list[str], ops: list[_compiler.Operation]) -> Block:
            return Block([Operation(op, self.context) for op in ops], list(map(Value, types)))

        return [Region([view(*block) for block in region]) for region in self._native.regions()]

    def walk(
        self,
        callback: Callable[[Operation], WalkResult | None],
        walk_order: WalkOrder = WalkOrder.POST_ORDER,
    ) -> None:
        """Calls `callback` on this op and on every op inside it."""

        def goes_on(op: Operation) -> bool:
            is_first = walk_order is WalkOrder.PRE_ORDER
            if is_first and (result := callback(op)) in (WalkResult.INTERRUPT, WalkResult.SKIP):
                return result is WalkResult.SKIP
            inner = (each for region in op.regions for block in region for each in block)
            return all(map(goes_on, inner)) and (is_first or callback(op) != WalkResult.INTERRUPT)

        goes_on(self)

    def verify(self) -> bool:
        """Returns True, or raises the verifier's error."""
        self._native.verify()
        return True

    def get_asm(
        self,
        binary: bool = False,
        large_elements_limit: int | None = None,
        large_resource_limit: int | None = None,
        enable_debug_info: bool = False,
        pretty_debug_info: bool = False,
        print_generic_op_form: bool = False,
        use_local_scope: bool = False,
        assume_verified: bool = False,
        skip_regions: bool = False,
    ) -> Any:
        """The text, as `bytes` if `binary`. Weights are resources, which `large_elements_limit`
        elides too unless they have their own limit, in characters."""
        if large_resource_limit is None:
            large_resource_limit = large_elements_limit
        if not assume_verified:
            self.verify()
        text = self._native.text(
            large_elements_limit,
            large_resource_limit,
            enable_debug_info,
            pretty_debug_info,
            print_generic_op_form,
            use_local_scope,
            skip_regions,
        )
        return text.encode() if binary else text

    def print(self, *, file: IO[Any] | None = None, **options: Any) -> None:
        """Writes `get_asm(**options)` to `file`, by default the standard output."""
        (file or sys.stdout).write(self.get_asm(**options))

    def write_bytecode(
        self, file: IO[bytes] | str | os.PathLike[str], desired_version: int | None = None
    ) -> None:
        if isinstance(file, io.TextIOBase):
            raise Error("bytecode needs a file that was opened in binary mode")
        data = self._native.bytecode(desired_version)
        if isinstance(file, str | os.PathLike):
            with open(file, "wb") as opened:
                opened.write(data)
        else:
            file.write(data)

    def __str__(self) -> str:
        return str(self.get_asm(assume_verified=True))

    def __repr__(self) -> str:
        return f"<taper.ir.Operation {self.name}>"


class Module(module.Module):
    """A `taper.Module` that `run_pipeline_with_repro_report` can change in place."""

    def __init__(self, native: _compiler.Module, structure: Structure | None = None) -> None:
        super().__init__(native, structure)
        self.context = Context()

    @classmethod
    def parse(cls, asm: str | bytes, context: Context | None = None) -> Self:
        """Reads text or bytecode."""
        from taper import _compiler

        parsed = cls(_compiler.Module.parse(asm.encode() if isinstance(asm, str) else asm))
        parsed.context = context or parsed.context
        return parsed

    @property
    def operation(self) -> Operation:
        from taper import _compiler

        return Operation(_compiler.Operation.of(self._native), self.context)

    @property
    def body(self) -> Block:
        return self.operation.regions[0].blocks[0]

    def dump(self) -> None:
        print(self, file=sys.stderr)

    def __copy__(self) -> Module:
        return Module(self._native, self._structure)

    def __deepcopy__(self, memo: object) -> Module:
        return self.__copy__()
