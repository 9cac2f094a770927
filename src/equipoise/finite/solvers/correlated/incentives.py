"""The incentive constraints of a game as sparse entries, for programs over the whole game."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.finite.certify.choices import strides_of
from equipoise.finite.game.game import FiniteGame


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


def incentives_of(game: FiniteGame, informed: bool, rows: Integers) -> Incentives:
    """The entries of these rows; a policy is taken to give the other rows no probability."""
    counts, states, own = game.action_counts, game.row_states[rows], game.row_actions[rows]
    players, other = len(game.players), np.arange(most := int(counts.max()))
    place, player, action = np.nonzero(
        (other < counts[states, :, None]) & (other != own[..., None])
    )
    state, told, signal = states[place], rows[place], own[place, player]
    played = told + (action - signal) * strides_of(game)[state, player]
    key = ((state * players + player) * most + signal * informed) * most + action
    keys, constraint = np.unique(key, return_inverse=True)
    deviations = np.unravel_index(keys, (len(counts), players, most, most))
    return Incentives(constraint, player, told, played, np.stack(deviations, axis=1))
