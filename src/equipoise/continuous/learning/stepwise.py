"""Linear regression that keeps only what the samples support.

A policy that is optimised through a fit seeks out its errors, so a false term costs far more than
it does in prediction.
"""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Floats

EXACT = 1e-6  # relative error; 32-bit environments round about a tenth as much
_MAX_TERMS = 60
_SIGNIFICANT = 9.0  # the squared t statistic that a term needs, plus 2 log(its rivals)
_CURVE = 7.0  # and how much more a product or square needs, since a false one costs the most


def stepwise(terms: Floats, target: Floats, width: int, trust: Floats) -> tuple[Floats, Floats]:
    """Weighted least squares on the significant terms: their weights and standard errors.

    The first terms are the constant and the `width` linear ones. `target` has a spread near 1.
    """
    terms, target, count = terms * trust[:, None], target * trust, len(target)
    lengths, chosen = (terms**2).sum(axis=0), list[int]()
    rest, errors = terms.copy(), target.copy()

    def noise(errors: Floats) -> float:
        return max(float(errors @ errors) / max(count - len(chosen), 1), EXACT**2)

    # The linear terms enter first, so that no product stands in for them when samples are few.
    linear = list(range(width + 1))
    curved = np.arange(len(lengths)) > width
    to_enter = _SIGNIFICANT + 2 * np.log(np.where(curved, len(lengths), width))
    # Terms that have yet to enter look like noise, so the stricter test comes last.
    to_stay = to_enter + _CURVE * curved
    while len(chosen) < min(len(linear) + _MAX_TERMS, max(count - 1, 1)):
        left = (rest**2).sum(axis=0)
        fresh = left > 1e-10 * lengths
        gains = np.divide((errors @ rest) ** 2, left, out=np.zeros(len(left)), where=fresh)
        term = next((t for t in linear if fresh[t]), int(gains.argmax()))
        if not fresh[term] or (term not in linear and gains[term] < to_enter[term] * noise(errors)):
            break
        direction = rest[:, term] / np.sqrt(left[term])
        errors -= direction * (direction @ errors)
        rest -= np.outer(direction, direction @ rest)
        chosen.append(term)
    weights, standard_errors = np.zeros((2, terms.shape[1]))
    while chosen:
        inverse = np.linalg.pinv(terms[:, chosen])
        fitted = inverse @ target
        errors = target - terms[:, chosen] @ fitted
        # White's variance too, since the noise may be largest just where a term is.
        variances = inverse**2 @ np.stack([np.full(count, noise(errors)), errors**2], axis=1)
        support = fitted**2 / variances.max(axis=1) / to_stay[chosen]
        if support.min() >= 1:
            weights[chosen], standard_errors[chosen] = fitted, variances.max(axis=1) ** 0.5
            break
        del chosen[support.argmin()]
    return weights, standard_errors


def shrunk(slopes: Floats, errors: Floats) -> Floats:
    """Move the slopes that have a standard error towards their mean, as far as noise explains them.

    This is James and Stein's estimate. Slopes that truly differ stay where they are.
    """
    if (count := np.count_nonzero(noisy := errors > 0)) < 4:
        return slopes
    mean = np.average(slopes[noisy], weights=errors[noisy] ** -2)
    scatter = np.sum(((slopes[noisy] - mean) / errors[noisy]) ** 2)
    return np.where(noisy, slopes + (mean - slopes) * (count - 1) / max(scatter, count - 1), slopes)
