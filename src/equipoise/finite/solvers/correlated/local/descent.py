"""Gradient descent on the loss, with the incentives held by an augmented Lagrangian.

It finds far better equilibria than any choice made state by state, because it also tunes values
so that useful recommendations become worth obeying. It ends near an equilibrium, not on one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Floats
from equipoise.finite import evaluation
from equipoise.finite.solvers.correlated.local.passes import Descent, run_passes
from equipoise.finite.solvers.correlated.task import Task

_STRETCH = 200  # the passes between two exact evaluations
_WORK = 400_000_000


class Schedule(NamedTuple):
    """How a run of passes begins and ends; in between each setting changes geometrically."""

    stiffness: tuple[float, float]  # the weight of a broken constraint's square
    step: tuple[float, float]  # about the largest change of a probability in a pass
    weight: tuple[float, float]  # of the loss
    margin: float = 0.0  # by which obedience should win, where it can


SEARCH = Schedule(stiffness=(100, 1e5), step=(0.2, 2e-4), weight=(1, 1))
ADAPT = Schedule(stiffness=(3e3, 3e5), step=(0.03, 2e-4), weight=(1, 1))
RELEASE = Schedule(stiffness=(3e4, 3e4), step=(2e-3, 2e-5), weight=(0.1, 1e-6), margin=1e-4)


def affordable(task: Task, passes: int, effort: int) -> int:
    """As many of these passes as take a few seconds for each unit of effort."""
    states, players = task.model.counts.shape
    multipliers = states * players * int(task.model.counts.max()) ** (1 + task.model.informed)
    work = task.entries + players * task.game.transitions.nnz + multipliers
    return min(passes, _WORK * effort // work)


def descend(
    task: Task, start: Floats, schedule: Schedule, passes: int, selfish: np.ndarray | None = None
) -> Floats:
    """A policy of low loss that is within about 1e-4 of an equilibrium, with luck.

    States marked `selfish` heed their own incentives alone.
    """
    game, model, goal = task.game, task.model, task.goal
    if not passes:
        return start
    (states, players), joint = model.counts.shape, int(np.diff(model.offsets).max())
    deviations = int(model.counts.max()) ** (2 if model.informed else 1)
    state = Descent(
        policy=start.copy(),
        velocity=np.zeros(len(start)),
        scale=np.zeros(states),
        values=np.zeros((states, players)),
        shadow=np.zeros((2, states, players)),
        to_go=np.zeros((states, len(goal.discounts))),
        density=np.zeros((2, states, len(goal.discounts))),
        multipliers=np.zeros((states, players, deviations)),
        weights=np.zeros((2, len(goal.intercepts))),
        limits=np.zeros(len(goal.constants)),
        measures=goal.measures(goal.occupancies(game, start)),
        prices=np.zeros(len(goal.group)),
        payoffs=np.empty((players, joint)),
        pull=np.empty((players, joint)),
        gradient=np.empty(joint),
        forces=np.empty(deviations),
        selfish=np.zeros(states, bool) if selfish is None else selfish,
    )
    ends = np.array([schedule.stiffness, schedule.step, schedule.weight], float)
    settings = np.geomspace(ends[:, 0], ends[:, 1], passes)
    length = max(1, affordable(task, 10 * _STRETCH, 1) // 10)
    for done in range(0, passes, length):
        if task.budget.spent:
            break
        progress.report(f"descent: pass {done:,} of {passes:,}")
        stretch = settings[done : done + length]
        state.values[:] = evaluation.values(game, state.policy, game.unit_rewards)
        weights = evaluation.weighing(game, state.policy)
        play = weights @ game.transitions
        for group, discount in enumerate(goal.discounts):
            costs = weights @ (goal.costs @ (state.prices * (goal.group == group)))
            state.to_go[:, group] = evaluation.discounted_sum(play, discount, costs)
            state.density[0, :, group] = states * evaluation.visitation(
                game, state.policy, discount
            )
        run_passes(model, goal, game.initial, state, stretch, schedule.margin)
    return state.policy
