"""What a policy keeps of its game, so that it can be read without it."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from equipoise.continuous.game.spaces import Box
from equipoise.core.arrays import Floats, Integers

if TYPE_CHECKING:
    from equipoise.continuous.game.game import ContinuousGame


class Layout(NamedTuple):
    """Names are None where the user gave none.

    Attributes:
        owners: (A,): the player of each action.
        region: The states over which the policy is listed by default, if that is known.
    """

    players: tuple[str, ...]
    owners: Integers
    state_names: tuple[str | None, ...]
    action_names: tuple[str | None, ...]
    region: Box | None

    @classmethod
    def of(cls, game: ContinuousGame) -> Layout:
        names = game.states.names or (None,) * game.states.size
        return cls(game.players, game.owners, names, game.action_names, game.region)

    @classmethod
    def unnamed(cls, actions: dict[str, int], states: int, region: Box | None) -> Layout:
        """From each player's number of `actions`."""
        owners = np.repeat(np.arange(len(actions)), list(actions.values()))
        return cls(tuple(actions), owners, (None,) * states, (None,) * len(owners), region)

    @property
    def actions(self) -> list[tuple[str, str]]:
        """Each action's player, and its name or else its place among that player's actions."""
        places = np.arange(len(self.owners)) - np.searchsorted(self.owners, self.owners)
        named = zip(self.owners.tolist(), self.action_names, places.tolist(), strict=True)
        return [(self.players[owner], name or str(place)) for owner, name, place in named]

    def by_player(self, array: Floats, axis: int) -> tuple[Floats, ...]:
        """An array, cut along its `axis` of actions."""
        return tuple(np.split(array, np.flatnonzero(np.diff(self.owners)) + 1, axis))
