"""Linear programs by HiGHS, each starting from the basis of the last."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import highspy
import numpy as np
from scipy import sparse

from equipoise.core.arrays import Floats
from equipoise.core.progress import Budget

_STATUS = highspy.HighsModelStatus
_BY_COLUMN, _MINIMISE = int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMinimize)
_OPTIONS: dict[str, bool | float | str] = {
    "output_flag": False,
    "presolve": "off",  # it discards the warm basis, and costs more than it saves here
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
}


class Answer(NamedTuple):
    status: Literal["optimal", "infeasible", "failed"]
    point: Floats
    duals: Floats  # the change of the optimum per unit of each row's limit
    value: float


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
            empty = np.empty(0)
            return Answer(
                "infeasible" if status == _STATUS.kInfeasible else "failed", empty, empty, math.nan
            )
        if self._warm:
            self._basis, self._shape = highs.getBasis(), matrix.shape
        found = highs.getSolution()
        point = np.array(found.col_value)
        duals[binding | self._warm] = found.row_dual
        return Answer("optimal", point, duals, float(cost @ point))
