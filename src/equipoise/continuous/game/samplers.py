"""A sampler as a function of the uniform draws that it is made of, read from its program.

`jax.random` makes each uniform draw by reading random bits as a float in [1, 2). The normal,
exponential, Bernoulli and most other samplers are plain functions of such draws.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import compiled, precise
from equipoise.continuous.game.form import STEPPED, bound, form_of, interpret
from equipoise.continuous.game.intervals import is_uniform

_ANY_KEY = np.array([7.0, 11.0])


class Recipe(NamedTuple):
    """`cook(shares)` is one draw, made of `size` independent shares that are uniform on (0, 1)."""

    cook: Callable[[Any], Any]
    size: int
    tailed: bool  # whether shares near 0 or 1 are stretched out, as for a normal draw
    stepped: bool


def recipe_of(sample: Callable[[Any], Any]) -> Recipe | None:
    """The recipe of a function of two key words; None if it draws in loops or reuses a key."""
    with precise():
        program = jax.make_jaxpr(sample)(_ANY_KEY)
    names = set()

    def run(words: Any, shares: Any) -> tuple[Any, Any]:
        """One draw from these shares, or from the key's own; and the key's own."""
        own: list[Any] = [jnp.zeros(0)]

        def rule(equation: Any, operands: list[Any]) -> list[Any]:
            results = bound(equation, operands)
            names.add(equation.primitive.name)
            if not is_uniform(equation):
                return results
            start, (real,) = sum(map(len, own)), results
            own.append(real.ravel() - 1)
            if shares is None:
                return results
            return [(1 + shares[start : start + real.size]).reshape(real.shape).astype(real.dtype)]

        return interpret(program, [words], rule, lambda value: value)[0], jnp.concatenate(own)

    own = np.asarray(compiled(lambda words: run(words, None)[1])(_ANY_KEY))
    if len(np.unique(own)) < len(own) or form_of(lambda *a: run(*a)[0], [_ANY_KEY, own], [0]):
        return None
    tailed = bool(names & {"erf_inv", "log", "log1p", "tan"})
    stepped = form_of(lambda *a: run(*a)[0], [_ANY_KEY, own], [1]) == STEPPED
    return Recipe(lambda shares: run(_ANY_KEY, shares)[0], len(own), tailed, stepped)
