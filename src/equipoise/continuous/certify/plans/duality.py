"""A proof, by weak duality, of the least that each player can pay against the others' plans.

For any multipliers, the least of a player's Lagrangian is no more than its least cost. If each
atom's weight in it has the sign of that atom's curvature, the atom lies above its tangent. What is
left is a quadratic, which must be convex where the linear dynamics hold (Boyd and Vandenberghe,
Convex Optimization, 2004, chapter 5). Wrong multipliers only make the bound loose.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from equipoise.continuous.open_loop import kkt, passes, tape
from equipoise.continuous.open_loop.problem import Problem
from equipoise.continuous.open_loop.tape import ACTION, COST, LIMIT, POWER, PRODUCT, RAMP, Tape
from equipoise.core.arrays import Floats

_ROUNDING = 1e-12  # of a weight, as a share of the player's scale
_FLAT, _STIFF = 1e-8, 1e-6  # a curvature that counts as rounding; the give of a linear equation
_LEVEL = 1e-7  # a slope that counts as rounding, as a share of the smallest term of a cost
_NEAR = 1e-3  # an action so near a limit, in its unit, rests on it


class Prover:
    """`hopeful` marks the players whose problems have no term that bends both ways."""

    def __init__(self, problem: Problem) -> None:
        self._system, own = problem.apart.system, problem.players.tape
        self._owners, self._count = problem.players.owners, len(problem.costs)
        self._actions, self._costs = own.slots(ACTION), own.slots(COST)
        self._slightest = problem.units.least / problem.money / len(problem.actions)
        self._limits, self._ramps = own.slots(LIMIT), own.slots(RAMP)
        squares = (own.kinds == POWER) & (own.powers == 2)
        self._curved = np.flatnonzero((own.kinds > PRODUCT) & ~squares)
        self._signs, self._if_positive = _curvatures(
            own.kinds[self._curved], own.powers[self._curved]
        )
        (readers, read), factors = own.edges, own.arguments.data
        concave = readers[(own.kinds[readers] == LIMIT) & squares[read] & (factors < 0)]
        # A square or a product of a curve is convex only if the curve keeps its sign.
        signed = own.powers % 2 == 0
        signed &= (own.kinds == PRODUCT) | (own.kinds == POWER)
        of_curves = readers[signed[readers] & own.bent[read] & ~_never_negative(own)[read]]
        doubtful = np.concatenate([concave, of_curves, self._curved[self._signs == 0]])
        self.hopeful = self._each(doubtful, np.ones(len(doubtful))) == 0
        equations = self._system.equation
        self._loose = equations[(equations >= 0) & ((own.kinds == LIMIT) | own.bent)]
        self._pivots = np.zeros(len(self._system.signs), int)  # the slot of each
        for places in self._system.variable, equations:
            self._pivots[places[places >= 0]] = np.flatnonzero(places >= 0)

    @np.errstate(all="ignore")
    def least_costs(self, own: Tape, inputs: Floats, duals: Floats, scales: Floats) -> Floats:
        """(N,), or minus infinity without a proof. It is tight near each player's best `inputs`."""
        limits, ramps, curved, actions = self._limits, self._ramps, self._curved, self._actions
        values, local = passes.run(own, inputs)
        weights = np.zeros(len(own))
        weights[self._costs] = 1 / scales
        weights[limits] = duals[limits].clip(0) / scales[self._owners[limits]]
        local[ramps, 0], local[curved, 2] = duals[ramps].clip(0, 1), 0
        slopes = passes.gradient(own, local, weights)[actions]
        wrong = ~(weights[curved] * self._signs >= -_ROUNDING)
        if self._if_positive.any():
            wrong |= self._if_positive & ~(own.least_arguments()[curved] >= 0)
        below = values[ramps] - local[ramps, 0] * local[ramps, 3]
        lost = self._each(ramps, weights[ramps].clip(0) * below)
        lost -= self._each(
            limits, np.where(weights[limits] > 0, weights[limits] * values[limits], 0)
        )

        rooms = np.abs(values[actions] - np.where(slopes > 0, own.low[actions], own.high[actions]))
        falls = np.where(slopes == 0, 0, np.abs(slopes) * rooms)
        free, level = np.where(rooms < _NEAR, 0, slopes), _LEVEL * self._slightest / scales
        convex, decrements = self._quadratic(local, weights, free, level)
        resting = self._each(actions, np.where(rooms < _NEAR, falls, 0))
        lost += np.fmin(self._each(actions, falls), resting + decrements)
        proved = self.hopeful & convex & (self._each(curved, wrong) == 0) & np.isfinite(lost)
        return np.where(proved, values[self._costs] - scales * lost, -np.inf)

    def _quadratic(
        self, local: Floats, weights: Floats, slopes: Floats, level: Floats
    ) -> tuple[Floats, Floats]:
        """Whether each player's quadratic is convex, and how far it can fall with these slopes.

        It can fall without end if, along a flat direction, more of them is left than `level`.
        """
        system = self._system
        numbers, step = np.empty(len(system.constants)), np.zeros(len(system.signs))
        kkt.assemble(system, local, weights, numbers)
        numbers[: len(step)] += np.where(system.signs > 0, _FLAT, -_STIFF)
        numbers[self._loose] = -1e100
        kkt.factorise(system.pattern, numbers)
        convex = self._each(self._pivots, np.sign(numbers[: len(step)]) - system.signs) == 0
        step[places := system.variable[self._actions]] = slopes
        kkt.substitute(system.pattern, numbers, step)
        left = (system.signs > 0) & ~(_FLAT * np.abs(step) <= level[self._owners[self._pivots]])
        falls = np.abs(self._each(self._actions, slopes * step[places])) / 2
        return convex, np.where(self._each(self._pivots, left) == 0, falls, np.inf)

    def _each(self, slots: np.ndarray, amounts: np.ndarray) -> Floats:
        return np.bincount(self._owners[slots], amounts, self._count).astype(float)


def _never_negative(own: Tape) -> np.ndarray:
    even = (own.kinds == POWER) & (own.powers % 2 == 0)
    low = np.where(even | np.isin(own.kinds, (RAMP, tape.EXP, tape.SOFTPLUS)), 0, own.low)
    return np.asarray((low >= 0) | (replace(own, low=low).least_arguments() >= 0))


def _curvatures(kinds: np.ndarray, powers: Floats) -> tuple[Floats, np.ndarray]:
    """1 for convex and -1 for concave where the atom has a value; and if that needs a >= 0."""
    concave = (kinds == tape.LOG) | (kinds == POWER) & (powers > 0) & (powers < 1)
    convex = np.isin(kinds, (tape.EXP, tape.SOFTPLUS, RAMP, POWER)) & ~concave
    whole = (kinds == POWER) & (powers % 1 == 0)
    return 1.0 * convex - concave, whole & ((powers < 0) | (powers % 2 == 1))
