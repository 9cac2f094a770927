"""Solve the conic program of a plan with CVXPY."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np

from equipoise.continuous.potential.conic import EXPONENTIAL, ConicProgram
from equipoise.core.arrays import Floats
from equipoise.core.errors import optional

_TOLERANCES = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-10)


class Optimum(NamedTuple):
    """The solver's word on a program: its value, point and multipliers."""

    value: float
    point: Floats
    duals: Floats


class Unsolved(Exception):
    """The solver found no optimum; the message is its status."""


class ConicSolver:
    """A program as CVXPY's, built once for any constants in its equalities."""

    def __init__(self, program: ConicProgram) -> None:
        self._cp = cp = optional("cvxpy", "convex")
        self._program, self._w = program, cp.Variable(len(program.gains))
        self._levels = cp.Parameter(program.equalities + 1)  # CVXPY takes no empty parameter
        linear, exponents = program.equalities + program.inequalities, program.exponents

        def rows(places: np.ndarray) -> Any:
            return program.matrix[places] @ self._w + program.constants[places]

        self._constraints = []
        if len(places := np.arange(program.equalities)):
            arrivals = program.matrix[places] @ self._w + self._levels[:-1]
            self._constraints.append((places, arrivals == 0))
        if len(places := np.arange(program.equalities, linear)):
            self._constraints.append((places, rows(places) >= 0))
        for exponent in np.unique(exponents):
            triples = linear + 3 * np.flatnonzero(exponents == exponent) + np.arange(3)[:, None]
            a, b, c = map(rows, triples)
            if exponent == 0.5:  # as a second-order cone it is solved faster and more precisely
                cone = cp.SOC(a + b, cp.vstack([a - b, 2 * c]))
            elif exponent == EXPONENTIAL:
                cone = cp.ExpCone(a, b, c)
            else:
                cone = cp.PowCone3D(a, b, c, exponent)
            self._constraints.append((triples, cone))
        constraints = [constraint for _, constraint in self._constraints]
        self._problem = cp.Problem(cp.Maximize(program.gains @ self._w), constraints)

    def optimum(self, levels: Floats | None = None) -> Optimum:
        """`levels` take the place of the equalities' constants."""
        program, problem = self._program, self._problem
        levels = program.constants[: program.equalities] if levels is None else levels
        self._levels.value = np.append(levels, 0)
        try:
            with warnings.catch_warnings(action="ignore"):
                problem.solve(solver="CLARABEL", canon_backend="SCIPY", **_TOLERANCES)
        except self._cp.SolverError:
            raise Unsolved("too hard for Clarabel") from None
        if self._w.value is None:
            raise Unsolved(problem.status)
        duals = np.zeros(len(program.constants))
        for places, constraint in self._constraints:
            found = constraint.dual_value
            if isinstance(constraint, self._cp.SOC):
                total, (difference, product) = np.ravel(found[0]), np.reshape(found[1], (2, -1))
                found = total + difference, total - difference, 2 * product
            duals[places] = np.reshape(found, places.shape)
        duals[: program.equalities] *= -1  # CVXPY's sign for equalities
        return Optimum(float(program.offset + program.unit * problem.value), self._w.value, duals)
