"""Derivatives of the expected rewards at sampled points z = (x, u), and who owns each entry."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.arrays import Floats
from equipoise.compiled import rowwise
from equipoise.games.continuous import probes
from equipoise.games.continuous.game import ContinuousGame


class Derivatives:
    """All derivatives are per `units` of z, so that no verdict depends on the user's units.

    Attributes
    ----------
    points, gradients
        (P, Z) and (P, N, Z).
    owned
        (N, Z): each player's actions, and the states that they can move.
    reference
        (Z,): `initial` with an inner action, where integration starts.
    scales
        (N,): the typical size of each player's gradient in what it owns.
    """

    def __init__(self, game: ContinuousGame) -> None:
        self.game, players = game, len(game.players)
        self.units = np.concatenate([game.region.width, game.feasible.span])
        x, u = probes.feasible_points(game, int(np.clip(40_000 / players / len(self.units), 4, 64)))
        self.reference = np.append(game.initial, probes.inner_actions(game, game.initial[None])[0])
        self.moves = _movable_states(game, x, u)
        self.owned = np.hstack([self.moves, game.owners == np.arange(players)[:, None]])
        self._first = rowwise(self._gradient, shared=1, chunk=4)
        self._second = rowwise(self._change, chunk=4)
        points = np.hstack([x, u])
        gradients = self.at(points)
        smooth = np.isfinite(gradients).all(axis=(1, 2))
        self.points, self.gradients = points[smooth], gradients[smooth]
        self.scales = np.median(np.abs(self.gradients * self.owned).max(axis=2), axis=0)

    def at(self, points: Floats) -> Floats:
        """Each player's gradient, (P, N, Z)."""
        return np.asarray(self._first(self.game.reward_rule, points))

    def along(self, points: Floats, directions: Floats) -> Floats:
        """The change of each player's gradient along each point's direction, (P, N, Z)."""
        return np.asarray(self._second(points, directions))

    def accuracy(self) -> float:
        """The relative error that averaging over the noise may leave in a derivative."""
        if len(self.game.reward_rule.weights) == 1:
            return 1e-8
        if self.game.chance.sampled:
            return 2e-2
        rough = self._first(
            self.game.chance.rule(len(self.game.reward_rule.weights) // 2, 1), self.points
        )
        size = np.abs(self.gradients).max(axis=2, keepdims=True) + 1e-300
        return max(1e-8, min(10 * float((np.abs(rough - self.gradients) / size).max()), 2e-2))

    def rewards(self, z: Any, noise: Any) -> Any:
        size = self.game.states.size
        return self.game.reward(z[:size], z[size:], noise)

    def _gradient(self, rule: Any, z: Any) -> Any:
        def expected(z: Any) -> Any:
            return rule[1] @ jax.vmap(self.rewards, (None, 0))(z, jnp.asarray(rule[0]))

        return jax.jacrev(expected)(z) * self.units

    def _change(self, z: Any, direction: Any) -> Any:
        rule = self.game.reward_rule
        return jax.jvp(lambda z: self._gradient(rule, z), (z,), (direction * self.units,))[1]


def _movable_states(game: ContinuousGame, x: Floats, u: Floats) -> np.ndarray:
    """(N, S): the states that change with a player's actions, or with a state that does."""
    rng, players, size = np.random.default_rng(0), len(game.players), game.states.size
    mine = game.owners == np.arange(players)[:, None]
    nudge_x = np.vstack([np.zeros((players + 1, size)), np.diag(game.region.width)]) * 1e-4
    nudge_u = np.vstack([0 * u[0], mine * game.feasible.span, np.zeros((size, u.shape[1]))]) * 1e-4
    changed = np.zeros((players + size, size), bool)
    for state, action, noise in zip(x, u, game.chance.draw(rng, len(x)), strict=True):
        moved = action + nudge_u * rng.uniform(0.5, 1, len(action))
        after = game.step(state + nudge_x, moved, np.tile(noise, (len(moved), 1)))[1]
        changed |= np.abs(after[1:] - after[0]) > 1e-13 * (game.region.width + np.abs(after[0]))
    moves = changed[:players]
    while ((wider := moves | (moves @ changed[players:])) != moves).any():
        moves = wider
    return moves
