"""Stages for continuous games: relays, paths in the plane, or a bar for each action."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.patches import Rectangle

from equipoise.continuous.pictures.plot import action_names, state_names
from equipoise.core.verbs import simulate
from equipoise.report.animation import Show
from equipoise.report.style import FAINT, INK, MUTED, colour, dress, literal

if TYPE_CHECKING:
    from equipoise.continuous.game.game import ContinuousGame
    from equipoise.continuous.solution import ContinuousSolution

_MOST_BARS, _PACKETS = 16, 4
Pose = Callable[[int, float], Sequence[Any]]


def show(axes: Any, solution: ContinuousSolution, steps: int, seed: int) -> Show:
    game = solution.game
    assert game is not None
    paths = simulate(game, solution.policy, steps=steps, runs=1, seed=seed)
    played = int((~np.isnan(paths.actions[0, :, 0])).sum())
    # Once play has ended, the last state stays and nobody acts.
    last = played - int(np.isnan(paths.states[0, played, 0]))
    states, actions = (
        paths.states[0, np.arange(steps + 1).clip(max=last)],
        np.nan_to_num(paths.actions[0]),
    )
    if (game.scene or {}).get("kind") == "network":
        names = [f"relay {k + 1}" for k in range(game.states.size)]
        return Show(_network(axes, game, states, actions), 4, states, names, "Batteries", 0.25)
    if solution.plan is not None:
        from equipoise.continuous.pictures.plans import plane

        if (points := plane(game)) is not None:
            pose, names = _driving(axes, game, states[:, points]), action_names(game)
            return Show(pose, 3, np.vstack([actions, actions[-1]]), names, "Actions", 1 / 3)
    return Show(_bars(axes, game, actions), 1, states, state_names(game), "States", 0.5)


def _network(axes: Any, game: ContinuousGame, charges: np.ndarray, flows: np.ndarray) -> Pose:
    """Users on the left, their destinations on the right, and relays as batteries between."""
    users, relays = len(game.players), game.states.size
    users_at, relays_at = (1 - (np.arange(count) + 0.5) / count for count in (users, relays))
    size = min(24, 170 / users)
    for user, y in enumerate(users_at):
        axes.plot(0, y, "o", ms=size, color=colour(user))
        axes.plot(1, y, "s", ms=0.85 * size, color=colour(user))
    for x, name in (0, "users"), (0.5, "relays"), (1, "destinations"):
        axes.text(x, 1.03, name, ha="center", color=MUTED)
    height = min(0.22, 0.7 / relays)
    cells = [
        [
            axes.add_patch(Rectangle((0.46, y - height / 2), 0.08, height, **look))
            for look in ({"fc": "white", "ec": INK}, {"fc": colour(2), "lw": 0})
        ]
        for y in relays_at
    ]
    lines = []
    for user, relay, destination in (game.scene or {})["paths"]:
        lane = relays_at[relay] + height * (0.5 - (user + 0.5) / users)
        ends = (0.04, users_at[user]), (0.96, users_at[destination])
        lines.append(np.array([ends[0], (0.455, lane), (0.545, lane), ends[1]]))
    tones = [colour(user) for user in game.owners]
    axes.add_collection(LineCollection(lines, colors=FAINT, linewidths=0.8, zorder=0))
    links = axes.add_collection(LineCollection(lines, colors=tones, alpha=0.45))
    packets = axes.scatter(
        *np.zeros((2, _PACKETS * len(lines))), c=np.repeat(tones, _PACKETS), lw=0
    )
    axes.set(xlim=(-0.08, 1.14), ylim=(0, 1.1))
    widths = size / 3 * flows.clip(0) / max(flows.max(), 1e-12)

    def pose(step: int, part: float) -> list[Any]:
        links.set_linewidth(widths[step])
        shares = (np.arange(_PACKETS) + part) / _PACKETS
        packets.set_offsets(np.vstack([_along(line, shares) for line in lines]))
        packets.set_sizes(np.repeat(1.6 * widths[step] ** 2, _PACKETS))
        charge = charges[step] + part * (charges[step + 1] - charges[step])
        for (_, level), share in zip(cells, charge / game.states.high, strict=True):
            level.set_height(height * share)
        return [links, packets, *(part for cell in cells for part in cell)]

    return pose


def _driving(axes: Any, game: ContinuousGame, tracks: np.ndarray) -> Pose:
    """A disc for each of the `tracks` (steps + 1, K, 2)."""
    from equipoise.continuous.pictures.plans import draw_paths

    axes.set_axis_on()
    draw_paths(axes, game, tracks)
    discs = axes.scatter(*tracks[0].T, s=90, c=list(map(colour, range(tracks.shape[1]))), zorder=3)

    def pose(step: int, part: float) -> list[Any]:
        discs.set_offsets(tracks[step] + part * (tracks[step + 1] - tracks[step]))
        return [discs]

    return pose


def _along(line: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The points that lie these shares of the way along a line."""
    lengths = np.append(0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum())
    return np.column_stack([np.interp(shares * lengths[-1], lengths, axis) for axis in line.T])


def _bars(axes: Any, game: ContinuousGame, actions: np.ndarray) -> Pose:
    names = action_names(game)[:_MOST_BARS]
    shown = actions[:, : len(names)]
    bars = axes.barh(range(len(names)), shown[0], 0.6, color=list(map(colour, game.owners)))
    axes.update_datalim([(shown.min(), 0), (shown.max(), 0)])
    axes.set_yticks(range(len(names)), [literal(name, 16) for name in names])
    axes.set_axis_on()
    axes.invert_yaxis()
    dress(axes, "Actions", grid="x")

    def pose(step: int, _part: float) -> Sequence[Any]:
        for bar, action in zip(bars, shown[step], strict=True):
            bar.set_width(action)
        return bars

    return pose
