"""Choose among equilibria: lower the loss, meet the limits, and raise the proven floor."""

from __future__ import annotations

import math

import numpy as np

from equipoise import progress
from equipoise.arrays import Floats
from equipoise.solvers.finite.correlated import bounds, descent, mixtures, settling
from equipoise.solvers.finite.correlated.dbcpi import dbcpi
from equipoise.solvers.finite.correlated.newton import Newton, Steps
from equipoise.solvers.finite.correlated.sweeper import Sweeper
from equipoise.solvers.finite.correlated.task import Task

# Sizes in incentive entries, by what a program over the whole game then costs.
_TINY = 1000  # a millisecond
_SMALL = 3000  # some hundredths of a second
_MEDIUM = 12_000  # some tenths
_LARGEST = 5_000_000  # minutes
# Newton's steps take time cubic in states times players, and memory quadratic.
_NEWTON_VALUES = 2000
_MOST_VALUES = 12_000
_NEWTON_ENTRIES = 50_000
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
        _hold_values(task, search.policy)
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


def _hold_values(task: Task, policy: Floats) -> None:
    """Offer the best of the equilibria that have the values of this one."""
    if not task.wide:
        progress.report("choosing among equilibria with these values")
        choice = settling.holding_values(Sweeper(task, policy))
        mixture = mixtures.best_mixture(task.game, task.goal, choice, policy, task.budget)
        task.search.offer("choice at fixed values", mixture.policy)


def _reach_floor(task: Task, policy: Floats, anywhere: bool) -> None:
    search = task.search
    ceiling = search.floor if search.has_objective else math.inf
    search.offer(
        "Newton steps", _closest(Newton(task, policy, anywhere).restore_within(policy, ceiling))
    )


def _closest(steps: Steps) -> Floats:
    return min(steps, key=lambda step: step[1])[0]


def _descend(task: Task, level: int) -> None:
    search, values = task.search, task.game.action_counts.size
    by_newton = task.entries <= _NEWTON_ENTRIES * level**2
    by_newton &= values <= min(_NEWTON_VALUES * level, _MOST_VALUES)
    passes = descent.affordable(task, 2500 if by_newton else 1000 * level, level**2)
    # Without Newton's steps, what descent gains survives only where equilibria leave much room.
    roomy = task.wide or not task.model.informed
    if passes < 300 or not (by_newton or roomy or level > 1 or not search.certified):
        return
    least, most = (2, 5) if task.entries <= _SMALL else (1, 1)
    improved = False
    for attempt in range(1, most + 1):
        before = search.rank
        policy = descent.descend(task, task.random_policy(), descent.SEARCH, passes)
        if not search.certified or task.goal.at(task.game, policy)[0] < search.loss:
            if by_newton:
                _finish_by_newton(task, policy)
            if search.rank == before and (roomy or not by_newton):
                _finish_by_release(task, policy, passes)
        improved |= search.rank < before and search.certified
        if search.over or (improved and attempt >= least):
            break
    if improved and not search.over:
        _hold_values(task, search.policy)


def _finish_by_newton(task: Task, policy: Floats) -> None:
    search, small = task.search, task.entries <= _SMALL
    if small and task.goal.at(task.game, policy)[0] < search.floor + _NEAR_FLOOR:
        _reach_floor(task, policy, anywhere=False)
    if search.over:
        return
    newton = Newton(task, policy, anywhere=task.entries <= _TINY)
    if task.entries <= _TINY or (small and task.concept.subject_to):
        search.offer("descent", _closest(newton.restore_within(policy)))
        return
    for stepped, error in newton.restore(policy):
        # The gap averages over play, so it is often within the tolerance before the worst state is.
        if error <= 30 * search.tolerance and search.offer("descent", stepped) and search.certified:
            return
        if error <= task.slack:
            if task.concept.subject_to:  # the steps may have crossed a limit by a little
                _hold_values(task, stepped)
            return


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
        restored = _closest(newton.restore_within(moved))
        better = task.goal.at(task.game, restored)[0] < loss - 1e-10
        taken = better and search.offer("descent", restored)
        radius = min(2 * radius, 1.0) if taken else radius / 5
        if search.over or radius < 1e-4:
            return
