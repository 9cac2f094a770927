"""State limits as constraints on actions: the few values of the noise that are worst for them."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import Traced, rowwise
from equipoise.continuous.game.form import SMOOTH
from equipoise.continuous.game.intervals import range_of
from equipoise.core.arrays import Floats, shown
from equipoise.core.errors import InputError

if TYPE_CHECKING:
    from equipoise.continuous.game.game import ContinuousGame, Function

_MOST_PER_LIMIT = 256


def robust_margins(game: ContinuousGame, x: Floats, u: Floats) -> Function:
    """The stated constraints, then the state limits under their worst noise.

    That is found by moving each noise entry through its range at the probes (x, u).
    An entry that always pushes a state one way is set to that end. One whose effect changes sign
    is tried at both ends, and one that is not monotone at inner levels too.
    """
    _refuse_unbounded_noise(game, x, u)
    rises, falls, bends = _effects(game, x, u)
    wanted: list[Floats] = []
    rows = []
    for side, limits, open_limits in zip(
        (-1.0, 1.0), (game.states.low, game.states.high), _at_risk(game), strict=True
    ):
        for entry in np.flatnonzero(open_limits):
            up, down = rises[:, entry], falls[:, entry]
            levels = np.where(up | down, up == (side > 0), np.nan)
            open_ = np.flatnonzero(up & down)
            choices = [np.linspace(0, 1, 9 if bends[k, entry] else 2) for k in open_]
            if np.prod([float(len(choice)) for choice in choices]) > _MOST_PER_LIMIT:
                raise InputError(
                    f"{len(open_)} noise entries push state {entry} either way, too many to find "
                    f"the worst case; state its limit in constraints and make it infinite in states"
                )
            for chosen in product(*choices):
                levels[open_] = chosen
                rows.append((_merge(wanted, levels), entry, side, limits[entry]))
    stated, transition = game.constraint_values, game.transition
    if not rows:
        return stated
    shares = np.nan_to_num(wanted, nan=0.5)
    noises = (1 - shares) * game.distribution.low + shares * game.distribution.high
    scenarios, entries, sides, ends = map(np.array, zip(*rows, strict=True))

    def margins(x: Traced, u: Traced) -> Traced:
        after = jax.vmap(transition, (None, None, 0))(x, u, jnp.asarray(noises))
        return jnp.concatenate([stated(x, u), sides * (after[scenarios, entries] - ends)])

    return margins


def _at_risk(game: ContinuousGame) -> np.ndarray:
    """(2, S): the limits that the dynamics are not proved to keep by themselves, as a clip does."""
    limits = np.array([game.states.low, game.states.high])
    if game.structure.form(game.transition) <= SMOOTH:
        return np.isfinite(limits)
    actions = np.array([game.action_box.low, game.action_box.high])
    low, high = range_of(game.transition, limits, actions, game.distribution.support)
    return np.array([low < limits[0], high > limits[1]])


def _effects(game: ContinuousGame, x: Floats, u: Floats) -> tuple[np.ndarray, ...]:
    """Whether each noise entry ever raises, lowers or bends back each next state: (W, S) each."""
    chance = game.distribution
    rises, falls, bends = np.zeros((3, chance.size, game.states.size), bool)
    if not chance.random or not np.isfinite([game.states.low, game.states.high]).any():
        return rises, falls, bends
    probes = max(4, min(len(x), 4096 // chance.size))
    x, u = np.repeat(x[:probes], 5, axis=0), np.repeat(u[:probes], 5, axis=0)
    others = np.repeat(chance.draw(np.random.default_rng(0), len(x) // 5), 5, axis=0)
    for block in np.array_split(np.arange(chance.size), -(-chance.size * len(x) // 2048)):
        if not len(block):
            continue
        noise = np.tile(others, (len(block), 1, 1))
        for row, k in enumerate(block):
            noise[row, :, k] = np.resize(np.linspace(chance.low[k], chance.high[k], 5), len(x))
        repeats = (len(block), 1)
        after = game.step(np.tile(x, repeats), np.tile(u, repeats), np.concatenate(noise))[1]
        change = np.diff(after.reshape(len(block), -1, 5, game.states.size), axis=2)
        up, down = ((sign * change > 1e-12 * game.region.width).any(axis=2) for sign in (1, -1))
        rises[block], falls[block], bends[block] = up.any(1), down.any(1), (up & down).any(1)
    return rises, falls, bends


def _merge(wanted: list[Floats], levels: Floats) -> int:
    """The index of a scenario that has these levels (NaN: any), filled in or added for them."""
    for index, known in enumerate(wanted):
        if not (np.abs(known - levels) > 0).any():
            wanted[index] = np.fmax(known, levels)
            return index
    wanted.append(levels.copy())
    return len(wanted) - 1


def _refuse_unbounded_noise(game: ContinuousGame, x: Floats, u: Floats) -> None:
    """Raise if noise without a bound can carry a state past its limit from a probe (x, u)."""
    chance = game.distribution
    if np.isfinite(chance.support).all() or np.isinf([game.states.low, game.states.high]).all():
        return
    usual = game.step(x, u, np.tile(chance.mean, (len(x), 1)))[1]
    allowed = (rowwise(game.constraint_values)(x, u) <= 0).all(axis=1, keepdims=True)
    allowed = (allowed | ~allowed.any()) & (usual >= game.states.low) & (usual <= game.states.high)
    for side, k in np.argwhere(np.isinf(chance.support)):
        noise = np.tile(chance.mean, (len(x), 1))
        noise[:, k] += 1e6 * ((chance.low, chance.high)[side][k] - chance.mean[k])
        after = game.step(x, u, noise)[1]
        if (outside := allowed & ((after < game.states.low) | (after > game.states.high))).any():
            probe, entry = np.argwhere(outside)[0]
            may = "may be" if chance.sampled else "is"
            remedy = (
                "state the bounds of its draws with Sampler(function, low, high)"
                if chance.sampled
                else "use bounded noise such as Uniform"
            )
            raise InputError(
                f"no policy can keep state {entry} within its limits [{game.states.low[entry]:g}, "
                f"{game.states.high[entry]:g}]: noise entry {k} {may} unbounded "
                f"{('below', 'above')[side]} and would carry it out from the state "
                f"{shown(x[probe])}; {remedy}, clip the state in dynamics, or make the limit "
                f"infinite and give a region"
            )
