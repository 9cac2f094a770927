"""One search: the view in which solvers work, and the way from there to the judge."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Floats
from equipoise.core.methods import Candidates
from equipoise.finite import evaluation
from equipoise.finite.certify.bounds import Duals
from equipoise.finite.certify.certificate import FiniteCertificate
from equipoise.finite.certify.choices import Deviator, any_row
from equipoise.finite.certify.equilibrium import certify_policy
from equipoise.finite.judge import FiniteJudge
from equipoise.finite.solvers.layout import lay_out
from equipoise.finite.solvers.policy_iteration import cheapest
from equipoise.finite.solvers.views import VIEWS, View, close_view, is_extreme, whole_view

_DUST = 1e-8  # a probability that is probably rounding

Proposals = Iterator[tuple[str, Floats]]  # what found each policy, and the policy in the view


@dataclass
class Carried:
    """What a search for a further equilibrium takes over from the one before."""

    rng: np.random.Generator
    view: View
    nash: Proposals | None = None


class Search:
    """What solvers see of a search. Games, policies and losses here are those of the `view`.

    Attributes:
        policy: The best candidate.
        accepted: The last proposal became the best, and is certified.
        chooses: There is an objective or a limit.
        satisfices: Some run of satisficing has settled.
    """

    def __init__(self, judge: FiniteJudge, seed: int) -> None:
        self.judge, self.budget, self.varied = judge, judge.budget, judge.varied
        self.chooses, self.has_limits = len(judge.goal.function) > 0, bool(judge.asked.subject_to)
        self.seed, self.satisfices = seed, False
        self._views = self._reach = 0
        self._centre: tuple[Floats, FiniteCertificate] | None = None
        first = judge.carried is None
        self.carried = judge.carried = judge.carried or Carried(
            np.random.default_rng(seed), whole_view(judge.game, judge.goal)
        )
        self.rng, self.accepted = self.carried.rng, False
        self._look(self.carried.view)
        if first and is_extreme(judge.game):
            self._scout()

    @property
    def tolerance(self) -> float:
        """The gain of a single step, in unit rewards, that keeps the gap within its tolerance."""
        centre = None if self.has_equilibrium else self._centre
        latest = centre[1] if centre else self.judge.certificate
        fineness = 1.0 if latest is None else self._fineness(latest)
        return self.judge.tolerance * max(fineness, VIEWS.finest)

    @property
    def has_equilibrium(self) -> bool:
        return not self.judge.rank.refused

    @property
    def certified(self) -> bool:
        return self.judge.certified

    @property
    def loss(self) -> float:
        return self._in_view(self.judge.rank.loss)

    @property
    def floor(self) -> float:
        """A loss that no equilibrium within the limits beats."""
        return self._in_view(self.judge.least_loss)

    @property
    def impossible(self) -> bool:
        """It is proved that no equilibrium meets the limits."""
        return self.judge.least_loss == np.inf

    def loss_of(self, policy: Floats) -> float:
        return float(self.goal.at(self.game, policy)[0])

    def submit(self, proposals: Proposals) -> Candidates:
        """The proposals as the judge takes them: in the given game, and first without dust."""
        for method, policy in proposals:
            self.accepted = False
            if np.isfinite(policy).all():
                tidy = np.where(policy < _DUST, 0.0, policy := policy.clip(0))
                if not np.array_equal(tidy, policy):
                    yield from self._lifted(method, self.game.normalised(tidy))
                if not self.accepted:
                    yield from self._lifted(method, policy)
            if self.judge.over:  # by the clock or by a bound, if the judge saw no candidate
                return

    def prove(self, duals: Duals, start: Floats) -> None:
        """Hand over a program's duals, which are in the units of this view."""
        goal, players = self.goal, duals.deviations[:, 1]
        duals = duals._replace(
            pieces=duals.pieces * goal.scales[0] / goal.scales[goal.piece_functions()],
            multipliers=duals.multipliers * goal.scales[0] / self.view.units[players],
        )
        self.judge.prove(duals, self.view.lifted(start))

    def refocus(self) -> bool:
        """After a candidate has failed, take another view if this one hides why. Say if so."""
        self._tries += 1
        if self._latest is None or self.has_equilibrium or self.budget.spent:
            return False
        policy, certificate = self._latest
        fineness, whole = self._fineness(certificate), self.view.rows is None
        if whole and fineness > 0.99:
            return False
        tired = self._tries > VIEWS.tries + self._views and not (whole and fineness > VIEWS.blurred)
        if not (tired or self._regret(policy) <= 10 * self.judge.tolerance):
            return False
        if self._centre is not None and policy[self.view.softened].any():
            self._reach = (self._reach + 1) % len(
                VIEWS.reaches
            )  # it took a softened penalty lightly
        else:
            self._centre = self.view.lifted(policy), certificate
        self._look_closely(*self._centre)
        return True

    def views_for_choice(self) -> Iterator[View]:
        """Take each view in which to choose among equilibria, once there is one."""
        judge, game = self.judge, self.judge.game
        assert judge.certificate is not None
        sharp = (judge.standing.scales >= VIEWS.blurred * np.ptp(judge.goal.costs, axis=0)).all()
        if self.view.rows is None and sharp and self._fineness(judge.certificate) >= VIEWS.blurred:
            yield self.view
            return
        scales = evaluation.visitation(game, judge.policy) @ judge.certificate.scales
        ordinary = np.array([spread.ordinary or np.inf for spread in game.reward_spreads])
        if (scales * game.rates > 10 * ordinary).any():
            # Play meets big amounts, and equilibria may differ in those first of all.
            self._look(whole_view(game, judge.goal))
            yield self.view
        self._look_closely(judge.policy, judge.certificate)
        yield self.view

    def _scout(self) -> None:
        """See what is at stake in a planner's play, which is quickly found and avoids penalties."""
        judge, game, choice = self.judge, self.game, any_row(self.game)
        costs, discount = -game.unit_rewards.sum(axis=1), float(game.discounts.max())
        plan = cheapest(game, costs, discount, choice, choice(costs), self.budget)[0]
        certificate = certify_policy(game, plan, judge.concept, judge.tolerance, self.budget)
        if 1 - game.rates.min() > VIEWS.most_patient or self._fineness(certificate) < VIEWS.blurred:
            self._centre = plan, certificate
            self._look_closely(*self._centre)

    def _look_closely(self, policy: Floats, certificate: FiniteCertificate) -> None:
        progress.report("taking a closer view of what is at stake")
        # The finest view often settles all. If not, the coarse choices must be right first.
        coarseness = 1.0 if self._views % 3 else self._views * 0.2 % 1
        self._views += 1
        judge, reach = self.judge, VIEWS.reaches[self._reach]
        self._look(close_view(judge.game, judge.goal, policy, certificate, reach, coarseness))

    def _look(self, view: View) -> None:
        if view is not self.carried.view:
            self.carried.view, self.carried.nash = view, None
        self.view, self.game, self.goal, self._tries = view, view.game, view.goal, 0
        self.layout = lay_out(view.game, self.judge.concept.informed)
        self._latest: tuple[Floats, FiniteCertificate] | None = None
        self.policy: Floats = view.game.normalised(view.restricted(self.judge.policy) + 1e-300)
        self.policy[self.policy < 1e-200] = 0

    def _lifted(self, method: str, policy: Floats) -> Candidates:
        if self.certified and self.loss_of(policy) >= self.loss + 1e-9:
            return  # no better, which is quicker to see here
        best = self.judge.certificate
        yield method, self.view.lifted(policy)
        if (verdict := self.judge.latest) is not None and np.isfinite(verdict.gap):
            self._latest = policy, verdict
        if self.judge.certificate is not best:
            self.policy, self.accepted = policy.copy(), self.certified

    def _in_view(self, loss: float) -> float:
        return (self.judge.goal.unit * loss - self.goal.origin) / self.goal.unit

    def _fineness(self, certificate: FiniteCertificate) -> float:
        """The least scale, as a share of one unit reward in each step that is left."""
        game = self.judge.game
        shares = (certificate.scales * game.state_rates).min(axis=0) / self.view.units
        return float(shares.min(where=game.reward_ranges > 0, initial=1.0))

    def _regret(self, policy: Floats) -> float:
        """The largest gain of a single step in this view."""
        game, informed, regret = self.game, self.layout.informed, 0.0
        play = evaluation.play_of(game, policy)
        for player, discount in enumerate(game.discounts):
            evaluated = evaluation.evaluate(play, game.unit_rewards[:, player], discount)
            deviated = Deviator(game, policy, player, informed)(-evaluated.advantages)
            regret = max(regret, (evaluation.weighing(game, deviated) @ evaluated.advantages).max())
        return regret
