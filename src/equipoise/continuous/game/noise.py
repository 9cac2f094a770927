"""A game's noise as flat vectors: how to draw it, average over it, and bound it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, reduce
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import ndtr, ndtri

from equipoise.continuous.compiled import Traced, rowwise
from equipoise.continuous.game.functions import traced
from equipoise.continuous.game.intervals import range_of_draws
from equipoise.continuous.game.samplers import recipe_of
from equipoise.continuous.game.spaces import Box, Categorical, Normal, Sampler, Uniform
from equipoise.core.arrays import Floats
from equipoise.core.errors import InputError

_POOL = 2**16  # draws that stand for a sampler's distribution
FINE = 256  # a rule of this size rests on more of them, and minds the tails


class Rule(NamedTuple):
    """Nodes (K, W) and weights (K,) whose weighted mean stands for an expectation."""

    nodes: Floats
    weights: Floats


class Noise:
    """No noise; the other kinds derive from it.

    Attributes:
        support: (2, W): proven or stated bounds, which may be infinite.
        low, high: The same, but far out where those are infinite.
        standard, normal: The box of the coordinates that `at` takes: independent, and each standard
            normal or else uniform on (0, 1). They mean nothing unless the noise is `readable`.
        sampled: Whether `mean` and `rule` may rest on a sample, and so carry its error.
        listed: All values with their chances, if they are finitely many.
    """

    shape: tuple[int, ...] = ()
    mean: Floats = np.zeros(1)
    low: Floats = mean
    high: Floats = mean
    support: Floats = np.zeros((2, 1))
    standard = Box(0, 1)
    normal = False
    readable = True
    sampled = False
    listed: Rule | None = None

    @property
    def size(self) -> int:
        return len(self.mean)

    @property
    def random(self) -> bool:
        return bool((self.high > self.low).any())

    @property
    def felt(self) -> bool:
        """Whether the noise that the user's functions get is random."""
        return self.random

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Independent draws, (count, W)."""
        return np.tile(self.mean, (count, 1))

    def antithetic(self, rng: np.random.Generator, count: int) -> Floats:
        """An even number of draws; neighbours 2k and 2k + 1 offset each other where they can."""
        return self.draw(rng, count)

    def rule(self, size: int, seed: int = 0) -> Rule:
        """A rule of about `size` nodes with the right mean and covariance."""
        return Rule(self.mean[None], np.ones(1))

    def at(self, t: Traced) -> Traced:
        """The draw at the standard coordinates `t`, in JAX."""
        return jnp.asarray(self.mean)

    @cached_property
    def drawn_at(self) -> Callable[[Floats], Floats]:
        """`at` for NumPy batches."""
        return rowwise(self.at)

    def _set_standard(self, size: int, normal: bool) -> None:
        # Either box leaves out a chance of about 1e-12 at each end.
        self.normal, ends = normal, (-7, 7) if normal else (1e-12, 1 - 1e-12)
        self.standard = Box(np.full(max(size, 1), ends[0]), ends[1])


class _Independent(Noise):
    def __init__(self, given: Uniform | Normal) -> None:
        if isinstance(given, Normal):
            self.shape = given.mean.shape
            self.mean, self._std = given.mean.ravel(), given.std.ravel()
            self.low, self.high = self.mean - 8 * self._std, self.mean + 8 * self._std
        else:
            self.shape, self.low, self.high = given.low.shape, given.low.ravel(), given.high.ravel()
            self.mean, self._std = (self.low + self.high) / 2, (self.high - self.low) / 12**0.5
        self._set_standard(int((self._std > 0).sum()), isinstance(given, Normal))
        endless = (self._std > 0) & self.normal
        self.support = np.where(endless, [[-np.inf], [np.inf]], [self.low, self.high])

    def at(self, t: Traced) -> Traced:
        t = t[np.maximum(np.cumsum(self._std > 0) - 1, 0)]  # constant entries have no coordinate
        return self.mean + self._std * (t if self.normal else (t - 0.5) * 12**0.5)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        if self.normal:
            return self.mean + self._std * rng.standard_normal((count, self.size))
        return self.low + (self.high - self.low) * rng.random((count, self.size))

    def antithetic(self, rng: np.random.Generator, count: int) -> Floats:
        half = self.draw(rng, count // 2)
        return np.stack([half, 2 * self.mean - half], axis=1).reshape(-1, self.size)

    def rule(self, size: int, seed: int = 0) -> Rule:
        live = np.flatnonzero(self._std > 0)
        if not len(live):
            return super().rule(size)
        order = min(int(size ** (1 / len(live)) + 1e-9), max(size // 2, 3), 24)
        if order >= 3:
            standard, weights = self._gauss(order, len(live))
        else:
            standard = self._balanced(max(size // 2, len(live) + 1), len(live), seed)
            weights = np.full(len(standard), 1 / len(standard))
        nodes = np.tile(self.mean, (len(weights), 1))
        nodes[:, live] += standard * self._std[live]
        return Rule(np.clip(nodes, self.low, self.high), weights)

    def _gauss(self, order: int, entries: int) -> tuple[Floats, Floats]:
        if self.normal:
            points, weights = np.polynomial.hermite_e.hermegauss(order)
        else:
            points, weights = np.polynomial.legendre.leggauss(order)
            points = points * 3**0.5
        joint = reduce(np.multiply.outer, [weights / weights.sum()] * entries)
        return np.array(list(product(points, repeat=entries))), joint.ravel()

    def _balanced(self, pairs: int, entries: int, seed: int) -> Floats:
        """Antithetic Latin points, nudged to unit covariance within the support."""
        rng = np.random.default_rng(seed)
        ranks = rng.permuted(np.tile(np.arange(pairs), (entries, 1)), axis=1).T
        shares, signs = (ranks + 0.5) / (2 * pairs), rng.choice([-1, 1], ranks.shape)
        half = (ndtri(shares) if self.normal else (shares - 0.5) * 12**0.5) * signs
        reach = 8 if self.normal else 3**0.5
        for _ in range(200 if entries <= 64 else 4):
            half = half @ _matrix_power(half.T @ half / pairs, -0.5)
            if np.abs(half).max() <= reach:
                break
            half = np.clip(half, -0.98 * reach, 0.98 * reach)
        return np.concatenate([half, -half])


class _Sampled(Noise):
    sampled = True

    def __init__(self, sampler: Sampler) -> None:
        def sample(words: Traced) -> Traced:
            key = jax.random.wrap_key_data(words.astype(jnp.uint32), impl="threefry2x32")
            return jnp.asarray(sampler.function(key), float)

        self._sampler, checked = sampler, traced("noise", sample, np.zeros(2))
        self.shape = checked.shape
        self._sample = rowwise(lambda words: checked(words).ravel())
        self._pool = self.draw(np.random.default_rng(0), _POOL)
        if not np.isfinite(self._pool).all():
            raise InputError("noise draws NaN or infinity; it must return finite numbers")
        self.mean = self._pool.mean(axis=0)
        self._set_support(sampler, range_of_draws(checked))
        self._recipe = recipe_of(checked)
        if self._recipe is not None:
            self._set_standard(self._recipe.size, self._recipe.tailed)
        self.readable = self._recipe is not None

    def __reduce__(self) -> tuple[object, ...]:
        return _Sampled, (self._sampler,)  # the recipe holds a trace, which cannot be pickled

    def _set_support(self, sampler: Sampler, proven: Floats) -> None:
        if sampler.low.size not in (1, self.size):
            raise InputError(
                f"Sampler's bounds have {sampler.low.size} entries, but a draw has {self.size}"
            )
        low, high = sampler.low.ravel(), sampler.high.ravel()
        least, most = self._pool.min(axis=0), self._pool.max(axis=0)
        if (past := (least < low) | (most > high)).any():
            k = int(past.argmax())
            raise InputError(
                f"noise draws from {least[k]:g} to {most[k]:g} in entry {k}, outside the bounds "
                f"given to Sampler"
            )
        self.support = np.array([np.fmax(proven[0], low), np.fmin(proven[1], high)])
        beyond = np.where(most > least, most - least, 1) / 2
        far = [least - beyond, most + beyond]
        self.low, self.high = np.where(np.isfinite(self.support), self.support, far)

    def at(self, t: Traced) -> Traced:
        if self._recipe is None:
            return super().at(t)
        return self._recipe.cook(jax.scipy.special.ndtr(t) if self.normal else t).ravel()

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return np.asarray(self._sample(rng.integers(2**32, size=(count, 2))))

    def rule(self, size: int, seed: int = 0) -> Rule:
        if self._recipe is not None and not self._recipe.stepped:
            ones = np.ones(self.standard.size)
            plain = _Independent((Normal if self.normal else Uniform)(0 * ones, ones))
            nodes, weights = plain.rule(size, seed)
            return Rule(self.drawn_at(nodes), weights)
        count = _POOL * (16 if size >= FINE else 1)
        pool = self.draw(np.random.default_rng(seed), count) if seed or size >= FINE else self._pool
        if len(np.unique(pool[: 8 * size], axis=0)) <= size:
            values, counts = np.unique(pool, axis=0, return_counts=True)
            if len(values) <= 2 * size:
                return Rule(values, counts / count)
        return _condensed(self, pool, size)


class _Listed(Noise):
    listed: Rule

    def __init__(self, given: Categorical) -> None:
        self.shape, table = given.values.shape[1:], given.values.reshape(len(given.values), -1)
        values, places = np.unique(table, axis=0, return_inverse=True)
        chances = np.bincount(places.ravel(), given.chances).astype(float)
        self.listed = Rule(values[chances > 0], chances[chances > 0])
        self.mean, self._edges = chances @ values, np.cumsum(self.listed.weights)[:-1]
        self.low, self.high = self.listed.nodes.min(axis=0), self.listed.nodes.max(axis=0)
        self.support = np.array([self.low, self.high])
        self._set_standard(1, False)

    def at(self, t: Traced) -> Traced:
        return jnp.asarray(self.listed.nodes)[(self._edges <= t[0]).sum()]

    def drawn_at(self, t: Floats) -> Floats:
        return np.asarray(self.listed.nodes[np.searchsorted(self._edges, t[:, 0], side="right")])

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return self.drawn_at(rng.random((count, 1)))

    def antithetic(self, rng: np.random.Generator, count: int) -> Floats:
        return self.drawn_at(_antithetic_shares(rng, count))

    def rule(self, size: int, seed: int = 0) -> Rule:
        if len(self.listed.weights) <= 2 * size:
            return self.listed
        return _condensed(self, self.drawn_at((np.arange(_POOL)[:, None] + 0.5) / _POOL), size)


class WithLot(Noise):
    """Other noise with one more entry, uniform on (0, 1), which draws a lottery's outcome.

    Rules leave that entry at its mean, since expectations weigh all outcomes themselves.
    """

    def __init__(self, base: Noise) -> None:
        self.base, self.standard, self.normal = base, base.standard, base.normal
        self.readable, self.sampled = base.readable, base.sampled
        self.mean, self.low = np.append(base.mean, 0.5), np.append(base.low, 0)
        self.high, self.support = np.append(base.high, 1), np.column_stack([base.support, [0, 1]])
        self.listed = base.listed and self._padded(base.listed)

    @property
    def felt(self) -> bool:
        return self.base.random

    def at(self, t: Traced) -> Traced:
        return jnp.append(self.base.at(t), 0.5)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return np.hstack([self.base.draw(rng, count), rng.random((count, 1))])

    def antithetic(self, rng: np.random.Generator, count: int) -> Floats:
        return np.hstack([self.base.antithetic(rng, count), _antithetic_shares(rng, count)])

    def rule(self, size: int, seed: int = 0) -> Rule:
        return self._padded(self.base.rule(size, seed))

    def _padded(self, rule: Rule) -> Rule:
        return Rule(np.pad(rule.nodes, [(0, 0), (0, 1)], constant_values=0.5), rule.weights)


def _antithetic_shares(rng: np.random.Generator, count: int) -> Floats:
    half = rng.random((count // 2, 1))
    return np.hstack([half, 1 - half]).reshape(-1, 1)


def _condensed(noise: Noise, pool: Floats, size: int) -> Rule:
    """The means of about `size` cells of equally likely draws, with the draws' covariance."""
    count, spread = len(pool), np.where(pool.std(axis=0) > 0, pool.std(axis=0), 1)
    cells = [standard := (pool - pool.mean(axis=0)) / spread]
    if noise.size == 1 and size >= FINE:  # cells narrow towards the tails, where events are rare
        edges = np.unique((count * ndtr(3**0.5 * ndtri(np.arange(1, size) / size))).astype(int))
        cells, size = np.split(np.sort(standard, axis=0), edges[edges > 0]), 0
    while len(cells) < max(size, 2 * noise.size):
        cell = cells.pop(0)
        cells += np.array_split(cell[np.argsort(cell[:, cell.var(axis=0).argmax()])], 2)
    centres = np.array([cell.mean(axis=0) for cell in cells])
    weights = np.array([len(cell) for cell in cells]) / count
    # Cell means lack the variance inside their cells; give it back.
    centres = centres @ _matrix_power(centres.T * weights @ centres, -0.5)
    centres = centres @ _matrix_power(standard.T @ standard / count, 0.5)
    return Rule(np.clip(pool.mean(axis=0) + centres * spread, noise.low, noise.high), weights)


def _matrix_power(symmetric: Floats, power: float) -> Floats:
    values, vectors = np.linalg.eigh(symmetric)
    kept = values > 1e-12 * values.max()
    return np.asarray(vectors[:, kept] * values[kept] ** power @ vectors[:, kept].T)


def noise_of(given: object) -> Noise:
    if given is None:
        return Noise()
    if isinstance(given, Uniform | Normal):
        return _Independent(given)
    if isinstance(given, Categorical):
        return _Listed(given)
    if isinstance(given, Sampler) or callable(given):
        return _Sampled(given if isinstance(given, Sampler) else Sampler(given))
    raise InputError(
        f"noise must be Uniform(low, high), Normal(mean, std), Categorical(values), a function of "
        f"a JAX key, Sampler(function, low, high) or None, not {given!r}"
    )
