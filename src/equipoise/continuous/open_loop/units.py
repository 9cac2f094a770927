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
_PROBE = 1e-7  # of a box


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
    """The action box, with vast sides cut to where limits and atoms change by their own size."""
    box, program, rng = game.action_box, whole.tape, np.random.default_rng(0)
    inputs, reach = np.zeros(len(program)), box.width.copy()
    inputs[whole.states], inputs[whole.actions] = game.initial, box.least
    watched = (program.kinds == LIMIT) | (program.kinds >= PRODUCT)
    way = np.where(box.high > box.least, 1, -1) * np.where(np.isinf(reach), 1, reach)
    for group in np.isinf(reach), np.isfinite(reach) & (reach > _VAST):
        if group.any():
            moved = inputs.copy()
            moved[whole.actions] += _PROBE * group * way * rng.random(whole.actions.shape)
            rest, after = (passes.run(program, own)[1][watched, 3] for own in (inputs, moved))
            with np.errstate(all="ignore"):
                shares = _PROBE * np.abs(rest / (after - rest))
            shares = shares[np.isfinite(shares) & (shares > 0)]
            reach[group] = 2 * np.median(shares) * np.abs(way[group]) if len(shares) else 1
    return Box(np.maximum(box.low, box.least - reach), np.minimum(box.high, box.least + reach))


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
