"""Linear programs whose cost and limits are a goal's."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from equipoise.core.arrays import Floats, Integers
from equipoise.finite.goals import Goal
from equipoise.finite.solvers.program import Answer, Program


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


def minimise(
    program: Program,
    goal: Goal,
    body: Body,
    *,
    weight: float = 1.0,
    ceiling: float = math.inf,
    penalty: float | None = None,
) -> Answer:
    """Minimise the body's cost plus `weight` times the loss, within the goal's limits.

    The loss may be at most `ceiling`. With a `penalty`, that and the limits can be broken at this
    cost per unit. The answer's point is x, then the terms, then the breach of each; its duals are
    those of the body's rows, then of the pieces, then of the functions.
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
    free, breach = np.full(terms, np.inf), np.full(functions, 0.0 if penalty is None else np.inf)
    own_cost = np.zeros(width) if body.cost is None else body.cost
    answer = program.minimise(
        np.concatenate([own_cost, weight * (goal.function == 0), np.full(functions, penalty or 0)]),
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
