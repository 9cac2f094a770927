"""The verdict on a finite game's policy."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.certificate import Certificate


class Deviation(NamedTuple):
    """One player's part of a certificate."""

    gains: Floats  # (S,)
    scales: Floats  # (S,)
    values: Floats  # (S,)
    replies: np.ndarray  # (S, most actions)
    exact: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class FiniteCertificate(Certificate):
    """The verdict on a finite game's policy.

    `state` is an index. `deviation[s][a]` is the action that `player` takes in state s when it
    is told a; a coarse or Nash deviator takes the same one whatever it is told. `gains` (S, N)
    holds every player's best gain from every state, and `scales` (S, N) what it has at stake
    there. `gap` is the largest of their ratios. `values` (S, N) are what the gains come on top of.

    For a logit or constrained equilibrium, `deviation[s][a]` is instead the chance of action a.
    Constraints hold from the start, so there every state carries the gain and scale from the start.
    """

    gains: Floats = field(repr=False)
    scales: Floats = field(repr=False)
    values: Floats = field(repr=False)
