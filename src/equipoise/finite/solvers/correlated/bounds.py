"""Duals that raise the floor under the loss, from incentives that every equilibrium obeys."""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.finite import evaluation
from equipoise.finite.certify.bounds import Duals, least_gains, value_limits
from equipoise.finite.certify.choices import any_row
from equipoise.finite.judge import FiniteJudge
from equipoise.finite.solvers.correlated.column_generation import generate_columns
from equipoise.finite.solvers.correlated.occupancy import OccupancyProgram
from equipoise.finite.solvers.correlated.proximal.sweeper import completed
from equipoise.finite.solvers.correlated.search import CorrelatedSearch
from equipoise.finite.solvers.nash.minimax import has_one_value
from equipoise.finite.solvers.policy_iteration import cheapest
from equipoise.finite.solvers.search import Proposals

_STRATEGIES_TRIED = 3
_LARGEST = 1e9  # units: the most that a program can tell apart


def bound_by_planner(search: CorrelatedSearch) -> Floats:
    """The best policy of a planner who ignores incentives, which no equilibrium beats."""
    if not search.chooses:
        return search.policy
    choice = any_row(search.game)
    mixture = generate_columns(search, choice, choice(np.zeros(len(search.policy))))
    if mixture.pieces is not None:
        if search.judge.has_objective:
            search.prove(Duals(mixture.pieces), mixture.cheapest)
        if mixture.breaks_limits:
            ray = mixture.pieces * (search.goal.piece_functions() > 0)
            search.prove(Duals(ray), mixture.cheapest)
    return mixture.policy


def bound_again(judge: FiniteJudge, claimed: float) -> None:
    """Prove a bound afresh, by no more programs than it takes to reach the `claimed` one."""
    bound_by_planner(search := CorrelatedSearch(judge, seed=0))
    if judge.least_loss < judge.goal.unit * claimed - judge.standing.precision:
        next(bound_by_incentives(search), None)


def bound_by_incentives(search: CorrelatedSearch) -> Proposals:
    """Solve the occupancy program with each gain at the least that any equilibrium's values give.

    That is exact where no deviation changes the next state, or where all equilibria have the same
    values. So the program's policy is a candidate too.
    """
    informed = search.layout.informed
    # A bound must answer for every row, also those that the view leaves out.
    game, view = search.judge.game, search.view
    exact = game.is_one_shot or (has_one_value(search.game) and search.has_equilibrium)
    if len(search.goal.discounts) > 1 or not (exact or informed):
        return
    if game.is_one_shot:
        strategies = np.empty((0, 0))
    elif exact:
        strategies = np.tile(search.judge.policy, (len(game.players), 1))
    else:
        strategies = np.stack([view.lifted(_cautious(search, i)) for i in range(len(game.players))])
    goal = view.wide_goal._replace(costs=view.wide_goal.costs.clip(-_LARGEST, _LARGEST))
    program = OccupancyProgram(game, goal, informed, search.budget)
    entries, limits = program.incentives, value_limits(game, strategies, search.budget)
    gains = least_gains(game, informed, limits, entries.player, entries.told, entries.played)
    if not exact and gains.max(initial=0) <= 0:
        return  # the limits are so wide that no incentive binds
    gains = (gains / view.units[entries.player]).clip(-_LARGEST, _LARGEST)
    answer = program.optimum(gains)
    if beyond := answer.status == "infeasible" and search.has_limits:
        answer = program.optimum(gains, nearest=True)
    if answer.status == "optimal":
        occupancy = view.restricted(answer.point)
        duals = program.duals(answer)._replace(strategies=strategies)
        if beyond or search.judge.has_objective:
            search.prove(duals, evaluation.policy_of(search.game, occupancy, search.policy))
        yield "linear program", completed(search, occupancy, search.policy)


def _cautious(search: CorrelatedSearch, player: int) -> Floats:
    """A pure strategy that secures the player much, whatever the others do."""
    game, choice = search.game, any_row(search.game)
    own, rewards = game.row_moves(player), game.unit_rewards[:, player]
    discount, allowed = game.discounts[player], np.ones(len(own), bool)
    for _ in range(_STRATEGIES_TRIED):
        others = any_row(game, allowed)
        value = cheapest(game, rewards, discount, others, others(rewards), search.budget)[1]
        worst = np.full(own.max() + 1, np.inf)
        np.minimum.at(worst, own, rewards + game.transitions @ (discount * value))
        policy = choice(-worst[own])
        allowed = own == own[np.flatnonzero(policy)][game.row_states]
    return policy
