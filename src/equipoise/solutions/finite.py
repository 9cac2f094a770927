"""The solution of a finite game."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from equipoise.arrays import Floats, frozen
from equipoise.certification.certificate import FiniteCertificate
from equipoise.concepts import Nash
from equipoise.games.finite.game import ByState, FiniteGame
from equipoise.solutions.base import Solution


@dataclass(frozen=True, kw_only=True, eq=False)
class FiniteSolution(Solution):
    """A stationary joint policy of a finite game.

    Attributes
    ----------
    policy_table
        (rows,): the probability of each of the game's rows, given its state.
    values
        (S, N), plain discounted sums.
    visitation
        (S,), shares of discounted time; None where the players' discounts differ.
    optimal
        The solution is certified and its objective meets the bound.
    unmet
        The limits of `subject_to` that the policy breaks.
    """

    game: FiniteGame
    certificate: FiniteCertificate
    policy_table: Floats = field(repr=False)
    visitation: Floats | None = field(repr=False)
    optimal: bool = False
    unmet: tuple[str, ...] = ()

    @property
    def certified(self) -> bool:
        return self.certificate.holds and not self.unmet

    @cached_property
    def policy(self) -> ByState:
        """`policy[s]` holds the joint probabilities, in the shape (A1, ..., AN)."""
        return self.game.by_state(self.policy_table)

    @cached_property
    def strategies(self) -> tuple[tuple[Floats, ...], ...]:
        """`strategies[s][i]` is player i's mixed strategy in state s (Nash only)."""
        if not isinstance(self.concept, Nash):
            raise AttributeError("only a Nash solution has independent strategies; use policy")
        axes = range(len(self.game.players))
        return tuple(
            tuple(frozen(np.sum(joint, tuple(j for j in axes if j != i))) for i in axes)
            for joint in self.policy
        )
