"""Rules for many states. They take NumPy or JAX arrays of states, with any leading axes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.continuous.compiled import Traced
from equipoise.continuous.game.modes import Modes
from equipoise.core.arrays import Floats

_CHUNK = 2**15  # numbers that a NumPy batch works on at once, so that they stay in the cache


def _in_chunks(x: Traced, width: int) -> list[Floats]:
    """The parts of a long batch, in which each state takes `width` numbers."""
    most = max(_CHUNK // width, 16)
    long = isinstance(x, np.ndarray) and x.ndim > 1 and len(x) > most
    return np.array_split(x, -(-len(x) // most)) if long else []


class Ridges(NamedTuple):
    """Weighted sums of ridge functions, with weights of their own in each mode.

    Each of G groups of actions has F functions of `s = x @ directions + shifts`: `s` itself, or the
    sigmoid `s / sqrt(1 + s²)` where `bends` (F,) is 1.

    Attributes:
        directions, shifts, weights: (S, G, F), (G, F) and (M, G, F, B).
        places: (A,): where each action stands among the G times B sums.
    """

    directions: Floats
    shifts: Floats
    bends: Floats
    weights: Traced
    places: Floats
    modes: Modes

    def features(self, x: Traced) -> Traced:
        """(..., G, F)."""
        s = self._levels(x)
        return s / x.__array_namespace__().sqrt(1 + self.bends * s * s) if self.bends.any() else s

    def slopes(self, x: Traced) -> Traced:
        """(A, S): the derivative at one state."""
        xp, square = x.__array_namespace__(), 1 + self.bends * self._levels(x) ** 2
        rates = self._weights_at(x) / (square * xp.sqrt(square))[..., None]
        slopes = rates.mT @ self.directions.transpose(1, 2, 0)
        return slopes.reshape(-1, len(x))[self.places.astype(int)]

    def _levels(self, x: Traced) -> Traced:
        flat = x @ self.directions.reshape(len(self.directions), -1)
        return flat.reshape(*x.shape[:-1], *self.shifts.shape) + self.shifts

    def _weights_at(self, x: Traced) -> Traced:
        mode = self.modes.number(x).astype(int) if len(self.weights) > 1 else 0
        return x.__array_namespace__().asarray(self.weights)[mode]

    @np.errstate(over="ignore", invalid="ignore")  # play that runs away is for the certifier
    def __call__(self, x: Traced) -> Traced:
        if chunks := _in_chunks(x, self.shifts.size):
            return np.concatenate([self(chunk) for chunk in chunks])
        sums = self.features(x)[..., None, :] @ self._weights_at(x)
        sums = sums.reshape(*x.shape[:-1], sums.shape[-3] * sums.shape[-1])
        # Picking entries is slow to differentiate, and only groups of unequal size need it.
        return sums if sums.shape[-1] == len(self.places) else sums[..., self.places.astype(int)]


class Piecewise(NamedTuple):
    """The affine rule of the nearest of the `anchors` (K, S), by distances in `units` (S,).

    At an anchor it proposes that one's `actions` (K, A), which change by its `slopes` (K, A, S).
    """

    anchors: Floats
    units: Floats
    actions: Floats
    slopes: Floats

    @np.errstate(over="ignore", invalid="ignore")
    def __call__(self, x: Traced) -> Traced:
        if chunks := _in_chunks(x, len(self.anchors)):
            return np.concatenate([self(chunk) for chunk in chunks])
        xp, scaled = x.__array_namespace__(), (self.anchors - self.anchors[0]) / self.units
        nearness = (x - self.anchors[0]) / self.units @ scaled.T - (scaled**2).sum(axis=1) / 2
        nearest = xp.argmax(nearness, axis=-1)
        anchor, action, slopes = (
            xp.asarray(own)[nearest] for own in (self.anchors, self.actions, self.slopes)
        )
        return action + (slopes * (x - anchor)[..., None, :]).sum(axis=-1)
