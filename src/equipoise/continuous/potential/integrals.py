"""The potential itself: the integral (8) of the players' own changes, by the cheapest route."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import Traced
from equipoise.continuous.game import probes
from equipoise.continuous.potential.cycles import CYCLES, Cycles, Verdict
from equipoise.continuous.potential.ownership import Ownership, Rewards
from equipoise.core.arrays import Floats

Form = Callable[
    [Rewards, Traced], Traced
]  # the potential at z from these rewards, but for a constant


@dataclass(frozen=True, eq=False)
class Corners:
    """A sum of rewards, times `factors` (C, N), at z with the entries `held` (C, Z) at `reference`.

    It has no derivatives in it, so it is exact across kinks and jumps.
    """

    held: np.ndarray
    factors: Floats
    reference: Floats

    def __call__(self, rewards: Rewards, z: Traced) -> Traced:
        if len(self.held) > 6:
            values = jax.vmap(rewards)(jnp.where(self.held, self.reference, z))
            return (self.factors * values)[self.factors != 0].sum()
        return sum(
            factors[factors != 0] @ rewards(_mixed(held, self.reference, z))[factors != 0]
            for held, factors in zip(self.held, self.factors, strict=True)
        )

    def anchored(self, moved: np.ndarray, weights: Floats) -> Corners:
        """In states that nobody has `moved`, this follows the mean reward at the reference."""
        if moved.all():
            return self
        held = np.vstack([self.held, self.held | moved, moved])
        terms = np.vstack([self.factors, -self.factors, weights / len(weights)])
        # Terms that cancel are left out, since they would leave their rounding behind.
        corners, places = np.unique(held, axis=0, return_inverse=True)
        factors = np.zeros((len(corners), len(weights)))
        np.add.at(factors, places, terms)
        return Corners(corners[factors.any(axis=1)], factors[factors.any(axis=1)], self.reference)


@dataclass(frozen=True, eq=False)
class NoisyTerms:
    """A potential that feels the noise only as the sum of the rewards, times `factors` (N,), does.

    Its corners then need no expectation, which is dear where the noise meets moving branch points.
    """

    corners: Corners
    factors: Floats
    at_mean: Rewards  # of the noise
    moved: np.ndarray

    def __call__(self, rewards: Rewards, z: Traced) -> Traced:
        def effect(z: Traced) -> Traced:
            return rewards(z) - self.at_mean(z)

        value = self.corners(self.at_mean, z) + self.factors @ effect(z)
        if self.moved.all():
            return value
        # Along entries that nobody moves, the value must follow that of the corners themselves.
        held = _mixed(self.moved, self.corners.reference, z)
        return value + (self.corners.factors.sum(axis=0) - self.factors) @ effect(held)


class Moves:
    """Feasible changes by single players, which a form of the potential must match."""

    def __init__(self, cycles: Cycles, verdict: Verdict) -> None:
        rows = np.flatnonzero(np.isfinite(verdict.differences.values).all(axis=1))
        rows = np.random.default_rng(0).permutation(rows)[: CYCLES.block]
        self._ends, self._values = np.concatenate(cycles.corners(rows)[:2]), verdict.values
        self._noise, movers = np.tile(cycles.noise(rows), (2, 1)), cycles.players[rows, 0]
        own = self._values(self._ends, self._noise)[np.arange(2 * len(rows)), np.tile(movers, 2)]
        before, after = verdict.weights[movers] * own.reshape(2, -1)
        floors = (verdict.weights * verdict.differences.floors)[movers]
        self.drawn = verdict.values == cycles.source.at  # and not averaged over the noise
        self._wanted = after - before
        self._sizes = np.abs(self._wanted) + floors
        rounding = CYCLES.rounding * (np.abs(before) + np.abs(after))
        self._allowed = verdict.accuracy * self._sizes + rounding

    @np.errstate(invalid="ignore", over="ignore")
    def changes(self, form: Corners, noise: Floats | None = None) -> tuple[Floats, Floats]:
        """(C, M): how each corner's term changes with each move, and that change's rounding.

        Each move meets its own draw, unless one `noise` is given for all.
        """
        terms, draws = [], self._noise if noise is None else np.tile(noise, (len(self._noise), 1))
        for held, factors in zip(form.held, form.factors, strict=True):
            rewards = self._values(np.where(held, form.reference, self._ends), draws)
            terms.append((factors * rewards)[:, factors != 0].reshape(2, len(self._wanted), -1))
        changes = [(after - before).sum(axis=1) for before, after in terms]
        sizes = [abs(own).sum(axis=(0, 2)) for own in terms]
        return np.array(changes), CYCLES.rounding * np.array(sizes)

    def multiples(self, changes: Floats, rounding: Floats) -> Floats | None:
        """The multiples of these changes that match all moves, if there are such."""
        allowed = self._allowed + rounding.sum(axis=0) + 1e-300
        if not np.isfinite(changes).all():
            return None
        # No single move may outweigh the rest, however well it is known.
        scale = np.maximum(allowed, np.quantile(allowed, 0.5))
        scale /= scale.max()
        found = np.linalg.lstsq((changes / scale).T, self._wanted / scale)[0]
        return found if (np.abs(found @ changes - self._wanted) <= allowed).all() else None

    def are(self, changes: Floats, rounding: Floats) -> bool:
        """Whether these are the changes of all moves."""
        missed = np.abs(changes - self._wanted)
        return bool(np.isfinite(missed).all() and (missed <= self._allowed + rounding).all())

    def match(self, form: Corners) -> bool:
        """Whether a path is sound; it is exact unless it strays from feasible play."""
        changes, rounding = self.changes(form)
        allowed = self._allowed + rounding.sum(axis=0) + 1e-3 * self._sizes
        missed = np.abs(changes.sum(axis=0) - self._wanted)
        return bool(np.isfinite(missed).all() and (missed <= allowed).all())


def cheapest_form(source: Ownership, weights: Floats, moves: Moves) -> tuple[Form | None, bool]:
    """The cheapest form that matches the moves, and whether it is that of Corollary 1."""
    form: Form | None = separable(source, weights, moves)
    plain = form is not None
    if not plain and source.smooth:
        form = line_integral(source, weights)
    elif not plain:
        # The path from the least actions stays feasible under shared capacities.
        least = np.append(source.game.initial, source.game.action_box.least)
        starts = source.reference, least + 1e-9 * (source.reference - least)
        form = next(filter(moves.match, (stepwise(source, weights, z) for z in starts)), None)
    if isinstance(form, Corners):
        form = form.anchored(source.owned.max(axis=0), weights)
        if source.breaks_move and moves.drawn and len(form.held) > 2:
            form = noisy_terms(source, weights, moves, form) or form
    return form, plain


@np.errstate(invalid="ignore", over="ignore")
def noisy_terms(source: Ownership, weights: Floats, moves: Moves, form: Corners) -> Form | None:
    """The cheaper form, if the noise enters only the players' own terms, or only a common one."""
    mean = source.game.distribution.mean
    total = Corners(np.zeros_like(form.held[:1]), weights[None], form.reference)
    parts = moves.changes(form, mean), moves.changes(total), moves.changes(total, mean)
    (plain, drawn, usual), rounding = np.transpose([np.sum(own, 1) for own in parts], (1, 0, 2))
    for share in 1, 1 / len(weights):
        if moves.are(plain + share * (drawn - usual), rounding.sum(axis=0)):
            return NoisyTerms(form, share * weights, source.rewards(mean), source.owned.max(axis=0))
    return None


def separable(source: Ownership, weights: Floats, moves: Moves) -> Corners | None:
    """Corollary 1: the total reward, less repeats of its common terms, if that is a potential.

    The common terms are the total with the actions, or the movable states, held at the reference.
    """
    is_action = np.arange(len(source.reference)) >= source.game.states.size
    held = np.array([np.zeros_like(is_action), is_action, ~is_action & source.owned.any(axis=0)])
    changes, rounding = moves.changes(Corners(held, np.tile(weights, (3, 1)), source.reference))
    for terms in ([0], [0, 1], [0, 2], [0, 1, 2]):
        if (found := moves.multiples(changes[terms], rounding[terms])) is not None:
            simple = (found * len(weights)).round() / len(weights)
            found = np.where(np.abs(found - simple) < 1e-11, simple, found)
            return Corners(held[terms], np.outer(found, weights), source.reference)
    return None


def stepwise(source: Ownership, weights: Floats, reference: Floats) -> Corners:
    """The path from the reference that changes one player's entries at a time, states first."""
    moved, owner = source.owned.any(axis=0), source.owned.argmax(axis=0)
    is_action = np.arange(len(owner)) >= source.game.states.size
    legs, leg_of = np.unique((owner + len(weights) * is_action)[moved], return_inverse=True)
    held = np.zeros((len(legs) + 1, len(owner)), bool)
    held[:, moved] = leg_of >= np.arange(len(legs) + 1)[:, None]
    movers = np.eye(len(weights))[legs % len(weights)] * weights
    factors = np.vstack([0 * weights, movers]) - np.vstack([movers, 0 * weights])
    return Corners(held, factors, reference)


def line_integral(source: Ownership, weights: Floats) -> Form:
    """For smooth rewards: the stepwise path or, if that leaves their domain, the straight one."""
    game, form = source.game, stepwise(source, weights, source.reference)
    x = probes.judged_states(game, 64)
    u, found = probes.inner_actions(game, x)
    points = np.vstack([np.hstack(probes.feasible_points(game, 64)), np.hstack([x, u])[found]])
    corners = np.concatenate(np.where(form.held, form.reference, points[:, None]))
    if np.isfinite(source.at(corners, np.tile(game.distribution.mean, (len(corners), 1)))).all():
        return form
    return _straight(source, weights)


def _straight(source: Ownership, weights: Floats) -> Form:
    nodes, masses = np.polynomial.legendre.leggauss(32)
    left, moved = (1 - nodes) / 2, source.owned.any(axis=0)
    owned = moved & (source.owned.argmax(axis=0) == np.arange(len(weights))[:, None])
    # Nodes crowd towards z, where a root or a logarithm may be nearly singular.
    shares, masses = 1 - left**4, 2 * left**3 * masses

    def straight(rewards: Rewards, z: Traced) -> Traced:
        way = jnp.where(moved, z - source.reference, 0)

        def slope(share: Traced) -> Traced:
            return weights @ jnp.where(owned, jax.jacrev(rewards)(z - (1 - share) * way), 0) @ way

        start = weights @ rewards(_mixed(moved, source.reference, z)) / len(weights)
        return start + masses @ jax.vmap(slope)(shares)

    return straight


def _mixed(hold: Traced, reference: Floats, z: Traced) -> Traced:
    """`z` with some entries held. Unlike a selection, it gives those no derivative at all."""
    runs = np.split(np.arange(len(hold)), np.flatnonzero(np.diff(hold)) + 1)
    return jnp.concatenate([(reference if hold[r[0]] else z)[r[0] : r[-1] + 1] for r in runs])
