"""The one-shot games of one step, one to a state.

Each is given to the kernels as its regrets: what a joint action pays a player, less what its best
reply to the others would. That changes no equilibrium, and takes out every large amount that is no
incentive. Each state then gets units of its own. The few that the kernels leave unsolved become
one-shot games of their own, for the methods of a game without a horizon.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from equipoise.core.arrays import Floats, Integers, frozen
from equipoise.core.concepts import CoarseCorrelated, Concept, Correlated, Logit, Nash
from equipoise.finite.certify.choices import Deviator, sides_of
from equipoise.finite.certify.logit import ShockedPlayer
from equipoise.finite.game.checks import MAX_REWARD
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.rows import from_rows
from equipoise.finite.judge import FiniteJudge
from equipoise.finite.solvers.correlated.proximal.sweeper import Sweeper
from equipoise.finite.solvers.induction.logit import annealed, one_shot_logit
from equipoise.finite.solvers.layout import joint_policy, lay_out
from equipoise.finite.solvers.nash.portfolio import NashPortfolio
from equipoise.finite.solvers.nash.selection import Taste
from equipoise.finite.solvers.nash.stage import paying, strategies_of
from equipoise.finite.solvers.nash.symmetry import Symmetry


class StepSettings(NamedTuple):
    reach: float = 1e4  # ordinary rewards: an amount beyond it is at first as good as infinite
    rounding: float = 2e-15  # of a Q-value
    tie: float = 1e-12  # the same, up to an ordinary reward
    within: float = 1e-3  # of the tolerance: the regret at which a state is solved
    finest: float = 1e-11  # and the least that is asked for
    attempts: int = 6  # of the kernels; every third clips nothing
    apart: int = 32  # one-shot games for the states that are left; a path of few states is short
    rivals: int = 2  # mixed Nash equilibria that a state compares
    before_regrets: float = 100  # the weight of costs in a state's linear program


STEP = StepSettings()


def in_state_units(game: FiniteGame, amounts: Floats, ordinary: float) -> Floats:
    """(rows,): from 0 in each state, up to 1 or else in `ordinary` units."""
    amounts = amounts - np.minimum.reduceat(amounts, game.offsets[:-1])[game.row_states]
    units = np.maximum.reduceat(amounts, game.offsets[:-1]).clip(1e-6 * ordinary, ordinary)
    return np.asarray((amounts / units[game.row_states]).clip(None, STEP.reach))


class StepSolver:
    def __init__(self, judge: FiniteJudge, ordinary: Floats, rng: np.random.Generator) -> None:
        self._game = game = judge.given
        self._judge, self._concept, self._ordinary = judge, judge.concept, ordinary
        layout = lay_out(game, judge.concept.informed)
        layout = layout._replace(starts=frozen(np.zeros_like(layout.starts)), can_end=True)
        self._portfolio = NashPortfolio(game, layout, judge.tolerance, rng, judge.budget)
        players = range(len(game.players))
        self._others = [sides_of(game, player)[1] for player in players]
        self._scale = judge.concept.scale if isinstance(judge.concept, Logit) else 0.0
        self._shocked = [ShockedPlayer(game, i, self._scale) for i in players if self._scale]

    def shocks(self, policy: Floats) -> Floats | float:
        """(S, N): what the players of a logit equilibrium collect beside their rewards."""
        return np.stack([own.shocks(policy) for own in self._shocked], 1) if self._scale else 0.0

    def solve(
        self,
        q_values: Floats,
        costs: Floats,
        start: Floats | None,
        later: Floats,
        symmetry: Symmetry | None,
    ) -> Floats:
        """Each state's equilibrium: beside `start`, or else of low `costs`.

        A logit equilibrium follows that of the `later` step instead.
        """
        game, judge, regrets = self._game, self._judge, self._regrets(q_values)
        ranges = -np.minimum.reduceat(regrets, game.offsets[:-1]).clip(None, -1e-300)
        units = np.minimum(ranges, self._ordinary)
        policy, concept = (later if start is None else start).copy(), self._concept
        states: Integers = np.arange(len(units))
        if start is not None and not concept.independent:
            states = self._unsolved(policy, regrets, units)
        for attempt in range(STEP.attempts):
            sizes = (ranges if attempt % 3 == 2 else units)[game.row_states]
            layout = paying(self._portfolio.layout, (regrets / sizes).clip(-STEP.reach))
            tied = symmetry if attempt < STEP.attempts // 2 else None
            portfolio = replace(self._portfolio, layout=layout, symmetry=tied)
            found = policy.copy()
            if self._scale:
                if attempt:  # small shocks leave a logit equilibrium near a Nash equilibrium
                    found = _nash(portfolio, states, Taste(costs, mixes=attempt % 2 == 0))
                elif judge.varied:
                    found = joint_policy(layout, portfolio.random_supports())
                softened = np.maximum(regrets, -STEP.reach * np.maximum(sizes, self._scale))
                strategies = strategies_of(game, layout, found + 1e-300)
                layout = paying(layout, softened / self._scale)
                if attempt % 3 == 2:
                    found = joint_policy(layout, annealed(layout, states, 1 + 6 / attempt))
                else:
                    found = joint_policy(layout, one_shot_logit(layout, strategies, states, tied))
            elif concept.independent or attempt >= STEP.attempts // 2:  # which is correlated too
                mixes = judge.has_objective or (judge.varied and portfolio.rng.random() < 0.5)
                near = None if attempt else start
                found = _nash(portfolio, states, Taste(costs, mixes=mixes), near)
            else:
                held, weight = np.zeros_like(units), 1.0 if attempt % 2 else STEP.before_regrets
                Sweeper(portfolio, found, held).mix(states, held, weight * costs, found)
            np.copyto(policy, found, where=np.isin(game.row_states, states, kind="table"))
            if not len(states := self._unsolved(policy, regrets, units)):
                return policy
        for part in np.array_split(states, min(len(states), STEP.apart)):
            rows = np.isin(game.row_states, part)
            policy[rows] = self._one_shot(regrets[rows], game.action_counts[part])
        return policy

    def _regrets(self, q_values: Floats) -> Floats:
        """(rows, N), at most 0. What is only rounding stays a tie, which leaves the choice open."""
        best = np.full(q_values.T.shape, -np.inf)
        for own, others, payoffs in zip(best, self._others, q_values.T, strict=True):
            np.maximum.at(own, others, payoffs)
            own[:] = own[others]
        regrets, sizes = q_values - best.T, np.abs(best.T)
        ties = STEP.rounding * sizes + STEP.tie * np.minimum(sizes, self._ordinary)
        return np.where(regrets < -ties, regrets, 0.0)

    def _unsolved(self, policy: Floats, regrets: Floats, units: Floats) -> Integers:
        game, firsts = self._game, self._game.offsets[:-1]
        unsolved = np.zeros(len(firsts), bool)
        within = max(STEP.within * self._judge.tolerance, STEP.finest)
        for player, own in enumerate(regrets.T):
            if self._scale:
                shocked = self._shocked[player]
                best = shocked.reply(policy, own)[0] - shocked.shocks(policy)
            else:
                deviated = Deviator(game, policy, player, self._concept.informed)(-own)
                best = np.add.reduceat(deviated * own, firsts)
            earned = np.add.reduceat(policy * own, firsts)
            unsolved |= ~(best - earned <= within * ((self._scale or units[:, player]) - earned))
        return np.flatnonzero(unsolved)

    def _one_shot(self, regrets: Floats, counts: Integers) -> Floats:
        nowhere, asked = sparse.csr_array((len(regrets), len(counts))), self._concept
        game = from_rows(regrets.clip(-MAX_REWARD), counts, transitions=nowhere, discount=0)
        mediated: Concept = Correlated() if asked.informed else CoarseCorrelated()
        concept = asked if self._scale else Nash() if asked.independent else mediated
        judge = FiniteJudge(game, concept, 0.1 * self._judge.tolerance, self._judge.budget)
        list(judge.improvements(concept.default_methods(game), self._judge.searches))
        return game.normalised(judge.policy.clip(0))


def _nash(
    portfolio: NashPortfolio, states: Integers, taste: Taste, start: Floats | None = None
) -> Floats:
    """A policy with a Nash equilibrium in each of these states."""
    game, layout = portfolio.game, portfolio.layout
    selection = portfolio.selection(None if start is None else strategies_of(game, layout, start))
    selection.taste = taste
    selection.update(layout.zero_values(), STEP.rivals, states)
    return joint_policy(layout, selection.strategies)
