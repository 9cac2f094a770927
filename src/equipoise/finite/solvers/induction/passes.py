"""Backward passes. Each gives an equilibrium, in time linear in the number of steps.

A pass chooses among each state's equilibria without a thought for the incentives of earlier steps.
Where that may not be the best choice, the other methods go on from it in the unrolled game.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Floats
from equipoise.core.concepts import constraints_of
from equipoise.core.methods import Candidates
from equipoise.finite.certify.induction import centred
from equipoise.finite.game.spreads import spread_of
from equipoise.finite.goals import Goal
from equipoise.finite.judge import FiniteJudge
from equipoise.finite.solvers.induction.step import StepSolver, in_state_units
from equipoise.finite.solvers.nash.stage import ordinary_layout
from equipoise.finite.solvers.nash.symmetry import Symmetry, symmetry_of


class InductionSettings(NamedTuple):
    steered: int = 8  # passes, for an objective with a kink or under limits
    tie_break: float = 1e-6  # the weight of welfare beside an objective
    worthwhile: float = 0.01  # of an ordinary reward: what all must gain to give up symmetry


INDUCTION = InductionSettings()
_NAME = "backward induction"


class _Pass(NamedTuple):
    policy: Floats  # (T * rows,); uniform in the steps that the time did not suffice for
    values: Floats  # (N,), from the start, in ordinary rewards and less a constant


def backward_equilibria(judge: FiniteJudge, seed: int) -> Candidates:
    induction = _Induction(judge, seed)
    if judge.start is not None:
        yield "continuation", judge.start
        if judge.rank.refused:
            yield "continuation", induction.run(start=judge.start).policy
    elif judge.varied:
        yield _NAME, induction.run().policy
    else:
        if not judge.has_objective:
            yield _NAME, induction.natural()
        if len(judge.goal.group) and not constraints_of(judge.concept):
            yield from induction.steered()


class _Induction:
    def __init__(self, judge: FiniteJudge, seed: int) -> None:
        self.judge, self.game = judge, judge.given
        self.rng = np.random.default_rng([seed, judge.searches])
        each = [centred(self.game, player)[:2] for player in range(len(self.game.players))]
        self.rewards, self.terminal = (np.stack(own, axis=1) for own in zip(*each, strict=True))
        self.units = np.array([spread_of(np.append(*own), ends=True).ordinary or 1 for own in each])
        self.solver = StepSolver(judge, self.units, self.rng)

    def natural(self) -> Floats:
        """Symmetric where the game is, and of high welfare."""
        best = self.run(symmetry=(symmetry := self._symmetry()))
        if symmetry is not None and symmetry.mirrored:
            # Mirror images would meet in the middle, where both gain if one of them gives way.
            other = self.run()
            best = other if (other.values - best.values > INDUCTION.worthwhile).all() else best
        return best.policy

    def steered(self) -> Candidates:
        """Passes whose costs follow the goal's slopes at the equilibria that were reached."""
        game, policy = self.judge.game, self.judge.policy
        goal = self.judge.goal.in_unit_rewards(game)
        multipliers, slopes = np.ones(len(goal.constants)), np.zeros(len(goal.group))
        linear = len(goal.slopes) == len(goal.function) and len(multipliers) == 1
        for _ in range(1 if linear else INDUCTION.steered):
            measures = goal.measures(game, policy)
            multipliers[1:] *= np.where(goal.functions(measures)[1:] > 0, 2.0, 0.5)
            slopes = 0.6 * slopes + multipliers @ goal.gradients(measures)
            yield _NAME, (policy := self.run(goal._replace(costs=goal.costs * slopes)).policy)

    def run(
        self,
        goal: Goal | None = None,
        start: Floats | None = None,
        symmetry: Symmetry | None = None,
    ) -> _Pass:
        """Each state keeps near `start`, or else keeps the sum of the goal's costs low."""
        game, judge, rng, firsts = self.game, self.judge, self.rng, self.game.offsets[:-1]
        policy = np.tile(game.uniform_policy(), (steps := game.horizon or 1, 1))
        values, to_go = self.terminal, np.zeros((len(firsts), len(goal.group) if goal else 0))
        weights = rng.normal(size=len(self.units)) if judge.varied else np.ones(len(self.units))
        unit = goal and spread_of(goal.costs[-policy.shape[1] :].sum(axis=1), ends=True).ordinary
        noise = rng.choice([1e-3, 1.0]) * judge.varied
        for t in reversed(range(steps)):
            if judge.budget.spent:
                break
            progress.report(f"{_NAME}: step {t:,}")
            q_values = self.rewards + game.transitions @ (values * game.discounts)
            costs = in_state_units(game, -q_values @ weights, self.units.sum())
            rows = slice(t * len(costs), (t + 1) * len(costs))
            if start is not None:
                costs = (start[rows] == 0) - 0.1 * start[rows]
            elif goal:
                onward = goal.costs[rows] + game.transitions @ (to_go * goal.discounts[goal.group])
                costs *= INDUCTION.tie_break
                costs += in_state_units(game, onward.sum(axis=1), unit or 1.0)
            elif noise:
                costs += noise * rng.random(len(costs))
            later = policy[min(t + 1, steps - 1)]
            near = None if start is None else start[rows]
            policy[t] = played = self.solver.solve(q_values, costs, near, later, symmetry)
            values = np.add.reduceat(played[:, None] * q_values, firsts) + self.solver.shocks(
                played
            )
            if goal:
                to_go = np.add.reduceat(played[:, None] * onward, firsts)
        return _Pass(policy.ravel(), game.initial @ values / self.units)

    def _symmetry(self) -> Symmetry | None:
        if not self.judge.concept.independent:
            return None
        layout, units = ordinary_layout(self.game)
        symmetry, terminal = symmetry_of(self.game, layout), (self.terminal / units).T
        return symmetry if symmetry and np.allclose(symmetry.tied(terminal), terminal) else None
