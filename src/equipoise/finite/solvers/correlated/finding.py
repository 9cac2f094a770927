"""Find some equilibrium, by one method after another until the certifier accepts."""

from __future__ import annotations

import itertools
from collections import Counter

import numpy as np

from equipoise.finite.solvers.correlated import improving
from equipoise.finite.solvers.correlated.local import descent
from equipoise.finite.solvers.correlated.sweeps import settling
from equipoise.finite.solvers.correlated.sweeps.sweeper import Sweeper
from equipoise.finite.solvers.correlated.task import Task
from equipoise.finite.solvers.nash import NashSearch

_FEW_STATES = 300  # up to here a chain reaction of jumps dies out from any start
_HEIGHT = 0.7


def find_equilibrium(task: Task) -> None:
    """Go on until there is one or the time is up, in as many views as that takes."""
    search, attempts = task.search, Counter[str]()
    while _try_in_view(task, attempts):
        task = Task(search, task.rng, task.vary)


def _try_in_view(task: Task, attempts: Counter[str]) -> bool:
    """Say whether the search must go on in another view."""
    search, game = task.search, task.game
    # A Nash equilibrium is a correlated one, and its solver has a path that always leads to one.
    independent = NashSearch(task.rng)

    def nash(attempt: int) -> None:
        independent.offer_next(search)

    def descend(attempt: int) -> None:
        # Many actions leave room to make obedience win outright, so nothing need be exact.
        schedule = descent.SEARCH._replace(weight=(1e-9, 1e-9), margin=1e-4)
        passes = descent.affordable(task, 300 * (1 + attempt), 1 + attempt)
        search.offer("descent", descent.descend(task, task.random_policy(), schedule, passes))

    def optimise(attempt: int) -> None:
        # Its Newton steps need no chain reaction to die out.
        improving.descend_and_finish(task, 1 + attempt // 2)

    def sweep(attempt: int) -> None:
        _sweep(task, attempt)

    if task.has_one_value:
        first, then = [nash, nash], [sweep, nash]
    elif task.wide:
        first, then = [descend, nash, nash], [descend, nash, nash, nash, sweep]
    elif len(game.states) <= _FEW_STATES:
        first, then = [sweep] * 4, [nash, sweep, sweep, nash, optimise]
    else:
        first, then = [sweep, sweep, optimise], [sweep, sweep, optimise, sweep, nash]
    for method in itertools.chain(first, itertools.cycle(then)):
        method(attempts[method.__name__])
        attempts[method.__name__] += 1
        if search.has_equilibrium or task.budget.spent:
            break
        if search.refocus():
            return True
    return False


def _sweep(task: Task, attempt: int) -> None:
    game, rng = task.game, task.rng
    sweeper = Sweeper(task, game.uniform_policy())
    settling.break_ties(sweeper, rng)
    # The first start leans to high welfare, which is the equilibrium that most users would pick.
    weights = np.ones(len(game.players))
    height = 1.0 if len(game.states) <= _FEW_STATES else _HEIGHT
    if task.vary:
        weights = rng.normal(size=len(weights))
    elif attempt:
        weights, height = rng.dirichlet(weights) * len(weights), rng.uniform(0.5, 1.0)
    settling.centre(sweeper, weights, height)
    length = 1 + attempt // 6
    sweeps = min(200 + len(game.states) // 3, 1500) * length
    if attempt % 3 == 2:
        settled = settling.anneal(sweeper, task.slack, sweeps // 2)
    else:
        settled = settling.settle(sweeper, task.slack, sweeps, stamina=300 * length)
    policy = settling.sharpen(sweeper) if settled else sweeper.memory.policy
    task.search.offer("proximal sweeps", policy)
