"""Pivots in small dense matrices, for kernels that cannot afford a call into LAPACK."""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import subroutine


@subroutine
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


@subroutine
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
