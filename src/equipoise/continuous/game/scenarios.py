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
from equipoise.core.arrays import Floats, Integers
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
    sides, entries = np.nonzero(_at_risk(game, x, u))
    stated, ends = game.constraint_values, np.array([game.states.low, game.states.high])
    if not len(entries):
        return stated
    beyond = overshoots(game, x, u, sides, entries)
    return lambda x, u: jnp.concatenate([stated(x, u), beyond(x, u, ends)])


def overshoots(
    game: ContinuousGame, x: Floats, u: Floats, sides: Integers, entries: Integers
) -> Function:
    """A function of (x, u, ends (2, S)): how far next states may pass these sides of the `ends`."""
    worst = _worst_levels if game.distribution.listed is None else _worst_values
    noises, scenarios, limits = worst(game, x, u, 2.0 * sides - 1, entries)
    sides, entries, lottery, draws_lots = (
        sides[limits],
        entries[limits],
        game.lottery,
        game.stated.draws_lots,
    )

    def beyond(x: Traced, u: Traced, ends: Traced) -> Traced:
        after, chances = jax.vmap(lottery, (None, None, 0))(x, u, jnp.asarray(noises))
        past = (2.0 * sides - 1)[:, None] * (
            after[scenarios, :, entries] - ends[sides, entries, None]
        )
        if draws_lots:  # an outcome that has no chance may lie anywhere
            past = jnp.where(chances[scenarios] > 0, past, jnp.minimum(past, 0))
        return past.ravel()

    return beyond


def _worst_levels(
    game: ContinuousGame, x: Floats, u: Floats, sides: Floats, entries: Integers
) -> tuple[Floats, Integers, Integers]:
    """Values of the noise; and pairs of one of them and a limit for which it may be worst."""
    rises, falls, bends = _effects(game, x, u)
    wanted: list[Floats] = []
    rows = []
    for limit, (side, entry) in enumerate(zip(sides, entries, strict=True)):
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
            rows.append((_merge(wanted, levels), limit))
    shares, (scenarios, limits) = np.nan_to_num(wanted, nan=0.5), np.transpose(rows)
    return (1 - shares) * game.distribution.low + shares * game.distribution.high, scenarios, limits


def _worst_values(
    game: ContinuousGame, x: Floats, u: Floats, sides: Floats, entries: Integers
) -> tuple[Floats, Integers, Integers]:
    """The same for categorical noise: each of its values that is worst at some probe."""
    assert game.distribution.listed is not None
    values = game.distribution.listed.nodes
    probes = int(np.clip(100_000 // len(values), 8, len(x)))
    points = (np.repeat(rows[:probes], len(values), axis=0) for rows in (x, u))
    after = game.successors(*points, np.tile(values, (probes, 1)))[0][..., entries] * sides
    after = np.nan_to_num(after, nan=-np.inf).reshape(probes, len(values), -1, len(entries))
    worst = after.argmax(axis=1).reshape(-1, len(entries))
    pairs = np.unique(worst * len(entries) + np.arange(len(entries)))
    chosen, scenarios = np.unique(pairs // len(entries), return_inverse=True)
    return values[chosen], scenarios, pairs % len(entries)


def _at_risk(game: ContinuousGame, x: Floats, u: Floats) -> np.ndarray:
    """(2, S): the limits that the dynamics are not proved to keep by themselves, as a clip does.

    No small change of an action mends a whole entry, so its limit counts only if a probe breaks it.
    """
    limits, whole = np.array([game.states.low, game.states.high]), game.states.integer
    risky = np.isfinite(limits)
    if whole.any():
        noise = game.distribution.draw(np.random.default_rng(0), len(x))
        after, chances = game.successors(x, u, noise)
        after = after[chances > 0].round()
        risky &= ~whole | np.array([after < limits[0], after > limits[1]]).any(axis=1)
    if not risky.any() or game.structure.form(game.lottery) <= SMOOTH:
        return np.asarray(risky)
    actions = np.array([game.action_box.low, game.action_box.high])
    ranges = range_of(game.lottery, limits, actions, game.distribution.support)
    low, high = ranges.reshape(2, -1, game.states.size)
    return np.asarray(risky & np.array([low < limits[0], high > limits[1]]).any(axis=1))


def _effects(game: ContinuousGame, x: Floats, u: Floats) -> tuple[np.ndarray, ...]:
    """Whether each noise entry ever raises, lowers or bends back each next state: (W, S) each."""
    chance = game.distribution
    rises, falls, bends = np.zeros((3, chance.size, game.states.size), bool)
    if not chance.felt or not np.isfinite([game.states.low, game.states.high]).any():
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
        after = game.successors(np.tile(x, repeats), np.tile(u, repeats), np.concatenate(noise))[0]
        change = np.diff(after.reshape(len(block), -1, 5, *after.shape[1:]), axis=2)
        up, down = ((sign * change > 1e-12 * game.region.span).any(axis=2) for sign in (1, -1))
        rises[block], falls[block], bends[block] = (
            a.any(axis=(1, 2)) for a in (up, down, up & down)
        )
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
    usual = game.successors(x, u, np.tile(chance.mean, (len(x), 1)))[0]
    allowed = (rowwise(game.constraint_values)(x, u) <= 0).all(axis=1)[:, None, None]
    allowed = (allowed | ~allowed.any()) & (usual >= game.states.low) & (usual <= game.states.high)
    for side, k in np.argwhere(np.isinf(chance.support)):
        noise = np.tile(chance.mean, (len(x), 1))
        noise[:, k] += 1e6 * ((chance.low, chance.high)[side][k] - chance.mean[k])
        after = game.successors(x, u, noise)[0]
        if (outside := allowed & ((after < game.states.low) | (after > game.states.high))).any():
            probe, _, entry = np.argwhere(outside)[0]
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
                f"{game.shown(x[probe])}; {remedy}, clip the state in dynamics, or make the limit "
                f"infinite and give a region"
            )
