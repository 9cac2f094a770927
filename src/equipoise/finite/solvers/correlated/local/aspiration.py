"""Newton's steps towards an equilibrium that must better the one at hand.

In a commons the best equilibria are often mixed and unstable: sweeps are driven away from them, and
descent slides past. Newton's method has no such preference once the loss is among its constraints.
"""

from __future__ import annotations

from typing import NamedTuple

from equipoise.core.arrays import Floats
from equipoise.finite.solvers.correlated.local.newton import Newton
from equipoise.finite.solvers.correlated.search import CorrelatedSearch
from equipoise.finite.solvers.search import Proposals


class AspirationSettings(NamedTuple):
    first: float = 0.01  # of the way to the bound: what a fresh start must gain
    least: float = 0.004  # the same, for a step from the best equilibrium
    patience: int = 4  # fresh starts that may fail in a row
    runs: int = 30  # in all
    work: int = 20_000  # or this over the size of the search, if that is less


ASPIRATION = AspirationSettings()


def aspire(search: CorrelatedSearch, plan: Floats, level: int) -> Proposals:
    """Start between the plan and random play. After a success, go on from it in growing strides."""
    failures, stride = 0, 0.0
    for _ in range(min(ASPIRATION.runs * level, ASPIRATION.work * level**2 // search.size)):
        climbing = stride > ASPIRATION.least
        if not climbing and failures >= ASPIRATION.patience * level:
            return
        if climbing:
            start = search.policy
        else:
            weight, stride = search.rng.uniform(0, 0.9), ASPIRATION.first
            start = weight * plan + (1 - weight) * search.random_policy()
        ceiling = search.loss - stride * (search.loss - search.floor)
        yield "Newton steps", Newton(search, start, anywhere=True).restore_within(ceiling)
        if search.accepted:
            failures, stride = 0, min(2 * stride, 1)
        elif climbing:
            stride /= 4
        else:
            failures, stride = failures + 1, 0.0
