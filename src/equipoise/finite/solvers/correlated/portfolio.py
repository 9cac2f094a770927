"""Which stage runs when: first find an equilibrium, then choose among equilibria.

Every choice of stage rests on the game and on counted work, never on the clock, so one seed gives
one answer unless the time limit cuts the search short.
"""

from __future__ import annotations

import itertools
from collections import Counter
from functools import partial

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.finite.solvers import ties
from equipoise.finite.solvers.conventions import CONVENTIONS
from equipoise.finite.solvers.correlated import selection, threats, tolerances
from equipoise.finite.solvers.correlated.bounds import bound_by_incentives, bound_by_planner
from equipoise.finite.solvers.correlated.local import aspiration, descent
from equipoise.finite.solvers.correlated.local.passes import DESCENT
from equipoise.finite.solvers.correlated.proximal.sweep import SWEEPS
from equipoise.finite.solvers.correlated.proximal.sweeper import Sweeper
from equipoise.finite.solvers.correlated.search import SIZES, CorrelatedSearch
from equipoise.finite.solvers.nash.minimax import has_one_value
from equipoise.finite.solvers.nash.portfolio import NashPortfolio
from equipoise.finite.solvers.search import Proposals


def correlated_equilibria(search: CorrelatedSearch, effort: int) -> Proposals:
    """The candidates at one tolerance."""
    planned, plan = search.view, bound_by_planner(search)
    if search.judge.start is not None:
        start = search.view.restricted(search.judge.start.clip(0))
        yield from selection.follow(search, search.game.normalised(start + 1e-300).round(15))
    yield from _solve_one_shot(search)
    if search.chooses and not (search.varied or search.has_equilibrium):
        yield "planner's policy", plan
        yield from tolerances.satisfice(search, plan, range(1))
        yield from ties.obeyed_plans(search, plan, partial(selection.repair, search))
    followed = search.judge.start is not None and search.has_equilibrium
    yield from _find(search)
    if search.chooses and search.has_equilibrium:
        if search.view is planned and not (followed or search.varied):  # a close view softens them
            yield from threats.threaten(search, plan)
        for view in search.views_for_choice():
            if view is not planned:
                plan = bound_by_planner(search)
                yield from _solve_one_shot(search)
            yield from improve(search) if followed else _choose(search, plan, effort)


def improve(search: CorrelatedSearch) -> Proposals:
    """Better equilibria near the one at hand."""
    yield from selection.hold_values(search, search.policy)
    yield from tolerances.satisfice_nearby(search)
    if _suits_descent(search):
        yield from selection.descend_and_finish(search, 1, origin=search.policy)


def loosen(search: CorrelatedSearch, number: int) -> Proposals:
    """What more a wider tolerance buys, the `number`th time that it is widened."""
    if search.judge.start is None:
        plan, runs = bound_by_planner(search), tolerances.TOLERANCES.looser_runs
        yield from tolerances.satisfice(search, plan, range(runs * number, runs * (number + 1)))
        yield from tolerances.look_further(search, plan)
    yield from tolerances.satisfice_nearby(search)


def _solve_one_shot(search: CorrelatedSearch) -> Proposals:
    """One linear program gives the optimum of a one-shot game."""
    if search.game.is_one_shot and search.chooses and not (search.varied or search.impossible):
        if search.wide:  # so that a time limit ends with an equilibrium
            yield from _find(search)
        if search.size <= (SIZES.largest if len(search.game.states) == 1 else 20 * SIZES.medium):
            yield from bound_by_incentives(search)


def _choose(search: CorrelatedSearch, plan: Floats, effort: int) -> Proposals:
    """Each level of effort starts when the one before has ended, so more is never worse."""
    yield from selection.hold_values(search, search.policy)
    if search.varied and search.certified:
        return
    runs = CONVENTIONS.runs
    yield from tolerances.satisfice(search, plan, range(1, runs))
    if search.satisfices:
        yield from tolerances.satisfice_nearby(search)
    tied = search.satisfices and not _suits_descent(search)
    if not tied:
        yield from selection.sweep_from(search, plan)
    if search.size <= SIZES.tiny:
        yield from selection.reach_floor(search, search.policy, anywhere=True)
    for level in range(1, effort + 1):
        if search.judge.over:
            return
        if (level - 1) * SIZES.medium <= search.size < level * SIZES.medium:
            yield from bound_by_incentives(search)
        if level > 1 and search.satisfices:
            yield from tolerances.satisfice(search, plan, range((level - 1) * runs, level * runs))
        if not has_one_value(search.game) and (level > 1 or not tied):
            yield from _optimise_locally(search, plan, level)
        if level == 1:
            yield from ties.obeyed_plans(search, plan, partial(selection.mend, search), again=True)
            if search.satisfices and search.size <= SIZES.small:
                yield from _from_high_welfare(search)
            yield from tolerances.look_further(search, plan)


def _optimise_locally(search: CorrelatedSearch, plan: Floats, level: int) -> Proposals:
    """From random play, and from near the plan if that goes under a quarter of the way.

    Restraint in a commons pays only if it is kept in all states at once, so no random start has it.
    """
    before = search.loss
    yield from selection.descend_and_finish(search, level)
    if not (search.judge.has_objective and search.certified):
        return
    stalled = search.loss - search.floor > max(3 * (before - search.loss), DESCENT.near_floor)
    if stalled and search.size > SIZES.tiny:
        yield from selection.descend_and_finish(search, level, plan=plan)
    if search.size <= level * (SIZES.small if stalled else SIZES.tiny):
        yield from aspiration.aspire(search, plan, level)


def _from_high_welfare(search: CorrelatedSearch) -> Proposals:
    """Satisficing keeps near pure play, and so may miss the mixed equilibrium that sweeps find."""
    for method, policy in _sweep(search, 0):
        yield method, policy
        yield from selection.hold_values(search, policy)


def _suits_descent(search: CorrelatedSearch) -> bool:
    """Among near ties descent ends too far from an equilibrium, so there it must be cheap."""
    return search.size <= 2 * SIZES.medium or not ties.has_near_ties(search)


def _find(search: CorrelatedSearch) -> Proposals:
    """Go on until there is an equilibrium or the time is up, in as many views as that takes."""
    attempts = Counter[str]()
    while not search.has_equilibrium:
        yield from _find_in_view(search, attempts)
        if _gives_up(search, attempts):
            return


def _gives_up(search: CorrelatedSearch, attempts: Counter[str]) -> bool:
    most = SIZES.attempts if len(search.game.states) <= SIZES.few_states else SIZES.attempts // 4
    return search.budget.spent or (not search.insists and attempts.total() >= most)


def _find_in_view(search: CorrelatedSearch, attempts: Counter[str]) -> Proposals:
    independent = NashPortfolio.of(search).candidates()

    def nash(search: CorrelatedSearch, attempt: int) -> Proposals:
        # A Nash equilibrium is a correlated one, and the homotopy always leads to one.
        return itertools.islice(independent, 1)

    if has_one_value(search.game):
        first, then = [nash, nash], [_sweep, nash]
    elif search.wide:
        first, then = [_descend, nash, nash], [_descend, nash, nash, nash, _sweep]
    elif len(search.game.states) <= SIZES.few_states:
        first, then = [_sweep] * 4, [nash, _sweep, _sweep, nash, _optimise]
    else:
        first, then = [_sweep, _sweep, _optimise], [_sweep, _sweep, _optimise, _sweep, nash]
    for stage in itertools.chain(first, itertools.cycle(then)):
        yield from stage(search, attempts[stage.__name__])
        attempts[stage.__name__] += 1
        if search.has_equilibrium or _gives_up(search, attempts) or search.refocus():
            return


def _descend(search: CorrelatedSearch, attempt: int) -> Proposals:
    """Many actions leave room to make obedience win outright, so nothing need be exact."""
    passes = descent.affordable(search, 300 * (1 + attempt), 1 + attempt)
    yield "descent", descent.descend(search, search.random_policy(), descent.OBEY, passes)


def _optimise(search: CorrelatedSearch, attempt: int) -> Proposals:
    """Newton's steps after descent need no chain reaction to die out."""
    return selection.descend_and_finish(search, 1 + attempt // 2)


def _sweep(search: CorrelatedSearch, attempt: int) -> Proposals:
    game, rng = search.game, search.rng
    sweeper = Sweeper(search, game.uniform_policy())
    sweeper.break_ties(rng)
    # The first start leans to high welfare, which is the equilibrium that most users would pick.
    weights = np.ones(len(game.players))
    height = 1.0 if len(game.states) <= SIZES.few_states else SWEEPS.height
    if search.varied:
        weights = rng.normal(size=len(weights))
    elif attempt:
        weights, height = rng.dirichlet(weights) * len(weights), rng.uniform(0.5, 1.0)
    sweeper.centre(weights, height)
    length = 1 + attempt // 6
    sweeps = min(200 + len(game.states) // 3, 1500) * length
    if attempt % 3 == 2:
        settled = sweeper.anneal(search.slack, sweeps // 2)
    else:
        settled = sweeper.settle(search.slack, sweeps, stamina=300 * length)
    yield "proximal sweeps", sweeper.sharpened() if settled else sweeper.memory.policy
