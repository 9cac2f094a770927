"""Ways to turn an equilibrium, or nothing, into a better equilibrium."""

from __future__ import annotations

import math

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Floats
from equipoise.finite import evaluation
from equipoise.finite.solvers.correlated import column_generation as mixtures
from equipoise.finite.solvers.correlated.local import descent
from equipoise.finite.solvers.correlated.local.linearisation import Linearisation
from equipoise.finite.solvers.correlated.local.newton import Newton, closest
from equipoise.finite.solvers.correlated.sweeps import settling
from equipoise.finite.solvers.correlated.sweeps.sweeper import Sweeper, nearest_equilibria
from equipoise.finite.solvers.correlated.task import SMALL, TINY, Task

# Newton's steps take time cubic in states times players, and memory quadratic.
_NEWTON_VALUES = 2000
_MOST_VALUES = 8000
_NEWTON_SIZE = 80_000
_OFF_PATH = 1e-12
_NEAR_FLOOR = 1e-3
_KEPT = 0.02  # a finish that loses more than this of what descent reached calls for another try
_STUCK = 3e-4  # descent leaves more error than this only in a state with no equilibrium nearby


def hold_values(task: Task, policy: Floats) -> None:
    """Offer the best of the equilibria that have the values of this one."""
    if not task.wide:
        progress.report("choosing among equilibria with these values")
        choice = settling.holding_values(Sweeper(task, policy))
        mixture = mixtures.best_mixture(task.game, task.goal, choice, policy, task.budget)
        task.search.offer("choice at fixed values", mixture.policy)


def threaten(task: Task, plan: Floats) -> None:
    """Offer a trigger strategy: the plan where its own play goes, the best equilibrium elsewhere.

    Where the state shows a deviation, as in a repeated game, this sustains cooperation.
    """
    game = task.game
    on_path = evaluation.visitation(game, plan) > _OFF_PATH
    if not on_path.all():
        task.search.offer(
            "trigger strategy", np.where(on_path[game.row_states], plan, task.search.policy)
        )


def sweep_from(task: Task, plan: Floats) -> None:
    """Settle at an equilibrium near the plan, where that comes about quickly."""
    goal, game, search = task.goal, task.game, task.search
    if task.wide or len(goal.discounts) > 1 or not search.has_objective:
        return
    sweeper = Sweeper(task, plan)
    prices = goal.prices(goal.measures(goal.occupancies(game, search.policy)))[0]
    settling.lean(sweeper, goal.costs @ prices / max(1, np.abs(prices).sum()), goal.discounts[0])
    if goal.at(game, sweeper.memory.policy)[0] >= search.loss:
        return  # settling would only give up more
    settling.break_ties(sweeper, task.rng)
    if settling.settle(sweeper, task.slack, sweeps=150, stamina=10):
        search.offer("proximal sweeps", settled := sweeper.memory.policy)
        if not search.over:
            hold_values(task, settled)


def reach_floor(task: Task, policy: Floats, anywhere: bool) -> None:
    """Look near this policy for an equilibrium that is optimal and within the limits."""
    search = task.search
    steps = Newton(task, policy, anywhere).restore_within(
        policy, search.floor if search.has_objective else math.inf
    )
    search.offer("Newton steps", closest(steps))


def polish(task: Task) -> None:
    """Go on to a local optimum, by linear programs in a trust region."""
    search, radius = task.search, 0.1
    newton = Newton(task, search.policy, anywhere=True)
    for _ in range(15):
        loss, moved = search.loss, newton.improve(search.policy, radius)
        if moved is None or abs(task.goal.at(task.game, moved)[0] - loss) < 1e-10:
            return
        restored = closest(newton.restore_within(moved))
        better = task.goal.at(task.game, restored)[0] < loss - 1e-10
        taken = better and search.offer("descent", restored)
        radius = min(2 * radius, 1.0) if taken else radius / 5
        if search.over or radius < 1e-4:
            return


def descend_and_finish(task: Task, level: int) -> None:
    """Descend from fresh starts, and make the results exact. A higher `level` affords more."""
    search, values = task.search, task.game.action_counts.size
    # Few values leave time for more actions, unless a single state is slow.
    spare = 1 if task.wide else np.clip(_NEWTON_VALUES / values, 1, 4)
    by_newton = bool(task.size <= _NEWTON_SIZE * spare * level**2)
    by_newton &= values <= min(_NEWTON_VALUES * level, _MOST_VALUES)
    passes = descent.affordable(task, (2500 if by_newton else 1000) * level, level**2)
    # Without Newton's steps, what descent gains survives only where equilibria leave much room.
    roomy = task.wide or not task.model.informed
    if passes < 300 or not (by_newton or roomy or level > 1 or not search.certified):
        return
    finishes = [_as_it_is] * roomy + [_by_newton] * by_newton + [_by_release]
    least, most = (2, 4) if task.size <= SMALL else (1, 1)
    start, kept = search.rank, False
    for attempt in range(1, most + 1):
        before = search.rank
        policy = descent.descend(task, task.random_policy(), descent.SEARCH, passes)
        reached = task.goal.at(task.game, policy)[0]
        for finish in finishes:
            done = search.certified and (search.rank < before or search.loss <= reached)
            if not (done or task.budget.spent):
                finish(task, policy, passes)
        kept |= search.certified and search.loss <= reached + _KEPT
        if search.over or (kept and attempt >= least):
            break
    if search.rank < start and search.has_equilibrium and not search.over:
        hold_values(task, search.policy)


def _as_it_is(task: Task, policy: Floats, _passes: int) -> None:
    task.search.offer("descent", policy)


def _by_newton(task: Task, start: Floats, passes: int) -> None:
    search, tiny, small = task.search, task.size <= TINY, task.size <= SMALL
    policy = start if tiny else _freed(task, start, passes)
    if policy is None:
        return
    if small and task.goal.at(task.game, policy)[0] < search.floor + _NEAR_FLOOR:
        reach_floor(task, policy, anywhere=False)
    if search.over:
        return
    newton = Newton(task, policy, anywhere=tiny)
    if tiny or (small and task.concept.subject_to):
        search.offer("descent", closest(newton.restore_within(policy)))
        return
    for stepped, error in newton.restore(policy):
        # The gap averages over play, so it is often within the tolerance before the worst state is.
        if error <= 30 * search.tolerance and search.offer("descent", stepped) and search.certified:
            return
        if error <= task.slack:
            if task.concept.subject_to:  # the steps may have crossed a limit by a little
                hold_values(task, stepped)
            return


def _freed(task: Task, policy: Floats, passes: int) -> Floats | None:
    """Make the states that are stuck jump, and let the others adapt; None if that fails."""
    stuck = np.zeros(len(task.game.states), bool)
    for tries_left in reversed(range(5)):
        regrets = Linearisation(task, policy, anywhere=False).worst_regrets(policy)
        if regrets.max() <= _STUCK * (1 if tries_left else 2):
            return policy
        if tries_left:
            stuck |= regrets > 0.3 * regrets.max()
            jumped = nearest_equilibria(task, policy, 0.3 * regrets.max())
            policy = descent.descend(task, jumped, descent.ADAPT, passes // 4, stuck)
    return None


def _by_release(task: Task, policy: Floats, passes: int) -> None:
    """Let the incentives have their way, and leave to sweeps what is still broken."""
    search = task.search
    released = descent.descend(task, policy, descent.RELEASE, passes // 3)
    if (search.offer("descent", released) and search.certified) or task.wide:
        return
    # Sweeps keep a part of the gain, and which part is a matter of luck.
    for start in policy, released:
        sweeper = Sweeper(task, start)
        settling.break_ties(sweeper, task.rng)
        if not settling.settle(sweeper, task.slack, 100):
            return
        search.offer("descent, then proximal sweeps", sweeper.memory.policy)
