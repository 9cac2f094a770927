"""A limit on a conic program's value, proved from multipliers that need not be trusted.

For any y in the dual cone and any feasible w, weak duality gives
`gains @ w <= y @ constants + (gains + y @ matrix) @ w`. The last term is bounded over the box of w,
so poor multipliers make the limit loose and never false.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from equipoise.continuous.potential.conic import EXPONENTIAL, ConicProgram
from equipoise.core.arrays import Floats

_WIDE = 1e3  # in the program's units: over a wider range, a solver's residual would matter
_MOST_CORRECTIONS = 30


@np.errstate(all="ignore")
def proven_maximum(program: ConicProgram, duals: Floats) -> float | None:
    """No feasible point exceeds this, rounding aside. None if the duals prove no finite limit."""
    if not np.isfinite(duals).all():
        return None
    y = _in_dual_cone(program, _balanced(program, duals))
    slopes, rounding = _slopes(program, y)
    ends = np.select([slopes > 0, slopes < 0], [program.high, program.low], 0)
    most = y @ program.constants + slopes @ ends + rounding.sum()
    limit = program.offset + program.unit * most
    return float(limit) if np.isfinite(limit) else None


def _slopes(program: ConicProgram, y: Floats) -> tuple[Floats, Floats]:
    """The Lagrangian's slopes in w, and their rounding errors, within which they count as 0."""
    slopes = program.gains + y @ program.matrix
    rounding = 1e-14 * (np.abs(program.gains) + np.abs(y) @ abs(program.matrix))
    return np.where(np.abs(slopes) <= rounding, 0, slopes), rounding


def _signs(program: ConicProgram) -> Floats:
    """The sign that each multiplier must have; 0 where either will do."""
    cones = np.where(program.exponents[:, None] == EXPONENTIAL, [-1, 0, 1], [1, 1, 0])
    return np.concatenate([np.zeros(program.equalities), np.ones(program.inequalities), *cones])


def _balanced(program: ConicProgram, duals: Floats) -> Floats:
    """Nearby multipliers of the right signs, with no slope in a variable of a wide range."""
    signs, wide = _signs(program), ~(program.high - program.low < _WIDE)
    y = np.where(signs * duals < 0, 0, duals)
    matrix = program.matrix[:, wide]
    for _ in range(_MOST_CORRECTIONS):
        y = _drawn_in(program, y)
        if not (slopes := _slopes(program, y)[0][wide]).any():
            break
        # The least change in proportion to the multipliers, which keeps small ones small.
        room = np.abs(y) + (signs == 0) * (abs(matrix) @ np.abs(slopes))
        normal = matrix.T @ sparse.diags_array(room) @ matrix
        normal += sparse.diags_array(1e-14 * normal.diagonal() + 1e-300)
        change = -room * (matrix @ np.atleast_1d(spsolve(sparse.csc_array(normal), slopes)))
        moved = y + change
        y = np.where(signs * moved < signs * y / 10, y / 10, moved)
        y[np.abs(moved) < 1e-12 * np.abs(change)] = 0  # cancelled, but for rounding
    return y


def _drawn_in(program: ConicProgram, y: Floats) -> Floats:
    """Multipliers well outside their power cones, which could cost a vast constant, move inside."""
    linear, p = program.equalities + program.inequalities, program.exponents
    a, b, c = y[linear:].reshape(-1, 3).T
    excess = np.abs(c) / _geometric_mean(a, b, p)
    factor = np.where((p > 0.5) & np.isfinite(excess) & (excess > 2 ** (1 - p)), excess, 1)
    return np.append(y[:linear], np.column_stack([a * factor, b, c / factor]))


def _geometric_mean(a: Floats, b: Floats, p: Floats) -> Floats:
    """The dual of a power cone holds (a, b, c) where this is at least |c|."""
    return np.asarray((a / p) ** p * (b / (1 - p)) ** (1 - p))


def _in_dual_cone(program: ConicProgram, y: Floats) -> Floats:
    """In each cone, the multiplier of the constant row is set to the least that is allowed."""
    linear, p = program.equalities + program.inequalities, program.exponents
    a, b, c = y[linear:].reshape(-1, 3).T
    exponential = p == EXPONENTIAL
    # A negative power has its constant in the third row; all other cones have it in the second.
    inverse = program.matrix[linear + 1 :: 3].count_nonzero(axis=1) > 0
    least = np.where(
        exponential,
        np.where(a == 0, 0, a * (1 + np.log(c / -a))),
        np.where(c == 0, 0, (1 - p) * (np.abs(c) / (a / p) ** p) ** (1 / (1 - p))),
    )
    c = np.where(inverse, -_geometric_mean(a, b, p), c)
    return np.append(y[:linear], np.column_stack([a, np.where(inverse, b, least), c]))
