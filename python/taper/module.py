"""Programs as MLIR, at one of the stages that `taper.lower` reaches."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from taper.errors import Error
from taper.files import encode_path, replacing
from taper.structure import Structure
from taper.weights import view_as_array, write_safetensors

if TYPE_CHECKING:
    from taper import _compiler

WEIGHT_MODES = ("embed", "elide", "arguments")

_ELEMENT_TYPES = {
    np.dtype(np.bool_): "i1",
    **{np.dtype(f"int{bits}"): f"si{bits}" for bits in (8, 16, 32, 64)},
    **{np.dtype(f"uint{bits}"): f"ui{bits}" for bits in (8, 16, 32, 64)},
    **{np.dtype(f"float{bits}"): f"f{bits}" for bits in (16, 32, 64)},
    **{np.dtype(f"complex{2 * bits}"): f"complex<f{bits}>" for bits in (32, 64)},
}
_DTYPES = {element: dtype for dtype, element in _ELEMENT_TYPES.items()}


class Module:
    """An MLIR module with its weights. It never changes; `taper.lower` makes one."""

    def __init__(
        self,
        native: _compiler.Module,
        structure: Structure | None = None,
        checked: Sequence[str] = (),
    ) -> None:
        self._native = native
        self._structure = structure
        #: The arguments that the function is specialised to the value of, and checks.
        self._checked = checked

    @property
    def stage(self) -> str:
        """`"torch"`, `"core"`, or the name of an export."""
        return self._native.stage.name

    def text(self, *, weights: bool = True, locations: bool = False) -> str:
        """The module's text. Without its `weights` it still parses, but cannot run."""
        return self._native.text(weights, locations)

    def __str__(self) -> str:
        return self.text()

    def __reduce__(self) -> NoReturn:
        raise Error("a Module cannot be pickled; write it with save(path), and pass on the path")

    def __deepcopy__(self, memo: object) -> Module:
        return self

    def __copy__(self) -> Module:
        return self

    def __repr__(self) -> str:
        return f"<taper.Module at stage {self.stage!r}>"

    def save(self, path: str | os.PathLike[str], *, weights: str = "embed") -> None:
        """Writes MLIR bytecode if the name ends in `.mlirbc`, and text otherwise.

        `weights="elide"` leaves out their values. `"arguments"` writes the module of
        `split_weights`, and the values to the same name with the suffix `.safetensors`.
        """
        if weights not in WEIGHT_MODES:
            raise Error(
                f"unknown weights={weights!r}; Taper has {', '.join(map(repr, WEIGHT_MODES))}"
            )
        name = encode_path(path)
        if weights != "arguments" and name == b"-":
            # As in LLVM's tools, this is standard output.
            return self._write(Path("-"), name, weights == "embed")
        if weights != "arguments":
            with replacing(path) as draft:
                self._write(draft, name, weights == "embed")
            return
        if name.endswith(b".safetensors"):
            raise Error(f"{path} is where the weights go; give the module another suffix")
        module, arrays = self.split_weights()
        # Both are written before either replaces its old file.
        beside = Path(os.fsdecode(name)).with_suffix(".safetensors")
        with replacing(path) as draft, replacing(beside) as values:
            module._write(draft, name, weights=True)
            write_safetensors(values, arrays)

    def _write(self, draft: Path, name: bytes, weights: bool) -> None:
        self._native.write(bytes(draft), name.lower().endswith(b".mlirbc"), weights)

    def split_weights(self) -> tuple[Module, dict[str, NDArray[Any]]]:
        """A module whose function takes the weights after its other arguments, and their values
        in that order. Each such argument has its name in the attribute `taper.weight`."""
        from taper import _compiler

        native, weights = _compiler.split_weights(self._native)
        return Module(native), {weight[0]: view_as_array(*weight) for weight in weights}

    def interpret(self, *arguments: ArrayLike) -> list[NDArray[Any]]:
        """Runs the function on the reference interpreter, which is exact but very slow.

        It takes one array for each argument, outside any container, and returns a list of them.
        A scalar result is 0-d, and the new value of an updated argument is a result too.
        """
        if self.stage not in ("torch", "core"):
            raise Error(f"only torch and core modules can be interpreted, not a {self.stage} one")
        encoded = []
        for index, array in enumerate(map(np.asarray, arguments)):
            if array.dtype.kind == "c":
                array = np.stack([array.real, array.imag], -1)
            if array.dtype not in _ELEMENT_TYPES:
                raise Error(f"argument {index} holds {array.dtype}, which is no dtype of Taper's")
            encoded.append((_ELEMENT_TYPES[array.dtype], array.shape, array.tobytes()))
        results: list[NDArray[Any]] = []
        for element, shape, data in self._native.interpret(encoded):
            if element not in _DTYPES:
                raise Error(f"result {len(results)} holds {element}, which NumPy does not have")
            results.append(np.frombuffer(data, _DTYPES[element]).reshape(shape).copy())
        return results
