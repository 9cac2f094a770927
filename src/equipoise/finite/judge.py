"""The judge of a finite game's candidates, which also keeps the best bound that duals prove."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, cast

import numpy as np

from equipoise.core.arrays import Floats, frozen
from equipoise.core.concepts import Chosen, Concept, constraints_of
from equipoise.core.errors import Impossible, InputError, NotCertified
from equipoise.core.kernels import one_blas_thread
from equipoise.core.methods import Candidates, Method, Solver
from equipoise.core.progress import Budget
from equipoise.core.search import Judge
from equipoise.core.solution import Solution
from equipoise.finite import evaluation
from equipoise.finite.certify.bounds import Duals, Floor, verified_floor
from equipoise.finite.certify.certificate import FiniteCertificate
from equipoise.finite.certify.goals import Standing, standing_of
from equipoise.finite.game.game import ByState, FiniteGame
from equipoise.finite.game.unrolled import unrolled
from equipoise.finite.goals import exact_goal
from equipoise.finite.solution import FiniteSolution, Offer, Reading

if TYPE_CHECKING:
    from equipoise.finite.solvers.search import Carried

_DISTINCT = 1e-3  # policies that differ by less in every probability count as one
_SAME = 1e-10  # the same, in a list of all equilibria
_OTHER_PLAY = 0.01  # the share of time in which two equilibria must play differently
_OTHER_VALUES = 1e-3  # of a player's scale
_SPARES = 8  # searches in a row that may find new play, but no new values
_REPEATS = 40  # searches in a row that may find nothing new
_LOOSEST = 1e-2  # a tolerance that is still worth offering
_WORTHWHILE = 0.1  # of the way to the bound


class FiniteJudge(Judge[FiniteGame, Floats, FiniteCertificate]):
    """Policies here have one probability for each row of `game`, in which a horizon is unrolled.

    So it is in the certificates that solvers read here.

    Attributes:
        standing: How the best candidate stands to the objective and the limits.
        floor: The highest that has been proved.
        varied, searches: An equilibrium is known already, and another one is wanted; and the
            searches before this.
        wanted, listing: How many equilibria are asked for; and all of them, where a method could
            list them.
        carried: What the solvers take from one such search to the next.
    """

    def __init__(
        self, game: FiniteGame, concept: Concept, tolerance: float, budget: Budget
    ) -> None:
        super().__init__(game.given, concept, tolerance, budget)
        self.game = game = unrolled(game)
        chosen = concept if isinstance(concept, Chosen) else Chosen()
        self.asked = Chosen(chosen.objective, (*chosen.subject_to, *constraints_of(concept)))
        self.goal = exact_goal(game, self.asked)
        self.has_objective = self.asked.objective is not None
        turned = chosen.objective is not None and not chosen.objective.convex
        self._sides = (
            chosen.objective.sides(len(game.players)) if chosen.objective and turned else []
        )
        self.policy = game.uniform_policy()
        self.floor: Floor | None = None
        self.varied, self.wanted, self.searches = False, 1, 0
        self.listing: Candidates | None = None
        self.carried: Carried | None = None
        self._near_misses: list[tuple[float, float]] = []  # a tolerance that passes, and the loss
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
        taken = super().consider(method, frozen(np.array(policy, float)))
        verdict = self.latest = None if self.latest is None else self.latest.unrolled
        if taken:
            self.standing: Standing = self._standing
            self.certificate = verdict
        within = self._standing.met.all() and not (verdict is not None and verdict.defect)
        if verdict is not None and within and self.tolerance < verdict.gap <= _LOOSEST:
            passing = float(f"1e{math.ceil(math.log10(verdict.gap))}")
            self._near_misses.append((passing, self._standing.loss))
        return taken

    def status(self, certificate: FiniteCertificate) -> str:
        objective = f", objective {self.goal.objective(self.rank.loss):.6g}"
        return super().status(certificate) + objective * self.has_objective

    def published(self, policy: Floats) -> ByState:
        return cast(ByState, self.given.published(policy))

    def prove(self, duals: Duals, start: Floats) -> None:
        """Raise the floor to what these duals prove; `start` is a policy that they make cheap."""
        if self._sides:  # duality holds for convex goals only
            return
        if constraints_of(self.concept):  # its players may well gain by a forbidden deviation
            duals = Duals(duals.pieces)
        if np.isfinite(duals.pieces).all() and np.isfinite(duals.multipliers).all():
            # A Nash equilibrium is a correlated one.
            informed = self.concept.informed or self.concept.independent
            floor = verified_floor(self.game, self.goal, informed, duals, start, self.budget)
            if floor.loss > self.least_loss:
                self.floor = floor

    def improvements(self, methods: Iterable[Method], seed: int) -> Iterator[Floats]:
        """The built-in methods take an objective that is not convex one side at a time."""
        solvers = [own for own in methods if isinstance(own, Solver)] if self._sides else []
        for side in self._sides if solvers else ():
            concept = replace(cast(Chosen, self.concept), objective=side)
            own = FiniteJudge(self.given, concept, self.tolerance, self.budget)
            own.start, own.varied, own.searches = self.start, self.varied, self.searches
            for policy in own.improvements(solvers, seed + self.searches):
                if self.consider(own.method, policy):
                    yield policy
            if self.budget.spent:
                return
        yield from super().improvements([own for own in methods if own not in solvers], seed)

    def solutions(self, methods: Iterable[Method], seed: int, count: int) -> list[Solution]:
        self.wanted = count
        with one_blas_thread():
            first = super().solutions(methods, seed, 1)
            if count == 1 or not self.certified:
                return first
            if self.listing is not None:
                return [*first, *islice(self._listed(self.listing), count - 1)]
            return [*self._varied(self.solution(), methods, seed)]

    def _listed(self, listing: Candidates) -> Iterator[FiniteSolution]:
        for method, policy in listing:
            if self.budget.spent:
                return
            if np.abs(policy - self.policy).max() > _SAME:
                judge = FiniteJudge(self.game, self.concept, self.tolerance, self.budget)
                if judge.consider(method, policy) and judge.certified:
                    yield judge.solution()

    def _varied(
        self, first: FiniteSolution, methods: Iterable[Method], seed: int
    ) -> list[FiniteSolution]:
        """Equilibria with different values, and if those are too few, with different play."""
        game, found, spares = self.game, [first], list[FiniteSolution]()
        plays, repeats, alike = [self._play(self.policy)], 0, 0
        apart = _DISTINCT if len(game.states) == 1 else _OTHER_PLAY
        scales = _OTHER_VALUES * (game.initial @ first.certificate.unrolled.scales)
        while len(found) < self.wanted and repeats < _REPEATS + 5 * len(plays):
            if self.budget.spent or (len(plays) >= self.wanted and alike >= _SPARES):
                break
            judge = FiniteJudge(game, self.concept, self.tolerance, self.budget)
            judge.varied, judge.carried, repeats, alike = True, self.carried, repeats + 1, alike + 1
            judge.searches = self.searches = self.searches + 1
            list(judge.improvements(methods, seed))
            self.carried = judge.carried
            if not judge.certified:
                continue
            play = self._play(judge.policy)
            if all(np.abs(old - play).sum() / 2 > apart for old in plays):
                new, plays, repeats = judge.solution(), [*plays, play], 0
                if all((abs(old.start_values - new.start_values) > scales).any() for old in found):
                    found, alike = [*found, new], 0
                else:
                    spares.append(new)
        return [*found, *spares][: self.wanted]

    def _play(self, policy: Floats) -> Floats:
        """(rows,): each row's share of all play from the start."""
        shares = evaluation.time_shares(self.game, policy, float(self.game.discounts.max()))
        shares = np.repeat(shares, np.diff(self.game.offsets)) * policy
        return np.asarray(shares / shares.sum())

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
        shares, certificate = None, self.certificate
        if self.given.horizon:
            certificate = certificate.by_step(self.given.horizon)
        if isinstance(game.discount, float):
            by_step = evaluation.time_shares(game, played, game.discount)
            shares = frozen(by_step.reshape(-1, len(self.given.states)).sum(axis=0))
        return FiniteSolution(
            game=self.given,
            concept=self.concept,
            policy_table=self.policy,
            values=certificate.values,
            visitation=shares,
            objective=goal.objective(standing.loss) if self.has_objective else None,
            bound=bound,
            optimal=optimal,
            duals=duals,
            limits=limits,
            looser=tuple(self._offers()) if self.certified and bound is not None else (),
            certificate=certificate,
            method=self.method,
            stopped=None if self.finished else self.budget.stopped,
        )

    def _offers(self) -> Iterator[Offer]:
        """The refused candidates that came a good deal nearer to the bound."""
        loss = self.standing.loss
        step = max(_WORTHWHILE * (loss - self.least_loss), 1000 * self.standing.precision)
        for tolerance, reached in sorted(self._near_misses):
            if reached < loss - step:
                yield Offer(tolerance, self.goal.objective(loss := reached))

    def _played(self, policy: Floats) -> Floats:
        return (
            policy if self.game.distribution_fault(policy) else self.game.normalised(policy.clip(0))
        )


new_judge = FiniteJudge
