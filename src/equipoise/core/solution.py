"""What the solutions of both kinds of game share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from equipoise.core.arrays import Floats
from equipoise.core.certificate import Certificate
from equipoise.core.concepts import Concept
from equipoise.core.game import Game
from equipoise.core.progress import Stop
from equipoise.core.records import Record
from equipoise.core.result import Result


@dataclass(frozen=True, kw_only=True, eq=False)
class Solution(Result, ABC):
    """A policy, what it is worth, and the certifier's verdict on it. Print it for a summary.

    Attributes:
        game: The game that was solved.
        concept: What was asked for.
        objective: The value of the concept's objective; None if it has none.
        bound: A proven limit on the objective that no equilibrium beats; None if there is none.
        certificate: The certifier's verdict.
        method: The name of the method that found the policy.
        stopped: "time limit" or "interrupted" if the search was cut short; otherwise None.
    """

    game: Game | None = field(repr=False)
    concept: Concept
    values: Floats = field(repr=False)
    objective: float | None
    bound: float | None
    certificate: Certificate
    method: str
    stopped: Stop | None = None

    @property
    def certified(self) -> bool:
        """Whether the certificate holds."""
        return self.certificate.holds

    @property
    def game_kind(self) -> str:
        return self.noun.split()[0]

    @property
    def fault(self) -> str:
        """Why it is not certified, in words. It has no meaning for a certified solution."""
        limit = "at most " * (self.certificate.kind == "bound")
        return self.certificate.defect or (
            f"the best candidate has a gap of {limit}{self.certificate.gap:.3g}, "
            f"and the tolerance is {self.certificate.tolerance:g}"
        )

    @property
    @abstractmethod
    def start_values(self) -> Floats:
        """(N,): what play from the game's start is worth to each player."""

    def verdict(self) -> Record:
        """A dict of the figures that are single numbers or words, such as `gap` and `objective`."""
        found = "gap", "gain", "tolerance", "kind", "defect"
        fields = {"certified": self.certified, "concept": self.concept.name}
        fields |= {name: getattr(self.certificate, name) for name in found}
        return fields | {n: self.at_hand(n) for n in ("objective", "bound", "method", "stopped")}

    @abstractmethod
    def summary(self) -> Record:
        """A dict for JSON, with the `verdict` and the figures that are arrays."""

    def heading(self) -> Record:
        """What a saved JSON file shows to its reader, before the data that is loaded."""
        fields = self.summary()
        return {"certificate_kind": fields.pop("kind")} | fields

    def at_hand(self, name: str) -> Any:
        """A field, or None where it is computed on demand and nobody has asked for it yet."""
        return vars(self).get(name)
