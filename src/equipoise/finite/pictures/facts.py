"""A finite game's solution in words."""

from __future__ import annotations

import numpy as np

from equipoise.core.concepts import Chosen, Correlated, Logit, constraints_of
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.pictures.wording import joint_text, likely_rows, objective_text, shown_states
from equipoise.finite.solution import FiniteSolution
from equipoise.report.facts import Facts, Table, gap_text, headline, method_lines
from equipoise.report.wording import counted, figure

_ACTIONS_OF_A_STATE = 4


def facts(solution: FiniteSolution, rows: int) -> Facts:
    lines, solution = [("Game", game_text(solution.game))], solution.unrolled()
    game, certificate = solution.game, solution.certificate
    if certificate.defect:
        lines.append(("Defect", certificate.defect))
    if not np.isfinite(certificate.gain):  # what is no distribution has no values either
        return Facts(headline(solution), False, lines, [])
    lines += [("Gap", gap_text(certificate)), ("Gain", _gain_text(solution))]
    lines += _objective_lines(solution) + method_lines(solution)
    states = shown_states(solution, rows).tolist()
    part = f" ({len(states)} of {len(game.states):,} states)" * (len(states) < len(game.states))
    most = max(_ACTIONS_OF_A_STATE, 2 * rows // len(states))
    policy = _strategies if solution.concept.independent and certificate else _joint_policy
    tables = [
        Table("Values" + part, *_values(solution, states)),
        Table("Policy" + part, *policy(solution, states, most)),
    ]
    return Facts(headline(solution), solution.certified, lines, tables)


def game_text(game: FiniteGame) -> str:
    discounts = ", ".join(map(figure, np.atleast_1d(game.discount), [12] * len(game.players)))
    text = f"{counted(len(game.states), 'state')}, {counted(len(game.players), 'player')}, "
    text += f"discount {discounts}" + f", horizon {game.horizon}" * bool(game.horizon)
    text += " with terminal rewards" * (game.terminal is not None)
    if game.can_end:
        row = int(game.ending.argmax())
        text += (
            f"; play can end after {np.count_nonzero(game.ending):,} of "
            f"{counted(len(game.ending), 'joint action')}, with a chance of "
            f"{game.ending[row]:.3g} after ({joint_text(game, row)}) in "
            f"{game.states[game.row_states[row]]}"
        )
    return f"{game.name}: {text}" if game.name else text


def _gain_text(solution: FiniteSolution) -> str:
    game, certificate = solution.game, solution.certificate
    player, state = certificate.player, certificate.state
    if constraints_of(solution.concept):
        who = f"player {game.players[player]} could gain {certificate.gains[state, player]:.3g}"
        who = who if certificate.gain else "no player gains"
        return f"{who} from the start, within the constraints"
    if not certificate.gain:
        return "no player gains by deviating, in any state"
    text = (
        f"player {game.players[player]} could gain {certificate.gains[state, player]:.3g} "
        f"from state {game.states[state]}"
    )
    if certificate.gap <= certificate.tolerance:
        return f"{text}, and nobody more"
    if isinstance(solution.concept, Logit):
        return f"{text}, shocks included"
    own, replies = game.actions[state][player], certificate.deviation[state]
    chances = _marginal(solution, state, player)
    changed = chances * (replies != np.arange(len(own)))
    if not changed.any():
        return f"{text}, by deviating in later states"
    told = int(changed.argmax())
    when = f" when told {own[told]}" * isinstance(solution.concept, Correlated)
    return f"{text}, starting with {own[replies[told]]}{when}"


def _objective_lines(solution: FiniteSolution) -> list[tuple[str, str]]:
    game, concept = solution.game, solution.concept
    if isinstance(concept, Logit):
        return [("Shocks", f"Gumbel, of scale {concept.scale:g}; the values include them")]
    if not isinstance(concept, Chosen):
        return []
    lines = []
    if concept.objective is not None and solution.objective is not None:
        text = figure(solution.objective)
        if solution.bound is not None:
            proof = "optimal" if solution.optimal else "not proved optimal"
            text += f", bound {figure(solution.bound)}: {proof}"
        goal = "maximise" if concept.objective.maximised else "minimise"
        lines += [
            ("Goal", f"{goal} {objective_text(game, concept.objective)}"),
            ("Objective", text),
        ]
    if solution.looser:
        offers = (f"{figure(o.objective)} within {o.tolerance:.0e}" for o in solution.looser)
        lines.append(("Looser", f"a looser tolerance would reach {', or '.join(offers)}"))
    for place, (limit, reached, met) in enumerate(solution.limits):
        side = "at most" if limit.relation == "<=" else "at least"
        verdict = "met" if met else f"NOT MET, at {figure(reached, 9)}"
        text = f"{objective_text(game, limit.objective)} {side} {limit.level:g}: {verdict}"
        lines.append(("Limit" if place < len(concept.subject_to) else "Constraint", text))
    return lines


def _values(solution: FiniteSolution, states: list[int]) -> tuple[list[str], list[list[str]]]:
    game, shares = solution.game, solution.visitation
    # Rounding errors far below a player's least scale would only clutter the table.
    noise = 1e-12 * solution.certificate.scales.min(axis=0) * (game.given.reward_ranges > 0)

    def row(label: str, share: str, values: np.ndarray) -> list[str]:
        cleaned = np.where(np.abs(values) < noise, 0.0, values)
        return [label, *[share] * (shares is not None), *map(figure, cleaned)]

    rows = [
        row(game.states[s], "" if shares is None else f"{shares[s]:.4f}", solution.values[s])
        for s in states
    ]
    if len(game.states) > 1:
        rows.append(row("(from the start)", "", game.initial @ solution.values))
    return ["state", *["share"] * (shares is not None), *game.players], rows


def _joint_policy(
    solution: FiniteSolution, states: list[int], most: int
) -> tuple[list[str], list[list[str]]]:
    game, rows = solution.game, []
    for state in states:
        likely = likely_rows(solution, state, most)
        for place, row in enumerate(likely.tolist()):
            actions = [label or "-" for label in game.joint_action(row)]
            chance = f"{solution.policy_table[row]:.4f}"
            rows.append(["" if place else game.states[state], *actions, chance])
        if (rest := 1 - solution.policy_table[likely].sum()) >= 5e-4:
            rows.append(["", "(others)", *[""] * (len(game.players) - 1), f"{rest:.4f}"])
    return ["state", *game.players, "probability"], rows


def _strategies(
    solution: FiniteSolution, states: list[int], most: int
) -> tuple[list[str], list[list[str]]]:
    game = solution.game

    def mixture(state: int, player: int) -> str:
        chances, own = _marginal(solution, state, player), game.actions[state][player]
        used = [a for a in np.argsort(-chances.round(9), kind="stable") if chances[a] >= 5e-5]
        if len(used) == 1:
            return own[used[0]] or "-"
        listed = [f"{own[action]}: {chances[action]:.4f}" for action in used[:most]]
        return ", ".join(listed + ["..."] * (len(used) > most))

    players = range(len(game.players))
    rows = [[game.states[state], *(mixture(state, i) for i in players)] for state in states]
    return ["state", *game.players], rows


def _marginal(solution: FiniteSolution, state: int, player: int) -> np.ndarray:
    first, last = solution.game.offsets[state : state + 2]
    joint = solution.policy_table[first:last].reshape(solution.game.action_counts[state])
    return np.moveaxis(joint, player, 0).reshape(joint.shape[player], -1).sum(axis=1)


def policy_tables(policy: object, rows: int) -> list[Table]:
    """None: without values and visitation, nothing says which states matter."""
    return []
