"""Objectives, states and joint actions in words."""

from __future__ import annotations

from typing import Any

import numpy as np

from equipoise.core import objectives
from equipoise.core.arrays import Integers
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.solution import FiniteSolution

_NAMED_STATES = 6


def state_set(game: FiniteGame, states: Any) -> str:
    labels = [game.given.states[state] for state in game.given.states_named(states)]
    if len(labels) > _NAMED_STATES:
        return f"{len(labels):,} states ({', '.join(labels[:2])}, ...)"
    return ", ".join(labels)


def objective_text(game: FiniteGame, objective: objectives.Objective) -> str:
    match objective:
        case objectives.Safety(states) | objectives.Share(states):
            return f"the share of {state_set(game, states)}"
        case objectives.Frequency(states, share):
            return f"the distance of the share of {state_set(game, states)} from {share:g}"
        case objectives.Fairness(these, those):
            sets = f"{state_set(game, these)} and of {state_set(game, those)}"
            return f"the distance between the shares of {sets}"
        case objectives.Cost():
            return f"the discounted cost {objective.name or ''}".strip()
        case objectives.Value(player):
            return f"the value of player {game.players[game.player_index(player)]}"
        case objectives.Welfare():
            return "the sum of the players' values"
        case objectives.Egalitarian():
            return "the least of the players' values"
    text = ""
    for weight, term in objective.terms:
        adds = (term.maximised == objective.maximised) == (weight > 0)
        times = f"{abs(weight):g} times " * (abs(weight) != 1)
        text += (" plus " if adds else " minus ") + times + objective_text(game, term)
    return text.removeprefix(" plus ").strip()


def joint_text(game: FiniteGame, row: int) -> str:
    """A joint action's labels; an idle player's blank one is a dash."""
    return ", ".join(label or "-" for label in game.joint_action(row))


def shown_states(solution: FiniteSolution, most: int) -> Integers:
    """All states if they are few; else the most visited, and the one where a player gains most."""
    game = solution.game
    if len(game.states) <= most:
        return np.arange(len(game.states))
    weights = game.initial if solution.visitation is None else solution.visitation
    chosen = np.argsort(-weights, kind="stable")[:most]
    if not solution.certificate.holds and solution.certificate.state not in chosen:
        chosen[-1] = solution.certificate.state
    return np.sort(chosen) if game.given.horizon else chosen


def likely_rows(solution: FiniteSolution, state: int, most: int) -> Integers:
    """A state's likeliest joint actions, without those that would print as 0.000."""
    first, last = solution.game.offsets[state : state + 2]
    chances = solution.policy_table[first:last]
    order = np.argsort(-chances.round(9), kind="stable")[:most]
    return first + order[: max(1, int((chances[order] >= 5e-4).sum()))]
