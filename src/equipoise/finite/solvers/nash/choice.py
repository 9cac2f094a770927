"""Which Nash equilibrium is returned: the one beside a start, the best, or the natural one."""

from __future__ import annotations

import itertools
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Floats
from equipoise.core.concepts import Nash
from equipoise.core.methods import Candidates
from equipoise.finite.game.spreads import spread_of
from equipoise.finite.judge import FiniteJudge
from equipoise.finite.solvers.layout import joint_policy
from equipoise.finite.solvers.nash.extreme import extreme_equilibria
from equipoise.finite.solvers.nash.minimax import has_one_value
from equipoise.finite.solvers.nash.portfolio import NashPortfolio, nash_equilibria
from equipoise.finite.solvers.nash.selection import Taste
from equipoise.finite.solvers.nash.stage import Point, evaluated, ordinary_layout, strategies_of
from equipoise.finite.solvers.nash.steering import continued, planned, satisficed, steered
from equipoise.finite.solvers.nash.symmetry import symmetry_of
from equipoise.finite.solvers.search import Proposals, Search
from equipoise.finite.solvers.ties import has_near_ties, obeyed_plans


class ChoiceSettings(NamedTuple):
    small: int = 400  # rows; above it, only a game with ties is searched for higher welfare
    settling: int = 4000  # rows; up to here sweeps are worth a try among near ties too
    short_run: int = 100  # sweeps, for higher welfare
    long_run: int = 400  # sweeps, for an objective or from a start
    worthwhile: float = 0.01  # of a range of rewards: the least gain in welfare that is sought
    symmetric_turns: int = 8
    pairs: float = 1e4  # of rays, in listing a one-shot game's equilibria to return one
    pairs_to_choose: float = 3e7  # the same with an objective, and for each one that is wanted
    slack: float = 0.9  # of the tolerance: the regret that an objective may buy
    fewest_tries: int = 4  # that may fail in a row to improve an objective
    most_tries: int = 40
    tries: float = 330  # over the root of the rows, between those two
    leaning: float = 20  # the extra weight of the planner's actions in a path's prior


CHOICE = ChoiceSettings()
_STEERED = "steered sweeps"
# The cycle of runs for an objective: where each starts, and how it goes on. From values of 0, all
# rows that pay nothing tie, so the costs choose among them and other conventions come in reach.
_TRIES = (
    ("plan", "steer"),
    ("best", "steer"),
    ("best", "afresh"),
    ("random", "steer from 0"),
    ("plan", "steer from 0"),
    ("best", "afresh"),
    ("random", "steer from 0"),
    ("random", "mix"),
)


def chosen_equilibria(judge: FiniteJudge, seed: int) -> Candidates:
    search = Search(judge, seed)
    chooser, ordinary = _Chooser(judge, search.rng), search.submit(nash_equilibria(search))
    if judge.varied:
        yield from chooser.another(ordinary)
        return
    if judge.start is not None:
        yield from chooser.beside(judge.start)
    listed = None if judge.certified and judge.wanted == 1 else chooser.listed(search.chooses)
    if listed:
        if judge.wanted > 1:
            judge.listing = iter(listed)
        if not judge.certified:
            yield from listed
    if judge.start is not None and judge.certified and judge.method == "continuation":
        return
    if search.chooses:
        objective = judge.asked.objective
        # A linear objective is best at an extreme equilibrium.
        solved = listed and objective and objective.linear and not judge.asked.subject_to
        yield from chooser.best(search, ordinary, seed, searches=not (solved and judge.certified))
    else:
        yield from chooser.natural(ordinary)


def _repaired(search: Search, policy: Floats) -> Proposals:
    strategies = strategies_of(search.game, search.layout, policy)
    point = continued(NashPortfolio.of(search), strategies, CHOICE.long_run)
    yield _STEERED, joint_policy(search.layout, point.strategies)


class _Chooser:
    """It works on all rows of the game, and leaves the closer views to the `ordinary` search."""

    def __init__(self, judge: FiniteJudge, rng: np.random.Generator) -> None:
        self.judge, self.game, self.rng = judge, judge.game, rng
        self.layout, units = ordinary_layout(judge.game)
        self.portfolio = NashPortfolio(judge.game, self.layout, judge.tolerance, rng, judge.budget)
        self._weights = units / units.max()

    def beside(self, start: Floats) -> Candidates:
        strategies = strategies_of(self.game, self.layout, start)
        portfolio = self._symmetric()
        if portfolio is None or not np.allclose(portfolio.tied(strategies), strategies, 0, 1e-6):
            portfolio = self.portfolio
        if self._passes(point := evaluated(self.game, self.layout, strategies)):
            yield "continuation", self._policy(point)
        if not self.judge.certified:
            point = continued(portfolio, portfolio.tied(strategies), CHOICE.long_run)
            yield "continuation", self._policy(point)

    def listed(self, chooses: bool) -> list[tuple[str, Floats]] | None:
        """All extreme equilibria, where they can be listed: symmetric first, then by welfare."""
        game, judge = self.game, self.judge
        if len(game.players) != 2 or len(game.states) > 1 or not game.is_one_shot:
            return None
        many = judge.wanted > 1
        if not (many or chooses) and (len(game.row_states) > CHOICE.small or has_one_value(game)):
            return None
        pairs = CHOICE.pairs_to_choose * judge.wanted if many or chooses else CHOICE.pairs
        policies = extreme_equilibria(game.rewards[0], pairs, judge.budget)
        if policies is None:
            if many:
                progress.report("the game is too large to list its equilibria; searching instead")
            return None
        portfolio = self._symmetric() or self.portfolio

        def rank(policy: Floats) -> tuple[bool, float]:
            strategies = strategies_of(game, self.layout, policy)
            lopsided = np.abs(portfolio.tied(strategies) - strategies).max() > 1e-9
            return bool(lopsided), -float(policy @ self.layout.rewards @ self._weights)

        return [("vertex enumeration", policy) for policy in sorted(policies, key=rank)]

    def natural(self, ordinary: Candidates) -> Candidates:
        """Symmetric where the game is, and of high welfare. The ordinary search stands behind."""
        symmetric, improves = self._symmetric(), self._may_improve()
        turns = itertools.islice(symmetric.points() if symmetric else (), CHOICE.symmetric_turns)

        def first_symmetric(count: int | None) -> Candidates:
            for method, point in itertools.islice(turns, count):
                if symmetric and self._passes(point):
                    yield from self._improved(symmetric, method, point)

        yield from first_symmetric(1)
        for method, policy in ordinary:
            if improves or symmetric:
                strategies = strategies_of(self.game, self.layout, policy)
                if self._passes(point := evaluated(self.game, self.layout, strategies)):
                    yield from first_symmetric(None)
                    yield from self._improved(self.portfolio, method, point)
                    improves = False
            yield method, policy
            yield from first_symmetric(1)

    def another(self, ordinary: Candidates) -> Candidates:
        """Fresh starts: some symmetric, some steered towards a random mixture of the values."""
        if self.judge.searches % 2 and len(self.game.states) > 1 and (own := self._symmetric()):
            favoured = self.rng.integers(2) * self._plan.strategies
            yield from itertools.islice(self._leaning_paths(own, favoured), 1)
        for _ in range(CHOICE.most_tries):
            if len(self.game.states) > 1 and self.rng.random() < 0.5:
                taste = Taste(self.layout.rewards @ self.rng.normal(size=len(self._weights)), 0.5)
                point = steered(
                    self.portfolio, planned(self.portfolio, taste.costs), taste, CHOICE.short_run
                )
                if self._passes(point):
                    yield _STEERED, self._policy(point)
            if not self.judge.certified:
                yield from itertools.islice(ordinary, 1)
            if self.judge.certified:
                return

    def best(self, search: Search, ordinary: Candidates, seed: int, searches: bool) -> Candidates:
        """Steered sweeps from the planner's policy, the best correlated one, and fresh starts."""
        from equipoise.finite.solvers.nash.relaxation import (
            bound_by_plan,
            correlated_choices,
            triggers,
        )

        judge = self.judge
        if searches:
            plan = ideal = bound_by_plan(judge)
            yield from search.submit(satisficed(search, plan))
            plan = search.game.normalised(search.view.restricted(plan) + 1e-300)
            yield from search.submit(obeyed_plans(search, plan, partial(_repaired, search)))
        while judge.rank.refused and not judge.over:
            yield from itertools.islice(ordinary, 1)
        # Among many near ties sweeps seldom settle, and only a threat betters satisficing.
        large = len(self.game.row_states) > CHOICE.settling
        tied = large and judge.certified and search.satisfices and has_near_ties(search)
        relaxed = None
        for relaxed in triggers(judge, seed) if tied else correlated_choices(judge, seed):
            if np.allclose(relaxed, own := self._independent(relaxed), 0, 1e-9):
                yield "correlated search", own
        if tied:
            return
        if relaxed is not None and searches and not judge.over:
            strategies = strategies_of(self.game, self.layout, relaxed)
            yield _STEERED, self._policy(continued(self.portfolio, strategies, CHOICE.long_run))
        patience = int(CHOICE.tries / len(self.game.row_states) ** 0.5)
        patience = min(max(patience, CHOICE.fewest_tries), CHOICE.most_tries) * searches
        yield from self._while_gaining(self._tries(), patience)
        if searches and len(self.game.row_states) <= CHOICE.settling:
            yield from self._while_gaining(self._unsteered(ideal, seed), patience // 3)

    def _unsteered(self, plan: Floats, seed: int) -> Candidates:
        """What a search with no goal returns, and then the ends of paths that begin near the plan.

        Conventions that rest on mixed punishments, such as a kinked demand curve, repel sweeps.
        """
        plain = FiniteJudge(self.judge.given, Nash(), self.judge.tolerance, self.judge.budget)
        for candidate in itertools.islice(chosen_equilibria(plain, seed), CHOICE.most_tries):
            plain.consider(*candidate)
            if plain.over:
                yield candidate
                break
        favoured = strategies_of(self.game, self.layout, plan)
        yield from self._leaning_paths(self._symmetric() or self.portfolio, favoured)

    def _leaning_paths(self, portfolio: NashPortfolio, favoured: Floats) -> Candidates:
        for point in portfolio.path_ends(1 + CHOICE.leaning * portfolio.tied(favoured)):
            yield "barrier homotopy", self._policy(point)

    def _while_gaining(self, tries: Candidates, patience: int) -> Candidates:
        judge, failures = self.judge, 0
        for _ in range(4 * patience):
            if judge.over or failures >= patience:
                return
            before = judge.rank
            yield from itertools.islice(tries, 1)
            enough = before.loss - 1e3 * judge.standing.precision
            gained = judge.rank.excess < before.excess or judge.rank.loss < enough
            failures = 0 if gained else failures + 1

    def _tries(self) -> Candidates:
        """Runs without end. Their cost follows the goal's slopes at the equilibria reached."""
        game, judge, portfolio = self.game, self.judge, self.portfolio
        goal = judge.goal.in_unit_rewards(game)
        multipliers = np.ones(len(goal.constants))
        slopes = np.zeros((len(multipliers), len(goal.group)))
        policy, few = game.uniform_policy(), len(game.row_states) <= CHOICE.small
        fresh = portfolio.points()
        for attempt, (origin, way) in enumerate(itertools.cycle(_TRIES)):
            measures = goal.measures(game, policy)
            multipliers[1:] *= np.where(goal.functions(measures)[1:] > 0, 2.0, 0.7)
            # The mean of recent slopes weighs the pieces of an objective that has a kink.
            slopes = 0.6 * slopes + goal.gradients(measures)
            costs = goal.costs @ (multipliers @ slopes)
            costs /= spread_of(costs, ends=False).ordinary or 1.0
            eagerness = 0.5 if attempt < 2 else float(self.rng.choice([0.1, 0.5, 1.0]))
            taste = Taste(costs, eagerness, few, CHOICE.slack * judge.tolerance)
            if origin == "plan":
                start = planned(portfolio, costs)
            elif origin == "best" and not judge.rank.refused:
                start = strategies_of(game, self.layout, judge.policy)
            else:
                start = portfolio.random_supports()
            if way == "afresh":
                point = next(fresh, (None, evaluated(game, self.layout, start)))[1]
            elif few and way == "mix":  # for equilibria in which nearly all actions are mixed
                point = continued(portfolio, portfolio.random_prior(), CHOICE.short_run)
            else:
                values = self.layout.zero_values() if way == "steer from 0" else None
                point = steered(portfolio, start, taste, CHOICE.long_run, values)
            yield _STEERED, (policy := self._policy(point))

    def _improved(self, portfolio: NashPortfolio, method: str, point: Point) -> Candidates:
        """The equilibrium of highest welfare, among this one and those that steering reaches."""
        best = self._richest(portfolio, point) if self._may_improve() else point
        if portfolio.symmetry and portfolio.symmetry.mirrored and self._may_improve():
            # Mirror images would meet in the middle, where both gain if one of them gives way.
            other = self._richest(self.portfolio, best)
            if ((other.values - best.values) @ self.game.initial > CHOICE.worthwhile).all():
                best = other
        yield method if best is point else _STEERED, self._policy(best)

    def _richest(self, portfolio: NashPortfolio, point: Point) -> Point:
        taste, plan = Taste(-self.layout.rewards @ self._weights, eagerness=1.0), self._plan
        small = len(self.game.row_states) <= CHOICE.small
        enough = 1e-9 if small else CHOICE.worthwhile
        for start in portfolio.tied(plan.strategies), None:
            if self._welfare(point) >= self._welfare(plan) - enough:
                break
            start = point.strategies if start is None else start
            other = steered(portfolio, start, taste, CHOICE.short_run)
            gained = self._welfare(other) - self._welfare(point)
            if self._passes(other) and gained > 0.1 * enough:
                point = other
            if self._passes(other) and gained > -enough and not small:
                break  # it has tried all that a second run would
        return point

    @cached_property
    def _plan(self) -> Point:
        strategies = planned(self.portfolio, -self.layout.rewards @ self._weights)
        return evaluated(self.game, self.layout, strategies)

    def _may_improve(self) -> bool:
        """In a large game without ties, the sweeps' own lean to welfare leaves little to gain."""
        rewards = self.layout.rewards
        sample = rewards[:: 1 + len(rewards) // 1000]
        plain = len(rewards) > CHOICE.small and len(np.unique(sample)) > 0.75 * sample.size
        return not (plain or has_one_value(self.game))

    def _symmetric(self) -> NashPortfolio | None:
        symmetry = symmetry_of(self.game, self.layout)
        return symmetry and replace(self.portfolio, symmetry=symmetry)

    def _welfare(self, point: Point) -> float:
        return float(self._weights @ point.values @ self.game.initial)

    def _passes(self, point: Point) -> bool:
        return point.error <= self.judge.tolerance

    def _policy(self, point: Point) -> Floats:
        return joint_policy(self.layout, point.strategies)

    def _independent(self, policy: Floats) -> Floats:
        return joint_policy(self.layout, strategies_of(self.game, self.layout, policy))
