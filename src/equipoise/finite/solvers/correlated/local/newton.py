"""Newton's method on the incentive constraints of the whole game.

A step changes the policy and the values together, so a broken incentive in one state can be mended
by the values of others. Sweeps cannot do that: they would jump to another equilibrium, and lose
what descent has gained.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from equipoise.core import progress
from equipoise.core.arrays import Floats
from equipoise.finite.solvers import goal_program
from equipoise.finite.solvers.correlated.local import interior
from equipoise.finite.solvers.correlated.local.linearisation import Linearisation, Point
from equipoise.finite.solvers.correlated.task import Task
from equipoise.finite.solvers.goal_program import Body, Entries
from equipoise.finite.solvers.program import Program

_EXACT = 1e-11
_STEPS = 10
# A step asks only for this share of the error to remain. The constraints of a mixed equilibrium
# depend on each other, and their linear models may admit no point where the true ones do.
_REMAINDER = 1e-3
_LOOSE = 3000  # constraints with this many times the error to spare are left out of a step
_PENALTY = 1e6

Steps = Iterator[tuple[Floats, float]]  # each policy, and the most by which it breaks a constraint


def closest(steps: Steps) -> Floats:
    return min(steps, key=lambda step: step[1])[0]


class Newton:
    """Steps that use only the recommendations that `policy` already makes, unless `anywhere`."""

    def __init__(self, task: Task, policy: Floats, anywhere: bool = False) -> None:
        self._task, self._linear = task, Linearisation(task, policy, anywhere)
        self._program = Program(task.budget, warm=False)

    def restore(self, policy: Floats) -> Steps:
        """Steps towards an equilibrium nearby; the goal plays no part."""

        def error_at(point: Point) -> float:
            return float(point.regrets.max(initial=0))

        return self._iterate(policy, error_at, self._short_step)

    def restore_within(self, policy: Floats, ceiling: float = math.inf) -> Steps:
        """The same, within the goal's limits and with a loss up to `ceiling`. For small games."""

        def error_at(point: Point) -> float:
            loss, *excesses = self._task.goal.at(self._task.game, point.policy)
            return float(max(point.regrets.max(initial=0), loss - ceiling, *excesses))

        def step(point: Point, error: float) -> Floats | None:
            return self._goal_step(point, error, ceiling)

        return self._iterate(policy, error_at, step)

    def improve(self, policy: Floats, radius: float) -> Floats | None:
        """The step of at most `radius` in each probability that lowers the loss most."""
        change = self._goal_step(self._linear.at(policy), radius, None)
        return None if change is None else self._moved(policy, change)

    def _iterate(
        self,
        policy: Floats,
        error_at: Callable[[Point], float],
        step: Callable[[Point, float], Floats | None],
    ) -> Steps:
        least, setbacks = math.inf, 0
        for _ in range(_STEPS):
            point = self._linear.at(policy)
            error = error_at(point)
            progress.report(f"Newton steps: error {error:.1e}")
            yield policy, error
            setbacks += (error > 0.5 * least) + (error > 10 * least)
            least = min(least, error)
            if error <= _EXACT or setbacks > 3 or self._task.budget.spent:
                return
            if (change := step(point, error)) is None:
                return
            policy = self._moved(policy, change)

    def _moved(self, policy: Floats, change: Floats) -> Floats:
        moved = policy.copy()
        moved[self._linear.rows] += change
        return self._task.game.normalised(moved.clip(0))

    def _short_step(self, point: Point, unit: float) -> Floats | None:
        linear, close = self._linear, point.regrets >= -_LOOSE * unit
        kept = np.concatenate([close, np.ones(len(linear.states) - len(close), bool)])

        def matrix(entries: Entries, width: int) -> sparse.csr_array:
            places = entries.rows, entries.columns
            return sparse.csr_array((entries.data, places), shape=(len(kept), width))[kept]

        problem = interior.Constraints(
            local=matrix(linear.by_policy(point), len(linear.rows)),
            shared=matrix(linear.by_value(point), self._task.game.action_counts.size),
            states=linear.states[kept],
            limits=_REMAINDER - point.regrets[close] / unit,
            lower=-point.policy[linear.rows] / unit,
        )
        step = interior.short_step(problem, _REMAINDER, self._task.budget)
        return None if step is None else unit * step

    def _goal_step(self, point: Point, unit: float, ceiling: float | None) -> Floats | None:
        """Mend the constraints under a `ceiling`; with none, lower the loss within `unit`.

        The variables, in `unit`s: rises and falls of probabilities, changes of values, and the
        error that remains.
        """
        linear, mending = self._linear, ceiling is not None
        count, top = len(linear.rows), len(point.regrets)
        values = self._task.game.action_counts.size
        by_policy, by_value = linear.by_policy(point), linear.by_value(point)
        equations, free = np.zeros(len(linear.states) - top), np.full(values, np.inf)
        room = np.where(point.regrets < -_LOOSE * unit, np.inf, -point.regrets / unit)
        reach = math.inf if mending else 1.0
        falls = (point.policy[linear.rows] / unit).clip(0, reach)
        rates, base = linear.measures(point.policy)
        body = Body(
            entries=[
                by_policy,
                Entries(by_policy.rows, count + by_policy.columns, -by_policy.data),
                by_value._replace(columns=2 * count + by_value.columns),
                Entries(np.arange(top), np.full(top, 2 * count + values), -np.ones(top)),
            ],
            rows=(np.append(np.full(top, -np.inf), equations), np.append(room, equations)),
            columns=(
                np.concatenate([np.zeros(2 * count), -free, [_REMAINDER * mending]]),
                np.concatenate([np.full(count, reach), falls, free, [np.inf]]),
            ),
            cost=np.repeat([1.0 if mending else 1e-7, 0.0, _PENALTY], [2 * count, values, 1]),
            rates=np.hstack([rates, -rates, np.zeros((len(rates), values + 1))]),
            base=base,
            unit=unit,
        )
        answer = goal_program.minimise(
            self._program,
            self._task.goal,
            body,
            weight=0.0 if mending else 1.0,
            ceiling=math.inf if ceiling is None else ceiling,
            penalty=_PENALTY,
        )
        if answer.status != "optimal":
            return None
        return unit * (answer.point[:count] - answer.point[count : 2 * count])
