"""Regression for fitted games: a sparse quadratic, and basis functions where that falls short.

The quadratic is exact for many models and adds little variance under noise. All arrays keep their
shapes from fit to fit, so code that is compiled for one fit serves the next.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize, special

from equipoise.continuous.learning.basis_functions import BENDS, POWERS, fit_layer
from equipoise.continuous.learning.stepwise import EXACT, shrunk, stepwise
from equipoise.core.arrays import Floats
from equipoise.core.kernels import one_blas_thread
from equipoise.core.progress import Budget

_FAMILIES = POWERS, BENDS
_MAX_CROSSED = 24  # with more inputs than this, the quadratic has squares only
_PRECISE = 5e-5  # the relative error at which basis functions have done enough
_HELD_OUT = 6  # every sixth sample judges them
_MAX_SAMPLES = 2000
_ODDS_DECAY = 0.05  # the prior precision of a logistic fit's weights
_ODDS_LEVEL = 0.01  # how often constant odds are taken for varying ones
_LEAST_VARIANCE = 0.03  # of the mean variance, when samples are weighted


class Regression(NamedTuple):
    """K outputs of D inputs. The methods take NumPy or JAX arrays, with any leading axes."""

    centre: Any  # (D,)
    scale: Any  # (D,)
    floor: Any  # (D,)
    polynomial: Any  # (terms, K)
    layers: tuple[Any, ...]  # by family: (weights, B) and (B, K), or None if pruned
    variance: Any  # (2 D + 1, K)

    def mean(self, inputs: Any) -> Any:
        total = _terms((inputs - self.centre) / self.scale) @ self.polynomial
        for family, seen, layer in zip(_FAMILIES, self.seen(inputs), self.layers, strict=False):
            if layer is not None:
                total += family.values(seen, layer[0]) @ layer[1]
        return total

    def spread(self, inputs: Any) -> Any:
        """The residuals' standard deviation."""
        return (_sizes(inputs, self.floor) @ self.variance + 1e-100) ** 0.5

    def pruned(self) -> Regression:
        """The same without idle families: faster to run, but with shapes of its own."""
        return self._replace(layers=tuple(own if own[1].any() else None for own in self.layers))

    def seen(self, inputs: Any) -> tuple[Any, Any]:
        """The inputs as each family of functions takes them."""
        return abs(inputs - self.floor) / self.scale, (inputs - self.centre) / self.scale


def fit(inputs: Floats, outputs: Floats, low: Floats, rng: np.random.Generator) -> Regression:
    """Fit (n, K) outputs to (n, D) inputs, whose lower limits are `low`."""
    centre, scale = standard_units(inputs)
    # Measured from 0, true laws have fewer terms, and "no action, no change" comes out exactly.
    centre = np.where(np.abs(centre) < 4 * scale, 0, centre)
    lowest = inputs.min(axis=0)
    floor = np.where(lowest - low < 10 * scale, np.minimum(low, lowest), lowest - scale)
    frame = Regression(centre, scale, floor, None, (), None)
    # On matrices this small, more threads only wait for each other.
    with one_blas_thread(), Budget() as budget:
        fits = [_fit_one(frame, inputs, own, rng, budget) for own in outputs.T]
    parts, errors = zip(*fits, strict=True)
    polynomial, linear = np.hstack([part.polynomial for part in parts]), slice(1, len(scale) + 1)
    slopes, errors = (own[linear] / scale[:, None] for own in (polynomial, np.transpose(errors)))
    polynomial[linear] = shrunk(slopes, errors) * scale[:, None]
    layers = [
        (np.hstack([inner for inner, _ in own]), linalg.block_diag(*(outer for _, outer in own)))
        for own in zip(*(part.layers for part in parts), strict=True)
    ]
    return frame._replace(
        polynomial=polynomial,
        layers=tuple(layers),
        variance=np.hstack([part.variance for part in parts]),
    )


def _fit_one(
    frame: Regression, inputs: Floats, output: Floats, rng: np.random.Generator, budget: Budget
) -> tuple[Regression, Floats]:
    """One output's fit, and its polynomial's standard errors if the rest is noise.

    Once the budget is spent, it is a polynomial through some of the samples.
    """
    if budget.spent:
        step = -(-len(inputs) // _MAX_SAMPLES)
        inputs, output = inputs[::step], output[::step]
    (count, width), seen = inputs.shape, frame.seen(inputs)
    terms, sizes = _terms(seen[1]), _sizes(inputs, frame.floor)
    unit = output.std() if np.ptp(output) else abs(output[0]) or 1.0
    shift = output.mean() if abs(output.mean()) > 100 * unit else 0.0
    target = (output - shift) / unit
    weights = stepwise(terms, target, width, np.ones(count))[0]
    errors, standard_errors = target - terms @ weights, np.zeros(len(weights))
    inners = [family.first_weights(own, rng) for family, own in zip(_FAMILIES, seen, strict=True)]
    unused = [(inner, np.zeros(inner.shape[1])) for inner in inners]
    layers, held = unused, np.arange(0, count, _HELD_OUT)
    used = rng.permutation(np.setdiff1d(np.arange(count), held))[:_MAX_SAMPLES]
    linear = np.arange(width + 1)
    beside, winner = [linear, np.union1d(np.flatnonzero(weights), linear)], None
    # Powers often stall short of an exact fit, so where they win they get more starts.
    for attempt, k in enumerate([0, 1, 0, 0, 0]):
        precise = np.abs(errors[held]).mean() <= 4 * _PRECISE
        if len(held) < 5 or precise or budget.spent or (attempt > 1 and winner != 0):
            break
        chosen = beside[k]
        found = fit_layer(
            _FAMILIES[k], seen[k], terms[:, chosen], target, used, held, _PRECISE, rng, budget
        )
        left = target - terms[:, chosen] @ found.linear
        left -= _FAMILIES[k].values(seen[k], found.inner) @ found.outer
        # Compare sizes, not squares, so that one bad corner does not hide a better fit elsewhere.
        better = (np.abs(errors) - np.abs(left))[held]
        if better.mean() > 3 * better.std() / np.sqrt(len(held)):
            weights, errors = np.zeros(len(weights)), left
            weights[chosen] = found.linear
            layers, winner = [*unused[:k], (found.inner, found.outer), *unused[k + 1 :]], k
    if winner is None and errors.std() > EXACT:
        trust = (sizes @ _variance(sizes, errors) + _LEAST_VARIANCE * errors.var()) ** -0.5
        trust /= np.sqrt(np.mean(trust**2))
        weights, standard_errors = stepwise(terms, target, width, trust)
        errors = target - terms @ weights
    weights[0] += shift / unit
    part = frame._replace(
        polynomial=unit * weights[:, None],
        layers=tuple((inner, unit * outer[:, None]) for inner, outer in layers),
        variance=_variance(sizes, unit * errors)[:, None],
    )
    return part, unit * standard_errors


def fit_odds(inputs: Floats, events: np.ndarray) -> Regression:
    """Fit the log-odds of (n,) events by a quadratic, or by a constant if that does as well."""
    centre, scale = standard_units(inputs)
    terms = _terms((inputs - centre) / scale)

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = terms @ weights
        total = np.logaddexp(0, np.where(events, -odds, odds)).sum()
        slope = terms.T @ (special.expit(odds) - events) + _ODDS_DECAY * weights
        return total + _ODDS_DECAY * weights @ weights / 2, slope

    weights = optimize.minimize(loss, np.zeros(terms.shape[1]), jac=True, method="L-BFGS-B").x
    flat = np.zeros(len(weights))
    flat[0] = special.logit((events.sum() + 0.5) / (len(events) + 1))
    if 2 * (loss(flat)[0] - loss(weights)[0]) < special.chdtri(len(weights) - 1, _ODDS_LEVEL):
        weights = flat
    return Regression(centre, scale, centre, weights[:, None], (), None)


def standard_units(samples: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation, which is 1 for a constant."""
    return samples.mean(axis=0), np.where(np.ptp(samples, axis=0) > 0, samples.std(axis=0), 1.0)


def _terms(scaled: Any) -> Any:
    xp, width = scaled.__array_namespace__(), scaled.shape[-1]
    pairs = [scaled**2]
    if width <= _MAX_CROSSED:
        pairs = [scaled[..., i : i + 1] * scaled[..., i:] for i in range(width)]
    return xp.concat([xp.ones_like(scaled[..., :1]), scaled, *pairs], axis=-1)


def _sizes(inputs: Any, floor: Any) -> Any:
    """What a variance is made of: noise is often proportional to a state or an action."""
    xp = inputs.__array_namespace__()
    return xp.concat([xp.ones_like(inputs[..., :1]), inputs**2, (inputs - floor) ** 2], axis=-1)


def _variance(sizes: Floats, errors: Floats) -> Floats:
    norms, size = np.linalg.norm(sizes, axis=0).clip(1e-300), max(errors.var(), 1e-300)
    sizes, squares, trust = sizes / norms, errors**2 / size, np.ones(len(errors))
    for _ in range(3):  # a squared error scatters in proportion to its mean
        weights = optimize.nnls(sizes * trust[:, None], squares * trust)[0]
        trust = 1 / (sizes @ weights + _LEAST_VARIANCE)
    return np.asarray(weights * size / norms)
