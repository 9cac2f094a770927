"""The certifier of finite games: each player's exact best deviation from every state.

Against a fixed joint policy a deviator faces a Markov decision process, in which it picks an
action for each recommendation. Policy iteration solves it. The process pays advantages over
obedience, so the result is the gain itself and not a small difference of two large values.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise import evaluation
from equipoise.arrays import Floats, Integers, frozen
from equipoise.certification.certificate import FiniteCertificate
from equipoise.concepts import Concept, Correlated, Mediated, Nash
from equipoise.errors import InputError
from equipoise.games.finite.checks import SUM_TOLERANCE
from equipoise.games.finite.game import FiniteGame
from equipoise.kernels import in_parallel, kernel

DEFAULT_TOLERANCE = 1e-7
_MAX_ITERATIONS = 2000
_PARALLEL_ROWS = 20_000


class _Deviation(NamedTuple):
    gains: Floats  # (S,), in unit rewards
    replies: Integers  # (S, most actions): the action taken on each recommendation
    exact: bool


def check_concept(concept: Concept) -> None:
    if not isinstance(concept, Mediated | Nash):
        raise InputError(
            f"a {concept.title} belongs to continuous games; "
            f"a finite game has correlated, coarse and Nash equilibria"
        )


def certify_finite(
    game: FiniteGame, policy: Floats, concept: Concept, tolerance: float | None = None
) -> FiniteCertificate:
    """The verdict on a joint policy with one probability per row of the game."""
    check_concept(concept)
    tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
    policy = frozen(np.array(policy, float))
    if fault := game.distribution_fault(policy):
        return _refusal(game, tolerance, *fault)
    values = evaluation.values(game, policy, game.unit_rewards)

    def deviate(player: int) -> _Deviation:
        informed = isinstance(concept, Correlated)
        return _best_deviation(game, policy, player, values[:, player], informed)

    players = range(len(game.players))
    large = len(policy) >= _PARALLEL_ROWS
    deviations = in_parallel(deviate, players) if large else list(map(deviate, players))
    unit_gains = np.stack([own.gains for own in deviations], axis=1) * (game.reward_ranges > 0)
    gains = unit_gains * game.reward_ranges
    gaps = unit_gains.max(axis=0) * (1 - game.discounts)
    # Name a player that breaks the verdict, not one with large units and a harmless gain.
    named = gaps > tolerance if gaps.max() > tolerance else True
    player = int(np.where(named, gains.max(axis=0), -1).argmax())
    defect = _product_fault(game, policy) if isinstance(concept, Nash) else None
    return FiniteCertificate(
        holds=bool(gaps.max() <= tolerance) and defect is None,
        gain=float(gains.max()),
        gap=float(gaps.max()),
        tolerance=tolerance,
        player=player,
        state=int(gains[:, player].argmax()),
        deviation=_by_state(game, player, deviations[player].replies),
        kind="exact" if all(own.exact for own in deviations) else "bound",
        defect=defect,
        gains=frozen(gains),
    )


def _product_fault(game: FiniteGame, policy: Floats) -> str | None:
    product = np.ones(len(policy))
    for player in range(len(game.players)):
        own = game.row_moves(player)
        product *= np.bincount(own, policy)[own]
    errors = np.abs(product - policy)
    if errors.max() <= SUM_TOLERANCE * len(game.players):
        return None
    state = game.states[game.row_states[errors.argmax()]]
    return f"the players' actions are not independent in state {state!r}"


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
    )


def _by_state(game: FiniteGame, player: int, replies: Integers) -> Integers | tuple[Integers, ...]:
    counts = game.action_counts[:, player]
    frozen(replies)
    if (counts == counts[0]).all():
        return replies
    return tuple(own[:count] for own, count in zip(replies, counts.tolist(), strict=True))


def _best_deviation(
    game: FiniteGame, policy: Floats, player: int, value: Floats, informed: bool
) -> _Deviation:
    discount = float(game.discounts[player])
    advantage = game.unit_rewards[:, player] + game.transitions @ (discount * value)
    advantage -= value[game.row_states]
    gains, improved = np.zeros(len(value)), np.empty(len(value))
    replies = np.zeros((len(value), game.action_counts[:, player].max()), np.int64)
    deviated = np.empty(len(policy))
    following = np.zeros(len(policy))
    rounding = 1e-15 * (1 + np.abs(advantage).max())
    for _ in range(_MAX_ITERATIONS):
        _best_replies(
            advantage + following, policy, game.offsets, game.action_counts, player, informed,
            improved, replies, deviated,
        )  # fmt: skip
        # The true gains lie within residual / (1 - discount) of these.
        residual, size = np.abs(improved - gains).max(), np.abs(improved).max()
        if discount == 0 or residual <= rounding + size * (1e-12 + 1e-9 * (1 - discount)):
            return _Deviation(improved.clip(0), replies, exact=True)
        weights = evaluation.weighing(game, deviated)
        # Far from the end, a rough evaluation serves as well as an exact one.
        accuracy = max(1e-14, 0.01 * (residual / size) * min(1 - discount, residual / size))
        gains = evaluation.discounted_sum(
            weights @ game.transitions, discount, weights @ advantage, improved, accuracy
        )
        following = game.transitions @ (discount * gains)
    return _Deviation(improved.clip(0) + residual / (1 - discount), replies, exact=False)


@kernel
def _best_replies(
    payoffs: Floats,
    policy: Floats,
    offsets: Integers,
    counts: Integers,
    player: int,
    informed: bool,
    best: Floats,
    replies: Integers,
    deviated: Floats,
) -> None:
    """Fill each state's best expected payoff, the replies that earn it, and the play they give."""
    expected = np.empty(replies.shape[1])
    for state in range(len(counts)):
        actions, inner = counts[state, player], 1
        for later in range(player + 1, counts.shape[1]):
            inner *= counts[state, later]
        first, last, block = offsets[state], offsets[state + 1], actions * inner
        for row in range(first, last):
            deviated[row] = 0.0
        best[state] = 0.0
        # An uninformed deviator gives one reply to all recommendations together.
        together = 1 if informed else actions
        for low in range(0, actions, together):
            for action in range(actions):
                expected[action] = 0.0
            for outer in range(first, last, block):
                for row in range(outer, outer + inner):
                    chance = 0.0
                    for told in range(low, low + together):
                        chance += policy[np.uint64(row + told * inner)]
                    if chance != 0.0:
                        for action in range(actions):
                            expected[action] += chance * payoffs[np.uint64(row + action * inner)]
            reply = low
            for action in range(actions):
                if expected[action] > expected[reply]:
                    reply = action
            best[state] += expected[reply]
            for told in range(low, low + together):
                replies[state, told] = reply
                for outer in range(first, last, block):
                    for row in range(outer, outer + inner):
                        chance = policy[np.uint64(row + told * inner)]
                        deviated[np.uint64(row + reply * inner)] += chance
