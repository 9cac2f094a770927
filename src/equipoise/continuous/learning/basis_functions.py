"""Two families of basis functions, whose weights are fitted by Levenberg-Marquardt.

It minimises the squared errors plus a Gaussian prior on the weights, and stops early on held-out
samples. The functions take scaled inputs, as NumPy or JAX arrays, and a column of `weights` each.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from equipoise.core.arrays import Floats
from equipoise.core.progress import Budget

_DECAY = 3.0  # the weights' prior precision
_ITERATIONS, _PATIENCE = 120, 10
_LEAST_BASE = 1e-9


class Family(NamedTuple):
    """`slopes` gives the functions' derivatives in their weights, (n, weights, functions)."""

    values: Callable[[Any, Any], Any]
    slopes: Callable[[Floats, Floats], Floats]
    first_weights: Callable[[Floats, np.random.Generator], Floats]


def _bends(inputs: Any, weights: Any) -> Any:
    return (1 + (inputs @ weights[1:] + weights[0]) ** 2) ** 0.5


def _bend_slopes(inputs: Floats, weights: Floats) -> Floats:
    inner = inputs @ weights[1:] + weights[0]
    return np.asarray(_lifted(inputs) * (inner / np.sqrt(1 + inner**2))[:, None])


def _first_bends(inputs: Floats, rng: np.random.Generator) -> Floats:
    slopes = rng.normal(0, 2 / inputs.shape[1] ** 0.5, (inputs.shape[1], 16))
    return np.vstack([rng.normal(size=16) - inputs.mean(axis=0) @ slopes, slopes])


def _power_parts(distances: Any, weights: Any) -> tuple[Any, Any]:
    xp = distances.__array_namespace__()
    base = distances @ weights[1:-1] ** 2 + weights[0] ** 2 + _LEAST_BASE
    return base, 0.5 + 0.75 * xp.tanh(weights[-1])


def _powers(distances: Any, weights: Any) -> Any:
    xp, (base, power) = distances.__array_namespace__(), _power_parts(distances, weights)
    return xp.expm1(power * xp.log(base)) / power


def _power_slopes(distances: Floats, weights: Floats) -> Floats:
    base, power = _power_parts(distances, weights)
    raised = base**power
    by_power = (raised * np.log(base) - _powers(distances, weights)) / power
    by_power *= 0.75 * (1 - np.tanh(weights[-1]) ** 2)
    by_base = _lifted(distances) * 2 * weights[:-1] * (raised / base)[:, None]
    return np.concatenate([by_base, by_power[:, None]], axis=1)


def _first_powers(distances: Floats, rng: np.random.Generator) -> Floats:
    sizes = rng.uniform(0.1, 1, (distances.shape[1], 10)) ** 2
    return np.vstack([np.full(10, 0.05), sizes, np.zeros(10)])


def _lifted(inputs: Floats) -> Floats:
    return np.hstack([np.ones((len(inputs), 1)), inputs])[:, :, None]


# Smooth and cheap, and linear far from the data.
BENDS = Family(_bends, _bend_slopes, _first_bends)
# Powers, down to the logarithm, of weighted sums of the distances above the lower limits. They
# fit diminishing returns, whose endless slope at the limit no smooth function can follow.
POWERS = Family(_powers, _power_slopes, _first_powers)


class Layer(NamedTuple):
    """The output is `basis @ linear + family.values(inputs, inner) @ outer`."""

    linear: Floats
    inner: Floats
    outer: Floats


def fit_layer(
    family: Family,
    inputs: Floats,
    basis: Floats,
    target: Floats,
    used: np.ndarray,
    held: np.ndarray,
    enough: float,
    rng: np.random.Generator,
    budget: Budget,
) -> Layer:
    """Fit the samples `used` until the error of those `held` out stalls or falls to `enough`."""
    inner = family.first_weights(inputs, rng)
    cuts = np.cumsum([basis.shape[1], inner.size])

    def layer(weights: Floats) -> Layer:
        linear, flat, outer = np.split(weights, cuts)
        return Layer(linear, flat.reshape(inner.shape), outer)

    def errors(weights: Floats, inputs: Floats, basis: Floats, target: Floats) -> Floats:
        linear, inner, outer = layer(weights)
        return np.asarray(target - basis @ linear - family.values(inputs, inner) @ outer)

    fitted, judged = ((inputs[rows], basis[rows], target[rows]) for rows in (used, held))
    inputs, basis, target = fitted
    design = np.hstack([basis, family.values(inputs, inner)])
    ridge = 1e-3 * len(used) * np.eye(design.shape[1])
    first = np.linalg.solve(design.T @ design + ridge, design.T @ target)
    weights = np.concatenate([first[: cuts[0]], inner.ravel(), first[cuts[0] :]])
    best, least, waited, damping = weights, np.inf, 0, 1e-3
    residual = errors(weights, *fitted)
    for _ in range(_ITERATIONS):
        _, inner, outer = layer(weights)
        slopes = (family.slopes(inputs, inner) * outer).reshape(len(used), -1)
        jacobian = np.hstack([basis, slopes, family.values(inputs, inner)])
        prior = _DECAY * np.mean(residual**2)
        curvature, downhill = jacobian.T @ jacobian, jacobian.T @ residual - prior * weights
        while damping < 1e4:
            ridge = (prior + damping * curvature.trace() / len(weights)) * np.eye(len(weights))
            trial = weights + linalg.cho_solve(linalg.cho_factor(curvature + ridge), downhill)
            left = errors(trial, *fitted)
            if residual @ residual - left @ left > prior * (trial @ trial - weights @ weights):
                weights, residual, damping = trial, left, max(damping / 3, 1e-11)
                break
            damping *= 4
        loss = np.abs(errors(weights, *judged)).mean()
        waited = 0 if loss < 0.97 * least else waited + 1
        if loss < least:
            best, least = weights, loss
        if waited >= _PATIENCE or least <= enough or budget.spent:
            break
    return layer(best)
