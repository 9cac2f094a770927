"""Sweeps that are steered by a cost: each state takes the equilibrium of least cost to go."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.finite import evaluation
from equipoise.finite.certify.choices import any_row
from equipoise.finite.solvers.conventions import CONVENTIONS, try_conventions
from equipoise.finite.solvers.layout import joint_policy
from equipoise.finite.solvers.nash.portfolio import NashPortfolio
from equipoise.finite.solvers.nash.selection import Selection, Taste
from equipoise.finite.solvers.nash.stage import Point, better, evaluated, strategies_of
from equipoise.finite.solvers.nash.sweeps import sweep
from equipoise.finite.solvers.policy_iteration import cheapest
from equipoise.finite.solvers.search import Proposals, Search


class SteeringSettings(NamedTuple):
    eager: int = 30  # sweeps in which states may leave an equilibrium for a cheaper one
    quiet: int = 4  # of those in a row without a switch, which end them
    rivals: int = 4  # mixed equilibria that a state compares


STEERING = SteeringSettings()


def planned(portfolio: NashPortfolio, costs: Floats) -> Floats:
    """The strategies of a planner who minimises the (rows,) costs, and ignores incentives."""
    game, choice = portfolio.game, any_row(portfolio.game)
    plan = cheapest(game, costs, game.discounts.max(), choice, choice(costs), portfolio.budget)[0]
    return portfolio.tied(strategies_of(game, portfolio.layout, plan))


def steered(
    portfolio: NashPortfolio,
    strategies: Floats,
    taste: Taste,
    length: int,
    values: Floats | None = None,
) -> Point:
    """The best point of a run from these strategies, and from their own values unless given others.

    Here `taste.costs` are those of one step.
    """
    game, layout = portfolio.game, portfolio.layout
    start, selection = evaluated(game, layout, strategies), portfolio.selection(strategies)
    points = sweep(game, layout, selection, length, start.values if values is None else values)
    if len(taste.costs):
        points = _priced(portfolio, selection, taste, points)
    return portfolio.best_of(portfolio.settle(selection, points)) or start


def continued(portfolio: NashPortfolio, strategies: Floats, length: int) -> Point:
    """The equilibrium beside these strategies.

    Newton's method comes first, since it also keeps to a branch from which sweeps are driven away.
    """
    start = evaluated(portfolio.game, portfolio.layout, strategies)
    point = portfolio.finish(strategies, start.values)
    if point.error <= portfolio.tolerance:
        return point
    return better(point, steered(portfolio, strategies, Taste(), length))


def satisficed(search: Search, plan: Floats) -> Proposals:
    """Runs that spend the tolerance on the goal, for as long as they settle and get somewhere."""
    game, layout = search.game, search.layout
    selection = Selection(layout, search.rng, search.budget)

    def mix(states: Integers, values: Floats, scores: Floats, policy: Floats) -> None:
        selection.strategies[:] = strategies_of(game, layout, policy)
        selection.update(np.ascontiguousarray(values.T), STEERING.rivals, states)
        rows = np.isin(game.row_states, states)
        policy[rows] = joint_policy(layout, selection.strategies)[rows]

    plan = joint_policy(layout, strategies_of(game, layout, search.view.restricted(plan) + 1e-300))
    return try_conventions(search, plan, mix, range(CONVENTIONS.runs))


def _priced(
    portfolio: NashPortfolio, selection: Selection, taste: Taste, points: Iterator[Point]
) -> Iterator[Point]:
    """Keep the costs to go in step with the sweeps, and hold back the points while they choose."""
    game, discount, quiet = portfolio.game, float(portfolio.game.discounts.max()), 0
    costs, eagerness = taste.costs, taste.eagerness
    for count in itertools.count():
        policy = joint_policy(portfolio.layout, selection.strategies)
        if count % 8 == 0 and (eagerness or not count):
            to_go = evaluation.cost_to_go(game, policy, costs, discount, accuracy=1e-12)[0]
        onward = costs + game.transitions @ (discount * to_go)
        to_go = np.add.reduceat(policy * onward, game.offsets[:-1])
        selection.taste = taste._replace(
            costs=onward - to_go[game.row_states],
            eagerness=eagerness,
            mixes=taste.mixes and eagerness > 0,
        )
        if (point := next(points, None)) is None:
            return
        quiet = 0 if selection.switched.any() else quiet + 1
        if count >= STEERING.eager or quiet >= STEERING.quiet or portfolio.budget.spent:
            eagerness = 0.0
        if not eagerness:
            yield point
