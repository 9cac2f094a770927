"""Feasible points at which a kink, a step, a tie or a rare event would show."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from equipoise.continuous.game import probes
from equipoise.continuous.game.form import SMOOTH
from equipoise.continuous.game.game import ContinuousGame
from equipoise.core.arrays import Floats, Integers

_SLACK = 1e-11  # the relative breach that still counts as feasible
_ASIDE = 1e-9  # of an entry's range: nearer a branch point, two forms of one test can round apart


def telling_points(
    game: ContinuousGame, rng: np.random.Generator, focus: Integers, branching: bool
) -> tuple[Floats, Floats]:
    """Points z = (x, u) and their noise, one for each column of `focus`.

    Most have the entries in that column set in turn to an end of their range, 0, another entry's
    value or, with `branching`, one side of a point where the game's functions branch.
    """
    count, states, chance = focus.shape[1], game.states.size, game.distribution
    x, u = probes.feasible_points(game, int(np.clip(10_000 / game.action_box.size, 8, 64)))
    z = np.hstack([x, u])[np.arange(count) % len(x)]
    size, rows = z.shape[1], np.arange(count)
    boxes = game.region, game.action_range, chance.standard
    low, high = np.hstack([(box.low, box.high) for box in boxes])
    draw = rng.standard_normal if chance.normal else rng.random
    points = np.hstack([z, draw((count, chance.standard.size))])

    def keep_if_feasible(changed: Floats) -> None:
        kept = feasible(game, changed[:, :size])
        points[kept] = changed[kept]

    # Some points have all actions alike: as low as can be, as high, or tied anywhere between.
    alike, shares = points.copy(), np.clip(rng.uniform(-1, 2, (count, 1))[::8], 0, 1)
    alike[::8, states:size] = game.feasible(z[::8, :states], game.action_range.at(shares))[0]
    keep_if_feasible(alike)
    branching_noise = branching and chance.random and chance.readable
    for entry in [*focus, *rng.integers(size, len(low), (2 * branching_noise, count))]:
        other = np.where(rng.random(count) < 0.5, rng.integers(size, size=count), focus[-1])
        anywhere = rng.uniform(low[entry], high[entry])
        choices = [anywhere, low[entry], high[entry], 0 * anywhere, points[rows, other]]
        levels = np.choose(rng.integers(len(choices), size=count), choices)
        levels = np.where(rows % 4 == 1, anywhere, np.clip(levels, low[entry], high[entry]))
        if branching:
            chosen = (rows % 4 != 1) & ((entry >= size) | (rng.random(count) < 0.6))
            sides = _sides(game, rng, points[chosen], entry[chosen], low, high)
            levels[chosen] = np.where(np.isnan(sides), levels[chosen], sides)
        changed = points.copy()
        changed[rows, entry] = np.where(rng.random(count) < 0.9, levels, points[rows, entry])
        keep_if_feasible(changed)
    noise = chance.drawn_at(points[:, size:]) if branching_noise else chance.draw(rng, count)
    return points[:, :size], noise


def may_branch(game: ContinuousGame, function: Callable[..., Any]) -> bool:
    """Whether a function of (x, u, noise) may have a kink or a step, even inside a sampler."""
    in_noise = game.structure.form(function, of_noise=True)
    return max(game.structure.form(function), in_noise) > SMOOTH or bool(
        in_noise and game.distribution.sampled
    )


def feasible(game: ContinuousGame, z: Floats) -> np.ndarray:
    x, u = np.hsplit(z, [game.states.size])
    return np.asarray(game.states.contains(x) & (game.feasible.breach(x, u) <= _SLACK))


def _sides(
    game: ContinuousGame,
    rng: np.random.Generator,
    points: Floats,
    entry: Integers,
    low: Floats,
    high: Floats,
) -> Floats:
    """For each point, a level of its `entry` beside a branch point; NaN if there is none."""
    width, states = high - low, game.states.size
    # Play may leave the region, and meet a threshold beyond it.
    low = np.append(np.maximum(game.states.low, (low - 3 * width)[:states]), low[states:])
    high = np.append(np.minimum(game.states.high, (high + 3 * width)[:states]), high[states:])
    low, high, rows = low[entry], high[entry], np.arange(len(entry))
    found = game.structure.branches.along(points, entry, low, high)[:, 1]
    picked = (np.isfinite(found).sum(axis=1) * rng.random(len(rows))).astype(int)
    aside = rng.choice([-_ASIDE, _ASIDE], len(rows)) * width[entry]
    return np.asarray(np.clip(found[rows, picked] + aside, low, high))
