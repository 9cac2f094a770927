"""What `learn` returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from equipoise.core.arrays import Floats
from equipoise.core.certificate import Certificate
from equipoise.core.concepts import Concept
from equipoise.core.game import Game
from equipoise.core.progress import Stop
from equipoise.core.result import Result


class Record(NamedTuple):
    """A point of the learning curve.

    `value` estimates what the policy held after `steps` is worth from the start, summed over the
    environment's agents. `gap` is its confidence bound (finite games only), and
    `violations` counts the steps so far that broke a constraint.
    """

    steps: int
    value: float
    gap: float | None = None
    violations: int = 0

    def __str__(self) -> str:
        gap = "" if self.gap is None else f", gap at most {self.gap:.3g}"
        violations = f", {self.violations:,} violations" if self.violations else ""
        return f"{self.steps:,} steps: value {self.value:.5g}{gap}{violations}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Learned(Result):
    """A learned policy. All its figures are estimates.

    Attributes
    ----------
    policy
        As a solution's. Finite: `policy[s]` holds joint probabilities. Continuous: `policy(x)`.
    values, objective
        As a solution's, on `model`.
    history
        The learning curve.
    steps, violations
        The steps taken, and how many of them broke a constraint.
    stopped
        Why learning ended before its steps were used, if it did.
    """

    noun = "learned"
    policy: Any = field(repr=False)
    concept: Concept
    method: str
    values: Floats = field(repr=False)
    objective: float | None
    history: tuple[Record, ...] = field(repr=False)
    steps: int
    violations: int = 0
    stopped: Stop | None = None
    _model: Game | Callable[[], Game] | None = field(repr=False)
    _verdict: Certificate | Callable[[], Certificate] | None = field(repr=False)

    @property
    def game_kind(self) -> str:
        return "continuous" if callable(self.policy) else "finite"

    @cached_property
    def model(self) -> Game | None:
        """The game that was fitted to the steps; None for `Exa`, which fits none."""
        return self._model() if callable(self._model) else self._model

    @cached_property
    def certificate(self) -> Certificate | None:
        """The verdict, whose `kind` is always "estimate"; None where there is no `model`.

        Finite: a `ConfidenceBound` on the true game's gap. Continuous: the certificate on the
        fitted game, computed on demand.
        """
        return self._verdict() if callable(self._verdict) else self._verdict
