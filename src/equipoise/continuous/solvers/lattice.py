"""Policies for games with kinks and steps: players improve in turn (Gauss-Seidel) on a lattice."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from equipoise.continuous.control.direct_search import DirectStage
from equipoise.continuous.control.grids import side_for
from equipoise.continuous.control.jumps import jumps_along
from equipoise.continuous.control.lattices import Lattice, first_reach
from equipoise.continuous.control.policy_iteration import Iterate, Start
from equipoise.continuous.game import probes
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import Table
from equipoise.continuous.game.spaces import Box
from equipoise.continuous.solvers.refinement import Refinement
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time


class _Settings(NamedTuple):
    """Sides are for one, two and three states."""

    sides: tuple[tuple[int, ...], ...] = (64, 256, 1024), (16, 32, 64), (8, 14)
    table_sides: tuple[int, ...] = 2000, 64, 20
    # By level. A policy that aims at a threshold may need a wide margin to stay past it.
    margins: tuple[float, ...] = 1e-9, 1e-5, 1e-4
    rounds: int = 40  # in which every player improves once
    start_tolerance: float = 100  # of the best for all, which is a mere start


_SETTINGS = _Settings()


class LatticeIteration(Refinement[DirectStage]):
    sides = _SETTINGS.sides

    def stage(self, level: int, side: int, reach: Box | None) -> DirectStage:
        game, margin = self.payoffs.game, _SETTINGS.margins[level]
        hollow = level > 0 and _steered(game)
        lattice = Lattice(game, reach or first_reach(game), side, margin, hollow=hollow)
        return DirectStage.of(self.payoffs, lattice, 1e-7 * self.tolerance)

    def solve(self, stage: DirectStage, start: Start) -> Iterate:
        payoffs, rng = stage.payoffs, np.random.default_rng(0)
        values = np.zeros((len(payoffs), len(stage.x)))
        actions = stage.allowed(start(stage.x) if start else stage.inner)
        if payoffs.game.horizon:
            return stage.backward(actions if start else None, self._settled, range(len(payoffs)))
        if start is None and len(payoffs) > 1:
            # From the best for all, best responses unravel no further than they must.
            team = replace(stage, payoffs=payoffs.team, resolution=1e-6)
            actions = replace(self, tolerance=_SETTINGS.start_tolerance).solve(team, None).actions
        elif start is None:
            # A first guess may be worth minus infinity, so the horizon grows step by step.
            for sweeps in 1, 2, 4, 8:
                actions = stage.explore(actions, 0, stage.grid.spline(values[0]), rng)[0]
                values = stage.evaluate(actions, values, sweeps=sweeps)
        values, goals = stage.evaluate(actions, values), 1e-5 * self.tolerance * payoffs.scales
        if len(payoffs) == 1:
            return stage.best_response(actions, values[0], 0, goals[0])
        kept, stalled, searching = Iterate(actions, values, np.inf), 0, True
        for _ in range(_SETTINGS.rounds):
            actions, regrets = _in_turn(
                stage, actions, stage.splines(values), rng if searching else None
            )
            values, regret = stage.evaluate(actions, values), (regrets / goals).max()
            stalled = 0 if regret < 0.7 * kept.regret else stalled + 1
            if regret < kept.regret or searching:
                kept = Iterate(actions, values, regret)
            if (searching and regret <= 1) or stalled > 5 or out_of_time():
                break
            searching = regret <= 1
        return kept

    def _settled(self, stage: DirectStage, actions: Floats, splines: list[Floats]) -> Floats:
        """An equilibrium of one step, given the values of what follows."""
        rng, goals = np.random.default_rng(0), 1e-3 * self.tolerance * self.payoffs.scales
        for count in range(_SETTINGS.rounds // 2):
            actions, regrets = _in_turn(stage, actions, splines, rng if count < 2 else None)
            if len(splines) == 1 or (regrets <= goals).all() or out_of_time():
                break
        return actions

    def tables(self, level: int, stage: DirectStage, found: Iterate) -> Iterator[Table]:
        grid = stage.grid
        side = max(side_for(grid.game, _SETTINGS.table_sides[len(grid.axes) - 1]), grid.side)
        fine = replace(grid, side=side, hollow=False)
        between = replace(stage, x=fine.nodes, inner=fine.inner)
        actions = between.allowed(grid.table(found.actions)(fine.nodes))
        actions = _in_turn(between, actions, stage.splines(found.values), np.random.default_rng(0))[
            0
        ]
        yield fine.table(actions, _turns(between, fine, actions, found.values))


def _steered(game: ContinuousGame) -> np.ndarray:
    """The entries of the state that the actions move by degrees, unlike a clock or a regime."""
    x, u = probes.feasible_points(game, 32)
    noise = np.tile(game.distribution.mean, (len(x), 1))
    nudge = 1e-7 * game.feasible.span * np.random.default_rng(0).random(u.shape)
    return np.asarray((game.step(x, u + nudge, noise)[1] != game.step(x, u, noise)[1]).any(axis=0))


def _turns(stage: DirectStage, fine: Lattice, actions: Floats, values: Floats) -> list[Floats]:
    """For each cell of each axis, how far along it the players are indifferent across its jumps."""
    payoffs, numbers, turns = stage.payoffs, np.arange(len(actions)).reshape(-1, *fine.sizes), []
    splines = stage.splines(values)
    for k in range(len(fine.sizes)):
        lines = np.moveaxis(numbers, k + 1, 0).reshape(fine.sizes[k], -1)
        jumps, leads = jumps_along(actions[lines]), np.zeros((2, len(lines) - 1))
        for player, free in enumerate(payoffs.controls):
            cell, line = np.nonzero(jumps[..., free].any(axis=2))
            ends, spline = lines[[cell, cell + 1], line], splines[player]
            for lead, here, there in zip(leads, ends, ends[::-1], strict=True) if len(cell) else ():
                both = np.array([actions[here], np.where(free, actions[there], actions[here])])
                own, other = stage[here].tried(both, actions[here], player, spline)[1]
                with np.errstate(invalid="ignore"):
                    np.add.at(lead, cell, np.nan_to_num((own - other).clip(0), posinf=0))
        # An action that cannot be carried over to the other node tells nothing.
        known = (leads > 0).all(axis=0) & (leads.max(axis=0) < 1e3 * leads.min(axis=0))
        turns.append(np.where(known, leads[0] / (leads.sum(axis=0) + 1e-300), 0.5))
    return turns


def _in_turn(
    stage: DirectStage, actions: Floats, splines: list[Floats], rng: np.random.Generator | None
) -> tuple[Floats, Floats]:
    """Each player's best action for one step, one after another; and their regrets before it."""
    regrets = np.zeros(len(stage.payoffs))
    for player, spline in enumerate(splines):
        actions, regrets[player] = stage.improve(actions, player, spline, rng, rounds=30)
    return actions, regrets
