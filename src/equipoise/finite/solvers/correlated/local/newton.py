"""Newton's method on the incentive constraints of the whole game.

A step is a short change of the policy that meets the linearised constraints. It changes the
values too, so a broken incentive in one state can be mended by the values of others. Sweeps cannot
do that: they would jump to another equilibrium, and lose what descent has gained.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from equipoise.core import progress
from equipoise.core.arrays import Floats
from equipoise.finite.solvers.correlated.local.linearisation import Linearisation, Point
from equipoise.finite.solvers.correlated.local.multipliers import Constraints, short_step
from equipoise.finite.solvers.linear_program import Body, Entries, Program
from equipoise.finite.solvers.search import Search


class NewtonSettings(NamedTuple):
    exact: float = 1e-11  # the error that ends the steps
    steps: int = 25
    setbacks: int = 7  # steps in a row that may fail to cut the least error by a fifth
    rest: float = 1e-3  # a relative change of the error that ends the steps towards a goal
    # A step asks only for this share of the error to remain. The constraints of a mixed equilibrium
    # depend on each other, and their linear models may admit no point where the true ones do.
    remainder: float = 1e-3
    loose: float = 3000  # constraints with this many times the error to spare are left out
    penalty: float = 1e6  # on what a step leaves broken


NEWTON = NewtonSettings()


def _until_at_rest(steps: Iterator[tuple[Floats, float]]) -> Iterator[tuple[Floats, float]]:
    """Where the goal is out of reach the error stops moving, and each further program is wasted."""
    before = math.inf
    for policy, error in steps:
        yield policy, error
        if math.isclose(error, before, rel_tol=NEWTON.rest):
            return
        before = error


class Newton:
    """Steps from `start` that use only the recommendations that it makes, unless `anywhere`."""

    def __init__(self, search: Search, start: Floats, anywhere: bool) -> None:
        self._search, self._start = search, start
        self._linear = Linearisation(search, start, anywhere)
        self._multipliers = np.zeros(len(self._linear.rows) + self._linear.equations)

    def restore(self) -> Iterator[tuple[Floats, float]]:
        """Steps towards an equilibrium nearby, with their errors; the goal plays no part."""
        return self._iterate(self._short_step, lambda policy: ())

    def restore_within(self, ceiling: float = math.inf) -> Floats:
        """The nearest to an equilibrium within the limits and a loss of `ceiling`; small games."""

        def breaches(policy: Floats) -> tuple[float, ...]:
            loss, *excesses = self._search.goal.at(self._search.game, policy)
            return loss - ceiling, *excesses

        steps = self._iterate(lambda point, unit: self._goal_step(point, unit, ceiling), breaches)
        return min(_until_at_rest(steps), key=lambda step: step[1])[0]

    def _iterate(
        self,
        step: Callable[[Point, float], Floats | None],
        breaches: Callable[[Floats], tuple[float, ...]],
    ) -> Iterator[tuple[Floats, float]]:
        policy, least, setbacks = self._start, math.inf, 0
        for _ in range(NEWTON.steps):
            point = self._linear.at(policy)
            error = float(max([point.regrets.max(initial=0), *breaches(policy)]))
            progress.report(f"Newton steps: error {error:.1e}")
            yield policy, error
            setbacks = (setbacks + 1 + (error > 30 * least)) * (error > 0.8 * least)
            least = min(least, error)
            ended = not error > NEWTON.exact or setbacks > NEWTON.setbacks
            if ended or self._search.budget.spent or (change := step(point, error)) is None:
                return
            moved = policy + np.bincount(self._linear.rows, error * change, len(policy))
            if not np.maximum.reduceat(moved, self._search.game.offsets[:-1]).min() > 0:
                return  # a step that failed has left some state with no action
            policy = self._search.game.normalised(moved.clip(0))

    def _short_step(self, point: Point, unit: float) -> Floats | None:
        """A step that is short in the Euclidean sense, in `unit`s."""
        linear = self._linear

        def matrix(entries: Entries, width: int) -> sparse.csr_array:
            places = entries.rows, entries.columns
            return sparse.csr_array((entries.data, places), shape=(linear.equations, width))

        problem = Constraints(
            local=matrix(linear.by_policy(point), len(linear.rows)),
            shared=matrix(linear.by_value(point), self._search.layout.counts.size),
            limits=NEWTON.remainder - point.regrets / unit,
            lower=-point.policy[linear.rows] / unit,
        )
        step, multipliers = short_step(problem, self._multipliers / unit, self._search.budget)
        self._multipliers = unit * multipliers
        return step

    def _goal_step(self, point: Point, unit: float, ceiling: float) -> Floats | None:
        """The step of least absolute sum that also heeds the goal, in `unit`s.

        The variables: rises and falls of probabilities, changes of values, and the error left.
        """
        linear, search = self._linear, self._search
        count, top, values = len(linear.rows), len(point.regrets), search.layout.counts.size
        by_policy, by_value = linear.by_policy(point), linear.by_value(point)
        equations, sizes = np.zeros(linear.equations - top), [2 * count, values, 1]
        room = np.where(point.regrets < -NEWTON.loose * unit, np.inf, -point.regrets / unit)
        highest = np.full(sum(sizes), np.inf)
        highest[count : 2 * count] = point.policy[linear.rows] / unit
        rates, base = linear.measures(point.policy)
        body = Body(
            entries=[
                by_policy,
                Entries(by_policy.rows, count + by_policy.columns, -by_policy.data),
                by_value._replace(columns=2 * count + by_value.columns),
                Entries(np.arange(top), np.full(top, 2 * count + values), -np.ones(top)),
            ],
            rows=(np.append(np.full(top, -np.inf), equations), np.append(room, equations)),
            columns=(np.repeat([0, -np.inf, NEWTON.remainder], sizes), highest),
            cost=np.repeat([1.0, 0.0, NEWTON.penalty], sizes),
            rates=np.hstack([rates, -rates, np.zeros((len(rates), values + 1))]),
            base=base,
            unit=unit,
        )
        answer = Program(search.budget, warm=False).minimise_goal(
            search.goal, body, weight=0.0, ceiling=ceiling, penalty=NEWTON.penalty
        )
        if answer.status != "optimal":
            return None
        return answer.point[:count] - answer.point[count : 2 * count]
