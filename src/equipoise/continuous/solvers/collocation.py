"""Policies for smooth games, by collocation: spline values meet Bellman's equation at the nodes.

See Miranda and Fackler, Applied Computational Economics and Finance, 2002, chapter 9.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from equipoise.continuous.control.grids import StateGrid, hull, side_for
from equipoise.continuous.control.newton import NewtonStage
from equipoise.continuous.control.policy_iteration import Iterate, Start
from equipoise.continuous.control.splines import SplineGrid
from equipoise.continuous.game.policies import Table
from equipoise.continuous.game.spaces import Box
from equipoise.continuous.solvers.nikaido_isoda import descended
from equipoise.continuous.solvers.refinement import Refinement
from equipoise.continuous.solvers.smoothed_iteration import (
    better_start,
    equilibrium,
    smoothest,
    stage_equilibrium,
)
from equipoise.core.arrays import Floats


class _Settings(NamedTuple):
    """Triples are for one, two and three states."""

    sides: tuple[tuple[int, ...], ...] = (32, 96, 256), (22, 36, 56), (12, 16, 22)
    descent_sides: tuple[tuple[int, ...], ...] = (128,), (40, 56), (16,)
    table_sides: tuple[int, ...] = 1000, 80, 24  # a table is linear, so it needs more nodes
    resolutions: tuple[float, ...] = 1e-6, 1e-5, 3e-4  # the least gain worth a step, in tolerances


_SETTINGS = _Settings()


class Collocation(Refinement[NewtonStage]):
    sides = _SETTINGS.sides

    def stage(self, level: int, side: int, reach: Box | None) -> NewtonStage:
        game = self.payoffs.game
        grid = SplineGrid(game, reach or hull(game), side)
        resolution = self.tolerance * _SETTINGS.resolutions[game.real_size - 1]
        return NewtonStage.of(self.payoffs, grid, resolution, seed=0)

    def solve(self, stage: NewtonStage, start: Start, stiff: bool = False) -> Iterate:
        values = None
        actions = stage.middling() if start is None else _interpolated(stage, start)
        if stage.grid.game.horizon:
            return _induced(stage, None if start is None else actions, stiff)
        if start is None:
            # A first guess may be worth minus infinity, so the horizon grows step by step.
            for sweeps in (1, 1, 2, 2, 4, 8, 16):
                values = stage.evaluate(actions, values, sweeps=sweeps)
                actions = _improved(stage, actions, smoothest(stage, values), 2)
        values = stage.evaluate(actions, values)
        if len(values) > 1:
            return equilibrium(stage, Iterate(actions, values), self.tolerance, stiff)
        precision = 100 * stage.resolution * self.payoffs.scales[0]
        return stage.best_response(actions, values[0], 0, precision)

    def tables(self, level: int, stage: NewtonStage, found: Iterate) -> Iterator[Table]:
        """If the first level gives no equilibrium, descent comes before the other levels."""
        grid, size = stage.grid, len(stage.grid.axes)
        fine = replace(
            grid, side=max(side_for(grid.game, _SETTINGS.table_sides[size - 1]), 2 * grid.side)
        )
        between = replace(stage, x=fine.nodes, inner=fine.inner)

        def tabulated(found: Iterate) -> Table:
            actions = _interpolated(between, grid.table(found.actions))
            return fine.table(_improved(between, actions, found.values, 8))

        contested = level == 0 and len(self.payoffs) > 1
        if contested and self.start is None and (start := better_start(stage, found)) is not None:
            yield _up_to_poles(fine, tabulated(self.solve(stage, grid.table(start))))
        yield _up_to_poles(fine, table := tabulated(found))
        if contested:
            starts = [tabulated(self.solve(stage, None, stiff=True)), table]
            if grid.game.horizon:  # descent is for values that feed back into themselves
                yield _up_to_poles(fine, starts[0])
                return
            for side in [self.nodes] if self.nodes else _SETTINGS.descent_sides[size - 1]:
                finer = stage.on(replace(grid, side=side))
                finer = replace(finer, resolution=1e-3 * self.tolerance)
                for index, rule in enumerate(starts):  # each from where its last descent ended
                    for actions in descended(finer, _interpolated(finer, rule)):
                        starts[index] = finer.grid.table(actions)
                        yield _up_to_poles(finer.grid, starts[index])


def _up_to_poles(grid: StateGrid, table: Table) -> Table:
    """Add nodes on the limits where rewards are singular, which the grid must stop short of.

    Extrapolation could miss by a hair there, and so empty a stock.
    """
    game, domain = grid.game, grid.domain
    limits = np.array([game.states.low, game.states.high])
    apart = np.minimum(np.abs(domain.poles - limits), np.abs(domain.edges - limits))
    singular = (domain.pulls > 0) & (apart < 1e-4 * domain.width)
    axes = [
        np.union1d(a, limits[singular[:, k], k]) for k, a in zip(grid.real, table.axes, strict=True)
    ]
    x = grid.mesh(axes)
    actions, added = table(x), (singular & (x[..., None, :] == limits)).any(axis=(-2, -1))
    u, found = game.feasible(x[added], actions[added])
    actions[added] = np.where(found[:, None], u, actions[added])
    return grid.table_on(axes, actions)


def _induced(stage: NewtonStage, guess: Floats | None, stiff: bool) -> Iterate:
    """One backward pass. If `stiff`, each step is chosen against smoothed values."""
    rng, players = np.random.default_rng(0), range(len(stage.payoffs))

    def choose(part: NewtonStage, actions: Floats, splines: list[Floats]) -> Floats:
        if len(splines) == 1:
            return part.explore(actions, 0, splines[0], rng)[0]
        return stage_equilibrium(part, actions, splines, 30)[0]

    return stage.backward(guess, choose, players, partial(smoothest, stage) if stiff else None)


def _interpolated(stage: NewtonStage, rule: Table) -> Floats:
    actions = stage.allowed(rule(stage.x))
    return stage.allowed(actions + 1e-3 * (stage.inner - actions))


def _improved(stage: NewtonStage, actions: Floats, values: Floats, rounds: int) -> Floats:
    if len(splines := stage.splines(values)) == 1:
        return stage.climb(actions, 0, splines[0], rounds)[0]
    return stage_equilibrium(stage, actions, splines, rounds)[0]
