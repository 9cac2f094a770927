"""Gradient descent on the loss, with the incentives held by an augmented Lagrangian.

With g the gain of a deviation, y its multiplier and c a stiffness that grows, each constraint adds
max(0, y + c g)^2 / 2c to the loss (Nocedal and Wright, "Numerical Optimization", chapter 17).

It finds far better equilibria than any choice made state by state, because it also tunes values
so that useful recommendations become worth obeying. It ends near an equilibrium, not on one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Floats
from equipoise.finite import evaluation
from equipoise.finite.solvers.correlated.local.passes import DESCENT, Iterate, run_passes
from equipoise.finite.solvers.correlated.search import CorrelatedSearch


class Schedule(NamedTuple):
    """How a run of passes begins and ends; in between each setting changes geometrically."""

    stiffness: tuple[float, float]  # the weight of a broken constraint's square
    step: tuple[float, float]  # about the largest change of a probability in a pass
    weight: tuple[float, float]  # of the loss
    margin: float = 0.0  # by which obedience should win, where it can


SEARCH = Schedule(stiffness=(100, 1e5), step=(0.2, 2e-4), weight=(1, 1))
FIRM = SEARCH._replace(margin=1e-3)  # in a large game, else some state ends at a dead end
ADAPT = Schedule(stiffness=(3e3, 3e5), step=(0.03, 2e-4), weight=(1, 1))
MEND = ADAPT._replace(margin=FIRM.margin)
OBEY = SEARCH._replace(weight=(1e-9, 1e-9), margin=1e-4)
RELEASE = Schedule(stiffness=(3e4, 3e4), step=(2e-3, 2e-5), weight=(0.1, 1e-6), margin=1e-4)


def affordable(search: CorrelatedSearch, passes: int, effort: int) -> int:
    """As many of these passes as take a few seconds, or more in a large game, for each effort."""
    states, players = search.layout.counts.shape
    multipliers = states * players * search.layout.most_actions ** (1 + search.layout.informed)
    work = search.entries + players * search.game.transitions.nnz + multipliers
    allowed = max(DESCENT.work, DESCENT.work_by_state * min(states, DESCENT.most_states))
    return min(passes, allowed * effort // work)


def descend(search: CorrelatedSearch, start: Floats, schedule: Schedule, passes: int) -> Floats:
    """A policy of low loss that is within about 1e-4 of an equilibrium, with luck."""
    game, layout, goal = search.game, search.layout, search.goal
    if not passes:
        return start
    (states, players), joint = layout.counts.shape, layout.most_rows
    deviations = layout.most_actions ** (2 if layout.informed else 1)
    state = Iterate(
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
        measures=goal.measures(game, start),
        slopes=np.zeros(len(goal.group)),
        payoffs=np.empty((players, joint)),
        pull=np.empty((players, joint)),
        gradient=np.empty(joint),
        forces=np.empty(deviations),
    )
    ends = np.array([schedule.stiffness, schedule.step, schedule.weight], float)
    settings = np.geomspace(ends[:, 0], ends[:, 1], passes)
    inflow = np.outer(game.initial, [states * game.rate(own) for own in goal.discounts])
    length = max(1, affordable(search, 10 * DESCENT.stretch, 1) // 10)
    for done in range(0, passes, length):
        if search.budget.spent:
            break
        progress.report(f"descent: pass {done:,} of {passes:,}")
        stretch = settings[done : done + length]
        state.values[:] = evaluation.values(game, state.policy, game.unit_rewards)
        for group, discount in enumerate(goal.discounts):
            costs = goal.costs @ (state.slopes * (goal.group == group))
            state.to_go[:, group] = evaluation.cost_to_go(game, state.policy, costs, discount)[0]
            shares = evaluation.visitation(game, state.policy, discount)
            state.density[0, :, group] = states * shares
        run_passes(layout, goal, inflow, state, stretch, schedule.margin)
    return state.policy
