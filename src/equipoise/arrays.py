"""Array types, and the way to make a result immutable."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]
_Array = TypeVar("_Array", bound=np.ndarray)


def frozen(array: _Array) -> _Array:
    """The same array, made read-only. Pass only arrays that no caller holds."""
    array.flags.writeable = False
    return array
