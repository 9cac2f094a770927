"""The states from which play can go on, where a deadline leaves some with no feasible action.

Backwards from the last step, each step gets the least box that holds the states with an action
that is feasible and leads into the next step's box. That is the viability kernel (Aubin, Viability
Theory, 1991) where the kernel is a box, and otherwise holds it.
"""

from __future__ import annotations

from copy import copy
from dataclasses import replace

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import Traced
from equipoise.continuous.game import probes
from equipoise.continuous.game.feasible import FeasibleMap, feasible_map
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.scenarios import overshoots
from equipoise.core.arrays import Floats
from equipoise.core.errors import InputError

_LEVELS, _ZOOMS = 33, 7  # of each scan for an end of a box; and scans, each of the last one's cell
_LINES, _LAPS = 16, 8  # that are scanned along each entry; and the most passes round a period
_FAR = 3  # regions beyond which no end is sought


def viable(game: ContinuousGame) -> ContinuousGame:
    """The inner game; if it has dead ends, a copy whose margins keep play within `bounds`."""
    game = game.inner
    if game.bounds is not None or not (game.horizon or game.period) or not 0 < game.real_size <= 3:
        return game
    return game.derived(("viable", *game.initial), lambda: _narrowed(game))


def _narrowed(game: ContinuousGame) -> ContinuousGame:
    assert game.clock is not None
    steps, size = game.clock.steps, game.states.size
    if probes.inner_actions(game, probes.judged_states(game, max(512, 16 * steps)))[1].all():
        return game
    (x, u), real = game.feasible.probes, np.flatnonzero(~game.states.integer)
    sides, entries = np.repeat([0, 1], len(real)), np.tile(real, 2)
    beyond = overshoots(game, x, u, sides, entries)

    def margins(x: Traced, u: Traced, ends: Traced) -> Traced:
        return jnp.concatenate([game.feasible.margins(x, u), beyond(x, u, ends)])

    reach = np.array([game.region.low, game.region.high]) + np.outer(
        [-_FAR, _FAR], game.region.span
    )
    reach = reach.clip(game.states.low, game.states.high)
    # An end that binds nowhere lies so far out that no play meets it.
    open_ = reach + np.outer([-1e3, 1e3], game.region.span)
    bounds, given = np.tile(open_, (steps + 1, 1, 1)), (game.action_box, game.feasible.span)
    with_ends = np.hstack([x, np.tile(reach.ravel(), (len(x), 1))])
    trial = feasible_map(
        lambda z, u: margins(z[:size], u, z[size:].reshape(2, size)), *given, with_ends, u
    )
    for _ in range(1 if game.horizon else _LAPS):
        before = bounds.copy()
        for t in reversed(range(steps)):
            ends = _ends(game, trial, reach, t, bounds[t + 1], sides, entries)
            bounds[t, sides, entries] = np.where(np.isnan(ends), open_[sides, entries], ends)
        bounds[-1] = open_ if game.horizon else bounds[0]
        if np.allclose(bounds, before, 0, 1e-7 * game.region.span):
            break
    if ((game.initial < bounds[0, 0]) | (game.initial > bounds[0, 1])).any():
        raise InputError(
            f"no play from {game.shown(game.initial)} keeps the constraints at every step"
        )

    def kept(x: Traced, u: Traced) -> Traced:
        return margins(x, u, jnp.asarray(bounds)[x[size - 1].astype(int) % steps + 1])

    narrowed, feasible = copy(game), feasible_map(kept, *given, x, u)
    vars(narrowed).pop("structure", None)
    scale = feasible.scale.copy()  # the far ends must not set the size of a margin
    scale[len(game.feasible.scale) :] = trial.scale[len(game.feasible.scale) :]
    narrowed._set(feasible=replace(feasible, scale=scale), bounds=bounds, _derived={})
    return narrowed


def _ends(
    game: ContinuousGame,
    trial: FeasibleMap,
    reach: Floats,
    step: int,
    later: Floats,
    sides: np.ndarray,
    entries: np.ndarray,
) -> Floats:
    """The last level with a feasible action towards each face; NaN if that is the face."""
    bases = probes.spread_over(game.region, _LINES if game.states.size > 2 else 2)
    if game.real_size > 1:
        corners = np.random.default_rng(0).integers(2, size=(2 * _LINES, game.states.size))
        bases = np.vstack([bases, game.region.at(np.unique(corners, axis=0))])
    bases[:, -1], rows = step, np.arange(len(sides))
    outer, inner = reach[sides, entries], reach[1 - sides, entries]
    moved = (np.arange(game.states.size) == entries[:, None])[:, None, None]
    for zoom in range(_ZOOMS):
        levels = np.linspace(outer, inner, _LEVELS).T
        x = np.where(moved, levels[..., None, None], bases).reshape(-1, game.states.size)
        z = np.hstack([x, np.tile(later.ravel(), (len(x), 1))])
        found = trial(z, np.tile(game.action_range.at(0.5), (len(x), 1)))[1]
        found = np.asarray(found.reshape(*levels.shape, -1).any(axis=2))
        if not zoom and not found.any(axis=1).all():
            raise InputError(
                f"too few states at step {step} have an action that keeps the constraints from "
                f"then on; give a terminal constraint some room, or ask for an open-loop plan"
            )
        found[:, -1] |= zoom > 0
        first = found.argmax(axis=1)
        outer, inner = levels[rows, (first - 1).clip(0)], levels[rows, first]
        if (outer == inner).all():
            break
    spare = 1e-10 * (1 - 2 * sides) * game.region.span[entries]
    return np.where(inner == reach[sides, entries], np.nan, inner + spare)
