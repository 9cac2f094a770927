"""The judge between methods: it has candidates and duals checked, and keeps the best of each."""

from __future__ import annotations

import math

import numpy as np

from equipoise import progress
from equipoise.arrays import Floats
from equipoise.certification.certificate import FiniteCertificate
from equipoise.certification.finite import certify_finite
from equipoise.certification.finite_bounds import Duals, Floor, verified_floor
from equipoise.certification.finite_goals import Standing, standing_of
from equipoise.concepts import Concept, Correlated, Mediated
from equipoise.games.finite.game import FiniteGame
from equipoise.goals import exact_goal
from equipoise.solutions.finite import FiniteSolution
from equipoise.solutions.finite_assessment import solution_from


class Judge:
    """The best candidate so far for the game as it was given.

    Attributes
    ----------
    policy, certificate, standing
        The best candidate: an equilibrium before none, limits met before broken, then by loss.
    rank
        Its gap (0 where it holds), its excess over the limits, and its loss.
    floor
        The highest that has been proved.
    """

    def __init__(
        self, game: FiniteGame, concept: Concept, tolerance: float, budget: progress.Budget
    ) -> None:
        self.game, self.concept, self.tolerance, self.budget = game, concept, tolerance, budget
        asked = concept if isinstance(concept, Mediated) else Correlated()
        self.goal = exact_goal(game, asked)
        self.has_objective = asked.objective is not None
        self.policy: Floats = game.uniform_policy()
        self.certificate: FiniteCertificate | None = None
        self.standing: Standing | None = None
        self.floor: Floor | None = None
        self.rank = (math.inf, math.inf, math.inf)
        self._method = "uniform play"
        self._limit_units = self.goal.in_unit_rewards(game).scales[1:]

    @property
    def certified(self) -> bool:
        return self.rank[:2] == (0, 0)

    @property
    def least_loss(self) -> float:
        """Infinite where it is proved that no equilibrium meets the limits."""
        return -math.inf if self.floor is None else self.floor.loss

    @property
    def finished(self) -> bool:
        """Nothing better can be found."""
        if self.standing is None or not self.certified:
            return False
        return not self.has_objective or self.rank[2] <= self.least_loss + self.standing.precision

    def consider(self, method: str, policy: Floats) -> tuple[bool, FiniteCertificate | None]:
        """Whether the policy became the best, and its certificate if it was worth checking."""
        standing = standing_of(self.game, self.goal, policy)
        excess = float((standing.excesses / self._limit_units).clip(1e-300) @ ~standing.met)
        if (0, excess, standing.loss) >= self.rank:
            return False, None
        certificate = certify_finite(self.game, policy, self.concept, self.tolerance, self.budget)
        gap = 0 if certificate.holds else certificate.gap + bool(certificate.defect)
        if not (rank := (gap, excess, standing.loss)) < self.rank:
            return False, certificate
        self.rank, self._method, self.policy = rank, method, policy.copy()
        self.certificate, self.standing = certificate, standing
        objective = f", objective {self.goal.objective(standing.loss):.6g}" * self.has_objective
        progress.report(f"{method}: gap {certificate.gap:.1e}{objective}")
        return True, certificate

    def prove(self, duals: Duals, start: Floats) -> None:
        """Raise the floor to what these duals prove; `start` is a policy that they make cheap."""
        if np.isfinite(duals.pieces).all() and np.isfinite(duals.prices).all():
            informed = isinstance(self.concept, Correlated)
            floor = verified_floor(self.game, self.goal, informed, duals, start, self.budget)
            if floor.loss > self.least_loss:
                self.floor = floor

    def solution(self) -> FiniteSolution:
        if self.certificate is None:
            self.consider(self._method, self.policy)
        assert self.certificate is not None
        return solution_from(
            self.game,
            self.policy,
            self.concept,
            self.certificate,
            method=self._method,
            floor=self.floor,
            standing=self.standing,
            stopped=None if self.finished else self.budget.stopped,
        )
