"""Start the interior-point method, and run it to its end."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from equipoise.continuous.open_loop import interior_point, passes
from equipoise.continuous.open_loop.interior_point import CONVERGED, RUNNING, Barriers, Point
from equipoise.continuous.open_loop.kkt import system_of
from equipoise.continuous.open_loop.tape import ACTION, COST, LIMIT, RAMP, STATE, Tape
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time


class _Settings(NamedTuple):
    """For a tape whose slots, and whose cost for each action, are of about the size 1."""

    cold: float = 0.1  # the first barrier
    warm: float = 1e-4  # and that from a point near the answer
    exact: float = 1e-10  # the last
    enough: float = 1e-6  # a run that gets stuck below this barrier has still found the answer
    penalties: tuple[float, ...] = (1e4, 1e7)  # of a breach; the next is tried if one is left
    breach: float = 1e-8
    steps: int = 400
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

    def solve(
        self,
        program: Tape,
        inputs: Floats,
        weights: Floats | float = 1.0,
        barrier: float = SETTINGS.cold,
        target: float = SETTINGS.exact,
    ) -> Outcome:
        """From the inputs in `inputs`, with the costs times their `weights`."""
        found = None
        for penalty in SETTINGS.penalties:
            point = self._start(program, inputs, weights, barrier, penalty)
            last = self._run(program, point, barrier, target, penalty)
            found = last if found is None or last.breach < found.breach / 2 else found
            if found.breach <= max(SETTINGS.breach, target) or out_of_time():
                break
            inputs = found.values if np.isfinite(found.values).all() else inputs
        assert found is not None
        return found

    def finish(self, program: Tape, rough: Outcome) -> Outcome:
        """Go on from an outcome that had a coarse target."""
        point = Point(*(part.copy() for part in rough.point))
        return self._run(program, point, rough.barrier, SETTINGS.exact, rough.penalty)

    def _start(
        self, program: Tape, inputs: Floats, weights: Floats | float, barrier: float, penalty: float
    ) -> Point:
        values, actions, own = inputs.copy(), self._actions, self._choosers or program
        low, high, room = program.low[actions], program.high[actions], math.sqrt(barrier) / 10
        inside = np.minimum(room, (high - low) / 4)
        values[actions] = np.clip(values[actions], low + inside, high - inside)
        local = np.zeros((len(program), 4))
        passes.forward(program.code, passes.CLIPPED, barrier, values, local)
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
        self, program: Tape, point: Point, barrier: float, target: float, penalty: float
    ) -> Outcome:
        codes, status, left = (
            (program.code, (self._choosers or program).code),
            RUNNING,
            SETTINGS.steps,
        )
        trial = Point(*(part.copy() for part in point))
        rounds = int(max(SETTINGS.work / (1 + len(self.system.constants)), 20))
        while status == RUNNING and left > 0 and not (left < SETTINGS.steps and out_of_time()):
            status, barrier, taken = interior_point.iterate(
                *codes,
                self.system,
                self._barriers,
                point,
                trial,
                barrier,
                target,
                penalty,
                min(rounds, left),
            )
            point, trial, left = *((trial, point) if taken % 2 else (point, trial)), left - taken
        duals, kinks = np.zeros(len(program)), self._barriers.kinks
        duals[self._limits] = point.prices[self._barriers.bounds :][: len(self._limits)]
        duals[kinks] = point.local[kinks, 0]
        cost = point.values[self._costs].sum()
        breach = point.values[self._limits].max(initial=0)
        cost, breach = (float(own) if math.isfinite(own) else math.inf for own in (cost, breach))
        return Outcome(point, barrier, penalty, status == CONVERGED, cost, breach, duals)
