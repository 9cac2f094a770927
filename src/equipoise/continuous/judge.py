"""The judge of a continuous game's candidates."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from equipoise.continuous.certify import ELSEWHERE
from equipoise.continuous.certify.certificate import ContinuousCertificate, PlanCertificate
from equipoise.continuous.certify.unbounded import unbounded_gain
from equipoise.continuous.control.payoffs import Payoffs, payoffs_for
from equipoise.continuous.game import probes
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.plans import as_plan
from equipoise.continuous.game.policies import AnyRule, Policy, policy_of
from equipoise.continuous.game.viability import viable
from equipoise.continuous.solution import ContinuousSolution
from equipoise.continuous.values import policy_values
from equipoise.core.arrays import frozen
from equipoise.core.concepts import Concept
from equipoise.core.concepts.open_loop import OpenLoopNash
from equipoise.core.errors import Impossible, InputError, NotCertified
from equipoise.core.methods import Candidates, Solver
from equipoise.core.progress import Budget
from equipoise.core.search import Judge
from equipoise.core.solution import Solution

Rules = Iterator[AnyRule]
_SEARCHING_SHARE = 0.6  # of the time; the rest is the certifier's
_HUGE = 1e100
_NARROW = 0.8  # of the tolerance


class ContinuousJudge(Judge[ContinuousGame, Policy, ContinuousCertificate]):
    """Methods work within `searching`, so that the last candidate can still be checked."""

    def __init__(
        self, game: ContinuousGame, concept: Concept, tolerance: float, budget: Budget
    ) -> None:
        super().__init__(game, concept, tolerance, budget)
        seconds = _SEARCHING_SHARE * budget.seconds_left
        self.searching = Budget(max(seconds, 1e-9) if seconds < math.inf else None)
        self._considered = 0

    @property
    def payoffs(self) -> Payoffs:
        return payoffs_for(self.game, self.concept)

    def candidates(self, method: Solver[ContinuousJudge], rules: Rules) -> Candidates:
        """A method's rules, from a state to actions, which are made feasible and so policies."""
        game = viable(self.game)
        game.derived(
            ("feasible region", *game.initial),
            lambda: probes.require_feasible(
                game, probes.judged_states(game, 512), "the region's state"
            ),
        )
        while True:
            with self.searching:
                rule = next(rules, None)
            if rule is None:
                return
            yield type(method).__name__, policy_of(game, rule)

    def consider(self, method: str, policy: Policy) -> bool:
        self._considered += 1
        return super().consider(method, policy)

    @property
    def finished(self) -> bool:
        """A narrow pass at the first try earns one refinement, being only an estimate."""
        narrow = self.certificate is not None and self.certificate.gap > _NARROW * self.tolerance
        return super().finished and not (narrow and self._considered == 1)

    @property
    def over(self) -> bool:
        if self.certificate is None:
            return False
        return super().over or self.searching.spent or self.disproof is not None

    @property
    def disproof(self) -> str | None:
        """Why there is no equilibrium, where that is proved."""
        return unbounded_gain(self.payoffs)

    def refusal(self, solution: Solution) -> NotCertified:
        if self.disproof is None:
            return super().refusal(solution)
        return Impossible(f"there is no {self.concept.title}: {self.disproof}", solution)

    def shortfall(self, certificate: ContinuousCertificate) -> float:
        gap = max(certificate.gap, certificate.worst_gap / ELSEWHERE)
        # A small gap that does not hold comes from a search that failed, and tells nothing.
        return math.inf if not certificate.holds and gap < certificate.tolerance / 2 else gap

    def solution(self) -> ContinuousSolution:
        if (certificate := self.certificate) is None:
            raise InputError(
                "the method gave no policy; leave it out to have one chosen. Riccati() needs "
                "quadratic rewards with a maximum, affine dynamics and constraints that never "
                "bind, and Tabular() that play stays in few enough states to list"
            )
        stopped = None if certificate.holds else self.budget.stopped or self.searching.stopped
        players, planned = len(self.game.players), not self.concept.independent
        proven = certificate.kind != "estimate"
        means, errors = policy_values(self.game, self.concept, self.policy, proven)
        return ContinuousSolution(
            concept=self.concept,
            certificate=certificate,
            policy=self.policy,
            values=frozen(means[:players]),
            value_errors=frozen(errors[:players]),
            objective=float(means[-1]) if planned else None,
            objective_error=float(errors[-1]) if planned else None,
            method=self.method,
            stopped=stopped,
            game=self.game,
        )


class PlanJudge(ContinuousJudge):
    """Its candidates are plans, and their certificates hold their values."""

    certificate: PlanCertificate | None
    latest: PlanCertificate | None

    @property
    def payoffs(self) -> Payoffs:
        raise InputError("the method finds feedback policies; OpenLoopNash() takes Trajectory()")

    @property
    def disproof(self) -> None:
        return None

    def consider(self, method: str, policy: Any) -> bool:
        return super().consider(method, cast(Any, as_plan(self.game, policy)))

    @property
    def finished(self) -> bool:
        return not self.rank.refused

    def shortfall(self, certificate: Any) -> float:
        """Any feasible plan comes before those that are not, which rank by their breach."""
        if certificate.feasible:
            return min(super().shortfall(certificate), _HUGE)
        return _HUGE * (2 + (certificate.violation or math.inf))

    def refusal(self, solution: Solution) -> NotCertified:
        if self.certificate is None or self.certificate.feasible:
            return super().refusal(solution)
        stopped = f" ({solution.stopped})" if solution.stopped else ""
        return NotCertified(
            f"no feasible plan was found{stopped}; of the nearest, {solution.fault}", solution
        )

    def solution(self) -> ContinuousSolution:
        if (certificate := self.certificate) is None:
            raise InputError("the method gave no plan; leave it out to have one chosen")
        return ContinuousSolution(
            concept=self.concept,
            certificate=certificate,
            policy=self.policy,
            values=certificate.values,
            value_errors=frozen(np.zeros(len(certificate.values))),
            objective=None,
            objective_error=None,
            method=self.method,
            stopped=None if certificate.holds else self.budget.stopped or self.searching.stopped,
            game=self.game,
        )


def new_judge(
    game: ContinuousGame, concept: Concept, tolerance: float, budget: Budget
) -> ContinuousJudge:
    judge = PlanJudge if isinstance(concept, OpenLoopNash) else ContinuousJudge
    return judge(game, concept, tolerance, budget)
