"""Derivatives of smooth expected rewards at sampled points z = (x, u)."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from equipoise.continuous.compiled import rowwise
from equipoise.continuous.game import probes
from equipoise.continuous.potential.ownership import Ownership
from equipoise.core.arrays import Floats


class Derivatives:
    """All derivatives are per `units` of z, so that no verdict depends on the user's units.

    Attributes
    ----------
    points, gradients
        (P, Z) and (P, N, Z), where all are finite.
    scales
        (N,): the typical size of each player's gradient in what it owns.
    """

    def __init__(self, source: Ownership) -> None:
        self.game, self.owned, self._expected = source.game, source.owned, source.expected()
        self.units = np.concatenate([self.game.region.width, self.game.feasible.span])
        count = int(np.clip(40_000 / self.owned.size, 4, 64))
        points = np.hstack(probes.feasible_points(self.game, count))
        gradients = rowwise(self._gradient, chunk=4)(points)
        self._second = rowwise(self._change, chunk=4)
        finite = np.isfinite(gradients).all(axis=(1, 2))
        self.points, self.gradients = points[finite], gradients[finite]
        largest = np.abs(self.gradients * self.owned).max(axis=2)
        self.scales = np.median(largest, axis=0) if finite.any() else np.zeros(len(self.owned))

    def along(self, points: Floats, directions: Floats) -> Floats:
        """The change of each player's gradient along each point's direction, (P, N, Z)."""
        return np.asarray(self._second(points, directions))

    def _gradient(self, z: Any) -> Any:
        return jax.jacrev(self._expected)(z) * self.units

    def _change(self, z: Any, direction: Any) -> Any:
        return jax.jvp(self._gradient, (z,), (direction * self.units,))[1]
