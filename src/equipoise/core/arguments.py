"""Checks of the plain arguments that many entry points share."""

from __future__ import annotations

import math
from numbers import Integral, Real

from equipoise.core.errors import InputError


def finite_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def positive_number(name: str, value: object) -> float:
    number = finite_number(name, value)
    if number <= 0:
        raise InputError(f"{name} must be above 0, not {value!r}")
    return number


def whole_number(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def discount_factor(name: str, value: object) -> float:
    number = finite_number(name, value)
    if not 0 <= number < 1:
        raise InputError(f"{name} must lie in [0, 1), not {number}")
    return number
