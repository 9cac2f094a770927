"""The game table: a row per state and joint action, in sGameSolver's layout."""

from __future__ import annotations

import difflib
import math
from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
from scipy import sparse

from equipoise.core.arrays import Floats, Integers
from equipoise.core.errors import InputError
from equipoise.finite.game.checks import MAX_REWARD
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.rows import from_rows
from equipoise.finite.tables import successors, timing
from equipoise.finite.tables.joint_actions import joint_actions
from equipoise.finite.tables.layout import Layout, layout_of
from equipoise.finite.tables.notation import with_percent_signs, without_thousands
from equipoise.finite.tables.rows import (
    check_calculated,
    check_spill,
    check_widths,
    data_rows,
    without_totals,
)
from equipoise.finite.tables.spellings import with_one_spelling
from equipoise.finite.tables.to_state import from_to_state
from equipoise.tables import cells
from equipoise.tables.cells import DISCOUNT_ROW
from equipoise.tables.sheet import Faults, Sheet, loose, quoted


def read_game(sheet: Sheet, name: str | None) -> FiniteGame:
    """The game in a sheet, or an `InputError` that lists what is wrong with it."""
    layout, faults = layout_of(sheet.header, "horizon"), Faults()
    if "probability" in layout.single and not layout.family["u"]:
        raise InputError(
            "this is a policy's table, which holds no game; check it with `equipoise certify GAME "
            "FILE`, and save a solution as .eqp or .json to load it again"
        )
    rewards = layout.by_player("u", faults)
    stakes = layout.by_player("reward_noise", faults) if layout.family["reward_noise"] else []
    finals = timing.terminal_columns(layout, faults)
    faults.raise_any()

    sheet = data_rows(sheet, layout)
    check_spill(sheet, faults)
    weights = [layout.single["initial"]] if "initial" in layout.single else []
    sheet = without_thousands(sheet, rewards + stakes + finals + weights, faults)
    sheet = without_totals(sheet, layout, rewards)
    check_calculated(sheet, layout)
    sheet = with_percent_signs(with_percent_signs(sheet, weights), layout.family["phi"].values())
    check_widths(sheet, layout, faults)
    horizon = timing.horizon_in(sheet, layout, faults)
    sheet, discounts, highest = _take_discounts(sheet, layout, rewards, faults)
    sheet = with_one_spelling(sheet, layout, faults)
    states, row_states = cells.labelled(sheet.columns[layout.single["state"]])
    if "" in states:
        for row in faults.first_few(np.flatnonzero(row_states == states.index(""))):
            faults.add(f"row {sheet.row_numbers[row]}: the state is blank; name it in every row")
        faults.raise_any()

    menus, order = joint_actions(sheet, layout, states, row_states, faults)
    table = amounts(sheet, rewards, math.nan, faults)
    noise = amounts(sheet, stakes, 0.0, faults) if stakes else None
    transitions = _transitions(sheet, layout, states, discounts, faults)
    initial = _initial(sheet, layout, states, row_states, faults)
    terminal = timing.terminal_in(sheet, finals, states, row_states, faults)
    faults.raise_any()
    build = partial(
        from_rows,
        table[order],
        np.array([[len(own) for own in menu] for menu in menus]),
        noise=None if noise is None else noise[order],
        transitions=transitions[order],
        discount=discounts,
        horizon=horizon,
        terminal=terminal,
        initial=initial,
        states=states,
        players=layout.players,
        actions=menus[0] if len(set(menus)) == 1 else menus,
        name=name,
    )
    try:
        return build()
    except InputError as error:  # only the game can tell whether its play ends
        raise InputError(str(error).replace("the discount is 1", highest, 1)) from None


def _take_discounts(
    sheet: Sheet, layout: Layout, rewards: list[int], faults: Faults
) -> tuple[Sheet, Floats, str]:
    """The sheet without its row of discounts, those, and the place of the highest in words."""
    texts, codes = cells.numbered(sheet.columns[layout.single["state"]])
    named = [code for code, text in enumerate(texts) if text.strip() == DISCOUNT_ROW] or [
        code for code, text in enumerate(texts) if text.strip().lower() == DISCOUNT_ROW
    ]
    is_discount = np.isin(codes, named)
    rows = np.flatnonzero(is_discount)
    if len(rows) != 1:
        listed = ", ".join(map(str, sheet.row_numbers[rows[:5]]))
        faults.add(
            f"exactly one row must have the state {DISCOUNT_ROW}, with the players' discounts in "
            f"its u_ cells, but " + (f"rows {listed} do" if len(rows) else "none does")
        )
    if is_discount.all():
        faults.add(f"there are no rows but {DISCOUNT_ROW}")
        faults.raise_any()
    discounts, words = np.zeros(len(rewards)), [""] * len(rewards)
    for row, (player, place) in product(rows[:1], enumerate(rewards)):
        discounts[player] = cells.number(cell := sheet.columns[place][row])
        words[player] = (
            f"row {sheet.row_numbers[row]}: the discount in {sheet.header[place].strip()} is "
            f"{quoted(cell)}"
        )
        if not 0 <= discounts[player] <= 1:
            faults.add(f"{words[player]}; it must be a number from 0 to 1")
    return sheet.where(~is_discount), discounts, words[discounts.argmax()]


def amounts(
    sheet: Sheet,
    places: list[int],
    blank: float,
    faults: Faults,
    what: str = "each player's payoff",
) -> Floats:
    table = np.column_stack([cells.numbers(sheet.columns[place], blank) for place in places])
    for row, player in faults.first_few(np.argwhere(~(np.abs(table) <= MAX_REWARD))):
        cell = sheet.columns[places[player]][row].strip()
        faults.add(
            f"row {sheet.row_numbers[row]}: {sheet.header[places[player]].strip()} is "
            f"{quoted(cell) if cell else 'blank'}; {what} must be a finite number"
        )
    return table


def _transitions(
    sheet: Sheet, layout: Layout, states: Sequence[str], discounts: Floats, faults: Faults
) -> sparse.csr_array:
    phi, to_state = layout.family["phi"], layout.single.get("to_state")
    if to_state is not None and "".join(sheet.columns[to_state]).strip():
        if any("".join(sheet.columns[place]).strip() for place in phi.values()):
            faults.add("both to_state and phi_ columns are filled in; keep one of the two forms")
        matrix, places = from_to_state(sheet, to_state, states, faults), [to_state]
    elif phi:
        matrix, places = successors.from_phi(sheet, phi, states, faults), list(phi.values())
    else:
        if to_state is None and discounts.any():
            faults.add("the header has neither to_state nor phi_<state> to say where play goes")
        return sparse.csr_array((len(sheet.row_numbers), len(states)))
    successors.check_sums(matrix, sheet, places, faults)
    return matrix


def _initial(
    sheet: Sheet, layout: Layout, states: Sequence[str], row_states: Integers, faults: Faults
) -> Floats | None:
    """The states' weights, scaled to sum to 1; a weight may stand in any of its state's rows."""
    if "initial" not in layout.single:
        _check_no_weights(sheet, layout, faults)
        return None
    column = sheet.columns[layout.single["initial"]]
    rows = np.flatnonzero([bool(cell.strip()) for cell in column])
    if not len(rows):
        return None
    given = cells.numbers([column[row] for row in rows])
    sound = (given >= 0) & (given <= MAX_REWARD)
    for row in faults.first_few(rows[~sound]):
        faults.add(
            f"row {sheet.row_numbers[row]}: initial is {quoted(column[row])}; "
            f"it must be a weight of 0 or more"
        )
    rows, given = rows[sound], given[sound]
    weights = np.zeros(len(states))
    np.maximum.at(weights, row_states[rows], given)
    for row in faults.first_few(rows[given != weights[row_states[rows]]]):
        faults.add(
            f"row {sheet.row_numbers[row]}: initial is {quoted(column[row])}, but another row of "
            f"state {quoted(states[row_states[row]])} gives {weights[row_states[row]]:g}"
        )
    if not weights.any():
        faults.add("initial gives no state a weight above 0")
        return None
    return weights if abs(weights.sum() - 1) < 1e-12 else weights / weights.sum()


def _check_no_weights(sheet: Sheet, layout: Layout, faults: Faults) -> None:
    """A column of numbers that is nearly named `initial` may have been meant as that one."""
    for place in sorted(set(range(len(sheet.header))) - set(layout.used)):
        name = loose(sheet.header[place])
        if name == "start" or difflib.get_close_matches("initial", name.split("_"), cutoff=0.8):
            filled = [cell for cell in sheet.columns[place] if cell.strip()]
            if filled and np.isfinite(cells.numbers(filled)).all():
                faults.add(
                    f"the column {quoted(sheet.header[place].strip())} may hold the states' "
                    f"weights at the start; name it initial if so, and otherwise rename it"
                )
