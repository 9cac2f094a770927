"""Each player's own problem, against the others' fixed plans, side by side on one tape.

A player gets a copy of each slot that its actions move and that bears on its cost or on a limit.
A sum over all players is one term in each copy, so a crowd's tape grows only linearly.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from equipoise.continuous.open_loop.tape import (
    ACTION,
    COST,
    DEFINED,
    LIMIT,
    PRODUCT,
    WIDE,
    Tape,
    sides,
)
from equipoise.continuous.open_loop.writer import MOST_TERMS, check_size
from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import kernel

SEVERAL, NOBODY = -1, -2


@dataclass(frozen=True, eq=False)
class Players:
    """`tape.origin` has the slots of the game's tape, and `owners` the player of each, in order."""

    tape: Tape
    owners: Integers

    def against(self, values: Floats, local: Floats) -> Tape:
        """The tape on which the others keep to the play that has these values."""
        own = self.tape
        arguments = np.column_stack([local[own.origin, 3], local[own.origin, 0]])
        arguments[own.kinds != PRODUCT, 1] = 0
        levels = arguments.ravel() - own.arguments @ values[own.origin]
        limits = np.flatnonzero(own.kinds == LIMIT)
        # A breach that counts as rounding is allowed to a deviator too.
        levels[2 * limits] -= values[own.origin[limits]].clip(0)
        return own.with_levels(levels)


def players_of(game: Tape, owners: Integers) -> Players:
    """`owners` has the player of each action and cost."""
    readers, read = game.edges
    given = np.where(game.kinds == COST, owners, np.where(game.kinds == LIMIT, SEVERAL, NOBODY))
    needs = passed_on(readers[::-1].copy(), read[::-1].copy(), given)
    count = int(owners.max()) + 1
    keys = read * (count + 1) + needs[readers] + 1
    order = np.argsort(keys, kind="stable")
    seeds = game.slots(ACTION, COST)
    seeds = seeds[np.argsort(owners[seeds], kind="stable")]
    found = keys[order], readers[order], seeds, owners[seeds], len(game), count
    total = _search(*found, np.empty((0, 2), int))
    check_size(total)
    _search(*found, terms := np.empty((total, 2), int))

    player, entry = terms[:, 0], order[terms[:, 1]]
    sides_read = np.repeat(np.arange(2 * len(game)) % 2, np.diff(game.arguments.indptr))[entry]
    tails, heads = (player * len(game) + own[entry] for own in (readers, read))
    pairs = np.unique(np.concatenate([tails, owners[seeds] * len(game) + seeds]))
    whose, origin = np.divmod(pairs, len(game))
    places = 2 * np.searchsorted(pairs, tails) + sides_read, np.searchsorted(pairs, heads)
    arguments = sparse.csr_array((game.arguments.data[entry], places), (2 * len(pairs), len(pairs)))
    fields = game.levels[sides(origin)], game.low[origin], game.high[origin], np.arange(len(pairs))
    copies = Tape(game.kinds[origin], game.powers[origin], arguments, *fields)
    narrow = np.diff(arguments.indptr)[::2] <= WIDE
    copies = copies.without((copies.kinds == DEFINED) & narrow & ~copies.bent)
    return Players(replace(copies, origin=origin[copies.origin]), whose[copies.origin])


@kernel
def passed_on(tails: Integers, heads: Integers, marks: Integers) -> Integers:
    """Pass players' marks along edges, in order. Two different ones make `SEVERAL`."""
    for edge in range(len(tails)):
        mark, old = marks[tails[edge]], marks[heads[edge]]
        if mark != NOBODY and mark != old:
            marks[heads[edge]] = mark if old == NOBODY else SEVERAL
    return marks


@kernel
def _search(
    keys: Integers,
    readers: Integers,
    seeds: Integers,
    owners: Integers,
    slots: int,
    players: int,
    terms: Integers,
) -> int:
    """Count the terms that each player moves and needs, and list them if `terms` has the room.

    `keys` orders the terms by the slot that they read, and then by who needs them.
    """
    seen, stack, count = np.full(slots, -1), np.empty(slots, np.int64), 0
    for k in range(len(seeds)):
        player, stack[0], depth = owners[k], seeds[k], 1
        while depth and count <= MOST_TERMS:
            depth -= 1
            slot = stack[depth]
            for need in (0, player + 1):
                key, term, end = slot * (players + 1) + need, 0, len(keys)
                while term < end:
                    middle = (term + end) // 2
                    term, end = (middle + 1, end) if keys[middle] < key else (term, middle)
                while term < len(keys) and keys[term] == key:
                    if len(terms):
                        terms[count, 0], terms[count, 1] = player, term
                    if seen[readers[term]] != player:
                        seen[readers[term]], stack[depth] = player, readers[term]
                        depth += 1
                    count, term = count + 1, term + 1
    return count
