"""A short step that meets linear constraints, by an interior-point method that knows their shape.

    minimise |x|^2  subject to  x >= lower,  local @ x + shared @ v <= limits  (or = 0)

Each row and each x belongs to one state; only v, the change of the values, ties states together.
Eliminating the states one by one leaves a dense system in v alone, where a general solver's sparse
factors fill in: from 500 states on this is three times as fast as Clarabel, and eight times PIQP.
The steps are those of Mehrotra, "On the Implementation of a Primal-Dual Interior Point Method".
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import kernel
from equipoise.core.progress import Budget

_GIVE = 1e-12  # rows yield by this times their multiplier, so there always is a solution
_ITERATIONS = 25
_BOUNDARY = 0.99  # how much of the way to it a step may go

_Solver = Callable[[Floats, Floats, Floats], tuple[Floats, Floats, Floats]]


class Constraints(NamedTuple):
    local: sparse.csr_array
    shared: sparse.csr_array
    states: Integers  # each row's
    limits: Floats  # of the first rows; the others are equations
    lower: Floats


def short_step(problem: Constraints, tolerance: float, budget: Budget) -> Floats | None:
    """The first iterate x that is feasible within `tolerance`, or else the last one."""
    local, shared, _, limits, lower = problem
    count, size = len(limits), len(lower)
    right = np.concatenate([limits, np.zeros(local.shape[0] - count)])
    x, v, y = np.zeros(size), np.zeros(shared.shape[1]), np.zeros(len(right))
    # The room in each bound and then each inequality, and their multipliers.
    room = np.maximum(np.concatenate([-lower, limits]), 10.0)
    dual = 1e5 / room  # a smaller start takes more iterations, and a larger one a longer step
    y[:count] = dual[size:]
    factorise = _Elimination(problem)
    for _ in range(_ITERATIONS):
        excess = local @ x + shared @ v - right
        broken = max(excess[:count].max(initial=0), np.abs(excess[count:]).max(), (lower - x).max())
        if broken <= tolerance or budget.spent:
            break
        excess -= _GIVE * y
        excess[:count] += room[size:]
        drift, unbounded = x + local.T @ y - dual[:size], x - lower - room[:size]
        give = np.full(len(right), _GIVE)
        give[:count] += room[size:] / dual[size:]
        try:
            solve = factorise(1 + dual[:size] / room[:size], give)
        except np.linalg.LinAlgError:
            return None
        # Mehrotra's method: a step towards zero products shows how far to aim, and what to correct.
        aim = -room * dual
        for corrected in False, True:
            rows = -excess
            rows[:count] -= aim[size:] / dual[size:]
            columns = (aim[:size] - dual[:size] * unbounded) / room[:size] - drift
            dx, dv, dy = solve(columns, rows, -(shared.T @ y))
            d_slack = (aim[size:] - room[size:] * dy[:count]) / dual[size:]
            d_room = np.concatenate([dx + unbounded, d_slack])
            d_dual = (aim - dual * d_room) / room
            shrink = max((-d_room / room).max(), (-d_dual / dual).max(), _BOUNDARY)
            length = _BOUNDARY / shrink
            if not corrected:
                mean = room @ dual / len(room)
                reached = (room + length * d_room) @ (dual + length * d_dual) / len(room)
                aim += mean * min(1.0, reached / mean) ** 2 - length * d_room * d_dual
        x, v, y = x + length * dx, v + length * dv, y + length * dy
        room, dual = room + length * d_room, dual + length * d_dual
    return x


class _Elimination:
    """Factorises [[D, 0, L'], [0, 0, S'], [L, S, -G]] for diagonal D and G."""

    def __init__(self, problem: Constraints) -> None:
        self._local, self._shared, self._states = problem.local, problem.shared, problem.states
        sizes = np.bincount(problem.states)
        order = np.argsort(problem.states, kind="stable")
        self._place = np.empty(len(order), int)
        self._place[order] = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
        self._row = np.full((len(sizes), sizes.max()), -1)
        self._row[problem.states, self._place] = np.arange(len(order))
        self._system = np.empty((problem.shared.shape[1],) * 2)
        used = self._row >= 0
        self._triangle = np.nonzero(np.tril(used[:, :, None] & used[:, None, :]))

    def __call__(self, curvature: Floats, give: Floats) -> _Solver:
        local, shared, place = self._local, self._shared, self._place
        normal = (local @ sparse.diags_array(1 / curvature) @ local.T).tocoo()
        blocks = np.tile(np.eye(self._row.shape[1]), (len(self._row), 1, 1))
        blocks[self._states, place, place] = give
        blocks[self._states[normal.row], place[normal.row], place[normal.col]] += normal.data
        inverses = np.linalg.inv(np.linalg.cholesky(blocks))[self._triangle]
        state, row, column = self._triangle
        whiten = sparse.csr_array((inverses, (self._row[state, row], self._row[state, column])))
        ties = whiten @ shared
        if ties.nnz > 0.05 * ties.shape[0] * ties.shape[1]:
            system = (dense := ties.toarray()).T @ dense
        else:
            system = self._system
            system.fill(0)
            _add_squares(ties.indptr, ties.indices, ties.data, system)
        system[np.diag_indices_from(system)] *= 1 + 1e-13
        factor = linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)

        def solve(columns: Floats, rows: Floats, ends: Floats) -> tuple[Floats, Floats, Floats]:
            known = whiten @ (local @ (columns / curvature) - rows)
            dv = linalg.cho_solve(factor, ends - ties.T @ known, check_finite=False)
            dy = whiten.T @ (ties @ dv + known)
            return (columns - local.T @ dy) / curvature, dv, dy

        return solve


@kernel
def _add_squares(starts: Integers, columns: Integers, data: Floats, total: Floats) -> None:
    """Add each sparse row's outer product to the upper triangle, with no sparse result between."""
    for row in range(len(starts) - 1):
        first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
        for one in range(first, last):
            own, factor = np.uint64(columns[one]), data[one]
            for two in range(one, last):
                other = np.uint64(columns[two])
                total[min(own, other), max(own, other)] += factor * data[two]
