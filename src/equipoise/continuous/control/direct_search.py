"""The problem of one step, solved without derivatives, for games with kinks and steps.

The best action is then often a single point: a limit, zero, or where a function branches. Those
are tried as they are, beside a scan of each action's range, and a pattern search refines the best.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import rowwise
from equipoise.continuous.control.domains import hull
from equipoise.continuous.control.lattices import Lattice
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.stages import Outcome, Stage
from equipoise.continuous.game import probes
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.spaces import Box
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time

_NOISE_NODES = 64, 16, 16  # by the number of states
_FINEST = 1024, 512, 96
_SCANNED = 24, 10, 6  # levels of each action
_CLEARANCE = 1e-11  # in spans: an action this far from a branch point stays on its side
_FAVOUR = 5e-10  # in scales: what that is worth


@dataclass(frozen=True, eq=False)
class DirectStage(Stage):
    """A stage on a `Lattice`, whose noise is cut anew for each state and action."""

    noise_nodes: int

    def outcome(self, u: Floats) -> Outcome:
        key = self.payoffs, self.noise_nodes
        kernel = self.payoffs.game.derived(key, lambda: _kernel(*key))
        result: Outcome = kernel(self.grid.chart, self.x, u)
        return result

    def finely(self) -> DirectStage:
        """The same stage with many more nodes for the noise, for a single evaluation."""
        return replace(self, noise_nodes=_FINEST[self.x.shape[1] - 1])

    def climb(
        self, u: Floats, player: int, spline: Floats, rounds: int = 30
    ) -> tuple[Floats, Floats]:
        """A pattern search from `u`. Its radius shrinks until the worth is level within it."""
        game, free = self.payoffs.game, self.payoffs.controls[player]
        own, rng = np.eye(len(free))[free], np.random.default_rng(0)
        u, worth = u.copy(), self.worth(self.outcome(u), player, spline)
        radius, rows = np.full(len(u), 0.02), np.arange(len(u))
        drift = np.zeros(u.shape)
        for _ in range(8 * rounds):
            if out_of_time():
                break
            ways = np.broadcast_to(own[:, None], (len(own), len(rows), len(free)))
            if len(own) > 1:  # a kink or a limit may lie across the axes
                slanted = rng.normal(size=ways.shape[1:]) * free / len(own) ** 0.5
                ways = np.concatenate([ways, [slanted, drift[rows]]])
            moves = np.concatenate([ways, -ways]) * radius[rows, None] * game.feasible.span
            trials, values = self[rows].tried(u[rows] + moves, u[rows], player, spline)
            best, most = _best(trials, values)
            least = self._least(player, worth[rows])
            better = most > worth[rows] + least
            change = (best - u[rows]) / game.feasible.span / radius[rows, None]
            drift[rows] = np.where(better[:, None], 0.7 * drift[rows] + change, 0.5 * drift[rows])
            level = values.min(axis=0) >= worth[rows] - 30 * least
            onward = np.abs(drift[rows]).max(axis=1) > 1.5
            u[rows[better]], worth[rows[better]] = best[better], most[better]
            radius[rows] *= np.where(better, np.where(onward, 2, 0.5), 0.25)
            if not len(rows := rows[(better | ~level) & (radius[rows] > 1e-10)]):
                break
        return u, worth

    def explore(
        self, u: Floats, player: int, spline: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """As `climb`, from `u` and from the best of a scan away from it; then single points."""
        game, free = self.payoffs.game, self.payoffs.controls[player]
        u, worth = self.climb(u, player, spline)
        if out_of_time():
            return u, worth
        other, most = u, np.full(len(u), -np.inf)
        for proposals in self._scan(u, free, rng):
            trials, values = self.tried(proposals, u, player, spline)
            values[(np.abs(trials - u) / game.feasible.span).max(axis=2) < 0.02] = -np.inf
            other, most = _best(np.vstack([[other], trials]), np.vstack([most, values]))
        other, most = self.climb(other, player, spline)
        u, worth = _kept(u, worth, other, most - self._least(player, worth), most)
        for entry in np.flatnonzero(free).tolist():
            for favour, levels in self._single_points(u, entry):
                chosen = (np.arange(len(free)) == entry) & np.isfinite(levels[..., None])
                trials, values = self.tried(
                    np.where(chosen, levels[..., None], u), u, player, spline
                )
                other, most = _best(trials, np.where(np.isfinite(levels), values, -np.inf))
                rated = most + favour * self.payoffs.scales[player]
                u, worth = _kept(u, worth, other, rated, most)
        return u, worth

    def tried(
        self, proposals: Floats, fallback: Floats, player: int, spline: Floats
    ) -> tuple[Floats, Floats]:
        """The nearest feasible actions to proposals (M, B, A), and their worth (M, B)."""
        tiled = self[np.tile(np.arange(len(self.x)), len(proposals))]
        flat, free = proposals.reshape(len(tiled.x), -1), self.payoffs.controls[player]
        trials = tiled.allowed(flat, free, np.tile(fallback, (len(proposals), 1)))
        values = tiled.worth(tiled.outcome(trials), player, spline)
        return trials.reshape(proposals.shape), values.reshape(proposals.shape[:2])

    def _scan(self, u: Floats, free: np.ndarray, rng: np.random.Generator) -> Iterator[Floats]:
        """Proposals along each action's feasible range, along all at once, and of neighbours."""
        usual, count = self.payoffs.game.action_range, _SCANNED[self.x.shape[1] - 1]
        for mask in [*np.eye(len(free), dtype=bool)[free], *[free] * bool(free.sum() > 1)]:
            low, high = (
                self.allowed(np.where(mask, e, u), free, u) for e in (usual.low, usual.high)
            )
            ranks = rng.permuted(np.tile(np.arange(count), (len(free), 1)), axis=1).T
            yield low + (ranks[:, None] + rng.random((count, *u.shape))) / count * (high - low)
        shifts = np.cumprod([1, *map(len, self.grid.axes[:0:-1])])
        yield np.where(free, [np.roll(u, shift, axis=0) for shift in (*shifts, *-shifts)], u)

    def _single_points(self, u: Floats, entry: int) -> Iterator[tuple[float, Floats]]:
        """Levels (M, B) for one action, or NaN, with the favour that each batch gets.

        A table holds a limit or zero exactly, so those win a tie. Its rounding could cross a branch
        point, so the points just clear of one are preferred to it.
        """
        game = self.payoffs.game
        usual, clear = game.action_range, _CLEARANCE * game.feasible.span[entry]
        before, after = game.structure.branches.of_action(self.x, u, entry).transpose(1, 2, 0)
        if before.size:
            yield -_FAVOUR, np.vstack([before, after])
            yield _FAVOUR, np.vstack([before - clear, after + clear])
        plain = np.unique([usual.low[entry], game.action_box.least[entry], usual.high[entry]])
        yield 0, np.repeat(plain[:, None], len(u), axis=1)

    def _least(self, player: int, worth: Floats) -> Floats:
        rounding = 1e-14 * np.abs(np.where(np.isfinite(worth), worth, 0))
        return np.asarray(self.resolution * self.payoffs.scales[player] + rounding)


def _kept(
    u: Floats, worth: Floats, other: Floats, rated: Floats, most: Floats
) -> tuple[Floats, Floats]:
    """`other` and its worth `most`, wherever it is `rated` no lower."""
    better = (rated >= worth) & np.isfinite(most)
    return np.where(better[:, None], other, u), np.where(better, most, worth)


def _best(trials: Floats, values: Floats) -> tuple[Floats, Floats]:
    chosen = values.argmax(axis=0), np.arange(values.shape[1])
    return trials[chosen], values[chosen]


def _kernel(payoffs: Payoffs, noise_nodes: int) -> Any:
    game = payoffs.game
    quadrature = game.structure.quadrature(noise_nodes)

    def outcome(chart: Any, x: Any, u: Any) -> Outcome:
        nodes, weights = quadrature(x, u)
        earned, after = (
            jax.vmap(function, (None, None, 0))(x, u, nodes)
            for function in (payoffs.function, game.transition)
        )
        # A piece of no width may lie where the functions have no value.
        counted = weights[:, None] > 0
        expected = (weights[:, None] * jnp.where(counted, earned, 0)).sum(axis=0)
        if not game.structure.form(game.transition, of_noise=True):
            return Outcome(expected, chart(after[:1]), np.ones(1))
        return Outcome(expected, chart(jnp.where(counted, after, x)), weights)

    return rowwise(outcome, shared=1, chunk=max(64, min(1024, 2**17 // noise_nodes)))


def on_lattice(
    payoffs: Payoffs, lattice: Lattice, resolution: float, finer: bool = False
) -> DirectStage:
    """With `finer` the noise has other nodes, so no policy is judged where it was fitted."""
    size = _NOISE_NODES[len(lattice.axes) - 1] * (3 if finer else 2) // 2
    rule = payoffs.game.structure.rule(size)
    return DirectStage(payoffs, lattice, rule, lattice.nodes, lattice.inner, resolution, size)


def first_reach(game: ContinuousGame, *states: Floats) -> Box:
    """The box around the region, these states and the thresholds that play may want to cross."""
    reach = hull(game, *states)
    for k, levels in enumerate(game.structure.branches.of_states):
        for level in levels[(levels < reach.low[k]) | (levels > reach.high[k])]:
            past = reach.at(0.5) + 1.1 * (level - reach.at(0.5)) * (np.arange(reach.size) == k)
            wider = hull(game, reach.low, reach.high, past)
            if probes.inner_actions(game, probes.spread_over(wider, 64))[1].all():
                reach = wider
    return reach
