"""Which players face the same problem, by colour refinement (Weisfeiler and Leman).

A *seat* is a player in a state. Two seats keep one colour while their actions pay alike against
rivals of like colours, and lead to seats of like colours. If like seats play alike, they have the
same best replies, so there is an equilibrium in which they do. This needs no search for the
permutation of the states that goes with a permutation of the players.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from equipoise.core.arrays import Floats, Integers
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.solvers.layout import Layout

_Colours = NDArray[np.uint64]
_ALIKE = 1e-11  # numbers that differ by less, for their size, count as one


class Symmetry(NamedTuple):
    slots: Integers  # by slot: the first slot that is to have the same chance
    seats: Integers  # (N, S): the first like seat, as an index into flattened (N, S) values
    mirrored: bool  # whether like actions stand at different places in the players' lists

    def tied(self, values: Floats) -> Floats:
        return values.ravel()[self.seats]


def symmetry_of(game: FiniteGame, layout: Layout) -> Symmetry | None:
    """The symmetry of a game in which some players can change places.

    With several states, a player's actions may stand in another order than its rival's, as left
    and right do in a mirrored grid. In one state they may not, so the battle of the sexes has none.
    """
    moments = np.stack([np.einsum("ri,ri->i", layout.rewards, layout.rewards), layout.discounts], 1)
    if np.isclose(moments[:, None], moments, 1e-9, 0).all(axis=2).sum() == len(moments):
        return None
    refinement = _Refinement(game, layout)
    counts = layout.counts.ravel()
    names = numbers = np.arange(layout.slots[-1]) - np.repeat(refinement.firsts, counts)
    owners = np.repeat(np.arange(len(counts)) % len(moments), counts)
    if len(game.states) > 1:
        # Name each player's actions by what they do, over all states.
        roles = np.zeros((len(moments), numbers.max() + 1), np.uint64)
        np.add.at(roles, (owners, numbers), refinement.colours(np.zeros_like(numbers)))
        names = roles.argsort(axis=1, kind="stable").argsort(axis=1)[owners, numbers]
    slots = refinement.colours(names)
    seats = np.add.reduceat(slots, refinement.firsts)
    if len(set(seats.reshape(layout.counts.shape).sum(axis=0).tolist())) == len(moments):
        return None
    twins = _first_like(_mixed(slots + np.repeat(seats, counts)))
    states, players = np.divmod(_first_like(seats).reshape(layout.counts.shape), len(moments))
    if (states != states[:, :1]).any():  # only if two colours collide
        return None
    like_seats = np.ascontiguousarray((players * len(states) + states).T)
    return Symmetry(twins, like_seats, mirrored=bool((numbers[twins] != numbers).any()))


class _Refinement:
    def __init__(self, game: FiniteGame, layout: Layout) -> None:
        self._layout, self._states = layout, game.row_states
        self.firsts = (layout.slots[:-1, None] + layout.bounds[:, :-1]).ravel()
        self._slots = layout.slots[game.row_states, None] + layout.choices
        self._rewards = _coloured(layout.rewards, 1.0) * _coloured(layout.discounts, 0.0)
        self._moves = game.transitions.astype(np.uint64)
        self._moves.data = _coloured(game.transitions.data, 0.0)

    def colours(self, names: Integers) -> _Colours:
        """By slot, a colour that no further round would split. A sum stands for a multiset."""
        slots, classes = _mixed(names.astype(np.uint64)), 0
        while True:
            seats = _mixed(np.add.reduceat(slots, self.firsts))
            own = _mixed(slots + np.repeat(seats, self._layout.counts.ravel()))
            if classes >= (classes := len(np.unique(own))):
                return own
            played = own[self._slots]
            onward = self._moves @ seats.reshape(self._layout.counts.shape)
            rows = _mixed(self._rewards + onward) + played.sum(axis=1, keepdims=True)
            np.add.at(slots := own, self._slots.ravel(), _mixed(rows).ravel())


def _coloured(numbers: Floats, size: float) -> _Colours:
    levels, places = np.unique(numbers, return_inverse=True)
    apart = np.diff(levels, prepend=-np.inf) > _ALIKE * np.maximum(np.abs(levels), size)
    return (_mixed(apart.cumsum().astype(np.uint64)) | np.uint64(1))[places].reshape(numbers.shape)


def _mixed(numbers: _Colours) -> _Colours:
    """The SplitMix64 hash."""
    numbers = numbers + np.uint64(0x9E3779B97F4A7C15)
    numbers = (numbers ^ (numbers >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> np.uint64(31))


def _first_like(colours: _Colours) -> Integers:
    _, firsts, places = np.unique(colours, return_index=True, return_inverse=True)
    return firsts[places]
