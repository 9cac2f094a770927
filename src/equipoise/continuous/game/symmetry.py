"""Players who can change places, and a table of actions that holds each sorted state once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.continuous.compiled import Traced
from equipoise.continuous.game.modes import Modes
from equipoise.core.arrays import Floats, Integers


class Symmetry(NamedTuple):
    """Which players are alike, in a game whose states are all whole.

    A state is sorted if like players stand in the order of their own entries. The methods take
    NumPy or JAX arrays, with any leading axes.

    Attributes:
        kinds: (P,): the first player that is like each.
        entries: (P, B): each player's own entries of the state, padded with -1.
        owners: (A,): the player of each action.
    """

    kinds: Integers
    entries: Integers
    owners: Integers

    @classmethod
    def none(cls, owners: Integers) -> Symmetry:
        players = np.arange(owners[-1] + 1)
        return cls(players, np.zeros((len(players), 0), int), owners)

    @property
    def trivial(self) -> bool:
        return bool((self.kinds == np.arange(len(self.kinds))).all())

    def sort(self, x: Traced, modes: Modes, ties: Floats | None = None) -> tuple[Traced, ...]:
        """The sorted state's number; each player's place in it; and the first place like that one.

        `ties` (..., P), in [0, 1), orders players whose entries are equal.
        """
        xp, count = x.__array_namespace__(), len(self.kinds)
        players = np.arange(count)
        if self.trivial:
            places = xp.broadcast_to(players, (*x.shape[:-1], count))
            return modes.number(x).astype(int), places, places
        steps = xp.round(x - modes.low)
        steps = xp.where(steps > 0, xp.minimum(steps, modes.sizes - 1), 0)
        strides = modes.sizes.cumprod() / modes.sizes
        own, own_strides = steps[..., self.entries], strides[self.entries] * (self.entries >= 0)
        keys = (own * own_strides[self.kinds]).sum(axis=-1)
        distinct = keys + (players / count if ties is None else ties)
        alike = self.kinds[:, None] == self.kinds
        seats = xp.asarray(np.argsort(~alike, axis=1, kind="stable"))
        places, firsts = (
            seats[players, sum((k[..., j, None] < k) * alike[j].astype(int) for j in players)]
            for k in (distinct, keys)
        )
        common = steps @ (strides * ~np.isin(np.arange(len(strides)), self.entries))
        number = common + (own * xp.asarray(own_strides)[places]).sum(axis=(-1, -2))
        return number.astype(int), places, firsts

    def columns(self, places: Traced) -> Traced:
        """(..., A): where each action stands when the players take these places."""
        starts = np.searchsorted(self.owners, np.arange(len(self.kinds)))
        within = np.arange(len(self.owners)) - starts[self.owners]
        return places.__array_namespace__().asarray(starts)[places[..., self.owners]] + within


class Lookup(NamedTuple):
    """The `actions` (n, A) in the sorted states that have these rising `numbers` (n,)."""

    numbers: Floats
    actions: Floats
    modes: Modes
    symmetry: Symmetry

    def __call__(self, x: Traced) -> Traced:
        xp = x.__array_namespace__()
        row, _, firsts = self.symmetry.sort(x, self.modes)
        if len(self.numbers) != self.modes.total:
            row = xp.searchsorted(xp.asarray(self.numbers[:-1].astype(int)), row)
        return xp.asarray(self.actions)[row[..., None], self.symmetry.columns(firsts)]
