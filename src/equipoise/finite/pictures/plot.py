"""A finite solution's figure: where play goes, what is played there, and who could gain."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from equipoise.core import objectives
from equipoise.core.arrays import Integers
from equipoise.core.concepts import Chosen
from equipoise.finite.game.floor import floor_of
from equipoise.finite.pictures.floor import band_height, draw_visits
from equipoise.finite.pictures.wording import (
    joint_text,
    likely_rows,
    shown_states,
    state_set,
)
from equipoise.finite.solution import FiniteSolution
from equipoise.report import style
from equipoise.report.facts import picture_title
from equipoise.report.style import BAD, FAINT, GOOD, INK, MUTED, colour, dress, literal
from equipoise.report.wording import player_name

_MOST_STATES, _MOST_ACTIONS, _MOST_REQUIREMENTS = 20, 10, 6
_LETTERS_PER_BAR = 78
_WIDTH = 11  # inches
_MARKED = style.COLOURS[5], style.COLOURS[1], style.COLOURS[2], style.COLOURS[3]


class _Requirement(NamedTuple):
    """A set of states whose share is asked for, and the level to hold it against."""

    states: Any
    words: str
    level: float | None


def figure(solution: FiniteSolution) -> Figure:
    game = (solution := solution.unrolled()).game
    title = picture_title(solution)
    tone = GOOD if solution.certified else BAD
    if len(game.states) == 1:
        return _one_state(solution, title, tone)
    states = shown_states(solution, _MOST_STATES)
    asked = list(_requirements(solution))[:_MOST_REQUIREMENTS]
    floor = floor_of(game.given.scene, len(game.given.states))
    heights = [0.55 + 0.3 * len(asked)] * bool(asked)
    heights += [*([band_height(floor, _WIDTH)] if floor else []), 1.3 + 0.3 * len(states)]
    picture = style.new_figure(_WIDTH, 0.6 + sum(heights) + 0.3 * bool(asked), title, tone)
    bands = picture.subfigures(len(heights), 1, squeeze=False, height_ratios=heights)[:, 0]
    if asked:
        _draw_requirements(bands[0].subplots(), solution, asked)
    shares, policy, gains = bands[-1].subplots(1, 3, sharey=True, width_ratios=[1, 2.3, 1.1])
    _draw_shares(shares, solution, states, asked)
    _draw_policy(policy, solution, states)
    _draw_gains(gains, solution, states)
    letters = 36 if game.given.horizon else 22  # with room for the step
    shares.set_yticks(range(len(states)), [literal(game.states[s], letters) for s in states])
    shares.set_ylim(len(states) - 0.4, -0.6)
    if floor:  # last, so that the other panels keep their places in `picture.axes`
        draw_visits(bands[-2], floor, solution, _WIDTH)
    return picture


def _requirements(solution: FiniteSolution) -> Iterator[_Requirement]:
    concept = solution.concept
    if solution.visitation is None or not isinstance(concept, Chosen):
        return
    terms = concept.objective.terms if concept.objective else ()
    alone = len(terms) == 1 and terms[0][0] == 1 and solution.bound is not None
    for weight, term in terms:
        aim, verb = ("target", "match") if weight > 0 else ("far from", "differ from")
        match term:
            case objectives.Safety(states) | objectives.Share(states):
                goal = "maximise" if term.maximised == (weight > 0) else "minimise"
                words = goal + (f"; bound {solution.bound:.3g}" if alone else "")
                yield _Requirement(states, words, solution.bound if alone else None)
            case objectives.Frequency(states, share):
                yield _Requirement(states, f"{aim} {share:g}", share)
            case objectives.Fairness(these, those):
                yield _Requirement(these, f"to {verb} the bar below", _share(solution, those))
                yield _Requirement(those, f"to {verb} the bar above", _share(solution, these))
    for limit, *_ in solution.limits:
        if isinstance(limit.objective, objectives.Safety | objectives.Share):
            side = "at most" if limit.relation == "<=" else "at least"
            yield _Requirement(limit.objective.states, f"{side} {limit.level:g}", limit.level)


def _share(solution: FiniteSolution, states: Any) -> float:
    assert solution.visitation is not None
    return float(solution.visitation[solution.game.states_named(states)].sum())


def _draw_requirements(axes: Any, solution: FiniteSolution, asked: list[_Requirement]) -> None:
    reach = 1e-3
    for place, (states, words, level) in enumerate(asked):
        share = _share(solution, states)
        axes.barh(place, share, 0.55, color=_MARKED[place % len(_MARKED)])
        if level is not None:
            axes.vlines(level, place - 0.42, place + 0.42, color=INK, linewidth=2)
        end = max(share, level or 0)
        axes.annotate(f"  {share:.4g}  ({words})", (end, place), va="center", size=9, color=INK)
        reach = max(reach, end)
    names = [literal(state_set(solution.game, own.states), 34) for own in asked]
    axes.set_yticks(range(len(asked)), names)
    axes.set(xlim=(0, 1.5 * reach), ylim=(len(asked) - 0.4, -0.6))
    dress(axes, "Share of time against the requirement", grid="x")


def _draw_shares(
    axes: Any, solution: FiniteSolution, states: Integers, asked: list[_Requirement]
) -> None:
    game, visitation = solution.game, solution.visitation
    tones = np.full(len(game.states), style.COLOURS[0], object)
    for place, own in reversed(list(enumerate(asked))):
        tones[game.states_named(own.states)] = _MARKED[place % len(_MARKED)]
    shares = (game.initial if visitation is None else visitation)[states]
    bars = axes.barh(range(len(states)), shares, 0.7, color=tones[states].tolist())
    axes.bar_label(bars, [f"{share:.3f}" for share in shares], padding=3, size=8, color=MUTED)
    axes.set_xlim(0, 1.35 * max(shares.max(), 1e-3))
    part = f", {len(states)} of {len(game.states):,} states" * (len(states) < len(game.states))
    if visitation is None:
        dress(axes, "Start", "probability" + part, grid="x")
    else:
        dress(axes, "Visitation", "share of time" + part, grid="x")


def _draw_policy(axes: Any, solution: FiniteSolution, states: Integers) -> None:
    game = solution.game
    numbers: dict[str, int] = {}
    unnamed: dict[str, int] = {}  # too narrow somewhere to carry their names
    axes.barh(range(len(states)), 1, 0.78, color=FAINT)
    for place, state in enumerate(states):
        rows = likely_rows(solution, state, _MOST_ACTIONS)
        names = [joint_text(game, row) for row in rows]
        chances = solution.policy_table[rows].clip(0, 1)
        starts = chances.cumsum() - chances
        tones = [_tint(numbers.setdefault(name, len(numbers))) for name in names]
        axes.barh(place, chances, 0.78, starts, color=tones, edgecolor="white", linewidth=0.8)
        for name, start, chance in zip(names, starts, chances, strict=True):
            if chance * _LETTERS_PER_BAR > min(len(name), 60):
                text = literal(name, 60)
                axes.text(start + chance / 2, place, text, ha="center", va="center", size=7.5)
            elif chance > 0.02:
                unnamed[name] = numbers[name]
    keys = [Patch(color=_tint(n), label=literal(name, 24)) for name, n in unnamed.items()]
    if keys:
        wide = max(1, min(6, _LETTERS_PER_BAR // (9 + min(24, max(map(len, unnamed))))))
        axes.legend(
            handles=keys[: 2 * wide], ncols=wide, fontsize=7.5, frameon=False, loc="lower right",
            bbox_to_anchor=(1, 1), borderaxespad=0, handlelength=1, columnspacing=1,
        )  # fmt: skip
    axes.set_xticks([0, 0.25, 0.5, 0.75])
    axes.set_xlim(0, 1)
    dress(axes, "Policy", f"probability of the actions of {', '.join(game.players)}", grid="")


def _tint(number: int) -> Any:
    """Pale enough to write on, and paler each time the colours run out."""
    strength = (0.5, 0.25, 0.38)[number // len(style.COLOURS) % 3]
    return 1 - strength * (1 - np.array(to_rgb(colour(number))))


def _gaps(solution: FiniteSolution) -> tuple[np.ndarray, float]:
    """Each state's and player's gap, and the floor to which the least are raised."""
    certificate = solution.certificate
    floor = certificate.tolerance * 1e-5
    return (certificate.gains / certificate.scales).clip(floor, 10), floor


def _draw_gains(axes: Any, solution: FiniteSolution, states: Integers) -> None:
    gaps, floor = _gaps(solution)
    players = solution.game.players
    for player, name in enumerate(players):
        places = np.arange(len(states)) + 0.6 * ((player + 0.5) / len(players) - 0.5)
        label = literal(player_name(name), 12) if player < len(style.COLOURS) else None
        axes.plot(gaps[states, player], places, "o", ms=4, color=colour(player), label=label)
    _gap_axis(axes, solution, floor)
    style.legend(axes, loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0, borderaxespad=0)


def _gap_axis(axes: Any, solution: FiniteSolution, floor: float) -> None:
    tolerance = solution.certificate.tolerance
    top = max(tolerance * 1e3, min(solution.certificate.gap, 10) * 10)
    axes.axvspan(tolerance, top, color=BAD, alpha=0.08, linewidth=0)
    axes.axvline(tolerance, color=BAD, linewidth=1, linestyle="--")
    axes.set(xscale="log", xlim=(floor / 3, top))
    ticks = [floor, tolerance] + [top / 10] * (top > tolerance * 1e4)
    axes.set_xticks(ticks, [f"≤{floor:.0e}", *(f"{tick:.2g}" for tick in ticks[1:])])
    axes.minorticks_off()
    dress(axes, "Who could gain", "gap (dashed: the tolerance)")


def _one_state(solution: FiniteSolution, title: str, tone: str) -> Figure:
    game = solution.game
    rows = likely_rows(solution, 0, _MOST_STATES)
    picture = style.new_figure(10, 1.7 + 0.3 * max(len(rows), len(game.players)), title, tone)
    policy, gains = picture.subplots(1, 2, width_ratios=[2, 1])
    bars = policy.barh(range(len(rows)), solution.policy_table[rows], 0.7, color=style.COLOURS[0])
    policy.bar_label(bars, fmt="%.3f", padding=3, size=8, color=MUTED)
    policy.set_yticks(range(len(rows)), [literal(joint_text(game, row), 40) for row in rows])
    policy.margins(x=0.1)
    policy.set_ylim(max(len(rows), 2) - 0.4, -0.6)
    dress(policy, "Policy", f"probability of the actions of {', '.join(game.players)}", grid="x")
    gaps, floor = _gaps(solution)
    players = range(len(game.players))
    gains.scatter(gaps[0], players, color=list(map(colour, players)), zorder=3)
    gains.set_yticks(players, [literal(name, 16) for name in game.players])
    gains.set_ylim(len(players) - 0.4, -0.6)
    _gap_axis(gains, solution, floor)
    return picture
