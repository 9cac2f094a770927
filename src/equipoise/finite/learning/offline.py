"""Learning from a log: solve the estimated game, with a bias towards what the log supports.

Nothing can be tried out, so a solver would be drawn to whatever looks good by luck or for lack of
data. It therefore gets lower rewards there, as in Rashidinejad et al., "Bridging Offline
Reinforcement Learning and Imitation Learning: A Tale of Pessimism". The bound knows no such bias.
"""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.concepts import Chosen, Concept, constraints_of
from equipoise.core.errors import InputError
from equipoise.core.verbs import assess
from equipoise.finite.game.game import ByState, FiniteGame
from equipoise.finite.learning.confidence import confidence_bound
from equipoise.finite.learning.costs import observed_names, with_estimates
from equipoise.finite.learning.fitting import concept_of, equilibrium_of
from equipoise.finite.learning.tally import Batch, Tally, check_rows
from equipoise.finite.solution import FiniteSolution
from equipoise.learning.learner import LearningMethod, Task, quietly
from equipoise.learning.log import Log
from equipoise.learning.result import CurvePoint, Learned

_METHOD = "estimate from a log and solve"


def learn_from_log(log: Log, task: Task) -> Learned[ByState]:
    if isinstance(task.method, LearningMethod):
        raise InputError(f"{type(task.method).__name__} needs an environment, not a log")
    if _counts_from_the_start(task.concept) and not log.shows_starts:
        raise InputError(
            "objectives, limits and constraints count from the start of play, which this log does "
            "not show, since many rows do not carry on from the one before; put them in order of "
            "play, or add a column named initial with 1 in the first row of each episode"
        )
    tally = _tally_of(log, observed_names(task.concept))
    model = _game(log, tally, task.discount)
    concept = with_estimates(concept_of(task), tally, model)

    def solved(penalties: Floats) -> FiniteSolution:
        doubted = _game(log, tally, task.discount, penalties)
        policy = tally.playable(equilibrium_of(doubted, tally, task))
        with quietly():
            return assess(model, model.by_state(policy), concept, method=_METHOD)

    fit = solved(ignorance := _untried_penalties(tally, model))
    if (doubts := tally.doubts(fit.values, task.discount)).any():
        fit = solved(ignorance + doubts)
    bound, steps = confidence_bound(tally, fit, task, lists_all_states=False), len(log.states)
    return Learned(
        game_kind=model.kind,
        policy=fit.policy,
        concept=concept,
        method=_METHOD,
        values=fit.values,
        objective=fit.objective,
        history=(CurvePoint(steps, float(fit.start_values.sum()), bound.gap),),
        steps=steps,
        from_log=True,
        _model=model,
        _verdict=bound,
    )


def _counts_from_the_start(concept: Concept | None) -> bool:
    chosen = isinstance(concept, Chosen) and (concept.objective is not None or concept.subject_to)
    return bool(chosen or constraints_of(concept))


def game_in_log(log: Log, discount: float) -> FiniteGame:
    return _game(log, _tally_of(log), discount)


def _game(log: Log, tally: Tally, discount: float, penalties: Floats | float = 0.0) -> FiniteGame:
    labels = {"states": log.state_labels, "actions": log.action_labels, "players": log.players}
    return tally.game(discount, tally.axes, penalties, None, **labels)


def _tally_of(log: Log, cost_names: tuple[str, ...] = ()) -> Tally:
    """Each player is taken to have all its actions in every state where it acts."""
    states, axes = len(log.state_labels), tuple(map(len, log.action_labels))
    check_rows("the log", states, axes)
    tally = Tally(states, axes, len(axes), cost_names)
    rows = np.ravel_multi_index((log.states, *log.actions.T), (states, *axes))
    costs = np.transpose([log.column(name) for name in cost_names])
    tally.add(Batch(rows, log.rewards, log.successors, costs))
    tally.seen[log.states] = True
    np.add.at(tally.starts, log.starts, 1)
    for mask, labels, played in zip(tally.masks(), log.action_labels, log.actions.T, strict=True):
        if len(labels) > 1 and not labels[-1]:
            mask[:, -1] = False
            mask[log.states[played == len(labels) - 1]] = np.arange(len(labels)) == len(labels) - 1
    return tally


def _untried_penalties(tally: Tally, model: FiniteGame) -> Floats:
    """(rows, N): a range of rewards, and one more for each action that its state never shows.

    So from any joint action that was never played, some player gains by a step towards the data.
    """
    tried = (tally.tries > 0).reshape(tally.states, *tally.axes)
    distance, axes = 1.0 * ~tried, range(1, tried.ndim)
    for axis in axes:
        distance += ~tried.any(axis=tuple(set(axes) - {axis}), keepdims=True)
    distance[~tally.seen] = 0
    return distance.reshape(-1, 1) * np.where(model.reward_ranges > 0, model.reward_ranges, 1)
