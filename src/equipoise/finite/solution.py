"""The solution of a finite game."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from equipoise.core.arrays import Floats, frozen
from equipoise.core.concepts import Logit, constraints_of
from equipoise.core.objectives import Limit
from equipoise.core.records import Record, plain
from equipoise.core.solution import Solution
from equipoise.finite import evaluation
from equipoise.finite.certify.bounds import Duals
from equipoise.finite.certify.certificate import FiniteCertificate
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.policy import joint_policy
from equipoise.finite.game.unrolled import unrolled


class Reading(NamedTuple):
    """How a policy stands to a `limit`: what it has `reached`, and whether the limit is `met`."""

    limit: Limit
    reached: float
    met: bool


class Offer(NamedTuple):
    """The objective of a policy that the search found, and that this tolerance would pass."""

    tolerance: float
    objective: float


@dataclass(frozen=True, kw_only=True, eq=False)
class FiniteSolution(Solution):
    """What `solve` returns for a finite game. Print it for a summary.

    S counts the states, N the players, and T the steps of a horizon.

    Attributes:
        game: The game that was solved.
        values: (S, N): each player's expected discounted sum of rewards from each state. With a
            horizon it is (T, S, N), from each step on.
        visitation: (S,): each state's share of discounted time, from the start. None where the
            players' discounts differ.
        certificate: The certifier's verdict.
        objective: The value of the concept's objective; None if it has none.
        bound: A proven limit on the objective that no equilibrium beats; None if there is none.
        optimal: Whether it is certified and its objective meets the bound.
        limits: For each limit of `subject_to`, and then of `constraints`: the `limit`, what the
            policy has `reached`, and whether it is `met`.
        looser: Where the objective is far from its bound: pairs of a looser `tolerance` and the
            `objective` of a policy that passes it.
        method: The name of the method that found the policy.
        stopped: "time limit" or "interrupted" if the search was cut short; otherwise None.
        policy_table: `policy` as one flat array, with an entry for each step, state and joint
            action.
        duals: The multipliers from which the certifier proved the bound.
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
        """The limits that the policy breaks, or that are too fine to be sure of, as text."""
        return tuple(str(reading.limit) for reading in self.limits if not reading.met)

    @property
    def certified(self) -> bool:
        """Whether the certificate holds, and every limit is met."""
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
        return np.asarray(
            self.game.initial @ (self.values[0] if self.game.horizon else self.values)
        )

    def verdict(self) -> Record:
        terms: Record = {"scale": self.concept.scale} if isinstance(self.concept, Logit) else {}
        if constraints := constraints_of(self.concept):
            terms["constraints"] = "; ".join(map(str, constraints))
        if self.game.horizon:
            terms |= {"step": self.certificate.step}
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
        def labelled(table: Floats) -> object:
            if table.ndim == 3:
                return list(map(labelled, table))
            return dict(zip(self.game.states, plain(table), strict=True))

        by_label = {
            name: None if table is None else labelled(table)
            for name, table in (("values", self.values), ("visitation", self.visitation))
        }
        lists = {"players": list(self.game.players), "looser": [o._asdict() for o in self.looser]}
        return plain(self.verdict()) | lists | by_label

    def heading(self) -> Record:
        chances = iter(self.policy_table.tolist())
        played = [
            {
                state: [
                    {"actions": list(joint), "probability": chance}
                    for joint, chance in zip(product(*menu), chances, strict=False)
                    if chance
                ]
                for state, menu in zip(self.game.states, self.game.actions, strict=True)
            }
            for _ in range(self.game.horizon or 1)
        ]
        return super().heading() | {"policy": played if self.game.horizon else played[0]}

    def unrolled(self) -> FiniteSolution:
        """For pictures and tables: with each step's states as states of their own."""
        if not self.game.horizon:
            return self
        game, certificate, shares = unrolled(self.game), self.certificate.unrolled, None
        if isinstance(game.discount, float):
            shares = evaluation.time_shares(game, self.policy_table, game.discount)
        return replace(
            self, game=game, certificate=certificate, values=certificate.values, visitation=shares
        )

    @cached_property
    def policy(self) -> Any:
        """`policy[s]`, or `policy[t][s]`, holds joint probabilities in the shape (A1, ..., AN).

        `policy(s)`, or `policy(s, t)`, gives the same inside `jax.jit` and `jax.export`.
        """
        return joint_policy(self.game.published(self.policy_table), self.game, self.game.horizon)

    @cached_property
    def strategies(self) -> tuple[Any, ...]:
        """`strategies[s][i]` holds the chances of player i's actions in state s.

        With a horizon it is `strategies[t][s][i]`. Only `Nash` and `Logit` solutions have it.
        """
        if not self.concept.independent:
            raise AttributeError(
                "only a Nash or logit solution has independent strategies; use policy"
            )
        game, steps = self.game, self.policy_table.reshape(self.game.horizon or 1, -1)
        mixtures = []
        for player, counts in enumerate(game.action_counts.T):
            moves, edges = game.row_moves(player), list(pairwise([0, *counts.cumsum().tolist()]))
            tables = (frozen(np.bincount(moves, played)) for played in steps)
            mixtures.append([[own[first:last] for first, last in edges] for own in tables])
        by_step = tuple(tuple(zip(*own, strict=True)) for own in zip(*mixtures, strict=True))
        return by_step if game.horizon else by_step[0]
