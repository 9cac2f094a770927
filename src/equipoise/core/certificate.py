"""The verdict on a policy."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from equipoise.core.kinds import package


@dataclass(frozen=True, kw_only=True, eq=False)
class Certificate:
    """What the certifier found.

    Attributes
    ----------
    holds
        `gap` is within `tolerance`, and the policy has no `defect`.
    gain, gap
        The most that a player gains by deviating: in its own units, and relative to its scale.
    player, state, deviation
        Who gains most (an index), where, and how.
    kind
        Whether `gain` is exact, a proven upper bound, or the estimate of a search or a sample.
    defect
        Why the policy is not of the form that the concept needs, if it is not.
    """

    holds: bool
    gain: float
    gap: float
    tolerance: float
    player: int
    state: Any
    deviation: Any = field(repr=False)
    kind: Literal["exact", "bound", "estimate"]
    defect: str | None = None

    def __bool__(self) -> bool:
        return self.holds

    def __str__(self) -> str:
        return package("report.text").of_certificate(self)
