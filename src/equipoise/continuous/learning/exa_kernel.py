"""Exa's table of action values, and its compiled step."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import kernel

_FAINT_TRACE = 1e-6


class Table(NamedTuple):
    """G grid states by M grid actions.

    Each grid state's actions lie in blocks that keep their own best, so that finding the best
    action after an update reads about sqrt(M) values.
    """

    points: Floats  # (G, S), in grid cells
    actions: Floats  # (M, A)
    values: Floats  # (G, M)
    block_best: Integers  # (G, blocks)
    best: Integers  # (G,)
    live: Integers  # (G,): the action that each grid state last voted for
    traces: Floats  # (G,)
    near: Integers  # (k,): the current state's neighbours
    weights: Floats  # (k,)


def new_table(points: Floats, actions: Floats, values: Floats, neighbours: int) -> Table:
    size = _block_size(len(actions))
    firsts = range(0, len(actions), size)
    return Table(
        points,
        actions,
        values,
        np.stack([first + values[:, first : first + size].argmax(axis=1) for first in firsts], 1),
        values.argmax(axis=1),
        np.zeros(len(points), np.int64),
        np.zeros(len(points)),
        np.zeros(neighbours, np.int64),
        np.zeros(neighbours),
    )


@kernel
def _block_size(actions: int) -> int:
    return math.ceil(math.sqrt(actions))


@kernel
def locate(table: Table, state: Floats) -> float:
    """Find the scaled state's neighbours and their weights, and return its value."""
    near, distances = table.near, table.weights
    distances[:] = np.inf
    for point in range(len(table.points)):
        distance = 0.0
        for axis in range(len(state)):
            distance += (table.points[point, axis] - state[axis]) ** 2
        place = len(near) - 1
        if distance < distances[place]:
            while place > 0 and distances[place - 1] > distance:
                near[place], distances[place] = near[place - 1], distances[place - 1]
                place -= 1
            near[place], distances[place] = point, distance
    total, value = 0.0, 0.0
    for k in range(len(near)):
        table.weights[k] = 1 / (1 + distances[k])
        total += table.weights[k]
    for k in range(len(near)):
        table.weights[k] /= total
        value += table.weights[k] * table.values[near[k], table.best[near[k]]]
    return value


@kernel
def vote(table: Table, draws: Floats, exploration: float) -> Floats:
    """The weighted mean of the neighbours' choices, which become live."""
    action = np.zeros(table.actions.shape[1])
    for k in range(len(table.near)):
        point, choice = table.near[k], table.best[table.near[k]]
        if draws[k] < exploration:
            choice = min(int(draws[k] / exploration * len(table.actions)), len(table.actions) - 1)
        table.live[point], table.traces[point] = choice, table.weights[k]
        for axis in range(len(action)):
            action[axis] += table.weights[k] * table.actions[choice, axis]
    return action


@kernel
def update(
    table: Table, reward: float, next_state: Floats, discount: float, rate: float, decay: float
) -> None:
    """Learn from the step that led to the scaled state `next_state`, and move there."""
    error = reward
    for k in range(len(table.near)):
        error -= table.weights[k] * table.values[table.near[k], table.live[table.near[k]]]
    error += discount * locate(table, next_state)
    size = _block_size(len(table.actions))
    for point in range(len(table.points)):
        if table.traces[point] > _FAINT_TRACE:
            values, leaders, action = (
                table.values[point],
                table.block_best[point],
                table.live[point],
            )
            values[action] += rate * error * table.traces[point]
            table.traces[point] *= decay
            block = action // size
            if error < 0 and leaders[block] == action:
                for other in range(block * size, min((block + 1) * size, len(values))):
                    if values[other] > values[leaders[block]]:
                        leaders[block] = other
            elif values[action] > values[leaders[block]]:
                leaders[block] = action
            if error < 0 and table.best[point] == action:
                for other in leaders:
                    if values[other] > values[table.best[point]]:
                        table.best[point] = other
            elif values[action] > values[table.best[point]]:
                table.best[point] = action
