"""Which method runs when. Turns are measured in counted work, so one seed gives one answer."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Floats
from equipoise.core.progress import Budget
from equipoise.finite.certify.choices import any_row
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.solvers import planning
from equipoise.finite.solvers.nash.finish import finish
from equipoise.finite.solvers.nash.layout import (
    Layout,
    by_slot,
    first_slots,
    joint_policy,
    lay_out,
    normalised,
    zero_values,
)
from equipoise.finite.solvers.nash.path import follow_path
from equipoise.finite.solvers.nash.points import Point, better, measured
from equipoise.finite.solvers.nash.selection import Selection
from equipoise.finite.solvers.nash.sweeps import sweep
from equipoise.finite.solvers.nash.zero_sum import is_zero_sum, iterate_minimax
from equipoise.finite.solvers.search import Search

_SWEEPS = 400  # in one turn
# Sweeps between fresh starts. Where they settle at once or not at all, short runs are the cure.
_SHORT_RUNS, _SHORT_RUN, _FIRST_LONG_RUN = 4, 30, 1200
_QUIET = 3  # sweeps without a switch before Newton's method is first tried
_MINIMAX_STEPS = 1000

# An endless search. It gives None after each success, and then starts anew.
_Stream = Iterator[Point | None]


class NashSearch:
    """Offers candidates to one search after another, each time going on from the last."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._game: FiniteGame | None = None
        self._candidates: Iterator[tuple[str, Floats]] = iter(())

    def offer_next(self, search: Search) -> None:
        if self._game is not search.game:
            self._game = search.game
            self._candidates = nash_candidates(
                search.game, search.tolerance, self._rng, search.budget
            )
        search.offer(*next(self._candidates, ("uniform play", search.policy)))

    def advance(self, search: Search) -> None:
        """Go on until a candidate is certified, or the time is up."""
        self.offer_next(search)
        while not (search.certified or search.budget.spent):
            search.refocus()
            self.offer_next(search)


def nash_candidates(
    game: FiniteGame, tolerance: float, rng: np.random.Generator, budget: Budget
) -> Iterator[tuple[str, Floats]]:
    """Methods' names and their joint policies, a chance per row, cheapest methods first.

    Each is the best of a turn, which ends early at what seems to be an equilibrium. Fresh random
    starts follow each success, until the budget is spent.
    """
    layout = lay_out(game)
    for method, turn in _Search(game, layout, tolerance, rng, budget).turns():
        best = None
        for point in turn:
            best = point if best is None else better(best, point)
            if budget.spent:
                break
        if best is not None:
            progress.report(f"Nash, {method}: gap at most {best.error:.1e}")
            yield method, joint_policy(layout, best.strategies)
        if budget.spent:
            return


@dataclass(frozen=True)
class _Search:
    game: FiniteGame
    layout: Layout
    tolerance: float
    rng: np.random.Generator
    budget: Budget

    def turns(self) -> Iterator[tuple[str, Iterator[Point]]]:
        if len(self.game.players) == 1:
            start = np.ones(self.layout.slots[-1])
            while True:
                yield "policy iteration", self._best_policy(normalised(self.layout, start))
                start = self._random_supports()
        if is_zero_sum(self.game):
            yield "minimax Newton", self._minimax()
        sweeps, paths = self._sweeps(), self._paths()
        while True:
            yield "equilibrium sweeps", _turn(sweeps, _SWEEPS)
            yield "barrier homotopy", _turn(paths, _path_steps(self.layout))

    def _best_policy(self, start: Floats) -> Iterator[Point]:
        game, discount = self.game, self.layout.discounts[0]
        costs, choice = -game.unit_rewards[:, 0], any_row(game)
        policy, floor = planning.cheapest(
            game, costs, discount, choice, start, self.budget, exact=True
        )
        yield measured(self.layout, policy, -floor[None])[0]

    def _minimax(self) -> Iterator[Point]:
        selection, lowest = Selection(self.layout, self.rng, self.budget), math.inf
        points = iterate_minimax(self.game, self.layout, selection, self.budget)
        for point in itertools.islice(points, _MINIMAX_STEPS):
            yield point
            if point.exact or (lowest <= self.tolerance and point.error > 0.5 * lowest):
                return
            lowest = min(lowest, point.error)

    def _sweeps(self) -> _Stream:
        start, long_run = None, _FIRST_LONG_RUN
        for run in itertools.count():
            length = _SHORT_RUN if run < _SHORT_RUNS else long_run
            selection = Selection(self.layout, self.rng, self.budget, start)
            points = sweep(self.game, self.layout, selection, length)
            quiet, wait, earlier = 0, _QUIET, math.inf
            for count, point in enumerate(points, 1):
                quiet = 0 if selection.switched.any() else quiet + 1
                # Sweeps that gain a digit in every two are cheaper than Newton's method.
                brisk, earlier = point.error < 0.3 * earlier, point.error
                # A few states may switch for ever around a point that Newton's method can reach.
                circling = count % 200 == 0 and point.error < 0.03
                due = quiet >= wait or circling or point.error <= self.tolerance
                if due and not (brisk or point.exact):
                    point = finish(self.layout, point.strategies, point.values, self.budget)
                    quiet, wait = 0, wait + 1
                yield point
                if point.exact or (point.error <= self.tolerance and not brisk):
                    yield None
                    break
            else:
                long_run += length // 4
            start = self._random_supports()

    def _paths(self) -> _Stream:
        layout = self.layout
        allowance = 500 + 20 * int(layout.slots[-1])
        while True:
            prior = normalised(layout, 0.05 + self.rng.exponential(size=layout.slots[-1]))
            best = measured(layout, prior, zero_values(layout))[0]
            measure_below, finish_below = math.inf, 1e-4
            path = itertools.islice(follow_path(layout, prior), allowance)
            for barrier, strategies, values in path:
                if barrier < measure_below:
                    measure_below = 0.8 * barrier
                    best = better(best, measured(layout, normalised(layout, strategies), values)[0])
                if barrier < finish_below:
                    finish_below = 0.1 * barrier
                    # An action is played where its chance exceeds its slack.
                    played = normalised(layout, strategies * (strategies**2 > barrier * prior))
                    best = better(best, finish(layout, played, values, self.budget))
                yield best
                if best.exact or barrier < 1e-13:
                    break
            if best.error <= self.tolerance:
                yield None
            else:  # rounding can throw a step onto a closed loop, so no path may run for ever
                allowance = min(allowance + allowance // 2, 10**9)
                yield best  # a path that is lost at once must count as a step too

    def _random_supports(self) -> Floats:
        layout = self.layout
        draws = self.rng.random(layout.slots[-1])
        highest = by_slot(layout, np.maximum.reduceat(draws, first_slots(layout)))
        return normalised(layout, draws * (draws >= self.rng.random() * highest))


def _turn(stream: _Stream, steps: int) -> Iterator[Point]:
    return itertools.islice(iter(stream.__next__, None), steps)


def _path_steps(layout: Layout) -> int:
    """The steps along a path that cost about half as much as a turn of sweeps."""
    players, states = len(layout.discounts), len(layout.bounds)
    one_sweep = 1e5 + players * (len(layout.chances) + 30 * players * len(layout.rewards))
    factoring = (players * states) ** 3 / 10 + 3 * (layout.bounds[:, -1] ** 3.0).sum()
    return math.ceil(_SWEEPS * one_sweep / (8 * one_sweep + factoring))
