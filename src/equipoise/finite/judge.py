"""The judge of a finite game's candidates, which also keeps the best bound that duals prove."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from equipoise.core.arrays import Floats, frozen
from equipoise.core.concepts import Concept, Correlated, Mediated
from equipoise.core.errors import Impossible, InputError, NotCertified
from equipoise.core.kernels import one_blas_thread
from equipoise.core.methods import Method
from equipoise.core.progress import Budget
from equipoise.core.search import Judge
from equipoise.core.solution import Solution
from equipoise.finite import evaluation
from equipoise.finite.certify.bounds import Duals, Floor, verified_floor
from equipoise.finite.certify.certificate import FiniteCertificate
from equipoise.finite.certify.goals import Standing, standing_of
from equipoise.finite.game.game import ByState, FiniteGame
from equipoise.finite.goals import exact_goal
from equipoise.finite.solution import FiniteSolution, Reading

if TYPE_CHECKING:
    from equipoise.finite.solvers.search import Carried

_DISTINCT = 1e-3  # policies that differ by less in every probability count as one
_REPEATS = 40  # searches in a row that may find nothing new


class FiniteJudge(Judge[FiniteGame, Floats, FiniteCertificate]):
    """Policies here have one probability for each row of the game as it was given.

    Attributes
    ----------
    standing
        How the best candidate stands to the objective and the limits.
    floor
        The highest that has been proved.
    varied
        An equilibrium is known already, and another one is wanted.
    carried
        What the solvers take from one such search to the next.
    """

    def __init__(
        self, game: FiniteGame, concept: Concept, tolerance: float, budget: Budget
    ) -> None:
        super().__init__(game, concept, tolerance, budget)
        self.asked = concept if isinstance(concept, Mediated) else Correlated()
        self.goal = exact_goal(game, self.asked)
        self.has_objective = self.asked.objective is not None
        self.policy = game.uniform_policy()
        self.floor: Floor | None = None
        self.varied = False
        self.carried: Carried | None = None
        self._limit_units = self.goal.in_unit_rewards(game).scales[1:]

    @property
    def certified(self) -> bool:
        return not (self.rank.refused or self.rank.excess)

    @property
    def least_loss(self) -> float:
        """Infinite where it is proved that no equilibrium meets the limits."""
        return -math.inf if self.floor is None else self.floor.loss

    @property
    def finished(self) -> bool:
        return self.certified and (
            not self.has_objective or self.rank.loss <= self.least_loss + self.standing.precision
        )

    @property
    def over(self) -> bool:
        """Limits that cannot be met end the search too, once it has an equilibrium to show."""
        return super().over or (self.least_loss == math.inf and not self.rank.refused)

    def begin_at(self, policy: Floats) -> None:
        if fault := self.game.distribution_fault(policy):
            raise InputError(fault[1])
        super().begin_at(frozen(self._played(policy)))

    def merit(self, policy: Floats) -> tuple[float, float]:
        self._standing = standing = standing_of(self.game, self.goal, self._played(policy))
        excess = (standing.excesses / self._limit_units).clip(1e-300) @ ~standing.met
        return float(excess), standing.loss

    def shortfall(self, certificate: FiniteCertificate) -> float:
        return 0 if certificate.holds else certificate.gap + bool(certificate.defect)

    def consider(self, method: str, policy: Floats) -> bool:
        if taken := super().consider(method, frozen(np.array(policy, float))):
            self.standing: Standing = self._standing
        return taken

    def status(self, certificate: FiniteCertificate) -> str:
        objective = f", objective {self.goal.objective(self.rank.loss):.6g}"
        return super().status(certificate) + objective * self.has_objective

    def published(self, policy: Floats) -> ByState:
        return self.game.by_state(policy)

    def prove(self, duals: Duals, start: Floats) -> None:
        """Raise the floor to what these duals prove; `start` is a policy that they make cheap."""
        if np.isfinite(duals.pieces).all() and np.isfinite(duals.multipliers).all():
            informed = self.concept.informed
            floor = verified_floor(self.game, self.goal, informed, duals, start, self.budget)
            if floor.loss > self.least_loss:
                self.floor = floor

    def solutions(self, methods: Iterable[Method], seed: int, count: int) -> list[Solution]:
        with one_blas_thread():
            found, policies, repeats = super().solutions(methods, seed, 1), [self.policy], 0
            while self.certified and len(found) < count and repeats < _REPEATS + 5 * len(found):
                judge = FiniteJudge(self.game, self.concept, self.tolerance, self.budget)
                judge.varied, judge.carried, repeats = True, self.carried, repeats + 1
                if not self.budget.spent:
                    list(judge.improvements(methods, seed))
                if not judge.certified:
                    break
                if all(np.abs(old - judge.policy).max() > _DISTINCT for old in policies):
                    found.append(judge.solution())
                    policies, repeats = [*policies, judge.policy], 0
        return found

    def refusal(self, solution: Solution) -> NotCertified:
        if self.least_loss < math.inf:
            return super().refusal(solution)
        limits = "; ".join(map(str, self.asked.subject_to))
        return Impossible(f"proved impossible: no {self.concept.title} has {limits}", solution)

    def solution(self) -> FiniteSolution:
        if self.certificate is None:
            self.consider("uniform play", self.policy)
        assert self.certificate is not None
        game, goal, standing = self.game, self.goal, self.standing
        played = self._played(self.policy)
        limits = tuple(
            Reading(own, own.level + float(excess if own.relation == "<=" else -excess), bool(met))
            for own, excess, met in zip(
                self.asked.subject_to, standing.excesses, standing.met, strict=True
            )
        )
        bound, duals, optimal = None, None, False
        if self.has_objective and self.floor and math.isfinite(least := self.floor.loss):
            if self.certified:
                least = self.floor.covering(game, goal, played, standing)
                optimal = bool(abs(standing.loss - least) <= standing.precision)
            bound = goal.objective(least * (abs(least) > 1e-6 * standing.precision))  # not -1e-17
            duals = self.floor.duals
        shared = isinstance(game.discount, float)
        return FiniteSolution(
            game=game,
            concept=self.concept,
            policy_table=self.policy,
            values=self.certificate.values,
            visitation=frozen(evaluation.visitation(game, played)) if shared else None,
            objective=goal.objective(standing.loss) if self.has_objective else None,
            bound=bound,
            optimal=optimal,
            duals=duals,
            limits=limits,
            certificate=self.certificate,
            method=self.method,
            stopped=None if self.finished else self.budget.stopped,
        )

    def _played(self, policy: Floats) -> Floats:
        return (
            policy if self.game.distribution_fault(policy) else self.game.normalised(policy.clip(0))
        )


new_judge = FiniteJudge
