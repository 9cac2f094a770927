"""Grow a sum of units one term at a time, and keep only what the samples support.

A policy that is optimised through a fit seeks out its errors, so a false term costs far more than
it does in prediction. The search follows Friedman's "Multivariate Adaptive Regression Splines"
(1991), but its hinges may be oblique, and they keep moving after they have entered.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from equipoise.continuous.learning.units import (
    EXACT,
    HINGE,
    LINE,
    STEP,
    Fitted,
    Problem,
    Units,
    activation,
)
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time


class _Settings(NamedTuple):
    pool: int = 64  # random hinges and steps that are scored in one move
    shortlist: int = 48  # of the products with a feature, those that are scored exactly
    promising: float = 10.0  # the squared t statistic at which a term is worth fitting
    rival: float = 0.25  # and the share of the best one that it needs
    breadth: float = 16.0  # the most samples, in effect, that a term must be good for
    few_inputs: int = 12  # with no more, the whole quadratic is tried
    misses: int = 2  # moves in a row without a gain, which end the search
    precise: float = 3e-4  # the relative error at which hinges have done enough
    samples_a_weight: int = 5


_SETTINGS = _Settings()


def stepwise(problem: Problem, scale: Floats, moves: int, rng: np.random.Generator) -> Fitted:
    """The better of a polynomial and a sum with hinges. `scale` has the inputs' own units."""
    linear = linear_fit(problem)
    polynomial = grown(problem, linear, scale, moves, None)
    if problem.variance(polynomial) < (10 * EXACT) ** 2:
        return polynomial
    if (quadratic := _exact_quadratic(problem)) is not None:
        return quadratic
    return min(polynomial, grown(problem, linear, scale, moves, rng), key=lambda own: own.score)


def grown(
    problem: Problem, best: Fitted, scale: Floats, moves: int, rng: np.random.Generator | None
) -> Fitted:
    """Without `rng`, only products of features are added."""
    misses, enough = 0, (3 * EXACT if rng is None else _SETTINGS.precise) ** 2
    for _ in range(moves):
        crowded = _SETTINGS.samples_a_weight * best.units.free.sum() > len(problem.target)
        if problem.variance(best) < enough or crowded or out_of_time():
            break
        # After a miss the score test has promised too much, so its runners-up are fitted as well.
        proposals = _proposals(problem, best, scale, rng, 0 if misses else _SETTINGS.rival)
        trials = [problem.entered(own, 6) for own in proposals]
        broad = [own for own in trials if _is_broad(problem, best, own)]
        found = min(broad, key=lambda own: own.score, default=best)
        found = problem.pruned(problem.descended(found.units, 12))
        best, misses = (found, 0) if found.score < best.score - 1 else (best, misses + 1)
        if misses >= (1 if rng is None else _SETTINGS.misses):
            break
    return best


def _exact_quadratic(problem: Problem) -> Fitted | None:
    """Growth may stray into cubes where the inputs move together, and miss this."""
    inputs, size = problem.inputs, len(problem.features)
    if inputs > _SETTINGS.few_inputs or len(problem.target) < (inputs + 1) * (inputs + 2):
        return None
    weights, free = np.eye(inputs, 2 * size + 1), np.zeros((inputs, 2 * size + 1), bool)
    free[:, size + 1 : size + 2 + inputs] = ~np.tri(inputs, inputs + 1, dtype=bool)
    free[0, size + 1 :] = True
    fitted = problem.descended(Units(np.full(inputs, LINE), weights, free), 1)
    for _ in range(2):  # the prior shrinks with the errors
        fitted = problem.descended(fitted.units, 1)
    return problem.pruned(fitted) if problem.variance(fitted) < (10 * EXACT) ** 2 else None


def _is_broad(problem: Problem, before: Fitted, after: Fitted) -> bool:
    """Whether the gain rests on enough samples. Among many inputs, any few can be fenced off."""
    gains = before.errors**2 - after.errors**2
    needed = min(problem.inputs / 3, _SETTINGS.breadth)
    return bool(gains.sum() ** 2 >= needed * (gains @ gains))


def linear_fit(problem: Problem) -> Fitted:
    """Forward selection on the Gram matrix, which passes over inputs that repeat others."""
    size, count = len(problem.features), len(problem.target)
    rows = np.vstack([problem.weighted[: problem.inputs + 1], problem.target])
    gram = rows @ rows.T
    lengths, weights = gram.diagonal()[:-1].copy(), np.zeros((1, 2 * size + 1))
    weights[0, 0], free = 1, np.zeros(weights.shape, bool)
    for step in range(min(len(lengths), max(count // 2, 1))):
        left = gram.diagonal()[:-1]
        gains = gram[-1, :-1] ** 2 / np.where(left > 1e-9 * lengths, left, np.inf)
        best = int(gains.argmax()) if step else 0
        if step and gains[best] <= 4 * problem.repeats * max(gram[-1, -1] / count, EXACT**2):
            break
        gram = gram - np.outer(gram[best], gram[best]) / gram[best, best]
        free[0, size + 1 + best] = True
    fitted = problem.descended(Units(np.array([LINE]), weights, free), 1)
    return problem.pruned(problem.descended(fitted.units, 1))  # now with the prior in its scale


def _proposals(
    problem: Problem, fitted: Fitted, scale: Floats, rng: np.random.Generator | None, rival: float
) -> Iterator[Units]:
    """The most promising new weight, and new unit of each kind, by the score test."""
    units, features, size = fitted.units, problem.features, len(problem.features)
    new, slopes = _pool(problem, fitted, scale, rng), problem.slopes(fitted)
    w, widths, _ = new.parts()
    fresh = activation(w @ features, widths[:, None], new.kinds[:, None]) * problem.trust
    # A row of `rows` times a feature is the derivative in a weight that is not yet free.
    rows, old = np.vstack([slopes[0], slopes[2], fresh]), 2 * len(units.kinds)
    rough = ((rows * fitted.errors) @ features.T) ** 2 / (rows**2 @ features.T**2 + 1e-300)
    closed = units.free[:, :size] | (units.parts()[0] != 0), units.free[:, size + 1 :]
    rough[:old][np.vstack(closed)] = 0
    rough[old:, 0] = 0
    if problem.inputs > 1:
        rough[old:, problem.inputs + 1 :] /= 2  # so that cubes do not crowd out products
    listed = rough >= max(np.sort(rough, axis=None)[-_SETTINGS.shortlist :][0], 1e-300)
    listed[old:, 0] = new.kinds != LINE
    listed[old // 2] = ~closed[1][0]
    row, feature = np.nonzero(listed)
    gains = _gains(problem, fitted, problem.jacobian(fitted, slopes), rows[row] * features[feature])
    gains /= problem.repeats * np.where(feature > problem.inputs, 1.2, 1)
    groups = np.concatenate([np.full(old, -1), new.kinds])[row]
    for group in -1, LINE, HINGE, STEP:
        own = np.where(groups == group, gains, 0)
        if not len(own) or own[best := own.argmax()] < max(
            _SETTINGS.promising, rival * gains.max()
        ):
            continue
        if group < 0:
            part, unit = divmod(row[best], len(units.kinds))
            free = units.free.copy()
            free[unit, part * (size + 1) + feature[best]] = True
            yield units._replace(free=free)
            continue
        added = new.where(row[best, None] - old)
        larger = Units(*map(np.concatenate, zip(units, added, strict=True)))
        larger.free[-1, size + 1 + feature[best]] = larger.free[0, size + 1] = True
        if group == HINGE:  # the slope on its flat side
            larger.free[0, size + 1 :] |= added.weights[0, :size] != 0
        yield larger


def _gains(problem: Problem, fitted: Fitted, jacobian: Floats, columns: Floats) -> Floats:
    """Each column's squared t statistic, were it added to the linearised fit."""
    lengths, along = np.einsum("cn,cn->c", columns, columns), columns @ fitted.errors
    left, variance = lengths, problem.variance(fitted)
    if len(jacobian):
        inverse = linalg.pinvh(problem.curvature(fitted, jacobian), rtol=1e-14)
        shared, downhill = columns @ jacobian.T, jacobian @ fitted.errors
        left = lengths - (shared @ inverse * shared).sum(axis=1)
        along = along - shared @ inverse @ downhill
        # What the present weights have yet to gain is no noise.
        variance = max(
            variance - downhill @ inverse @ downhill / len(fitted.errors), variance / 100
        )
    return along**2 / np.where(left > 1e-8 * lengths, left, np.inf) / variance


def _pool(
    problem: Problem, fitted: Fitted, scale: Floats, rng: np.random.Generator | None
) -> Units:
    """Units that could enter: a line for each input, and random hinges and steps."""
    inputs, size, count = problem.inputs, len(problem.features), _SETTINGS.pool * (rng is not None)
    kinds, weights = np.full(inputs + count, LINE), np.zeros((inputs + count, 2 * size + 1))
    weights[:inputs, 1 : inputs + 1] = np.eye(inputs)
    free = np.zeros(weights.shape, bool)
    if rng is None:
        return Units(kinds, weights, free)
    # Knots go through samples, the sooner the worse these are fitted.
    chances = abs(fitted.errors) + abs(fitted.errors).mean()
    at = problem.features.T[rng.choice(len(chances), count, p=chances / chances.sum())]
    z, w = at[:, 1 : inputs + 1], weights[inputs:, :size]
    involved = rng.random((count, inputs)).argsort(axis=1) < rng.choice([1, 2, 2, 3], (count, 1))
    # Quantities that add up tend to share their units.
    sizes = np.where(rng.random((count, 1)) < 0.5, scale, rng.uniform(0.3, 1, (count, inputs)))
    w[:, 1 : inputs + 1] = involved * sizes * rng.choice([-1, 1], (count, inputs))
    if len(bent := fitted.units.parts()[0][fitted.units.kinds != LINE]):
        w[: count // 4] = rng.choice(bent, count // 4) * rng.choice([-1, 1], (count // 4, 1))
    round_ones = slice(count - count // 8, None)  # balls about a sample
    w[round_ones, 1:] = np.hstack([2 * z * involved, -1.0 * involved])[round_ones]
    w[:, 0] = 0
    w /= (w @ problem.features).std(axis=1, keepdims=True) + 1e-9
    w[:, 0] = -(w * at).sum(axis=1)
    w[round_ones, 0] += rng.uniform(0.05, 0.5, count // 8)
    kinds[inputs:] = rng.choice([HINGE, HINGE, HINGE, STEP], count)
    weights[inputs:, size] = np.log(rng.choice([0.05, 0.3], count))
    free[inputs:, :size] = w != 0
    # The largest weight stays, since v and the width set the scale.
    free[inputs + np.arange(count), 1 + abs(w[:, 1:]).argmax(axis=1)] = False
    free[inputs:, [0, size]] = True
    return Units(kinds, weights, free)
