"""Reads the arrays of a .pdparams file, and runs nothing that the file names.

The file is a pickle, which may call any function. Here each name that paddle.save uses leads to a stand-in that only
keeps its arguments. Not even NumPy's own constructors are offered: they can make object pointers out of bytes.
"""

from __future__ import annotations

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PARAMETER_NAMES = "StructuredToParameterName@@"
# Before protocol 4, an array of over 1 GiB is stored in flat slices, and this entry lists them.
_SLICED_ARRAYS = "UnpackBigParamInfor@@"
_NUMBER_TYPES = ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1")


class _Pickled:
    """What a pickle says of a NumPy object: the arguments that make it, and the state that it is then given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _bytes_of(text: str, encoding: str) -> bytes:
    """Protocol 2 has no bytes, and writes them as text."""
    return text.encode("latin-1")


_STAND_INS: dict[tuple[str, str], Any] = {
    ("numpy.core.multiarray", "_reconstruct"): _Pickled,
    ("numpy._core.multiarray", "_reconstruct"): _Pickled,
    ("numpy", "ndarray"): _Pickled,
    ("numpy", "dtype"): _Pickled,
    ("collections", "OrderedDict"): OrderedDict,
    ("builtins", "tuple"): tuple,
    ("__builtin__", "tuple"): tuple,
    ("_codecs", "encode"): _bytes_of,
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _STAND_INS:
            raise pickle.UnpicklingError(f"it would run {module}.{name}, and only arrays are allowed")
        return _STAND_INS[module, name]


def read_pickled_weights(path: Path) -> dict[str, NDArray[Any]]:
    """The arrays by name, read-only. Raises ValueError for a file that holds anything else, or is damaged."""
    try:
        with path.open("rb") as file:
            return _arrays_of(_ArrayUnpickler(file).load())
    except (pickle.UnpicklingError, EOFError, TypeError, AttributeError, LookupError, OverflowError) as error:
        raise ValueError(str(error)) from error


def _arrays_of(stored: dict[str, Any]) -> dict[str, NDArray[Any]]:
    stored.pop(_PARAMETER_NAMES, None)
    sliced = stored.pop(_SLICED_ARRAYS, {})
    arrays = {str(name): _array_of(name, value) for name, value in stored.items()}
    for name, layout in sliced.items():
        slices = [arrays.pop(part) for part in layout["slices"]]
        arrays[str(name)] = np.concatenate(slices).reshape(layout["OriginShape"])
    return arrays


def _array_of(name: str, value: object) -> NDArray[Any]:
    if isinstance(value, tuple):  # A tensor among plain arrays is stored with its name.
        _, value = value
    if not isinstance(value, _Pickled):
        raise ValueError(f"{name} is not an array")
    _, shape, pickled_type, is_fortran, content = value.state
    type_code = pickled_type.arguments[0]
    if type_code not in _NUMBER_TYPES:
        raise ValueError(f"{name} is not an array of numbers")
    byte_order = pickled_type.state[1]
    flat = np.frombuffer(content, np.dtype(type_code).newbyteorder(byte_order))
    return flat.reshape(shape, order="F" if is_fortran else "C")
