"""Games and results as columns, ready for any kind of table file."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import chain, product
from numbers import Real
from typing import Any

import numpy as np

from equipoise.arrays import Floats
from equipoise.errors import InputError
from equipoise.formats.summary import verdict
from equipoise.formats.tables import cells
from equipoise.formats.tables.layout import EXACT_LABELS
from equipoise.formats.tables.sheet import Columns
from equipoise.formats.tables.to_state import to_state_cells
from equipoise.games.finite.game import FiniteGame
from equipoise.solutions.finite import FiniteSolution
from equipoise.solutions.kinds import kind_of

_SAMPLED_STATES = 1000


def columns_of(thing: Any) -> Columns:
    builders: dict[str, Callable[[Any], Columns]] = {
        "finite game": _game_columns,
        "finite solution": _finite_columns,
        "continuous solution": _continuous_columns,
        "learned": lambda learned: from_rows([record._asdict() for record in learned.history]),
        "sweep": lambda sweep: from_rows(sweep.rows),
    }
    return builders[kind_of(thing)](thing)


def further_pages(thing: Any) -> dict[str, Columns]:
    """A workbook gives a solution's verdict a worksheet of its own."""
    return {"verdict": from_rows([verdict(thing)])} if kind_of(thing).endswith("solution") else {}


def _game_columns(game: FiniteGame) -> Columns:
    """The game table; its first row holds the discounts."""
    keys = _key_columns(game)
    states = ["'" + cell if cell == cells.DISCOUNT_ROW else cell for cell in keys.pop("state")]
    columns: Columns = {"state": [cells.DISCOUNT_ROW, *states]}
    columns |= {name: ["", *column] for name, column in keys.items()}
    columns |= _by_player("u", game, np.vstack([game.discounts, game.reward_table]))
    columns["to_state"] = ["", *to_state_cells(game.transitions, game.states)]
    if (game.initial != 1 / len(game.states)).any():
        columns["initial"] = np.concatenate([[np.nan], game.initial[game.row_states]])
    if game.noise_table is not None:
        blank = np.full(len(game.players), np.nan)
        columns |= _by_player("reward_noise", game, np.vstack([blank, game.noise_table]))
    if any(map(cells.have_twins, {game.states, *chain(*set(game.actions))})):
        columns[EXACT_LABELS] = ["yes", *[""] * len(states)]
    return columns


def _finite_columns(solution: FiniteSolution) -> Columns:
    """A row per state and joint action. Each row carries the verdict, so that no copy loses it."""
    game, rows = solution.game, solution.game.row_states
    columns: Columns = {**_key_columns(game), "probability": solution.policy_table}
    if solution.visitation is not None:
        columns["visitation"] = solution.visitation[rows]
    columns |= _by_player("value", game, solution.values[rows])
    columns |= _by_player("gain", game, solution.certificate.gains[rows])
    return columns | _verdict_columns(solution, len(rows))


def _continuous_columns(solution: Any) -> Columns:
    """The policy on a grid over the region, or in many dimensions at random points of it."""
    if (game := solution.game) is None:
        raise InputError("a table of a continuous policy needs its game; call solution.policy(x)")
    size = game.states.size
    if size <= 3:
        steps = np.linspace(0, 1, (101, 21, 11)[size - 1])
        shares = np.array(list(product(steps, repeat=size)))
    else:
        shares = np.random.default_rng(0).random((_SAMPLED_STATES, size))
    states = game.region.at(shares)
    cells.check_writable("player", game.players)
    names = [f"x_{k}" for k in range(size)] + [
        f"a_{name}_{k}"
        for name, box in zip(game.players, game.actions, strict=True)
        for k in range(box.size)
    ]
    table = np.hstack([states, solution.policy(states)])
    return dict(zip(names, table.T, strict=True)) | _verdict_columns(solution, len(states))


def _verdict_columns(solution: Any, rows: int) -> Columns:
    return {
        "concept": [solution.concept.name] * rows,
        "certified": np.full(rows, solution.certified),
    }


def from_rows(rows: Sequence[Mapping[str, Any]]) -> Columns:
    """Columns of numbers where all values are numbers or None, else of text."""

    def column(values: list[Any]) -> list[str] | np.ndarray:
        if all(value is None or isinstance(value, Real) for value in values):
            return np.array([np.nan if value is None else value for value in values])
        return ["" if value is None else cells.single_line(str(value)) for value in values]

    if not rows:
        raise InputError("there is no row to write")
    return {name: column([row[name] for row in rows]) for name in rows[0]}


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
