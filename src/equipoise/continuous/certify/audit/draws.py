"""Noise for simulation, in which rare events happen often and are weighted down again.

Half of the runs are plain. Each other run has one draw, at a random step, from a random stratum:
a tail, or the stretch between two branch points. A run's weight is its true density over this
mixture's, so means stay right and no weight exceeds 2 (defensive importance sampling; Hesterberg,
Technometrics, 1995).
"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr, ndtri

from equipoise.continuous.game.game import ContinuousGame
from equipoise.core.arrays import Floats

_TAILS = 10.0 ** -np.array([1, 2, 3, 4, 5, 6.5, 8.5, 11])
_FEW = 64  # values of categorical noise that each get a stratum


def has_events(game: ContinuousGame) -> bool:
    """Whether a draw can tip a step, or pick one of a few outcomes."""
    listed = game.distribution.listed
    rare = listed is not None and listed.weights.min() < _TAILS[1] and len(listed.weights) <= _FEW
    return game.structure.noise_steps or game.stated.draws_lots or bool(rare)


def strata_of(game: ContinuousGame, action: Floats) -> dict[int, Floats]:
    """The edges, as cumulative chances, for each coordinate of the noise that can branch.

    The lot of a lottery comes after the others.
    """
    standard, branches, strata = game.distribution.standard, game.structure.branches, {}
    for k, cuts in enumerate(game.structure.noise_cuts):
        if len(cuts.fixed) or cuts.moving or cuts.countless or any(map(len, branches.of_states)):
            point = np.concatenate([game.initial, action, standard.at(0.5)])[None]
            entry = point.size - standard.size + k
            found = branches.along(point, entry, standard.low[k], standard.high[k])[0, 1]
            shares = (ndtr(found) if game.distribution.normal else found)[np.isfinite(found)]
            # A deviation moves a threshold a little, so the stretches beside it count most.
            beside = shares + np.outer([-0.3, 0, 0.3], np.minimum(shares, 1 - shares))
            strata[k] = np.unique([0, 1, *_TAILS, *(1 - _TAILS), *beside.ravel()])
    noise = game.distribution
    if noise.listed is not None and len(noise.listed.weights) <= _FEW and has_events(game):
        strata[0] = np.unique([0, 1, *np.cumsum(noise.listed.weights)[:-1]])
    if game.stated.draws_lots:
        sums = np.cumsum(game.successors(game.initial[None], action[None], noise.mean[None])[1])
        strata[standard.size] = np.unique(
            [0, 1, *_TAILS, *(1 - _TAILS), *sums.round(12).clip(0, 1)]
        )
    return strata


class Draws:
    """The noise of `runs` runs of up to `steps` steps. Neighbouring runs are antithetic."""

    def __init__(
        self,
        game: ContinuousGame,
        strata: dict[int, Floats],
        runs: int,
        steps: int,
        rng: np.random.Generator,
    ) -> None:
        self._noise, self._strata, self._runs, self._rng = game.distribution, strata, runs, rng
        self._lots = game.stated.draws_lots
        self._odds = game.discount ** np.arange(steps) * (
            np.arange(steps) < (game.horizon or steps)
        )
        self._odds += 1e-3 / steps
        self._odds /= self._odds.sum()
        self._step = np.where(rng.random(runs) < 0.5, rng.choice(steps, runs, p=self._odds), -1)
        self._entry = rng.choice(list(strata) or [0], runs)
        self._density, self._drawn = np.ones(runs), 0

    @property
    def weights(self) -> Floats:
        return 1 / self._density

    def next(self, steps: int) -> Floats:
        """(steps, runs, W)."""
        noise, rng, start = self._noise, self._rng, self._drawn
        if not self._strata:
            return noise.antithetic(rng, steps * self._runs).reshape(steps, self._runs, -1)
        half = rng.random((steps, self._runs // 2, 1, noise.standard.size + self._lots))
        shares = np.concatenate([half, 1 - half], axis=2).reshape(steps, self._runs, -1)
        self._drawn += steps
        for k, edges in self._strata.items():
            now = (self._step >= start) & (self._step < self._drawn)
            runs, widths = np.flatnonzero(now & (self._entry == k)), np.diff(edges)
            chosen = rng.integers(len(widths), size=len(runs))
            inside = edges[chosen] + rng.random(len(runs)) * widths[chosen]
            shares[self._step[runs] - start, runs, k] = inside
            stratum = np.searchsorted(edges[1:-1], shares[..., k], side="right")
            excess = 1 / (len(widths) * widths[stratum]) - 1
            self._density += self._odds[start : self._drawn] @ excess / (2 * len(self._strata))
        shares, lots = np.split(
            shares.reshape(steps * self._runs, -1), [noise.standard.size], axis=1
        )
        t = np.clip(
            ndtri(shares) if noise.normal else shares, noise.standard.low, noise.standard.high
        )
        drawn = noise.drawn_at(t)[:, : noise.size - self._lots]
        return np.hstack([drawn, lots]).reshape(steps, self._runs, -1)
