"""Duals that raise the floor under the loss, from incentives that every equilibrium obeys."""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.finite.certify.bounds import Duals, least_gains, value_limits
from equipoise.finite.certify.choices import any_row
from equipoise.finite.judge import FiniteJudge
from equipoise.finite.solvers import planning
from equipoise.finite.solvers.correlated import column_generation as mixtures
from equipoise.finite.solvers.correlated.occupancy import OccupancyProgram, policy_of
from equipoise.finite.solvers.correlated.sweeps.sweeper import completed
from equipoise.finite.solvers.correlated.task import Task
from equipoise.finite.solvers.search import Search

_STRATEGIES_TRIED = 3
_LARGEST = 1e9  # units: the most that a program can tell apart


def bound_by_planner(task: Task) -> Floats:
    """The best policy of a planner who ignores incentives, which no equilibrium beats."""
    game, search = task.game, task.search
    choice = any_row(game)
    start = choice(np.zeros(len(search.policy)))
    mixture = mixtures.best_mixture(game, task.goal, choice, start, task.budget)
    if mixture.pieces is not None:
        if search.has_objective:
            search.prove(Duals(mixture.pieces), mixture.cheapest)
        if mixture.breaks_limits:
            ray = mixture.pieces * (task.goal.piece_functions() > 0)
            search.prove(Duals(ray), mixture.cheapest)
    return mixture.policy


def bound_again(judge: FiniteJudge, claimed: float) -> None:
    """Prove a bound afresh, by no more programs than it takes to reach the `claimed` one."""
    other = FiniteJudge(judge.game, judge.concept, judge.tolerance, judge.budget)
    other.consider(judge.method, judge.policy)  # the programs' own candidates go to this one
    bound_by_planner(task := Task(Search(other), np.random.default_rng(0), vary=False))
    precision = judge.standing.precision
    if other.least_loss < judge.goal.unit * claimed - precision:
        bound_by_incentives(task)
    judge.floor = other.floor


def bound_by_incentives(task: Task) -> None:
    """Solve the occupancy program with each gain at the least that any equilibrium's values give.

    That is exact where no deviation changes the next state, or where all equilibria have the same
    values. So the program's policy is offered too.
    """
    search, informed = task.search, task.model.informed
    # A bound must answer for every row, also those that the view leaves out.
    game, view = search.judge.game, search.view
    exact = game.is_one_shot or (task.has_one_value and search.has_equilibrium)
    if len(task.goal.discounts) > 1 or not (exact or informed):
        return
    if game.is_one_shot:
        strategies = np.empty((0, 0))
    elif exact:
        strategies = np.tile(search.judge.policy, (len(game.players), 1))
    else:
        strategies = np.stack([view.lifted(_cautious(task, i)) for i in range(len(game.players))])
    goal = view.wide_goal._replace(costs=view.wide_goal.costs.clip(-_LARGEST, _LARGEST))
    program = OccupancyProgram(game, goal, informed, task.budget)
    entries, limits = program.incentives, value_limits(game, strategies, task.budget)
    gains = least_gains(game, informed, limits, entries.player, entries.told, entries.played)
    if not exact and gains.max(initial=0) <= 0:
        return  # the limits are so wide that no incentive binds
    gains = (gains / view.units[entries.player]).clip(-_LARGEST, _LARGEST)
    answer = program.optimum(gains)
    if beyond := answer.status == "infeasible" and bool(task.concept.subject_to):
        answer = program.optimum(gains, nearest=True)
    if answer.status == "optimal":
        occupancy = view.restricted(answer.point)
        duals = program.duals(answer)._replace(strategies=strategies)
        if beyond or search.has_objective:
            search.prove(duals, policy_of(task.game, occupancy, search.policy))
        search.offer("linear program", completed(task, occupancy, search.policy))


def _cautious(task: Task, player: int) -> Floats:
    """A pure strategy that secures the player much, whatever the others do."""
    game, choice = task.game, any_row(task.game)
    own, rewards = game.row_moves(player), game.unit_rewards[:, player]
    discount, allowed = game.discounts[player], np.ones(len(own), bool)
    for _ in range(_STRATEGIES_TRIED):
        others = any_row(game, allowed)
        value = planning.cheapest(game, rewards, discount, others, others(rewards), task.budget)[1]
        worst = np.full(own.max() + 1, np.inf)
        np.minimum.at(worst, own, rewards + game.transitions @ (discount * value))
        policy = choice(-worst[own])
        allowed = own == own[np.flatnonzero(policy)][game.row_states]
    return policy
