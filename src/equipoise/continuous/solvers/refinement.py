"""Solve on ever finer grids, each wide enough to hold play, and each from the last solution."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import ClassVar, Generic, TypeVar

import numpy as np

from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.policy_iteration import Iterate, Stage, Start
from equipoise.continuous.game.policies import AnyPolicy, Table
from equipoise.continuous.game.spaces import Box
from equipoise.core.progress import out_of_time, report

S = TypeVar("S", bound=Stage)
_WIDENINGS = 4


@dataclass(frozen=True)
class Refinement(ABC, Generic[S]):
    """Its grids have the `sides` for one, two or three states, or there is one of `nodes`."""

    sides: ClassVar[tuple[tuple[int, ...], ...]]
    payoffs: Payoffs
    tolerance: float
    nodes: int | None
    start: AnyPolicy | None = None

    @abstractmethod
    def stage(self, level: int, side: int, reach: Box | None) -> S:
        """`reach` is that of the last level, if there was one."""

    @abstractmethod
    def solve(self, stage: S, start: Start) -> Iterate: ...

    @abstractmethod
    def tables(self, level: int, stage: S, found: Iterate) -> Iterator[Table]:
        """The candidates that a level's solution leads to."""

    def rules(self) -> Iterator[Table]:
        reach: Box | None = None
        rule: Start = None
        sides = self.sides[self.payoffs.game.real_size - 1]
        for level, side in enumerate([self.nodes] if self.nodes else sides):
            stage = self.stage(level, side, reach)
            if level == 0 and self.start is not None:
                rule = stage.grid.table(stage.grid.actions_of(self.start))
            report(f"solving on a grid of {len(stage.x)} states")
            stage, found, holds = stage.within_reach(self.solve, rule, _WIDENINGS)
            if holds and (capped := _without_bubble(stage, found)) is not None:
                stage, found = capped, self.solve(capped, stage.grid.table(found.actions))
            reach, rule = stage.grid.reach, (table := stage.grid.table(found.actions))
            if out_of_time():
                yield table
                return
            yield from self.tables(level, stage, found)


def _without_bubble(stage: S, found: Iterate) -> S | None:
    """The stage with values level beyond each face that play would leave for gain; else None.

    Values are extended along their tangent, so near an edge a policy can live off a promise that
    is never kept, such as saving for ever.
    """
    grid, splines, ahead = stage.grid, stage.splines(found.values), stage.lookahead(found.actions)
    edges = grid.chart(grid.domain.edges)
    inside = ahead._replace(places=np.clip(ahead.places, *edges))
    lured = np.any([stage.onward(ahead, s) > stage.onward(inside, s) for s in splines], axis=0)
    places, weights = ahead.places[lured], ahead.weights[lured, :, None]
    means, faces = (
        (places * weights).sum(axis=1) / weights.sum(axis=1),
        np.zeros(grid.domain.edges.shape, bool),
    )
    beyond = np.array([(means < edges[0]).any(axis=0), (means > edges[1]).any(axis=0)])
    faces[:, grid.real] = beyond[:, : len(grid.real)]
    faces &= grid.domain.pulls == 0
    if not faces.any():
        return None
    stops = np.where(faces, grid.domain.edges, grid.domain.stops)
    grid = copy(grid)
    grid.chart = grid.chart._replace(domain=grid.domain._replace(stops=stops))
    return replace(stage, grid=grid)
