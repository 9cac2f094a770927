"""Nash equilibria under constraints that bind the players: best replies in turn, and paths."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.concepts import constraints_of
from equipoise.core.methods import Candidates
from equipoise.finite import evaluation
from equipoise.finite.certify.choices import Choice, Deviator, any_row
from equipoise.finite.certify.constrained import Mixture, best_mixture
from equipoise.finite.game.spreads import spread_of
from equipoise.finite.goals import inequalities
from equipoise.finite.judge import FiniteJudge
from equipoise.finite.solvers.layout import joint_policy
from equipoise.finite.solvers.nash.homotopy import follow_path
from equipoise.finite.solvers.nash.multipliers import Multipliers
from equipoise.finite.solvers.nash.portfolio import NashPortfolio
from equipoise.finite.solvers.nash.relaxation import bound_by_plan
from equipoise.finite.solvers.nash.selection import Taste
from equipoise.finite.solvers.nash.stage import ordinary_layout, paying, strategies_of
from equipoise.finite.solvers.nash.steering import steered


class ConstrainedSettings(NamedTuple):
    rounds: int = 8  # of best replies in turn; ten times as many under a common interest
    few_states: int = 100  # above it, best replies are tried before the first path
    choices: int = 8  # further attempts, where an objective or a limit chooses
    adjustments: int = 14  # of the multipliers, before a path
    step: float = 0.25  # the first of those, in ranges of rewards per range of costs
    sweeps: int = 40  # after each
    ends: tuple[float, ...] = 1e-6, 1e-9, 1e-11, 1e-13  # barriers at which a path is tried


CONSTRAINED = ConstrainedSettings()


def constrained_equilibria(judge: FiniteJudge, seed: int) -> Candidates:
    """Candidates until one passes and, if there is a choice to make, for a few attempts more."""
    solver, game = _Solver(judge, seed), judge.game
    layout, start = solver.layout, judge.start
    common = bool(np.allclose(layout.rewards, layout.rewards[:, :1], 0, 1e-9))
    rounds = CONSTRAINED.rounds * (10 if common else 1)
    if start is not None:
        yield "start", start
        if not judge.certified:
            yield "best replies", solver.take_turns(start, rounds)
    elif common and not judge.varied:
        yield "best replies", solver.take_turns(solver.plan(), rounds)
    if judge.has_objective or solver.room < 0:
        bound_by_plan(judge)
    if judge.least_loss == math.inf:
        yield "best replies", solver.independent(solver.safest)
        return
    free = NashPortfolio(game, layout, judge.tolerance, solver.rng, judge.budget).candidates()
    left = CONSTRAINED.choices
    for attempt in itertools.count():
        if judge.certified and (start is not None or judge.varied):
            return
        if not judge.rank.refused and (left := left - 1) < 0:
            return
        if start is None and attempt == 0 and not judge.varied:
            yield from itertools.islice(free, 1)  # the constraints may not bind at all
            if len(game.states) > CONSTRAINED.few_states and not common:
                yield "best replies", solver.take_turns(solver.plan(), rounds)
        yield from solver.path(start, attempt + judge.searches)
        if attempt % 3 == 1 or not judge.rank.refused or judge.budget.spent:
            drawn = joint_policy(layout, solver.prior(None, attempt))
            yield "best replies", solver.take_turns(drawn, rounds)


class _Solver:
    def __init__(self, judge: FiniteJudge, seed: int) -> None:
        self.game = game = judge.game
        self.judge, self.rng = judge, np.random.default_rng([seed, judge.searches])
        self.layout, self.discount = ordinary_layout(game)[0], float(game.discounts[0])
        costs, levels = inequalities(game, constraints_of(judge.concept))
        units = np.array([spread_of(own, ends=game.can_end).ordinary or 1.0 for own in costs.T])
        shifts = costs.min(axis=0) * (not game.can_end)
        self.costs, self.levels = (costs - shifts) / units, (levels - shifts) / units
        deepest = self.reply(game.uniform_policy(), any_row(game), None)
        self.safest, self.room = deepest.policy, deepest.gain

    def reply(self, policy: Floats, choose: Choice, player: int | None) -> Mixture:
        """The best for this player's rewards, or else for the room under the levels."""
        game, gains, constraints = self.game, None, (self.costs, self.levels)
        if player is not None:
            play, spread = evaluation.play_of(game, policy), game.reward_spreads[player]
            rewards = game.reward_table[:, player] / (spread.ordinary or 1.0)
            gains = evaluation.evaluate(play, rewards, self.discount).advantages
        return best_mixture(game, policy, choose, gains, 1.0, constraints, self.judge.budget)

    def plan(self) -> Floats:
        """The joint policy within the constraints that the first player likes best."""
        return self.reply(self.safest, any_row(self.game), 0).policy

    def independent(self, policy: Floats) -> Floats:
        return joint_policy(self.layout, strategies_of(self.game, self.layout, policy))

    def room_of(self, policy: Floats) -> Floats:
        return self.levels - evaluation.occupancy(self.game, policy, self.discount) @ self.costs

    def take_turns(self, policy: Floats, rounds: int) -> Floats:
        """Each player solves its linear program. Under a common interest this converges."""
        players, content, policy = len(self.game.players), 0, self.independent(policy)
        enough = 1e-3 * self.judge.tolerance * self.game.rate(self.discount)
        first = int(self.rng.integers(players))
        for turn in range(first, first + rounds * players):
            choose = Deviator(self.game, policy, player := turn % players, informed=False)
            if self.room_of(policy).min() < -1e-12:
                policy, content = self.reply(policy, choose, None).policy, 0
            found = self.reply(policy, choose, player)
            policy, content = (found.policy, 1) if found.gain > enough else (policy, content + 1)
            if content == players or self.judge.budget.spent:
                break
        return policy

    def prior(self, near: Floats | None, attempt: int) -> Floats:
        """Random strategies, drawn towards the safest ones until they have room."""
        layout = self.layout
        prior = layout.normalised(0.05 + self.rng.exponential(size=layout.slots[-1]))
        if near is not None and not attempt:
            return 0.01 * prior + 0.99 * strategies_of(self.game, layout, near)
        safest = strategies_of(self.game, layout, self.safest)
        for _ in range(6):
            if self.room_of(joint_policy(layout, prior)).min() > 0.3 * self.room:
                break
            prior = (prior + safest) / 2
        return prior

    def priced(self, strategies: Floats, rates: Floats) -> Floats:
        """Sweeps under multipliers that close in on the levels. A path from there is short."""
        game, layout, judge = self.game, self.layout, self.judge
        multipliers, steps, signs = np.outer([0, CONSTRAINED.step, 0], np.ones(len(self.levels)))
        for _ in range(CONSTRAINED.adjustments):
            paid = paying(layout, layout.rewards - np.outer(self.costs @ multipliers, rates))
            portfolio = NashPortfolio(game, paid, judge.tolerance, self.rng, judge.budget)
            strategies = steered(portfolio, strategies, Taste(), CONSTRAINED.sweeps).strategies
            earlier, signs = signs, np.sign(self.room_of(joint_policy(layout, strategies)))
            steps = steps * np.where(signs * earlier < 0, 0.5, np.where(multipliers > 0, 1.2, 1))
            multipliers = (multipliers - signs * steps).clip(0)
        return strategies

    def path(self, near: Floats | None, attempt: int) -> Candidates:
        """Two in three begin at the sweeps' strategies; only the third is sure of its room."""
        layout, prior = self.layout, self.prior(near, attempt)
        # Players who pay at different rates lead to other equilibria.
        rates = np.exp(self.rng.normal(0, 0.5 * min(attempt, 1), len(self.game.players)))
        steps = (300 + len(prior)) * (1 + attempt // 3)
        if attempt % 3 == 2:
            steps *= 3
        elif near is None or attempt:
            prior = 0.1 * prior + 0.9 * self.priced(prior, rates)
        room = self.room_of(joint_policy(layout, prior))
        path = Multipliers(self.game, layout, prior, self.costs, self.levels, room, rates)
        ends = list(np.log(CONSTRAINED.ends))
        for place, values in itertools.islice(follow_path(path), steps):
            if self.judge.budget.spent:
                return
            if place[-1] < ends[0]:
                ends = [end for end in ends if end < place[-1]]
                strategies = path.strategies(path.polished(place, values)[0])
                # An action is played where its chance exceeds its slack.
                played = strategies * (strategies**2 > math.exp(place[-1]) * prior)
                for own in (played, strategies) if len(ends) < 3 else ():
                    yield "barrier homotopy", joint_policy(layout, layout.normalised(own))
                    if self.judge.latest is None or self.judge.latest.holds:
                        return
                if not ends:
                    return
