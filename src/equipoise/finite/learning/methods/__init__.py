"""Methods for `learn` in a finite environment, besides `DBCPI`, which also serves `solve`."""

from __future__ import annotations

from dataclasses import dataclass, field

from equipoise.core.arguments import positive_number
from equipoise.core.errors import InputError
from equipoise.finite.methods import DBCPI
from equipoise.learning.learner import LearningMethod


@dataclass(frozen=True, kw_only=True)
class DensityLimit(LearningMethod):
    """For `learn`: a baseline for `DBCPI`, the best welfare within a limit on the objective.

    The limit can cut off every equilibrium; a round in which it does keeps the policy as it is.

    Args:
        error: The most that the concept's objective may be, in discounted visits: a share over 1 -
            discount.
        rounds: The number of rounds and their settings.
    """

    error: float = 0.05
    rounds: DBCPI = field(default_factory=DBCPI)

    def __post_init__(self) -> None:
        positive_number("error", self.error)
        _check_rounds(self.rounds)


@dataclass(frozen=True, kw_only=True)
class RewardPenalty(LearningMethod):
    """For `learn`: a baseline for `DBCPI`, the best welfare with unsafe states penalised.

    The penalty changes the game, so the policy need not be an equilibrium of the true one, on which
    it is judged.

    Args:
        penalty: What is taken from the rewards in the states of the concept's `Safety` objective.
        rounds: The number of rounds and their settings.
    """

    penalty: float = 1.5
    rounds: DBCPI = field(default_factory=DBCPI)

    def __post_init__(self) -> None:
        positive_number("penalty", self.penalty)
        _check_rounds(self.rounds)


def _check_rounds(rounds: object) -> None:
    if not isinstance(rounds, DBCPI):
        raise InputError(f"rounds must be a DBCPI(...), not {rounds!r}")
