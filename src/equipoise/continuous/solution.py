"""The solution of a continuous game."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from equipoise.continuous.certify.certificate import ContinuousCertificate
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.layout import Layout
from equipoise.continuous.game.policies import Policy
from equipoise.core.arrays import Floats
from equipoise.core.concepts import Nash
from equipoise.core.records import Record, plain
from equipoise.core.solution import Solution
from equipoise.core.verbs import certify

if TYPE_CHECKING:
    from equipoise.continuous.certify.residuals import Residuals


def _bound(solution: ContinuousSolution) -> float | None:
    if solution.objective is None or solution.game is None:
        return solution._saved.get("bound")
    if solution.certificate.kind != "estimate" and solution.objective_error == 0:
        return solution.objective + solution.certificate.gain
    from equipoise.continuous.plan import potential_bound

    return potential_bound(solution.game)


@dataclass(frozen=True, kw_only=True, eq=False)
class ContinuousSolution(Solution):
    """What `solve` returns for a continuous game. Print it for a summary.

    Attributes:
        policy: `policy(x)`, or `policy(x, t)` with a horizon or a period, maps a state (S,) to all
            players' actions (A,), or (B, S) to (B, A). The actions are always feasible. A linear
            policy has its `gains` and `offset`.
        values: (N,): each player's expected discounted sum of rewards from the game's `initial`.
        value_errors: (N,): their standard errors.
        certificate: The certifier's verdict.
        objective: For `PotentialOptimum`, the potential's value from `initial`; otherwise None.
        objective_error: Its standard error.
        bound: A proven limit on that value, computed on demand: from Riccati equations, or from the
            `convex_plan` of a concave game if CVXPY is installed. Otherwise None.
        method: The name of the method that found the policy.
        stopped: "time limit" or "interrupted" if the search was cut short; otherwise None.
        game: The game that was solved. It is None once saved and loaded, and so is whatever is
            computed on demand, unless it was read before saving.
    """

    noun = "continuous solution"
    certificate: ContinuousCertificate
    policy: Policy
    value_errors: Floats = field(repr=False)
    objective_error: float | None
    game: ContinuousGame | None = field(repr=False)
    _saved: Mapping[str, Any] = field(default_factory=dict, repr=False)
    bound: float | None = field(init=False, repr=False, default=cast(Any, cached_property(_bound)))

    def __post_init__(self) -> None:
        if self.game is not None:
            object.__setattr__(self, "policy", self.policy.laid_out(Layout.of(self.game)))

    @cached_property
    def residuals(self) -> Residuals | None:
        """How far play is from the first-order conditions, computed on demand; None for a plan."""
        from equipoise.continuous.certify.residuals import residuals

        if self.game is None or self.plan is not None:
            return None
        return residuals(self.game, self.policy, self.concept)

    @cached_property
    def closed_loop(self) -> ContinuousCertificate | None:
        """The policy's `Nash()` certificate, on demand. A potential optimum may well fail it."""
        if isinstance(self.concept, Nash):
            return self.certificate
        if self.game is None:
            return self._saved.get("closed_loop")
        verdict = certify(self.game, self.policy, Nash(), tolerance=self.certificate.tolerance)
        return cast(ContinuousCertificate, verdict)

    @property
    def plan(self) -> Floats | None:
        """(T, A): all actions at each step, for `OpenLoopNash()`; None for a feedback policy."""
        return getattr(self.policy, "table", None)

    @property
    def start_values(self) -> Floats:
        return self.values

    def at_hand(self, name: str) -> Any:
        return vars(self).get(name, self._saved.get(name))

    def verdict(self) -> Record:
        errors = {"objective_error": self.objective_error}
        return super().verdict() | _findings(self.certificate) | errors

    def summary(self) -> Record:
        nash = None if self.concept.independent else self.at_hand("closed_loop")
        arrays = {
            "values": self.values,
            "value_errors": self.value_errors,
            "worst_state": self.certificate.worst_state,
            **({} if (step := self.certificate.worst_step) is None else {"worst_step": step}),
            "closed_loop": None if nash is None else {"certified": nash.holds, **_findings(nash)},
        }
        if self.policy.feedback:
            arrays["linear_policy"] = {"offset": self.policy.offset, "gains": self.policy.gains}
        return plain(self.verdict() | arrays)


def _findings(certificate: ContinuousCertificate) -> Record:
    names = "gap", "gain", "worst_gain", "violation", "player", "kind", "covers"
    return {name: getattr(certificate, name) for name in names}
