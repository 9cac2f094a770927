"""The solution of a finite game."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from equipoise.arrays import Floats, frozen
from equipoise.certification.certificate import FiniteCertificate
from equipoise.certification.finite_bounds import Duals
from equipoise.concepts import Nash
from equipoise.games.finite.game import ByState, FiniteGame
from equipoise.objectives import Limit
from equipoise.solutions.base import Solution


class Reading(NamedTuple):
    limit: Limit
    reached: float
    met: bool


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
    duals
        The prices from which the certifier proved the bound.
    limits
        How the policy stands to each limit of `subject_to`.
    """

    game: FiniteGame
    certificate: FiniteCertificate
    policy_table: Floats = field(repr=False)
    visitation: Floats | None = field(repr=False)
    optimal: bool = False
    duals: Duals | None = field(default=None, repr=False)
    limits: tuple[Reading, ...] = field(default=(), repr=False)

    @property
    def unmet(self) -> tuple[str, ...]:
        """The limits that the policy breaks, or that are too fine to be sure of."""
        return tuple(str(reading.limit) for reading in self.limits if not reading.met)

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
