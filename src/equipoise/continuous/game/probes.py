"""States and actions at which a continuous game is examined."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from equipoise.continuous.compiled import rowwise
from equipoise.continuous.game.modes import can_occur, occurring
from equipoise.continuous.game.spaces import Box
from equipoise.core.arrays import Floats, shown
from equipoise.core.errors import InputError

if TYPE_CHECKING:
    from equipoise.continuous.game.game import ContinuousGame

EDGE = 1e-5  # the share of a box that is left at its faces, where logarithms have no value


def spread_over(box: Box, count: int, seed: int = 0) -> Floats:
    """Points that fill a box evenly: a Latin sample, and then corners, `EDGE` inside."""
    rng = np.random.default_rng(seed)
    if 2**box.size <= count // 8:
        corners = np.array(list(product((0.0, 1.0), repeat=box.size)))
    else:
        corners = np.outer([0.0, 1.0], np.ones(box.size))
    inner = count - len(corners)
    ranks = rng.permuted(np.tile(np.arange(inner), (box.size, 1)), axis=1).T
    shares = np.vstack([(ranks + rng.random(ranks.shape)) / inner, corners])
    return box.at(np.clip(shares, EDGE, 1 - EDGE))


def judged_states(game: ContinuousGame, count: int, seed: int = 0) -> Floats:
    """States that fill the region evenly, in the modes that can occur."""
    return occurring(game, spread_over(game.region, count, seed))


def action_range(game: ContinuousGame) -> Box:
    """The action box, cut down to the actions that move the state by a few regions at most."""
    box, steps = game.action_box, 10.0 ** np.arange(-9, 10)
    base, reach = box.least, np.ones(box.size)
    towards = np.where(box.high - base >= base - box.low, 1, -1)
    for block in np.array_split(np.arange(box.size), -(-box.size // 64)):
        u = np.tile(base, (len(block), len(steps) + 1, 1))
        u[np.arange(len(block)), 1:, block] += towards[block, None] * steps
        count = u.shape[0] * u.shape[1]
        x, noise = np.tile(game.initial, (count, 1)), np.tile(game.distribution.mean, (count, 1))
        after = game.successors(x, u.reshape(count, -1), noise)[0]
        after = after.reshape(*u.shape[:2], *after.shape[1:])
        with np.errstate(invalid="ignore"):
            moved = (np.abs(after[:, 1:] - after[:, :1]) / game.region.span).max(axis=(2, 3))
        mild = np.cumprod(moved <= 1, axis=1).sum(axis=1)
        usual = np.where(np.isfinite(box.width[block]), box.width[block], 1)
        ample = np.where(np.isfinite(box.width[block]), 30, 10) * steps[mild - 1]
        reach[block] = np.where((mild > 0) & (mild < len(steps)), ample, usual)
    return Box(np.maximum(box.low, base - reach), np.minimum(box.high, base + reach))


def anywhere(game: ContinuousGame, count: int = 512) -> tuple[Floats, Floats]:
    """States of the region, the first being `initial`, with actions that may be infeasible."""
    rng = np.random.default_rng(0)
    x = np.vstack([game.initial, spread_over(game.region, count - 1)])
    x[-2:] = game.region.low, game.region.high
    u = game.action_range.at(rng.random((count, game.action_box.size)))
    base = game.action_box.least
    return x, base + (u - base) * rng.choice([1, 1, 0.1, 0.01], (count, 1))


def extreme_points(game: ContinuousGame, x: Floats, u: Floats) -> tuple[Floats, Floats]:
    """Feasible points near the probes that can occur, and as many with actions on their limits."""
    ends = game.action_range.at(np.random.default_rng(0).integers(2, size=u.shape))
    x = np.vstack([x[:-2], x[:-2]])
    u, found = game.feasible(x, np.vstack([u[:-2], ends[:-2]]))
    # On a face, where a share may be 0 over 0, the functions need have no value.
    u += 1e-9 * (game.feasible(x, game.action_range.at(np.full(u.shape, 0.5)))[0] - u)
    found &= can_occur(game, x)
    return x[found], u[found]


def inner_actions(game: ContinuousGame, x: Floats) -> tuple[Floats, np.ndarray]:
    """For each state an action well inside the feasible set, and whether there is one.

    It is the mean of the feasible actions nearest to a fixed few, so it varies smoothly with `x`.
    """
    size = game.action_box.size
    shares = np.outer([0, 0.25, 0.5, 1], np.ones(size))
    if game.feasible.packing is None:
        shares = np.vstack([shares, np.eye(size)[:12], np.random.default_rng(0).random((4, size))])
    proposals = np.tile(game.action_range.at(shares), (len(x), 1))
    u, found = game.feasible(np.repeat(x, len(shares), axis=0), proposals)
    u, found = u.reshape(len(x), len(shares), size), found.reshape(len(x), len(shares))
    mean = np.where(found[..., None], u, 0).sum(axis=1) / np.maximum(found.sum(axis=1), 1)[:, None]
    # A single row would get a compilation of its own, which only a policy's calls repay.
    rows = np.arange(len(x) + (len(x) == 1)) % max(len(x), 1)
    inner, kept = game.feasible(x[rows], mean[rows])
    inner, kept = inner[: len(x)], kept[: len(x)]
    return np.where(
        kept[:, None], inner, u[np.arange(len(x)), found.argmax(axis=1)]
    ), kept | found.any(axis=1)


def feasible_points(game: ContinuousGame, count: int, seed: int = 0) -> tuple[Floats, Floats]:
    """Up to `count` states of the region, with random actions strictly inside the feasible set."""
    rng = np.random.default_rng(seed)
    x = game.region.at(rng.uniform(0.01, 0.99, (count, game.states.size)))
    x[0] += np.where(game.states.integer, 1, 0.98) * (game.initial - x[0])
    x = occurring(game, x)
    inner, found = inner_actions(game, x)
    outer = game.feasible(x, game.action_range.at(rng.random(inner.shape)))[0]
    u = inner + rng.uniform(0.05, 0.95, (count, 1)) * (outer - inner)
    u = np.where((game.feasible.breach(x, u) <= 1e-11)[:, None], u, inner)
    return x[found], u[found]


def require_feasible(game: ContinuousGame, x: Floats, place: str) -> Floats:
    """Inner actions for the states, or an `InputError` that names one with no feasible action."""
    u, found = inner_actions(game, x)
    if not found.all():
        k = int(np.argmin(found))
        raise InputError(
            f"no feasible action was found at {place} {game.shown(x[k])}: no policy can keep the "
            f"constraints, the action limits and the state limits there, whatever the noise"
        )
    return u


def check_numbers(game: ContinuousGame, x: Floats, u: Floats) -> None:
    """Raise unless the start has a feasible action and the functions give numbers where allowed."""
    rng = np.random.default_rng(0)
    x, u = occurring(game, x[:-2]), u[:-2]
    if np.isnan(game.feasible.excess(x, u)).any():
        limits = rowwise(game.constraint_values)(x, u)
        if np.isnan(limits).any(axis=1).all():
            _refuse(game, "constraints", np.isnan(limits), x, u)
        allowed = (limits <= 0).all(axis=1)
        _refuse(game, "constraints", np.isnan(limits) & ~(limits > 0).any(axis=1)[:, None], x, u)
        after = game.step(x, u, game.distribution.draw(rng, len(x)))[1]
        _refuse(game, "dynamics", np.isnan(after) & allowed[:, None], x, u)
    start = require_feasible(game, game.initial[None], "the initial state")
    x, u = feasible_points(game, 24)
    x, u = np.vstack([x, game.initial]), np.vstack([u, start])
    rewards, after = game.step(x, u, game.distribution.draw(rng, len(x)))
    _refuse(game, "rewards" + " or terminal" * bool(game.terminal), ~np.isfinite(rewards), x, u)
    _refuse(game, "dynamics", ~np.isfinite(after), x, u)


def _refuse(game: ContinuousGame, name: str, bad: np.ndarray, x: Floats, u: Floats) -> None:
    if bad.any():
        k, entry = np.argwhere(bad)[0]
        raise InputError(
            f"{name} returns NaN or infinity in entry {entry} at x = {game.shown(x[k])}, "
            f"u = {shown(u[k])}; make it finite there, or rule that point out with "
            f"constraints or narrower boxes"
        )
