"""Choose among equilibria: lower the loss, meet the limits, and raise the proven floor."""

from __future__ import annotations

import math

import numpy as np

from equipoise import progress
from equipoise.arrays import Floats
from equipoise.solvers.finite.correlated import bounds, descent, mixtures, settling
from equipoise.solvers.finite.correlated.dbcpi import dbcpi
from equipoise.solvers.finite.correlated.newton import Newton
from equipoise.solvers.finite.correlated.sweeper import Sweeper
from equipoise.solvers.finite.correlated.task import Task

# Sizes in incentive entries, by what a program over the whole game then costs.
_TINY = 1000  # a millisecond
_SMALL = 3000  # some hundredths of a second
_MEDIUM = 12_000  # some tenths
_LARGEST = 5_000_000  # minutes
_MEDIUM_VALUES = 450  # Newton's steps also slow down with states times players
_NEAR_FLOOR = 1e-3


def bound_by_planner(task: Task) -> None:
    """No equilibrium beats the best policy of a planner who ignores incentives."""
    game, search = task.game, task.search
    choice = mixtures.any_row(game)
    start = choice(np.zeros(len(search.policy)))
    search.floor = mixtures.best_mixture(game, task.goal, choice, start, task.budget).floor


def try_programs(task: Task) -> None:
    """The exact program of a one-shot game, or a few rounds of DBCPI where they cost nothing."""
    if len(task.goal.discounts) > 1 or task.search.floor == math.inf:
        return
    if task.game.is_one_shot:
        if task.entries <= (_LARGEST if len(task.game.states) == 1 else 20 * _MEDIUM):
            bounds.bound_by_incentives(task)
    elif task.entries <= _TINY:
        dbcpi(task, 3)


def choose(task: Task, effort: int) -> None:
    """Each level of effort starts when the one before has ended, so more is never worse."""
    search = task.search

    def over() -> bool:
        return search.over or search.floor == math.inf

    if not over():
        _hold_values(task)
    if task.vary and search.certified:
        return
    if not over() and task.entries <= _TINY:
        _reach_floor(task, search.policy, anywhere=True)
    for level in range(1, effort + 1):
        if over():
            break
        if (level - 1) * _MEDIUM <= task.entries < level * _MEDIUM:
            bounds.bound_by_incentives(task)
        if not over() and not task.has_one_value:
            _descend(task, level)
        if not over() and search.certified and task.entries <= _TINY * level**2:
            _polish(task)


def _hold_values(task: Task) -> None:
    """The best of the equilibria that have the values of the best one so far."""
    if not task.wide:
        search = task.search
        progress.report("choosing among equilibria with these values")
        choice = settling.holding_values(Sweeper(task, search.policy))
        mixture = mixtures.best_mixture(task.game, task.goal, choice, search.policy, task.budget)
        search.offer("choice at fixed values", mixture.policy)


def _reach_floor(task: Task, policy: Floats, anywhere: bool) -> None:
    search = task.search
    ceiling = search.floor if search.has_objective else math.inf
    search.offer("Newton steps", Newton(task, policy, anywhere).restore(policy, 1e-11, ceiling))


def _descend(task: Task, level: int) -> None:
    search, values = task.search, task.game.action_counts.size
    exact = task.entries <= _MEDIUM * level**2 and values <= _MEDIUM_VALUES * level
    passes = descent.affordable(task, 3000 if exact else 1000 * level, level**2)
    if passes < 300:
        return
    least, most = (2, 5) if task.entries <= _SMALL else (1, 1)
    improved = False
    for attempt in range(1, most + 1):
        before = search.rank
        policy = descent.descend(task, task.random_policy(), descent.SEARCH, passes)
        (_finish_by_newton if exact else _finish_by_release)(task, policy, passes)
        improved |= search.rank < before and search.certified
        if search.over or (improved and attempt >= least):
            break
    if improved and not search.over:
        _hold_values(task)


def _finish_by_newton(task: Task, policy: Floats, _passes: int) -> None:
    search, loss = task.search, task.goal.at(task.game, policy)[0]
    if search.certified and loss >= search.loss:
        return
    if loss < search.floor + _NEAR_FLOOR and task.entries <= _SMALL:
        _reach_floor(task, policy, anywhere=False)
    if not search.over:
        accuracy = 1e-11 if task.entries <= _TINY else task.slack
        newton = Newton(task, policy, anywhere=task.entries <= _TINY)
        search.offer("descent", newton.restore(policy, accuracy))


def _finish_by_release(task: Task, policy: Floats, passes: int) -> None:
    """Let the incentives have their way, and leave to sweeps what is still broken."""
    search = task.search
    if search.offer("descent", policy) and search.certified:
        return
    released = descent.descend(task, policy, descent.RELEASE, passes // 3)
    if (search.offer("descent", released) and search.certified) or task.wide:
        return
    # Sweeps keep a part of the gain, and which part is a matter of luck.
    for start in policy, released:
        sweeper = Sweeper(task, start)
        settling.break_ties(sweeper, task.rng)
        if not settling.settle(sweeper, task.slack, 100):
            return
        search.offer("descent, then proximal sweeps", sweeper.memory.policy)


def _polish(task: Task) -> None:
    """Go on to a local optimum, by linear programs in a trust region."""
    search, radius = task.search, 0.1
    newton = Newton(task, search.policy, anywhere=True)
    for _ in range(15):
        loss, moved = search.loss, newton.improve(search.policy, radius)
        if moved is None or abs(task.goal.at(task.game, moved)[0] - loss) < 1e-10:
            return
        restored = newton.restore(moved, 1e-11)
        better = task.goal.at(task.game, restored)[0] < loss - 1e-10
        taken = better and search.offer("descent", restored)
        radius = min(2 * radius, 1.0) if taken else radius / 5
        if search.over or radius < 1e-4:
            return
