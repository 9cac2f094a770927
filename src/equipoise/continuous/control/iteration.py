"""Dynamic programming on a grid: what actions are worth, and a player's best response."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.continuous.control.domains import hull
from equipoise.continuous.control.stages import Outcome, Stage
from equipoise.continuous.game.spaces import Box
from equipoise.core.arrays import Floats
from equipoise.core.game import horizon
from equipoise.core.progress import Budget


class Response(NamedTuple):
    """Actions and values at the nodes. `left` is the most that one more step would gain."""

    actions: Floats
    values: Floats
    left: float


def evaluate(stage: Stage, outcome: Outcome, guess: Floats, sweeps: int | None = None) -> Floats:
    """The values (P, nodes) of playing for `outcome` forever, or `sweeps` steps before `guess`."""
    grid = stage.grid
    onward = grid.averaging(outcome.places, stage.payoffs.game.discount * outcome.weights)
    values = []
    for payoffs, value in zip(outcome.payoffs.T, guess, strict=True):
        finite = np.isfinite(payoffs)
        payoffs = np.where(finite, payoffs, payoffs[finite].min() if finite.any() else 0)
        for _ in range(sweeps or 0):
            value = payoffs + onward @ grid.spline(value)
        values.append(value if sweeps else grid.discounted_sum(onward, payoffs, value))
    return np.array(values)


def evaluate_one(
    stage: Stage, actions: Floats, player: int, guess: Floats, sweeps: int | None = None
) -> Floats:
    outcome = stage.outcome(actions)
    own = outcome._replace(payoffs=outcome.payoffs[:, [player]])
    return np.asarray(evaluate(stage, own, guess[None], sweeps)[0])


@np.errstate(invalid="ignore")
def regret_left(stage: Stage, player: int, held: Floats, worth: Floats) -> float:
    """The most that a step gains at any node; less in proportion where a huge penalty is due."""
    finite, payoffs = np.isfinite(worth), stage.payoffs
    due = worth.max(initial=-np.inf, where=finite) - worth
    size = np.maximum(1, due * (1 - payoffs.game.discount) / (30 * payoffs.scales[player]))
    return float(np.max((worth - held) / size, initial=0, where=finite))


def best_response(
    stage: Stage, actions: Floats, values: Floats, player: int, precision: float, budget: Budget
) -> Response:
    """Policy iteration for `player` from `actions`, which are worth `values`.

    It ends once a search of the whole feasible set gains under `precision` at every node.
    """
    rng, left, stalled, least = np.random.default_rng(player), np.inf, 0, np.inf
    for _ in range(40):
        spline = stage.grid.spline(values)
        searching = left <= 30 * precision or stalled >= 3
        if searching:
            better, worth = stage.explore(actions, player, spline, rng)
        else:
            better, worth = stage.climb(actions, player, spline, rounds=5)
        held = stage.worth(stage.outcome(actions), player, spline)
        left = regret_left(stage, player, held, worth)
        stalled, least = (0 if left < 0.8 * least else stalled + 1), min(least, left)
        actions, values = better, evaluate_one(stage, better, player, values)
        if (searching and (left <= precision or stalled >= 6)) or budget.spent:
            break
    return Response(actions, values, left)


def reach_of(stage: Stage, actions: Floats) -> Box:
    """The box within which play from the region mostly stays while it still counts."""
    game, rng = stage.payoffs.game, np.random.default_rng(0)
    rule, edges = stage.grid.table(actions), stage.grid.domain.edges
    if stage.grid.domain.holds(game.states):
        return game.states
    corners = game.region.at(rng.integers(2, size=(127, game.states.size)))
    x = np.vstack([game.initial, corners, game.region.at(rng.random((128, game.states.size)))])
    visited = []
    for step in range(min(horizon(game.discount, 1e-3), 300)):
        x = np.clip(x, *edges)
        u = game.feasible(x, rule(x))[0]
        noise = game.distribution.draw(rng, len(x))
        if game.structure.noise_steps and step % 8 == 0:  # a rare event may lead far away
            noise = rng.choice(stage.rule.nodes[stage.rule.weights > 1e-7], len(x))
        after = game.step(x, u, noise)[1]
        x = np.where(np.isfinite(after), after, x)
        visited.append(x)
    return hull(game, np.quantile(np.concatenate(visited), [0.001, 0.999], axis=0))


def wider_reach(stage: Stage, actions: Floats) -> Box | None:
    """A larger box for the grid if play leaves the present one, else None."""
    game, known = stage.payoffs.game, stage.grid.reach
    seen = reach_of(stage, actions)
    if stage.grid.domain.holds(seen):
        return None
    ends, last = np.array([seen.low, seen.high]), np.array([known.low, known.high])
    # Play was stopped at the grid's edge, so it would have gone further still.
    further = ends + 0.5 * (ends - last)
    limits = np.array([game.states.low, game.states.high])
    further = np.where(
        (further - limits) * (ends - limits) > 0,
        further,
        (ends + 3 * np.nan_to_num(limits, posinf=0, neginf=0)) / 4,
    )
    return hull(game, last, further)
