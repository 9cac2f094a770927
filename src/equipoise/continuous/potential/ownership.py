"""Which entries of z = (x, u) each player can move, and the rewards as functions of z."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.game import probes
from equipoise.continuous.game.form import SMOOTH
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.potential.points import feasible, may_branch, telling_points
from equipoise.core.arrays import Floats

Rewards = Callable[[Any], Any]  # of z, in JAX

_PENALTY = 1e6  # a reward this many times another's size is a penalty, and drowns its digits


class Ownership:
    """A potential changes as a player's weighted reward does, with any entry that the player owns.

    Attributes
    ----------
    moves, owned
        (N, S) and (N, Z): the states that each player can move, and those with its actions.
    reference
        (Z,): `initial` with an inner action, where integration starts.
    smooth, noisy
        Whether the rewards are proved smooth in z, and whether they may feel the noise.
    """

    def __init__(self, game: ContinuousGame) -> None:
        self.game, self.moves = game, _movable_states(game)
        self.owned = np.hstack([self.moves, game.owners == np.arange(len(game.players))[:, None]])
        self.smooth = game.structure.form(game.stage_rewards) <= SMOOTH
        self.noisy = (
            game.distribution.random and game.structure.form(game.stage_rewards, of_noise=True) > 0
        )
        inner = probes.inner_actions(game, game.initial[None])[0]
        least = game.action_box.least
        actions = least + np.geomspace(1, 1e-2, 8)[:, None] * (inner - least)
        choices = np.hstack([np.tile(game.initial, (8, 1)), actions])
        sizes = np.abs(self.at(choices, np.tile(game.distribution.mean, (8, 1)))).max(axis=1)
        sizes = np.where(feasible(game, choices) & (sizes > 0), sizes, np.inf)
        self.reference = choices[
            sizes.argmin() if np.inf > sizes[0] > _PENALTY * sizes.min() else 0
        ]

    @property
    def breaks_move(self) -> bool:
        """Whether the noise may enter the rewards through a kink or a step that moves with z."""
        game = self.game
        return (
            self.noisy
            and not self.smooth
            and game.structure.form(game.stage_rewards, of_noise=True) > SMOOTH
        )

    def at(self, z: Floats, noise: Floats) -> Floats:
        """The rewards (B, N) for NumPy batches."""
        return np.asarray(self.game.step(*np.hsplit(z, [self.game.states.size]), noise)[0])

    def rewards(self, noise: Any) -> Rewards:
        size = self.game.states.size
        return lambda z: self.game.stage_rewards(z[:size], z[size:], noise)

    def expected(self, size: int = 128, seed: int = 0) -> Rewards:
        """The expected rewards, by a rule of about `size` nodes."""
        game, states = self.game, self.game.states.size
        if not self.noisy:
            return self.rewards(game.distribution.mean)
        rule: Any = (
            game.structure.quadrature(size) if self.breaks_move else game.structure.rule(size, seed)
        )

        def rewards(z: Any) -> Any:
            nodes, weights = rule(z[:states], z[states:]) if callable(rule) else rule
            return weights @ jax.vmap(lambda noise: self.rewards(noise)(z))(jnp.asarray(nodes))

        return rewards


def _movable_states(game: ContinuousGame) -> np.ndarray:
    """(N, S): the states that change with a player's actions, or with a state that does."""
    rng, players, size = np.random.default_rng(0), len(game.players), game.states.size
    groups = np.append(players + np.arange(size), game.owners) == np.arange(players + size)[:, None]
    rough = may_branch(game, game.transition)
    count = int(np.clip((20_000 if rough else 500) / len(groups), 8, 1024))
    z, noise = telling_points(game, rng, rng.integers(groups.shape[1], size=(3, count)), rough)

    def transition(points: Floats) -> Floats:
        draws = np.tile(noise, (len(points) // count, 1))
        return np.asarray(game.step(*np.hsplit(points, [size]), draws)[1])

    before, changed = transition(z), []
    for block in np.array_split(groups, -(-len(groups) * count // 4096)):
        moved = np.where(block[:, None], rng.permutation(z), z).reshape(-1, z.shape[1])
        with np.errstate(invalid="ignore"):  # a NaN is no change
            change = np.abs(transition(moved).reshape(len(block), count, size) - before)
        changed.append((change > 1e-12 * (game.region.width + np.abs(before))).any(axis=1))
    moves, passes = np.vsplit(np.vstack(changed), [players])
    while ((wider := moves | (moves @ passes)) != moves).any():
        moves = wider
    return moves
