"""Choose among equilibria: the order in which the loss is lowered and the floor is raised."""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.finite.certify.bounds import Duals
from equipoise.finite.certify.choices import any_row
from equipoise.finite.judge import FiniteJudge
from equipoise.finite.solvers.correlated import improving
from equipoise.finite.solvers.correlated.finding import find_equilibrium
from equipoise.finite.solvers.correlated.programs import bounds, mixtures
from equipoise.finite.solvers.correlated.programs.dbcpi import dbcpi
from equipoise.finite.solvers.correlated.task import MEDIUM, TINY, Task
from equipoise.finite.solvers.search import Search

_LARGEST_PROGRAM = 20_000_000  # about two gigabytes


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
        bounds.bound_by_incentives(task)
    judge.floor = other.floor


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
