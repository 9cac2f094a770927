"""The noise of fitted dynamics, in whatever shape the residuals have.

A residual is its fitted spread times a draw from a table of quantiles. Where a limit or a kink cuts
the noise off, its shape changes from place to place. So the table has several columns, between
which the fitted mean or spread interpolates if held-out samples gain by that. Ranks are drawn from
whole samples, which keeps the ties between entries (the empirical copula).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from equipoise.continuous.learning.regression import Regression
from equipoise.core.arrays import Floats, Integers

COLUMNS = 6


class _Settings(NamedTuple):
    levels: int = 256
    least_spread: float = 0.1  # of the mean spread, when residuals are divided by it
    standard_errors: float = 2.0  # by which a changing shape must beat a fixed one


_SETTINGS = _Settings()


class Scatter(NamedTuple):
    """`place` (3, S) weighs 1, the mean and the spread into a position among the columns."""

    spread: Regression
    place: Floats

    def __call__(self, inputs: Any, mean: Any, room: Any, draw: Any) -> Any:
        """The residuals, for a `draw` (..., S, COLUMNS). `room` is that to the nearest limit."""
        xp, spread = inputs.__array_namespace__(), self.spread(inputs)
        position = self.place[0] + self.place[1] * mean + self.place[2] * spread
        # No distribution within the limits has a larger mean absolute deviation.
        return xp.clip(spread, 0, 2 * room) * (_shares(position) * draw).sum(axis=-1)


class Draws(NamedTuple):
    """`quantiles` (L, S, COLUMNS) have the mean 0; each row of `ranks` (L, S) picks one draw."""

    quantiles: Floats
    ranks: Integers

    def antithetic(self, rng: np.random.Generator, steps: int, runs: int) -> Floats:
        """(steps, runs, S, COLUMNS), in which the second half of the runs offsets the first."""
        half = self.ranks[rng.integers(len(self.ranks), size=(steps, runs // 2))]
        return self._at(np.concatenate([half, len(self.ranks) - 1 - half], axis=1))

    def scenarios(self, count: int) -> Floats:
        """(count, S, COLUMNS), equally likely. Each stands for an equal slice of the quantiles."""
        slices = self.quantiles.reshape(count, -1, *self.quantiles.shape[1:]).mean(axis=1)
        return self._replace(quantiles=slices)._at(_ranks(self.ranks[:count]))

    def _at(self, ranks: Integers) -> Floats:
        return np.asarray(self.quantiles[ranks, np.arange(ranks.shape[-1])])


def fit_noise(
    spread: Regression, inputs: Floats, means: Floats, errors: Floats, rng: np.random.Generator
) -> tuple[Scatter, Draws]:
    spreads = spread(inputs)
    scaled = errors / np.maximum(
        spreads, _SETTINGS.least_spread * abs(errors).mean(axis=0) + 1e-300
    )
    indices = np.stack([np.ones_like(means), means, spreads])
    places = [_place(indices[..., k], scaled[:, k]) for k in range(errors.shape[1])]
    tables = [
        _quantiles(scaled[:, k], place @ indices[..., k], _SETTINGS.levels)
        for k, place in enumerate(places)
    ]
    quantiles = np.stack(tables, axis=1)
    rows = np.resize(rng.permutation(len(scaled)), _SETTINGS.levels)
    draws = Draws(quantiles - quantiles.mean(axis=0), _ranks(scaled[rows]))
    return Scatter(spread, np.transpose(places)), draws


def _place(indices: Floats, scaled: Floats) -> Floats:
    """The index on which the shape depends, by the pinball loss of two-fold cross-validation."""
    levels = (np.arange(16) + 0.5) / 16

    def losses(place: Floats) -> Floats:
        position, found = place @ indices, np.zeros(len(scaled))
        for fitted, held in np.s_[(0, 1), (1, 0)]:
            table = _quantiles(scaled[fitted::2], position[fitted::2], len(levels))
            above = scaled[held::2, None] - _shares(position[held::2]) @ table.T
            found[held::2] = (above * (levels - (above < 0))).sum(axis=1)
        return found

    best, fixed, most = np.zeros(3), None, 0.0
    for k in 1, 2:
        low, high = np.quantile(indices[k], [0.02, 0.98])
        if high - low <= 1e-9 * abs(high):
            continue
        place = (np.eye(3)[k] - low * np.eye(3)[0]) * (COLUMNS - 1) / (high - low)
        fixed = losses(np.zeros(3)) if fixed is None else fixed
        gains = fixed - losses(place)
        if gains.mean() > max(most, _SETTINGS.standard_errors * gains.std() / len(gains) ** 0.5):
            best, most = place, gains.mean()
    return best


def _quantiles(values: Floats, position: Floats, levels: int) -> Floats:
    """(levels, COLUMNS): the means of equal slices, so that rare shocks keep their weight."""
    order = values.argsort()
    weights = _shares(position[order]) + 1 / len(values)
    weights = np.vstack([np.zeros(COLUMNS), weights / weights.sum(axis=0)])
    sums = (weights * np.append(0, values[order])[:, None]).cumsum(axis=0)
    cuts = np.linspace(0, 1, levels + 1)
    columns = [np.interp(cuts, *own) for own in zip(weights.cumsum(axis=0).T, sums.T, strict=True)]
    return np.diff(columns).T * levels


def _shares(position: Any) -> Any:
    xp = position.__array_namespace__()
    return xp.maximum(1 - abs(xp.clip(position, 0, COLUMNS - 1)[..., None] - np.arange(COLUMNS)), 0)


def _ranks(values: np.ndarray) -> Integers:
    return values.argsort(axis=0).argsort(axis=0)
