"""Two robots that carry loads across one floor."""

from __future__ import annotations

from functools import cache
from itertools import product
from typing import Any

import numpy as np

from equipoise.core.arguments import discount_factor, finite_number, whole_number
from equipoise.core.limits import check_size
from equipoise.finite.game.game import FiniteGame
from equipoise.games.builtin.floor import MOVES, Cell, cell_name, moved
from equipoise.games.rule import from_rule
from equipoise.games.scenes import floor


def warehouse(
    side: int = 3,
    seed: int = 0,
    *,
    slip: float = 0.1,
    collision: float = 1.0,
    discount: float = 0.95,
) -> FiniteGame:
    """Two robots cross a square floor with hazards, each from its corner to its station.

    A robot earns 1 at its station and is then sent back to its corner. Hazards cost nothing: a
    state such as `a1-c2-hazard` has a robot on one, for objectives to avoid.

    Args:
        side: The floor's side in cells, at least 3. The game has `side**4` states.
        seed: It places the hazards.
        slip: The chance that a move fails.
        collision: What each robot pays for sharing a cell.
        discount: The weight of the next step.
    """
    side, seed = whole_number("side", side, least=3), whole_number("seed", seed, least=0)
    slip, collision = discount_factor("slip", slip), finite_number("collision", collision)
    check_size(side**4 * len(MOVES) ** 2, 2)
    cells = list(product(range(side), repeat=2))
    corners = (0, 0), (0, side - 1)
    stations = (side - 1, side - 1), (side - 1, 0)
    free = [cell for cell in cells if cell not in corners + stations]
    drawn = np.random.default_rng(seed).choice(len(free), len(cells) // 6, replace=False)
    hazards = [free[index] for index in drawn]

    @cache
    def outcomes(robot: int, cell: Cell, move: str) -> list[tuple[Cell, float]]:
        if cell == stations[robot]:
            return [(corners[robot], 1.0)]
        target = moved(cell, move, side, side)
        return [(cell, 1.0)] if target == cell else [(target, 1 - slip), (cell, slip)]

    def step(state: tuple[Cell, Cell], moves: tuple[str, ...]) -> tuple[Any, ...]:
        first, second = state
        cost = collision * (first == second)
        both = product(outcomes(0, first, moves[0]), outcomes(1, second, moves[1]))
        rewards = (first == stations[0]) - cost, (second == stations[1]) - cost
        return rewards, [((here, there), p * q) for (here, p), (there, q) in both]

    def label(state: tuple[Cell, Cell]) -> str:
        return "-".join(map(cell_name, state)) + "-hazard" * any(own in hazards for own in state)

    return from_rule(
        step,
        {state: float(state == corners) for state in product(cells, repeat=2)},
        [MOVES] * 2,
        discount,
        players=("A", "B"),
        label=label,
        max_states=side**4,
        name="warehouse",
        scene=floor((side, side), hazards=hazards, targets=[[own] for own in stations]),
    )
