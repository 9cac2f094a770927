"""What every learner is given, and what it must do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Arrays, Floats, frozen
from equipoise.core.certificate import Certificate
from equipoise.core.concepts import Concept
from equipoise.core.game import Game
from equipoise.core.methods import Method
from equipoise.learning.result import CurvePoint, Learned, P

if TYPE_CHECKING:
    from jax import Array

    from equipoise.learning.blackbox import BlackBox

Constraints = Callable[["Array", "Array"], "Array"]  # of a state and an action


class LearningMethod:
    """A method that only `learn` takes. Its kind of game's `new_learner` says what runs it."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """The checked arguments of `learn`."""

    discount: float
    concept: Concept | None
    constraints: Constraints | None
    method: Method | LearningMethod | None
    seed: int
    tolerance: float | None
    confidence: float
    reward_range: tuple[float, float] | None
    horizon: int | None = None
    cost_range: tuple[float, float] | None = None


class Learner(ABC, Generic[P]):
    """Learns in rounds. Each starts a new episode, so that a run can resume between any two."""

    name: str

    def __init__(self, box: BlackBox, task: Task) -> None:
        self.box, self.task, self.violations = box, task, 0
        self.history: list[CurvePoint] = []

    @abstractmethod
    def play_round(self, rng: np.random.Generator) -> None:
        """Take some steps and learn from them. If the environment fails, keep those before."""

    @abstractmethod
    def result(self) -> Learned[P] | None:
        """The best policy for the steps so far; None if they are too few for any."""

    @abstractmethod
    def memory(self) -> Arrays:
        """All that `recall` needs to carry on."""

    @abstractmethod
    def recall(self, memory: Arrays) -> None: ...

    def _record(self, value: float, gap: float | None = None) -> None:
        point = CurvePoint(self.box.steps, float(value), gap, self.violations)
        self.history = [*(past for past in self.history if past.steps < point.steps), point]
        progress.report(str(point))

    def _learned(
        self,
        policy: P,
        concept: Concept,
        values: Floats,
        objective: float | None,
        model: Game | Callable[[], Game] | None = None,
        verdict: Certificate | Callable[[], Certificate] | None = None,
    ) -> Learned[P]:
        return Learned(
            game_kind=self.box.kind,
            policy=policy,
            concept=concept,
            method=self.name,
            values=frozen(values),
            objective=objective,
            history=tuple(self.history),
            steps=self.box.steps,
            violations=self.violations,
            _model=model,
            _verdict=verdict,
        )


def episode_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def quietly() -> AbstractContextManager[None]:
    """Keep a solver's lines about a fitted game, which say "certified", from the user."""
    return progress.show_progress(lambda _: None)
