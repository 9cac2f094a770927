"""A continuous policy as a table."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.modes import can_occur, occurring
from equipoise.continuous.game.plans import played
from equipoise.continuous.game.policies import AnyPolicy, Plan, Policy, with_step
from equipoise.continuous.game.spaces import Box, numbers
from equipoise.continuous.game.viability import viable
from equipoise.continuous.solution import ContinuousSolution
from equipoise.core.arguments import whole_number
from equipoise.core.arrays import Floats
from equipoise.core.errors import InputError
from equipoise.tables import cells
from equipoise.tables.columns import verdict_columns
from equipoise.tables.sheet import Columns

_USUAL_POINTS = 1, 101, 21, 11  # along each real entry, by how many those are
_USUAL_ROWS, _SAMPLED_STATES = 200_000, 1000  # past the first, a default table has the second
_MOST_ROWS, _MOST_CELLS = 2_000_000, 50_000_000
_CHUNK = 8192  # states whose actions are worked out at once


def columns(solution: ContinuousSolution, states: Any = None, points: Any = None) -> Columns:
    table = policy_columns(solution.policy, states, points, solution.game)
    return table | verdict_columns(solution, len(next(iter(table.values()))))


def policy_columns(
    policy: AnyPolicy, states: Any = None, points: Any = None, game: ContinuousGame | None = None
) -> Columns:
    """A row for each state and step; for a plan, for each step.

    Only the `game` shows which states can occur, and which states a plan passes through.
    """
    if (layout := policy.layout) is None:
        raise InputError("only the `policy` of a solution or a learned result has a table")
    labels = [name or str(k) for k, name in enumerate(layout.state_names)]
    names = [f"x_{label}" for label in labels] + [f"a_{who}_{own}" for who, own in layout.actions]
    cells.check_writable("player", layout.players)
    cells.check_writable("column", names)
    if len(set(names)) < len(names):
        raise InputError(f"the players' and actions' names give two columns one name: {names}")
    if states is not None and points is not None:
        raise InputError("give states or points, not both")
    if isinstance(policy, Plan):
        if states is not None or points is not None:
            raise InputError("a plan depends on the step alone, so it takes no states or points")
        u, steps = policy.table, np.arange(len(policy.table))
        visited = played(game, u).states[:-1] if game else np.zeros((len(u), 0))
        x, names = np.column_stack([visited, steps]), names[0 if game else len(labels) :]
    elif states is not None:
        x = _given(policy, states, labels, len(names))
        u = np.concatenate([policy.actions(part) for part in _chunks(x)])
    else:
        x, u = _across_region(policy, layout.region, points, game and viable(game), len(names))
    table = np.hstack([x[:, : len(names) - u.shape[1]], u])
    timed: Columns = {"t": x[:, -1].astype(int)} if policy.clock and policy.clock.timed else {}
    return timed | dict(zip(names, table.T, strict=True))


def _given(policy: AnyPolicy, states: Any, labels: list[str], width: int) -> Floats:
    """Inner states from an array (B, S), or from named columns."""
    clock, t = policy.clock, None
    if hasattr(states, "keys"):
        found = [f"x_{label}" if f"x_{label}" in states else label for label in labels]
        if missing := [f"x_{name}" for name in found if name not in states]:
            raise InputError(f"the states lack the column {missing[0]}; they have {list(states)}")
        t = numbers("the column t", states["t"]) if "t" in states and "t" not in found else None
        given = [np.ravel(numbers(f"the column {name}", states[name])) for name in found]
        if len({own.size for own in (*given, given[0] if t is None else t)}) > 1:
            raise InputError("the columns of the states differ in length")
        states = np.column_stack(given)
    x = numbers("states", states)
    if x.ndim < 2:
        x = x.reshape(-1, 1) if len(labels) == 1 else x.reshape(1, -1)
    if x.shape[1:] != (len(labels),):
        raise InputError(f"states must have the shape (B, {len(labels)}), not {np.shape(states)}")
    each_step = t is None and clock is not None and clock.timed
    _check_size(len(x) * (clock.steps if clock and each_step else 1), width)
    if clock and each_step:
        t = np.arange(float(clock.steps))[:, None]
    return np.asarray(with_step(clock, x, t, np, "")).reshape(-1, policy.state_size)


def _across_region(
    policy: AnyPolicy, region: Box | None, points: Any, game: ContinuousGame | None, width: int
) -> tuple[Floats, Floats]:
    """Inner states, without those that have no feasible action, and the actions in them."""
    if region is None or not np.isfinite(region.width).all():
        raise InputError("the policy has no finite region to list, so give the states")
    real = ~region.integer
    if clock := policy.clock:
        ends = np.append(region.low, 0), np.append(region.high, clock.steps - 1)
        region, real = Box(*ends, np.append(region.integer, True)), np.append(real, False)
    counts, size = region.width + 1, int(real.sum())
    counts[real] = _counts(points, size)
    rows = math.prod(counts.tolist())
    if points is None and (size >= len(_USUAL_POINTS) or rows > _USUAL_ROWS):
        x = region.at(np.random.default_rng(0).random((_SAMPLED_STATES, region.size)))
        x = occurring(game, x) if game else x
    else:
        _check_size(rows, width)
        axes = list(map(np.linspace, region.low, region.high, counts.astype(int)))
        # The step changes slowest, and the last real entry fastest.
        order = np.append(np.flatnonzero(~real)[::-1], np.flatnonzero(real))
        x, rest = np.empty((int(rows), region.size)), np.arange(int(rows))
        for k in order[::-1]:
            rest, place = np.divmod(rest, len(axes[k]))
            x[:, k] = axes[k][place]
        x = x[can_occur(game, x)] if game else x
    if not isinstance(policy, Policy):
        return x, policy.actions(x)
    u, found = map(np.concatenate, zip(*map(policy.attempt, _chunks(x)), strict=True))
    if not found.any():
        raise InputError("no listed state has a feasible action, so give the states")
    return x[found], u[found]


def _counts(points: Any, size: int) -> list[int]:
    if points is None:
        return [_USUAL_POINTS[min(size, len(_USUAL_POINTS) - 1)]] * size
    listed = list(points) if np.ndim(points) else [points]
    if np.ndim(points) and len(listed) != size:
        raise InputError(f"points must be one number, or one for each of the {size} real states")
    counts = [min(whole_number("points", own, least=2), _MOST_CELLS) for own in listed]
    return counts if np.ndim(points) else counts * size


def _check_size(rows: float, width: int) -> None:
    if rows > _MOST_ROWS or rows * width > _MOST_CELLS:
        raise InputError(
            f"the table would have {rows:.3g} rows of {width} numbers; the limits are "
            f"{_MOST_ROWS:,} rows and {_MOST_CELLS:,} numbers, so give fewer points or states"
        )


def _chunks(x: Floats) -> list[Floats]:
    return np.split(x, range(_CHUNK, len(x), _CHUNK))
