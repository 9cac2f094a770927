"""Proven limits on the loss of any equilibrium."""

from __future__ import annotations

import math

import numpy as np

from equipoise.arrays import Floats
from equipoise.concepts import Mediated
from equipoise.games.finite import FiniteGame
from equipoise.progress import Budget
from equipoise.solvers.finite.correlated import mixtures
from equipoise.solvers.finite.correlated.occupancy import OccupancyProgram
from equipoise.solvers.finite.search import Search


def planner_floor(search: Search) -> mixtures.Mixture:
    """The best that any policy can do, equilibrium or not."""
    choose = mixtures.any_row(search.game)
    return mixtures.best_mixture(search.game, search.goal, choose, search.policy, search.budget)


def incentive_floor(search: Search, low: Floats, high: Floats) -> float:
    """The best under incentives that hold for some values between `low` and `high` (S, N).

    Each gain is taken at the values that make it least. It is exact where no deviation changes
    the next state, or where the two limits meet.
    """
    game = search.game
    assert isinstance(search.concept, Mediated)
    program = OccupancyProgram(game, search.concept)
    entries = program.incentives
    change = game.transitions[entries.played] - game.transitions[entries.told]
    own = np.arange(len(entries.player)), entries.player
    least = (change @ ((low + high) / 2) - abs(change) @ ((high - low) / 2))[own]
    gains = entries.gains(game.unit_rewards) + game.discounts[entries.player] * least
    answer = program.optimum(gains, search.budget.seconds_left)
    if answer.status == "infeasible" and search.concept.subject_to:
        return math.inf
    return answer.value if answer.status == "optimal" else -math.inf


def value_limits(game: FiniteGame, budget: Budget) -> tuple[Floats, Floats]:
    """Limits on any equilibrium's unit values: what a player can secure, and can be given."""
    choose, players = mixtures.any_row(game), range(len(game.players))

    def extreme(player: int, sign: float, allowed: mixtures.Choice) -> Floats:
        rewards, discount = sign * game.unit_rewards[:, player], game.discounts[player]
        start = allowed(rewards)
        return sign * mixtures.cheapest(game, rewards, discount, allowed, start, budget)[1]

    def secured(player: int) -> Floats:
        # Any pure strategy secures the least that the others can then hold the player to.
        actions = game.row_actions(player)
        first = game.action_counts[:, player].cumsum() - game.action_counts[:, player]
        own = first[game.row_states] + actions
        value = extreme(player, 1.0, choose)
        for _ in range(3):
            q = game.unit_rewards[:, player] + game.transitions @ (game.discounts[player] * value)
            worst = np.full(own.max() + 1, np.inf)
            np.minimum.at(worst, own, q)
            kept = actions == actions[np.flatnonzero(choose(-worst[own]))][game.row_states]
            held = extreme(player, 1.0, lambda costs, k=kept: choose(np.where(k, costs, np.inf)))
            value = np.maximum(value, held)
        return value

    low = np.stack([secured(player) for player in players], axis=1)
    high = np.stack([extreme(player, -1.0, choose) for player in players], axis=1)
    return low, high
