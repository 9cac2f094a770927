"""The verdict on a continuous game's policy."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from equipoise.continuous.game.policies import AnyPolicy
from equipoise.core.arrays import Floats
from equipoise.core.certificate import Certificate


class _OnDemand:
    """A field that may be given as a function, which is called when the field is first read."""

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            return self
        if callable(stored := vars(instance)["spreads"]):
            vars(instance)["spreads"] = stored = stored()
        return stored

    def __set__(self, instance: object, value: object) -> None:
        vars(instance)["spreads"] = value


@dataclass(frozen=True, kw_only=True, eq=False)
class ContinuousCertificate(Certificate):
    """The verdict on a continuous game's policy: a `Certificate` with more detail.

    `gain` and `gap` are from `state`, the game's start. `deviation` is a policy for all players,
    under which `player` gains. The verdict holds only if `worst_gap`, too, is within 100 times the
    tolerance, and the policy is feasible.

    Attributes:
        gains: (N,): each player's gain from the start. A potential optimum has one player, the
            potential.
        spreads: (N,): each player's scale for one step; where play goes on for ever, its scale
            times 1 - discount.
        worst_gain: The largest gain from any state of the region that was checked.
        worst_state: (S,): that state.
        worst_step: Its step; None without a horizon or a period.
        worst_gap: The largest gap from any such state.
        violation: The worst breach of a constraint or limit, across the region and along play.
        search: How deviations were sought.
    """

    gains: Floats = field(repr=False)
    spreads: Any = field(repr=False, default=_OnDemand())
    worst_gain: float
    worst_gap: float
    worst_state: Floats
    violation: float
    search: str
    worst_step: int | None = None

    @property
    def covers(self) -> str:
        """The states from which the gap is within the tolerance."""
        if not self.holds:
            return "no state"
        if self.worst_gap <= self.tolerance:
            return "the initial state and the whole region"
        return f"the initial state; elsewhere in the region the gap is at most {self.worst_gap:.2g}"


@dataclass(frozen=True, kw_only=True, eq=False)
class PlanCertificate(ContinuousCertificate):
    """The verdict on a plan. `deviation` is a plan too, and `values` (N,) are what play earns.

    The `gains` of a plan that is not `feasible` are infinite, since none was sought.
    """

    values: Floats = field(repr=False)
    feasible: bool

    @property
    def covers(self) -> str:
        return "the initial state, while the others keep to the plan" if self.holds else "no state"


class Finding(NamedTuple):
    """One player's best deviation, and its `gains` from `states`, the first being the start.

    Attributes:
        burdens: How much less can be earned from each state than from the start. Where a huge
            penalty is due whatever the player does, gains are measured against that.
        defect: Why a small gain proves nothing, if the search did not finish.
        value: What the search takes the policy to earn from the start, if it has a figure of its
            own.
        blind: Whether noise enters through steps that the search could not follow.
        twin: An earlier player who was seen, in every state, to face the very same problem.
    """

    states: Floats
    gains: Floats
    burdens: Floats
    deviation: AnyPolicy
    defect: str | None = None
    value: float | None = None
    blind: bool = False
    kind: Literal["exact", "bound", "estimate"] = "estimate"
    twin: int | None = None

    @property
    def gain(self) -> float:
        return float(np.fmin(self.gains[0], np.inf))  # NaN counts as infinite

    def worst(self, scale: float) -> tuple[float, float, Floats]:
        """The largest gap from any of the states, with that gain and that state."""
        gains, scales = np.fmin(self.gains, np.inf), np.fmax(scale, self.burdens)
        k = np.argmax(gains / scales)
        return float(gains[k] / scales[k]), float(gains[k]), self.states[k]
