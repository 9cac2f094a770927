"""Soccer on a grid, after Littman (1994): a zero-sum game that calls for mixed strategies."""

from __future__ import annotations

from typing import Any

from equipoise.core.arguments import whole_number
from equipoise.core.limits import check_size
from equipoise.finite.game.game import FiniteGame
from equipoise.games.builtin.floor import MOVES, Cell, cell_name, moved
from equipoise.games.rule import from_rule

_State = tuple[Cell, Cell, int]  # the two players' cells, and who has the ball


def grid_soccer(rows: int = 4, columns: int = 5, *, discount: float = 0.9) -> FiniteGame:
    """Two players move on a pitch in random order and try to carry the ball into a goal.

    A attacks the right goal and B the left. A move into the other's cell fails, and the ball goes
    to the one who stood there. A goal is worth 1 to the side that attacks it and -1 to the other;
    play then restarts. In the state `b3-d2-A`, A is at b3 with the ball and B at d2.

    Args:
        rows: The pitch's width in cells.
        columns: Its length.
        discount: The weight of the next step.
    """
    rows, columns = whole_number("rows", rows), whole_number("columns", columns, least=2)
    most_states = 2 * (rows * columns) ** 2
    check_size(most_states * len(MOVES) ** 2, 2)
    mouth = sorted({(rows - 1) // 2, rows // 2})
    line = max((columns - 3) // 2, 0)
    kick_off = [(((mouth[-1], line), (mouth[0], columns - 1 - line), ball), 0.5) for ball in (0, 1)]
    goals = {"right": (columns - 1, 1), "left": (0, -1)}  # the last column, and A's reward

    def play(state: _State, moves: tuple[str, ...], order: tuple[int, int]) -> tuple[int, Any]:
        cells, ball = list(state[:2]), state[2]
        for player in order:
            row, column = cells[player]
            last, reward = goals.get(moves[player], (None, 0))
            if player == ball and row in mouth and column == last:
                return reward, kick_off
            target = moved(cells[player], moves[player], rows, columns)
            if target == cells[1 - player]:
                ball = 1 - player
            else:
                cells[player] = target
        return 0, [((*cells, ball), 1.0)]

    def step(state: _State, moves: tuple[str, ...]) -> tuple[Any, ...]:
        (one, after_one), (other, after_other) = (play(state, moves, o) for o in ((0, 1), (1, 0)))
        reward = (one + other) / 2
        return (reward, 0 - reward), [(end, p / 2) for end, p in after_one + after_other]

    return from_rule(
        step,
        kick_off,
        [MOVES] * 2,
        discount,
        players=("A", "B"),
        label=lambda state: f"{cell_name(state[0])}-{cell_name(state[1])}-{'AB'[state[2]]}",
        max_states=most_states,
        name="grid soccer",
        scene=lambda states: {
            "kind": "grid",
            "shape": [rows, columns],
            "hazards": [],
            "targets": [[[row, column] for row in mouth] for column in (columns, -1)],
            "positions": [[list(first), list(second)] for first, second, _ in states],
            "ball": [ball for *_, ball in states],
        },
    )
