"""A continuous solution's figure: trajectories with bands and limits, the policy, and gains."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from equipoise.continuous.pictures.facts import players_of
from equipoise.core.errors import InputError
from equipoise.core.verbs import simulate
from equipoise.report import style
from equipoise.report.facts import picture_title
from equipoise.report.style import BAD, GOOD, INK, MUTED, colour, dress, literal
from equipoise.report.wording import player_name

if TYPE_CHECKING:
    from equipoise.continuous.game.game import ContinuousGame
    from equipoise.continuous.game.policies import Policy
    from equipoise.continuous.game.spaces import Box
    from equipoise.continuous.solution import ContinuousSolution

_RUNS, _MOST_LINES, _MOST_STEPS = 200, 8, 100


def figure(solution: ContinuousSolution) -> Figure:
    game = solution.game
    tone = GOOD if solution.certified else BAD
    if game is None:  # a loaded solution has no game to play in
        picture = style.new_figure(6, 3.6, picture_title(solution), tone)
        _draw_gains(picture.subplots(), solution)
        return picture
    if solution.plan is not None:
        from equipoise.continuous.pictures.plans import panels

        drawn = [*panels(game, solution.plan), lambda axes: _draw_gains(axes, solution)]
        across = 2 if len(drawn) <= 4 else 3
        down = -(-len(drawn) // across)
        picture = style.new_figure(1 + 5 * across, 3.4 * down, picture_title(solution), tone)
        for k, draw in enumerate(drawn):
            draw(picture.add_subplot(down, across, k + 1))
        return picture
    picture = style.new_figure(11, 6.6, picture_title(solution), tone)
    (states, actions), (policy, gains) = picture.subplots(2, 2)
    # Far enough that the rest of play weighs under one per cent.
    steps = int(np.clip(game.duration.steps_until(0.01), 10, _MOST_STEPS))
    steps = min(game.horizon or max(steps, game.period or 0), 10 * _MOST_STEPS)
    paths = simulate(game, solution.policy, steps=steps, runs=_RUNS)
    _draw_bands(states, "States", paths.states, state_names(game), game.states)
    _draw_bands(actions, "Actions", paths.actions, action_names(game), game.action_box)
    _draw_policy(policy, game, solution.policy, np.nanmean(paths.states, axis=(0, 1)))
    _draw_gains(gains, solution)
    return picture


def state_names(game: ContinuousGame) -> list[str]:
    return list(game.state_names)


def action_names(game: ContinuousGame) -> list[str]:
    return [
        f"{name}: {box.names[k]}" if box.names else name if box.size == 1 else f"{name} [{k}]"
        for name, box in zip(map(player_name, game.players), game.actions, strict=True)
        for k in range(box.size)
    ]


def _draw_bands(axes: Any, title: str, runs: np.ndarray, names: Sequence[str], box: Box) -> None:
    shown = min(len(names), _MOST_LINES)
    runs = runs[:, ~np.isnan(runs).all(axis=(0, 2))]  # where play has ended, they are NaN
    low, middle, high = np.nanpercentile(runs[:, :, :shown], [5, 50, 95], axis=0)
    for k in range(shown):
        axes.plot(middle[:, k], **style.line_style(k, names[k]))
        axes.fill_between(range(len(low)), low[:, k], high[:, k], color=colour(k), alpha=0.15, lw=0)
    # A limit far from all play would flatten the picture.
    reach = 3 * max(np.ptp([low, high]), np.abs(middle).max())
    limits = np.unique([box.low[:shown], box.high[:shown]])
    for number, limit in enumerate(limits[np.abs(limits - middle.mean()) <= reach]):
        axes.axhline(limit, color=BAD, linewidth=0.9, linestyle=":", label="limit" * (not number))
    part = f" (the first {shown} of {len(names)})" * (shown < len(names))
    dress(axes, f"{title}{part}: median, and 5% to 95% of runs", "step")
    style.legend(axes, ncols=1 + shown // 5)


def _draw_policy(axes: Any, game: ContinuousGame, policy: Policy, typical: np.ndarray) -> None:
    region, along = game.region, int(game.states.integer.argmin())  # a real entry if there is one
    levels = np.unique(region.at(np.linspace(0, 1, 80)[:, None])[:, along])
    typical = np.where(region.integer, typical.round(), typical)
    states = np.tile(typical.clip(region.low, region.high), (len(levels), 1))
    states[:, along], timed = levels, bool(game.horizon or game.period)
    names = action_names(game)
    try:
        actions = policy(states, 0 if timed else None)
    except InputError:
        axes.text(0.5, 0.5, "no action is feasible in part of the region", ha="center", color=MUTED)
    else:
        for k in range(min(len(names), _MOST_LINES)):
            axes.plot(levels, actions[:, k], **style.line_style(k, names[k]))
    held = ", with the other states at their mean along play" * (game.states.size > 1)
    dress(
        axes, "Policy" + " at step 0" * timed, literal(game.state_names[along], 40) + held, "action"
    )
    style.legend(axes, ncols=1 + min(len(names), _MOST_LINES) // 5)


def _draw_gains(axes: Any, solution: ContinuousSolution) -> None:
    is_nash = solution.concept.independent
    closed = solution.certificate if is_nash else solution.at_hand("closed_loop")
    certificate = solution.certificate if closed is None else closed
    names = ["the potential"] if closed is None else list(map(player_name, players_of(solution)))
    order = np.argsort(-certificate.gains, kind="stable")[:_MOST_LINES]
    gains, places = np.nan_to_num(certificate.gains[order], posinf=0), np.arange(len(order))
    bars = axes.barh(places, gains, 0.55, color=GOOD if certificate.holds else BAD)
    axes.bar_label(bars, [f"{gain:.3g}" for gain in certificate.gains[order]], padding=3, size=9)
    if solution.game is not None:
        allowed = certificate.tolerance * certificate.spreads[order] * solution.game.duration.length
        axes.vlines(allowed, places - 0.4, places + 0.4, INK, "--", label="tolerance")
        style.legend(axes, loc="lower right")
    axes.set_yticks(places, [literal(names[player], 16) for player in order])
    axes.set_ylim(max(len(order) + 0.5, 3) - 0.4, -0.6)
    axes.margins(x=0.18)
    axes.set_xlim(left=0)
    verdict = "certified" if certificate.holds else "not certified"
    verdict += " as a Nash equilibrium" * (closed is not None and solution.plan is None)
    part = f"; the {len(order)} largest of {len(names):,} players" * (len(order) < len(names))
    dress(axes, f"Who could gain: {verdict}", f"best gain found from the start{part}", grid="x")
