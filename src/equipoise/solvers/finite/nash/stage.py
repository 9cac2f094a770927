"""Kernels for the one-shot game that is played in a state when the values are held fixed."""

from __future__ import annotations

import numpy as np

from equipoise.arrays import Floats, Integers
from equipoise.kernels import inner_kernel, kernel
from equipoise.solvers.finite.nash.layout import Layout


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


@inner_kernel
def exchange(tableau: Floats, rows: int, columns: int, row: int, column: int) -> None:
    """In the relations y = tableau @ x, swap the roles of y[row] and x[column]."""
    inverse = 1 / tableau[row, column]
    tableau[row, column] = -1.0
    width = np.uint64(columns)
    for k in range(width):
        tableau[row, k] *= -inverse
    for other in range(rows):
        factor = tableau[other, column]
        if other != row and factor != 0:
            tableau[other, column] = 0.0
            for k in range(width):
                tableau[other, k] += factor * tableau[row, k]


@inner_kernel
def invert(matrix: Floats, size: int, swaps: Integers) -> int:
    """Invert the leading block in place; the sign of its determinant is returned."""
    sign = 1
    for column in range(size):
        best = column
        for row in range(column + 1, size):
            if abs(matrix[row, column]) > abs(matrix[best, column]):
                best = row
        swaps[column] = best
        if best != column:
            sign = -sign
            for k in range(size):
                matrix[best, k], matrix[column, k] = matrix[column, k], matrix[best, k]
        if matrix[column, column] < 0:
            sign = -sign
        exchange(matrix, size, size, column, column)
    for column in range(size - 1, -1, -1):
        best = swaps[column]
        for k in range(size):
            matrix[k, best], matrix[k, column] = matrix[k, column], matrix[k, best]
    return sign
