"""Which method runs when. Turns are measured in counted work, so one seed gives one answer."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Floats, Integers
from equipoise.core.progress import Budget
from equipoise.finite.certify.choices import any_row
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.solvers.layout import Layout, joint_policy
from equipoise.finite.solvers.nash.homotopy import Barrier, follow_path
from equipoise.finite.solvers.nash.minimax import is_zero_sum, iterate_minimax
from equipoise.finite.solvers.nash.newton import finish
from equipoise.finite.solvers.nash.parts import part_of, parts_of
from equipoise.finite.solvers.nash.selection import Selection
from equipoise.finite.solvers.nash.stage import Point, better, evaluated, measured
from equipoise.finite.solvers.nash.sweeps import sweep
from equipoise.finite.solvers.nash.symmetry import Symmetry
from equipoise.finite.solvers.policy_iteration import cheapest
from equipoise.finite.solvers.search import Proposals, Search


class NashSettings(NamedTuple):
    turn: int = 400  # the sweeps in one turn
    short_runs: int = 4  # where sweeps settle at once or not at all, fresh starts are the cure
    short_run: int = 30  # sweeps
    first_long_run: int = 1200
    quiet: int = 3  # sweeps without a switch before Newton's method is first tried
    minimax_steps: int = 1000
    part_turns: int = 12  # for one part of a game, before the whole has its next turn


NASH = NashSettings()

# An endless search. It gives None after each success, and then starts anew.
_Stream = Iterator[Point | None]


def nash_equilibria(search: Search) -> Proposals:
    """Candidates without end. They go on from those of the search before, in the same view."""
    while True:
        search.carried.nash = search.carried.nash or NashPortfolio.of(search).candidates()
        yield next(search.carried.nash, ("uniform play", search.policy))
        search.refocus()


@dataclass(frozen=True)
class NashPortfolio:
    game: FiniteGame
    layout: Layout
    tolerance: float
    rng: np.random.Generator
    budget: Budget
    symmetry: Symmetry | None = None

    @classmethod
    def of(cls, search: Search) -> NashPortfolio:
        return cls(search.game, search.layout, search.tolerance, search.rng, search.budget)

    def candidates(self) -> Proposals:
        return ((name, joint_policy(self.layout, own.strategies)) for name, own in self.points())

    def points(self) -> Iterator[tuple[str, Point]]:
        """The best of each turn, which ends early at what seems to be an equilibrium.

        Fresh random starts follow each success, until the budget is spent.
        """
        for method, turn in self._turns():
            if (best := self.best_of(turn)) is not None:
                progress.report(f"Nash, {method}: gap at most {best.error:.1e}")
                yield method, best
            if self.budget.spent:
                return

    def path_ends(self, weights: Floats) -> Iterator[Point]:
        """The best of each turn on paths alone, whose priors have these weights by slot."""
        paths = self._paths(weights)
        while not self.budget.spent:
            if (best := self.best_of(_turn(paths, _path_steps(self.layout)))) is not None:
                yield best

    def best_of(self, points: Iterator[Point]) -> Point | None:
        best = None
        for point in points:
            best = point if best is None else better(best, point)
            if self.budget.spent:
                break
        return best and best._replace(strategies=self.tied(best.strategies))

    def selection(self, strategies: Floats | None) -> Selection:
        return Selection(self.layout, self.rng, self.budget, strategies, self.symmetry)

    def tied(self, by_slot: Floats) -> Floats:
        return by_slot if self.symmetry is None else by_slot[self.symmetry.slots]

    def finish(self, strategies: Floats, values: Floats) -> Point:
        point = finish(self.layout, strategies, values, self.budget)
        if self.symmetry is None:
            return point
        return measured(self.layout, self.tied(point.strategies), point.values)[0]

    def settle(self, selection: Selection, points: Iterator[Point]) -> Iterator[Point]:
        """Go through a run of sweeps, with Newton's method where it rests, up to a success."""
        quiet, wait, earlier = 0, NASH.quiet, math.inf
        for count, point in enumerate(points, 1):
            quiet = 0 if selection.switched.any() else quiet + 1
            # Sweeps that gain a digit in every two are cheaper than Newton's method.
            brisk, earlier = point.error < 0.3 * earlier, point.error
            # A few states may switch for ever around a point that Newton's method can reach.
            circling = count % 200 == 0 and point.error < 0.03
            due = quiet >= wait or circling or point.error <= self.tolerance
            if due and selection.taste.slack:  # Newton's method would give the slack back
                point, brisk = evaluated(self.game, self.layout, point.strategies), False
                if point.error <= self.tolerance:
                    yield point
                    return
            if due and not (brisk or point.exact):
                point = self.finish(point.strategies, point.values)
                quiet, wait = 0, wait + 1
            yield point
            if point.exact or (point.error <= self.tolerance and not brisk):
                return

    def _turns(self) -> Iterator[tuple[str, Iterator[Point]]]:
        if len(self.game.players) == 1:
            start = np.ones(self.layout.slots[-1])
            while True:
                yield "policy iteration", self._best_policy(self.layout.normalised(start))
                start = self.random_supports()
        if is_zero_sum(self.game):
            yield "minimax Newton", self._minimax()
        sweeps, paths = self._sweeps(), self._paths()
        while True:
            yield "equilibrium sweeps", _turn(sweeps, NASH.turn)
            yield "induction over parts", self._by_parts()
            yield "barrier homotopy", _turn(paths, _path_steps(self.layout))

    def _best_policy(self, start: Floats) -> Iterator[Point]:
        game, discount = self.game, self.layout.discounts[0]
        costs, choice = -game.unit_rewards[:, 0], any_row(game)
        policy, floor = cheapest(game, costs, discount, choice, start, self.budget, exact=True)
        yield measured(self.layout, policy, -floor[None])[0]

    def _minimax(self) -> Iterator[Point]:
        selection, lowest = Selection(self.layout, self.rng, self.budget), math.inf
        points = iterate_minimax(self.game, self.layout, selection, self.budget)
        for point in itertools.islice(points, NASH.minimax_steps):
            yield point
            if point.exact or (lowest <= self.tolerance and point.error > 0.5 * lowest):
                return
            lowest = min(lowest, point.error)

    @cached_property
    def _parts(self) -> list[Integers]:
        return parts_of(self.game, self.symmetry)

    def _by_parts(self) -> Iterator[Point]:
        strategies, values = np.zeros(self.layout.slots[-1]), self.layout.zero_values()
        for states in self._parts:
            part = part_of(self.game, self.layout, self.symmetry, states, values)
            own = NashPortfolio(
                part.game, part.layout, self.tolerance / 2, self.rng, self.budget, part.symmetry
            )
            points = (point for _, point in itertools.islice(own.points(), NASH.part_turns))
            if not (found := next((one for one in points if one.error <= own.tolerance), None)):
                return
            strategies[part.slots] = found.strategies
            values[:, states] = part.levels + evaluated(*part[:2], found.strategies).values
        if self._parts:
            yield measured(self.layout, strategies, values)[0]

    def _sweeps(self) -> _Stream:
        start, long_run = None, NASH.first_long_run
        for run in itertools.count():
            length = NASH.short_run if run < NASH.short_runs else long_run
            selection = self.selection(start)
            for point in self.settle(selection, sweep(self.game, self.layout, selection, length)):
                yield point
            if point.exact or point.error <= self.tolerance:
                yield None
            else:
                long_run += length // 4
            start = self.random_supports()

    def _paths(self, weights: Floats | float = 1.0) -> _Stream:
        layout = self.layout
        allowance = 500 + 20 * int(layout.slots[-1])
        while True:
            prior = self.random_prior(weights)
            best = measured(layout, prior, layout.zero_values())[0]
            measure_below, finish_below = math.inf, 1e-4
            path = follow_path(Barrier(self.game, layout, prior, self.symmetry))
            for place, values in itertools.islice(path, allowance):
                barrier, strategies = math.exp(place[-1]), np.exp(place[:-1])
                if barrier < measure_below:
                    measure_below = 0.8 * barrier
                    best = better(best, measured(layout, layout.normalised(strategies), values)[0])
                if barrier < finish_below:
                    finish_below = 0.1 * barrier
                    # An action is played where its chance exceeds its slack.
                    played = layout.normalised(strategies * (strategies**2 > barrier * prior))
                    best = better(best, self.finish(played, values))
                yield best
                if best.exact or barrier < 1e-13:
                    break
            if best.error <= self.tolerance:
                yield None
            else:  # rounding can throw a step onto a closed loop, so no path may run for ever
                allowance = min(allowance + allowance // 2, 10**9)
                yield best  # a path that is lost at once must count as a step too

    def random_prior(self, weights: Floats | float = 1.0) -> Floats:
        draws = self.rng.exponential(size=self.layout.slots[-1])
        return self.layout.normalised(weights * (0.05 + self.tied(draws)))

    def random_supports(self) -> Floats:
        layout = self.layout
        draws = self.tied(self.rng.random(layout.slots[-1]))
        highest = layout.by_slot(layout.reduced(np.maximum, draws))
        return layout.normalised(draws * (draws >= self.rng.random() * highest))


def _turn(stream: _Stream, steps: int) -> Iterator[Point]:
    return itertools.islice(iter(stream.__next__, None), steps)


def _path_steps(layout: Layout) -> int:
    """The steps along a path that cost about half as much as a turn of sweeps."""
    players, states = len(layout.discounts), len(layout.bounds)
    one_sweep = 1e5 + players * (len(layout.chances) + 30 * players * len(layout.rewards))
    factoring = (players * states) ** 3 / 10 + 3 * (layout.bounds[:, -1] ** 3.0).sum()
    return math.ceil(NASH.turn * one_sweep / (8 * one_sweep + factoring))
