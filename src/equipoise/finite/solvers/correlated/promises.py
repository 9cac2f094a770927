"""Three promises of the default method, each kept by repeating the search that it refers to.

A looser tolerance is never worse than the default or one between, a limit is met whenever a
search with that limit's objective meets it, and a coarse equilibrium is no worse than the
correlated one.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import cast

from equipoise.core.concepts import Chosen, Correlated
from equipoise.core.methods import Candidates
from equipoise.finite.certify.equilibrium import DEFAULT_TOLERANCE
from equipoise.finite.judge import FiniteJudge
from equipoise.finite.solvers.correlated.portfolio import correlated_equilibria, improve, loosen
from equipoise.finite.solvers.correlated.search import CorrelatedSearch

_LOOSEST = 0.1  # beyond it no further tolerance is tried


def candidates(judge: FiniteJudge, seed: int, effort: int) -> Candidates:
    """The candidates of the default method."""
    yield from _by_rising_tolerance(judge, seed, effort)
    if not (judge.certified or judge.rank.refused):
        yield from _limits_as_objectives(judge, seed, effort)
    if not (judge.concept.informed or judge.over or judge.varied) and judge.start is None:
        yield from _as_correlated(judge, seed, effort)


def _as_correlated(judge: FiniteJudge, seed: int, effort: int) -> Candidates:
    """These are coarse equilibria too, and their tighter bounds and incentives guide a search."""
    concept = Correlated(judge.asked.objective, judge.asked.subject_to)
    own = FiniteJudge(judge.game, concept, judge.tolerance, judge.budget)
    for method, policy in _by_rising_tolerance(own, seed, effort, insists=False):
        if own.consider(method, policy) and not own.rank.refused:
            yield method, policy
        if own.over:
            break


def _by_rising_tolerance(
    judge: FiniteJudge, seed: int, effort: int, insists: bool = True
) -> Candidates:
    """Search at the default tolerance, then at 3, 10, 30... times it, up to the one asked for."""
    series = (float(f"{step}e{power}") for power in itertools.count(-7) for step in (1, 3))
    rungs = list(itertools.takewhile(lambda rung: rung <= min(judge.tolerance, _LOOSEST), series))
    if judge.tolerance > DEFAULT_TOLERANCE and len(judge.goal.function) and not judge.varied:
        strict = FiniteJudge(judge.game, judge.concept, DEFAULT_TOLERANCE, judge.budget)
        strict.start = judge.start
        search = CorrelatedSearch(strict, seed, insists=False)
        yield from _relayed(search.submit(correlated_equilibria(search, effort)), strict, judge)
        if not strict.rank.refused:
            if not strict.certified:
                yield from _relayed(_limits_as_objectives(strict, seed, effort), strict, judge)
            for number, strict.tolerance in enumerate(rungs[1:]):
                search = CorrelatedSearch(strict, seed)
                yield from _relayed(search.submit(loosen(search, number)), strict, judge)
            judge.carried = strict.carried
            return
    search = CorrelatedSearch(judge, seed, insists)
    yield from search.submit(correlated_equilibria(search, effort))


def _relayed(proposed: Candidates, strict: FiniteJudge, judge: FiniteJudge) -> Candidates:
    """Let a stricter judge steer the search, and pass on all that it has checked or proved."""
    for method, policy in () if strict.over else proposed:
        strict.consider(method, policy)
        judge.floor = strict.floor or judge.floor
        if strict.latest is not None:
            yield method, policy
        if strict.over:
            break
    judge.floor = strict.floor or judge.floor


def _limits_as_objectives(judge: FiniteJudge, seed: int, effort: int) -> Candidates:
    """Make each limit the objective, alone and then under the others, until all are met."""
    limits = judge.asked.subject_to
    for alone, limit in itertools.product((True, False)[: len(limits)], limits):
        others = () if alone else tuple(other for other in limits if other is not limit)
        along = limit.objective.maximised == (limit.relation == ">=")
        objective = limit.objective if along else -limit.objective
        concept = replace(cast(Chosen, judge.concept), objective=objective, subject_to=others)
        own = FiniteJudge(judge.game, concept, judge.tolerance, judge.budget)
        for method, policy in () if judge.over else _by_rising_tolerance(own, seed, effort):
            if own.consider(method, policy) and not own.rank.refused:
                yield method, policy
            if judge.certified:
                search = CorrelatedSearch(judge, seed)
                yield from search.submit(improve(search))
                return
            if own.over:
                break
