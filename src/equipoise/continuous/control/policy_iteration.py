"""Howard's policy iteration for one player on a grid, while the others' actions stay fixed.

It alternates solving V = r(x, u) + discount * E V(x') at the nodes with raising each state's
Q-value, which is that right side as a function of u (Howard, Dynamic Programming and Markov
Processes, 1960).
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import Traced
from equipoise.continuous.control.grids import StateGrid, hull
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.game import probes
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.modes import occurring
from equipoise.continuous.game.noise import Rule
from equipoise.continuous.game.policies import Table
from equipoise.continuous.game.spaces import Box
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time

Start = Table | None  # a rule from which to begin
G = TypeVar("G", bound=StateGrid)


class Lookahead(NamedTuple):
    """The expected payoffs (B, P), and the next states in chart coordinates (B, K, S).

    `weights` are their chances (B, K), which fall short of 1 where play may end.
    """

    payoffs: Floats
    places: Floats
    weights: Floats


def next_states(game: ContinuousGame, x: Traced, u: Traced, rule: Rule) -> tuple[Traced, Traced]:
    """In JAX: each outcome for each node of the noise, (K, S), and its weight."""
    if not game.structure.form(game.outcomes, of_noise=True):
        rule = Rule(rule.nodes[:1], np.ones(1))
    states, chances = jax.vmap(game.outcomes, (None, None, 0))(x, u, rule.nodes)
    states, weights = states.reshape(-1, len(x)), (rule.weights[:, None] * chances).ravel()
    # What has no chance may lie where the functions have no value.
    return jnp.where((weights[:, None] != 0) | jnp.isfinite(states), states, x), weights


class Iterate(NamedTuple):
    """Actions at the nodes, and one or all players' values. One more step would gain `regret`."""

    actions: Floats
    values: Floats
    regret: float = 0.0


@dataclass(frozen=True, eq=False)
class Stage(ABC, Generic[G]):
    """The one-step problems at the states `x`, which have the feasible actions `inner`.

    A subclass says how they are maximised. Values can be found only while `x` are the nodes.
    """

    payoffs: Payoffs
    grid: G
    x: Floats
    inner: Floats
    rule: Rule
    resolution: float  # the least gain worth a step, relative to a payoff's scale

    @abstractmethod
    def lookahead(self, u: Floats) -> Lookahead: ...

    @abstractmethod
    def climb(
        self, u: Floats, player: int, spline: Floats, rounds: int = 30
    ) -> tuple[Floats, Floats]:
        """From `u` up to a local maximum for `player`: the actions and their Q-values."""

    @abstractmethod
    def explore(
        self, u: Floats, player: int, spline: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """As `climb`, but over the whole feasible set."""

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, x=self.x[rows], inner=self.inner[rows])

    def at(self, x: Floats) -> Self:
        return replace(self, x=x, inner=probes.inner_actions(self.grid.game, x)[0])

    def on(self, grid: G) -> Self:
        return replace(self, grid=grid, x=grid.nodes, inner=grid.inner)

    def allowed(
        self, proposal: Floats, fallback: Floats | None = None, free: np.ndarray | bool = True
    ) -> Floats:
        """The nearest feasible actions; where none is found `fallback`, by default `inner`."""
        u, found = self.grid.game.feasible(self.x, proposal, free)
        return np.where(found[:, None], u, self.inner if fallback is None else fallback)

    def onward(self, ahead: Lookahead, spline: Floats) -> Floats:
        """The discounted mean of a spline over the next states."""
        values = self.grid.at(spline, ahead.places)
        return np.asarray(self.grid.game.discount * np.vecdot(values, ahead.weights))

    def q_values(self, ahead: Lookahead, player: int, spline: Floats) -> Floats:
        """Minus infinity where they are undefined."""
        total = ahead.payoffs[:, player] + self.onward(ahead, spline)
        defined = np.isfinite(total) & np.isfinite(ahead.places.sum(axis=(1, 2)))
        return np.where(defined, total, -np.inf)

    def splines(self, values: Floats) -> list[Floats]:
        return [self.grid.spline(own) for own in np.atleast_2d(values)]

    def evaluate(
        self, u: Floats, guess: Floats | None = None, player: int | None = None, sweeps: int = 0
    ) -> Floats:
        """The values (P, nodes) of playing `u` for ever, or for `sweeps` steps before `guess`.

        With a `player`, the guess and the result are that player's alone.
        """
        grid, ahead = self.grid, self.lookahead(u)
        onward = grid.averaging(ahead.places, grid.game.discount * ahead.weights)

        def summed(payoffs: Floats, value: Floats) -> Floats:
            payoffs = _floored(payoffs)
            for _ in range(sweeps):
                value = payoffs + onward @ grid.spline(value)
            return value if sweeps else grid.discounted_sum(onward, payoffs, value)

        guess = np.zeros(ahead.payoffs.T.shape) if guess is None else guess
        if player is not None:
            return summed(ahead.payoffs[:, player], guess)
        return np.array(list(map(summed, ahead.payoffs.T, guess)))

    def improve(
        self, u: Floats, player: int, spline: Floats, rng: np.random.Generator | None, rounds: int
    ) -> tuple[Floats, float]:
        """Explore, or without an `rng` climb so many `rounds`. Also the most that a state gains.

        That regret counts less in proportion where a huge penalty is due.
        """
        held = self.q_values(self.lookahead(u), player, spline)
        given = u, player, spline
        u, q = self.explore(*given, rng) if rng else self.climb(*given, rounds)
        finite, scale = np.isfinite(q), self.payoffs.scales[player]
        with np.errstate(invalid="ignore"):
            due = q.max(initial=-np.inf, where=finite) - q
            size = np.maximum(1, due / self.grid.game.duration.length / (30 * scale))
            return u, float(np.max((q - held) / size, initial=0, where=finite))

    def backward(
        self,
        guess: Floats | None,
        choose: Callable[[Self, Floats, list[Floats]], Floats],
        players: Sequence[int],
        smoothed: Callable[[Floats], Floats] | None = None,
    ) -> Iterate:
        """Backward induction over a horizon, for the values of `players`.

        `choose(stage, actions, splines)` improves one step's actions against the later values. It
        starts from `guess`, or else from the next step's choice.
        """
        grid, size = self.grid, len(self.x) // self.grid.steps
        actions = self.inner.copy() if guess is None else guess.copy()
        values = np.zeros((len(players), len(self.x)))
        splines = np.zeros((len(players), grid.steps, len(grid.spline(values[0, :size]))))
        flat = [spline.ravel() for spline in splines]
        for t in reversed(range(grid.steps)):
            part = self[rows := np.arange(t * size, (t + 1) * size)]
            if guess is None:  # the last steps may use everything up, so they are no guide
                later = actions[rows + size] if t < grid.steps - 2 else part.middling()
                actions[rows] = part.allowed(0.98 * part.allowed(later) + 0.02 * part.inner)
            if not out_of_time():
                actions[rows] = choose(part, actions[rows], flat)
            ahead = part.lookahead(actions[rows])
            earned = [
                _floored(part.q_values(ahead, *own)) for own in zip(players, flat, strict=True)
            ]
            values[:, rows] = earned if smoothed is None else smoothed(np.array(earned))
            splines[:, t] = self.splines(values[:, rows])
        return Iterate(actions, values)

    def middling(self) -> Floats:
        """A middling action, but none where it may go either way: a push would leave the grid."""
        box = self.grid.game.action_box
        return self.allowed(np.where((box.low < 0) & (box.high > 0), 0, self.inner))

    def best_response(self, u: Floats, values: Floats, player: int, precision: float) -> Iterate:
        """Policy iteration for `player` from `u`, to which its `values` belong.

        It ends once a search of the whole feasible set gains under `precision` at every node. A
        horizon takes one backward pass.
        """
        rng, regret, stalled, least = np.random.default_rng(player), np.inf, 0, np.inf
        if self.grid.game.horizon:
            found = self.backward(u, lambda s, u, v: s.explore(u, player, v[0], rng)[0], [player])
            return found._replace(values=found.values[0])
        for _ in range(40):
            searching = regret <= 30 * precision or stalled >= 3
            spline = self.grid.spline(values)
            u, regret = self.improve(u, player, spline, rng if searching else None, rounds=5)
            stalled, least = (0 if regret < 0.8 * least else stalled + 1), min(least, regret)
            values = self.evaluate(u, values, player)
            if (searching and (regret <= precision or stalled >= 6)) or out_of_time():
                break
        return Iterate(u, values, regret)

    def within_reach(
        self, solve: Callable[[Self, Start], Iterate], start: Start, widenings: int
    ) -> tuple[Self, Iterate, bool]:
        """Solve from `start`, and again on a wider grid for as long as play leaves it.

        Returns the last stage, what was found on it, and whether its grid is known to hold play.
        """
        found = solve(self, start)
        if out_of_time():
            return self, found, False
        rule = self.grid.table(found.actions)
        if (wider := self._wider_reach(rule)) is None or not widenings:
            return self, found, wider is None
        return self.on(replace(self.grid, reach=wider)).within_reach(solve, rule, widenings - 1)

    def _wider_reach(self, rule: Table) -> Box | None:
        """A larger box for the grid if play leaves the present one, else None."""
        game, domain, known = self.grid.game, self.grid.domain, self.grid.reach
        if domain.holds(game.playing) or domain.holds(seen := self._reach_of(rule)):
            return None
        ends, last = np.array([seen.low, seen.high]), np.array([known.low, known.high])
        # Play was stopped at the grid's edge, so it would have gone further still.
        further = ends + 0.5 * (ends - last)
        limits = np.array([game.states.low, game.states.high])
        short = (ends + 3 * np.nan_to_num(limits, posinf=0, neginf=0)) / 4
        return hull(game, last, np.where((further - limits) * (ends - limits) > 0, further, short))

    def _reach_of(self, rule: Table) -> Box:
        """The box within which play from the region mostly stays while it still counts."""
        game, rng, visited = self.grid.game, np.random.default_rng(0), []
        corners = game.region.at(rng.integers(2, size=(127, game.states.size)))
        x = np.vstack([game.initial, corners, game.region.at(rng.random((128, game.states.size)))])
        x = starts = occurring(game, x)
        for step in range(min(game.duration.steps_until(1e-3), 300)):
            x = np.clip(x, *self.grid.domain.edges)
            u = game.feasible(x, rule(x))[0]
            noise = game.distribution.draw(rng, len(x))
            if game.structure.noise_steps and step % 8 == 0:  # a rare event may lead far away
                noise = rng.choice(self.rule.nodes[self.rule.weights > 1e-7], len(x))
            after = game.step(x, u, noise)[1]
            x = np.where(
                game.has_ended(after)[:, None], starts, np.where(np.isfinite(after), after, x)
            )
            visited.append(x)
        return hull(game, np.quantile(np.concatenate(visited), [0.001, 0.999], axis=0))


def _floored(values: Floats) -> Floats:
    finite = np.isfinite(values)
    return np.where(finite, values, values[finite].min() if finite.any() else 0)
