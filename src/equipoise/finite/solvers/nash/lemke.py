"""Lemke's complementary pivoting on the first-order expansion of a one-shot game.

The expansion is exact for one or two players. With more, repeating it is Newton's method.
See Lemke, "Bimatrix Equilibrium Points and Mathematical Programming" (1965).
In a state with n slots, variable a < n is a chance, n + a its slack, and 2 n the artificial one.
"""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import subroutine
from equipoise.finite.solvers.tableau import exchange

_SMALLEST_PIVOT = 1e-10
_TIE_BREAK = 1e-13


@subroutine
def pivot_to_equilibrium(
    payoffs: Floats,
    cross: Floats,
    bounds: Integers,
    start: Floats,
    warm: bool,
    tableau: Floats,
    labels: Integers,
    stop: np.ndarray,
) -> bool:
    """Overwrite the strategies `start` with an equilibrium of the expansion, if one is reached.

    A `warm` run begins on their supports, so that an equilibrium there is kept, and may fail.
    A cold one begins at their likeliest actions, and fails only by rounding or by taking too long.
    Setting `stop[0]` ends either. The caller scales the result to sums of 1.
    """
    count = len(start)
    artificial, nudged, exact = count, count + 1, count + 2
    basic, free = labels[0], labels[1]
    _write_tableau(payoffs, cross, bounds, start, tableau, basic, free)
    for column in range(count):
        if warm and free[column] < count and start[column] > 0:
            chosen, largest = -1, _SMALLEST_PIVOT
            for row in range(count):
                if basic[row] >= count and start[row] > 0 and abs(tableau[row, column]) > largest:
                    chosen, largest = row, abs(tableau[row, column])
            if chosen < 0 or stop[0]:
                return False
            exchange(tableau, count, count + 3, chosen, column)
            basic[chosen], free[column] = free[column], basic[chosen]
    chosen, lowest = -1, 0.0
    for row in range(count):
        # Unequal nudges break ties, which would otherwise let the pivots cycle.
        tableau[row, nudged] = tableau[row, exact] + _TIE_BREAK * (1 + row * 0.6180339887 % 1)
        if basic[row] >= count or tableau[row, nudged] < 0:
            tableau[row, artificial] = 1.0
        if tableau[row, nudged] < lowest:
            chosen, lowest = row, tableau[row, nudged]
    column, pivots = artificial, 0
    while chosen >= 0:
        exchange(tableau, count, count + 3, chosen, column)
        basic[chosen], free[column] = free[column], basic[chosen]
        if free[column] == 2 * count:
            break
        entering = (free[column] + count) % (2 * count)
        for k in range(count + 1):
            if free[k] == entering:
                column = k
        chosen, lowest = -1, np.inf
        for row in range(count):
            if tableau[row, column] < -_SMALLEST_PIVOT:
                ratio = tableau[row, nudged] / -tableau[row, column]
                if ratio < lowest:
                    chosen, lowest = row, ratio
        pivots += 1
        if chosen < 0 or pivots > 20 * count or stop[0]:
            return False
    for a in range(count):
        start[a] = 0.0
    for row in range(count):
        if basic[row] < count and tableau[row, exact] > _TIE_BREAK:
            start[basic[row]] = tableau[row, exact]
    return True


@subroutine
def _write_tableau(
    payoffs: Floats,
    cross: Floats,
    bounds: Integers,
    start: Floats,
    tableau: Floats,
    basic: Integers,
    free: Integers,
) -> None:
    """The basis in which each player plays only its anchor: its likeliest action in `start`."""
    players, count = len(bounds) - 1, len(start)
    exact = count + 2
    for a in range(count):
        basic[a], free[a] = count + a, a
        tableau[a, count] = tableau[a, count + 1] = 0.0
        tableau[a, exact] = (2 - players) * payoffs[a]
    free[count] = 2 * count
    for j in range(players):
        anchor = bounds[j]
        for b in range(bounds[j], bounds[j + 1]):
            if start[b] > start[anchor]:
                anchor = b
        basic[anchor], free[anchor] = anchor, count + anchor
        for a in range(count):
            tableau[a, exact] += cross[a, anchor]
            for b in range(bounds[j], bounds[j + 1]):
                tableau[a, b] = cross[a, b] - cross[a, anchor]
    # So far each row is an action's payoff; a slack is the anchor's payoff and slack less that.
    for i in range(players):
        anchor = bounds[i]
        while basic[anchor] >= count:
            anchor += 1
        for a in range(bounds[i], bounds[i + 1]):
            if a != anchor:
                for k in range(count + 3):
                    tableau[a, k] = tableau[anchor, k] - tableau[a, k]
                tableau[a, anchor] = 1.0
        for k in range(count + 3):
            tableau[anchor, k] = -1.0 if bounds[i] <= k < bounds[i + 1] and k != anchor else 0.0
        tableau[anchor, exact] = 1.0
