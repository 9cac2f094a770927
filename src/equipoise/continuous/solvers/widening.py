"""Solve on a grid, and again on a wider one for as long as play leaves it."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import TypeVar

import numpy as np

from equipoise.continuous.control.iteration import wider_reach
from equipoise.continuous.control.stages import Stage
from equipoise.continuous.game.policies import Table
from equipoise.continuous.game.spaces import Box
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time, report

AnyStage = TypeVar("AnyStage", bound=Stage)
_WIDENINGS = 4


def solved_within_reach(
    stage_on: Callable[[Box], AnyStage],
    solved: Callable[[AnyStage, Table | None], tuple[Floats, list[Floats]]],
    reach: Box,
    rule: Table | None,
) -> tuple[AnyStage, Floats, list[Floats]]:
    """The last stage, and the actions and the players' splines that `solved` finds on it."""
    for _ in range(1 + _WIDENINGS):
        stage = stage_on(reach)
        report(f"solving on a grid of {len(stage.x)} states")
        actions, splines = solved(stage, rule)
        rule = stage.grid.table(actions)
        if out_of_time():
            break
        if (wider := wider_reach(stage, actions)) is None:
            if (capped := _without_bubble(stage, actions, splines)) is not None:
                return capped, *solved(capped, rule)
            break
        reach = wider
    return stage, actions, splines


def _without_bubble(stage: AnyStage, actions: Floats, splines: list[Floats]) -> AnyStage | None:
    """The stage with values level beyond each face that play would leave for gain; else None.

    Values are extended along their tangent, so near an edge a policy can live off a promise that
    is never kept, such as saving for ever.
    """
    grid, outcome = stage.grid, stage.outcome(actions)
    edges = grid.chart(grid.domain.edges)
    inside = outcome._replace(places=np.clip(outcome.places, *edges))
    lured = np.any([stage.onward(outcome, s) > stage.onward(inside, s) for s in splines], axis=0)
    ahead = (outcome.places * outcome.weights[..., None]).sum(axis=1)[lured]
    faces = np.array([(ahead < edges[0]).any(axis=0), (ahead > edges[1]).any(axis=0)])
    faces &= grid.domain.pulls == 0
    if not faces.any():
        return None
    stops = np.where(faces, grid.domain.edges, grid.domain.stops)
    grid = copy(grid)
    grid.chart = grid.chart._replace(domain=grid.domain._replace(stops=stops))
    return replace(stage, grid=grid)
