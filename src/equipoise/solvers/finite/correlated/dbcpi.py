"""Density-based correlated policy iteration (Zhang et al., Algorithm 1), evaluated exactly."""

from __future__ import annotations

import math

import numpy as np

from equipoise import evaluation
from equipoise.concepts import Mediated
from equipoise.solvers.finite.correlated.model import Model
from equipoise.solvers.finite.correlated.occupancy import OccupancyProgram, policy_of
from equipoise.solvers.finite.correlated.sweep import Settings
from equipoise.solvers.finite.correlated.sweeper import Sweeper
from equipoise.solvers.finite.search import Search


def dbcpi(search: Search, model: Model, rounds: int, name: str = "DBCPI") -> bool:
    """Offer each round's policy, and say whether every round's program had a solution."""
    game, policy = search.game, search.policy
    assert isinstance(search.concept, Mediated)
    program = OccupancyProgram(game, search.concept)
    for _ in range(rounds):
        sweeper = Sweeper(game, model, policy)
        q = evaluation.action_values(game, sweeper.values, game.unit_rewards)
        if (occupancy := program.occupancy(q, search.budget.seconds_left)) is None:
            return False
        # The program fixes no policy where play never goes; there each state solves its own.
        sweeper.memory.policy[:] = policy_of(game, occupancy, policy)
        sweeper.sweep(Settings(1e-9, math.inf, math.inf, appeal=False, force=False))
        previous, policy = policy, sweeper.memory.policy
        search.offer(name, policy)
        if search.over or np.abs(policy - previous).max() < 1e-12:
            break
    return True
