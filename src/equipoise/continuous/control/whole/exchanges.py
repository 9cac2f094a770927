"""Find which players are alike, by letting them change places in the game's own functions.

This is a guess from a sample of states. The certifier checks it in all of them.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np

from equipoise.continuous.control.whole.model import Model, agree
from equipoise.continuous.game import probes
from equipoise.continuous.game.symmetry import Symmetry
from equipoise.core.arrays import Integers

_PROBES = 256
_MOST_OWN, _MOST_TRIED = 4, 5000  # entries of one player; sets of pairs of each size
_SLACK = 1e-7  # of a payoff's variation


def symmetry_of(model: Model) -> Symmetry:
    return model.game.derived(("symmetry", model), lambda: _Exchanges(model).symmetry())


class _Exchanges:
    def __init__(self, model: Model) -> None:
        self._model, self._game = model, model.game
        self._owners = model.payoffs.controls.argmax(axis=0)
        game, rng = model.game, np.random.default_rng(0)
        x, u = (rows[1:-2] for rows in probes.anywhere(game, _PROBES))
        self._points = x, u, rng.normal(size=x.shape)

    def symmetry(self) -> Symmetry:
        players = len(self._model.payoffs)
        kinds, blocks = np.arange(players), [np.zeros(0, int)] * players
        for first in range(players - 1):
            if kinds[first] != first:
                continue
            free = [j for j in range(first + 1, players) if kinds[j] == j]
            swaps = {j: swap for j in free if (swap := self._swap(first, j)) is not None}
            if not swaps:
                continue
            # The first player's entries are those that move whoever takes its place.
            moves = np.array(list(swaps.values())) - np.arange(self._game.states.size)
            own = np.flatnonzero(moves[0] > 0 if len(swaps) == 1 else moves.all(axis=0))
            blocks[first] = own
            for other, swap in swaps.items():
                kinds[other], blocks[other] = first, swap[own]
        held = np.concatenate(blocks)
        if len(set(held)) < len(held):
            return Symmetry.none(self._owners)
        entries = np.full((players, max(map(len, blocks))), -1)
        for row, block in zip(entries, blocks, strict=True):
            row[: len(block)] = block
        return Symmetry(kinds, entries, self._owners)

    def _swap(self, first: int, second: int) -> Integers | None:
        """The order of the state's entries under which these two players change places."""
        box, players = self._game.action_box, np.arange(len(self._model.payoffs))
        own, other = (np.flatnonzero(self._owners == i) for i in (first, second))
        if not all(np.array_equal(ends[own], ends[other]) for ends in (box.low, box.high)):
            return None
        columns = np.arange(box.size)
        columns[own], columns[other], players[[first, second]] = other, own, (second, first)
        x, u, weights = self._points
        plain, slack = self._model.fingerprints(x, u, weights), _SLACK * self._model.payoffs.scales

        def keeps(orders: Integers, count: int) -> np.ndarray:
            rows = np.tile(np.arange(count), len(orders))
            moved = rows[:, None], np.repeat(orders, count, axis=0)
            payoffs, rest = self._model.fingerprints(x[moved], u[rows][:, columns], weights[moved])
            same = agree((payoffs[:, players], rest), tuple(a[rows] for a in plain), slack)
            return np.asarray(same.reshape(-1, count).all(axis=1))

        for orders in self._orders():
            for order in orders[keeps(orders, 4)]:
                if keeps(order[None], len(x))[0]:
                    return np.asarray(order)
        return None

    def _orders(self) -> Iterator[Integers]:
        """Orders that swap no entries, then one pair with the same limits, then two, and so on."""
        box = self._game.states
        pairs = [
            (a, b)
            for a, b in combinations(range(len(self._game.state_names)), 2)
            if (box.low[a], box.high[a]) == (box.low[b], box.high[b])
        ]
        sets: list[tuple[int, ...]] = [()]
        for size in range(_MOST_OWN + 1):
            orders = np.tile(np.arange(box.size), (len(sets), 1))
            swapped = np.array(sets, int).reshape(len(sets), size, 2)
            orders[np.arange(len(sets))[:, None, None], swapped] = swapped[..., ::-1]
            yield orders
            longer = (
                (*own, a, b)
                for own in sets
                for a, b in pairs
                if not own or (a > own[-2] and a not in own and b not in own)
            )
            if not (sets := list(islice(longer, _MOST_TRIED))):
                return
