"""One search: the view in which methods work, and the judge to whom they offer their results."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Floats
from equipoise.core.concepts import Correlated
from equipoise.finite import evaluation
from equipoise.finite.certify.bounds import Duals
from equipoise.finite.certify.certificate import FiniteCertificate
from equipoise.finite.certify.choices import Deviator, any_row
from equipoise.finite.certify.equilibrium import certify_policy
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.goals import Goal
from equipoise.finite.judge import FiniteJudge
from equipoise.finite.solvers.planning import cheapest
from equipoise.finite.solvers.views import MOST_PATIENT, View, close_view, is_extreme, whole_view

_DUST = 1e-8
_FINEST = 1e-3  # of the tolerance: the most that methods can be asked for
_BLURRED = 1e-2  # scales under this share of a view's call for a closer one
_REACHES = 1e2, 1e4, 1e7, np.inf
_TRIES = 4


class Search:
    """What methods see of a search. Games, policies and losses here are those of the `view`.

    Attributes
    ----------
    policy
        The best candidate.
    """

    def __init__(self, judge: FiniteJudge, view: View | None = None) -> None:
        self.judge, self.concept, self.budget = judge, judge.concept, judge.budget
        self.has_objective = judge.has_objective
        self._views = self._reach = 0
        self._centre: tuple[Floats, FiniteCertificate] | None = None
        self._look(view or whole_view(judge.game, judge.goal))
        if view is None and is_extreme(judge.game):
            self._scout()

    @property
    def game(self) -> FiniteGame:
        return self.view.game

    @property
    def goal(self) -> Goal:
        return self.view.goal

    @property
    def tolerance(self) -> float:
        """The gain of a single step, in unit rewards, that keeps the gap within its tolerance."""
        latest = (
            self.judge.certificate if self.has_equilibrium or not self._centre else self._centre[1]
        )
        fineness = 1.0 if latest is None else self._fineness(latest)
        return self.judge.tolerance * max(fineness, _FINEST)

    @property
    def rank(self) -> tuple[float, float, float]:
        return self.judge.rank[1:]

    @property
    def has_equilibrium(self) -> bool:
        return not self.judge.rank.refused

    @property
    def certified(self) -> bool:
        return self.judge.certified

    @property
    def loss(self) -> float:
        return self._in_view(self.rank[2])

    @property
    def floor(self) -> float:
        """A loss that no equilibrium within the limits beats."""
        return self._in_view(self.judge.least_loss)

    @property
    def impossible(self) -> bool:
        """It is proved that no equilibrium meets the limits."""
        return self.judge.least_loss == np.inf

    @property
    def over(self) -> bool:
        return self.judge.over

    def offer(self, method: str, policy: Floats) -> bool:
        """Consider a candidate, first without its dust, and say whether it became the best."""
        if not np.isfinite(policy).all():
            return False
        policy = policy.clip(0)
        tidy = np.where(policy < _DUST, 0.0, policy)
        if np.array_equal(tidy, policy):
            return self._consider(method, policy)
        taken = self._consider(method, self.game.normalised(tidy))
        if self.budget.spent or (taken and self.certified):
            return taken
        return self._consider(method, policy) or taken

    def prove(self, duals: Duals, start: Floats) -> None:
        """Hand over a program's duals, with the pieces' and deviations' prices in this view."""
        goal = self.goal
        pieces = duals.pieces * goal.scales[0] / goal.scales[goal.piece_functions()]
        prices = duals.prices * goal.scales[0] / self.view.units[duals.deviations[:, 1]]
        self.judge.prove(duals._replace(pieces=pieces, prices=prices), self.view.lifted(start))

    def refocus(self) -> bool:
        """After a candidate has failed, take another view if this one hides why. Say if so."""
        self._tries += 1
        if self._latest is None or self.has_equilibrium or self.budget.spent:
            return False
        policy, certificate = self._latest
        fineness, whole = self._fineness(certificate), self.view.rows is None
        if whole and fineness > 0.99:
            return False
        tired = self._tries > _TRIES + self._views and not (whole and fineness > _BLURRED)
        if not (tired or self._regret(policy) <= 10 * self.judge.tolerance):
            return False
        if self._centre is not None and policy[self.view.softened].any():
            self._reach = (self._reach + 1) % len(_REACHES)  # it took a softened penalty lightly
        else:
            self._centre = self.view.lifted(policy), certificate
        self._look_closely(*self._centre)
        return True

    def views_for_choice(self) -> Iterator[View]:
        """Take each view in which to choose among equilibria, once there is one."""
        judge, game = self.judge, self.judge.game
        assert judge.certificate is not None
        sharp = (judge.standing.scales >= _BLURRED * np.ptp(judge.goal.costs, axis=0)).all()
        if self.view.rows is None and sharp and self._fineness(judge.certificate) >= _BLURRED:
            yield self.view
            return
        scales = evaluation.visitation(game, judge.policy) @ judge.certificate.scales
        ordinary = np.array([spread.ordinary or np.inf for spread in game.reward_spreads])
        if (scales * (1 - game.discounts) > 10 * ordinary).any():
            # Play meets big amounts, and equilibria may differ in those first of all.
            self._look(whole_view(game, judge.goal))
            yield self.view
        self._look_closely(judge.policy, judge.certificate)
        yield self.view

    def _scout(self) -> None:
        """See what is at stake in a planner's play, which is quickly found and avoids penalties."""
        game, choice = self.game, any_row(self.game)
        costs, discount = -game.unit_rewards.sum(axis=1), float(game.discounts.max())
        plan = cheapest(game, costs, discount, choice, choice(costs), self.budget)[0]
        certificate = certify_policy(game, plan, self.concept, self.judge.tolerance, self.budget)
        if discount > MOST_PATIENT or self._fineness(certificate) < _BLURRED:
            self._centre = plan, certificate
            self._look_closely(*self._centre)

    def _look_closely(self, policy: Floats, certificate: FiniteCertificate) -> None:
        progress.report("taking a closer view of what is at stake")
        # The finest view often settles all. If not, the coarse choices must be right first.
        coarseness = 1.0 if self._views % 3 else self._views * 0.2 % 1
        self._views += 1
        judge, reach = self.judge, _REACHES[self._reach]
        self._look(close_view(judge.game, judge.goal, policy, certificate, reach, coarseness))

    def _look(self, view: View) -> None:
        self.view, self._tries = view, 0
        self._latest: tuple[Floats, FiniteCertificate] | None = None
        self.policy: Floats = view.game.normalised(view.restricted(self.judge.policy) + 1e-300)
        self.policy[self.policy < 1e-200] = 0

    def _consider(self, method: str, policy: Floats) -> bool:
        if self.certified and self.goal.at(self.game, policy)[0] >= self.loss + 1e-9:
            return False  # which is quicker to see here
        taken, certificate = (
            self.judge.consider(method, self.view.lifted(policy)),
            self.judge.latest,
        )
        if certificate is not None and np.isfinite(certificate.gap):
            self._latest = policy, certificate
        if taken:
            self.policy = policy.copy()
        return taken

    def _in_view(self, loss: float) -> float:
        return (self.judge.goal.unit * loss - self.goal.origin) / self.goal.unit

    def _fineness(self, certificate: FiniteCertificate) -> float:
        """The least scale, as a share of one unit reward for ever."""
        game = self.judge.game
        shares = certificate.scales.min(axis=0) * (1 - game.discounts) / self.view.units
        return float(shares.min(where=game.reward_ranges > 0, initial=1.0))

    def _regret(self, policy: Floats) -> float:
        """The largest gain of a single step in this view."""
        game, informed, regret = self.game, isinstance(self.concept, Correlated), 0.0
        play = evaluation.play_of(game, policy)
        for player, discount in enumerate(game.discounts):
            worth = evaluation.worth(play, game.unit_rewards[:, player], discount)
            deviated = Deviator(game, policy, player, informed)(-worth.advantages)
            regret = max(regret, (evaluation.weighing(game, deviated) @ worth.advantages).max())
        return regret
