"""A plan for all players at once: by one trajectory problem, or by their joint conditions."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from equipoise.continuous.open_loop import passes
from equipoise.continuous.open_loop.optimiser import SETTINGS, Optimiser, Outcome
from equipoise.continuous.open_loop.players import SEVERAL
from equipoise.continuous.open_loop.problem import Problem
from equipoise.continuous.open_loop.tape import ACTION, COST, Tape
from equipoise.core.arrays import Floats

_SLIGHT = 1e-3  # a cost per action so far below its unit is solved again in a smaller one


class Planner:
    """`potential` is the game's tape with each term of the costs shared out among its payers.

    If all who move a term pay it alike, that is an exact potential, whose least point is an
    equilibrium (Monderer and Shapley, "Potential Games", 1996). Otherwise it only finds a start.

    Attributes:
        linear: Whether the dynamics and the constraints are.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, program = problem, problem.tape
        self.potential = _shared_out(problem)
        self.linear = program.linear

    @cached_property
    def exact(self) -> bool:
        """Whether the potential has the players' own gradients, whatever its atoms' slopes."""
        return self.agrees(np.random.default_rng(0).uniform(0.1, 0.5, (len(self.potential), 4)))

    def agrees(self, local: Floats) -> bool:
        """Whether it has them where the atoms have these derivatives."""
        own = self._problem.players.tape
        theirs = passes.gradient(own, local[own.origin], 1.0 * (own.kinds == COST))
        ours = passes.gradient(self.potential, local, 1.0 * (self.potential.kinds == COST))
        actions = own.kinds == ACTION
        return bool(np.allclose(theirs[actions], ours[own.origin[actions]], 1e-9, 1e-9))

    def minimised(self, inputs: Floats, barrier: float, target: float) -> Outcome:
        return self.together.solve(self.potential, inputs, 1.0, barrier, target)

    def completed(self, rough: Outcome) -> tuple[Outcome, float]:
        """From the potential's least point to an equilibrium; also the costs' weight in it."""
        found = self.together.finish(self.potential, rough)
        if found.breach <= SETTINGS.breach and not self.agrees(found.point.local):
            return self.jointly(found.values, SETTINGS.warm)
        return self._sharpened(self.together, self.potential, found)

    def jointly(self, inputs: Floats, barrier: float) -> tuple[Outcome, float]:
        program = self._problem.tape
        return self._sharpened(
            self._joint, program, self._joint.solve(program, inputs, 1.0, barrier)
        )

    def _sharpened(
        self, optimiser: Optimiser, program: Tape, found: Outcome
    ) -> tuple[Outcome, float]:
        """Random play sets the units, so a big penalty can dwarf what sensible play pays."""
        problem, weight = self._problem, 1.0
        for _ in range(3):
            stakes = self._sizes @ np.abs(found.values)
            size = weight * stakes.sum() / problem.actions.size
            if not 0 < size < _SLIGHT or found.breach > SETTINGS.breach:
                break
            heavier = weight / max(size, _SLIGHT**2)
            again = optimiser.solve(program, found.values, heavier, SETTINGS.warm)
            if not again.settled or again.breach > SETTINGS.breach:
                break
            found, weight = again, heavier
        return found, weight

    @cached_property
    def _sizes(self) -> sparse.csr_array:
        return abs(self._problem.tape.arguments[2 * self._problem.costs])

    @cached_property
    def together(self) -> Optimiser:
        return Optimiser(self.potential)

    @cached_property
    def _joint(self) -> Optimiser:
        return Optimiser(self._problem.tape, self._problem.players.tape)


def _shared_out(problem: Problem) -> Tape:
    program, owners = problem.tape, problem.owners
    readers, read = program.edges
    movers = problem.movers[read]
    paid = program.kinds[readers] == COST
    payers = np.bincount(read[paid], minlength=len(program))[read]
    shares = np.where(movers == SEVERAL, 1 / payers.clip(2), movers == owners[readers])
    arguments = program.arguments.copy()
    arguments.data *= np.where(paid, shares, 1)
    return replace(program, arguments=arguments)
