"""The passes of descent, as kernels.

Each pass over the states takes one step on the policy, and also one step each on the values, the
costs to go, the visitation and the values' shadow slopes, so no pass solves a linear system.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.kernels import inner_kernel, kernel
from equipoise.finite.goals import Goal
from equipoise.finite.solvers.layout import Layout, fill_payoffs


class DescentSettings(NamedTuple):
    learning: float = 0.05  # how fast multipliers follow
    momentum: float = 0.95
    inside: float = 1e-5  # aim this far within a limit, which Newton's steps may then use up
    passes: int = 2500  # of a search, for each level of effort
    stretch: int = 200  # the passes between two exact evaluations
    work: int = 400_000_000  # entries visited in a few seconds
    work_by_state: int = 220_000  # or this many for each state, if that is more
    most_states: int = 20_000  # up to here
    leaning: float = 0.9  # the weight of the plan in a start near it
    kept: float = 0.02  # a finish that gives up more of the loss calls for another descent
    near_floor: float = 1e-3  # a loss from which Newton's steps try for the bound itself


DESCENT = DescentSettings()


class Iterate(NamedTuple):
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
    slopes: Floats  # (measures,)
    payoffs: Floats  # (N, joint actions)
    pull: Floats  # (N, joint actions): the Lagrangian's slope in the payoffs
    gradient: Floats  # (joint actions,)
    forces: Floats  # (recommendations * actions,)


@kernel
def run_passes(
    layout: Layout, goal: Goal, inflow: Floats, at: Iterate, settings: Floats, margin: float
) -> None:
    states, players = at.values.shape
    for index in range(len(settings)):
        stiffness, step, weight = settings[index, 0], settings[index, 1], settings[index, 2]
        _weigh_measures(goal, at, 0.03 * stiffness, weight)
        for state in range(states):
            for player in range(players):
                at.shadow[1, state, player] = 0.0
            for group in range(len(goal.discounts)):
                at.density[1, state, group] = inflow[state, group]
        for state in range(states):
            fill_payoffs(layout, state, at.values, at.payoffs)
            _start_gradient(layout, goal, state, at)
            _add_incentives(layout, state, at, stiffness, margin)
            _pass_on(layout, state, at)
            _step(layout, state, at, step)
        for state in range(states):
            for player in range(players):
                at.shadow[0, state, player] = at.shadow[1, state, player]
            for group in range(len(goal.discounts)):
                at.density[0, state, group] = at.density[1, state, group]


@inner_kernel
def _weigh_measures(goal: Goal, at: Iterate, stiffness: float, weight: float) -> None:
    """The slope in each measure of the loss and the limits, smoothed at their kinks."""
    multipliers, weights = at.weights[0], at.weights[1]
    at.slopes[:] = 0.0
    for function in range(len(goal.constants)):
        total = goal.constants[function] + DESCENT.inside
        for term in range(len(goal.function)):
            if goal.function[term] == function:
                first, last, highest = goal.term_starts[term], goal.term_starts[term + 1], -np.inf
                for piece in range(first, last):
                    level = goal.intercepts[piece]
                    for measure in range(len(at.slopes)):
                        level += goal.slopes[piece, measure] * at.measures[measure]
                    weights[piece] = multipliers[piece] + stiffness * level
                    highest = max(highest, level)
                _project(weights, first, last)
                total += highest
        force = max(0.0, at.limits[function] + stiffness * total) if function else weight
        at.limits[function] += DESCENT.learning * (force - at.limits[function])
        for term in range(len(goal.function)):
            if goal.function[term] == function:
                for piece in range(goal.term_starts[term], goal.term_starts[term + 1]):
                    multipliers[piece] += DESCENT.learning * (weights[piece] - multipliers[piece])
                    for measure in range(len(at.slopes)):
                        at.slopes[measure] += force * weights[piece] * goal.slopes[piece, measure]
    at.measures[:] = 0.0


@inner_kernel
def _start_gradient(layout: Layout, goal: Goal, state: int, at: Iterate) -> None:
    """The slope in this state's probabilities through the loss and through its values."""
    first, last = layout.offsets[state], layout.offsets[state + 1]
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
            for entry in range(layout.starts[row], layout.starts[row + 1]):
                successor, chance = layout.successors[entry], discount * layout.chances[entry]
                cost += chance * at.to_go[successor, group]
                at.density[1, successor, group] += chance * flow
            for measure in range(len(at.slopes)):
                if goal.group[measure] == group:
                    cost += at.slopes[measure] * goal.costs[row, measure]
                    at.measures[measure] += flow * goal.costs[row, measure] / len(at.scale)
            at.gradient[row - first] += density * cost
            to_go += at.policy[row] * cost
        at.to_go[state, group] = to_go


@inner_kernel
def _add_incentives(
    layout: Layout, state: int, at: Iterate, stiffness: float, margin: float
) -> None:
    first, last = layout.offsets[state], layout.offsets[state + 1]
    payoffs, forces = at.payoffs, at.forces
    for player in range(len(payoffs)):
        count, stride = layout.counts[state, player], layout.strides[state, player]
        deviations = count * count if layout.informed else count
        for place in range(deviations):
            forces[place] = 0.0
        for j in range(last - first):
            chance, own = at.policy[first + j], layout.actions[first + j, player]
            if chance > 0:
                for other in range(count):
                    instead = payoffs[player, np.uint64(j + (other - own) * stride)]
                    gain = instead - payoffs[player, j] + margin * (other != own)
                    forces[np.uint64(own * layout.informed * count + other)] += chance * gain
        for place in range(deviations):
            multiplier = at.multipliers[state, player, place]
            forces[place] = max(0.0, multiplier + stiffness * forces[place])
            moved = multiplier + DESCENT.learning * (forces[place] - multiplier)
            at.multipliers[state, player, place] = moved if moved > 1e-30 else 0.0
        for j in range(last - first):
            chance, own = at.policy[first + j], layout.actions[first + j, player]
            slope = total = 0.0
            for other in range(count):
                force = forces[np.uint64(own * layout.informed * count + other)]
                played = np.uint64(j + (other - own) * stride)
                slope += force * payoffs[player, played]
                at.pull[player, played] += force * chance
                total += force
            at.gradient[j] += slope - total * payoffs[player, j]
            at.pull[player, j] -= total * chance


@inner_kernel
def _pass_on(layout: Layout, state: int, at: Iterate) -> None:
    """Hand the slope in this state's payoffs to the values of the states that follow."""
    first = layout.offsets[state]
    for player in range(len(at.payoffs)):
        for row in range(first, layout.offsets[state + 1]):
            pull = layout.discounts[player] * at.pull[player, row - first]
            if pull != 0.0:
                for entry in range(layout.starts[row], layout.starts[row + 1]):
                    at.shadow[1, layout.successors[entry], player] += pull * layout.chances[entry]


@inner_kernel
def _step(layout: Layout, state: int, at: Iterate, step: float) -> None:
    """A projected step with momentum, scaled by the state's own recent gradients."""
    first, last = layout.offsets[state], layout.offsets[state + 1]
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
        fresh = (1 - DESCENT.momentum) * (at.gradient[row - first] - mean)
        at.velocity[row] = (
            DESCENT.momentum * at.velocity[row] + fresh + 1e-30
        )  # no subnormal numbers
        at.policy[row] -= rate * (DESCENT.momentum * at.velocity[row] + fresh)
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
