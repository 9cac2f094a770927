"""Density-based correlated policy iteration, evaluated exactly.

Each round freezes the Q-values of the last policy, and solves the occupancy program for the next.
It is Algorithm 1 of Zhang et al., "Learning Density-Based Correlated Equilibria for Markov Games".
"""

from __future__ import annotations

import numpy as np

from equipoise.core import progress
from equipoise.finite import evaluation
from equipoise.finite.solvers.correlated.bounds import bound_by_planner
from equipoise.finite.solvers.correlated.occupancy import OccupancyProgram
from equipoise.finite.solvers.correlated.proximal.sweeper import completed
from equipoise.finite.solvers.correlated.search import CorrelatedSearch
from equipoise.finite.solvers.search import Proposals


def dbcpi(search: CorrelatedSearch, rounds: int) -> Proposals:
    """Each round's policy, and those of a closer view if need be."""
    bound_by_planner(search)
    yield from _rounds(search, rounds)
    if search.refocus():
        yield from _rounds(search, rounds)


def _rounds(search: CorrelatedSearch, rounds: int) -> Proposals:
    game, policy = search.game, search.policy
    program = OccupancyProgram(game, search.goal, search.layout.informed, search.budget)
    for index in range(rounds):
        progress.report(f"DBCPI: round {index + 1} of {rounds}")
        values = evaluation.values(game, policy, game.unit_rewards)
        q = evaluation.action_values(game, values, game.unit_rewards)
        if (occupancy := program.occupancy(q)) is None:
            return
        previous, policy = policy, completed(search, occupancy, policy, values)
        yield "DBCPI", policy
        if np.abs(policy - previous).max() < 1e-12:
            return
