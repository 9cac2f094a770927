"""The paper's benchmark: the best open-loop plan for the potential, with noise at its mean."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from equipoise.arguments import whole_number
from equipoise.arrays import Floats, frozen
from equipoise.errors import InputError, MissingExtra, optional
from equipoise.games.continuous import probes
from equipoise.games.continuous.game import ContinuousGame
from equipoise.potentials import potential
from equipoise.potentials.convex import NotConvex, Translation
from equipoise.potentials.tapes import Unrecordable, record

_LARGEST_BOUND = 40_000  # variables; beyond it the plan takes far longer than solving the game


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """`value` is the discounted potential of `states` (T + 1, S) and `actions` (T, A).

    `bound` adds the most that later steps can earn. No policy's expected potential exceeds it. It
    is None unless the mean noise gives the mean potential and the mean next state.
    """

    value: float
    bound: float | None
    states: Floats = field(repr=False)
    actions: Floats = field(repr=False)


class Planner:
    """The convex program of a game, built once, for plans from any state."""

    def __init__(self, game: ContinuousGame, steps: int) -> None:
        self._cp, self._game = optional("cvxpy", "convex"), game
        integrand, mean = potential(game).integrand, game.chance.mean
        sizes = game.states.size, game.action_box.size
        functions: list[Callable[[Any, Any], Any]] = [
            lambda x, u: integrand(x, u, mean)[None],
            lambda x, u: game.following(x, u, mean),
            game.feasible.margins,
        ]
        self.accurate = True  # whether every solve so far met the solver's full tolerances
        self._start = self._cp.Parameter(sizes[0])
        try:
            self._payoff, motion, self._margins = (record(f, *sizes) for f in functions)
            self._z, payoff, limits = self._steps(steps)
            self._after = Translation(motion, self._z).result()
        except (Unrecordable, NotConvex) as error:
            raise InputError(f"the game has no convex plan: cannot read {error}") from None
        if not self._after.is_affine():
            raise InputError("the game has no convex plan: its mean dynamics are not affine")
        limits.append(self._z[0, : sizes[0]] == self._start)
        if steps > 1:
            limits.append(self._z[1:, : sizes[0]] == self._after[:-1])
        total = self._cp.sum(game.discount ** np.arange(steps) @ payoff)
        self._problem = self._cp.Problem(self._cp.Maximize(total), limits)
        if not self._problem.is_dcp():
            raise InputError(
                "the game has no convex plan: CVXPY cannot prove its potential concave and its "
                "constraints convex"
            )

    def _steps(self, count: int) -> tuple[Any, Any, list[Any]]:
        """Variables (count, S + A), their payoffs, and the limits on them."""
        game = self._game
        low = np.concatenate([game.states.low, game.action_box.low])
        high = np.concatenate([game.states.high, game.action_box.high])
        z = self._cp.Variable((count, len(low)))
        limits = [
            side * z[:, kept] <= np.tile(side * limit[kept], (count, 1))
            for side, limit in ((-1, low), (1, high))
            if len(kept := np.flatnonzero(np.isfinite(limit)))
        ]
        if len(game.feasible.scale):
            limits.append(Translation(self._margins, z).result() <= 0)
        return z, Translation(self._payoff, z).result(), limits

    def plan(self, start: Floats) -> tuple[float, Floats, Floats]:
        """The value, states and actions of the best plan from `start`."""
        self._start.value = np.clip(start, self._game.states.low, self._game.states.high)
        if (value := self._solved(self._problem)) is None:
            raise InputError(f"the game has no convex plan: the program is {self._problem.status}")
        states = np.vstack([start, self._after.value])
        return value, states, np.array(self._z.value[:, len(start) :])

    def most_in_a_step(self) -> float | None:
        _, payoff, limits = self._steps(1)
        return self._solved(self._cp.Problem(self._cp.Maximize(self._cp.sum(payoff)), limits))

    def _solved(self, problem: Any) -> float | None:
        try:
            with warnings.catch_warnings(action="ignore"):
                problem.solve(solver="CLARABEL", canon_backend="SCIPY")
        except self._cp.SolverError:
            return None
        self.accurate &= problem.status == "optimal"
        return float(problem.solution.opt_val) if problem.status.startswith("optimal") else None


def convex_plan(game: ContinuousGame, steps: int = 200) -> Plan:
    """The best plan of `steps` steps from `initial` in a concave potential game, by CVXPY.

    The plan follows the mean noise, and keeps the constraints for every value of the noise. It
    needs the `convex` extra. A game whose concavity cannot be proved gets an `InputError`.
    """
    planner = Planner(game, whole_number("steps", steps))
    value, states, actions = planner.plan(game.initial)
    most = planner.most_in_a_step() if _mean_noise_gives_means(game) else None
    most = most if planner.accurate else None
    return Plan(
        value=value,
        bound=None if most is None else value + game.discount**steps / (1 - game.discount) * most,
        states=frozen(states),
        actions=frozen(actions),
    )


def _mean_noise_gives_means(game: ContinuousGame) -> bool:
    x, u = probes.feasible_points(game, 16)
    nodes, weights = game.chance.rule(64)
    noise = np.vstack([game.chance.mean, nodes])
    points = np.repeat(x, len(noise), axis=0), np.repeat(u, len(noise), axis=0)
    results = np.hstack(game.step(*points, np.tile(noise, (len(x), 1)))).reshape(
        len(x), len(noise), -1
    )
    error = np.abs(weights @ results[:, 1:] - results[:, 0])
    exact = not (game.chance.sampled and game.chance.random)
    return exact and bool((error <= 1e-11 * np.abs(results).max(axis=(0, 1))).all())


def potential_bound(game: ContinuousGame) -> float | None:
    """The plan's bound, where there is one, CVXPY is installed and the program is not huge."""
    steps = int(np.clip(20 / (1 - game.discount), 1, 2000))
    if steps * (game.states.size + game.action_box.size) > _LARGEST_BOUND:
        return None
    try:
        return convex_plan(game, steps).bound
    except (InputError, MissingExtra):
        return None
