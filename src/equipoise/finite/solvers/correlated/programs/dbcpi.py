"""Density-based correlated policy iteration (Zhang et al., Algorithm 1), evaluated exactly."""

from __future__ import annotations

import numpy as np

from equipoise.core import progress
from equipoise.finite import evaluation
from equipoise.finite.solvers.correlated.occupancy import OccupancyProgram
from equipoise.finite.solvers.correlated.sweeps.sweeper import completed
from equipoise.finite.solvers.correlated.task import Task


def dbcpi(task: Task, rounds: int) -> None:
    """Offer each round's policy. A round whose program has no solution ends the run."""
    game, search, policy = task.game, task.search, task.search.policy
    program = OccupancyProgram(game, task.goal, task.model.informed, task.budget)
    for index in range(rounds):
        progress.report(f"DBCPI: round {index + 1} of {rounds}")
        values = evaluation.values(game, policy, game.unit_rewards)
        q = evaluation.action_values(game, values, game.unit_rewards)
        if (occupancy := program.occupancy(q)) is None:
            return
        previous, policy = policy, completed(task, occupancy, policy, values)
        search.offer("DBCPI", policy)
        if search.over or np.abs(policy - previous).max() < 1e-12:
            return
