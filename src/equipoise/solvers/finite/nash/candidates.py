"""Which method runs when. Turns are measured in counted work, so one seed gives one answer."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np

from equipoise import progress
from equipoise.arrays import Floats
from equipoise.games.finite import FiniteGame
from equipoise.progress import Budget
from equipoise.solvers.finite.nash.finish import finish
from equipoise.solvers.finite.nash.layout import (
    Layout,
    by_slot,
    first_slots,
    joint_policy,
    lay_out,
    normalised,
    zero_values,
)
from equipoise.solvers.finite.nash.path import follow_path
from equipoise.solvers.finite.nash.points import Point, better, measured
from equipoise.solvers.finite.nash.replies import improve_reply
from equipoise.solvers.finite.nash.selection import Selection
from equipoise.solvers.finite.nash.sweeps import sweep
from equipoise.solvers.finite.nash.zero_sum import is_zero_sum, iterate_minimax

_SWEEPS = 400  # in one turn
_PACES = 0.25, 0.1, 0.5
_MINIMAX_STEPS = 300
_QUIET = 3  # sweeps without a switch before Newton's method is first tried


def nash_candidates(
    game: FiniteGame, tolerance: float, rng: np.random.Generator, budget: Budget
) -> Iterator[tuple[str, Floats]]:
    """Methods' names and their joint policies, a chance per row, cheapest methods first.

    A policy is given when it seems to be an equilibrium, or is the best at the end of a turn.
    Fresh random starts follow each success, until the budget is spent.
    """
    layout = lay_out(game)
    lowest = math.inf
    for method, turn in _Search(game, layout, tolerance, rng, budget).turns():
        best = None
        for point in turn:
            best = point if best is None else better(best, point)
            if budget.spent:
                break
        if best is not None and (best.error <= tolerance or best.error < lowest):
            lowest = min(lowest, best.error)
            progress.report(f"Nash, {method}: gap at most {best.error:.1e}")
            yield method, joint_policy(layout, best.strategies)
        if budget.spent:
            return


class _Search:
    """Methods as endless streams of points. A stream gives None after a success, and starts anew."""

    def __init__(
        self,
        game: FiniteGame,
        layout: Layout,
        tolerance: float,
        rng: np.random.Generator,
        budget: Budget,
    ) -> None:
        self._game, self._layout, self._tolerance = game, layout, tolerance
        self._rng, self._budget = rng, budget

    def turns(self) -> Iterator[tuple[str, Iterator[Point]]]:
        if len(self._game.players) == 1:
            yield "policy iteration", self._best_policy()
        elif is_zero_sum(self._game):
            yield "minimax Newton", self._minimax()
        sweeps, paths = self._sweeps(), self._paths()
        steps = _path_steps(self._layout)
        while True:
            yield "equilibrium sweeps", _turn(sweeps, _SWEEPS)
            yield "barrier homotopy", _turn(paths, steps)

    def _best_policy(self) -> Iterator[Point]:
        layout = self._layout
        uniform = normalised(layout, np.ones(layout.slots[-1]))
        for strategies, values in improve_reply(
            self._game, layout, uniform, zero_values(layout), 0
        ):
            yield measured(layout, strategies, values)[0]

    def _minimax(self) -> Iterator[Point]:
        lowest = math.inf
        points = iterate_minimax(self._game, self._layout, self._rng)
        for point in itertools.islice(points, _MINIMAX_STEPS):
            yield point
            if point.exact or 0.5 * lowest < point.error <= lowest <= self._tolerance:
                return
            lowest = min(lowest, point.error)

    def _sweeps(self) -> Iterator[Point | None]:
        start, allowance = None, 200
        for pace in itertools.cycle(_PACES):
            selection = Selection(self._layout, self._rng, start)
            points = sweep(self._game, self._layout, selection, pace)
            quiet, wait, earlier = 0, _QUIET, math.inf
            for point, switched in itertools.islice(points, int(allowance / pace**0.5)):
                quiet = 0 if switched else quiet + 1
                # Sweeps that gain a digit in every two are cheaper than Newton's method.
                brisk, earlier = point.error < 0.3 * earlier, point.error
                if not (brisk or point.exact) and (quiet >= wait or point.error <= self._tolerance):
                    point = finish(self._layout, point.strategies, point.values, self._budget)
                    quiet, wait, brisk = 0, wait + 1, False
                yield point
                if point.exact or (point.error <= self._tolerance and not brisk):
                    yield None
                    break
            else:
                allowance += allowance // 4
            start = self._random_supports()

    def _paths(self) -> Iterator[Point | None]:
        layout = self._layout
        allowance = 500 + 20 * int(layout.slots[-1])
        while True:
            prior = normalised(layout, 0.05 + self._rng.exponential(size=layout.slots[-1]))
            low, finish_below = math.inf, 1e-4
            best = measured(layout, prior, zero_values(layout))[0]
            for barrier, strategies, values in itertools.islice(
                follow_path(layout, prior), allowance
            ):
                if barrier < 0.8 * low:
                    low, strategies = barrier, normalised(layout, strategies)
                    best = better(best, measured(layout, strategies, values)[0])
                if barrier < finish_below:
                    finish_below = barrier / 10
                    # An action is played where its chance exceeds its slack.
                    played = strategies**2 > barrier * prior
                    cleaned = normalised(layout, strategies * played)
                    best = better(best, finish(layout, cleaned, values, self._budget))
                yield best
                if best.exact or barrier < 1e-13:
                    break
            else:
                allowance *= 2
            if best.error <= self._tolerance:
                yield None

    def _random_supports(self) -> Floats:
        layout = self._layout
        draws = self._rng.random(layout.slots[-1])
        highest = by_slot(layout, np.maximum.reduceat(draws, first_slots(layout)))
        return normalised(layout, draws * (draws >= self._rng.random() * highest))


def _turn(stream: Iterator[Point | None], steps: int) -> Iterator[Point]:
    return itertools.islice(iter(stream.__next__, None), steps)


def _path_steps(layout: Layout) -> int:
    """The steps along a path that cost about as much as a turn of sweeps."""
    players, states = len(layout.discounts), len(layout.bounds)
    one_sweep = 1e5 + players * (len(layout.chances) + 30 * players * len(layout.rewards))
    factoring = (players * states) ** 3 / 30
    return math.ceil(_SWEEPS * one_sweep / (8 * one_sweep + factoring))
