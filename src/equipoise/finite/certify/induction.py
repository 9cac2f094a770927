"""A player's best deviation in a game with a horizon, by backward induction on the given game.

As in a game without one, a deviation is paid its advantages over the policy. So the result is the
gain itself, and it is exact but for rounding. The time is linear in the number of steps.
"""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.concepts import Concept, Logit
from equipoise.finite.certify.certificate import Deviation
from equipoise.finite.certify.choices import Deviator, strategy_table
from equipoise.finite.certify.logit import ShockedPlayer
from equipoise.finite.certify.scale import scales_of, without_sure_amounts
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.spreads import spread_of
from equipoise.finite.game.unrolled import steps_left


def centred(game: FiniteGame, player: int) -> tuple[Floats, Floats, float, float]:
    """A player's (rows,) rewards and (S,) terminal rewards, and what was taken from each.

    Where play lasts to the horizon, a constant changes no choice. That is the amount nearest to 0,
    which takes out a shift and at most doubles any other amount, so it costs no digits.
    """
    rewards = game.reward_table[:, player]
    terminal = np.zeros(len(game.states)) if game.terminal is None else game.terminal[:, player]
    shift, last = (own[np.abs(own).argmin()] * (not game.can_end) for own in (rewards, terminal))
    return rewards - shift, terminal - last, shift, last


def best_by_induction(game: FiniteGame, policy: Floats, player: int, concept: Concept) -> Deviation:
    """`policy` is (T, rows). The result has the states of the unrolled game."""
    discount, firsts, steps = float(game.discounts[player]), game.offsets[:-1], len(policy)
    rewards, terminal, shift, last = centred(game, player)
    shocked = ShockedPlayer(game, player, concept.scale) if isinstance(concept, Logit) else None
    sums = np.zeros((steps + 1, len(firsts), 4))
    values, gains, stakes, drawn = np.moveaxis(sums, -1, 0)
    values[-1], stakes[-1], sizes = terminal, np.abs(terminal), np.abs(rewards)
    replies = [np.empty(0)] * steps
    for t, played in zip(reversed(range(steps)), policy[::-1], strict=True):
        later_values, later_gains, later_stakes, later_drawn = (
            game.transitions @ (discount * sums[t + 1])
        ).T
        q_values = rewards + later_values
        values[t] = np.add.reduceat(played * q_values, firsts)
        advantages = q_values - values[t][game.row_states]
        stakes[t] = np.add.reduceat(played * (sizes + later_stakes), firsts)
        drawn[t] = np.add.reduceat(played * (np.abs(advantages) + later_drawn), firsts)
        payoffs = advantages + later_gains
        if shocked:
            values[t] += (shocks := shocked.shocks(played))
            best, reply = shocked.reply(played, payoffs)
            gains[t], replies[t] = best - shocks, strategy_table(game, player, reply)
        else:
            deviator = Deviator(game, played, player, concept.informed)
            # The policy's own advantages sum to rounding, which must not add up over the steps.
            earned = deviator(-payoffs) * payoffs - played * advantages
            gains[t], replies[t] = np.add.reduceat(earned, firsts), deviator.replies
    left, ends = steps_left(discount, steps), discount ** np.arange(steps, 0, -1.0)
    ranges = [np.ptp(np.append(own, 0.0)) for own in (rewards, terminal)]
    widest = np.repeat(ranges[0] * left + ranges[1] * ends, len(firsts))
    gained = gains[:-1].clip(0).ravel() * ((widest > 0) | bool(shocked))
    spread = spread_of(np.append(rewards, terminal), ends=True)
    ordinary = spread.ordinary / game.rate(discount)
    at_stake = without_sure_amounts(stakes[:-1].ravel(), drawn[:-1].ravel(), ordinary)
    scales = np.minimum(scales_of(game, spread, discount, np.maximum(at_stake, gained)), widest)
    scales = scales + concept.scale if isinstance(concept, Logit) else np.where(scales, scales, 1.0)
    worth = values[:-1] + (shift * left + last * ends)[:, None]
    return Deviation(gained, scales, worth.ravel(), np.concatenate(replies), exact=True)
