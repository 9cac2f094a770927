"""Damped best replies, for games with kinks or steps, or in which a stationary point is no peak."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.continuous.control.whole.replies import Replies
from equipoise.continuous.control.whole.stage import Stage
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time, report


class _Settings(NamedTuple):
    rounds: int = 400
    patience: int = 12  # rounds without a lower regret, after which steps shorten
    paces: tuple[tuple[float, float], ...] = (1, 0.03), (0.7, 0.1), (0.5, 0.3), (0.25, 1)
    renewal: int = 8  # rounds after which the ranges and branch points of the search are renewed


_SETTINGS = _Settings()


def iterate_replies(
    stage: Stage, actions: Floats, values: Floats, goals: Floats
) -> tuple[Floats, Floats, bool]:
    """The best actions and values found, and whether their regrets are within `goals` (P,).

    At each pace, actions go a share of the way to their best replies, and values take one implicit
    step with some inertia. Like players reply at once, which keeps them alike; others in turn.
    """
    space, players = stage.space, range(len(stage.controls))
    rows, paces = np.arange(len(space)), iter(_SETTINGS.paces)
    (share, inertia), nearest, least, lowest, stalled = (
        next(paces),
        (actions, values),
        np.inf,
        np.inf,
        0,
    )
    for count in range(_SETTINGS.rounds):
        if count % _SETTINGS.renewal == 0:
            searches = [Replies(stage, i, actions, goals[i] / 4) for i in players]
        after, misses = actions.copy(), []
        for i, free in enumerate(stage.controls):
            before = after if space.symmetry.trivial else actions
            best, q, held = searches[i].best(before, values)
            if share < 1:  # but not into a valley, such as a fixed cost makes
                part, found = stage.feasible(i, rows, (before + share * (best - before))[:, None])
                worth = stage.q_values(i, rows, part, values)[:, 0]
                with np.errstate(invalid="ignore"):
                    rises = found[:, 0] & (worth - held >= 0.9 * share * (q - held))
                best = np.where(rises[:, None], part[:, 0], best)
            after[:, free], own = best[:, free], values[space.slots[:, i]]
            miss = np.maximum(np.abs(q - own), np.abs(held - own)) - 1e-11 * np.abs(own)
            misses.append(miss[space.occurs] / goals[i])
        worst, mean = np.max(misses), np.mean(misses)
        report(f"best replies, round {count + 1}: {worst:.3g} times the regret that is sought")
        if worst < least:
            nearest, least = (actions, values), worst
        lowest, stalled = (mean, 0) if mean < 0.95 * lowest else (lowest, stalled + 1)
        if stalled > _SETTINGS.patience * (1 + inertia):
            (share, inertia), lowest, stalled = next(paces, (0, 0)), np.inf, 0
        if worst <= 1 or not share or out_of_time():
            break
        after, found = stage.game.feasible(space.states, after)
        actions = space.tied(np.where(found[:, None], after, actions))
        pull = inertia * (stage.game.horizon is None) * min(1, worst / 100)
        values = stage.evaluate(stage.chain(actions), values, pull)[0]
    return *nearest, least <= 1
