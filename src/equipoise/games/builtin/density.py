"""The three games of the density-based correlated equilibrium paper (Zhang et al.)."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

from equipoise.core.arguments import finite_number
from equipoise.finite.game.game import FiniteGame
from equipoise.games.rule import from_rule

_THREE = "A", "B", "C"


def fair_gamble(*, stake: float = 1.0, discount: float = 0.99) -> FiniteGame:
    """Two players name numbers in a lobby to pick one of three tables, then make a fair bet.

    Each names 0, 1 or 2. From `lobby`, a higher first number leads to `table1`, a tie to `table2`
    and a lower one to `table3`. All mean rewards are 0, so every policy is an equilibrium.

    Args:
        stake: The tables' stakes are 0, half of this, and this. Only simulation sees them.
        discount: The weight of the next step.
    """
    stake = finite_number("stake", stake)
    stakes = {"table1": 0.0, "table2": stake / 2, "table3": stake}

    def step(state: str, numbers: tuple[int, ...]) -> tuple[Any, ...]:
        if state in stakes:
            return (0, 0), "lobby", (stakes[state], -stakes[state])
        first, second = numbers
        return (0, 0), "table1" if first > second else "table2" if first == second else "table3"

    return from_rule(
        step,
        _uniform(["lobby", *stakes]),
        [range(3)] * 2,
        discount,
        players=("first", "second"),
        name="fair gamble",
        scene={"kind": "casino", "stakes": list(stakes.values())},
    )


def hunt(*, raid: float = 3.0, discount: float = 0.99) -> FiniteGame:
    """Three villagers guard or hunt; the village is raided while two or more are out.

    A state, `000` to `111`, tells who is out. Everyone gets 0.5 per guard, 0.1 per player who
    leaves and -0.5 per player who stays out. Leaving pays oneself 1, and staying out 0.5.

    Args:
        raid: What everyone loses in each step while two or more are out.
        discount: The weight of the next step.
    """
    raid = finite_number("raid", raid)

    def step(state: str, actions: tuple[str, ...]) -> tuple[Any, ...]:
        moves = [(was, action == "hunt") for was, action in zip(state, actions, strict=True)]
        leaves, stays_out = ("0", True), ("1", True)
        common = (
            0.5 * actions.count("guard") + 0.1 * moves.count(leaves) - 0.5 * moves.count(stays_out)
        ) - raid * (state.count("1") >= 2)
        rewards = [common + (move == leaves) + 0.5 * (move == stays_out) for move in moves]
        return rewards, "".join(str(int(goes)) for _, goes in moves)

    return from_rule(
        step,
        _uniform(["".join(bits) for bits in product("01", repeat=3)]),
        [("guard", "hunt")] * 3,
        discount,
        players=_THREE,
        name="hunt",
        scene={"kind": "village", "places": ["village", "forest"], "alarm": 2},
    )


def collect_and_explore(*, discovery: float = 1.0, discount: float = 0.99) -> FiniteGame:
    """Three players collect inside or explore; one explorer, drawn at random, is outside next.

    A state, `000`, `001`, `010` or `100`, tells who is outside. Everyone gets 0.3 per collector.

    Args:
        discovery: What everyone gets if someone inside explores.
        discount: The weight of the next step.
    """
    discovery = finite_number("discovery", discovery)
    outside = "100", "010", "001"

    def step(state: str, actions: tuple[str, ...]) -> tuple[Any, ...]:
        targets = [
            own
            for own, action in zip(outside, actions, strict=True)
            if action == "explore" and own != state
        ]
        reward = 0.3 * actions.count("collect") + discovery * bool(targets)
        return [reward] * 3, _uniform(targets or ["000"])

    return from_rule(
        step,
        _uniform(["000", *reversed(outside)]),
        [("collect", "explore")] * 3,
        discount,
        players=_THREE,
        name="collect and explore",
        scene={"kind": "village", "places": ["camp", "outside"], "alarm": None},
    )


def _uniform(states: Sequence[str]) -> dict[str, float]:
    return dict.fromkeys(states, 1 / len(states))
