"""Choose among equilibria: the order in which the loss is lowered and the floor is raised."""

from __future__ import annotations

from equipoise.core.arrays import Floats
from equipoise.finite.solvers.correlated import bounds, improving
from equipoise.finite.solvers.correlated.finding import find_equilibrium
from equipoise.finite.solvers.correlated.programs.dbcpi import dbcpi
from equipoise.finite.solvers.correlated.task import MEDIUM, TINY, Task

_LARGEST_PROGRAM = 20_000_000  # about two gigabytes


def try_programs(task: Task) -> None:
    """The exact program of a one-shot game, or a few rounds of DBCPI where they cost nothing."""
    if len(task.goal.discounts) > 1 or task.search.impossible:
        return
    if task.game.is_one_shot:
        if task.wide and not task.search.has_equilibrium:  # so that a time limit ends with one
            find_equilibrium(task)
            task = Task(task.search, task.rng, task.vary)  # the view may have changed
        if task.size <= (_LARGEST_PROGRAM if len(task.game.states) == 1 else 20 * MEDIUM):
            bounds.bound_by_incentives(task)
    elif task.size <= TINY:
        dbcpi(task, 2)


def choose(task: Task, plan: Floats, effort: int) -> None:
    """Each level of effort starts when the one before has ended, so more is never worse."""
    search = task.search
    if not search.over:
        improving.hold_values(task, search.policy)
    if task.vary and search.certified:
        return
    if not search.over:
        improving.threaten(task, plan)
    if not search.over:
        improving.sweep_from(task, plan)
    if not search.over and task.size <= TINY:
        improving.reach_floor(task, search.policy, anywhere=True)
    for level in range(1, effort + 1):
        if search.over:
            break
        if (level - 1) * MEDIUM <= task.size < level * MEDIUM:
            bounds.bound_by_incentives(task)
        if not search.over and not task.has_one_value:
            improving.descend_and_finish(task, level)
        if not search.over and search.certified and task.size <= TINY * level**2:
            improving.polish(task)
