"""How a source's nested arguments and results map to a program's flat ones."""

from __future__ import annotations

import sys
from collections import OrderedDict, namedtuple
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

from taper.errors import Error

if TYPE_CHECKING:
    from torch.utils._pytree import TreeSpec


@dataclass(frozen=True)
class Argument:
    """A leaf that is the function's argument `index`."""

    index: int


@dataclass(frozen=True)
class Result:
    """A leaf that is result `index`, counting only results that update no argument."""

    index: int


@dataclass(frozen=True)
class Constant:
    """A leaf that was fixed when the program was compiled."""

    value: object


@dataclass(frozen=True)
class Container:
    """A tuple, list or dict, or a class that stands in for one."""

    base: str
    children: tuple[Node, ...]
    #: The keys of a dict or the fields of a named tuple.
    keys: tuple[Any, ...] | None = None
    #: The module and qualified name of the class, unless it is `base` itself.
    class_name: tuple[str, str] | None = None
    #: The class, in the process that compiled the program.
    cls: type | None = field(default=None, compare=False)
    #: What PyTorch needs to rebuild a class that is registered with its pytrees.
    context: object = field(default=None, compare=False)


Node = Argument | Result | Constant | Container


@dataclass(frozen=True)
class Structure:
    """The parameters and the result of the source that a program was compiled from."""

    #: Each parameter's name, where known, and what it holds. Positional ones come first.
    parameters: tuple[tuple[str | None, Node], ...]
    #: How many parameters may be given by position.
    positional: int
    result: Node

    @staticmethod
    def from_pytrees(
        in_spec: TreeSpec,
        in_leaves: Sequence[object],
        out_spec: TreeSpec,
        out_leaves: Sequence[object],
        parameter_names: Sequence[str] = (),
    ) -> Structure:
        """Describes an exported program, whose `in_spec` is that of `(args, kwargs)`.

        A leaf is an `Argument`, a `Result` or the constant itself. `parameter_names` are the
        source's parameters that may be given either by position or by name, in order.
        """
        raise NotImplementedError
