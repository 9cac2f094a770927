"""The panels of a plan: paths in the plane, a shared constraint, and one for each quantity."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.plans import Play, played
from equipoise.continuous.open_loop.problem import problem_of
from equipoise.core.arrays import Floats, Integers
from equipoise.report import style
from equipoise.report.style import BAD, INK, colour, dress, literal
from equipoise.report.wording import player_name

_MOST_NAMED, _MOST_LINES, _MOST_QUANTITIES = 8, 200, 4
Panel = Callable[[Any], None]


def panels(game: ContinuousGame, table: Floats) -> list[Panel]:
    play, found = played(game, table), list[Panel]()
    states = _quantities(game.states.names, _state_places(game), "state")
    if (points := plane(game)) is not None:
        found.append(partial(draw_paths, game=game, tracks=play.states[:, points]))
        states = {name: own for name, own in states.items() if not np.isin(own, points).all()}
    if problem_of(game).shared.any():
        found.append(partial(_draw_shared, game=game, play=play))
    places = np.concatenate([np.arange(box.size) for box in game.actions])
    actions = _quantities(game.action_names, places, "action")
    movers = [player_name(game.players[owner]) for owner in game.owners]
    for groups, series, names, box in (
        (states, play.states, game.state_names, game.states),
        (actions, play.actions, movers, game.action_box),
    ):
        for k, (title, entries) in enumerate(list(groups.items())[:_MOST_QUANTITIES]):
            if len(groups) > _MOST_QUANTITIES and k == _MOST_QUANTITIES - 1:
                title += f" ({len(groups) - k - 1} more quantities are left out)"
            labels, ends = [names[e] for e in entries], [box.low[entries], box.high[entries]]
            lines = title, series[:, entries], labels, np.array(ends), series is play.actions
            found.append(partial(_draw_quantity, *lines))
    return found


def plane(game: ContinuousGame) -> Integers | None:
    """(K, 2): the entries of the state that are places.

    They are those named x and y. Without names, they are the first two of each player's share of
    the state, if the players meet in a constraint that is not linear, as a least distance is.
    """
    if game.states.names:
        groups = _quantities(game.states.names, _state_places(game), "state")
        x, y = (groups.get(name, ()) for name in "xy")
        return np.column_stack([x, y]) if len(x) == len(y) > 0 else None
    problem, places = problem_of(game), _state_places(game)
    if places.max() > 0 and problem.tape.bent[problem.constraints][problem.shared].any():
        return np.column_stack([np.flatnonzero(places == k) for k in (0, 1)])
    return None


def draw_paths(axes: Any, game: ContinuousGame, tracks: Floats) -> None:
    """`tracks` is (T + 1, K, 2)."""
    count = tracks.shape[1]
    names = game.players if count == len(game.players) else map(str, range(count))
    for k, name in zip(range(min(count, _MOST_LINES)), names, strict=False):
        label = literal(player_name(name), 18) if count <= _MOST_NAMED else None
        axes.plot(*tracks[:, k].T, ".-", color=colour(k), ms=3, lw=1.2, label=label)
        axes.plot(*tracks[0, k], "o", color=colour(k), mfc="white")
    axes.set_aspect("equal", "datalim")
    dress(axes, f"Paths{_part(count)}: from the rings, a dot a step", grid="both")
    style.legend(axes, ncols=1 + count // 5)


def _state_places(game: ContinuousGame) -> Integers:
    """Each entry's place in its player's share of the state, if that splits evenly."""
    size, players = game.states.size, len(game.players)
    return np.arange(size) % (size if size % players else size // players)


def _quantities(
    names: Sequence[str | None] | None, places: Integers, noun: str
) -> dict[str, list[int]]:
    """Entries whose names differ only in a number have one unit, as have those in one place."""
    groups: dict[str, list[int]] = {}
    for entry, place in enumerate(places):
        stem = re.sub(r"[\s_\[\]]*\d+\]?$", "", (names[entry] if names else None) or "")
        groups.setdefault(stem or noun + f" {place}" * bool(places.any()), []).append(entry)
    return groups


def _part(count: int) -> str:
    return f" (the first {_MOST_LINES} of {count:,})" * (count > _MOST_LINES)


def _draw_quantity(
    title: str, series: Floats, names: Sequence[str], ends: Floats, held: bool, axes: Any
) -> None:
    look = {"drawstyle": "steps-mid" if held else "default"}
    if len(names) <= _MOST_NAMED:
        for k, name in enumerate(names):
            axes.plot(series[:, k], **style.line_style(k, name), **look)
    else:
        axes.plot(series[:, :_MOST_LINES], color=colour(0), lw=0.6, alpha=0.25, **look)
        axes.plot(series.mean(axis=1), color=INK, label=f"mean of {len(names):,}", **look)
    finite = np.nan_to_num(series, posinf=0, neginf=0)
    near = np.unique(ends[np.abs(ends - finite.mean()) <= 2 * np.ptp(finite)])
    for k, limit in enumerate(near[:_MOST_NAMED]):
        axes.axhline(limit, color=BAD, linewidth=0.9, linestyle=":", label="limit" * (not k))
    dress(axes, title[:1].upper() + title[1:] + _part(len(names)), "step")
    style.legend(axes, ncols=1 + min(len(names), _MOST_NAMED) // 5)


def _draw_shared(axes: Any, game: ContinuousGame, play: Play) -> None:
    """The tightest shared constraint, with those that have its limit: the constant in it."""
    problem = problem_of(game)
    shared, units = problem.shared, problem.units.constraints
    limits = -problem.tape.levels[2 * problem.constraints] * units
    rooms = np.where(shared, np.nan_to_num(-play.constraints / units), np.inf).min(axis=0)
    order = np.argsort(rooms, kind="stable")[: shared.any(axis=0).sum()]
    alike = [k for k in order if np.allclose(limits[:, k], limits[:, order[0]])][:_MOST_NAMED]
    used = np.where(shared, play.constraints + limits, np.nan)[:, alike]
    limit = np.where(shared[:, alike].any(axis=1), limits[:, order[0]], np.nan)
    sign = -1 if np.nanmax(limit) < 0 else 1
    for k, constraint in enumerate(alike):
        axes.plot(
            sign * used[:, k], marker=".", ms=3, **style.line_style(k, f"constraint {constraint}")
        )
    word = "upper" if sign > 0 else "lower"
    axes.plot(sign * limit, "_:", color=BAD, linewidth=1.2, label=f"{word} limit")
    part = f"s: the tightest {len(alike)} of {len(order):,}" * (len(alike) < len(order))
    dress(axes, "Shared constraint" + (part or "s" * (len(alike) > 1)), "step")
    style.legend(axes, ncols=1 + len(alike) // 5)
