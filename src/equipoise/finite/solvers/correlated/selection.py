"""Equilibrium selection: the stages that turn an equilibrium, or nothing, into a better one."""

from __future__ import annotations

import math

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Floats
from equipoise.finite.solvers.correlated.column_generation import generate_columns
from equipoise.finite.solvers.correlated.local import descent
from equipoise.finite.solvers.correlated.local.newton import Newton
from equipoise.finite.solvers.correlated.local.passes import DESCENT
from equipoise.finite.solvers.correlated.proximal.sweeper import Sweeper
from equipoise.finite.solvers.correlated.search import SIZES, CorrelatedSearch
from equipoise.finite.solvers.search import Proposals


def hold_values(search: CorrelatedSearch, policy: Floats) -> Proposals:
    """The best of the equilibria that have the values of this one."""
    if not search.wide:
        progress.report("choosing among equilibria with these values")
        choice = Sweeper(search, policy).holding_values()
        yield "choice at fixed values", generate_columns(search, choice, policy).policy


def sweep_from(search: CorrelatedSearch, plan: Floats) -> Proposals:
    """Settle at an equilibrium near the plan, where that comes about quickly."""
    goal, game = search.goal, search.game
    if search.wide or len(goal.discounts) > 1 or not search.judge.has_objective:
        return
    sweeper = Sweeper(search, plan)
    slopes = goal.gradients(goal.measures(game, search.policy))[0]
    sweeper.lean(goal.costs @ slopes / max(1, np.abs(slopes).sum()), goal.discounts[0])
    if search.loss_of(sweeper.memory.policy) >= search.loss:
        return  # settling would only give up more
    sweeper.break_ties(search.rng)
    if sweeper.settle(search.slack, sweeps=150, stamina=10):
        yield "proximal sweeps", sweeper.memory.policy
        yield from hold_values(search, sweeper.memory.policy)


def reach_floor(search: CorrelatedSearch, policy: Floats, anywhere: bool) -> Proposals:
    """Look near this policy for an equilibrium that is optimal and within the limits."""
    ceiling = search.floor if search.judge.has_objective else math.inf
    yield "Newton steps", Newton(search, policy, anywhere).restore_within(ceiling)


def descend_and_finish(
    search: CorrelatedSearch, level: int, origin: Floats | None = None, plan: Floats | None = None
) -> Proposals:
    """Descend from fresh starts, or gently from `origin`, and make the results exact.

    A higher `level` affords more. With a `plan`, the fresh starts lie near it.
    """
    passes = descent.affordable(search, DESCENT.passes * level, level**2)
    # Without Newton's steps, what descent gains survives only where equilibria leave much room.
    roomy = search.wide or not search.layout.informed
    by_newton = search.size <= (SIZES.newton / 15 if search.wide else SIZES.newton) * level**2
    if search.judge.given.horizon and not roomy:
        # Its steps mend a state through the values after it, and the last states have none.
        by_newton = search.size <= SIZES.medium * level**2
    if passes < SIZES.passes or not (by_newton or roomy):
        return
    schedule = descent.SEARCH if roomy or search.size <= SIZES.medium else descent.FIRM
    finishes = [_as_it_is] + [_by_newton] * by_newton + [_by_release]
    least, most = (2, 4) if search.size <= SIZES.small and origin is None else (1, 1)
    start, kept = search.judge.rank, False
    for attempt in range(1, most + 1):
        before = search.judge.rank
        if origin is None:
            # A choice starts from the same policies, whatever the stages before it have drawn.
            fixed = search.has_equilibrium and not search.varied
            rng = np.random.default_rng([search.seed, level, attempt]) if fixed else None
            policy = search.random_policy(rng)
            if plan is not None:
                policy += DESCENT.leaning * (plan - policy)
            policy = descent.descend(search, policy, schedule, passes)
        else:
            policy = descent.descend(search, origin, descent.ADAPT, passes)
        reached = search.loss_of(policy)
        for finish in finishes:
            done = search.certified and (search.judge.rank < before or search.loss <= reached)
            if not (done or search.budget.spent):
                yield from finish(search, policy, passes)
        kept |= search.certified and search.loss <= reached + DESCENT.kept
        if search.budget.spent:
            return
        if kept and attempt >= least:
            break
    if search.judge.rank < start and search.has_equilibrium:
        yield from hold_values(search, search.policy)


def _as_it_is(search: CorrelatedSearch, start: Floats, passes: int) -> Proposals:
    yield "descent", start


def _by_newton(search: CorrelatedSearch, start: Floats, passes: int) -> Proposals:
    tiny, small = search.size <= SIZES.tiny, search.size <= SIZES.small
    if small and search.loss_of(start) < search.floor + DESCENT.near_floor:
        yield from reach_floor(search, start, anywhere=False)
    newton = Newton(search, start, anywhere=tiny)
    if tiny or (small and search.has_limits):
        yield "descent", newton.restore_within()
        return
    yield from restore(search, newton, "descent")


def restore(search: CorrelatedSearch, newton: Newton, method: str) -> Proposals:
    """Take Newton's steps until the certifier passes one."""
    for stepped, error in newton.restore():
        # The gap averages over play, so it is often within the tolerance before the worst state is.
        if error <= 30 * search.tolerance:
            yield method, stepped
            if search.accepted:
                return
        if error <= search.slack:
            if search.has_limits:  # the steps may have crossed one by a little
                yield from hold_values(search, stepped)
            return


def follow(search: CorrelatedSearch, start: Floats) -> Proposals:
    """An equilibrium near `start`. Newton's steps keep to its branch; sweeps jump at its end."""
    yield "start", start
    if not search.has_equilibrium:
        yield from repair(search, start)


def mend(search: CorrelatedSearch, plan: Floats) -> Proposals:
    """An equilibrium near a pure plan. Descent mixes it first, or Newton's steps have no room."""
    passes = descent.affordable(search, DESCENT.passes, 1)
    yield from repair(search, descent.descend(search, plan, descent.MEND, passes))


def repair(search: CorrelatedSearch, start: Floats) -> Proposals:
    """An equilibrium near a policy that is none."""
    before = search.judge.rank
    yield from restore(search, Newton(search, start, anywhere=False), "Newton steps")
    if not (search.has_equilibrium and search.judge.rank < before):
        sweeper = Sweeper(search, start)
        sweeper.break_ties(search.rng)
        settled = sweeper.settle(search.slack, 1500, stamina=300)
        yield "proximal sweeps", sweeper.sharpened() if settled else sweeper.memory.policy


def _by_release(search: CorrelatedSearch, start: Floats, passes: int) -> Proposals:
    """Let the incentives have their way, and leave to sweeps what is still broken."""
    yield "descent", (released := descent.descend(search, start, descent.RELEASE, passes // 3))
    if search.accepted or search.wide:
        return
    # Sweeps keep a part of the gain, and which part is a matter of luck.
    for policy in start, released:
        sweeper = Sweeper(search, policy)
        sweeper.break_ties(search.rng)
        if not sweeper.settle(search.slack, 100):
            return
        yield "descent, then proximal sweeps", sweeper.memory.policy
