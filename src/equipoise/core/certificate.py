"""The verdict on a policy."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from equipoise.core.kinds import package


@dataclass(frozen=True, kw_only=True, eq=False)
class Certificate:
    """The certifier's verdict on a policy. It is true in an `if` where it `holds`.

    Attributes:
        holds: Whether `gap` is within `tolerance`, and the policy has no `defect`.
        gain: The most that a player gains by deviating, in the units of its own rewards.
        gap: The largest ratio of a player's gain to its scale, which is what it has at stake in
            play. No change of units alters it.
        tolerance: The largest gap that passes.
        player: The index of the player who gains most.
        state: Where it does: an index (finite), or a state (continuous).
        deviation: How it does.
        kind: What `gain` is: "exact", a proven upper "bound", or the "estimate" of a search or a
            sample.
        defect: What else fails the policy, such as a broken constraint; otherwise None.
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
