"""The paper's Problem 1: the best occupancy measure whose deviations gain nothing at a frozen Q."""

from __future__ import annotations

import math

import numpy as np

from equipoise.arrays import Floats
from equipoise.concepts import Correlated, Mediated
from equipoise.errors import InputError
from equipoise.games.finite import FiniteGame
from equipoise.goals import goal_of
from equipoise.solvers.finite import goal_program
from equipoise.solvers.finite.correlated.incentives import incentives_of
from equipoise.solvers.finite.correlated.model import model_of
from equipoise.solvers.finite.goal_program import Body, Entries
from equipoise.solvers.finite.program import Answer, Program


class OccupancyProgram:
    """One game's program, to be solved for one Q after another."""

    def __init__(self, game: FiniteGame, concept: Mediated) -> None:
        self._game, self._goal = game, goal_of(game, concept)
        if len(self._goal.discounts) > 1:
            raise InputError(
                "DBCPI weighs all of play by one discount, but the objective has values under "
                f"{len(self._goal.discounts)} of them; use the default method"
            )
        discount = [*self._goal.discounts, *game.discounts][0]
        rows = np.arange(len(game.reward_table))
        self.incentives = incentives_of(model_of(game, isinstance(concept, Correlated)), rows)
        moves = game.transitions.tocoo()
        self._flow = [
            Entries(game.row_states, rows, np.ones(len(rows))),
            Entries(moves.col, moves.row, -discount * moves.data),
        ]
        # Occupancies near 1 suit the solver's absolute tolerances.
        self._start = game.initial * len(game.states)
        self._unit = (1 - discount) / len(game.states)
        self._program = Program()

    def optimum(self, gains: Floats, seconds: float = math.inf) -> Answer:
        """Solve for the gain of each entry of `incentives`; the value is the loss."""
        incentives, rows = self.incentives, len(self._game.reward_table)
        body = Body(
            entries=[
                *self._flow,
                Entries(len(self._start) + incentives.constraint, incentives.told, gains),
            ],
            rows=(
                np.concatenate([self._start, np.full(incentives.constraints, -np.inf)]),
                np.concatenate([self._start, np.zeros(incentives.constraints)]),
            ),
            columns=(np.zeros(rows), np.full(rows, np.inf)),
            rates=self._goal.costs.T,
            unit=self._unit,
        )
        answer = goal_program.minimise(self._program, self._goal, body, seconds=seconds)
        return answer._replace(point=answer.point[:rows].clip(0) * self._unit)

    def occupancy(self, q: Floats, seconds: float = math.inf) -> Floats | None:
        """Each row's share of time at the optimum for the (rows, N) table Q, if there is one."""
        gains = self.incentives.gains(q)
        answer = self.optimum(gains / (np.abs(gains).max(initial=0) or 1.0), seconds)
        return answer.point if answer.status == "optimal" else None


def policy_of(game: FiniteGame, occupancy: Floats, otherwise: Floats) -> Floats:
    """The policy with this occupancy; in states that play never visits, `otherwise`."""
    totals = np.add.reduceat(occupancy, game.offsets[:-1])[game.row_states]
    return np.divide(occupancy, totals, out=otherwise.copy(), where=totals > 1e-200)
