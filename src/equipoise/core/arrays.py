"""Array types, and ways to freeze an array and to show one."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]
Arrays = dict[str, np.ndarray]

_Array = TypeVar("_Array", bound=np.ndarray)


def frozen(array: _Array) -> _Array:
    """The same array, made read-only. Pass only arrays that no caller holds."""
    array.flags.writeable = False
    return array


def shown(point: Any, digits: int = 6) -> str:
    """A vector, short enough for a message."""
    entries = [f"{entry + 0.0:.{digits}g}" for entry in np.ravel(point)]
    return f"[{', '.join(entries if len(entries) <= 8 else [*entries[:6], '...'])}]"
