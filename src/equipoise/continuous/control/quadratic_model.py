"""Read the coefficients of a linear-quadratic game off its functions, in each of its modes."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import rowwise
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.policy_iteration import next_states
from equipoise.continuous.control.riccati import Quadratic
from equipoise.continuous.game import probes
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.modes import Modes, can_occur
from equipoise.continuous.game.policies import Affine, Switched
from equipoise.continuous.game.spaces import CHANCE_ROUNDING, Box

_MOST_NUMBERS = 2e7  # of the coefficients of all modes


def surroundings(game: ContinuousGame) -> Box:
    """The region and as much again on every side, within the limits."""
    region, limits = game.region, game.playing
    low, high = np.minimum(region.low, game.initial), np.maximum(region.high, game.initial)
    return region.between(
        np.maximum(low - region.span, limits.low), np.minimum(high + region.span, limits.high)
    )


def quadratic_model(payoffs: Payoffs) -> Quadratic | None:
    """The model, if payoffs are quadratic and dynamics affine along every line that is probed."""
    model: Quadratic | None = payoffs.game.derived(
        ("quadratic", payoffs), lambda: _differentiated(payoffs) if _polynomial(payoffs) else None
    )
    return model


def is_unconstrained(game: ContinuousGame) -> bool:
    box = game.action_box
    return bool(np.isinf([box.low, box.high]).all()) and not len(game.feasible.scale)


def never_binds(model: Quadratic, rule: Affine | Switched) -> bool:
    """Whether the rule is feasible in every state within the limits, where a deviator might go."""
    game, real = model.game, model.modes.real
    if is_unconstrained(game):
        return True
    margins = game.derived("margins", lambda: lambda x, u, _: game.feasible.margins(x, u))
    if game.structure.form(margins) > 1:
        return False
    centre, width = game.region.at(0.5)[real], game.region.span[real]
    x = model.modes.states(centre + np.vstack([0 * width, np.diag(width)]))
    x = x[can_occur(game, x)]
    excess = game.feasible.excess(x, rule(x)).reshape(len(x) // (1 + len(real)), 1 + len(real), -1)
    excess = np.where(excess == -np.inf, -1, excess)
    slopes, rounding = excess[:, 1:] - excess[:, :1], 1e-12 * np.abs(excess).max(axis=1)
    low, high = (
        (ends[real] - centre)[:, None] / width[:, None]
        for ends in (game.states.low, game.states.high)
    )
    ways = np.where(np.abs(slopes) > rounding[:, None], np.where(slopes > 0, high, low), 0)
    return bool((excess[:, 0] + (ways * slopes).sum(axis=1) <= rounding).all())


def _polynomial(payoffs: Payoffs) -> bool:
    game, rng = payoffs.game, np.random.default_rng(0)
    modes, size = Modes.of(game.playing).total, game.states.size + game.action_box.size
    if (
        game.bounds is not None
        or not game.real_size
        or (modes > 1 and modes * len(payoffs) * size**2 > _MOST_NUMBERS)
    ):
        return False
    shares = np.linspace(0, 1, 4)[:, None, None]
    for count, box in ((128, game.region), (1024, game.region), (512, surroundings(game))):
        x, y = (probes.spread_over(box, count, seed) for seed in (1, 2))
        y = np.where(box.integer, x, y)
        u, v = game.action_range.at(rng.random((2, count, game.action_box.size)))
        base = game.action_box.least
        u, v = base + (np.array([u, v]) - base) * rng.choice([1, 0.1, 0.01], (count, 1))
        x, u = (np.concatenate(a + shares * (b - a)) for a, b in ((x, y), (u, v)))
        noise = np.tile(game.distribution.draw(rng, count), (4, 1))
        states, chances = game.successors(x, u, noise)
        for order, flat in (1, chances), (2, states), (3, payoffs.at(x, u, noise)):
            if not np.isfinite(flat).all():
                return False
            flat = flat.reshape(4, count, -1)
            if (np.abs(np.diff(flat, order, axis=0)) > 1e-13 * np.abs(flat).max(axis=(0, 1))).any():
                return False
    return not game.structure.cuts_move_with_modes


def _differentiated(payoffs: Payoffs) -> Quadratic | None:
    game, modes = payoffs.game, Modes.of(payoffs.game.playing)
    size, real, rule = (
        game.real_size,
        modes.real,
        game.distribution.listed or game.structure.rule(128),
    )
    centre, span = game.region.at(0.5)[real], game.region.span[real]
    # The expansion is taken at an allowed action, and then shifted to the origin.
    z = np.append(np.zeros(size), game.action_range.at(0.5) / game.feasible.span)

    def expansions(state: Any) -> Any:
        def point(z: Any) -> Any:
            return state.at[real].add(z[:size] * span), z[size:] * game.feasible.span

        def payoff(z: Any) -> Any:
            each = jax.vmap(payoffs.function, (None, None, 0))(*point(z), jnp.asarray(rule.nodes))
            return rule.weights @ each

        def onward(z: Any) -> Any:
            x, u = point(z)
            return next_states(game, x, u, rule)

        def after(z: Any) -> Any:
            return (onward(z)[0][:, real] - centre) / span

        states, weights = onward(z)
        slope = jax.jacfwd(payoff)
        moves = after(z), jax.jacfwd(after)(z), weights, states
        return payoff(z), slope(z), jax.jacfwd(slope)(z), *moves

    states = modes.states(centre[None])
    found = rowwise(expansions, chunk=min(len(states), 64))(states)
    level, slope, bend, after, motion, weights, reached = found
    if not all(np.isfinite(part).all() for part in found):
        return None
    whole, targets = reached[weights > 0][:, game.states.integer], modes.number(reached)
    if (
        whole
        != whole.clip(
            *np.array([game.playing.low, game.playing.high])[:, game.states.integer]
        ).round()
    ).any():
        return None  # other searches name the fault
    if (weights < 0).any() or (weights.sum(axis=1) > 1 + CHANCE_ROUNDING).any():
        return None
    slope = slope[..., None] / 2
    forms = np.block([[level[..., None, None], slope.mT], [slope, bend / 2]])
    shift = np.eye(len(z) + 1)
    shift[1:, 0] = -z
    moves = np.zeros((*weights.shape, size + 1, len(z) + 1))
    moves[..., 0, 0], moves[..., 1:, 0], moves[..., 1:, 1:] = 1, after, motion
    moves = np.sqrt(weights)[..., None, None] * moves @ shift
    # Where the noise picks no mode, a few orthogonal combinations of its nodes do as well as all.
    nodes = len(rule.weights) if game.structure.form(game.outcomes, of_noise=True) else 1
    by_node = targets.reshape(len(states), nodes, -1)
    if nodes > 1 and (by_node == by_node[:, :1]).all():
        stacked = moves.reshape(*by_node.shape, -1).swapaxes(1, 2)
        ways, sizes, _ = np.linalg.svd(stacked, full_matrices=False)
        rank = max(1, int((sizes > 1e-13).sum(axis=2).max()))
        moves = (ways[..., :rank].mT @ stacked).reshape(len(states), -1, *moves.shape[2:])
        targets = np.repeat(by_node[:, 0], rank, axis=1)
    return Quadratic(payoffs, modes, shift.T @ forms @ shift, moves, targets.astype(int))
