"""The judge between methods: it has each candidate certified and keeps the best."""

from __future__ import annotations

import math

import numpy as np

from equipoise import progress
from equipoise.arrays import Floats
from equipoise.certification.certificate import FiniteCertificate
from equipoise.certification.finite import certify_finite
from equipoise.concepts import Concept, Correlated, Mediated
from equipoise.games.finite.game import FiniteGame
from equipoise.goals import LIMIT_TOLERANCE, goal_of
from equipoise.solutions.finite import FiniteSolution
from equipoise.solutions.finite_assessment import OPTIMAL_WITHIN, solution_from

_DUST = 1e-8


class Search:
    """The best candidate so far for one game and concept.

    Attributes
    ----------
    policy
        The best candidate: an equilibrium before none, limits met before broken, then by loss.
    rank
        Its gap (0 where it holds), its excess over the limits, and its loss.
    floor
        A loss that no equilibrium within the limits beats.
    """

    def __init__(
        self, game: FiniteGame, concept: Concept, tolerance: float, budget: progress.Budget
    ) -> None:
        self.game, self.concept, self.tolerance, self.budget = game, concept, tolerance, budget
        asked = concept if isinstance(concept, Mediated) else Correlated()
        self.goal = goal_of(game, asked)
        self.has_objective = asked.objective is not None
        self.policy: Floats = game.uniform_policy()
        self.floor = -math.inf
        self.rank = (math.inf, math.inf, math.inf)
        self._method = "uniform play"
        self._certificate: FiniteCertificate | None = None

    @property
    def has_equilibrium(self) -> bool:
        return self.rank[0] == 0

    @property
    def certified(self) -> bool:
        return self.rank[:2] == (0, 0)

    @property
    def loss(self) -> float:
        return self.rank[2]

    @property
    def gap(self) -> float:
        return math.inf if self._certificate is None else self._certificate.gap

    @property
    def finished(self) -> bool:
        """Nothing better can be found."""
        return self.certified and (
            not self.has_objective or self.loss <= self.floor + OPTIMAL_WITHIN
        )

    @property
    def impossible(self) -> bool:
        """It is proved that no equilibrium meets the limits."""
        return self.floor == math.inf

    @property
    def over(self) -> bool:
        return self.finished or self.impossible or self.budget.spent

    def offer(self, method: str, policy: Floats) -> bool:
        """Consider a candidate, first without its dust, and say whether it became the best."""
        if not np.isfinite(policy).all():
            return False
        tidy = np.where(policy < _DUST, 0.0, policy)
        if not np.array_equal(tidy, policy):
            taken = self._consider(method, self.game.normalised(tidy))
            # Dust cannot account for a large gap.
            if taken and (self.certified or self.gap > 1e4 * _DUST):
                return True
            return self._consider(method, policy) or taken
        return self._consider(method, tidy)

    def solution(self) -> FiniteSolution:
        if self._certificate is None:
            self._consider(self._method, self.policy)
        assert self._certificate is not None
        bounded = self.has_objective and math.isfinite(self.floor)
        return solution_from(
            self.game,
            self.policy,
            self.concept,
            self._certificate,
            method=self._method,
            bound=self.goal.objective(self.floor) if bounded else None,
            stopped=None if self.finished else self.budget.stopped,
        )

    def _consider(self, method: str, policy: Floats) -> bool:
        loss, *excesses = self.goal.at(self.game, policy)
        excess = sum(excess for excess in excesses if excess > LIMIT_TOLERANCE)
        if (0, excess, loss) >= self.rank:
            return False
        certificate = certify_finite(self.game, policy, self.concept, self.tolerance)
        rank = 0 if certificate.holds else certificate.gap + bool(certificate.defect), excess, loss
        if rank >= self.rank:
            return False
        self.rank, self._method, self._certificate = rank, method, certificate
        self.policy = policy.copy()
        objective = f", objective {self.goal.objective(loss):.6g}" if self.has_objective else ""
        progress.report(f"{method}: gap {certificate.gap:.1e}{objective}")
        return True
