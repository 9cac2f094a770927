"""What the solutions of both kinds of game share."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from equipoise.arrays import Floats
from equipoise.certification.certificate import Certificate
from equipoise.concepts import Concept
from equipoise.progress import Stop
from equipoise.solutions.pictured import Pictured


@dataclass(frozen=True, kw_only=True, eq=False)
class Solution(Pictured):
    """A policy, what it is worth, and the certifier's verdict on it.

    Attributes
    ----------
    objective, bound
        The value reached, and a proven limit that no equilibrium beats; None where there is none.
    method
        The method that found the policy.
    stopped
        Why the search was cut short, if it was.
    """

    concept: Concept
    values: Floats = field(repr=False)
    objective: float | None
    bound: float | None
    certificate: Certificate
    method: str
    stopped: Stop | None = None

    @property
    def certified(self) -> bool:
        return self.certificate.holds

    def at_hand(self, name: str) -> Any:
        """A field, or None where it is computed on demand and nobody has asked for it yet."""
        return vars(self).get(name)
