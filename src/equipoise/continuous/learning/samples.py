"""The steps that have been taken in a continuous environment."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats

VIOLATION = 1e-9  # a constraint's value above this is more than rounding


class Samples(NamedTuple):
    """One row per step. `limits` is `info["constraints"]`; `first` marks an episode's start."""

    states: Floats
    actions: Floats
    rewards: Floats
    next_state: Floats
    limits: Floats
    ended: np.ndarray
    first: np.ndarray

    @property
    def inputs(self) -> Floats:
        return np.hstack([self.states, self.actions])

    @property
    def broken(self) -> np.ndarray:
        return np.asarray((self.limits > VIOLATION).any(axis=1))

    def where(self, chosen: np.ndarray | slice) -> Samples:
        return Samples(*(column[chosen] for column in self))


def extended(samples: Samples | None, rows: list[tuple[object, ...]]) -> Samples | None:
    """`samples` and then these rows, each with one entry per field."""
    if not rows:
        return samples
    added = Samples(*map(np.array, zip(*rows, strict=True)))
    if samples is None:
        return added
    return Samples(*map(np.concatenate, zip(samples, added, strict=True)))
