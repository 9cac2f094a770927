"""Correlated and coarse correlated equilibria: find one, then choose among them.

Every choice of method rests on the game and on counted work, never on the clock, so one seed gives
one answer unless the time limit cuts the search short.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from equipoise.finite.solvers.correlated import bounds, choosing
from equipoise.finite.solvers.correlated.finding import find_equilibrium
from equipoise.finite.solvers.correlated.programs.dbcpi import dbcpi
from equipoise.finite.solvers.correlated.task import Task
from equipoise.finite.solvers.search import Search


def search_correlated(search: Search, method: Any, rng: np.random.Generator, vary: bool) -> None:
    """Offer candidates until the search is over. With `vary`, seek any, not the natural one."""
    task = Task(search, rng, vary)
    plan = bounds.bound_by_planner(task) if task.chooses else search.policy
    if hasattr(method, "iterations"):
        dbcpi(task, method.iterations)
        if search.refocus():
            dbcpi(Task(search, rng, vary), method.iterations)
    else:
        if task.chooses and not vary:
            choosing.try_programs(task)
        if not search.has_equilibrium:
            find_equilibrium(task)
        if task.chooses and search.has_equilibrium and not search.over:
            for view in search.views_for_choice():
                if view.goal is not task.goal:
                    plan = bounds.bound_by_planner(task := Task(search, rng, vary))
                    if not vary:
                        choosing.try_programs(task)
                choosing.choose(task, plan, method.effort)
                if search.over:
                    break
