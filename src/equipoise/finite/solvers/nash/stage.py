"""Kernels for the one-shot game that is played in a state when the values are held fixed."""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import inner_kernel, kernel
from equipoise.finite.solvers.nash.layout import Layout


@kernel
def continuations(layout: Layout, values: Floats) -> Floats:
    """(rows, N): each player's discounted value of the state that follows a row."""
    indptr, successors, chances = layout.indptr, layout.successors, layout.chances
    table = np.empty(layout.rewards.shape)
    for row in range(len(table)):
        for player in range(len(values)):
            total = 0.0
            for entry in range(indptr[row], indptr[row + 1]):
                total += chances[entry] * values[player, successors[entry]]
            table[row, player] = layout.discounts[player] * total
    return table


@inner_kernel
def expand(
    table: Floats, choices: Integers, mix: Floats, payoffs: Floats, cross: Floats, others: Floats
) -> None:
    """Expand a one-shot game to first order around the strategies `mix`.

    Fills `payoffs[a]`, what action a earns; `cross[a, b]`, its derivative by the chance of
    another player's action b; and `others[row, i]`, the chance that all but i play the row.
    """
    players = table.shape[1]
    for a in range(len(mix)):
        payoffs[a] = 0.0
        for b in range(len(mix)):
            cross[a, b] = 0.0
    for row in range(len(table)):
        after, unplayed = 1.0, 0
        for i in range(players - 1, -1, -1):
            others[row, i] = after
            after *= mix[choices[row, i]]
            unplayed += mix[choices[row, i]] == 0
        if unplayed > 2:
            for i in range(players):
                others[row, i] = 0.0
            continue
        before = 1.0
        for i in range(players):
            a = choices[row, i]
            so_far = before
            for j in range(i + 1, players):
                b = choices[row, j]
                rest = so_far * others[row, j]
                cross[a, b] += rest * table[row, i]
                cross[b, a] += rest * table[row, j]
                so_far *= mix[b]
            others[row, i] = so_far
            payoffs[a] += so_far * table[row, i]
            before *= mix[a]
