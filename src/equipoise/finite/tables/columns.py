"""Finite games and their solutions as columns, ready for any kind of table file."""

from __future__ import annotations

from itertools import chain

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.core.errors import InputError
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.policy import JointPolicy
from equipoise.finite.solution import FiniteSolution
from equipoise.finite.tables.layout import EXACT_LABELS
from equipoise.finite.tables.to_state import to_state_cells
from equipoise.tables import cells
from equipoise.tables.columns import verdict_columns
from equipoise.tables.sheet import Columns


def game_columns(game: FiniteGame) -> Columns:
    """The game table; its first row holds the discounts."""
    keys = _key_columns(game)
    states = ["'" + cell if cell == cells.DISCOUNT_ROW else cell for cell in keys.pop("state")]
    columns: Columns = {"state": [cells.DISCOUNT_ROW, *states]}
    columns |= {name: ["", *column] for name, column in keys.items()}
    columns |= _by_player("u", game, np.vstack([game.discounts, game.reward_table]))
    columns["to_state"] = ["", *to_state_cells(game.transitions, game.states)]
    if (game.initial != 1 / len(game.states)).any():
        columns["initial"] = np.concatenate([[np.nan], game.initial[game.row_states]])
    blank = np.full(len(game.players), np.nan)
    if game.horizon:
        columns["horizon"] = [str(game.horizon), *[""] * len(states)]
    if game.terminal is not None:
        columns |= _by_player("terminal", game, np.vstack([blank, game.terminal[game.row_states]]))
    if game.noise_table is not None:
        columns |= _by_player("reward_noise", game, np.vstack([blank, game.noise_table]))
    if any(map(cells.have_twins, {game.states, *chain(*set(game.actions))})):
        columns[EXACT_LABELS] = ["yes", *[""] * len(states)]
    return columns


def columns(solution: FiniteSolution, states: object = None, points: object = None) -> Columns:
    """A row per state and joint action, and per step of a horizon.

    Each row carries the verdict, so that no copy loses it.
    """
    columns = policy_columns(solution.policy, states, points)
    game, solution = solution.game, solution.unrolled()
    rows = solution.game.row_states
    if solution.visitation is not None:
        columns["visitation"] = solution.visitation[rows]
    columns |= _by_player("value", game, solution.values[rows])
    columns |= _by_player("gain", game, solution.certificate.gains[rows])
    return columns | verdict_columns(solution, len(rows))


def policy_columns(policy: JointPolicy, states: object = None, points: object = None) -> Columns:
    """A row per state and joint action, and per step of a horizon."""
    if states is not None or points is not None:
        raise InputError("states and points are for continuous policies; a finite one lists all")
    (chances, counts), game = policy.rows, policy.game
    sizes = counts.prod(axis=1)
    places = np.repeat(np.arange(len(counts)), sizes)
    rest = np.arange(len(places)) - (sizes.cumsum() - sizes)[places]
    actions: list[Integers] = []
    for own in counts.T[::-1]:
        rest, action = np.divmod(rest, own[places])
        actions.insert(0, action)
    # A learned policy leaves out masked actions, and has an axis for each part of an action.
    state, keys, rows = places % len(game.states), _key_columns(game), np.zeros_like(places)
    numbered: Columns = {}
    if len(actions) == len(game.players):
        for own, action in zip(game.action_counts.T, actions, strict=True):
            rows = rows * own[state] + action
    else:
        keys, numbered = {"state": keys["state"]}, {f"a_{k}": own for k, own in enumerate(actions)}
    steps: Columns = {"step": places // (len(counts) // policy.steps)} if policy.steps else {}
    rows = game.offsets[state] + rows
    labelled = {name: np.array(own, object)[rows].tolist() for name, own in keys.items()}
    return {**steps, **labelled, **numbered, "probability": chances}


def learned_columns(policy: JointPolicy, values: Floats) -> Columns:
    """The table of a policy from a log, which has values but no verdict."""
    return policy_columns(policy) | _by_player("value", policy.game, values[policy.game.row_states])


def _key_columns(game: FiniteGame) -> dict[str, list[str]]:
    """The state and each player's action, in every row."""
    cells.check_writable("state", game.states)
    cells.check_writable("player", game.players)
    names = np.array(list(map(cells.cell_of, game.states)), object)
    columns = {"state": names[game.row_states].tolist()}
    for player, name in enumerate(game.players):
        written = {}
        for own in {menu[player] for menu in game.actions}:
            cells.check_writable("action", own, may_be_blank=len(own) == 1)
            written[own] = list(map(cells.cell_of, own))
        listed = np.array([cell for menu in game.actions for cell in written[menu[player]]], object)
        columns[f"a_{name}"] = listed[game.row_moves(player)].tolist()
    return columns


def _by_player(prefix: str, game: FiniteGame, table: Floats) -> Columns:
    return {f"{prefix}_{name}": own for name, own in zip(game.players, table.T, strict=True)}
