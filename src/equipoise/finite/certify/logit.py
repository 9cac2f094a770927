"""A player's best reply when each action carries a private Gumbel shock.

Choosing with the chances x collects, at best, `scale` times the entropy of x in shocks. So the best
reply solves a decision process with that bonus, by soft policy iteration on advantages.
"""

from __future__ import annotations

import itertools

import numpy as np
from scipy.special import entr

from equipoise.core.arrays import Floats
from equipoise.core.progress import Budget
from equipoise.finite import evaluation
from equipoise.finite.certify.certificate import Deviation
from equipoise.finite.certify.choices import sides_of, strategy_table
from equipoise.finite.certify.scale import open_stakes, scales_of

_MAX_ITERATIONS, _GRACE = 200, 3


def best_with_shocks(
    play: evaluation.Play, policy: Floats, player: int, scale: float, budget: Budget
) -> Deviation:
    game = play.game
    discount, spread = float(game.discounts[player]), game.reward_spreads[player]
    own, others = sides_of(game, player)
    chances, counts = np.bincount(others, policy)[others], game.action_counts[:, player]
    firsts = counts.cumsum() - counts
    shocks = scale * np.add.reduceat(entr(np.bincount(own, policy)), firsts)[game.row_states]
    evaluated = evaluation.evaluate(play, game.reward_table[:, player] + shocks, discount)
    stakes = open_stakes(play, evaluated, spread, discount)
    negligible = 1e-14 * (scale + scales_of(game, spread, discount, stakes) * (spread.whole > 0))
    gains = np.zeros(len(counts))
    advantages = payoffs = evaluated.advantages - shocks
    for iteration in itertools.count(1):
        earned = np.bincount(own, chances * payoffs)
        best = np.maximum.reduceat(earned, firsts)
        odds = np.exp((earned - np.repeat(best, counts)) / scale)
        totals = np.add.reduceat(odds, firsts)
        improved = best + scale * np.log(totals)
        reply = chances * (odds / np.repeat(totals, counts))[own]
        residual, sizes = improved - gains, np.abs(improved)
        terms = np.add.reduceat(reply * (np.abs(advantages) + np.abs(payoffs)), game.offsets[:-1])
        # The true gains lie within residual / (1 - discount) of these.
        room = 2e-15 * (terms + scale + sizes) + (1 - discount) * (1e-9 * sizes + negligible)
        exact = discount == 0 or bool((np.abs(residual) <= room).all())
        if exact or iteration == _MAX_ITERATIONS or (iteration > _GRACE and budget.spent):
            break
        residual[np.abs(residual) <= 0.1 * room] = 0
        gains += evaluation.discounted_sum(evaluation.chain(game, reply), discount, residual)
        payoffs = advantages + game.transitions @ (discount * gains)
    doubt = evaluated.error + (0 if exact else residual.max(initial=0) / (1 - discount))
    gains = (improved + doubt).clip(0)
    # The shocks are at stake too, even where the rewards are all alike.
    scales = scales_of(game, spread, discount, np.maximum(stakes, gains)) * (spread.whole > 0)
    replies = strategy_table(game, player, reply)
    return Deviation(
        gains, scales + scale, evaluated.values, replies, exact and not evaluated.error
    )
