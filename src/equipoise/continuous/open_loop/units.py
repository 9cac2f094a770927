"""The sizes of a game's quantities, from random play, so that no answer depends on its units."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.spaces import Box
from equipoise.continuous.open_loop import passes
from equipoise.continuous.open_loop.tape import LIMIT, PRODUCT, RAMP, STEP
from equipoise.continuous.open_loop.transcription import Transcript
from equipoise.core.arrays import Floats

_SAMPLES, _EARLY = 9, 10  # random plays, and their steps that set the states' units
_VAST = 100  # a wider box may only be a way to say that there is no limit
_PROBES = 1e-7, 1e-1, 1e5, 1e11  # of a box
_GROUPS = 32  # of actions that are probed apart, since each may have its own unit
_ROUNDING = 1e-13


class Units(NamedTuple):
    """Typical changes of the `states` (S,), `actions` (A,) and `constraints` (T, C).

    `costs` (N,) are for one action, and `least` (N,) of each player's smallest term in all steps.
    """

    states: Floats
    actions: Floats
    constraints: Floats
    costs: Floats
    least: Floats


def units_of(game: ContinuousGame, whole: Transcript) -> tuple[Units, Floats]:
    """Also each slot's unit. States are drawn afresh at each step, since play may run away."""
    rng, program = np.random.default_rng(0), whole.tape
    usual, limits = _usual_actions(game, whole), game.states
    inputs = np.zeros((_SAMPLES, len(program)))
    inputs[:, whole.states] = game.initial
    inputs[:, whole.actions] = usual.at(rng.random((_SAMPLES, *whole.actions.shape)))
    early = [passes.run(program, own)[0][whole.states[: _EARLY + 1]] for own in inputs]
    states = _first_positive(_spread(np.array(early)).max(axis=0), np.abs(game.initial), 1)
    states = np.minimum(states, limits.span)
    reach = np.clip([game.initial - 2 * states, game.initial + 2 * states], limits.low, limits.high)
    inputs[:, whole.states] = rng.uniform(reach[0], reach[1], (_SAMPLES, *whole.states.shape))
    kinked = np.isin(program.kinds, (RAMP, STEP))
    runs = (passes.run(program, own, passes.HELD) for own in inputs)
    sizes = _spread(np.array([np.where(kinked, local[:, 3], values) for values, local in runs]))
    sizes[whole.states], sizes[whole.actions] = states, usual.span / 4
    terms = abs(program.arguments[::2]).multiply(np.where(program.kinds == STEP, 1, sizes)).tocsr()
    units = _first_positive(sizes, terms.sum(axis=1), 1)

    paid = terms[whole.costs].tocoo()
    least, steps = np.full(len(whole.costs), np.inf), len(whole.actions)
    np.minimum.at(least, paid.row[paid.data > 0], paid.data[paid.data > 0])
    counts = steps * np.bincount(game.owners)
    found = Units(
        states,
        units[whole.actions[0]],
        units[whole.constraints],
        units[whole.costs] / np.sqrt(counts),
        _first_positive(steps * least, 1),
    )
    return found, np.where((program.kinds < PRODUCT) | kinked, units, 1)


def _usual_actions(game: ContinuousGame, whole: Transcript) -> Box:
    """The action box, with vast sides cut to where the game changes by its own size."""
    box, rng = game.action_box, np.random.default_rng(0)
    inputs, reach = np.zeros(len(whole.tape)), box.width.copy()
    inputs[whole.states], inputs[whole.actions] = game.initial, box.least
    way = np.where(box.high > box.least, 1, -1) * np.where(np.isinf(reach), 1, reach)
    for vast in map(np.flatnonzero, (np.isinf(reach), np.isfinite(reach) & (reach > _VAST))):
        for group in np.array_split(vast, min(len(vast), _GROUPS)) if len(vast) else ():
            move, slots = np.zeros(len(inputs)), whole.actions[:, group]
            move[slots] = way[group] * rng.random(slots.shape)
            size = _felt_size(whole, inputs, move) or 1 / np.abs(way[group]).max()
            reach[group] = _linear_size(whole, inputs, move, size) * np.abs(way[group])
    return Box(np.maximum(box.low, box.least - reach), np.minimum(box.high, box.least + reach))


@np.errstate(all="ignore")
def _felt_size(whole: Transcript, inputs: Floats, move: Floats) -> float | None:
    """The multiple of `move` that changes the typical limit or atom by its own size."""
    watched = (whole.tape.kinds == LIMIT) | (whole.tape.kinds >= PRODUCT)
    rest = passes.run(whole.tape, inputs)[1][watched, 3]
    shares = np.full(len(rest), np.inf)
    for probe in _PROBES:  # a small one is lost in the rounding of a large stock
        after = passes.run(whole.tape, inputs + probe * move)[1][watched, 3]
        felt = np.isinf(shares) & (np.abs(after - rest) > _ROUNDING * np.abs(rest))
        shares[felt] = probe * np.abs(rest / (after - rest))[felt]
    shares = shares[np.isfinite(shares) & (shares > 0)]
    return 2 * float(np.median(shares)) if len(shares) else None


@np.errstate(all="ignore")
def _linear_size(whole: Transcript, inputs: Floats, move: Floats, size: float) -> float:
    """`size`, or a far larger one at which a cost first bends or a limit is first reached."""
    limits = whole.tape.slots(LIMIT)
    rest = passes.run(whole.tape, inputs)[0]
    for factor in 10.0 ** np.arange(1, 20):
        near, far = (passes.run(whole.tape, inputs + k * factor * size * move)[0] for k in (1, 2))
        start, first, second = rest[whole.costs], near[whole.costs], far[whole.costs]
        allowed = np.abs(first - start) / 10 + _ROUNDING * np.abs(start)
        linear = (np.abs(second - 2 * first + start) <= allowed).all()
        if not linear or ((rest[limits] < 0) & ~(near[limits] < 0)).any():
            return float(factor * size) if factor > _VAST else size
    return size


def _spread(samples: Floats) -> Floats:
    """The median distance between successive samples, of those that are finite."""
    with np.errstate(invalid="ignore"):
        changes = np.sort(np.abs(np.diff(samples, axis=0)), axis=0)
    middle = np.isfinite(changes).sum(axis=0, keepdims=True) // 2
    return np.nan_to_num(np.take_along_axis(changes, middle, axis=0)[0], posinf=0)


def _first_positive(*choices: Floats | float) -> Floats:
    found = np.asarray(choices[-1], float)
    for choice in choices[-2::-1]:
        found = np.where(np.isfinite(choice) & (np.asarray(choice) > 0), choice, found)
    return found
