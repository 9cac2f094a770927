"""A game with a clock or a lottery as a stationary one, whose state has the clock appended.

A terminal reward is part of the last step's. Play that has ended rests at `initial`, where the
constraints can be met, and earns nothing. The last entry of the noise draws a lottery's lot.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import Traced
from equipoise.continuous.game.spaces import Lottery

if TYPE_CHECKING:
    from equipoise.continuous.game.clock import Clock
    from equipoise.continuous.game.game import ContinuousGame


class Stationary:
    """JAX functions of the inner state `z` = (x, clock), the actions and the inner noise."""

    def __init__(self, game: ContinuousGame, clock: Clock) -> None:
        self._stated, self._clock, self._discount = game.stated, clock, game.discount
        self._rest = np.append(game.initial, clock.steps)
        self._whole = np.append(game.states.integer, True)

    def constraints(self, z: Traced, u: Traced) -> Traced:
        return self._stated.constraints(z[:-1], u, self._step(z))

    def rewards(self, z: Traced, u: Traced, noise: Traced) -> Traced:
        stated, point = self._stated, self._point(z, u, noise)
        earned = stated.rewards(*point)
        if stated.terminal is not None:
            (states, chances), last = stated.lottery(*point), self._is_last(z)
            # The inner choice keeps a NaN from other steps out of the derivatives.
            paid = jax.vmap(stated.terminal)(jnp.where(last, states, self._rest[:-1]))
            chances = jnp.where(last, chances, 0)
            earned += jnp.where(last, self._discount * (chances[:, None] * paid).sum(axis=0), 0)
        return jnp.where(self._has_ended(z), 0, earned)

    def lottery(self, z: Traced, u: Traced, noise: Traced) -> Lottery:
        """Where the dynamics lead, even after the last step."""
        states, chances = self._stated.lottery(*self._point(z, u, noise))
        step = self._step(z) + 1
        if self._clock.kind != "horizon":
            step = jnp.where(step < self._clock.steps, step, 0)
        return Lottery(jnp.column_stack([states, jnp.broadcast_to(step, len(states))]), chances)

    def outcomes(self, z: Traced, u: Traced, noise: Traced) -> Lottery:
        """Where play goes on."""
        states, chances = self.lottery(z, u, noise)
        over = self._is_last(z) | self._has_ended(z)
        return Lottery(jnp.where(over, z, states), jnp.where(over, 0, chances))

    def transition(self, z: Traced, u: Traced, noise: Traced) -> Traced:
        after, lasts = self.drawn(self.outcomes(z, u, noise), noise)
        return jnp.where(lasts, after, self._rest)

    def last_step(self, z: Traced, u: Traced, noise: Traced) -> tuple[Traced, Traced, Traced]:
        """Its own rewards, the state after it (NaN if a lottery ends play), and what that pays."""
        stated, (after, lasts) = self._stated, self.drawn(self.lottery(z, u, noise), noise)
        earned = stated.rewards(*self._point(z, u, noise))
        paid = jnp.zeros_like(earned) if stated.terminal is None else stated.terminal(after[:-1])
        return earned, jnp.where(lasts, after[:-1], jnp.nan), jnp.where(lasts, paid, 0)

    def score(self, z: Traced, u: Traced, noise: Traced) -> Traced:
        """The logarithm of the chance of what the lot picks, which may be the end of play."""
        chances = self.outcomes(z, u, noise).chances
        picked = (jnp.cumsum(chances) <= noise[-1]).sum()
        return jnp.log(jnp.append(chances, 1 - chances.sum())[picked])

    def drawn(self, lottery: Lottery, noise: Traced) -> tuple[Traced, Traced]:
        """The state that the lot picks, and whether it picks any."""
        passed = jnp.cumsum(lottery.chances) <= (noise[-1] if self._stated.draws_lots else 0)
        after = lottery.states[jnp.minimum(passed.sum(), len(passed) - 1)]
        return jnp.where(self._whole, jnp.round(after), after), ~passed[-1]

    def _point(self, z: Traced, u: Traced, noise: Traced) -> tuple[Traced, ...]:
        return z[:-1], u, noise[:-1] if self._stated.draws_lots else noise, self._step(z)

    def _step(self, z: Traced) -> Traced:
        return jnp.where(self._has_ended(z), 0, z[len(z) - 1])

    def _has_ended(self, z: Traced) -> Traced:
        return z[len(z) - 1] >= self._clock.steps

    def _is_last(self, z: Traced) -> Traced:
        return (z[len(z) - 1] == self._clock.steps - 1) & (self._clock.kind == "horizon")
