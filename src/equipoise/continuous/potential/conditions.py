"""The paper's conditions on derivatives: (5) to (7), and equal slopes in shared states (19)."""

from __future__ import annotations

from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from equipoise.continuous.potential.derivatives import Derivatives
from equipoise.continuous.potential.witness import Witness, named
from equipoise.core.arrays import Floats, frozen


class _Pairs:
    """For players i and j, the derivatives that must agree, as two arrays (2, P, Z).

    Layer 0 holds the slopes in shared states. Layer 1 holds the change of the slopes in i's
    variables along a random direction among j's, which shows every mixed derivative at once.
    """

    def __init__(self, derivatives: Derivatives) -> None:
        self.source = derivatives
        players, size = derivatives.owned.shape
        count = int(np.clip(4e6 / (players**2 * size), 2, len(derivatives.points)))
        self.points = derivatives.points[:count]
        shares = np.random.default_rng(0).uniform(0.5, 1, self.points.shape)
        self._changes = []  # per j: j's own change, and each player's in the variables that it owns
        for j, owned in enumerate(derivatives.owned):
            change = derivatives.along(self.points, shares * owned)
            self._changes.append((change[:, j].copy(), change[:, derivatives.owned]))
        self._starts = np.concatenate([[0], derivatives.owned.sum(axis=1).cumsum()])

    def __call__(self, i: int, j: int) -> tuple[Floats, Floats]:
        owned, (of_j, of_all) = self.source.owned, self._changes[j]
        slopes = (self.source.gradients[: len(self.points), [i, j]] * owned[j])[..., owned[i]]
        first = np.array([slopes[:, 0], of_all[:, self._starts[i] : self._starts[i + 1]]])
        second = np.array([slopes[:, 1], of_j[:, owned[i]]])
        usable = np.isfinite(first) & np.isfinite(second)
        return (
            np.where(usable & (np.abs(first) > 1e-12 * self.source.scales[i]), first, 0),
            np.where(usable & (np.abs(second) > 1e-12 * self.source.scales[j]), second, 0),
        )


def symmetric_weights(derivatives: Derivatives, tolerance: float) -> tuple[Floats, Witness | None]:
    """The weights of the rewards that come nearest to the conditions, and the worst failure."""
    pairs, players = _Pairs(derivatives), len(derivatives.owned)
    weights = np.ones(players)
    if _worst(pairs, weights)[0] <= tolerance:
        return weights, None
    weights = _fitted_weights(pairs, tolerance)
    mismatch, place = _worst(pairs, weights)
    return weights, None if mismatch <= tolerance else _witness(pairs, weights, *place)


def _worst(pairs: _Pairs, weights: Floats) -> tuple[float, tuple[int, ...]]:
    worst: tuple[float, tuple[int, ...]] = 0.0, ()
    for i, j in combinations(range(len(weights)), 2):
        first, second = (w * side for w, side in zip(weights[[i, j]], pairs(i, j), strict=True))
        floor = (weights * pairs.source.scales)[[i, j]].min() + 1e-300
        mismatch = np.abs(first - second) / (np.abs(first) + np.abs(second) + floor)
        place = np.unravel_index(mismatch.argmax(), mismatch.shape)
        worst = max(worst, (float(mismatch.max()), (i, j, *map(int, place))))
    return worst


def _fitted_weights(pairs: _Pairs, tolerance: float) -> Floats:
    scales = pairs.source.scales
    ratios = np.zeros((len(scales), len(scales)))
    for i, j in combinations(range(len(scales)), 2):
        first, second = pairs(i, j)
        felt = (np.abs(first) > tolerance * scales[i]) & (np.abs(second) > tolerance * scales[j])
        if (agreeing := felt & (first * second > 0)).any():
            ratios[i, j] = np.median(first[agreeing] / second[agreeing])
    return chained_weights(ratios)


def chained_weights(upper: Floats) -> Floats:
    """Weights from their ratios w[j] / w[i] for i < j, which are 0 where a pair does not interact.

    The first player of each group keeps 1.
    """
    ratios = upper + np.divide(1, upper, out=np.zeros_like(upper), where=upper > 0).T
    weights = np.zeros(len(upper))
    while not weights.all():
        order, parents = breadth_first_order(ratios > 0, int(np.argmin(weights > 0)))
        weights[order[0]] = 1
        for player in order[1:]:
            weights[player] = weights[parents[player]] * ratios[parents[player], player]
    return weights


def _witness(pairs: _Pairs, weights: Floats, *place: int) -> Witness:
    (i, j, layer, at, entry), source = place, pairs.source
    point, states = pairs.points[at], source.game.states.size
    variables = [int(np.flatnonzero(source.owned[i])[entry])]
    values = source.gradients[at, [i, j], variables[0]]
    if layer:
        theirs = np.flatnonzero(source.owned[j])
        changes = source.along(np.tile(point, (len(theirs), 1)), np.eye(len(point))[theirs])
        mixed = changes[:, [i, j], variables[0]]
        k = int(np.abs(mixed @ (weights[[i, j]] * [1, -1])).argmax())
        variables, values = [*variables, int(theirs[k])], mixed[k]
    values = values / source.units[variables].prod()
    names, condition = named([np.array([k]) for k in variables], states)
    return Witness(
        players=(i, j),
        variables=names,
        point=(frozen(point[:states].copy()), frozen(point[states:].copy())),
        derivatives=(float(values[0]), float(values[1])),
        size=float(abs(weights[i] * values[0] - weights[j] * values[1])),
        condition=condition,
    )
