"""Several local optima of a potential that is not convex."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.open_loop.optimiser import SETTINGS as OPTIMISER
from equipoise.continuous.open_loop.optimiser import Outcome
from equipoise.continuous.open_loop.problem import Problem
from equipoise.continuous.solvers.trajectories import Planner
from equipoise.core.arrays import Floats
from equipoise.core.kernels import in_parallel
from equipoise.core.progress import out_of_time


class _Settings(NamedTuple):
    """Sizes are in the actions' units."""

    lean: float = 0.3  # of a convention
    wiggles: tuple[float, ...] = (0.3, 1.0)  # of random starts, in turn
    wide: float = 1.0  # their first barrier, which keeps them clear of limits
    hop: float = 0.7  # of a change in one player's part of the best plan
    hops: int = 4


_SETTINGS = _Settings()


def local_optima(
    game: ContinuousGame, problem: Problem, planner: Planner, starts: int, rng: np.random.Generator
) -> list[Outcome]:
    """Rough ones, the best first.

    The first starts are conventions, in which every player leans the same way, as in keeping to the
    right. The others are random. Last, single players leave the best plan at random.
    """
    optimiser, rest = planner.together, game.action_box.least
    places = np.concatenate([np.arange(box.size) for box in game.actions])

    def improved(start: tuple[int, tuple[Floats, float]]) -> Outcome:
        number, (table, barrier) = start
        inputs, widths = problem.inputs(game.initial, table), OPTIMISER.widths * (number % 2)
        return optimiser.solve(planner.potential, inputs, 1.0, barrier, OPTIMISER.rough, widths)

    def rank(own: Outcome) -> tuple[float, bool, float]:
        return max(own.breach, OPTIMISER.rough), not own.converged, own.cost

    guesses = []
    for k in range(starts):
        if k < min(2 * places.max() + 2, 2 * starts // 3):
            lean = (-1) ** k * _SETTINGS.lean * (places == k // 2) * problem.units.actions
            guesses.append((rest + lean + problem.wiggle(rng) / 100, OPTIMISER.cold))
        else:
            size = _SETTINGS.wiggles[k % len(_SETTINGS.wiggles)]
            guesses.append((rest + size * problem.wiggle(rng), _SETTINGS.wide))
    found = in_parallel(improved, enumerate(guesses))
    if (best := min(found, key=rank)).converged and not out_of_time():
        table, players = (
            problem.table(best.values),
            np.resize(rng.permutation(len(game.players)), _SETTINGS.hops),
        )
        hops = (
            table + _SETTINGS.hop * (game.owners == own) * problem.wiggle(rng) for own in players
        )
        found += in_parallel(improved, enumerate((own, OPTIMISER.cold) for own in hops))
    return sorted(found, key=rank)
