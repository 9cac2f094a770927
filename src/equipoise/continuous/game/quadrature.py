"""Expectations over noise that enters through a step or a kink.

Each entry's range is cut at its branch points, which may move with the state and the actions. Each
piece gets its exact chance, and two nodes with its mean and variance. So an event counts in full
however rare it is, and its chance changes smoothly with whatever sets it.
"""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from scipy.special import ndtri

from equipoise.continuous.compiled import Traced
from equipoise.continuous.game.branches import MOST, branch_points
from equipoise.continuous.game.noise import FINE, Rule
from equipoise.core.arrays import Floats

if TYPE_CHECKING:
    from equipoise.continuous.game.game import ContinuousGame


class Settings(NamedTuple):
    most_nodes: int = 1024  # of a rule that is cut; a larger one gives way to a plain rule
    most_moving: int = (
        8  # branch points of an entry; more are small steps, which pieces average out
    )
    leading_pieces: int = 4  # of an entry with which a later entry's cuts move
    tail_pieces: int = 28  # the same, where a joint event may lie in the tails of normal noise
    halvings: tuple[int, int] = 22, 44  # to find a kink, whose error is the square, and a step


QUADRATURE = Settings()


class Cuts(NamedTuple):
    """How one entry of the noise branches."""

    fixed: Floats  # the branch points, if they never move
    moving: int  # else how many there can be
    nested: bool  # whether they move with other entries too
    flat: bool  # whether nothing but the decisions feels this entry
    countless: bool = False  # whether it has too many branch points to follow
    leads: bool = False  # whether the cuts of a later entry move with it


def cuts_of(game: ContinuousGame) -> list[Cuts]:
    """Each standard coordinate's cuts, as seen from the probes and from other draws there."""
    branches, standard = game.structure.branches, game.distribution.standard
    points = branches.probes[: max(4, 1024 // standard.size)]
    first, rng = points.shape[1] - standard.size, np.random.default_rng(1)
    redrawn = np.hstack([points[:, :first], points[rng.permutation(len(points)), first:]])
    x, u, t = branches.parts(points)

    def results(t: Floats) -> Floats:
        point = x, u, game.distribution.drawn_at(t)
        parts = game.step(*point)[0], *game.successors(*point)
        return np.hstack([part.reshape(len(x), -1) for part in parts])

    plain = results(t)
    cuts = []
    for k, ends in enumerate(zip(standard.low, standard.high, strict=True)):
        found, again = (branches.along(p, first + k, *ends)[:, 1] for p in (points, redrawn))
        nudged = results(t + 1e-6 * (np.arange(standard.size) == k))
        flat = np.array_equal(nudged, plain, equal_nan=True)
        # Decisions that differ only in rounding make one cut.
        apart = np.diff([found, again], prepend=-np.inf) > 1e-13
        count = int(apart.sum(axis=2).max())
        if np.allclose([found, again], found[0], 0, 1e-12, equal_nan=True) and count < MOST:
            cuts.append(Cuts(found[0, apart[0, 0]], 0, False, flat and count > 0))
        else:
            nested = not np.allclose(found, again, equal_nan=True)
            few = count <= QUADRATURE.most_moving
            cuts.append(Cuts(np.zeros(0), count * few, nested, flat and few, not few))
    # An entry that moves a later one's cuts is felt through their chances.
    leading = [k for k, c in enumerate(cuts) if c.nested][:-1]
    return [c._replace(flat=False, leads=True) if k in leading else c for k, c in enumerate(cuts)]


class Quadrature:
    """`quadrature(x, u)` is a rule of about `size` nodes, in JAX.

    Attributes:
        resolves: Whether the rule is cut at the branch points. It is not where that would take too
            many nodes, or where the noise comes from a sampler that cannot be read.
    """

    def __init__(self, game: ContinuousGame, size: int) -> None:
        self._game, chance = game, game.distribution
        cuts = game.structure.noise_cuts
        if 0 < len(cuts) <= 2 and game.structure.branches.noise_is_coupled:
            # One more branch point may lie out of reach of the probes.
            cuts = [c._replace(moving=max(c.moving, len(cuts) == 1 or not c.flat)) for c in cuts]
        breaks = [len(c.fixed) + c.moving * (1 + c.leads) for c in cuts]
        self._tailed = chance.normal and game.structure.noise_steps
        leading = QUADRATURE.tail_pieces if self._tailed else QUADRATURE.leading_pieces
        leading //= max(1, sum(c.leads for c in cuts)) ** 2

        def pieces(usual: int) -> list[int]:
            return [1 if c.flat else max(usual, leading * c.leads) for c in cuts]

        def nodes(usual: int) -> int:
            each = zip(cuts, breaks, pieces(usual), strict=True)
            return math.prod((b + n) * (1 if c.flat else 2) for c, b, n in each)

        usual = max([1 + (len(cuts) <= 2)] + [n for n in range(1, size) if nodes(n) <= size])
        self._pieces = pieces(usual)
        affordable = not any(breaks) or nodes(usual) <= QUADRATURE.most_nodes
        # Many steps of a function average out, but the values of a sampler come in any order.
        jumbled = chance.sampled and any(c.countless for c in cuts)
        self.resolves = chance.readable and affordable and not jumbled
        # A rough game's values have kinks, which small pieces mind less than Gauss's rule.
        cut = any(breaks) or (game.structure.rough and 0 < len(cuts) <= 2)
        # Rules of two sizes rest on two samples, so that one can check the other.
        self._cuts, asked, size = cuts, size, size if self.resolves else max(size, FINE)
        self._whole = (
            None
            if cut and self.resolves
            else game.structure.listed or chance.rule(size, seed=asked)
        )

    def __call__(self, x: Traced, u: Traced) -> Rule:
        chance = self._game.distribution
        if self._whole is not None:
            return self._whole
        middle = chance.standard.at(0.5)
        t, weights = jnp.asarray(middle[None]), cast(Traced, jnp.ones(1))
        for k, cuts in enumerate(self._cuts):
            others = t if cuts.nested else middle[None]
            levels, masses = jax.vmap(partial(self._entry, k, x, u))(others)
            count = levels.shape[1]
            levels = jnp.broadcast_to(levels, (len(t), count)).ravel()
            t = jnp.repeat(t, count, axis=0)
            t = jnp.where(np.arange(len(middle)) == k, levels[:, None], t)
            weights = (weights[:, None] * masses).ravel()
        return Rule(jax.vmap(chance.at)(t), weights)

    def _entry(self, k: int, x: Traced, u: Traced, t: Traced) -> tuple[Traced, Traced]:
        """The nodes and weights of one standard coordinate, the others being `t`."""
        game, cuts, normal = self._game, self._cuts[k], self._game.distribution.normal
        low, high = game.distribution.standard.low[k], game.distribution.standard.high[k]
        shares = np.linspace(0, 1, self._pieces[k] + 1)
        # These spacings make the variance within pieces least.
        edges: Traced = np.clip(3**0.5 * ndtri(shares) if normal else shares, low, high)
        if self._tailed and cuts.leads:  # a joint event may lie anywhere in the tails
            edges[1:-1] = np.linspace(-1, 1, len(edges) - 2) * min(len(edges) / 4, 4.6)
        edges = np.sort(np.append(edges, cuts.fixed))
        # The chances of later pieces bend where their cuts reach the ends of their ranges.
        later = np.arange(len(t)) > k
        lines = [jnp.where(later, end, t) for end in (low, high)] if cuts.leads else [t]
        halvings = QUADRATURE.halvings[game.structure.noise_steps]
        for line in lines if cuts.moving else ():

            def signature(level: Traced, line: Traced = line) -> Traced:
                point = jnp.where(np.arange(len(t)) == k, level, line)
                return game.structure.branches.signature(x, u, point, noisy=True)

            found = branch_points(signature, low, high, cuts.moving, halvings)[1]
            for point in jnp.where(jnp.isnan(found), high, found):
                # An insertion by `min` and `max`, since XLA sorts short rows slowly.
                edges = jnp.clip(point, jnp.append(low, edges), jnp.append(edges, high))
        mass, mean, deviation = (_normal_pieces if normal else _uniform_pieces)(edges)
        mass = mass / mass.sum()
        if cuts.flat:
            return mean, mass
        return jnp.concatenate([mean - deviation, mean + deviation]), jnp.tile(mass / 2, 2)


def _uniform_pieces(edges: Traced) -> tuple[Traced, Traced, Traced]:
    width = edges[1:] - edges[:-1]
    return width, edges[:-1] + width / 2, width / 12**0.5


def _normal_pieces(edges: Traced) -> tuple[Traced, Traced, Traced]:
    """The chance, mean and standard deviation of each piece of a standard normal."""
    tails, density = ndtr(-jnp.abs(edges)), jnp.exp(-(edges**2) / 2) / (2 * np.pi) ** 0.5
    # Differences are taken between tails, which keep their digits.
    mass = jnp.diff(jnp.where(edges > 0, -tails, tails)) + jnp.diff(1.0 * (edges > 0))
    width, middle, even = _uniform_pieces(edges)
    mean = -jnp.diff(density) / mass
    variance = 1 - jnp.diff(edges * density) / mass - mean**2
    thin = width < 1e-2
    return mass, jnp.where(thin, middle, mean), jnp.where(thin, even, jnp.sqrt(variance))
