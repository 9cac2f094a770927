"""The problem of one step, solved without derivatives, for games with kinks and steps.

The best action is then often a single point: a limit, zero, or where a function branches. Those
are tried as they are, beside a scan of each action's range, and a pattern search refines the best
(Hooke and Jeeves, Journal of the ACM, 1961).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import rowwise
from equipoise.continuous.control.grids import Chart
from equipoise.continuous.control.lattices import Lattice
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.policy_iteration import Lookahead, Stage, next_states
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time


class _Settings(NamedTuple):
    """Triples are for one, two and three states."""

    noise_nodes: tuple[int, ...] = 64, 16, 16
    finest_noise_nodes: tuple[int, ...] = 1024, 512, 96
    scanned: tuple[int, ...] = 24, 10, 6  # levels of each action
    clearance: float = 1e-11  # in spans: an action this far from a branch point stays on its side
    favour: float = 5e-10  # in scales: what is given up for that


_SETTINGS = _Settings()


@dataclass(frozen=True, eq=False)
class DirectStage(Stage[Lattice]):
    """A stage on a `Lattice`, whose noise is cut anew for each state and action."""

    noise_nodes: int

    @classmethod
    def of(cls, payoffs: Payoffs, grid: Lattice, resolution: float, finer: bool = False) -> Self:
        """With `finer` the noise has other nodes, so no policy is judged where it was fitted."""
        size = _SETTINGS.noise_nodes[len(grid.axes) - 1] * (3 if finer else 2) // 2
        rule = grid.game.structure.rule(size)
        return cls(payoffs, grid, grid.nodes, grid.inner, rule, resolution, size)

    def lookahead(self, u: Floats) -> Lookahead:
        key = self.payoffs, self.noise_nodes
        kernel = self.payoffs.game.derived(key, lambda: _kernel(*key))
        result: Lookahead = kernel(self.grid.chart, self.x, u)
        return result

    def finely(self) -> Self:
        """The same stage with many more nodes for the noise, for a single evaluation."""
        return replace(self, noise_nodes=_SETTINGS.finest_noise_nodes[len(self.grid.axes) - 1])

    def climb(
        self, u: Floats, player: int, spline: Floats, rounds: int = 30
    ) -> tuple[Floats, Floats]:
        """A pattern search from `u`. Its radius shrinks until Q-values are level within it."""
        game, free = self.payoffs.game, self.payoffs.controls[player]
        own, rng = np.eye(len(free))[free], np.random.default_rng(0)
        u, q = u.copy(), self.q_values(self.lookahead(u), player, spline)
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
            least = self._least(player, q[rows])
            better = most > q[rows] + least
            change = (best - u[rows]) / game.feasible.span / radius[rows, None]
            drift[rows] = np.where(better[:, None], 0.7 * drift[rows] + change, 0.5 * drift[rows])
            level = values.min(axis=0) >= q[rows] - 30 * least
            onward = np.abs(drift[rows]).max(axis=1) > 1.5
            u[rows[better]], q[rows[better]] = best[better], most[better]
            radius[rows] *= np.where(better, np.where(onward, 2, 0.5), 0.25)
            if not len(rows := rows[(better | ~level) & (radius[rows] > 1e-10)]):
                break
        return u, q

    def explore(
        self, u: Floats, player: int, spline: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """As `climb`, from `u` and from the best of a scan away from it; then single points."""
        game, free = self.payoffs.game, self.payoffs.controls[player]
        u, q = self.climb(u, player, spline)
        if out_of_time():
            return u, q
        other, most = u, np.full(len(u), -np.inf)
        for proposals in self._scan(u, free, rng):
            trials, values = self.tried(proposals, u, player, spline)
            values[(np.abs(trials - u) / game.feasible.span).max(axis=2) < 0.02] = -np.inf
            other, most = _best(np.vstack([[other], trials]), np.vstack([most, values]))
        other, most = self.climb(other, player, spline)
        u, q = _kept(u, q, other, most - self._least(player, q), most)
        for entry in np.flatnonzero(free).tolist():
            for favour, levels in self._single_points(u, entry):
                chosen = (np.arange(len(free)) == entry) & np.isfinite(levels[..., None])
                proposals = np.where(chosen, levels[..., None], u)
                trials, values = self.tried(proposals, u, player, spline)
                other, most = _best(trials, np.where(np.isfinite(levels), values, -np.inf))
                rated = most + favour * self.payoffs.scales[player]
                u, q = _kept(u, q, other, rated, most)
        return u, q

    def tried(
        self, proposals: Floats, fallback: Floats, player: int, spline: Floats
    ) -> tuple[Floats, Floats]:
        """The nearest feasible actions to proposals (M, B, A), and their Q-values (M, B)."""
        tiled = self[np.tile(np.arange(len(self.x)), len(proposals))]
        flat, free = proposals.reshape(len(tiled.x), -1), self.payoffs.controls[player]
        trials = tiled.allowed(flat, np.tile(fallback, (len(proposals), 1)), free)
        values = tiled.q_values(tiled.lookahead(trials), player, spline)
        return trials.reshape(proposals.shape), values.reshape(proposals.shape[:2])

    def _scan(self, u: Floats, free: np.ndarray, rng: np.random.Generator) -> Iterator[Floats]:
        """Proposals along each action's feasible range, along all at once, and of neighbours."""
        usual, count = self.payoffs.game.action_range, _SETTINGS.scanned[len(self.grid.axes) - 1]
        ends = usual.low, usual.high
        for mask in [*np.eye(len(free), dtype=bool)[free], *[free] * bool(free.sum() > 1)]:
            low, high = (self.allowed(np.where(mask, end, u), u, free) for end in ends)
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
        usual, clear = game.action_range, _SETTINGS.clearance * game.feasible.span[entry]
        before, after = game.structure.branches.of_action(self.x, u, entry).transpose(1, 2, 0)
        if before.size:
            yield -_SETTINGS.favour, np.vstack([before, after])
            yield _SETTINGS.favour, np.vstack([before - clear, after + clear])
        plain = np.unique([usual.low[entry], game.action_box.least[entry], usual.high[entry]])
        yield 0, np.repeat(plain[:, None], len(u), axis=1)

    def _least(self, player: int, q: Floats) -> Floats:
        rounding = 1e-14 * np.abs(np.where(np.isfinite(q), q, 0))
        return np.asarray(self.resolution * self.payoffs.scales[player] + rounding)


def _kept(
    u: Floats, q: Floats, other: Floats, rated: Floats, most: Floats
) -> tuple[Floats, Floats]:
    """`other` and its Q-value `most`, wherever it is `rated` no lower."""
    better = (rated >= q) & np.isfinite(most)
    return np.where(better[:, None], other, u), np.where(better, most, q)


def _best(trials: Floats, values: Floats) -> tuple[Floats, Floats]:
    chosen = values.argmax(axis=0), np.arange(values.shape[1])
    return trials[chosen], values[chosen]


def _kernel(payoffs: Payoffs, noise_nodes: int) -> Callable[..., Lookahead]:
    game = payoffs.game
    quadrature = game.structure.quadrature(noise_nodes)

    def lookahead(chart: Chart, x: Any, u: Any) -> Lookahead:
        nodes, weights = rule = quadrature(x, u)
        earned = jax.vmap(payoffs.function, (None, None, 0))(x, u, nodes)
        # A piece of no width may lie where the functions have no value.
        expected = (weights[:, None] * jnp.where(weights[:, None] > 0, earned, 0)).sum(axis=0)
        states, chances = next_states(game, x, u, rule)
        return Lookahead(expected, chart(states), chances)

    return rowwise(lookahead, shared=1, chunk=max(64, min(1024, 2**17 // noise_nodes)))
