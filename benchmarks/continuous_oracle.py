"""A second opinion on the two-relay network flow game: plain dynamic programming in NumPy.

It shares nothing with the package. Values are bilinear on a grid, and flows come from a list.
"""

import numpy as np

BATTERY, CAPACITY, WEIGHT, DISCOUNT = 5.0, 0.4, 0.9, 0.9
SIDE, FLOWS = 81, 21
AXIS = BATTERY * np.linspace(0, 1, SIDE) ** 1.5
STATES = np.stack(np.meshgrid(AXIS, AXIS, indexing="ij"), axis=-1).reshape(-1, 2)
_POINTS, _MASSES = np.polynomial.legendre.leggauss(6)


def _landing(charge, first, second, top_gain):
    """(nodes, choices, SIDE): where a relay's charge lands under two flows with their own gains."""
    weights = np.zeros((first.size, SIDE))
    rows, gains = np.arange(first.size), top_gain * (_POINTS + 1) / 2
    for a, b in np.ndindex(len(gains), len(gains)):
        after = charge[:, None] - gains[a] * first - gains[b] * second
        place = np.interp(after.ravel(), AXIS, np.arange(SIDE))
        cell = np.minimum(place.astype(int), SIDE - 2)
        weights[rows, cell] += _MASSES[a] * _MASSES[b] / 4 * (cell + 1 - place)
        weights[rows, cell + 1] += _MASSES[a] * _MASSES[b] / 4 * (place - cell)
    return weights.reshape(*first.shape, SIDE)


def _best_value(rewards, landings):
    """The optimal value of full batteries; `rewards` is (nodes, choices, choices)."""
    values, nodes = np.zeros((SIDE, SIDE)), np.arange(len(STATES))
    for _ in range(12):
        worth = rewards + DISCOUNT * landings[0] @ values @ landings[1].transpose(0, 2, 1)
        a, b = np.unravel_index(worth.reshape(len(nodes), -1).argmax(axis=1), worth.shape[1:])
        reward, first, second = rewards[nodes, a, b], landings[0][nodes, a], landings[1][nodes, b]
        for _ in range(25):
            values = (reward + DISCOUNT * (first @ values * second).sum(axis=1)).reshape(SIDE, SIDE)
    return values[-1, -1]


def optimum(top_gain):
    """The best value of the potential. By concavity, the users share each relay equally."""
    halves = np.minimum(CAPACITY, STATES / top_gain)[..., None] * np.linspace(0, 0.5, FLOWS)
    rewards = 2 * WEIGHT * np.sqrt(halves[:, 0, :, None] + halves[:, 1, None, :])
    rewards += (1 - WEIGHT) * STATES.sum(axis=1)[:, None, None]
    landings = [_landing(STATES[:, k], halves[:, k], halves[:, k], top_gain) for k in (0, 1)]
    return _best_value(rewards, landings)


def value_and_gain(policy, user, top_gain):
    """A user's value under `policy`, and what its best response adds to it."""
    flows = policy(STATES).reshape(-1, 2, 2)
    own, other = flows[:, user, :, None], flows[:, 1 - user, :, None]
    room = np.maximum(np.minimum(CAPACITY, STATES / top_gain)[..., None] - other, 0)
    choices = np.concatenate([own, room * np.linspace(0, 1, FLOWS)], axis=2)
    rewards = WEIGHT * np.sqrt(choices[:, 0, :, None] + choices[:, 1, None, :])
    rewards += (1 - WEIGHT) * STATES.sum(axis=1)[:, None, None]
    landings = [_landing(STATES[:, k], choices[:, k], other[:, k], top_gain) for k in (0, 1)]
    value = _best_value(rewards[:, :1, :1], [landing[:, :1] for landing in landings])
    return value, _best_value(rewards, landings) - value
