"""A floor under the loss of any equilibrium, from incentives that every one of them obeys."""

from __future__ import annotations

import math

import numpy as np

from equipoise import evaluation
from equipoise.arrays import Floats
from equipoise.solvers.finite import planning
from equipoise.solvers.finite.correlated.programs.occupancy import OccupancyProgram
from equipoise.solvers.finite.correlated.sweeps.sweeper import completed
from equipoise.solvers.finite.correlated.task import Task

_STRATEGIES_TRIED = 3


def bound_by_incentives(task: Task) -> None:
    """Solve the occupancy program with each gain at the least that any equilibrium's values give.

    That is exact where no deviation changes the next state, or where all equilibria have the same
    values. So the program's policy is offered too.
    """
    game, search = task.game, task.search
    if len(task.goal.discounts) > 1 or (limits := _value_limits(task)) is None:
        return
    low, high = limits
    program = OccupancyProgram(game, task.concept)
    entries = program.incentives
    gains = entries.gains(game.unit_rewards)
    if not game.is_one_shot:
        change = game.transitions[entries.played] - game.transitions[entries.told]
        least = change @ ((low + high) / 2) - abs(change) @ ((high - low) / 2)
        gains += game.discounts[entries.player] * least[np.arange(len(gains)), entries.player]
    if not (game.is_one_shot or task.has_one_value) and gains.max(initial=0) <= 0:
        return  # the limits are so wide that no incentive binds
    answer = program.optimum(gains, task.budget.seconds_left)
    if answer.status == "infeasible" and task.concept.subject_to:
        search.floor = math.inf
    elif answer.status == "optimal":
        search.floor = max(search.floor, answer.value)
        search.offer("linear program", completed(task, answer.point, search.policy))


def _value_limits(task: Task) -> tuple[Floats, Floats] | None:
    """(S, N) limits on the values of any equilibrium, if its single deviations cannot gain."""
    game, search, players = task.game, task.search, range(len(task.game.players))
    if game.is_one_shot:
        return np.zeros(game.action_counts.shape), np.zeros(game.action_counts.shape)
    if task.has_one_value and search.has_equilibrium:
        values = evaluation.values(game, search.policy, game.unit_rewards)
        error = search.gap / (1 - game.discounts)
        return values - error, values + error
    if not task.model.informed:
        # A coarse deviator never sees a recommendation again, so one deviation alone may gain.
        return None
    choice = planning.any_row(game)
    low = [_secured(task, player) for player in players]
    high = [_extreme(task, player, -1.0, choice) for player in players]
    return np.stack(low, axis=1), np.stack(high, axis=1)


def _extreme(task: Task, player: int, sign: float, choice: planning.Choice) -> Floats:
    """The player's least values under this choice, or with the sign -1 its greatest."""
    rewards, discount = sign * task.game.unit_rewards[:, player], task.game.discounts[player]
    start = choice(rewards)
    return sign * planning.cheapest(task.game, rewards, discount, choice, start, task.budget)[1]


def _secured(task: Task, player: int) -> Floats:
    """What a few cautious pure strategies secure, whatever the others do."""
    game, choice = task.game, planning.any_row(task.game)
    own = game.row_moves(player)
    value = _extreme(task, player, 1.0, choice)
    for _ in range(_STRATEGIES_TRIED):
        q = game.unit_rewards[:, player] + game.transitions @ (game.discounts[player] * value)
        worst = np.full(own.max() + 1, np.inf)
        np.minimum.at(worst, own, q)
        cautious = own == own[np.flatnonzero(choice(-worst[own]))][game.row_states]
        value = np.maximum(value, _extreme(task, player, 1.0, planning.any_row(game, cautious)))
    return value
