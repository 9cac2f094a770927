"""A policy or a cost from a file, for a game that is given apart from it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.concepts import Concept
from equipoise.core.errors import InputError
from equipoise.core.kinds import noun_of
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.tables import ByState
from equipoise.finite.tables.layout import layout_of, matches
from equipoise.finite.tables.notation import with_percent_signs
from equipoise.finite.tables.rows import check_calculated, check_spill, data_rows, without_totals
from equipoise.tables import cells
from equipoise.tables.sheet import Faults, Sheet, quoted


def policy_in_result(game: FiniteGame, saved: Any) -> tuple[ByState, Concept | str]:
    learned = noun_of(saved) == "learned"
    if learned and not saved.from_log:  # an environment has no labels, only positions
        return game.published(game.policy_table(saved.policy)), saved.concept
    origin = saved.model if learned else saved.game
    if origin.horizon != game.horizon:
        raise InputError(f"the policy is for {origin!r}, whose horizon is not that of {game!r}")
    if (origin.players, origin.states, origin.actions) == (game.players, game.states, game.actions):
        return saved.policy, saved.concept
    # The objective's indices would mean other states now, so only the concept's name goes on.
    table = origin.policy_table(saved.policy) if learned else saved.policy_table
    steps = [_aligned(own, origin, game) for own in table.reshape(game.horizon or 1, -1)]
    return game.published(np.concatenate(steps)), saved.concept.name


def _aligned(table: Floats, origin: FiniteGame, game: FiniteGame) -> Floats:
    """The policy in `game`'s order: by label where the labels agree, else by position."""
    owners = matches(game.players, origin.players)
    if len(game.players) == len(origin.players):
        order = owners if -1 not in owners else range(len(owners))
        chances = {
            (state, *(joint[i] for i in order)): chance
            for (state, *joint), chance in zip(_keys(origin), table.tolist(), strict=True)
        }
        if chances.keys() == set(_keys(game)):
            return np.array([chances[key] for key in _keys(game)])
    if not np.array_equal(origin.action_counts, game.action_counts):
        raise InputError(
            f"the policy is for {origin!r}, whose states or actions are not {game!r}'s"
        )
    return table


def _keys(game: FiniteGame) -> Iterator[tuple[str, ...]]:
    """The labels of each row's state and actions."""
    for state, menu in zip(game.states, game.actions, strict=True):
        yield from product([state], *menu)


def policy_in_sheet(game: FiniteGame, sheet: Sheet) -> tuple[ByState, str | None]:
    """The policy in a sheet, and the concept that it names; absent rows count as 0."""
    policy, concept = numbers_in_sheet(game, sheet, "probability", "policy", game.horizon)
    return policy, concept.strip() or None


def numbers_in_sheet(
    game: FiniteGame, sheet: Sheet, name: str, noun: str, steps: int | None = None
) -> tuple[ByState, str]:
    """The column `name` by state and joint action, and the first cell of the column `concept`.

    Given `steps`, the numbers go by the column `step` first.
    """
    needed = [name, "step"] if steps else [name]
    layout, faults = layout_of(sheet.header, *needed), Faults()
    if missing := [own for own in needed if own not in layout.single]:
        raise InputError(f"a {noun}'s table needs a column named {missing[0]}")
    owners = matches(layout.players, game.players)
    if sorted(owners) != list(range(len(game.players))):
        raise InputError(
            f"the table's players are {', '.join(layout.players)}, "
            f"but the game's are {', '.join(game.players)}"
        )
    sheet = data_rows(sheet, layout, name)
    check_spill(sheet, faults)
    sheet = without_totals(sheet, layout, [layout.single[name]])
    check_calculated(sheet, layout)
    sheet = with_percent_signs(sheet, [layout.single[name]])
    actions = [place for _, place in sorted(zip(owners, layout.family["a"].values(), strict=True))]
    rows = {key: row for row, key in enumerate(_keys(game))}
    labels = [map(cells.label_of, sheet.columns[i]) for i in (layout.single["state"], *actions)]
    keys = list(zip(*labels, strict=True))
    places = np.array([rows.get(key, -1) for key in keys])
    if (places < 0).any():
        alike: dict[tuple[str, ...], int] = {}
        for key, place in rows.items():
            spelling = tuple(map(cells.folded, key))
            alike[spelling] = -1 if spelling in alike else place
        found = [alike.get(tuple(map(cells.folded, key)), -1) for key in keys]
        places = np.where(places < 0, found, places)
    written = sheet.columns[layout.single[name]]
    numbers = cells.numbers(written)
    times = cells.numbers(sheet.columns[layout.single["step"]]) if steps else np.zeros(len(keys))
    timely = np.isin(times, np.arange(steps or 1))
    places += len(rows) * np.where(timely & (places >= 0), times, 0).astype(int)
    repeated = (places >= 0) & timely
    repeated[np.unique(places, return_index=True)[1]] = False
    for wrong, cause in (
        (places < 0, "is not in the game"),
        (~timely, f"has no step from 0 to {(steps or 1) - 1}"),
        (repeated, "is repeated"),
        (~np.isfinite(numbers), f"has no number as its {name}"),
    ):
        for row in faults.first_few(np.flatnonzero(wrong)):
            faults.add(
                f"row {sheet.row_numbers[row]}: the joint action ({', '.join(keys[row][1:])}) "
                f"in state {quoted(keys[row][0])} {cause}"
            )
    faults.raise_any()
    concept = sheet.columns[layout.single["concept"]][0] if "concept" in layout.single else ""
    table = np.bincount(places, numbers, len(rows) * (steps or 1)).astype(float)
    return game.published(table) if steps else game.by_state(table), concept
