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
from equipoise.finite.game.game import FiniteGame

_MAX_ITERATIONS, _GRACE = 200, 3


class ShockedPlayer:
    """One step of a player whose actions carry shocks of this scale."""

    def __init__(self, game: FiniteGame, player: int, scale: float) -> None:
        self._own, self._others = sides_of(game, player)
        self._counts, self._scale = game.action_counts[:, player], scale
        self._firsts = self._counts.cumsum() - self._counts

    def shocks(self, policy: Floats) -> Floats:
        """(S,): what its part of the policy collects."""
        return self._scale * np.add.reduceat(entr(np.bincount(self._own, policy)), self._firsts)

    def reply(self, policy: Floats, payoffs: Floats) -> tuple[Floats, Floats]:
        """(S,): the most that it makes of the (rows,) payoffs and the shocks; and that play."""
        chances = np.bincount(self._others, policy)[self._others]
        earned = np.bincount(self._own, chances * payoffs)
        best = np.maximum.reduceat(earned, self._firsts)
        odds = np.exp((earned - np.repeat(best, self._counts)) / self._scale)
        totals = np.add.reduceat(odds, self._firsts)
        played = chances * (odds / np.repeat(totals, self._counts))[self._own]
        return best + self._scale * np.log(totals), played


def best_with_shocks(
    play: evaluation.Play, policy: Floats, player: int, scale: float, budget: Budget
) -> Deviation:
    game = play.game
    discount, spread = float(game.discounts[player]), game.reward_spreads[player]
    chooser, rate = ShockedPlayer(game, player, scale), game.rate(discount)
    shocks = chooser.shocks(policy)[game.row_states]
    evaluated = evaluation.evaluate(play, game.reward_table[:, player] + shocks, discount)
    stakes = open_stakes(play, evaluated, spread, discount)
    negligible = 1e-14 * (scale + scales_of(game, spread, discount, stakes) * (spread.whole > 0))
    gains = np.zeros(len(game.states))
    advantages = payoffs = evaluated.advantages - shocks
    for iteration in itertools.count(1):
        improved, reply = chooser.reply(policy, payoffs)
        residual, sizes = improved - gains, np.abs(improved)
        terms = np.add.reduceat(reply * (np.abs(advantages) + np.abs(payoffs)), game.offsets[:-1])
        # The true gains lie within residual / rate of these.
        room = 2e-15 * (terms + scale + sizes) + rate * (1e-9 * sizes + negligible)
        exact = discount == 0 or bool((np.abs(residual) <= room).all())
        if exact or iteration == _MAX_ITERATIONS or (iteration > _GRACE and budget.spent):
            break
        residual[np.abs(residual) <= 0.1 * room] = 0
        gains += evaluation.discounted_sum(evaluation.chain(game, reply), discount, residual)
        payoffs = advantages + game.transitions @ (discount * gains)
    doubt = evaluated.error + (0 if exact else residual.max(initial=0) / rate)
    gains = (improved + doubt).clip(0)
    # The shocks are at stake too, even where the rewards are all alike.
    scales = scales_of(game, spread, discount, np.maximum(stakes, gains)) * (spread.whole > 0)
    replies = strategy_table(game, player, reply)
    return Deviation(
        gains, scales + scale, evaluated.values, replies, exact and not evaluated.error
    )
