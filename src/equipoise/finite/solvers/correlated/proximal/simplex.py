"""One state's linear program, with the values of the next states held fixed.

    minimise    cost @ p + sum over players of |payoffs @ p - target|
    subject to  p is a distribution, and no deviation gains more than `slack`

Sweeps solve millions of these, so they have a dual simplex of their own: it takes about a
microsecond where a call into a library takes hundreds. Its tableau keeps rows only for the basic
probabilities and distances. An incentive row is formed when it is found broken, and few ever are.

A row holds `basic = coefficients @ nonbasic + constant`, with the constant in the last column.
Row 0 is the cost. Variables are numbered: probabilities, then distances, then constraints.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import subroutine
from equipoise.finite.solvers.layout import Layout
from equipoise.finite.solvers.tableau import exchange

_FEASIBLE = 2e-12
_SMALLEST_PIVOT = 1e-9
_COST_SLACK = 1e-13
_REQUESTS = 48
_TABLEAU_CELLS = 20_000_000
_MOST_WORK = 4_000_000_000  # cells updated: about a second


class Scratch(NamedTuple):
    """Working memory for one thread, large enough for every state."""

    payoffs: Floats  # (N, joint actions)
    tableau: Floats
    basic: Integers  # each tableau row's variable
    nonbasic: Integers  # each tableau column's variable
    weights: Floats  # a constraint's coefficient on each variable
    gains: Floats  # one player's, by recommendation and action
    support: Integers  # with chances: the joint actions in play
    chances: Floats
    kept: Floats  # a state's probabilities, while others are tried
    asked: Integers  # (requests, 2): the state asked to shift, and the request that it serves
    shifts: Floats  # (requests,)


def scratch_for(layout: Layout) -> Scratch:
    joint, players = layout.most_rows, layout.counts.shape[1]
    actions, columns = layout.most_actions, joint + players
    constraints = int((layout.counts**2).sum(axis=1).max()) + 2 * players
    rows = min(columns, constraints, _TABLEAU_CELLS // columns) + 3
    return Scratch(
        np.empty((players, joint)),
        np.empty((rows, columns + 1)),
        np.empty(rows, np.int64),
        np.empty(columns, np.int64),
        np.empty(columns + 1),
        np.empty(actions * actions if layout.informed else actions),
        np.empty(joint, np.int64),
        np.empty(joint),
        np.empty(joint),
        np.empty((_REQUESTS, 2), np.int64),
        np.empty(_REQUESTS),
    )


@subroutine
def worst_deviation(
    layout: Layout, state: int, scratch: Scratch, policy: Floats
) -> tuple[float, int, int, int]:
    """The largest gain of one deviation here, with its player, recommendation and action."""
    first, size = layout.offsets[state], 0
    for j in range(layout.offsets[state + 1] - first):
        if policy[first + j] > 0:
            scratch.support[size], scratch.chances[size] = j, policy[first + j]
            size += 1
    return _worst_on_support(layout, state, scratch, size)


@subroutine
def _worst_on_support(
    layout: Layout, state: int, scratch: Scratch, size: int
) -> tuple[float, int, int, int]:
    payoffs, gains, first = scratch.payoffs, scratch.gains, layout.offsets[state]
    worst, who, told, action = 0.0, 0, 0, 0
    for player in range(len(payoffs)):
        count, stride = layout.counts[state, player], layout.strides[state, player]
        signals = count if layout.informed else 1
        for place in range(signals * count):
            gains[place] = 0.0
        for k in range(size):
            j, chance = scratch.support[k], scratch.chances[k]
            own = layout.actions[first + j, player]
            start, origin = own * layout.informed * count, j - own * stride
            obedient = payoffs[player, j]
            for other in range(count):
                instead = payoffs[player, np.uint64(origin + other * stride)]
                gains[np.uint64(start + other)] += chance * (instead - obedient)
        best = -1
        for place in range(signals * count):
            if gains[place] > worst:
                worst, best = gains[place], place
        if best >= 0:
            who, told, action = player, best // count, best % count
    return worst, who, told, action


@subroutine
def solve_stage(
    layout: Layout, state: int, scratch: Scratch, cost: Floats, slack: float, policy: Floats
) -> bool:
    """Write the optimum into `policy`, with `scratch.payoffs` measured from the target.

    Where rounding defeats the simplex, leave the policy alone and return False.
    """
    tableau, basic, nonbasic = scratch.tableau, scratch.basic, scratch.nonbasic
    first = layout.offsets[state]
    joint = layout.offsets[state + 1] - first
    columns = joint + len(scratch.payoffs)
    # Start with all the probability on the cheapest joint action, which is dual feasible.
    cheapest = 0
    for j in range(joint):
        if cost[first + j] < cost[first + cheapest]:
            cheapest = j
    for j in range(columns):
        nonbasic[j] = j
        tableau[0, j] = cost[first + j] - cost[first + cheapest] if j < joint else 1.0
        tableau[1, j] = -1.0 if j < joint else 0.0
    tableau[1, cheapest], tableau[1, columns], tableau[0, columns] = 0.0, 1.0, 0.0
    basic[1], nonbasic[cheapest], rows = cheapest, columns, 2
    for _ in range(min(50 + 30 * columns, 50 + _MOST_WORK // tableau.size)):
        row = _most_broken(layout, state, scratch, rows, slack)
        if row == 0:
            _read_policy(scratch, rows, first, joint, policy)
            return True
        rows = max(rows, row + 1)
        column = _entering(tableau, row, columns)
        if column < 0 or rows == len(basic):
            return False
        exchange(tableau, rows, columns + 1, row, column)
        basic[row], nonbasic[column] = nonbasic[column], basic[row]
        if basic[row] >= columns:  # a constraint that has come loose needs no row
            rows -= 1
            basic[row] = basic[rows]
            for j in range(columns + 1):
                tableau[row, j] = tableau[rows, j]
    return False


@subroutine
def _most_broken(layout: Layout, state: int, scratch: Scratch, rows: int, slack: float) -> int:
    """The row of a negative variable, formed at the end if it is a constraint's; 0 if none."""
    payoffs, weights = scratch.payoffs, scratch.weights
    tableau, basic = scratch.tableau, scratch.basic
    first, players = layout.offsets[state], len(payoffs)
    joint = layout.offsets[state + 1] - first
    columns = joint + players
    lowest, steepest, size = 0, 0.0, 0
    for row in range(1, rows):
        level = tableau[row, columns]
        if basic[row] < joint:
            scratch.support[size], scratch.chances[size] = basic[row], level
            size += 1
        if level < -_FEASIBLE:
            length = 1e-30
            for j in range(columns):
                length += tableau[row, j] * tableau[row, j]
            if level * level > steepest * length:
                lowest, steepest = row, level * level / length
    if lowest:
        return lowest
    gain, player, told, action = _worst_on_support(layout, state, scratch, size)
    breach, sign = gain - slack, 0.0
    if breach <= _FEASIBLE:
        for other in range(players):
            miss = distance = 0.0
            for row in range(1, rows):
                if basic[row] < joint:
                    miss += tableau[row, columns] * payoffs[other, basic[row]]
                elif basic[row] == joint + other:
                    distance = tableau[row, columns]
            if abs(miss) - distance > breach:
                breach, player, sign = abs(miss) - distance, other, -1.0 if miss > 0 else 1.0
        if breach <= _FEASIBLE:
            return 0
    for j in range(columns + 1):
        weights[j] = 0.0
    if sign:
        weights[joint + player] = 1.0
        for j in range(joint):
            weights[j] = sign * payoffs[player, j]
    else:
        stride = layout.strides[state, player]
        for j in range(joint):
            own = layout.actions[first + j, player]
            if own * layout.informed == told:
                weights[j] = payoffs[player, j] - payoffs[player, j + (action - own) * stride]
    for j in range(columns):
        tableau[rows, j] = weights[scratch.nonbasic[j]]
    for row in range(1, rows):
        weight = weights[basic[row]]
        if weight != 0.0:
            for j in range(columns):
                tableau[rows, j] += weight * tableau[row, j]
    tableau[rows, columns], basic[rows] = -breach, columns
    return rows


@subroutine
def _entering(tableau: Floats, row: int, columns: int) -> int:
    """Harris's ratio test: the largest pivot among those that keep the costs nearly positive."""
    reach = 1e300
    for j in range(columns):
        if tableau[row, j] > _SMALLEST_PIVOT:
            reach = min(reach, (max(tableau[0, j], 0.0) + _COST_SLACK) / tableau[row, j])
    column, largest = -1, _SMALLEST_PIVOT
    for j in range(columns):
        if tableau[row, j] > largest and tableau[0, j] <= reach * tableau[row, j]:
            column, largest = j, tableau[row, j]
    if column >= 0:
        tableau[0, column] = max(tableau[0, column], 0.0)
    return column


@subroutine
def _read_policy(scratch: Scratch, rows: int, first: int, joint: int, policy: Floats) -> None:
    total = 0.0
    for j in range(joint):
        policy[first + j] = 0.0
    for row in range(1, rows):
        if scratch.basic[row] < joint:
            chance = max(scratch.tableau[row, joint + len(scratch.payoffs)], 0.0)
            policy[first + scratch.basic[row]] = chance
            total += chance
    for j in range(joint):
        policy[first + j] /= total
