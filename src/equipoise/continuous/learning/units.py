"""A sum of units for one output, and its fit by Levenberg-Marquardt.

The features f are 1, the scaled inputs and their squares. A unit is phi(w @ f) * (v @ f), where phi
is the identity, a hinge or a step. The last two are rounded over a width that is fitted too, so one
form runs from a gentle bend to a sharp kink. Most of w and v is held at 0.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from equipoise.core.arrays import Floats, Integers

LINE, HINGE, STEP = range(3)
EXACT = 1e-6  # relative error; 32-bit environments round about a tenth as much


class _Settings(NamedTuple):
    """Costs are in units of twice the log-likelihood, as in Schwarz's criterion."""

    weight_cost: float = 7.0  # plus the logarithm of the number of inputs
    slight_cost: float = 3.0  # of a constant, a knot or a width; and what a square costs extra
    unit_costs: tuple[float, ...] = 6.0, 6.0, 14.0  # by kind; a false step misleads the most
    widths: tuple[float, float] = 1e-3, 5.0  # in standard deviations of an input
    prior: float = 0.01  # the precision of all weights, which keeps huge ones from cancelling
    settled: float = 0.1  # the gain at which descent stops


_SETTINGS = _Settings()


def features_of(scaled: Any) -> Any:
    xp = scaled.__array_namespace__()
    return xp.concat([xp.ones_like(scaled[..., :1]), scaled, scaled**2], axis=-1)


def activation(inner: Any, widths: Any, kinds: Any) -> Any:
    """phi, for NumPy or JAX arrays that broadcast."""
    xp = inner.__array_namespace__()
    root = xp.sqrt(inner**2 + widths**2)
    return xp.where(kinds == LINE, inner, (inner + root) / xp.where(kinds == STEP, 2 * root, 2))


class Units(NamedTuple):
    """Each row of `weights` holds w, the log of the width, and v. The first unit has phi = 1."""

    kinds: Integers  # (U,)
    weights: Floats  # (U, 2 F + 1)
    free: np.ndarray  # which weights are fitted

    def parts(self) -> tuple[Floats, Floats, Floats]:
        size = self.weights.shape[1] // 2
        return self.weights[:, :size], np.exp(self.weights[:, size]), self.weights[:, size + 1 :]

    def where(self, kept: np.ndarray) -> Units:
        return Units(*(own[kept] for own in self))


class Fitted(NamedTuple):
    """Units on a `Problem`. A lower `score` is better."""

    units: Units
    errors: Floats
    score: float
    inner: Floats
    active: Floats
    factors: Floats


class Problem:
    """Weighted least squares: `features` (F, n), and a `target` (n,) whose spread is near 1.

    Each sample counts as one of so many `repeats`.
    """

    def __init__(self, features: Floats, target: Floats, trust: Floats, repeats: float = 1) -> None:
        self.repeats = repeats
        self.features, self.trust, self.target = features, trust, target * trust
        self.weighted, self.inputs = features * trust, len(features) // 2
        plain = _SETTINGS.weight_cost + np.log(self.inputs)
        slight, sizes = _SETTINGS.slight_cost, [1, self.inputs, self.inputs]
        own = np.repeat([slight, plain, plain + slight], sizes)
        self.costs = repeats * np.concatenate([own, [slight], own])

    def unit_costs(self, units: Units) -> Floats:
        return np.asarray(
            units.free @ self.costs + self.repeats * np.take(_SETTINGS.unit_costs, units.kinds)
        )

    def variance(self, fitted: Fitted) -> float:
        return max(float(fitted.errors @ fitted.errors) / len(self.target), EXACT**2)

    def evaluated(self, units: Units) -> Fitted:
        w, widths, v = units.parts()
        inner, factors, bent = w @ self.features, v @ self.weighted, units.kinds != LINE
        active = inner.copy()
        active[bent] = activation(inner[bent], widths[bent, None], units.kinds[bent, None])
        errors = self.target - np.einsum("un,un->n", active, factors)
        misfit = len(errors) * np.log(max(errors @ errors / len(errors), EXACT**2))
        prior = _SETTINGS.prior * (units.weights[units.free] ** 2).sum()
        score = misfit + prior + self.unit_costs(units).sum()
        return Fitted(units, errors, score, inner, active, factors)

    def slopes(self, fitted: Fitted) -> Floats:
        """(3, U, n): times a feature, the derivatives in w, in the log of the width, and in v."""
        units, slopes = fitted.units, np.zeros((3, *fitted.inner.shape))
        widths = units.parts()[1][:, None] ** 2
        for kind in HINGE, STEP:
            own = units.kinds == kind
            inner, factors = fitted.inner[own], fitted.factors[own]
            square = inner**2 + widths[own]
            factors = factors / (2 * np.sqrt(square))
            if kind == HINGE:
                slopes[0, own], slopes[1, own] = (
                    2 * fitted.active[own] * factors,
                    widths[own] * factors,
                )
            else:
                slopes[0, own] = by_inner = widths[own] * factors / square
                slopes[1, own] = -inner * by_inner
        slopes[2] = fitted.active * self.trust
        return slopes

    def jacobian(self, fitted: Fitted, slopes: Floats | None = None) -> Floats:
        """(free weights, n)."""
        (unit, place), size = np.nonzero(fitted.units.free), len(self.features)
        part = np.sign(place - size) + 1
        feature = np.choose(part, [place, 0, place - size - 1])
        slopes = self.slopes(fitted) if slopes is None else slopes
        return np.asarray(slopes[part, unit] * self.features[feature])

    def curvature(self, fitted: Fitted, jacobian: Floats) -> Floats:
        curvature = jacobian @ jacobian.T
        ridge = _SETTINGS.prior * self.variance(fitted) + 1e-13 * curvature.diagonal()
        return np.asarray(curvature + np.diag(ridge))

    def entered(self, units: Units, iterations: int) -> Fitted:
        """A new unit's shape has no slope until its factor has a value, so that comes first."""
        fitted, size = self.evaluated(units), len(self.features)
        unit, place = np.nonzero(units.free[:, size + 1 :])
        columns = fitted.active[unit] * self.weighted[place]
        weights = units.weights.copy()
        step = np.linalg.solve(self.curvature(fitted, columns), columns @ fitted.errors)
        weights[unit, size + 1 + place] += step
        return self.descended(units._replace(weights=weights), iterations)

    def descended(self, units: Units, iterations: int) -> Fitted:
        fitted, size = self.evaluated(units), len(self.features)
        linear = (units.kinds == LINE).all()
        damping = 0.0 if linear else 1e-5
        for _ in range((1 if linear else iterations) * units.free.any()):
            jacobian, now = self.jacobian(fitted), fitted.units.weights
            curvature = self.curvature(fitted, jacobian)
            pull = _SETTINGS.prior * self.variance(fitted) * now[units.free]
            downhill, before = jacobian @ fitted.errors - pull, fitted.score
            for _ in range(1 if linear else 6):
                damped = curvature + np.diag(damping * curvature.diagonal())
                weights, (_, step, failed) = now.copy(), lapack.dposv(damped, downhill)
                weights[units.free] += step
                weights[:, size] = weights[:, size].clip(*np.log(_SETTINGS.widths))
                trial = fitted if failed else self.evaluated(units._replace(weights=weights))
                if trial.score < before:
                    fitted, damping = trial, damping / 20
                    break
                damping = max(10 * damping, 1e-9)
            # Damping may hold back a long step along a flat valley.
            if before - fitted.score < _SETTINGS.settled * (damping < 1e-8) + 1e-3:
                break
        return fitted

    def pruned(self, fitted: Fitted) -> Fitted:
        """Without the weights and units that do not earn their cost, by Wald's test."""
        size, tried = len(self.features), 0
        while fitted.units.free.any() and tried < 2:
            units = fitted.units
            (unit, place), weights = np.nonzero(units.free), units.weights[units.free]
            curvature = self.curvature(fitted, self.jacobian(fitted))
            inverse, outer = np.linalg.inv(curvature), place > size
            spreads, costs = inverse.diagonal().copy(), self.costs[place]
            # A unit's last factor takes the unit along, whose shape then cannot make up for it.
            last = outer & (unit > 0) & (units.free[:, size + 1 :].sum(axis=1) == 1)[unit]
            spreads[last] = np.linalg.inv(curvature[outer][:, outer]).diagonal()[last[outer]]
            costs[last] = self.unit_costs(units)[unit[last]]
            support = weights**2 / abs(spreads) / self.variance(fitted) / costs
            support[(place == 0) | (place == size)] = np.inf  # knots and widths stay
            weakest = np.argsort(support)[min(tried, len(support) - 1)]
            if not support[weakest] < 1:
                break
            fewer, free = units.weights.copy(), units.free.copy()
            if not last[weakest]:
                fewer[free] -= inverse[weakest] * weights[weakest] / inverse[weakest, weakest]
                fewer[:, size] = fewer[:, size].clip(*np.log(_SETTINGS.widths))
            fewer[unit[weakest], place[weakest]] = free[unit[weakest], place[weakest]] = 0
            kept = np.arange(len(free)) != (unit[weakest] if last[weakest] else -1)
            trial = self.descended(Units(units.kinds, fewer, free).where(kept), 5)
            fitted, tried = (trial, 0) if trial.score < fitted.score else (fitted, tried + 1)
        return fitted
