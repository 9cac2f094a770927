"""A short step that meets linear constraints, in time and memory linear in their non-zeros.

    find x >= lower and v  with  local @ x + shared @ v <= limits  (or = 0)

It is the method of multipliers (Hestenes, 1969): conjugate gradients from 0 lower the sum of the
squared breaches, and what a row still breaks is then asked of it on top. Near an optimum a few
constraints nearly contradict each other, and least squares alone would crawl there.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import kernel
from equipoise.core.progress import Budget


class MultiplierSettings(NamedTuple):
    """Breaches are in units of the error at hand."""

    enough: float = 0.05  # the breach that may remain
    updates: int = 10  # of the multipliers
    iterations: int = 250  # between two updates
    relaxation: float = 1.5  # an update adds this many times the breach
    near: float = 30  # rows with less to spare count as binding in the preconditioner
    far: float = 300  # and rows with more are left out until the next update
    shortest: float = 1e-2  # rows are scaled to length 1, unless they are shorter than this
    damping: float = 0.1  # of the preconditioner


MULTIPLIERS = MultiplierSettings()


class Constraints(NamedTuple):
    local: sparse.csr_array
    shared: sparse.csr_array
    limits: Floats  # of the first rows; the others are equations
    lower: Floats


def short_step(problem: Constraints, multipliers: Floats, budget: Budget) -> tuple[Floats, Floats]:
    """The first x that is feasible enough, or else the last one; and multipliers to go on with.

    There is one of those for each bound, and then for each row.
    """
    settings, size = MULTIPLIERS, len(problem.lower)
    bounds = -sparse.eye_array(size, size + problem.shared.shape[1], format="csr")
    rows = sparse.vstack([bounds, sparse.hstack([problem.local, problem.shared])], format="csr")
    inequalities, right = size + len(problem.limits), np.zeros(rows.shape[0])
    right[:inequalities] = np.concatenate([-problem.lower, problem.limits])
    lengths = np.sqrt((rows * rows).sum(axis=1)).clip(settings.shortest)
    rows, right = (sparse.diags_array(1 / lengths) @ rows).tocsr(), right / lengths
    squares, equations = (rows * rows).T, np.arange(len(right)) >= inequalities
    point, excess = np.zeros(rows.shape[1]), -right
    for _ in range(settings.updates):
        shifted = excess + multipliers
        used = np.flatnonzero((shifted > -settings.far) | equations)
        scales = 1 / (squares @ ((shifted > -settings.near) | equations) + settings.damping)
        own = rows[used]
        matrix = own.indptr.astype(np.uint32), own.indices.astype(np.uint32), own.data
        first = int(np.searchsorted(used, inequalities))
        _least_squares(*matrix, first, shifted[used], scales, settings.iterations, point)
        excess = rows @ point - right
        breaches = np.where(equations, np.abs(excess), excess) * lengths
        if not breaches.max() > settings.enough or budget.spent:
            return point[:size], 0 * multipliers
        multipliers = multipliers + settings.relaxation * excess
        multipliers[:inequalities] = multipliers[:inequalities].clip(0)
    return point[:size], multipliers


@kernel
def _least_squares(
    starts: Integers,
    columns: Integers,
    data: Floats,
    first_equation: int,
    excess: Floats,
    scales: Floats,
    iterations: int,
    point: Floats,
) -> None:
    """Move `point` to lower the squared breaches, by Polak and Ribiere's conjugate gradients."""
    gradient, previous = np.zeros(len(point)), np.zeros(len(point))
    direction, rates, size = np.zeros(len(point)), np.empty(len(excess)), np.inf
    for _ in range(iterations):
        gradient, previous = previous, gradient
        gradient[:] = 0.0
        for row in range(len(excess)):
            breach = excess[row]
            if row >= first_equation or breach > 0:
                for entry in range(starts[row], starts[row + 1]):
                    gradient[columns[entry]] += data[entry] * breach
        earlier, size, overlap = size, 0.0, 0.0
        for j in range(len(point)):
            size += scales[j] * gradient[j] * gradient[j]
            overlap += scales[j] * gradient[j] * previous[j]
        if size < 1e-12:
            return
        kept = max(0.0, (size - overlap) / earlier)
        for j in range(len(point)):
            direction[j] = kept * direction[j] - scales[j] * gradient[j]
        for row in range(len(excess)):
            rate = 0.0
            for entry in range(starts[row], starts[row + 1]):
                rate += data[entry] * direction[columns[entry]]
            rates[row] = rate
        length = 0.0
        for _ in range(3):  # Newton's steps along the line, on which the sum is piecewise quadratic
            slope, curvature = 0.0, 1e-300
            for row in range(len(excess)):
                breach = excess[row] + length * rates[row]
                rate = rates[row] * ((row >= first_equation) | (breach > 0))
                slope, curvature = slope + breach * rate, curvature + rate * rate
            length -= slope / curvature
        for j in range(len(point)):
            point[j] += length * direction[j]
        for row in range(len(excess)):
            excess[row] += length * rates[row]
