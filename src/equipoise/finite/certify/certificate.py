"""The verdict on a finite game's policy."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.certificate import Certificate
from equipoise.finite.game.tables import by_step


class Deviation(NamedTuple):
    """One player's part of a certificate."""

    gains: Floats  # (S,)
    scales: Floats  # (S,)
    values: Floats  # (S,)
    replies: np.ndarray  # (S, most actions)
    exact: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class FiniteCertificate(Certificate):
    """The verdict on a finite game's policy, from every state: a `Certificate` with more detail.

    With a horizon, every array has the step as its first index. `Nash(constraints=...)` is judged
    from the start, so there every state carries the gain and scale from the start.

    Attributes:
        deviation: `deviation[s][a]` is the action that `player` takes in state s when it is told a;
            a coarse or Nash deviator takes the same one whatever it is told. For a logit or
            constrained equilibrium it is the chance of action a.
        gains: (S, N): each player's best gain from each state.
        scales: (S, N): what it has at stake there. `gap` is the largest of `gains / scales`.
        values: (S, N): the policy's own values, on top of which the gains come.
        step: The step that goes with `state`; None without a horizon.
    """

    gains: Floats = field(repr=False)
    scales: Floats = field(repr=False)
    values: Floats = field(repr=False)
    step: int | None = None

    def by_step(self, steps: int) -> FiniteCertificate:
        """The verdict on an unrolled game, as that on the game that was given."""
        states = len(self.gains) // steps
        replies = None if self.deviation is None else by_step(self.deviation, steps)
        step, state = divmod(self.state, states)
        return replace(self._shaped(steps, states), step=step, state=state, deviation=replies)

    @property
    def unrolled(self) -> FiniteCertificate:
        """The other way round, for solvers and pictures."""
        if self.step is None:
            return self
        state = self.step * self.gains.shape[1] + self.state
        if isinstance(replies := self.deviation, tuple):
            replies = tuple(chain.from_iterable(replies))
        elif replies is not None:
            replies = replies.reshape(-1, replies.shape[-1])
        return replace(self._shaped(-1), step=None, state=state, deviation=replies)

    def _shaped(self, *shape: int) -> FiniteCertificate:
        gains, scales, values = (
            own.reshape(*shape, own.shape[-1]) for own in (self.gains, self.scales, self.values)
        )
        return replace(self, gains=gains, scales=scales, values=values)
