"""The certifier of finite games: each player's exact best deviation from every state.

Against a fixed joint policy a deviator faces a Markov decision process, in which it picks an
action for each recommendation. Policy iteration solves it. The process pays advantages over
obedience, so the result is the gain itself and not a small difference of two large values.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from equipoise.core.arrays import Floats, Integers, frozen
from equipoise.core.concepts import Concept, Logit, constraints_of
from equipoise.core.kernels import in_parallel
from equipoise.core.progress import Budget
from equipoise.finite import evaluation
from equipoise.finite.certify.certificate import Deviation, FiniteCertificate
from equipoise.finite.certify.choices import Deviator, best_gain
from equipoise.finite.certify.constrained import best_within, broken_constraint
from equipoise.finite.certify.induction import best_by_induction
from equipoise.finite.certify.logit import best_with_shocks
from equipoise.finite.certify.scale import open_stakes, scales_of
from equipoise.finite.game.checks import SUM_TOLERANCE
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.unrolled import unrolled

DEFAULT_TOLERANCE = 1e-7
_PARALLEL_ROWS = 20_000


def default_time_limit(game: FiniteGame) -> float:
    """A minute, which covers a first call's compilation, and more for a large game."""
    size = (game.reward_table.size + game.transitions.nnz) * (game.horizon or 1)
    return min(60 + size / 2000, 3600)


def certify_policy(
    game: FiniteGame, policy: Floats, concept: Concept, tolerance: float, budget: Budget
) -> FiniteCertificate:
    """The verdict on a joint policy with one probability per row of the game, step after step."""
    verdict = _certify_unrolled(unrolled(game), policy, concept, tolerance, budget)
    return verdict.by_step(game.horizon) if game.horizon else verdict


def _certify_unrolled(
    game: FiniteGame, policy: Floats, concept: Concept, tolerance: float, budget: Budget
) -> FiniteCertificate:
    if fault := game.distribution_fault(policy):
        return _refusal(game, tolerance, *fault)
    policies, defect = [game.normalised(policy.clip(0))], None
    if concept.independent:
        errors = np.abs((product := _product(game, policies[0])) - policies[0])
        if errors.max() > SUM_TOLERANCE * len(game.players):
            state = game.states[game.row_states[errors.argmax()]]
            defect = f"the players' actions are not independent in state {state!r}"
        elif (errors > 1e-12 * product).any():  # a big penalty may lie in the difference
            policies.append(product)
    if constraints := constraints_of(concept):
        defect = defect or broken_constraint(game, policies[0], constraints)
    verdicts = [_verdict(game, own, concept, tolerance, defect, budget) for own in policies]
    return replace(max(verdicts, key=lambda verdict: verdict.gap), values=verdicts[0].values)


def _verdict(
    game: FiniteGame,
    policy: Floats,
    concept: Concept,
    tolerance: float,
    defect: str | None,
    budget: Budget,
) -> FiniteCertificate:
    steps, informed = game.given.horizon, concept.informed
    play = None if steps and not constraints_of(concept) else evaluation.play_of(game, policy)

    def deviate(player: int) -> Deviation:
        if play is None:
            return best_by_induction(game.given, policy.reshape(steps or 1, -1), player, concept)
        if isinstance(concept, Logit):
            return best_with_shocks(play, policy, player, concept.scale, budget)
        if constraints := constraints_of(concept):
            return best_within(play, policy, player, constraints, budget)
        return _best_deviation(play, Deviator(game, policy, player, informed), player, budget)

    players = range(len(game.players))
    large = len(policy) >= _PARALLEL_ROWS
    deviations = in_parallel(deviate, players) if large else list(map(deviate, players))
    gains = np.stack([own.gains for own in deviations], axis=1)
    scales = np.stack([own.scales for own in deviations], axis=1)
    gaps = gains / scales
    # Name a gain that breaks the verdict, not a harmless one where the stakes are large.
    named = np.where(gaps > tolerance, gains, -1) if gaps.max() > tolerance else gains
    player = int(named.max(axis=0).argmax())
    return FiniteCertificate(
        holds=bool(gaps.max() <= tolerance) and defect is None,
        gain=float(gains.max()),
        gap=float(gaps.max()),
        tolerance=tolerance,
        player=player,
        state=int(named[:, player].argmax()),
        deviation=_by_state(game, player, deviations[player].replies),
        kind="exact" if all(own.exact for own in deviations) else "bound",
        defect=defect,
        gains=frozen(gains),
        scales=frozen(scales),
        values=frozen(np.stack([own.values for own in deviations], axis=1)),
    )


def _best_deviation(
    play: evaluation.Play, deviator: Deviator, player: int, budget: Budget
) -> Deviation:
    game = play.game
    discount, spread = float(game.discounts[player]), game.reward_spreads[player]
    evaluated = evaluation.evaluate(play, game.reward_table[:, player], discount)
    stakes = open_stakes(play, evaluated, spread, discount)
    negligible = 1e-14 * scales_of(game, spread, discount, stakes)
    found = best_gain(game, evaluated.advantages, discount, deviator, negligible, budget)
    doubt = found.error * (not found.exact) + evaluated.error
    gains = (found.amounts + doubt).clip(0) * (spread.whole > 0)
    # What a player could gain is at stake too, so no gap is far above 1.
    scales = scales_of(game, spread, discount, np.maximum(stakes, gains))
    return Deviation(
        gains, scales, evaluated.values, deviator.replies, found.exact and not evaluated.error
    )


def _product(game: FiniteGame, policy: Floats) -> Floats:
    """Independent play with the same chance of each action."""
    product = np.ones(len(policy)).reshape(game.given.horizon or 1, -1)
    for player in range(len(game.players)):
        own = game.given.row_moves(player)
        for chances, played in zip(product, policy.reshape(product.shape), strict=True):
            chances *= np.bincount(own, played)[own]
    return product.ravel()


def _refusal(game: FiniteGame, tolerance: float, state: int, defect: str) -> FiniteCertificate:
    return FiniteCertificate(
        holds=False,
        gain=np.inf,
        gap=np.inf,
        tolerance=tolerance,
        player=0,
        state=state,
        deviation=None,
        kind="bound",
        defect=defect,
        gains=frozen(np.full(game.action_counts.shape, np.inf)),
        scales=frozen(np.ones(game.action_counts.shape)),
        values=frozen(np.full(game.action_counts.shape, np.nan)),
    )


def _by_state(game: FiniteGame, player: int, replies: Integers) -> Integers | tuple[Integers, ...]:
    counts = game.action_counts[:, player]
    frozen(replies)
    if (counts == counts[0]).all():
        return replies
    return tuple(own[:count] for own, count in zip(replies, counts.tolist(), strict=True))
