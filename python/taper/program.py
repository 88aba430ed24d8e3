"""Compiled programs: calling, saving and loading them."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, NoReturn

from taper import _runtime
from taper.errors import Error
from taper.files import encode_path
from taper.hardware import open_target
from taper.state import State, wants_tensors
from taper.structure import Structure


@dataclass(frozen=True)
class TensorSpec:
    """An input or output of a program."""

    name: str
    #: As NumPy and PyTorch spell it: "float32", "bfloat16", "bool".
    dtype: str
    #: A size that each call chooses is None.
    shape: tuple[int | None, ...]
    #: True for a Python bool, int or float.
    is_scalar: bool = False
    #: True for an input that the program modifies in place.
    is_mutated: bool = False
    #: False if an ONNX model leaves the rank to each call. `shape` is then empty.
    is_ranked: bool = True
    #: True for an ONNX sequence, which is a list of such tensors.
    is_sequence: bool = False
    #: True for an ONNX optional, which may be None.
    is_optional: bool = False

    @property
    def type(self) -> str:
        """As messages spell it: "float32[?, 3]"."""
        if self.is_scalar:
            return self.dtype.removesuffix("64")
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape)
        tensor = f"{self.dtype}[{sizes if self.is_ranked else '...'}]"
        return "optional " * self.is_optional + "list of " * self.is_sequence + tensor

    def __str__(self) -> str:
        return f"{self.name}: {self.type}"


class Program:
    """A compiled function with its weights. `taper.compile` and `taper.load` make one.

    It takes torch tensors or NumPy arrays and returns the same kind, in the structure that its
    source returned. Several threads may call it at once; if it has state, they take turns.
    """

    def __init__(
        self, compiled: object, structure: Structure | None = None, threads: int | None = None
    ) -> None:
        """`compiled` is a capsule from the compiler. Without a `structure` the program takes
        its function's arguments and returns its result, or a tuple of them."""
        self._threads = check_threads(threads)
        self._executable = _runtime.Executable(compiled)
        #: Where it runs: "cpu", or a device such as "cuda:0".
        self.target = self._executable.target()
        self._takes_seed = self._executable.takes_seed()
        #: Whether its seed is the eager device's even if no input is there.
        self._draws_on_device = False
        self._compiled = compiled

        outputs = self._executable.outputs()
        mutated = sorted({updates for *_, updates in outputs if updates is not None})
        arguments = tuple(
            TensorSpec(_decode(name) or f"input{i}", dtype, shape, is_scalar, i in mutated)
            for i, (name, dtype, shape, is_scalar, _) in enumerate(self._executable.inputs())
        )
        values = structure.state if structure else ()
        count = len(arguments) - len(values)
        #: The tensors and numbers that the program takes, with containers flattened.
        self.inputs = arguments[:count]
        self._mutated = [i for i in mutated if i < count]
        self._state = State(arguments[count:], values) if values else None
        returned = [spec for spec in outputs if spec[-1] is None]
        #: Those that it computes and returns.
        self.outputs = tuple(
            TensorSpec(_decode(name) or f"output{i}", dtype, shape, is_scalar)
            for i, (name, dtype, shape, is_scalar, _) in enumerate(returned)
        )
        self._structure = (
            replace(structure, state=())
            if structure
            else Structure.flat([spec.name for spec in self.inputs], len(self.outputs))
        )
        self._takes_flat = self._structure.takes_flat(len(self.inputs))
        self._may_take_dict = self._structure.is_graph and len(self.inputs) == 1
        # With no input to go by, a graph gives NumPy arrays even if PyTorch is imported.
        self._tensors = False if self._structure.is_graph and not self.inputs else None

    @property
    def threads(self) -> int:
        """How many threads a call from this thread uses."""
        return self._threads or _runtime.default_threads()

    @property
    def state(self) -> Mapping[str, Any]:
        """The buffers that calls update, as the program's own NumPy arrays. Read or write them
        only while no call runs."""
        return MappingProxyType(self._state.arrays if self._state else {})

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        inputs: Sequence[Any] = args
        if (
            kwargs
            or not self._takes_flat
            or len(args) != len(self.inputs)
            or (self._may_take_dict and isinstance(args[0], Mapping))
        ):
            inputs = self._structure.flatten(args, kwargs, len(self.inputs))
        return self._structure.result.build(inputs, self.call_flat(inputs, tensors=self._tensors))

    def call_flat(self, inputs: Sequence[Any], *, tensors: bool | None = True) -> list[Any]:
        """Takes one value for each of `inputs`, and returns one for each of `outputs`.

        The results are Python numbers and torch tensors, or NumPy arrays if `tensors` is False.
        None chooses by the inputs, as an ordinary call does.
        """
        seed = _draw_seed(inputs, self._draws_on_device) if self._takes_seed else None
        if self._state is None:
            results = self._executable.run(inputs, self._threads, tensors, seed)
        else:
            if len(inputs) != len(self.inputs):
                raise Error(f"expected {len(self.inputs)} inputs, but got {len(inputs)}")
            tensors = wants_tensors(inputs) if tensors is None else tensors
            arguments = [*inputs, *self._state.arrays.values()]
            with self._state.lock:
                results = self._executable.run(arguments, self._threads, tensors, seed)
        if self._mutated and (torch := sys.modules.get("torch")):
            # Autograd must learn that any value it saved from these is gone.
            mutated = [inputs[i] for i in self._mutated if isinstance(inputs[i], torch.Tensor)]
            torch.autograd.graph.increment_version(mutated)
        return results

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes code, weights and state to one file. A failure leaves any old file whole."""
        self._write(path)

    def _write(
        self, path: str | os.PathLike[str], other_code: bytes = b"", with_structure: bool = True
    ) -> None:
        """`other_code` is for another processor, and takes the place of the program's own."""
        structure = self._snapshot().to_json().encode() if with_structure else b""
        self._executable.save(encode_path(path), structure, other_code)

    def _list_state(self) -> list[tuple[TensorSpec, bytes]]:
        if self._state is None:
            return []
        return list(zip(self._state.specs, self._state.snapshot(), strict=True))

    def _snapshot(self) -> Structure:
        return replace(self._structure, state=self._state.snapshot() if self._state else ())

    def __reduce__(self) -> NoReturn:
        raise Error(
            "a Program cannot be pickled; write it with save(path), and read it with "
            "taper.load(path)"
        )

    def __copy__(self) -> Program:
        return self

    def __deepcopy__(self, memo: object) -> Program:
        # Only its state can change, so without any a model can share it with its copies.
        if self._state is None:
            return self
        return Program(self._compiled, self._snapshot(), self._threads or None)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, specs)) for specs in (self.inputs, self.outputs))
        return f"<taper.Program ({inputs}) -> ({outputs})>"


def load(
    path: str | os.PathLike[str],
    threads: int | None = None,
    *,
    verify: bool = False,
    mmap: bool = True,
    target: str | None = None,
) -> Program:
    """Loads a program that `Program.save` wrote. It is machine code: trust it as a library.

    The header and the code are checked, and with `verify` the weights too. They stay in the file,
    and calls fail if that is written to. `mmap=False` copies and verifies them instead.
    A GPU's program goes to the first device of its kind, or to `target`.
    """
    check_threads(threads)
    for name, flag in (("verify", verify), ("mmap", mmap)):
        if not isinstance(flag, bool):
            raise Error(f"{name} must be True or False, not {flag!r}")
    compiled, text = _runtime.load(
        encode_path(path), mmap, verify, "" if target is None else open_target(target)
    )
    try:
        structure = Structure.from_json(text) if text else None
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise Error(
            f"cannot load '{os.fspath(path)}': its arguments or results need a newer Taper"
        ) from error
    return Program(compiled, structure, threads)


def check_threads(threads: int | None) -> int:
    """Returns the count as the native code takes it, where 0 asks for the default."""
    if threads is None:
        return 0
    if type(threads) is not int or not 1 <= threads <= _runtime.MOST_THREADS:
        raise Error(f"threads must be None or from 1 to {_runtime.MOST_THREADS}, not {threads!r}")
    return threads


def _draw_seed(inputs: Sequence[Any], is_on_device: bool) -> int | None:
    """From one of PyTorch's default generators. None leaves it to the system's entropy."""
    if not (torch := sys.modules.get("torch")):
        return None
    is_on_device |= hasattr(torch, "taper") and any(getattr(x, "is_taper", False) for x in inputs)
    return int(torch.randint(2**63 - 1, (), device="taper" if is_on_device else "cpu"))


def _decode(name: bytes) -> str:
    return name.decode(errors="backslashreplace")
