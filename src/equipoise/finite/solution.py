"""The solution of a finite game."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats, frozen
from equipoise.core.concepts import Logit, constraints_of
from equipoise.core.objectives import Limit
from equipoise.core.records import Record, plain
from equipoise.core.solution import Solution
from equipoise.finite.certify.bounds import Duals
from equipoise.finite.certify.certificate import FiniteCertificate
from equipoise.finite.game.game import ByState, FiniteGame


class Reading(NamedTuple):
    limit: Limit
    reached: float
    met: bool


class Offer(NamedTuple):
    """The objective of a policy that the search found, and that this tolerance would pass."""

    tolerance: float
    objective: float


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
        The multipliers from which the certifier proved the bound.
    limits
        How the policy stands to each limit of `subject_to`, and then of `constraints`.
    looser
        What looser tolerances would buy, where the objective is far from its bound.
    """

    noun = "finite solution"
    game: FiniteGame
    certificate: FiniteCertificate
    policy_table: Floats = field(repr=False)
    visitation: Floats | None = field(repr=False)
    optimal: bool = False
    duals: Duals | None = field(default=None, repr=False)
    limits: tuple[Reading, ...] = field(default=(), repr=False)
    looser: tuple[Offer, ...] = field(default=(), repr=False)

    @property
    def unmet(self) -> tuple[str, ...]:
        """The limits that the policy breaks, or that are too fine to be sure of."""
        return tuple(str(reading.limit) for reading in self.limits if not reading.met)

    @property
    def certified(self) -> bool:
        return self.certificate.holds and not self.unmet

    @property
    def fault(self) -> str:
        if not self.certificate.holds:
            return super().fault
        broken = (f"{own.limit} at {own.reached:.9g}" for own in self.limits if not own.met)
        return (
            f"the nearest equilibrium found breaks {'; '.join(broken)}, "
            f"though one within the limits is not proved impossible"
        )

    @property
    def start_values(self) -> Floats:
        return np.asarray(self.game.initial @ self.values)

    def verdict(self) -> Record:
        terms: Record = {"scale": self.concept.scale} if isinstance(self.concept, Logit) else {}
        if constraints := constraints_of(self.concept):
            terms["constraints"] = "; ".join(map(str, constraints))
        return (
            super().verdict()
            | terms
            | {
                "optimal": self.optimal,
                "unmet": "; ".join(self.unmet) or None,
                "player": self.game.players[self.certificate.player],
                "state": self.game.states[self.certificate.state],
                "can_end": self.game.can_end,
            }
        )

    def summary(self) -> Record:
        by_label = {
            name: None if table is None else dict(zip(self.game.states, plain(table), strict=True))
            for name, table in (("values", self.values), ("visitation", self.visitation))
        }
        lists = {"players": list(self.game.players), "looser": [o._asdict() for o in self.looser]}
        return plain(self.verdict()) | lists | by_label

    def heading(self) -> Record:
        chances = iter(self.policy_table.tolist())
        played = {
            state: [
                {"actions": list(joint), "probability": chance}
                for joint, chance in zip(product(*menu), chances, strict=False)
                if chance
            ]
            for state, menu in zip(self.game.states, self.game.actions, strict=True)
        }
        return super().heading() | {"policy": played}

    @cached_property
    def policy(self) -> ByState:
        """`policy[s]` holds the joint probabilities, in the shape (A1, ..., AN)."""
        return self.game.by_state(self.policy_table)

    @cached_property
    def strategies(self) -> tuple[tuple[Floats, ...], ...]:
        """`strategies[s][i]` is player i's mixed strategy in state s (Nash and logit only)."""
        if not self.concept.independent:
            raise AttributeError(
                "only a Nash or logit solution has independent strategies; use policy"
            )
        axes = range(len(self.game.players))
        return tuple(
            tuple(frozen(np.sum(joint, tuple(j for j in axes if j != i))) for i in axes)
            for joint in self.policy
        )
