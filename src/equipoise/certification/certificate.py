"""The verdict on a policy."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from equipoise.arrays import Floats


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


@dataclass(frozen=True, kw_only=True, eq=False)
class FiniteCertificate(Certificate):
    """The verdict on a finite game's policy.

    `state` is an index. `deviation[s][a]` is the action that `player` takes in state s when it
    is told a; a coarse or Nash deviator takes the same one whatever it is told. `gains` (S, N)
    holds every player's best gain from every state, and `scales` (S, N) what it has at stake
    there. `gap` is the largest of their ratios. `values` (S, N) are what the gains come on top of.
    """

    gains: Floats = field(repr=False)
    scales: Floats = field(repr=False)
    values: Floats = field(repr=False)
