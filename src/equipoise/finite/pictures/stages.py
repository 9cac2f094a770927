"""Stages for finite games. Each draws its backdrop and says where its tokens stand in a state."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.patches import Circle, FancyArrowPatch, FancyBboxPatch, Rectangle

from equipoise.core.verbs import simulate
from equipoise.finite import evaluation
from equipoise.finite.game.floor import floor_of
from equipoise.finite.pictures.floor import BARE, draw_marks, piece_names
from equipoise.finite.pictures.wording import joint_text
from equipoise.finite.solution import FiniteSolution
from equipoise.report.animation import Show
from equipoise.report.style import BAD, FAINT, INK, MUTED, colour, literal
from equipoise.report.wording import player_name

if TYPE_CHECKING:
    from equipoise.finite.game.game import FiniteGame

_WHOLE_GRAPH = 14  # a game with more states shows only those that the run visits
_GRASS, _SAND, _WOOD = "#e3f1df", "#f7efdd", "#b08a5a"


class _Stage(NamedTuple):
    """`places(state)` is (K, 2); `tokens` holds each one's letter, colour and size."""

    places: Callable[[int], Any]
    tokens: Sequence[tuple[str, str, float]]
    remark: Callable[[int], str] = lambda state: ""


def show(axes: Any, solution: FiniteSolution, steps: int, seed: int) -> Show:
    game = solution.game
    states, next_states, rows, rewards = _run(solution, steps, seed)
    scene = game.scene or {}
    draw = {"village": _village, "casino": _casino, "grid": _grid}.get(scene.get("kind", ""))
    stage = draw(axes, scene, game) if draw else _graph(axes, solution, states + next_states)
    axes.set_aspect("equal")
    axes.set_title(" ", size=10)  # room for the caption
    caption = axes.text(0.5, 1.02, "", transform=axes.transAxes, ha="center", size=9.5, color=INK)
    remark = axes.text(0.5, 0, "", transform=axes.transAxes, ha="center", va="top", color=BAD)
    for text in caption, remark:
        text.set_in_layout(False)
    discs = [
        axes.plot(0, 0, "o", ms=size, color=tone, mec=INK if not letter else "white", mew=1.2)[0]
        for letter, tone, size in stage.tokens
    ]
    letters = [
        axes.text(
            0,
            0,
            literal(letter),
            ha="center",
            va="center_baseline",
            color="white",
            weight="bold",
            size=0.48 * size,
        )
        for letter, _, size in stage.tokens
    ]

    def pose(step: int, part: float) -> list[Any]:
        state, after = states[step], next_states[step]
        here, there = (
            np.array(stage.places(s), float) for s in (state, state if after < 0 else after)
        )
        there = np.where(np.isnan(there), here, there)  # a piece that leaves the floor
        eased = part * part * (3 - 2 * part)
        for disc, letter, (x, y) in zip(discs, letters, here + eased * (there - here), strict=True):
            disc.set_data([x], [y])
            letter.set_position((x, y))
        played = f"step {step + 1}, in {game.states[state]}: {joint_text(game, rows[step])}"
        caption.set_text(literal(played, 62))
        remark.set_text("this run is over; another follows" if after < 0 else stage.remark(state))
        return [
            *(part for token in zip(discs, letters, strict=True) for part in token),
            caption,
            remark,
        ]

    totals = np.vstack([np.zeros(len(game.players)), rewards.cumsum(axis=0)])
    return Show(pose, 4, totals, list(map(player_name, game.players)), "Rewards so far", pause=0.6)


def _run(
    solution: FiniteSolution, steps: int, seed: int
) -> tuple[list[int], list[int], list[int], np.ndarray]:
    """Each step's state, next state, row and rewards; after an end, -1, another run follows."""
    game = solution.game
    paths = simulate(game, solution.policy, steps=steps, runs=steps, seed=seed)
    # A state that play never leaves is shown once.
    final = evaluation.chain(game, _mean_policy(solution)).diagonal() > 1 - 1e-9
    visited = paths.states.copy()
    visited[:, 1:][final[visited[:, :-1]] & (len(final) > 1)] = -1
    visited[:, game.horizon or steps + 1 :] = -1
    runs, times = (index[:steps] for index in np.nonzero(visited[:, :-1] >= 0))
    states = visited[runs, times].tolist()
    rows = [
        int(game.offsets[state] + np.ravel_multi_index(actions, game.action_counts[state]))
        for state, actions in zip(states, paths.actions[runs, times], strict=True)
    ]
    return states, visited[runs, times + 1].tolist(), rows, paths.rewards[runs, times]


def _mean_policy(solution: FiniteSolution) -> np.ndarray:
    """(rows,), over the steps of a horizon."""
    return np.asarray(solution.policy_table.reshape(solution.game.horizon or 1, -1).mean(axis=0))


def _players(names: Sequence[str], size: float) -> list[tuple[str, str, float]]:
    return [(name[:1].upper() or " ", colour(i), size) for i, name in enumerate(names)]


def _area(axes: Any, x: float, y: float, width: float, height: float, tone: str, name: str) -> None:
    outline = "round,pad=0,rounding_size=0.25"
    axes.add_patch(FancyBboxPatch((x, y), width, height, outline, fc=tone, ec=FAINT))
    axes.text(x + width / 2, y + height - 0.2, literal(name), ha="center", va="top", color=MUTED)


def _village(axes: Any, scene: Mapping[str, Any], game: FiniteGame) -> _Stage:
    """Two places; each digit of a state's label tells where one player is."""
    inside, outside = scene["places"]
    _area(axes, 0, 0, 4.4, 6, _SAND, inside)
    _area(axes, 5, 0, 4.4, 6, _GRASS, outside)
    for y in 1.1, 2.7, 4.3:
        axes.add_patch(Rectangle((0.55, y - 0.45), 0.9, 0.65, color="#e2cfa6"))
        axes.fill([0.35, 1.0, 1.65], [y + 0.2, y + 0.75, y + 0.2], color=_WOOD)
        for x, lift in (7.8, -0.3), (8.7, 0.1):
            axes.add_patch(Rectangle((x - 0.06, y + lift - 0.5), 0.12, 0.3, color=_WOOD))
            axes.fill([x - 0.4, x, x + 0.4], np.add([-0.25, 0.8, -0.25], y + lift), color="#6fae74")
    axes.set(xlim=(-0.1, 9.5), ylim=(-0.1, 6.1))

    def places(state: int) -> list[tuple[float, float]]:
        return [(2.9 + 3.4 * int(out), 4.3 - 1.6 * i) for i, out in enumerate(game.states[state])]

    def remark(state: int) -> str:
        raided = scene["alarm"] and game.states[state].count("1") >= scene["alarm"]
        return f"the {inside} is raided" if raided else ""

    return _Stage(places, _players(game.players, 28), remark)


def _casino(axes: Any, scene: Mapping[str, Any], game: FiniteGame) -> _Stage:
    """The lobby, which is state 0, under a row of tables."""
    _area(axes, 2.6, 0, 4.2, 2.2, _SAND, "lobby")
    centres = [(4.7, 0.85)]
    for table, stake in enumerate(scene["stakes"]):
        x = 1.5 + 3.2 * table
        _area(axes, x - 1.5, 3, 3, 3, _GRASS, f"table {table + 1}: stake {stake:g}")
        axes.add_patch(Circle((x, 4.2), 0.55, fc="#3f8f5b", ec=_WOOD, lw=3))
        centres.append((x, 4.2))
    axes.set(xlim=(-0.1, 9.5), ylim=(-0.1, 6.1))
    seats = np.array([(-1.0, 0), (1.0, 0)])
    return _Stage(lambda state: centres[state] + seats, _players(game.players, 24))


def _grid(axes: Any, scene: Mapping[str, Any], game: FiniteGame) -> _Stage:
    """A floor with its marks, and each player's targets in its colour."""
    floor, ball = floor_of(scene, len(game.states)), scene.get("ball")
    assert floor is not None
    rows, columns = floor.shape
    axes.add_patch(Rectangle((-0.5, -0.5), columns, rows, fc=_GRASS if ball else BARE))
    for player, cells in enumerate(floor.targets):
        for row, column in cells:
            corner = column - 0.5, row - 0.5
            axes.add_patch(Rectangle(corner, 1, 1, fc=colour(player), alpha=0.3, lw=0))
    draw_marks(axes, floor)
    margin = 1.55 if ball else 0.55
    axes.set(xlim=(-margin, columns - 1 + margin), ylim=(rows - 0.45, -0.55))
    size = min(30, 125 / max(rows, 0.7 * (columns + 2 * bool(ball))))

    def places(state: int) -> np.ndarray:
        cells = floor.positions[state, :, ::-1].copy()
        if len(cells) > 1 and (cells == cells[0]).all():
            cells[:, 0] += np.linspace(-0.17, 0.17, len(cells))
        return np.vstack([cells, cells[ball[state]] + 0.27]) if ball else cells

    def remark(state: int) -> str:
        return "on a hazard" * bool((floor.positions[state, :, None] == floor.hazards).all(2).any())

    pieces = _players(piece_names(floor, game.players), size)
    return _Stage(places, pieces + [("", "white", size / 2.4)] * bool(ball), remark)


def _graph(axes: Any, solution: FiniteSolution, visited: list[int]) -> _Stage:
    """States on a ring, joined by the moves that the policy makes, thicker where likelier."""
    game = solution.game
    few = len(game.states) <= _WHOLE_GRAPH
    nodes = list(range(len(game.states))) if few else [s for s in dict.fromkeys(visited) if s >= 0]
    angles = np.pi - 2 * np.pi * np.arange(len(nodes)) / len(nodes)
    ring = np.column_stack([1.35 * np.cos(angles), np.sin(angles)]) * (len(nodes) > 1)
    spots = dict(zip(nodes, ring, strict=True))
    size, policy = min(26, 260 / len(nodes)), _mean_policy(solution)
    for state, (x, y) in spots.items():
        rows = slice(*game.offsets[state : state + 2])
        chances = (policy[rows] @ game.transitions[rows])[nodes]
        for place in np.argsort(-chances)[:4]:
            if chances[place] >= 0.01 and nodes[place] != state:
                axes.add_patch(
                    FancyArrowPatch(
                        (x, y), ring[place], arrowstyle="-|>", connectionstyle="arc3,rad=0.12",
                        mutation_scale=11, shrinkA=size / 2, shrinkB=size / 2 + 1,
                        lw=0.5 + 2 * chances[place], color="#a9b3be",
                    )
                )  # fmt: skip
        stays = 4 * chances[nodes.index(state)]
        axes.plot(x, y, "o", ms=size, mfc="#eef2f6", mec="#a9b3be", mew=1 + stays)
        outward = np.array([x / 1.35, y if len(nodes) > 1 else 1]) * (size / 2 + 5)
        axes.annotate(
            literal(game.states[state], 12), (x, y), outward, textcoords="offset points", size=8,
            ha=("right", "center", "left")[1 + (x > 0.3) - int(x < -0.3)],
            va=("top", "center", "bottom")[1 + (outward[1] > 6) - int(outward[1] < -6)],
        )  # fmt: skip
    axes.set(xlim=(-2.15, 2.15), ylim=(-1.35, 1.35))
    return _Stage(lambda state: [spots[state]], [(" ", colour(5), 0.7 * size)])
