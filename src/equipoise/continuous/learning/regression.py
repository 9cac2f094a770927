"""Regression for fitted games: sparse sums of products, hinges and steps."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from equipoise.continuous.learning.censoring import Censored
from equipoise.continuous.learning.stepwise import grown, linear_fit, stepwise
from equipoise.continuous.learning.units import STEP, Problem, Units, activation, features_of
from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import one_blas_thread
from equipoise.core.progress import out_of_time


class _Settings(NamedTuple):
    moves: int = 24  # of the search for one output
    spread_moves: int = 4
    fillings: int = 20  # of censored outputs, between two searches
    hurried_samples: int = 1000  # that a fit reads once the time is up
    sparse_inputs: tuple[int, int] = (
        10,
        40,
    )  # from which samples begin to count as repeats, and do fully
    block: int = 16  # steps over which repeats are counted
    numbers: int = 300_000  # the most inputs times samples that a fit reads
    least_samples: int = 3000  # however many inputs there are
    least_spread: float = 0.15  # of the mean spread, when samples are weighted
    faint: float = 0.01  # the relative error under which samples are not weighted
    shock: float = 10.0  # the least error that is one, in the range of the middle 90% of errors
    drowning: float = 4.0  # and in standard deviations of the output
    odds_prior: float = 0.003  # the precision of a logistic fit's weights
    odds_level: float = 0.01  # how often constant odds are taken for varying ones


_SETTINGS = _Settings()


class Regression(NamedTuple):
    """K outputs of D inputs, by F features and U `units`. It takes NumPy or JAX arrays."""

    centre: Any  # (D,)
    scale: Any  # (D,)
    linear: Any  # (F, K)
    kinds: Any  # (U,)
    inner: Any  # (U, F)
    widths: Any  # (U,)
    factors: Any  # (U, F)
    outputs: Any  # (U, K)

    def __call__(self, inputs: Any) -> Any:
        features = features_of((inputs - self.centre) / self.scale)
        total = features @ self.linear
        if len(self.kinds):
            active = activation(features @ self.inner.T, self.widths, self.kinds)
            total += (active * (features @ self.factors.T)) @ self.outputs
        return total

    def padded(self, least: int) -> Regression:
        """With idle units up to a power of 2, so that code compiled for one fit serves the next."""
        count = len(self.kinds)
        spare = max(least, 2 ** count.bit_length()) - count
        grown = (
            np.concatenate([own, np.zeros((spare, *own.shape[1:]), own.dtype)]) for own in self[3:]
        )
        longer = Regression(*self[:3], *grown)
        return longer._replace(widths=np.append(self.widths, np.ones(spare)))

    def blurred(self, width: Any) -> Regression:
        """With each step at least so wide, so that a gradient can feel it."""
        xp = self.widths.__array_namespace__()
        return self._replace(widths=xp.maximum(self.widths, width * (self.kinds == STEP)))


class Fits(NamedTuple):
    """The means and the mean absolute errors, and the `errors` of the `rows` that were read."""

    mean: Regression
    spread: Regression
    rows: Integers
    errors: Floats


def fit(inputs: Floats, outputs: Floats, rng: np.random.Generator) -> Regression:
    """The means of (n, K) outputs, given (n, D) inputs."""
    return fit_with_spread(inputs, outputs, np.zeros(outputs.shape, int), rng).mean


def fit_with_shocks(inputs: Floats, outputs: Floats, rng: np.random.Generator) -> Regression:
    """The same where rare, large shocks, such as crashes, may strike.

    They would drown all else in least squares. So the other samples give the usual output, and the
    shocks count at their fitted chance.
    """
    plain = fit(inputs, outputs, rng)
    low, middle, high = np.quantile(errors := outputs - plain(inputs), [0.05, 0.5, 0.95], axis=0)
    least = np.maximum(_SETTINGS.shock * (high - low), _SETTINGS.drowning * outputs.std(axis=0))
    struck = (abs(errors - middle) > least) & (np.ptp(outputs, axis=0) > 0)
    if not struck.any():
        return plain
    means = outputs.copy()
    for column in np.flatnonzero(struck.any(axis=0)):
        hit, own = struck[:, column], outputs[:, [column]]
        usual = fit(inputs[~hit], own[~hit], rng)(inputs)
        chances = special.expit(fit_odds(inputs, hit)(inputs))
        means[:, [column]] = usual + (own - usual)[hit].mean() * chances
    return fit(inputs, means, rng)


def fit_with_spread(
    inputs: Floats, outputs: Floats, sides: np.ndarray, rng: np.random.Generator
) -> Fits:
    """`sides` marks the outputs that are `Censored`."""
    most = max(_SETTINGS.numbers // inputs.shape[1], _SETTINGS.least_samples)
    most = _SETTINGS.hurried_samples if out_of_time() else most
    rows = np.sort(rng.permutation(len(inputs))[:most])
    inputs = inputs[rows]
    centre, scale = standard_units(inputs)
    # Measured from 0, true laws have fewer terms, and "no action, no change" comes out exactly.
    centre = np.where(np.abs(centre) < 4 * scale, 0, centre)
    features = np.ascontiguousarray(features_of((inputs - centre) / scale).T)
    columns = zip(outputs[rows].T, sides[rows].T, strict=True)
    # On matrices this small, more threads only wait for each other.
    with one_blas_thread():
        means, spreads, errors = zip(
            *(_fit_one(features, *own, scale, rng) for own in columns), strict=True
        )
    return Fits(
        _joined(centre, scale, means), _joined(centre, scale, spreads), rows, np.transpose(errors)
    )


def _fit_one(
    features: Floats, output: Floats, sides: np.ndarray, scale: Floats, rng: np.random.Generator
) -> tuple[Units, Units, Floats]:
    """The mean, then the spread about it, and then the mean again with the samples weighted."""
    unit = output.std() if np.ptp(output) else abs(output[0]) or 1.0
    shift = output.mean() if abs(output.mean()) > 4 * unit else 0.0
    target, even = Censored((output - shift) / unit, sides, rng), np.ones(len(output))
    uncut = Problem(features[:, sides == 0], target.seen[sides == 0], even[sides == 0])
    repeats = _repeats(uncut)
    uncut = Problem(uncut.features, uncut.target, uncut.trust, repeats)
    mean = stepwise(uncut, scale, _SETTINGS.moves, rng)
    if sides.any():
        # Among the samples that were not cut off, noise alone bends a straight law a little.
        if uncut.variance(mean) > uncut.variance(straight := linear_fit(uncut)) / 2:
            mean = straight
        mean = target.settle(features, mean.units, even, _SETTINGS.fillings)
        if abs(mean.errors).mean() > _SETTINGS.faint:
            mean = stepwise(
                Problem(features, target.completed, even, repeats), scale, _SETTINGS.moves, rng
            )
            mean = target.settle(features, mean.units, even, _SETTINGS.fillings)
    errors, size = mean.errors, abs(mean.errors).mean()
    if size < _SETTINGS.faint:
        flat = mean.units.where(np.array([0]))._replace(weights=np.eye(1, 2 * len(features) + 1))
        return _in_units(mean.units, unit, shift), _in_units(flat, 0, unit * size), unit * errors
    spread = stepwise(
        Problem(features, abs(errors) / size, even, repeats), scale, _SETTINGS.spread_moves, rng
    )
    if np.ptp(local := abs(errors) / size - spread.errors) > 1e-6:
        trust = np.hypot(local.clip(0), _SETTINGS.least_spread) ** -1
        trust /= np.sqrt(np.mean(trust**2))
        problem = Problem(features, target.completed, trust, repeats)
        mean = problem.pruned(problem.descended(mean.units, 10))
        mean = grown(problem, mean, scale, _SETTINGS.moves // 4, rng)
        mean = target.settle(features, mean.units, trust, _SETTINGS.fillings)
        errors = mean.errors / trust
        spread = Problem(features, abs(errors) / size, trust).descended(spread.units, 5)
    return (
        _in_units(mean.units, unit, shift),
        _in_units(spread.units, unit * size, 0),
        unit * errors,
    )


def _repeats(problem: Problem) -> float:
    """How many steps in a row tell no more than one, by the errors of a linear fit.

    That matters only with many inputs. With few, other paths pass close by and check the fit.
    """
    few, many = _SETTINGS.sparse_inputs
    if problem.inputs <= few or problem.variance(line := linear_fit(problem)) < _SETTINGS.faint**2:
        return 1.0
    sums = np.add.reduceat(line.errors, np.arange(0, len(line.errors), _SETTINGS.block))
    effect = max(sums @ sums / (line.errors @ line.errors), 1)
    return float(effect ** min((problem.inputs - few) / (many - few), 1))


def _in_units(units: Units, unit: float, shift: float) -> Units:
    copy = units._replace(weights=units.weights.copy())
    factors = copy.parts()[2]
    factors *= unit
    factors[0, 0] += shift
    return copy


def _joined(centre: Floats, scale: Floats, fits: tuple[Units, ...]) -> Regression:
    linear = np.transpose([own.parts()[2][0] for own in fits])
    rest = Units(
        *(np.concatenate([part[1:] for part in parts]) for parts in zip(*fits, strict=True))
    )
    outputs = np.repeat(np.eye(len(fits)), [len(own.kinds) - 1 for own in fits], axis=0)
    return Regression(centre, scale, linear, rest.kinds, *rest.parts(), outputs)


def polynomial(centre: Floats, scale: Floats, linear: Floats) -> Regression:
    none, outputs = np.zeros((0, len(linear))), linear.shape[1]
    kinds, owners = np.zeros(0, int), np.zeros((0, outputs))
    return Regression(centre, scale, linear, kinds, none, np.zeros(0), none, owners)


def nothing(inputs: int, outputs: int) -> Regression:
    return polynomial(np.zeros(inputs), np.ones(inputs), np.zeros((2 * inputs + 1, outputs)))


def fit_odds(inputs: Floats, events: np.ndarray) -> Regression:
    """The log-odds of (n,) events in the features, or a constant if that does as well."""
    centre, scale = standard_units(inputs)
    terms, prior = features_of((inputs - centre) / scale), _SETTINGS.odds_prior

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = terms @ weights
        total = np.logaddexp(0, np.where(events, -odds, odds)).sum()
        slope = terms.T @ (special.expit(odds) - events) + prior * weights
        return total + prior * weights @ weights / 2, slope

    weights = optimize.minimize(loss, np.zeros(terms.shape[1]), jac=True, method="L-BFGS-B").x
    flat = np.zeros(len(weights))
    flat[0] = special.logit((events.sum() + 0.5) / (len(events) + 1))
    gain = 2 * (loss(flat)[0] - loss(weights)[0])
    varies = gain > special.chdtri(len(weights) - 1, _SETTINGS.odds_level)
    return polynomial(centre, scale, (weights if varies else flat)[:, None])


def standard_units(samples: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation, which is 1 for a constant."""
    return samples.mean(axis=0), np.where(np.ptp(samples, axis=0) > 0, samples.std(axis=0), 1.0)
