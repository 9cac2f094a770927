"""Tell games and results apart without importing their classes, which would load JAX."""

from __future__ import annotations

from equipoise.errors import InputError

_KINDS = {
    "FiniteGame": "finite game",
    "ContinuousGame": "continuous game",
    "FiniteSolution": "finite solution",
    "ContinuousSolution": "continuous solution",
    "Learned": "learned",
    "Sweep": "sweep",
}


def kind_of(thing: object) -> str:
    """What a thing is called in saved files."""
    for ancestor in type(thing).__mro__:
        if ancestor.__module__.startswith("equipoise.") and ancestor.__name__ in _KINDS:
            return _KINDS[ancestor.__name__]
    raise InputError(f"expected a game, a solution or another result, not {type(thing).__name__}")
