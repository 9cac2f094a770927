"""A continuous game's solution in words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from equipoise.continuous.game.spaces import shown_with
from equipoise.continuous.pictures.feedback import policy_tables
from equipoise.core.concepts import PotentialOptimum
from equipoise.report.facts import Facts, Table, gap_text, headline, method_lines
from equipoise.report.wording import counted, figure, player_name

if TYPE_CHECKING:
    from equipoise.continuous.certify.certificate import ContinuousCertificate
    from equipoise.continuous.game.game import ContinuousGame
    from equipoise.continuous.solution import ContinuousSolution

_UNCHECKED = "not checked, so a player may gain; ask with --closed-loop, or solution.closed_loop"


def facts(solution: ContinuousSolution, rows: int) -> Facts:
    game, certificate = solution.game, solution.certificate
    players = players_of(solution)
    lines = [] if game is None else [("Game", game_text(game))]
    if isinstance(solution.concept, PotentialOptimum):
        lines += [
            ("Gap", gap_text(certificate)),
            ("Gain", f"the best other policy found gains {certificate.gain:.3g} in potential"),
            *_validity_lines(certificate),
        ]
    elif solution.plan is not None:
        if np.isfinite(certificate.gain):
            lines += [("Gap", gap_text(certificate)), ("Gain", _gain_text(certificate, players))]
        lines += _validity_lines(certificate)
    else:
        lines += certificate_lines(certificate, players, game)
    if solution.objective is not None:
        text = f"{figure(solution.objective)} (standard error {solution.objective_error or 0:.2g})"
        if (bound := solution.at_hand("bound")) is not None:
            text += f", bound {figure(bound)}"
        lines.append(("Objective", f"the potential's value is {text}"))
    gains: np.ndarray | None = certificate.gains
    if isinstance(solution.concept, PotentialOptimum):
        closed = solution.at_hand("closed_loop")
        settled = closed is not None and (closed.holds or closed.gap > closed.tolerance)
        gains = closed.gains if settled else None
        if settled:
            verdict = "also a Nash equilibrium" if closed.holds else "NOT a Nash equilibrium"
            text = f"{verdict}: {_gain_text(closed, players)}; gap {gap_text(closed)}"
        else:
            text = _UNCHECKED if closed is None else f"not certified: {closed.defect}"
        lines.append(("Closed loop", text))
    part = f" ({rows} of {len(players)} players)" * (len(players) > rows)
    columns = {
        "player": players,
        "value": list(map(figure, solution.values)),
        "standard error": [figure(error, 2) for error in solution.value_errors],
    }
    if solution.plan is not None:
        del columns["standard error"]
        gains = certificate.gains if np.isfinite(certificate.gain) else None
    if gains is not None:
        columns["could gain"] = [figure(gain, 3) for gain in gains]
    if game is not None:
        first = solution.policy.actions(game.inner.initial[None])[0]
        columns["first action"] = [
            shown_with(box.names, first[game.owners == i], 4) for i, box in enumerate(game.actions)
        ]
    cells = list(zip(*columns.values(), strict=True))[:rows]
    table = Table("From the start" + part, list(columns), cells)
    tables = [table, *policy_tables(solution.policy, rows)]
    return Facts(headline(solution), solution.certified, lines + method_lines(solution), tables)


def players_of(solution: ContinuousSolution) -> Sequence[str]:
    if (layout := solution.policy.layout) and len(layout.players) == len(solution.values):
        return layout.players
    return [str(player) for player in range(len(solution.values))]


def game_text(game: ContinuousGame) -> str:
    sizes = counted(game.states.size, "state variable"), counted(len(game.players), "player")
    text = f"{', '.join(sizes)}, discount {game.discount:.12g}"
    if game.clock is not None and game.clock.timed:
        text += f", a {game.clock.kind} of {counted(game.clock.steps, 'step')}"
    return f"{game.name}: " * bool(game.name) + text


def certificate_lines(
    certificate: ContinuousCertificate, players: Sequence[str], game: ContinuousGame | None = None
) -> list[tuple[str, str]]:
    """A Nash certificate's findings."""
    state = shown_with(game.states.names if game else None, certificate.worst_state, 4)
    worst = f"{certificate.worst_gain:.3g}, from the state {state}"
    worst += f" at step {certificate.worst_step}" * (certificate.worst_step is not None)
    return [
        ("Gap", gap_text(certificate)),
        ("Gain", _gain_text(certificate, players)),
        ("Worst gain", worst),
        *_validity_lines(certificate),
    ]


def _gain_text(certificate: ContinuousCertificate, players: Sequence[str]) -> str:
    who = player_name(players[certificate.player])
    return f"{who} could gain {certificate.gain:.3g} from the start"


def _validity_lines(certificate: ContinuousCertificate) -> list[tuple[str, str]]:
    broken = np.maximum(certificate.violation, 0)
    return [
        *([("Defect", certificate.defect)] if certificate.defect else []),
        ("Constraints", f"the worst breach is {broken:.3g}" if broken else "none is broken"),
        ("Covers", certificate.covers),
    ]
