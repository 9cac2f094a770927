"""Where actions jump: between the nodes of a lattice, or anywhere along the axes of a policy."""

from __future__ import annotations

import numpy as np

from equipoise.continuous.game.branches import branches_along
from equipoise.continuous.game.form import STEPPED, form_of
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.modes import within_bounds
from equipoise.continuous.game.policies import AnyPolicy, GivenPolicy
from equipoise.core.arrays import Floats

_ABRUPT = 4  # an action jumps where it changes this much more than in the cells on either side
_LINES, _POINTS, _MOST = 8, 513, 6  # scanned for each entry; points on each; thresholds kept


def jumps_along(actions: Floats) -> np.ndarray:
    """Which actions (n, ..., A) jump between neighbours on the first axis: (n - 1, ..., A)."""
    steps = np.diff(actions, axis=0)
    beside = np.concatenate([0 * steps[:1], steps, 0 * steps[:1]])
    usual = np.maximum(beside[:-2] * np.sign(steps), beside[2:] * np.sign(steps))
    least = 1e-3 * np.ptp(actions.reshape(-1, actions.shape[-1]), axis=0)
    return np.asarray(np.abs(steps) > _ABRUPT * usual.clip(0) + least)


def thresholds_of(game: ContinuousGame, policy: AnyPolicy, visited: Floats) -> list[Floats]:
    """For each entry of the state, a few levels at which the policy jumps on lines through play."""
    region = game.region

    def actions(x: Floats) -> Floats:
        return policy.actions(within_bounds(game, x))

    inside = visited[region.contains(visited)]
    bases, found = np.resize(inside[:: max(len(inside) // _LINES, 1)], (_LINES, region.size)), []
    given = isinstance(policy, GivenPolicy)
    stepped = given and form_of(policy.act, [bases[0]], [0], region.integer) == STEPPED
    for k, axis in enumerate(region.at(np.linspace(1e-4, 1 - 1e-4, _POINTS)[:, None]).T):
        if region.integer[k]:
            found.append(np.zeros(0))
            continue
        if stepped:  # a band may be too thin for the scan
            points = branches_along(policy.act, bases, k, region)
            axis = np.union1d(axis, (points[1:] + points[:-1]) / 2)
        x = np.where(np.arange(region.size) == k, axis[:, None, None], bases)
        u = actions(x.reshape(-1, region.size)).reshape(len(axis), _LINES, -1)
        cell, line, entry = np.nonzero(jumps_along(u))
        low, high, rows = x[cell, line], x[cell + 1, line], np.arange(len(cell))
        before, after = u[cell, line, entry], u[cell + 1, line, entry]
        size = np.abs(after - before)
        for _ in range(56 * bool(len(cell))):
            here = actions(middle := (low + high) / 2)[rows, entry]
            early = np.abs(here - before) < np.abs(here - after)
            low, before = np.where(early[:, None], middle, low), np.where(early, here, before)
            high, after = np.where(early[:, None], high, middle), np.where(early, after, here)
        # A table rises steeply but evenly, so its jump is told from a slope one cell's 1e-6 apart.
        hair = 1e-6 * region.span[k] / _POINTS * (np.arange(region.size) == k)
        rise = (actions(high + hair) - actions(low - hair))[rows, entry]
        levels = high[np.abs(rise) > size / 4, k]
        _, first, counts = np.unique((levels / region.span[k]).round(8), True, return_counts=True)
        order = np.argsort(-counts)[:_MOST]
        found.append(levels[first[order[counts[order] > 1]]])
    return found
