"""What tells a continuous game from an edited one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from equipoise.continuous.compiled import precise
from equipoise.continuous.game.game import ContinuousGame


def fingerprint(game: ContinuousGame) -> object:
    return list(_parts(game))


def _parts(game: ContinuousGame) -> Iterator[Any]:
    """The limits, the noise, and the traced program of the game's functions."""
    yield game.players, game.discount, game.owners, game.initial
    for box in game.states, game.region, game.action_box:
        yield box.low, box.high
    yield game.noise, (noise := game.distribution.draw(np.random.default_rng(0), 1000))

    def everything(x: Any, u: Any, noise: Any) -> Any:
        return (
            game.stage_rewards(x, u, noise),
            game.transition(x, u, noise),
            game.constraint_values(x, u),
        )

    with precise():
        traced = jax.jit(everything).trace(game.initial, game.action_range.low, noise[0])
        # The text leaves out the large constants, which JAX passes as arguments.
        parts = [traced.lower().as_text(), *_constants(traced.jaxpr)]
    yield from parts


def _constants(program: Any) -> Iterator[np.ndarray]:
    """The arrays in a traced program and in those nested in it."""
    operands = (operand for step in program.eqns for operand in step.invars)
    literals = [operand.val for operand in operands if hasattr(operand, "val")]
    for value in (*getattr(program, "consts", ()), *literals):
        is_key = jax.dtypes.issubdtype(getattr(value, "dtype", float), jax.dtypes.prng_key)
        yield np.array(jax.random.key_data(value) if is_key else value)
    for inner in jax.tree.leaves([list(step.params.values()) for step in program.eqns]):
        if hasattr(inner, "eqns"):
            yield from _constants(inner)
