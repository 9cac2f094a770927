"""Linear-quadratic games without constraints, by iterating their coupled Riccati equations.

The limit is that of the feedback equilibria of ever longer games (Basar and Olsder, Dynamic
Noncooperative Game Theory, 1999, chapter 6).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import compiled
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.game import probes
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import Affine
from equipoise.continuous.game.spaces import Box
from equipoise.core.arrays import Floats
from equipoise.core.game import horizon
from equipoise.core.progress import out_of_time


def surroundings(game: ContinuousGame) -> Box:
    """The region and as much again on every side, within the limits."""
    region, states = game.region, game.states
    low, high = np.minimum(region.low, game.initial), np.maximum(region.high, game.initial)
    return Box(
        np.maximum(low - region.span, states.low), np.minimum(high + region.span, states.high)
    )


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The game in y = (1, scaled state) and z = (y, scaled actions).

    Payoff p is `z @ forms[p] @ z`. The next y is the sum over k of `moves[k] @ z` times random
    factors that are orthonormal, the first being 1. A feedback (A, 1 + S) gives the actions from y,
    and a value is a matrix (1 + S, 1 + S).
    """

    payoffs: Payoffs
    forms: Floats
    moves: Floats

    @property
    def game(self) -> ContinuousGame:
        return self.payoffs.game

    def proven(self, in_noise: bool = False) -> bool:
        """Whether the traced functions have this form everywhere: in (x, u), or in the noise."""
        form = partial(self.game.structure.form, of_noise=in_noise)
        return form(self.payoffs.function) <= 2 and form(self.game.outcomes) <= 1

    @property
    def exact(self) -> bool:
        """Whether, besides, the expectations need only the noise's mean and covariance."""
        game, noise = self.game, self.game.distribution
        functions = self.payoffs.function, game.transition
        felt = noise.random and any(game.structure.form(f, of_noise=True) for f in functions)
        return self.proven() and (not felt or (not noise.sampled and self.proven(in_noise=True)))

    def lifted(self, x: Floats) -> Floats:
        region = self.game.region
        return np.column_stack([np.ones(len(x)), (x - region.at(0.5)) / region.span])

    def rule(self, feedback: Floats) -> Affine:
        plain = feedback * self.game.feasible.span[:, None]
        slopes = plain[:, 1:] / self.game.region.span
        return Affine(plain[:, 0] - slopes @ self.game.region.at(0.5), slopes)

    def feedback(self, rule: Affine) -> Floats:
        region = self.game.region
        plain = np.column_stack([rule(region.at(0.5)), rule.slopes * region.span])
        return plain / self.game.feasible.span[:, None]

    def values_at(self, values: Floats, x: Floats) -> Floats:
        """(B, P) from values (P, 1 + S, 1 + S)."""
        y = self.lifted(x)
        return np.asarray(((y @ values) * y).sum(axis=2).T)

    def evaluate(self, feedback: Floats) -> Floats:
        """The values of a feedback; NaN where they have no limit."""
        limit = self.settle(feedback, np.zeros(len(self.payoffs), bool))
        assert limit is not None  # only a choice can fail
        return limit[1]

    def settle(self, feedback: Floats, choosing: np.ndarray) -> tuple[Floats, Floats] | None:
        """Backward induction in which the payoffs marked `choosing` pick their own actions.

        The other actions follow `feedback`. Returns the limits of the feedback and of all values,
        or None if a choice has no maximum or its values no limit. Other values may be infinite.
        """
        game, size = self.game, self.moves.shape[1]
        controls = self.payoffs.controls & choosing[:, None]
        owners, free = np.nonzero(controls)
        loop, values = np.vstack([np.eye(size), feedback]), np.zeros((len(choosing), size, size))
        rows, settled = size + free, np.zeros(len(choosing), bool)
        with np.errstate(all="ignore"):
            for count in range(2000 + 3 * horizon(game.discount, 1e-16)):
                values[:, 0, 0] = 0
                onward = self.moves.transpose(0, 2, 1) @ values[:, None] @ self.moves
                stage = self.forms + game.discount * onward.sum(axis=1)
                conditions = stage[owners, rows]
                if not np.isfinite(conditions).all():
                    return None
                if len(rows):
                    loop[rows] = 0
                    conditions /= np.abs(conditions).max(axis=1, keepdims=True) + 1e-300
                    loop[rows] = -np.linalg.lstsq(conditions[:, rows], conditions @ loop)[0]
                previous, values = values, loop.T @ stage @ loop
                values = (values + values.transpose(0, 2, 1)) / 2
                # The constant term feeds back into nothing, so its geometric series is summed.
                values[:, 0, 0] /= 1 - game.discount
                change = np.abs(values - previous)[:, 1:].max(axis=(1, 2))
                settled = change <= 2e-15 * np.abs(values[:, 1:]).max(axis=(1, 2))
                if (settled | ~np.isfinite(change))[choosing if len(rows) else ...].all():
                    break
                if count > 10_000 and out_of_time():
                    break
            settled = change <= 1e-12 * np.abs(values[:, 1:]).max(axis=(1, 2))
        for player in np.flatnonzero(choosing):
            own = size + np.flatnonzero(controls[player])
            if not settled[player] or np.linalg.eigvalsh(stage[player][np.ix_(own, own)])[-1] >= 0:
                return None
        return loop[size:], np.where((settled & np.isfinite(change))[:, None, None], values, np.nan)


def quadratic_model(payoffs: Payoffs) -> Quadratic | None:
    """The model, if payoffs are quadratic and dynamics affine along every line that is probed."""
    model: Quadratic | None = payoffs.game.derived(
        ("quadratic", payoffs), lambda: _differentiated(payoffs) if _polynomial(payoffs) else None
    )
    return model


def _polynomial(payoffs: Payoffs) -> bool:
    game, rng = payoffs.game, np.random.default_rng(0)
    shares = np.linspace(0, 1, 4)[:, None, None]
    for count, box in ((128, game.region), (1024, game.region), (512, surroundings(game))):
        x, y = (probes.spread_over(box, count, seed) for seed in (1, 2))
        u, v = game.action_range.at(rng.random((2, count, game.action_box.size)))
        base = game.action_box.least
        u, v = base + (np.array([u, v]) - base) * rng.choice([1, 0.1, 0.01], (count, 1))
        x, u = (np.concatenate(a + shares * (b - a)) for a, b in ((x, y), (u, v)))
        noise = np.tile(game.distribution.draw(rng, count), (4, 1))
        for order in (2, 3):
            flat = game.step(x, u, noise)[1] if order == 2 else payoffs.at(x, u, noise)
            if not np.isfinite(flat).all():
                return False
            bends = np.diff(flat.reshape(4, count, -1), order, axis=0)
            if (np.abs(bends) > 1e-13 * np.abs(flat).max(axis=0)).any():
                return False
    return True


def _differentiated(payoffs: Payoffs) -> Quadratic:
    game, size = payoffs.game, payoffs.game.states.size
    centre, (nodes, weights) = game.region.at(0.5), game.structure.rule(128)

    def over_noise(function: Any, z: Any) -> Any:
        x, u = centre + z[:size] * game.region.span, z[size:] * game.feasible.span
        return jax.vmap(function, (None, None, 0))(x, u, jnp.asarray(nodes))

    def payoff(z: Any) -> Any:
        return weights @ over_noise(payoffs.function, z)

    def transition(z: Any) -> Any:
        return (over_noise(game.transition, z) - centre) / game.region.span

    def expansions(z: Any) -> Any:
        first = payoff(z), jax.jacfwd(payoff)(z), transition(z), jax.jacfwd(transition)(z)
        return *first, jax.jacfwd(jax.jacfwd(payoff))(z)

    # The expansion is taken at an allowed action, and then shifted to the origin.
    z = np.append(np.zeros(size), game.action_range.at(0.5) / game.feasible.span)
    level, slope, after, motion, bend = map(np.asarray, compiled(expansions)(z))
    forms = np.block([[level[:, None, None], slope[:, None] / 2], [slope[..., None] / 2, bend / 2]])
    shift = np.eye(len(z) + 1)
    shift[1:, 0] = -z
    moves = np.zeros((len(weights), size + 1, len(z) + 1))
    moves[:, 0, 0], moves[:, 1:, 0], moves[:, 1:, 1:] = 1, after, motion
    moves = moves @ shift
    mean = np.tensordot(weights, moves, 1)
    mean[0, 0] = 1
    spread = np.sqrt(weights)[:, None] * (moves - mean).reshape(len(weights), -1)
    _, sizes, patterns = np.linalg.svd(spread, full_matrices=False)
    random = (sizes[:, None] * patterns)[sizes > 1e-13].reshape(-1, *mean.shape)
    return Quadratic(payoffs, shift.T @ forms @ shift, np.concatenate([mean[None], random]))
