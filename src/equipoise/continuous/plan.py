"""The paper's benchmark: the best open-loop plan for the potential, with noise at its mean."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from equipoise.continuous.certify.duality import proven_maximum
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.potential.conic import EXPONENTIAL, ConicProgram
from equipoise.continuous.potential.relaxation import (
    ConcaveGame,
    Relaxation,
    mean_noise_gives_means,
)
from equipoise.core.arguments import whole_number
from equipoise.core.arrays import Floats, frozen
from equipoise.core.errors import InputError, MissingExtra, optional
from equipoise.core.game import horizon

_LARGEST_BOUND = 40_000  # variables; beyond it the plan takes far longer than solving the game
_MOST_SOLVES = 4


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """The best plan for a potential under the mean noise, as `convex_plan` returns it.

    Attributes:
        value: The plan's discounted potential.
        bound: `value` plus the most that later steps can earn. No policy's expected potential
            exceeds it: the certifier proves that from the solver's duals. It is None unless the
            mean noise provably gives the mean potential and the mean next state.
        states: (T + 1, S).
        actions: (T, A).
    """

    value: float
    bound: float | None
    states: Floats = field(repr=False)
    actions: Floats = field(repr=False)


def convex_plan(game: ContinuousGame, steps: int = 200) -> Plan:
    """Plan from `initial` in a concave potential game, by convex programming.

    The plan follows the mean noise, and keeps the constraints for every value of the noise. It
    needs the extra `convex`.

    Args:
        game: A `ContinuousGame` with a concave potential.
        steps: How many steps to plan.

    Returns:
        The `states` and `actions`, their `value`, and a `bound` on any policy's.

    Raises:
        InputError: The game has no potential, or its concavity cannot be proved.

    Examples:
        >>> eq.convex_plan(eq.games.duopoly(), steps=10).actions.shape
        (10, 2)
    """
    steps = whole_number("steps", steps)
    if game.clock or game.states.integer.any():
        raise InputError("convex_plan takes no game with a horizon, period, whole entry or Lottery")
    optional("cvxpy", "convex")
    source = ConcaveGame(game)
    try:
        best = _sharpest(source, steps, game.initial)
    except Unsolved as error:
        raise InputError(f"the game has no convex plan: the program is {error}") from None
    bound = None
    if mean_noise_gives_means(game):
        with suppress(Unsolved):  # as where one step can earn without limit
            # The multipliers of steps that weigh next to nothing are lost in the solver's errors.
            proved = min(steps, horizon(game.discount, 1e-10))
            early = best if proved == steps else _sharpest(source, proved, game.initial)
            most = _sharpest(source, 1, None).limit
            if early.limit is not None and most is not None:
                bound = early.limit + game.discount**proved / (1 - game.discount) * most
    return Plan(
        value=best.value, bound=bound, states=frozen(best.states), actions=frozen(best.actions)
    )


class _Answer(NamedTuple):
    value: float
    limit: float | None
    states: Floats
    actions: Floats

    @property
    def doubt(self) -> float:
        return np.inf if self.limit is None else abs(self.limit - self.value)


def _sharpest(source: ConcaveGame, steps: int, start: Floats | None) -> _Answer:
    """The optimum and its proven limit. While they differ, the optimum sets the units anew.

    Its sizes may be far from those of the feasible set, as under a big penalty or in a vast box.
    """
    relaxation = Relaxation(source, source.points)
    answers: list[_Answer] = []
    for _ in range(_MOST_SOLVES):
        program = relaxation.over(steps, start)
        try:
            found = ConicSolver(program).optimum()
        except Unsolved:
            if answers:
                break
            raise
        limit = proven_maximum(program, found.duals)
        answers.append(_Answer(found.value, limit, *relaxation.path(found.point)))
        if answers[-1].doubt <= 1e-7 * abs(found.value):
            break
        relaxation = relaxation.around(found.point)
    return min(reversed(answers), key=lambda answer: answer.doubt)


def potential_bound(game: ContinuousGame) -> float | None:
    """The plan's bound, where there is one, CVXPY is installed and the program is not huge."""
    steps = int(np.clip(20 * game.duration.length, 1, 2000))
    if steps * (game.states.size + game.action_box.size) > _LARGEST_BOUND:
        return None
    try:
        return convex_plan(game, steps).bound
    except (InputError, MissingExtra):
        return None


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
            else:  # CVXPY 1.6 takes a lone cone only as scalars
                cone = cp.PowCone3D(*(v[0] if v.size == 1 else v for v in (a, b, c)), exponent)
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
