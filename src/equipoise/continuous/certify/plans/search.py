"""One player's best deviation from a plan, by a local search from several starts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from equipoise.continuous.open_loop import passes
from equipoise.continuous.open_loop.optimiser import SETTINGS as OPTIMISER
from equipoise.continuous.open_loop.optimiser import Optimiser
from equipoise.continuous.open_loop.problem import Problem
from equipoise.continuous.open_loop.tape import ACTION, COST, LIMIT, Tape
from equipoise.core.arrays import Floats, Integers
from equipoise.core.progress import out_of_time


class _Settings(NamedTuple):
    nudge: float = 1e-3  # of the plan, in units, so that a search cannot rest on a saddle
    wiggles: tuple[float, ...] = (0.5, 1.0, 1.0, 2.0)  # of further starts, in units
    target: float = 1e-8  # the last barrier
    breach: float = 2e-8  # that counts as rounding, in units
    shifts: int = 33  # of an action at all steps, where functions have steps
    switches: int = 64  # actions that are switched on or off, one at a time
    far: float = 1e3  # units above its floor, up to which a switched action goes
    snap: float = 1e-5  # an action so near a limit, or 0, is also tried on it


_SETTINGS = _Settings()


class Found(NamedTuple):
    """The least `cost` and its `values`; and whether any search came to rest."""

    cost: float
    values: Floats
    settled: bool


def starts(problem: Problem, initial: Floats, table: Floats, rest: Floats) -> list[Floats]:
    """Inputs on the players' tape: by the plan, and then about it and about `rest` in turn."""
    rng, origin = np.random.default_rng(1), problem.players.tape.origin
    tables = [table + _SETTINGS.nudge * problem.wiggle(rng)]
    for k, size in enumerate(_SETTINGS.wiggles):
        tables.append((table if k % 2 else rest) + size * problem.wiggle(rng))
    return [problem.inputs(initial, own)[origin] for own in tables]


def best_deviation(
    problem: Problem, against: Tape, player: int, weight: float, begins: list[Floats], plan: Floats
) -> Found:
    """`begins` and `plan` are inputs on the players' tape `against`."""
    slots, own, optimiser = problem.alone(player)
    own = own.with_levels(against.levels[2 * slots.start : 2 * slots.stop])
    actions, limits, (cost,) = own.slots(ACTION), own.slots(LIMIT), own.slots(COST)
    ends = own.low, own.high, np.clip(0, own.low, own.high)
    tried, settled = [plan[slots], *(end for end in ends if np.isfinite(end[actions]).all())], False
    if problem.stepped:
        tried += _jumps(tried[0], actions.reshape(len(problem.actions), -1), ends)
    runs = [
        (
            optimiser,
            own,
            inputs[slots],
            OPTIMISER.cold if k else OPTIMISER.warm / 100,
            OPTIMISER.widths * (k % 2),
        )
        for k, inputs in enumerate(begins)
    ]
    if problem.stepped:
        # Every other run may cross a step, and so miss a gain beside the plan.
        piece = own.between_steps(passes.run(own, tried[0])[0])
        runs.append((Optimiser(piece), piece, tried[0], OPTIMISER.warm, ()))
        capped = replace(own, high=np.fmin(own.high, _far_caps(own)))
        switching = Optimiser(capped)
        runs += [
            (switching, one, tried[0], OPTIMISER.cold, ()) for one in _switched(capped, tried[0])
        ]
    for method, program, inputs, barrier, widths in runs:
        if out_of_time():
            break
        found = method.solve(program, inputs, weight, barrier, _SETTINGS.target, widths)
        settled |= program is own and found.settled and found.breach <= _SETTINGS.breach
        tried.append(snapped := found.values)
        for end in ends:
            snapped = np.where(np.abs(snapped - end) < _SETTINGS.snap, end, snapped)
        tried.append(snapped)
    plays = [passes.run(own, inputs)[0] for inputs in tried]
    allowed = [k == 0 or (play[limits] <= _SETTINGS.breach).all() for k, play in enumerate(plays)]
    costs = np.where(np.array(allowed), np.fmin([play[cost] for play in plays], np.inf), np.inf)
    return Found(float(costs.min()), plays[costs.argmin()], settled)


def _jumps(plan: Floats, actions: Integers, ends: Sequence[Floats]) -> list[Floats]:
    """Changes that slopes do not show: of one action to a limit or 0, and of one at all steps."""
    found = []
    for end in ends:
        for slot in actions[np.isfinite(end[actions])]:
            found.append(changed := plan.copy())
            changed[slot] = end[slot]
    for slots in actions.T:
        for shift in np.linspace(-2, 2, _SETTINGS.shifts) ** 3:
            found.append(changed := plan.copy())
            changed[slots] = np.clip(plan[slots] + shift, ends[0][slots], ends[1][slots])
    return found


def _far_caps(own: Tape) -> Floats:
    """For actions that have only a floor, since a cap is what holds one on it."""
    floored = (own.kinds == ACTION) & np.isfinite(own.low) & np.isinf(own.high)
    return np.where(floored, own.low + _SETTINGS.far, np.inf)


def _switched(own: Tape, plan: Floats) -> Iterator[Tape]:
    """Problems in which the same actions rest on their floors but for one, for set-up costs."""
    boxed = np.flatnonzero((own.kinds == ACTION) & np.isfinite(own.high - own.low))
    resting = plan[boxed] - own.low[boxed] < _SETTINGS.snap
    for k in np.random.default_rng(2).permutation(len(boxed))[: _SETTINGS.switches]:
        high, held = own.high.copy(), boxed[resting ^ (np.arange(len(boxed)) == k)]
        high[held] = own.low[held] + _SETTINGS.target
        yield replace(own, high=high)
