"""The incentive constraints of a game as sparse entries, for programs over the whole game."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.finite.solvers.correlated.model import Model


class Incentives(NamedTuple):
    """A constraint says that one deviation of one player in one state gains nothing.

    Its entries are the joint actions that the deviation changes: `told` is the row recommended,
    and `played` the row that results.
    """

    constraint: Integers
    player: Integers
    told: Integers
    played: Integers
    deviations: Integers  # (constraints, 4): the state, player, recommendation and action

    @property
    def constraints(self) -> int:
        return len(self.deviations)

    def gains(self, payoffs: Floats) -> Floats:
        """Each entry's gain, from (rows, N) payoffs."""
        return payoffs[self.played, self.player] - payoffs[self.told, self.player]


def incentives_of(model: Model, rows: Integers) -> Incentives:
    """The entries of these rows; a policy is taken to give the other rows no probability."""
    players, most = model.counts.shape[1], int(model.counts.max())
    states = np.searchsorted(model.offsets, rows, side="right") - 1
    own, other = model.actions[rows], np.arange(most)
    place, player, action = np.nonzero(
        (other < model.counts[states][..., None]) & (other != own[..., None])
    )
    state, told, signal = states[place], rows[place], own[place, player]
    played = told + (action - signal) * model.strides[state, player]
    key = ((state * players + player) * most + signal * model.informed) * most + action
    keys, constraint = np.unique(key, return_inverse=True)
    deviations = np.unravel_index(keys, (len(model.counts), players, most, most))
    return Incentives(constraint, player, told, played, np.stack(deviations, axis=1))
