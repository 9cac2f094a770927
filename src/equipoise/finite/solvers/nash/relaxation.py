"""What the correlated equilibria, among which are the Nash equilibria, say about an objective."""

from __future__ import annotations

from collections.abc import Iterator

from equipoise.core.arrays import Floats
from equipoise.core.concepts import Correlated
from equipoise.finite.judge import FiniteJudge
from equipoise.finite.methods import ProximalSweeps
from equipoise.finite.solvers.correlated.bounds import bound_by_planner
from equipoise.finite.solvers.correlated.search import CorrelatedSearch
from equipoise.finite.solvers.correlated.threats import threaten


def bound_by_plan(judge: FiniteJudge) -> Floats:
    """The best policy of a planner who ignores incentives. It raises the judge's floor."""
    relaxed = _relaxed(judge)
    search = CorrelatedSearch(relaxed, seed=0)
    plan = bound_by_planner(search)
    _take_floor(judge, relaxed)
    return search.view.lifted(plan)


def correlated_choices(judge: FiniteJudge, seed: int) -> Iterator[Floats]:
    """Correlated equilibria, each better than the last and than the judge's Nash equilibrium."""
    relaxed = _relaxed(judge)
    relaxed.consider(judge.method, judge.policy)
    yield from relaxed.improvements([ProximalSweeps()], seed)
    _take_floor(judge, relaxed)


def triggers(judge: FiniteJudge, seed: int) -> Iterator[Floats]:
    """Only the trigger strategies among those."""
    relaxed = _relaxed(judge)
    relaxed.consider(judge.method, judge.policy)
    search = CorrelatedSearch(relaxed, seed)
    for method, policy in search.submit(threaten(search, bound_by_planner(search))):
        if relaxed.consider(method, policy):
            yield policy


def _relaxed(judge: FiniteJudge) -> FiniteJudge:
    concept = Correlated(judge.asked.objective, judge.asked.subject_to)
    return FiniteJudge(judge.game, concept, judge.tolerance, judge.budget)


def _take_floor(judge: FiniteJudge, relaxed: FiniteJudge) -> None:
    if relaxed.floor is not None and relaxed.least_loss > judge.least_loss:
        judge.prove(relaxed.floor.duals, relaxed.policy)
