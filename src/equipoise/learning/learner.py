"""What every learner is given, and what it must do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Arrays
from equipoise.core.concepts import Concept
from equipoise.learning.blackbox import BlackBox
from equipoise.learning.result import Learned, Record


@dataclass(frozen=True, kw_only=True)
class Task:
    """The checked arguments of `learn`."""

    discount: float
    concept: Concept | None = None
    constraints: Callable[[Any, Any], Any] | None = None
    method: object = None
    seed: int = 0
    tolerance: float | None = None
    confidence: float = 0.95
    reward_range: tuple[float, float] | None = None


class Learner(ABC):
    """Learns in rounds. Each starts a new episode, so that a run can resume between any two."""

    def __init__(self, box: BlackBox, task: Task) -> None:
        self.box, self.task = box, task
        self.history: list[Record] = []

    @abstractmethod
    def play_round(self, rng: np.random.Generator) -> None:
        """Take some steps and learn from them. If the environment fails, keep those before."""

    @abstractmethod
    def result(self) -> Learned | None:
        """The best policy for the steps so far; None if they are too few for any."""

    @abstractmethod
    def memory(self) -> Arrays:
        """All that `recall` needs to carry on."""

    @abstractmethod
    def recall(self, memory: Arrays) -> None: ...

    def record(self, point: Record) -> None:
        self.history = [*(past for past in self.history if past.steps < point.steps), point]
        progress.report(str(point))


def episode_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def quietly() -> AbstractContextManager[None]:
    """Keep a solver's lines about a fitted game, which say "certified", from the user."""
    return progress.show_progress(lambda _: None)
