"""Which methods a search for a correlated equilibrium tries, and in what order.

Every choice rests on the game and on counted work, never on the clock, so one seed gives one
answer unless the time limit cuts the search short.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from equipoise import evaluation, progress
from equipoise.concepts import Correlated
from equipoise.errors import Impossible
from equipoise.methods.finite import DBCPI, ProximalSweeps
from equipoise.solvers.finite.correlated import bounds, mixtures, settling
from equipoise.solvers.finite.correlated.dbcpi import dbcpi
from equipoise.solvers.finite.correlated.incentives import entry_count
from equipoise.solvers.finite.correlated.model import Model, model_of
from equipoise.solvers.finite.correlated.sweeper import Sweeper
from equipoise.solvers.finite.search import Search

_TINY = 1000  # incentive entries up to which a program over the whole game takes a millisecond
_SMALL = 12_000  # and up to which it takes well under a second


def run(
    search: Search, method: DBCPI | ProximalSweeps, rng: np.random.Generator, vary: bool
) -> None:
    """Fill the search with candidates. With `vary`, seek any equilibrium, not the natural one."""
    model = model_of(search.game, isinstance(search.concept, Correlated))
    chooses = len(search.goal.function) > 0
    if chooses:
        planned = bounds.planner_floor(search)
        search.floor = planned.floor
    if isinstance(method, DBCPI):
        dbcpi(search, model, method.iterations)
    elif search.floor < math.inf:
        size = entry_count(model)
        if chooses and size <= _TINY and len(search.goal.discounts) == 1:
            dbcpi(search, model, 3)
        if not search.has_equilibrium:
            _find_equilibrium(search, model, rng, vary)
        if chooses and search.has_equilibrium and not search.over:
            _choose_among(search, model)
        if chooses and not search.over and size <= _SMALL and len(search.goal.discounts) == 1:
            limits = bounds.value_limits(search.game, search.budget)
            search.floor = max(search.floor, bounds.incentive_floor(search, *limits))
        if chooses and not search.over and size <= _SMALL and search.floor < math.inf:
            _descend(search, model, rng, method.effort)
    if search.floor == math.inf:
        raise Impossible("no equilibrium meets the limits", search.solution())


def _find_equilibrium(search: Search, model: Model, rng: np.random.Generator, vary: bool) -> None:
    game, budget = search.game, search.budget
    slack = search.tolerance / (2 + model.counts.max() * model.informed)
    for attempt in itertools.count():
        sweeper = Sweeper(game, model, 1 / np.diff(game.offsets)[game.row_states])
        settling.break_ties(sweeper, rng)
        players = len(game.players)
        settling.lean(
            sweeper, rng.normal(size=players) if attempt or vary else np.ones(players), budget
        )
        if attempt % 2:
            settled = settling.anneal(sweeper, slack, 200, budget)
        else:
            settled = settling.settle(sweeper, slack, 10.0, 600, budget)
        search.offer(
            "proximal sweeps",
            settling.sharpen(sweeper, budget) if settled else sweeper.memory.policy,
        )
        if search.has_equilibrium or budget.spent:
            return


def _choose_among(search: Search, model: Model) -> None:
    choose = settling.holding_values(Sweeper(search.game, model, search.policy), 1e-11)
    mixture = mixtures.best_mixture(search.game, search.goal, choose, search.policy, search.budget)
    search.offer("choice at fixed values", mixture.policy)


def _descend(search: Search, model: Model, rng: np.random.Generator, effort: int) -> None:
    from equipoise.solvers.finite.correlated.descent import descend
    from equipoise.solvers.finite.correlated.newton import Newton

    game, goal, budget = search.game, search.goal, search.budget
    for attempt in range(3 * effort):
        start = rng.random(len(search.policy))
        start /= np.add.reduceat(start, game.offsets[:-1])[game.row_states]
        policy = descend(game, model, goal, start, 4000, budget)
        newton = Newton(game, model, goal, policy, budget, anywhere=False)
        if goal.at(game, policy)[0] < search.floor + 1e-2:
            search.offer("descent", newton.restore(policy, 1e-10, search.floor))
        if search.over:
            return
        search.offer("descent", newton.restore(policy, 1e-10))
