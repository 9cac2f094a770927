"""Start the interior-point method, and run it to its end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from equipoise.continuous.open_loop import interior_point, passes
from equipoise.continuous.open_loop.interior_point import CONVERGED, RUNNING
from equipoise.continuous.open_loop.kkt import system_of
from equipoise.continuous.open_loop.newton import Barriers, Point
from equipoise.continuous.open_loop.tape import (
    ACTION,
    COST,
    LIMIT,
    PRODUCT,
    RAMP,
    STATE,
    STEP,
    Code,
    Tape,
)
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time


class _Settings(NamedTuple):
    """For a tape whose slots, and whose cost for each action, are of about the size 1."""

    cold: float = 0.1  # the first barrier
    rough: float = 1e-3  # the last, where runs are only to be compared
    warm: float = 1e-4  # and that from a point near the answer
    exact: float = 1e-10  # the last
    enough: float = 1e-6  # a run that gets stuck below this barrier has still found the answer
    penalties: tuple[float, ...] = (1e4, 1e7, 1e10)  # of a breach; the next is tried if one is left
    breach: float = 1e-8
    heavy: float = 100  # the weight of a kink
    widths: tuple[float, ...] = (4, 2, 1, 0.5, 0.2, 0.05, 0.01)  # that let a far step be felt
    retreats: tuple[float, ...] = (1, 0.99, 0.5, 0.1, 0.01, 1e-4)  # of a start that meets NaN
    steps: int = 400
    rough_steps: int = 150
    work: float = 3e7  # entries of the factor visited between looks at the clock


SETTINGS = _Settings()


@dataclass(frozen=True, eq=False)
class Outcome:
    """Where a run ended. `duals` has the multipliers of limits and the slopes of ramps, by slot."""

    point: Point
    barrier: float
    penalty: float
    converged: bool
    cost: float
    breach: float
    duals: Floats

    @property
    def values(self) -> Floats:
        return self.point.values

    @property
    def settled(self) -> bool:
        return self.converged or self.barrier < SETTINGS.enough


class Optimiser:
    """Minimises the sum of a tape's costs. With `choosers`, it solves their joint conditions.

    It serves every tape of the same pattern and factors, whatever its levels and inputs.
    """

    def __init__(self, program: Tape, choosers: Tape | None = None) -> None:
        self.system, self._choosers = system_of(program, choosers), choosers
        own, actions = choosers or program, program.slots(ACTION)
        floors, caps = (actions[np.isfinite(end[actions])] for end in (program.low, program.high))
        limits = np.flatnonzero((program.kinds == LIMIT) & program.moving)
        self._actions, self._floors, self._caps, self._limits = actions, floors, caps, limits
        self._costs, self._own_costs = program.slots(COST), own.slots(COST)
        self._own_limits = np.flatnonzero((own.kinds == LIMIT) & own.moving)
        self._shared = np.searchsorted(limits, self.system.origin[self._own_limits])
        self._own_states = own.slots(STATE)
        variable, equation = self.system.variable, self.system.equation
        self._barriers = Barriers(
            np.concatenate([variable[floors], variable[caps], equation[limits], equation[limits]]),
            np.repeat([1.0, -1, 1, -1], [len(floors), len(caps), len(limits), len(limits)]),
            len(floors) + len(caps),
            np.flatnonzero((program.kinds == RAMP) & program.moving),
        )
        self._steps = np.flatnonzero((program.kinds == STEP) & program.moving)
        self._sharp = np.flatnonzero(np.isin(program.kinds, (RAMP, STEP)) & ~program.moving)
        others = (program.kinds > PRODUCT) & program.moving & (program.powers != 2)
        self._eager = program.linear and not others.any()
        self._paid = abs(program.arguments[2 * self._costs][:, self._barriers.kinks])

    def solve(
        self,
        program: Tape,
        inputs: Floats,
        weights: Floats | float = 1.0,
        barrier: float = SETTINGS.cold,
        target: float = SETTINGS.exact,
        widths: Sequence[float] = (),
    ) -> Outcome:
        """From the inputs in `inputs`, with the costs times their `weights`.

        Steps in the functions are first rounded off over each of the `widths` in turn.
        """
        for width in widths if len(self._steps) else ():
            point = self._start(program, inputs, weights, barrier, SETTINGS.penalties[0], width)
            inputs = self._run(
                program, point, barrier, SETTINGS.warm, SETTINGS.penalties[0], width
            ).values
            barrier = SETTINGS.warm
        point = self._start(program, inputs, weights, barrier, SETTINGS.penalties[0])
        while barrier > SETTINGS.enough and not np.isfinite(point.values.sum()):
            barrier /= 100  # a kink that is rounded off widely can leave the domain of a root
            point = self._start(program, inputs, weights, barrier, SETTINGS.penalties[0])
        found = self._run(program, point, barrier, target, SETTINGS.penalties[0])
        return self._insisting(program, found, target)

    def finish(self, program: Tape, rough: Outcome) -> Outcome:
        """Go on from an outcome that had a coarse target."""
        point = Point(*(part.copy() for part in rough.point))
        found = self._run(program, point, rough.barrier, SETTINGS.exact, rough.penalty)
        return self._insisting(program, found, SETTINGS.exact)

    def _insisting(self, program: Tape, found: Outcome, target: float) -> Outcome:
        """Raise the price of a breach while one is left, and that lessens it."""
        weights = found.point.weights[self._own_costs]
        for penalty in SETTINGS.penalties:
            if (
                found.breach <= max(SETTINGS.breach, target)
                or target >= SETTINGS.rough
                or out_of_time()
            ):
                break
            if penalty > found.penalty:
                point = self._start(program, found.values, weights, SETTINGS.cold, penalty)
                last = self._run(program, point, SETTINGS.cold, target, penalty)
                if not last.breach < 0.99 * found.breach:
                    break
                found = last
        return found

    def _code(self, program: Tape, weights: Floats, width: float) -> Code:
        """A kink that a cost weighs heavily, as a penalty does, is rounded off the less.

        One that no action moves stays sharp: the first state may sit exactly on it.
        """
        if not len(self._steps) + len(self._barriers.kinks) + len(self._sharp):
            return program.code
        powers, kinks = program.powers.copy(), self._barriers.kinks
        powers[self._steps], powers[kinks] = width, weights @ self._paid / SETTINGS.heavy
        powers[self._sharp] = -1
        return program.code._replace(powers=powers)

    def _start(
        self,
        program: Tape,
        inputs: Floats,
        weights: Floats | float,
        barrier: float,
        penalty: float,
        width: float = 0,
    ) -> Point:
        values, actions, own = inputs.copy(), self._actions, self._choosers or program
        low, high, room = program.low[actions], program.high[actions], math.sqrt(barrier) / 10
        inside = np.minimum(room, (high - low) / 4)
        values[actions] = np.clip(values[actions], low + inside, high - inside)
        local = np.zeros((len(program), 4))
        code = self._code(program, weights + np.zeros(len(self._costs)), width)
        rest, wanted = np.clip(0, low, high), values[actions]
        for share in SETTINGS.retreats:
            values[actions] = rest + share * (wanted - rest)
            passes.forward(code, passes.CLIPPED, barrier, values, local)
            if np.isfinite(values.sum()):
                break
        floors, caps, limits = self._floors, self._caps, self._limits
        rooms = np.fmax(np.abs(values[limits]), room)
        prices = barrier / rooms
        gaps = values[floors] - program.low[floors], program.high[caps] - values[caps]
        slacks = np.concatenate([*gaps, rooms, barrier / (penalty - prices)])
        held = np.zeros(len(own))
        held[self._own_costs], held[self._own_limits] = weights, prices[self._shared]
        if barrier < SETTINGS.cold:
            pulls = np.empty(len(own))
            passes.backward(own.code, passes.PLAYED, local, self.system.origin, held, pulls)
            if not np.abs(held[self._own_states]).max(initial=0) < penalty:  # unstable dynamics
                held[self._own_states] = 0
        return Point(values, local, held, slacks, barrier / slacks)

    def _run(
        self,
        program: Tape,
        point: Point,
        barrier: float,
        target: float,
        penalty: float,
        width: float = 0,
    ) -> Outcome:
        code = self._code(program, point.weights[self._own_costs], width)
        tapes = code, (self._choosers or program).code, self.system, self._barriers
        left = most = SETTINGS.steps if target < SETTINGS.rough else SETTINGS.rough_steps
        trial, status = Point(*(part.copy() for part in point)), RUNNING
        rounds = int(max(SETTINGS.work / (1 + len(self.system.constants)), 20))
        while status == RUNNING and left > 0 and not (left < most and out_of_time()):
            status, barrier, taken = interior_point.iterate(
                tapes, point, trial, barrier, target, penalty, min(rounds, left), self._eager
            )
            point, trial, left = *((trial, point) if taken % 2 else (point, trial)), left - taken
        duals, kinks = np.zeros(len(program)), self._barriers.kinks
        duals[self._limits] = point.prices[self._barriers.bounds :][: len(self._limits)]
        duals[kinks] = point.local[kinks, 0]
        cost = point.values[self._costs].sum()
        breach = point.values[self._limits].max(initial=0)
        cost, breach = (float(own) if math.isfinite(own) else math.inf for own in (cost, breach))
        return Outcome(point, barrier, penalty, status == CONVERGED, cost, breach, duals)
