"""How incentives, values and measures change with the policy, to first order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from equipoise.core.arrays import Floats
from equipoise.finite import evaluation
from equipoise.finite.solvers.correlated.incentives import incentives_of
from equipoise.finite.solvers.linear_program import Entries
from equipoise.finite.solvers.search import Search


class Point(NamedTuple):
    policy: Floats
    payoffs: Floats  # (rows, N): each row's advantage to each player
    regrets: Floats  # each constraint's gain


class Linearisation:
    """Derivatives in the rows whose every action `policy` recommends, or in all if `anywhere`.

    The equations are the incentive constraints, then Bellman's for each player and state, then
    each state's sum of probabilities. Values are numbered player by player.

    Attributes:
        rows: The game's rows whose probabilities may change.
        equations: Their number.
    """

    def __init__(self, search: Search, policy: Floats, anywhere: bool) -> None:
        self._game, self._goal = game, _ = search.game, search.goal
        states, players = game.action_counts.shape
        usable = np.ones(len(policy), bool)
        for player in range(0 if anywhere else players):
            own = game.row_moves(player)
            usable &= np.bincount(own, policy)[own] > 0
        self.rows = np.flatnonzero(usable)
        self._incentives = entries = incentives_of(game, search.layout.informed, self.rows)
        self._column = np.searchsorted(self.rows, entries.told)
        self.equations = entries.constraints + states * (players + 1)
        change = game.transitions[entries.played] - game.transitions[entries.told]
        whose = np.repeat(entries.player, np.diff(change.indptr))
        self._gain_by_value = sparse.csr_array(
            (change.data * game.discounts[whose], change.indices + whose * states, change.indptr),
            shape=(len(entries.told), players * states),
        )

    def at(self, policy: Floats) -> Point:
        game, entries = self._game, self._incentives
        values = evaluation.values(game, policy, game.unit_rewards)
        payoffs = evaluation.action_values(game, values, game.unit_rewards)
        payoffs -= values[game.row_states]
        gains = entries.gains(payoffs) * policy[entries.told]
        regrets = np.bincount(entries.constraint, gains, entries.constraints)
        return Point(policy, payoffs, np.asarray(regrets, float))

    def by_policy(self, point: Point) -> Entries:
        game, entries, rows = self._game, self._incentives, self.rows
        states, players = game.action_counts.shape
        own = entries.constraints + states * np.arange(players + 1) + game.row_states[rows, None]
        slopes = np.column_stack([point.payoffs[rows], np.ones(len(rows))])
        return Entries(
            np.concatenate([entries.constraint, own.ravel()]),
            np.concatenate([self._column, np.repeat(np.arange(len(rows)), players + 1)]),
            np.concatenate([entries.gains(point.payoffs), slopes.ravel()]),
        )

    def by_value(self, point: Point) -> Entries:
        game, entries = self._game, self._incentives
        used = np.flatnonzero(point.policy[entries.told] > 0)
        weights = sparse.csr_array(
            (point.policy[entries.told[used]], (entries.constraint[used], used)),
            shape=(entries.constraints, len(entries.told)),
        )
        gains = (weights @ self._gain_by_value).tocoo()
        play = evaluation.chain(game, point.policy).tocoo()
        first = len(game.states) * np.arange(len(game.players))[:, None]
        values, top = np.arange(game.action_counts.size), entries.constraints
        return Entries(
            np.concatenate([gains.row, top + (first + play.row).ravel(), top + values]),
            np.concatenate([gains.col, (first + play.col).ravel(), values]),
            np.concatenate(
                [gains.data, np.outer(game.discounts, play.data).ravel(), -np.ones(len(values))]
            ),
        )

    def measures(self, policy: Floats) -> tuple[Floats, Floats]:
        """The measures' slopes in the usable probabilities, and the measures."""
        game, goal = self._game, self._goal
        rates, base = np.empty((len(goal.group), len(self.rows))), np.empty(len(goal.group))
        for measure, discount in enumerate(goal.discounts[goal.group]):
            costs = goal.costs[:, measure]
            advantage = evaluation.cost_to_go(game, policy, costs, discount)[1]
            shares = evaluation.visitation(game, policy, discount)[game.row_states]
            rates[measure], base[measure] = (shares * advantage)[self.rows], shares * policy @ costs
        return rates, base
