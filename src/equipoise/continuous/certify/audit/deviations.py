"""Simple deviations: a few numbers each, which a search without derivatives can vary."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.core.arrays import Floats

_FACTORS = 0.5, 0.8, 0.95, 1.05, 1.25, 2
_SHIFTS = 0.004, 0.02, 0.1  # in spans, either way
_LEVELS = np.linspace(0, 1, 9)
_MOST_ALONE = 4  # actions that are also changed on their own


class Changes(NamedTuple):
    """Deviations, one to a row. The `free` actions become `keep` times the policy's, plus `level`,
    plus `lean` times the feature `normal @ x - offset`.

    A deviation acts from step `first` until `last`, and if `gated` only where the feature is
    positive.
    """

    free: Any
    keep: Any
    level: Any
    lean: Any
    normal: Any
    offset: Any
    gated: Any
    first: Any
    last: Any

    def proposal(self, x: Any, held: Any) -> Any:
        """For one deviation: its actions in a state where the policy's are `held`, in JAX."""
        feature = x @ self.normal - self.offset
        acts = (self.free > 0) & ((feature > 0) | (self.gated == 0))
        return jnp.where(acts, self.keep * held + self.level + self.lean * feature, held)

    def take(self, rows: Any) -> Changes:
        return Changes(*(field[rows] for field in self))


def joined(*parts: Changes) -> Changes:
    return Changes(*map(np.concatenate, zip(*parts, strict=True)))


def no_change(game: ContinuousGame) -> Changes:
    actions, states, zero = (
        np.zeros((1, game.owners.size)),
        np.zeros((1, game.states.size)),
        np.zeros(1),
    )
    return Changes(actions, actions + 1, actions, actions, states, zero, zero, zero, zero + np.inf)


def plain_changes(
    game: ContinuousGame, free: np.ndarray, action: Floats, rng: np.random.Generator
) -> Changes:
    """Limits, zero, branch points and other constants, and the policy scaled and shifted.

    Each is tried for good and for the first step, where the policy takes `action`.
    """
    usual, span = game.action_range, game.feasible.span
    moves = [(0.0, level) for level in (*usual.at(_LEVELS[:, None]), game.action_box.least)]
    moves += [(1, sign * shift * span) for shift in _SHIFTS for sign in (1, -1)]
    moves += [(factor, 0 * span) for factor in _FACTORS]
    alone = rng.permutation(np.flatnonzero(free))[:_MOST_ALONE]
    masks = [np.arange(len(free)) == entry for entry in alone]
    rows = [(mask, *move) for mask in masks + [free] * bool(free.sum() > 1) for move in moves]
    for entry, mask in zip(alone, masks, strict=True) if game.structure.rough else ():
        points = game.structure.branches.of_action(game.initial[None], action[None], entry).ravel()
        rows += [(mask, 0, point + 0 * span) for point in points]
    keep = np.array([np.where(mask, factor, 1.0) for mask, factor, _ in rows])
    level = np.array([mask * level for mask, _, level in rows])
    lasting = no_change(game).take(np.zeros(len(rows), int))
    lasting = lasting._replace(free=lasting.free + free, keep=keep, level=level)
    return joined(lasting, lasting._replace(last=np.ones(len(rows))))


def varied(game: ContinuousGame, parents: Changes, steps: int, rng: np.random.Generator) -> Changes:
    """One child of each parent, with other levels, another feedback or another time."""
    count, (region, span) = len(parents.first), (game.region, game.feasible.span)
    size = 10 ** rng.uniform(-2.5, -0.3, (count, 1))
    levels, leans, gates, times = rng.random((4, count)) < [[0.6], [0.3], [0.25], [0.35]]

    def nudge(chosen: np.ndarray) -> Floats:
        return np.asarray(chosen[:, None] * size * rng.normal(size=parents.level.shape) * span)

    # A new feature is one entry of the state, measured from anywhere in the region.
    entry = np.eye(region.size)[rng.integers(region.size, size=count)]
    normal = entry * rng.choice([-1, 1], (count, 1)) / region.span
    offset = (normal * region.at(rng.random(normal.shape))).sum(axis=1)
    fresh = gates | ~parents.normal.any(axis=1)
    first, length = np.floor(steps ** rng.random((2, count)))
    first *= rng.random(count) < 0.6
    last = np.where(rng.random(count) < 0.3, np.inf, first + length)
    return parents._replace(
        level=parents.level + nudge(levels),
        lean=parents.lean + nudge(leans),
        normal=np.where(fresh[:, None], normal, parents.normal),
        offset=np.where(
            fresh, offset, parents.offset + leans * size[:, 0] * rng.normal(size=count)
        ),
        gated=np.maximum(parents.gated, gates),
        first=np.where(times, first, parents.first),
        last=np.where(times, last, parents.last),
    )
