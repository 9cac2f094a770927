"""The best occupancy measure whose deviations gain nothing while the Q-values are frozen.

It is Problem 1 of Zhang et al., "Learning Density-Based Correlated Equilibria for Markov Games".
"""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.errors import InputError
from equipoise.core.progress import Budget
from equipoise.finite.certify.bounds import Duals
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.goals import Goal
from equipoise.finite.solvers.correlated.incentives import incentives_of
from equipoise.finite.solvers.linear_program import Answer, Body, Entries, Program

_EAGER_ENTRIES = 10_000


class OccupancyProgram:
    """One game's program, to be solved for one Q after another."""

    def __init__(self, game: FiniteGame, goal: Goal, informed: bool, budget: Budget) -> None:
        self._game, self._goal = game, goal
        if len(self._goal.discounts) > 1:
            raise InputError(
                "DBCPI weighs all of play by one discount, but the objective has values under "
                f"{len(self._goal.discounts)} of them; use the default method"
            )
        discount = [*self._goal.discounts, *game.discounts][0]
        rows = np.arange(len(game.reward_table))
        self.incentives = incentives_of(game, informed, rows)
        moves = game.transitions.tocoo()
        self._flow = [
            Entries(game.row_states, rows, np.ones(len(rows))),
            Entries(moves.col, moves.row, -discount * moves.data),
        ]
        # Occupancies near 1 suit the solver's absolute tolerances.
        self._start = game.initial * len(game.states)
        self._unit = game.rate(discount) / len(game.states)
        # A goal that magnifies its measures is counted in units that are as much larger.
        self._magnified = max(1.0, float(np.abs(goal.slopes).max(initial=0)))
        # Few of a large one-shot game's constraints bind, so they are added as they are broken.
        self._lazy = game.is_one_shot and len(self.incentives.told) > _EAGER_ENTRIES
        self._program = Program(budget, warm=not self._lazy)

    def optimum(self, gains: Floats, *, nearest: bool = False) -> Answer:
        """Solve for the gain of each entry of `incentives`; the value is the loss.

        If `nearest`, it is instead the least breach of the limits.
        """
        incentives = self.incentives
        held = np.full(incentives.constraints, not self._lazy)
        while True:
            answer = self._solve(gains, held, nearest)
            if not self._lazy or answer.status != "optimal":
                return answer
            weighted = gains * answer.point[incentives.told] / self._unit
            broken = np.bincount(incentives.constraint, weighted, len(held)) > 1e-10
            if not (broken & ~held).any():
                return answer
            held |= broken

    def duals(self, answer: Answer) -> Duals:
        """The multipliers of the goal's pieces and of the deviations at an optimum."""
        ends = np.cumsum([len(self._start), self.incentives.constraints, len(self._goal.slopes)])
        _, multipliers, pieces, _ = np.split(-answer.duals, ends)
        used = multipliers > 0
        return Duals(pieces, self.incentives.deviations[used], self._magnified * multipliers[used])

    def _solve(self, gains: Floats, held: np.ndarray, nearest: bool) -> Answer:
        incentives, rows = self.incentives, len(self._game.reward_table)
        used, top = held[incentives.constraint], len(self._start)
        body = Body(
            entries=[
                *self._flow,
                Entries(top + incentives.constraint[used], incentives.told[used], gains[used]),
            ],
            rows=(
                np.concatenate([self._start, np.full(len(held), -np.inf)]),
                np.concatenate([self._start, np.where(held, 0.0, np.inf)]),
            ),
            columns=(np.zeros(rows), np.full(rows, np.inf)),
            rates=self._goal.costs.T / self._magnified,
            unit=self._unit * self._magnified,
        )
        weight, penalty = (0.0, 1.0) if nearest else (1.0, 0.0)
        answer = self._program.minimise_goal(self._goal, body, weight=weight, penalty=penalty)
        return answer._replace(point=answer.point[:rows].clip(0) * self._unit)

    def occupancy(self, q: Floats) -> Floats | None:
        """Each row's share of time at the optimum for the (rows, N) table Q, if there is one."""
        gains = self.incentives.gains(q)
        answer = self.optimum(gains / (np.abs(gains).max(initial=0) or 1.0))
        return answer.point if answer.status == "optimal" else None
