"""A bound on a policy's gap in the true game, from counts alone.

But for half of the chance 1 - confidence, the true game is among the `PlausibleGames`. A gain is
then at most a deviator's value in the luckiest of them, less the policy's in the unluckiest. But
for the other half, it is at most what a `Holdout` gives. So the lesser of the two holds too. It
judges the states that play has reached, by any actions.

No number of samples excludes an event that is rare enough, and it may pay anything. So the bound is
unconditional only where the range of rewards is known. Otherwise it is for games without what was
seen nowhere: rewards beyond a player's extremes, other states, or an end of play.
"""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Integers, frozen
from equipoise.core.concepts import constraints_of
from equipoise.finite.learning.constraints import Constraints
from equipoise.finite.learning.holdout import Holdout
from equipoise.finite.learning.intervals import unseen_chance
from equipoise.finite.learning.plausible import Outlook, PlausibleGames
from equipoise.finite.learning.tally import RARE_TRIES, Tally
from equipoise.finite.solution import FiniteSolution
from equipoise.learning.learner import Task
from equipoise.learning.result import ConfidenceBound, Rare, Spending

DEFAULT_TOLERANCE = 0.05


def confidence_bound(
    tally: Tally,
    fitted: FiniteSolution,
    task: Task,
    *,
    all_states_exist: bool = True,
    lists_all_states: bool = True,
    holdout: Holdout | None = None,
) -> ConfidenceBound:
    """The bound for the policy of `fitted`, which is its solution on an estimated game."""
    games = PlausibleGames(tally, task, lists_all_states)
    views = [Outlook(games, fitted, player) for player in range(len(fitted.game.players))]
    ceilings, breaches, spent = np.full(len(views), np.inf), np.zeros(1), tuple[Spending, ...]()
    defect = _broken(fitted) or games.defect
    if constraints_of(fitted.concept):
        constraints = Constraints(fitted.game, fitted.concept, tally, task)
        ceilings, breaches, spent = constraints.judged(fitted, views)
        defect = defect or constraints.defect
    judged = (_judged(view, task, holdout, ceilings[view.player]) for view in views)
    gains, gaps, replies = zip(*judged, strict=True)
    player = int(np.argmax([own.max() for own in gaps]))
    deviation = np.tile(np.arange(fitted.game.action_counts[0, player]), (tally.states, 1))
    deviation[games.states] = replies[player]
    gap = float(max(gaps[player].max(), min(breaches.max(), 1)))
    tolerance = task.tolerance or DEFAULT_TOLERANCE
    unseen = ~(tally.seen | tally.final) & all_states_exist
    return ConfidenceBound(
        holds=gap <= tolerance and defect is None,
        gain=float(np.max(gains)),
        gap=gap,
        tolerance=tolerance,
        player=player,
        state=int(games.states[gaps[player].argmax()]),
        deviation=frozen(deviation),
        kind="estimate",
        defect=defect,
        confidence=task.confidence,
        rarity=float(unseen_chance(tally.tries[games.rows].min(), games.surprise)),
        reward_range=games.reward_range,
        gap_where_seen=gap,
        constraints=spent,
        rare=_rare(tally, np.unique(games.rows)),
        unseen=tuple(np.flatnonzero(unseen).tolist()),
    )


def _broken(fitted: FiniteSolution) -> str | None:
    if not fitted.unmet:
        return None
    text = f"it breaks {', '.join(fitted.unmet)}"
    if constraints_of(fitted.concept):
        return text
    return text + "; a limit only chooses among equilibria, and a constraint binds the players"


def _judged(
    view: Outlook, task: Task, holdout: Holdout | None, ceiling: float
) -> tuple[np.ndarray, np.ndarray, Integers]:
    """One player's gain and gap from each state, and its replies.

    Under constraints only the start counts, where the gain is at most `ceiling`.
    """
    games, player = view.games, view.player
    gains, replies = view.gains(games.lower[:, player], games.upper[:, player], 0 * view.values)
    gains = gains.clip(max=view.span / games.rate)
    if ceiling < np.inf:
        gains = np.full(len(gains), min(gains.max(), ceiling))
    if holdout is not None:
        gains = gains.clip(max=holdout.gain(view, task))
    gaps = np.divide(gains, view.scales, out=np.ones(len(gains)), where=view.scales > 0).clip(0, 1)
    # What was seen says nothing of a joint action that the player can bring about and nobody tried.
    untried = (view.reach > 0) & (games.tally.tries[games.rows] == 0)
    unknown = untried.reshape(len(gains), -1).any(axis=1)
    if not games.reward_range:
        gains[unknown] = np.inf
    gaps[unknown] = 1
    return gains, gaps, replies


def _rare(tally: Tally, rows: Integers) -> tuple[Rare, ...]:
    rows = rows[tally.tries[rows] < RARE_TRIES]
    rows = rows[tally.tries[rows].argsort(kind="stable")]
    places = np.transpose(np.unravel_index(rows, (tally.states, *tally.axes))).tolist()
    return tuple(
        Rare(state, tuple(actions), tries)
        for (state, *actions), tries in zip(places, tally.tries[rows].tolist(), strict=True)
    )
