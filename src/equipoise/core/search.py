"""The one loop of every solve: methods propose, the certifier checks, and the best is kept."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar, cast

from equipoise.core.certificate import Certificate
from equipoise.core.concepts import Concept
from equipoise.core.errors import InputError, NotCertified
from equipoise.core.game import Game
from equipoise.core.kinds import back_end
from equipoise.core.methods import Candidates, Method, Solver
from equipoise.core.progress import Budget, report
from equipoise.core.solution import Solution

G = TypeVar("G", bound=Game)
P = TypeVar("P")
C = TypeVar("C", bound=Certificate)


class Rank(NamedTuple):
    """Lower is better: an equilibrium before none, limits met before broken, then by loss."""

    refused: bool
    gap: float
    excess: float = 0.0
    loss: float = 0.0


class Judge(ABC, Generic[G, P, C]):
    """The best candidate so far. Each kind of game says how to rank and how to make a solution.

    Attributes:
        given, game: The game as the user gave it; and as the built-in methods take it, if that
            differs.
        policy, certificate, method, rank: Of the best candidate. There is no `certificate` before
            the first.
        latest: The certificate of the last candidate, unless it was not worth checking.
        start: The policy at which the built-in methods are to begin, if the user gave one.
        waiting: The methods that follow the one at work.
    """

    policy: P
    start: P | None = None
    waiting: Sequence[Method] = ()

    def __init__(self, game: G, concept: Concept, tolerance: float, budget: Budget) -> None:
        self.game, self.concept, self.tolerance, self.budget = game, concept, tolerance, budget
        self.given = game
        self.certificate: C | None = None
        self.latest: C | None = None
        self.method, self.rank = "", Rank(True, math.inf, math.inf, math.inf)

    def begin_at(self, policy: P) -> None:
        self.start = policy

    def improvements(self, methods: Iterable[Method], seed: int) -> Iterator[P]:
        """Run the methods in turn until the search is over, and give each new best policy."""
        self.waiting = list(methods)
        while self.waiting:
            method, *self.waiting = self.waiting
            for name, policy in self._candidates(method, seed):
                if self.consider(name, policy):
                    yield policy
                if self.over:
                    return
            if self.over:
                return

    def solutions(self, methods: Iterable[Method], seed: int, count: int) -> list[Solution]:
        """Up to `count` distinct certified solutions, or else the one best candidate."""
        if count > 1:
            raise InputError(
                "solve_many takes a finite game; give solve different policies as start="
            )
        for _ in self.improvements(methods, seed):
            pass
        return [self.solution()]

    def consider(self, method: str, policy: P) -> bool:
        """Have a candidate certified, and say whether it became the best."""
        self.latest, merit = None, self.merit(policy)
        if Rank(False, 0.0, *merit) >= self.rank:
            return False
        verdict = self.concept.certify(self.given, policy, self.tolerance, self.budget)
        self.latest = certificate = cast(C, verdict)
        rank = Rank(not certificate.holds, self.shortfall(certificate), *merit)
        if self.certificate is not None and not rank < self.rank:
            return False
        self.policy, self.certificate, self.method, self.rank = policy, certificate, method, rank
        report(f"{method}: {self.status(certificate)}")
        return True

    @property
    def over(self) -> bool:
        return self.finished or self.budget.spent

    @property
    def finished(self) -> bool:
        """Nothing better can be found."""
        return not self.rank.refused

    def merit(self, policy: P) -> tuple[float, float]:
        """The excess over the concept's limits, and the loss: what ranks two equilibria."""
        return 0.0, 0.0

    def status(self, certificate: C) -> str:
        return f"gap {certificate.gap:.1e}"

    def published(self, policy: P) -> object:
        """The policy in the form that `certify` takes."""
        return policy

    def refusal(self, solution: Solution) -> NotCertified:
        stopped = f" ({solution.stopped})" if solution.stopped else ""
        return NotCertified(
            f"no {self.concept.title} was certified{stopped}: {solution.fault}", solution
        )

    @abstractmethod
    def shortfall(self, certificate: C) -> float:
        """What ranks two candidates that both pass, or both fail."""

    @abstractmethod
    def solution(self) -> Solution:
        """What the best candidate amounts to, certified or not."""

    def _candidates(self, method: Method, seed: int) -> Candidates:
        if isinstance(method, Solver):
            return method.propose(self, seed)
        given = method.candidates(self.given, self.concept, tolerance=self.tolerance, seed=seed)
        check, name = back_end(self.game).checked_policy, type(method).__name__
        return ((name, check(self.given, policy)) for policy in given)
