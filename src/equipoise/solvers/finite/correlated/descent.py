"""Gradient descent on the loss, with the incentives held by an augmented Lagrangian.

It finds far better equilibria than any choice made state by state, because it also tunes values
so that useful recommendations become worth obeying. It ends near an equilibrium, not on one.

Each pass over the states takes one step on the policy, and also one step each on the values, the
costs to go, the visitation and the values' shadow prices, so no pass solves a linear system.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise import evaluation, progress
from equipoise.arrays import Floats
from equipoise.goals import Goal
from equipoise.kernels import bare_kernel, inner_kernel
from equipoise.solvers.finite.correlated.model import Model
from equipoise.solvers.finite.correlated.stage import fill_payoffs
from equipoise.solvers.finite.correlated.task import Task

_LEARNING = 0.05  # how fast multipliers follow
_MOMENTUM = 0.95
_STRETCH = 200  # the passes between two exact evaluations
_INSIDE = 1e-5  # aim this far within a limit, which Newton's steps may then use up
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


class _State(NamedTuple):
    policy: Floats
    velocity: Floats  # (rows,)
    scale: Floats  # (S,): the recent size of the gradient, squared
    values: Floats  # (S, N)
    shadow: Floats  # (2, S, N): the Lagrangian's slope in the values, and its next estimate
    to_go: Floats  # (S, discounts)
    density: Floats  # (2, S, discounts): visitation times S, and its next estimate
    multipliers: Floats  # (S, N, recommendations * actions)
    weights: Floats  # (2, pieces): each piece's multiplier, and its weight in this pass
    limits: Floats  # (functions,): each limit's multiplier
    measures: Floats
    prices: Floats  # (measures,)
    payoffs: Floats  # (N, joint actions)
    pull: Floats  # (N, joint actions): the Lagrangian's slope in the payoffs
    gradient: Floats  # (joint actions,)
    forces: Floats  # (recommendations * actions,)
    selfish: np.ndarray  # (S,)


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
    state = _State(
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
        weights = evaluation.by_state(game, state.policy)
        play = weights @ game.transitions
        for group, discount in enumerate(goal.discounts):
            costs = weights @ (goal.costs @ (state.prices * (goal.group == group)))
            state.to_go[:, group] = evaluation.discounted_sum(play, discount, costs)
            state.density[0, :, group] = states * evaluation.visitation(
                game, state.policy, discount
            )
        _passes(model, goal, game.initial, state, stretch, schedule.margin)
    return state.policy


@bare_kernel
def _passes(
    model: Model, goal: Goal, initial: Floats, at: _State, settings: Floats, margin: float
) -> None:
    states, players = at.values.shape
    for index in range(len(settings)):
        stiffness, step, weight = settings[index, 0], settings[index, 1], settings[index, 2]
        _price_measures(goal, at, 0.03 * stiffness, weight)
        for state in range(states):
            for player in range(players):
                at.shadow[1, state, player] = 0.0
            for group in range(len(goal.discounts)):
                at.density[1, state, group] = states * (1 - goal.discounts[group]) * initial[state]
        for state in range(states):
            fill_payoffs(model, state, at.values, at.payoffs)
            _start_gradient(model, goal, state, at)
            if at.selfish[state]:
                for j in range(len(at.gradient)):
                    at.gradient[j] = 0.0
            _add_incentives(model, state, at, stiffness, margin)
            _pass_on(model, state, at)
            _step(model, state, at, step)
        for state in range(states):
            for player in range(players):
                at.shadow[0, state, player] = at.shadow[1, state, player]
            for group in range(len(goal.discounts)):
                at.density[0, state, group] = at.density[1, state, group]


@inner_kernel
def _price_measures(goal: Goal, at: _State, stiffness: float, weight: float) -> None:
    """Each measure's price: the slope of the loss and the limits, smoothed at their kinks."""
    multipliers, weights = at.weights[0], at.weights[1]
    for measure in range(len(at.prices)):
        at.prices[measure] = 0.0
    for function in range(len(goal.constants)):
        total = goal.constants[function] + _INSIDE
        for term in range(len(goal.function)):
            if goal.function[term] == function:
                first, last, highest = goal.term_starts[term], goal.term_starts[term + 1], -np.inf
                for piece in range(first, last):
                    level = goal.intercepts[piece]
                    for measure in range(len(at.prices)):
                        level += goal.slopes[piece, measure] * at.measures[measure]
                    weights[piece] = multipliers[piece] + stiffness * level
                    highest = max(highest, level)
                _project(weights, first, last)
                total += highest
        force = max(0.0, at.limits[function] + stiffness * total) if function else weight
        at.limits[function] += _LEARNING * (force - at.limits[function])
        for term in range(len(goal.function)):
            if goal.function[term] == function:
                for piece in range(goal.term_starts[term], goal.term_starts[term + 1]):
                    multipliers[piece] += _LEARNING * (weights[piece] - multipliers[piece])
                    for measure in range(len(at.prices)):
                        at.prices[measure] += force * weights[piece] * goal.slopes[piece, measure]
    for measure in range(len(at.prices)):
        at.measures[measure] = 0.0


@inner_kernel
def _start_gradient(model: Model, goal: Goal, state: int, at: _State) -> None:
    """The slope in this state's probabilities through the loss and through its values."""
    first, last = model.offsets[state], model.offsets[state + 1]
    for row in range(first, last):
        slope = 0.0
        for player in range(len(at.payoffs)):
            slope += at.shadow[0, state, player] * at.payoffs[player, row - first]
            at.pull[player, row - first] = at.shadow[0, state, player] * at.policy[row]
        at.gradient[row - first] = slope
    for group in range(len(goal.discounts)):
        density, discount, to_go = at.density[0, state, group], goal.discounts[group], 0.0
        for row in range(first, last):
            cost, flow = 0.0, density * at.policy[row]
            for entry in range(np.uint64(model.starts[row]), np.uint64(model.starts[row + 1])):
                following, chance = (
                    np.uint64(model.successors[entry]),
                    discount * model.chances[entry],
                )
                cost += chance * at.to_go[following, group]
                at.density[1, following, group] += chance * flow
            for measure in range(len(at.prices)):
                if goal.group[measure] == group:
                    cost += at.prices[measure] * goal.costs[row, measure]
                    at.measures[measure] += flow * goal.costs[row, measure] / len(at.scale)
            at.gradient[row - first] += density * cost
            to_go += at.policy[row] * cost
        at.to_go[state, group] = to_go


@inner_kernel
def _add_incentives(model: Model, state: int, at: _State, stiffness: float, margin: float) -> None:
    first, last = model.offsets[state], model.offsets[state + 1]
    payoffs, forces = at.payoffs, at.forces
    for player in range(len(payoffs)):
        count, stride = model.counts[state, player], model.strides[state, player]
        deviations = count * count if model.informed else count
        for place in range(deviations):
            forces[place] = 0.0
        for j in range(last - first):
            chance, own = at.policy[first + j], model.actions[first + j, player]
            if chance > 0:
                for other in range(count):
                    gain = (
                        payoffs[player, np.uint64(j + (other - own) * stride)] - payoffs[player, j]
                    )
                    forces[np.uint64(own * model.informed * count + other)] += chance * (
                        gain + margin * (other != own)
                    )
        for place in range(deviations):
            multiplier = at.multipliers[state, player, place]
            forces[place] = max(0.0, multiplier + stiffness * forces[place])
            moved = multiplier + _LEARNING * (forces[place] - multiplier)
            at.multipliers[state, player, place] = moved if moved > 1e-30 else 0.0
        for j in range(last - first):
            chance, own, slope, total = (
                at.policy[first + j],
                model.actions[first + j, player],
                0.0,
                0.0,
            )
            for other in range(count):
                force = forces[np.uint64(own * model.informed * count + other)]
                played = np.uint64(j + (other - own) * stride)
                slope += force * payoffs[player, played]
                at.pull[player, played] += force * chance
                total += force
            at.gradient[j] += slope - total * payoffs[player, j]
            at.pull[player, j] -= total * chance


@inner_kernel
def _pass_on(model: Model, state: int, at: _State) -> None:
    """Hand the slope in this state's payoffs to the values of the states that follow."""
    first = model.offsets[state]
    for player in range(len(at.payoffs)):
        for row in range(first, model.offsets[state + 1]):
            pull = model.discounts[player] * at.pull[player, row - first]
            if pull != 0.0:
                for entry in range(np.uint64(model.starts[row]), np.uint64(model.starts[row + 1])):
                    following = np.uint64(model.successors[entry])
                    at.shadow[1, following, player] += pull * model.chances[entry]


@inner_kernel
def _step(model: Model, state: int, at: _State, step: float) -> None:
    """A projected step with momentum, scaled by the state's own recent gradients."""
    first, last = model.offsets[state], model.offsets[state + 1]
    mean = largest = 0.0
    for row in range(first, last):
        mean += at.policy[row] * at.gradient[row - first]
    for row in range(first, last):
        slope = at.gradient[row - first] - mean
        if at.policy[row] > 0 or slope < 0:
            largest = max(largest, slope * slope)
    at.scale[state] = max(0.99 * at.scale[state] + 0.01 * largest, 0.1 * largest, 1e-30)
    rate = step / np.sqrt(at.scale[state] + 1e-2)
    for row in range(first, last):
        fresh = (1 - _MOMENTUM) * (at.gradient[row - first] - mean)
        at.velocity[row] = _MOMENTUM * at.velocity[row] + fresh + 1e-30  # no subnormal numbers
        at.policy[row] -= rate * (_MOMENTUM * at.velocity[row] + fresh)
    _project(at.policy, first, last)
    for player in range(len(at.payoffs)):
        change = 0.0
        for row in range(first, last):
            change += at.policy[row] * at.payoffs[player, row - first]
        at.values[state, player] += change


@inner_kernel
def _project(point: Floats, first: int, last: int) -> None:
    """Move these entries to the nearest distribution (Michelot's method)."""
    threshold, above = -np.inf, last - first + 1
    while True:
        total, count = 0.0, 0
        for index in range(first, last):
            if point[index] > threshold:
                total, count = total + point[index], count + 1
        if count >= above or count == 0:
            break
        threshold, above = (total - 1) / count, count
    for index in range(first, last):
        point[index] = max(0.0, point[index] - threshold)
