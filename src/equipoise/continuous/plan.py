"""The paper's benchmark: the best open-loop plan for the potential, with noise at its mean."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from equipoise.continuous.certify.duality import proven_maximum
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.potential.plan import ConicSolver, Unsolved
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
    """`value` is the discounted potential of `states` (T + 1, S) and `actions` (T, A).

    `bound` adds the most that later steps can earn. No policy's expected potential exceeds it: the
    certifier proves that from the solver's duals. It is None unless the mean noise provably gives
    the mean potential and the mean next state.
    """

    value: float
    bound: float | None
    states: Floats = field(repr=False)
    actions: Floats = field(repr=False)


def convex_plan(game: ContinuousGame, steps: int = 200) -> Plan:
    """The best plan of `steps` steps from `initial` in a concave potential game.

    The plan follows the mean noise, and keeps the constraints for every value of the noise. It
    needs the `convex` extra. A game whose concavity cannot be proved gets an `InputError`.
    """
    steps = whole_number("steps", steps)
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
    steps = int(np.clip(20 / (1 - game.discount), 1, 2000))
    if steps * (game.states.size + game.action_box.size) > _LARGEST_BOUND:
        return None
    try:
        return convex_plan(game, steps).bound
    except (InputError, MissingExtra):
        return None
