"""Linear programs by HiGHS, among them those whose cost and limits are a goal's."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import highspy
import numpy as np
from scipy import sparse

from equipoise.core.arrays import Floats, Integers
from equipoise.core.progress import Budget
from equipoise.finite.goals import Goal

_STATUS = highspy.HighsModelStatus
_BY_COLUMN, _MINIMISE = int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMinimize)
_OPTIONS: dict[str, bool | float | str] = {
    "output_flag": False,
    "presolve": "off",  # it discards the warm basis, and costs more than it saves here
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
}


class Entries(NamedTuple):
    """Entries of a sparse matrix; repeated ones add up."""

    rows: Integers
    columns: Integers
    data: Floats


class Body(NamedTuple):
    """The constraints on x, and the measures `base + unit * rates @ x` that the goal sees."""

    entries: list[Entries]
    rows: tuple[Floats, Floats]
    columns: tuple[Floats, Floats]
    rates: Floats
    base: Floats | None = None
    unit: float = 1.0
    cost: Floats | None = None


class Answer(NamedTuple):
    status: Literal["optimal", "infeasible", "failed"]
    point: Floats = np.empty(0)
    duals: Floats = np.empty(0)  # the change of the optimum per unit of each row's limit
    value: float = math.nan


class Program:
    """A sequence of linear programs; `warm` where each is much like the one before."""

    def __init__(self, budget: Budget, warm: bool = True) -> None:
        self._highs, self._warm = highspy.Highs(), warm
        # Steepest edge takes the fewest pivots, but Devex is quicker to start from a basis.
        self._highs.setOptionValue("simplex_dual_edge_weight_strategy", 1 if warm else 2)
        for option, value in _OPTIONS.items():
            self._highs.setOptionValue(option, value)
        # Python hears Ctrl-C only while it runs, so HiGHS calls back between its pivots.
        self._highs.cbSimplexInterrupt.subscribe(lambda event: event.interrupt(budget.spent))
        self._basis: highspy.HighsBasis | None = None
        self._shape = (0, 0)

    def minimise(
        self,
        cost: Floats,
        matrix: sparse.csc_array,
        rows: tuple[Floats, Floats],
        columns: tuple[Floats, Floats],
    ) -> Answer:
        """Minimise cost @ x, with matrix @ x between `rows` and x between `columns`."""
        duals, binding = np.zeros(len(rows[0])), np.isfinite(rows[0]) | np.isfinite(rows[1])
        if not self._warm:
            matrix, rows = matrix[binding], (rows[0][binding], rows[1][binding])
        highs, (height, width) = self._highs, matrix.shape
        highs.passModel(
            width, height, matrix.nnz, _BY_COLUMN, _MINIMISE,
            0.0, cost, *columns, *rows, matrix.indptr.astype(np.int32),
            matrix.indices.astype(np.int32), matrix.data, np.zeros(width, np.int32),
        )  # fmt: skip
        highs.setOptionValue("simplex_iteration_limit", 1000 + 20 * (height + width))
        if self._basis is not None and self._shape == matrix.shape:
            highs.setBasis(self._basis)
        highs.run()
        status = highs.getModelStatus()
        if status != _STATUS.kOptimal:
            self._basis = None
            return Answer("infeasible" if status == _STATUS.kInfeasible else "failed")
        if self._warm:
            self._basis, self._shape = highs.getBasis(), matrix.shape
        found = highs.getSolution()
        point = np.array(found.col_value)
        duals[binding | self._warm] = found.row_dual
        return Answer("optimal", point, duals, float(cost @ point))

    def minimise_goal(
        self,
        goal: Goal,
        body: Body,
        *,
        weight: float = 1.0,
        ceiling: float = math.inf,
        penalty: float = 0.0,
    ) -> Answer:
        """Minimise the body's cost plus `weight` times the loss, within the goal's limits.

        The loss may be at most `ceiling`. With a `penalty`, that and the limits can be broken at
        this cost per unit. The answer's point is x, then the terms, then the breach of each; its
        duals are those of the body's rows, then of the pieces, then of the functions.
        """
        height, width = len(body.rows[0]), len(body.columns[0])
        pieces, terms, functions = len(goal.intercepts), len(goal.function), len(goal.constants)
        term_of = np.repeat(np.arange(terms), np.diff(goal.term_starts))
        levels = goal.intercepts if body.base is None else goal.intercepts + goal.slopes @ body.base
        # A term's variable counts from the term's value at x = 0, in the body's unit.
        origins = np.maximum.reduceat(levels, goal.term_starts[:-1])
        room = -goal.constants - np.bincount(goal.function, origins, functions)
        at_origin, room[0] = -room[0], room[0] + ceiling
        slopes = goal.slopes @ body.rates
        piece, column = np.nonzero(slopes)
        each = np.arange(functions)
        parts = [
            *body.entries,
            Entries(height + piece, column, slopes[piece, column]),
            Entries(height + np.arange(pieces), width + term_of, -np.ones(pieces)),
            Entries(height + pieces + goal.function, width + np.arange(terms), np.ones(terms)),
            Entries(height + pieces + each, width + terms + each, -np.ones(functions)),
        ]
        rows, columns, data = map(np.concatenate, zip(*parts, strict=True))
        shape = height + pieces + functions, width + terms + functions
        upper = np.concatenate([origins[term_of] - levels, room]) / body.unit
        free, breach = np.full(terms, np.inf), np.full(functions, np.inf if penalty else 0.0)
        own_cost = np.zeros(width) if body.cost is None else body.cost
        answer = self.minimise(
            np.concatenate([own_cost, weight * (goal.function == 0), np.full(functions, penalty)]),
            sparse.csc_array((data, (rows, columns)), shape=shape),
            (
                np.concatenate([body.rows[0], np.full(len(upper), -np.inf)]),
                np.concatenate([body.rows[1], upper]),
            ),
            (
                np.concatenate([body.columns[0], -free, np.zeros(functions)]),
                np.concatenate([body.columns[1], free, breach]),
            ),
        )
        return answer._replace(value=body.unit * answer.value + weight * at_origin)
